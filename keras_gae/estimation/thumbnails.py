"""Small grey views of images of any size, by matrix products that every runtime has."""

import numpy as np
from keras import ops

from keras_gae._internal.algebra import channel_sum
from keras_gae._internal.tensors import Tensor

BLUR = 0.6  # The Gaussian's width, in the coarser of the view's and the image's pixels.


def view(images: Tensor, centre: Tensor, span: Tensor, size: int) -> Tensor:
    """Resample a rectangle of each grey image to `(n, size, size)`, without aliasing.

    A Gaussian is the one separable kernel that is also round, so turning commutes with it.

    Args:
        images: `(n, height, width)`.
        centre: `(right, down)` from the image's centre, in pixels: `(n, 2)`, or `(1, 2)` for all.
            With k centres in each row, each image has k views: `(n * k, size, size)`.
        span: In the same shape, the rectangle's `(width, height)`.
        size: The side of the view.
    """
    count = centre.shape[1] if len(centre.shape) == 3 else 1
    centre, span = (ops.reshape(z, (-1, count, 1, 2)) for z in (centre, span))
    height, width = ops.shape(images)[1], ops.shape(images)[2]
    columns = _weights(width, centre[..., :1], span[..., :1], size)
    rows = _weights(height, centre[..., 1:], span[..., 1:], size)
    strips = ops.matmul(ops.reshape(rows, (-1, count * size, height)), images)
    views = ops.matmul(ops.reshape(strips, (-1, count, size, width)), ops.swapaxes(columns, 2, 3))
    return ops.reshape(views, (-1, size, size))


def _weights(length: Tensor, centre: Tensor, span: Tensor, size: int) -> Tensor:
    pixels = ops.cast(ops.arange(length), "float32") - (ops.cast(length, "float32") - 1) / 2
    step = span / size
    samples = centre + step * (np.arange(size, dtype="float32")[:, None] - (size - 1) / 2)
    exponent = -0.5 * ops.square((pixels - samples) / (BLUR * ops.maximum(step, 1.0)))
    # The floor keeps denormal numbers, which are slow, out of the products.
    weights = ops.exp(ops.maximum(exponent, -30.0))
    return weights / channel_sum(weights)


def disc(size: int) -> np.ndarray:
    """Weights that fade from 1 to 0 over the outer fifth of the radius of the inscribed circle."""
    radius = np.hypot(*(np.indices((size, size)) - (size - 1) / 2)) / (size / 2)
    return np.sin(np.pi / 2 * np.clip(5 * (1 - radius), 0, 1), dtype="float32") ** 2


def masked(views: Tensor) -> Tensor:
    """Keep the disc that a turn leaves in view, and fade it into its own mean."""
    weights = disc(views.shape[1])
    mean = ops.sum(views * (weights / weights.sum()), axis=(1, 2), keepdims=True)
    return (views - mean) * weights


def masked_filters(filters: Tensor) -> Tensor:
    """Filters that respond to plain views as these do to `masked` ones, whose mean is zero."""
    weights = disc(filters.shape[1])
    filters = filters * weights
    return filters - ops.sum(filters, axis=(1, 2), keepdims=True) * (weights / weights.sum())
