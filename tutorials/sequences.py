# %% [markdown]
# # What comes next?
#
# Two frames show a transformation. Applying it again and again predicts the frames that follow.

# %%
import keras
import numpy as np
from matplotlib.figure import Figure

import keras_gae
from keras_gae import data, transforms

keras.utils.set_random_seed(0)
images, turns = data.load("digits"), transforms.Rotation(-40, 40)
*views, _ = data.labelled_pairs(data.load("digits", "test"), turns, views=20)
x, y, truth = views[0], views[1], np.stack(views[2:], axis=1)

# %% [markdown]
# Any model can extrapolate. But one that was trained on pairs has never seen its own predictions,
# and its small errors grow.

# %%
model = keras_gae.TiedGatedAutoencoder((16, 16), factors=128, mappings=8)
model.fit(data.transformed_pairs(images, turns).repeat(), steps_per_epoch=800, verbose=0)
predictions = {"pairs": model.extrapolate(x, y, steps=18)}

# %% [markdown]
# With more than two views, training feeds each prediction back in, and scores every step. Clips of
# your own go in as `model.fit({"frames": clips})`.

# %%
sequences = data.transformed_pairs(images, turns, views=6)
model.fit(sequences.repeat(), steps_per_epoch=300, verbose=0)
predictions["sequences"] = model.extrapolate(x, y, steps=18)

# %% [markdown]
# The squared error, as a share of that of repeating the last frame:

# %%
repeated = np.mean((y[:, None] - truth) ** 2, axis=(0, 2, 3))
errors = {}
for name, frames in predictions.items():
    errors[name] = np.mean((frames - truth) ** 2, axis=(0, 2, 3)) / repeated
    print(f"After {name}: {errors[name][7]:.3f} at frame 10, {errors[name][17]:.3f} at frame 20")

# %%
rows = {"truth": truth} | predictions
figure = Figure(figsize=(10, 2), layout="constrained")
for axes, (name, frames) in zip(figure.subplots(3), rows.items(), strict=True):
    axes.imshow(np.hstack(frames[0]), "gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[7.5], yticklabels=[name])
figure.savefig("sequences.png")
figure
