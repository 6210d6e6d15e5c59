# %% [markdown]
# # Movement in frames of any size
#
# A convolutional gated autoencoder learns, without labels, how small patches move. Its filters then
# measure the movement of each point of a larger frame, and from that, the camera's.

# %%
import keras
import numpy as np
from scipy import ndimage

import keras_gae
from keras_gae import data, motion, plots, transforms

keras.utils.set_random_seed(0)
textures = data.load("textures", size=24, count=4000).astype("float32")
detail = textures - ndimage.gaussian_filter(textures, (0, 2, 2))  # Edges show movement best.

model = keras_gae.ConvolutionalGatedAutoencoder(factors=32, mappings=4)
pairs = data.transformed_pairs(detail, transforms.Shift(-1.5, 1.5), batch_size=16)
history = model.fit(pairs, epochs=3, verbose=0)

# %% [markdown]
# The filters have become short waves, in pairs a quarter of a period apart. When the image moves,
# a pair's response turns by the wave's frequency times the distance.

# %%
figure = plots.filters(model)
figure.savefig("motion_filters.png")
figure

# %% [markdown]
# A scene: the camera turns by 2°, while a square of another texture moves 5 pixels to the right.

# %%
rng = np.random.default_rng(0)
ground, square = (ndimage.gaussian_filter(rng.random(s), 1.5) for s in [(240, 320), (70, 70)])
x, y = ground.copy(), ndimage.rotate(ground, 2, reshape=False, mode="mirror")
x[60:130, 50:120] = y[60:130, 55:125] = 2 * square - 0.5

# %% [markdown]
# The estimator needs no labels either: it reads each filter's frequency from its weights.
# `zoo.load("image-motion")` is one that is already trained.

# %%
estimator = motion.MotionEstimator(model)
result = estimator.estimate(x[None], y[None])
field, confidence = result["value"][0], result["confidence"][0]
print("The square moved by (right, down) =", field[95, 85].round(1))
figure = plots.motion(x, field, confidence)
figure.savefig("motion_field.png")
figure

# %% [markdown]
# The camera's movement is the one that most of the frame shares, so the square does not disturb it.
# For a video, `motion.camera_path` adds up these steps.

# %%
camera = motion.CameraEstimator(estimator)
step = camera.from_field(result)["value"][0]  # The same as camera.estimate(x[None], y[None]).
for name, value in zip(camera.columns, step, strict=True):
    print(f"{name}: {value:.2f}")
