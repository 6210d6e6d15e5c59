# %% [markdown]
# # Use and fine-tune the zoo
#
# The pretrained models are installed with the package, and load offline.

# %%
import keras
import numpy as np

import keras_gae
from keras_gae import data, plots, transforms, zoo

keras.utils.set_random_seed(0)
for name in zoo.names():
    print(f"{name}: {zoo.summary(name)}")

# %% [markdown]
# ## Measure
#
# A name that promises a unit gives an estimator. This one has seen only MNIST; we give it
# scikit-learn's digits. `image-rotation` is the one for photographs of any size.

# %%
estimator = zoo.load("mnist-rotation")
turns = transforms.Rotation()
x, y, angles = data.labelled_pairs(data.load("digits", "test", size=28), turns)
result = estimator.estimate(x, y)
for row in list(zip(angles, result["value"], result["confidence"], strict=True))[:3]:
    print("turned by {:7.2f}°, measured {:7.2f}°, confidence {:.2f}".format(*row))

# %% [markdown]
# ## Apply
#
# `code_for` goes the other way, from a value to its code, which the autoencoder can apply.

# %%
model = estimator.autoencoder
figure = plots.sweep(model, x[0], estimator.code_for(range(0, 360, 10)), "pretrained_sweep.gif")
figure.savefig("pretrained_sweep.png")
figure

# %% [markdown]
# ## Fine-tune
#
# Textures fill the frame, which digits never do, so the model draws them badly. `fit` carries on
# from the pretrained weights, at a gentler rate, and needs no labels.

# %%
textures = data.load("textures", count=5000)
x, y, angles = data.labelled_pairs(data.load("textures", "test", count=500), turns)
before = model.reconstruction_error(x, y).mean()
model.fit(data.transformed_pairs(textures, turns), epochs=10, verbose=0)
after = model.reconstruction_error(x, y).mean()
print(f"Reconstruction error on textures: {before:.2f} before, {after:.2f} after")

figure = plots.analogies(model, x[:10], y[:10], x[10:20])
figure.savefig("pretrained_analogies.png")
figure

# %% [markdown]
# The readout was fitted to the old filters, so calibrate again.

# %%
estimator = keras_gae.calibrate(model, *data.labelled_pairs(textures[:300], turns), period=360)
error = np.abs((estimator.estimate(x, y)["value"] - angles + 180) % 360 - 180).mean()
print(f"Mean error on textures: {error:.2f}°")
estimator.save("texture-rotation.keras")
