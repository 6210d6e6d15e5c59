# %% [markdown]
# # Optical flow
#
# `image-motion` measures how far each point of a frame has moved, and how far to trust that. Here
# it follows a scene, adapts to frames of a new kind without labels, and learns to read a strain.

# %%
import keras
import numpy as np
from scipy import ndimage

import keras_gae
from keras_gae import plots, zoo

keras.utils.set_random_seed(0)
rng = np.random.default_rng(0)
flow = zoo.load("image-motion")

# %% [markdown]
# A scene: the camera turns by 2°, while a square of another texture moves 5 pixels to the right.
# The confidence falls where points are hidden or leave the frame.

# %%
ground, square = (ndimage.gaussian_filter(rng.random(s), 1.5) for s in [(240, 320), (70, 70)])
x, y = ground.copy(), ndimage.rotate(ground, 2, reshape=False, mode="mirror")
x[60:130, 50:120] = y[60:130, 55:125] = 2 * square - 0.5

result = flow.estimate(x, y)
field, confidence = result["value"][0], result["confidence"][0]
print("The square moved by (right, down) =", field[95, 85].round(1))
figure = plots.motion(x, field, confidence)
figure.savefig("motion_field.png")
figure

# %% [markdown]
# Speckle on a sample that is stretched, bent and shifted is unlike the model's training scenes.


# %%
def stretched(count, size=64):
    """Pairs of speckle, their true flow, and the strain in per cent."""
    waves = ndimage.gaussian_filter(rng.normal(size=(2, count, 2 * size, 2 * size)), (0, 0, 1, 1))
    speckle, strain = np.square(waves).sum(axis=0), rng.uniform(-5, 5, count)
    truth = np.zeros((count, size, size, 2)) + rng.uniform(-2, 2, (count, 1, 1, 2))
    truth[..., 0] += strain[:, None, None] / 100 * (np.arange(size) - size / 2)
    truth[..., 1] += np.sin(np.arange(size) / 6 + rng.uniform(0, 7, (count, 1, 1)))
    places = np.indices((size, size)) + size // 2
    x = [
        ndimage.map_coordinates(picture, places + np.moveaxis(moves, -1, 0)[::-1])
        for picture, moves in zip(speckle, truth, strict=True)
    ]
    return np.array(x), speckle[:, places[0], places[1]], truth, strain


a, b, _, strain = stretched(16)
new_a, new_b, truth, new_strain = stretched(16)
before = np.linalg.norm(flow.estimate(new_a, new_b)["value"] - truth, axis=-1).mean()

# %% [markdown]
# `fit` needs only the frames: it learns to redraw each from the other.

# %%
history = flow.fit(a, b, epochs=10, verbose=0)
result = flow.estimate(new_a, new_b)
after = np.linalg.norm(result["value"] - truth, axis=-1).mean()
confident = result["confidence"].mean()
print(f"Error: {before:.3f} pixels before, {after:.3f} after. Confidence: {confident:.2f}")

# %% [markdown]
# A few labelled pairs turn the flow into a value of your own.

# %%
gauge = keras_gae.calibrate(flow, a, b, strain)
strain_error = np.abs(gauge.estimate(new_a, new_b)["value"] - new_strain).mean()
print(f"The strain is read to {strain_error:.2f} per cent.")
