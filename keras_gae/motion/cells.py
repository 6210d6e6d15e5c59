"""Numbers for each cell of 4 × 4 pixels.

A few numbers a cell are planes, `(..., n, rows, columns)`, which is the faster layout for sums and
products of single numbers. What layers read has its channels last.
"""

import numpy as np
from keras import ops

from keras_gae._internal.backends import take
from keras_gae._internal.resampling import edged
from keras_gae._internal.tensors import Tensor

CELL = 4


def whole(images: Tensor) -> Tensor:
    """Repeat the last row and column until the cells are whole."""
    height, width = ((size + CELL - 1) // CELL * CELL for size in ops.shape(images)[1:])
    return edged(images, 0, CELL - 1)[:, :height, :width]


def from_pixels(images: Tensor) -> Tensor:
    """`(n, height, width)` to a plane for each pixel of a cell: `(16, n, rows, columns)`."""
    count, height, width = ops.shape(images)
    z = ops.transpose(ops.reshape(images, (-1, CELL, width // CELL, CELL)), (1, 3, 0, 2))
    return ops.reshape(z, (CELL**2, count, height // CELL, width // CELL))


def to_pixels(planes: Tensor) -> Tensor:
    _, count, rows, columns = ops.shape(planes)
    z = ops.transpose(ops.reshape(planes, (CELL, CELL, -1, columns)), (2, 0, 3, 1))
    return ops.reshape(z, (count, rows * CELL, columns * CELL))


def as_planes(z: Tensor) -> Tensor:
    return ops.transpose(z, (3, 0, 1, 2))


def as_channels(planes: Tensor) -> Tensor:
    return ops.transpose(planes, (1, 2, 3, 0))


def around(planes: Tensor, offsets: np.ndarray) -> Tensor:
    """The values of the cells at these offsets, along a new axis before `(n, rows, columns)`."""
    reach, (rows, columns) = int(offsets.max()), ops.shape(planes)[-2:]
    z, corners = edged(planes, reach, reach), (offsets + reach).astype(int).tolist()
    return ops.stack([z[..., j : j + rows, i : i + columns] for i, j in corners], axis=-4)


def nearest(z: Tensor, images: Tensor, zoom: Tensor, axis: int) -> Tensor:
    """z at the cells of images `zoom` times as large. Its rows and columns begin at `axis`."""
    for place, size in enumerate(ops.shape(images)[1:], axis):
        at = ops.cast((ops.cast(ops.arange(size // CELL), "float32") + 0.5) / zoom, "int32")
        z = take(z, ops.minimum(at, ops.shape(z)[place] - 1), place)
    return z
