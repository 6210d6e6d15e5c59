"""Taking noise out of a plain background, where it would drown a small object."""

import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor

SMOOTHING = 1.2  # Pixels.
THRESHOLD = 0.3  # A pixel is halved where its surroundings have this share of the noise's power.
PLAIN = 0.1  # Corners are plain below this share of the image's variance,
QUIET = 0.05  # and free of noise if their fine detail has less than this share.


def has_plain_background(images: np.ndarray) -> bool:
    """Whether nearly all images are grey objects with nothing in their corners."""
    if images.ndim < 3 or images.shape[3:] > (1,) or min(images.shape[1:3]) < 12:
        return False
    sample = images.astype("float32")
    corners = sample[:, _corners(*images.shape[1:3]) > 0].reshape(len(sample), -1)
    return bool(np.mean(corners.var(1) <= PLAIN * sample.reshape(len(sample), -1).var(1)) >= 0.9)


def quieten(images: Tensor) -> Tensor:
    """A Wiener filter that takes background and noise from the corners. Clean images pass as is."""
    height, width = images.shape[1:3]
    images = ops.reshape(images, (-1, height * width))
    corners = _corners(height, width).reshape(-1, 1)
    images = images - ops.matmul(images, corners)
    across = ops.matmul(ops.reshape(images, (-1, width)), _gaussian(width))
    down = ops.swapaxes(ops.reshape(across, (-1, height, width)), 1, 2)
    smooth = ops.matmul(ops.reshape(down, (-1, height)), _gaussian(height))
    smooth = ops.swapaxes(ops.reshape(smooth, (-1, width, height)), 1, 2)
    smooth = ops.reshape(smooth, (-1, height * width))

    energy = ops.mean(ops.square(images), axis=1, keepdims=True)
    noise = ops.relu(ops.matmul(ops.square(images - smooth), corners) - QUIET * energy)
    signal = ops.square(smooth) + 1e-6 * energy + 1e-30
    return ops.reshape(images * (signal / (signal + THRESHOLD * noise)), (-1, height, width))


def _corners(height: int, width: int) -> np.ndarray:
    """Weights that average the pixels outside the inscribed ellipse."""
    down, right = ((np.arange(size) + 0.5) / size - 0.5 for size in (height, width))
    outside = np.hypot(down[:, None], right) > 0.5
    return (outside / outside.sum()).astype("float32")


def _gaussian(size: int) -> np.ndarray:
    distances = (np.arange(size)[:, None] - np.arange(size)) / SMOOTHING
    weights = np.exp(-0.5 * distances**2) * (np.abs(distances) < 4)
    return (weights / weights.sum(axis=0)).astype("float32")
