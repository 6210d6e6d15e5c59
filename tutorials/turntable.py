# %% [markdown]
# # A solid object on a turntable
#
# When a solid turns, parts of it come into view and others go behind, so no warp of the first image
# gives the second. That is a hard start for CIR, which finds neighbours by the model's own codes.
# But a turntable moves at one rate, so pairs of one recording that are equally far apart are
# *partners*: they share a turn, though nobody says which. That is weak supervision.

# %%
import keras
import numpy as np
from matplotlib.figure import Figure

import keras_gae
from keras_gae import data

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
SIDE, FRAMES, STEPS = 16, 12, range(-2, 3)


def recording():
    """One turn of a clump of five balls, seen from 45° above."""
    angles = rng.uniform(0, 2 * np.pi, 5) + 2 * np.pi * np.arange(FRAMES)[:, None] / FRAMES
    reach, height, radius, shade = rng.uniform([2, -2, 1.5, 80], [5, 2, 3, 255], (5, 4)).T
    right, near = reach * np.cos(angles), reach * np.sin(angles)
    down, depth = (near - height) / np.sqrt(2), (near + height) / np.sqrt(2)
    rows, columns = np.indices((SIDE, SIDE))[..., None, None] - (SIDE - 1) / 2
    bulge = np.sqrt(np.maximum(radius**2 - (columns - right) ** 2 - (rows - down) ** 2, 0))
    front = np.where(bulge > 0, depth + bulge, -np.inf).argmax(axis=-1, keepdims=True)
    pixels = np.take_along_axis(shade * bulge / radius, front, axis=-1)[..., 0]
    return pixels.transpose(2, 0, 1).astype("uint8")


known, unseen = (np.stack([recording() for _ in range(count)]) for count in (240, 20))

# %% [markdown]
# `steady=True` marks the partners, and `encoder="conv"` puts convolutions before the filters.

# %%
model = keras_gae.TiedGatedAutoencoder((SIDE, SIDE), factors=64, encoder="conv")
pairs = data.sequence_pairs(known, STEPS, cyclic=True, batch_size=100, steady=True)
history = model.fit(pairs, epochs=2, verbose=0)

# %% [markdown]
# The model has seen no angle. A hundred pairs with labels teach it degrees, and it then measures
# objects that it has never seen.

# %%
x, y, gaps = data.labelled_sequence_pairs(known, STEPS, cyclic=True)
few = rng.choice(len(x), 100, replace=False)
estimator = keras_gae.calibrate(model, x[few], y[few], gaps[few] * 360 / FRAMES)

x, y, gaps = data.labelled_sequence_pairs(unseen, STEPS, cyclic=True)
degrees = gaps * 360 / FRAMES
error = np.abs(estimator.estimate(x, y)["value"] - degrees).mean()
chance = np.abs(degrees).mean()
print(f"Mean error: {error:.1f}°. Always answering 0° gives {chance:.1f}°.")

# %% [markdown]
# A turn that is read from one object can be applied to another, in a blur.

# %%
a, b, c, truth = unseen[:10, 0], unseen[:10, 2], unseen[10:, 0], unseen[10:, 2]
rows = {"an object": c, "by analogy": model.analogy(a, b, c), "turned by 60°": truth}
figure = Figure(figsize=(9, 2.4), layout="constrained")
for axes, (name, views) in zip(figure.subplots(3), rows.items(), strict=True):
    axes.imshow(np.hstack(views), "gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[SIDE / 2], yticklabels=[name])
figure.savefig("turntable.png")
figure
