"""Bilinear rendering of warped views, in `keras.ops`, so that it runs inside a compiled step."""

import math

import keras
import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor

RENDER_PIXELS = 2**20


def render(images: Tensor, warps: Tensor) -> list[Tensor]:
    """Render each image once for each of its warps.

    Args:
        images: `(n, height, width)` or `(n, height, width, channels)`, of any dtype.
        warps: `(n, views, 2, 3)`. A warp takes the position `(right, down, 1)` of a pixel of the
            view to the position `(right, down)` in the source that it shows. Both are in pixels
            from the centre, `(size - 1) / 2`. Beyond its edges the source repeats its edge pixels.

    Returns:
        Each view of the batch: float32, in the shape and range of `images`.
    """
    height, width = images.shape[1:3]
    down, right = np.indices((height, width), "float32").reshape(2, -1)
    down, right = down - (height - 1) / 2, right - (width - 1) / 2
    warps = ops.convert_to_tensor(warps, "float32")

    def locate(row: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The pixel before each position, along one axis, and the way from it to the next."""
        position = row[..., :1] * right + row[..., 1:2] * down + row[..., 2:] + (size - 1) / 2
        position = ops.clip(position, 0, size - 1)
        before = ops.minimum(ops.floor(position), max(size - 2, 0))
        return ops.cast(before, "int32"), (position - before)[..., None]

    first = ops.arange(ops.shape(warps)[0], dtype="int32")[:, None] * (height * width)
    indices, fractions = [], []
    for warp in ops.unstack(warps, warps.shape[1], axis=1):
        (column, a), (row, b) = locate(warp[:, 0], width), locate(warp[:, 1], height)
        indices.append(first + row * width + column)
        fractions.append((a, b))
    # Stacked, the indices are computed in vector form, not one by one inside the gather.
    corners, views = _gather_corners(images, ops.stack(indices)), []
    for view, (a, b) in enumerate(fractions):
        top, bottom = (p[view] + (q[view] - p[view]) * a for p, q in (corners[:2], corners[2:]))
        views.append(ops.reshape(top + (bottom - top) * b, (-1, *images.shape[1:])))
    return views


def render_views(images: np.ndarray, warps: np.ndarray) -> np.ndarray:
    """`render` for arrays of any length, a part at a time: float32 `(views, n, ...)`."""
    if images.ndim not in (3, 4):
        raise ValueError(f"Only images can be warped. Received: a batch of shape {images.shape}")
    views = np.empty((warps.shape[1], *images.shape), "float32")
    size = max(RENDER_PIXELS // images[0].size, 1)
    for start in range(0, len(images), size):
        part = slice(start, start + size)
        pixels = images[part].astype("uint8" if images.dtype == "uint8" else "float32")
        views[:, part] = [ops.convert_to_numpy(view) for view in render(pixels, warps[part])]
    return views


def _gather_corners(images: Tensor, index: Tensor) -> list[Tensor]:
    """The pixel at each flat index, and those to the right, below, and below to the right."""
    height, width = images.shape[1:3]
    right, down = min(width - 1, 1), min(height - 1, 1) * width
    steps = [0, right, down, down + right]
    pixels = ops.reshape(images, (-1, math.prod(images.shape[3:])))
    if keras.backend.standardize_dtype(images.dtype) != "uint8":
        return [ops.cast(ops.take(pixels, index + step, axis=0), "float32") for step in steps]
    # Gathering is the slow part, and four bytes fit in one word.
    count, shifts = ops.shape(pixels)[0] - steps[-1], range(0, 32, 8)
    words = sum(
        ops.left_shift(ops.cast(pixels[step : step + count], "int32"), shift)
        for step, shift in zip(steps, shifts, strict=True)
    )
    words = ops.take(words, index, axis=0)
    return [ops.cast(ops.bitwise_and(ops.right_shift(words, s), 255), "float32") for s in shifts]
