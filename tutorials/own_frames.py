# %% [markdown]
# # Your own frames, and a few labels
#
# A camera watches a wheel that turns by fits and starts. We want the angle of each step, and know
# it for only a few. In place of a camera, we write a folder of noisy frames ourselves.

# %%
from pathlib import Path

import keras
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import keras_gae
from keras_gae import data

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
steps = rng.uniform(-25, 35, 599)
angles = np.cumsum([0, *steps])
wheel = Image.fromarray(data.load("textures", "test", size=96, count=1)[0])

Path("frames").mkdir(exist_ok=True)
for number, angle in enumerate(angles):
    frame = wheel.rotate(angle, Image.Resampling.BICUBIC).crop((16, 16, 80, 80))
    pixels = np.asarray(frame) * rng.uniform(0.6, 1) + rng.normal(0, 8, (64, 64))
    Image.fromarray(pixels.clip(0, 255).astype("uint8")).save(f"frames/{number}.png")

# %% [markdown]
# `file_pairs` pairs each frame with the next, at the model's size. The path could as well name a
# video, an .npy file or a CSV list of pairs. Training needs no label.

# %%
model = keras_gae.TiedGatedAutoencoder((16, 16), factors=64, mappings=8)
batches = data.file_pairs("frames", model.image_shape, batch_size=100)
history = model.fit(batches.repeat(), steps_per_epoch=1500, verbose=0)

# %% [markdown]
# Say that we have measured the first 50 steps by other means. `calibrate` fits a readout to them.

# %%
pairs = list(data.read_pairs("frames", model.image_shape))
x, y = np.stack([pair.x for pair in pairs]), np.stack([pair.y for pair in pairs])
estimator = keras_gae.calibrate(model, x[:50], y[:50], steps[:50], period=360)
estimator.save("wheel.keras")

result = estimator.estimate(x, y)
error = np.abs(result["value"] - steps)[50:].mean()
print(f"Mean error on the other {len(steps) - 50} steps: {error:.2f}°")

# %%
figure = Figure(figsize=(7, 3), layout="constrained")
axes = figure.add_subplot(xlabel="frame", ylabel="step, in degrees")
axes.plot(range(50, 110), steps[50:110], color="grey", label="true")
axes.plot(range(50, 110), result["value"][50:110], "o", markersize=4, label="estimated")
figure.legend(loc="outside upper right", ncols=2)
figure.savefig("own_frames_steps.png")
figure

# %% [markdown]
# The saved estimator also works from the command line:
#
# ```sh
# keras-gae estimate wheel.keras frames
# ```
