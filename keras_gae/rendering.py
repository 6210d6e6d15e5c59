"""Bilinear rendering of warped views, in `keras.ops`, so that it runs inside a compiled step."""

from typing import Any

import numpy as np
from keras import ops

Tensor = Any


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
    views = warps.shape[1]
    down, right = np.indices((height, width), "float32").reshape(2, -1)
    down, right = down - (height - 1) / 2, right - (width - 1) / 2
    warps = ops.convert_to_tensor(warps, "float32")
    position = warps[..., :1] * right + warps[..., 1:2] * down + warps[..., 2:]
    x = ops.clip(position[:, :, 0] + (width - 1) / 2, 0, width - 1)
    y = ops.clip(position[:, :, 1] + (height - 1) / 2, 0, height - 1)
    x0, y0 = ops.floor(x), ops.floor(y)
    x1, y1 = ops.minimum(x0 + 1, width - 1), ops.minimum(y0 + 1, height - 1)
    flat = ops.reshape(ops.cast(images, "float32"), (-1, int(np.prod(images.shape[3:]))))
    start = ops.arange(ops.shape(warps)[0])[:, None, None] * (height * width)

    def at(row: Tensor, column: Tensor) -> Tensor:
        return ops.take(flat, start + ops.cast(row * width + column, "int32"), axis=0)

    a, b = (x - x0)[..., None], (y - y0)[..., None]
    top = at(y0, x0) * (1 - a) + at(y0, x1) * a
    bottom = at(y1, x0) * (1 - a) + at(y1, x1) * a
    return ops.reshape(top * (1 - b) + bottom * b, (-1, views, *images.shape[1:]))
