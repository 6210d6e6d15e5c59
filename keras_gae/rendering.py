"""Bilinear rendering of warped views, in `keras.ops`, so that it runs inside a compiled step."""

import math

import numpy as np
from keras import ops

from keras_gae.tensors import Tensor


def render(images: Tensor, warps: Tensor) -> Tensor:
    """Render each image once for each of its warps.

    Args:
        images: `(n, height, width)` or `(n, height, width, channels)`, of any dtype.
        warps: `(n, views, 2, 3)`. A warp takes the position `(right, down, 1)` of a pixel of the
            view to the position `(right, down)` in the source that it shows. Both are in pixels
            from the centre, `(size - 1) / 2`. Beyond its edges the source repeats its edge pixels.

    Returns:
        float32 `(n, views, *images.shape[1:])`, in the range of `images`.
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

    (column, a), (row, b) = locate(warps[:, :, 0], width), locate(warps[:, :, 1], height)
    first = ops.arange(ops.shape(warps)[0], dtype="int32")[:, None, None] * (height * width)
    corner = first + row * width + column
    pixels = ops.reshape(images, (-1, math.prod(images.shape[3:])))

    def along_row(start: Tensor) -> Tensor:
        left, right = (
            ops.cast(ops.take(pixels, start + step, axis=0), "float32")
            for step in (0, min(width - 1, 1))
        )
        return left + (right - left) * a

    top, bottom = along_row(corner), along_row(corner + min(height - 1, 1) * width)
    return ops.reshape(top + (bottom - top) * b, (-1, warps.shape[1], *images.shape[1:]))
