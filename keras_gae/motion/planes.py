"""Filtering and resampling along a tensor's last two axes, whose lengths may be unknown."""

import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor


def edged(z: Tensor) -> Tensor:
    """Repeat the outer rows and columns once."""
    z = ops.concatenate([z[..., :1], z, z[..., -1:]], axis=-1)
    return ops.concatenate([z[..., :1, :], z, z[..., -1:, :]], axis=-2)


def neighbours(z: Tensor) -> list[Tensor]:
    """The values to the left, to the right, above and below."""
    z = edged(z)
    return [z[..., 1:-1, :-2], z[..., 1:-1, 2:], z[..., :-2, 1:-1], z[..., 2:, 1:-1]]


def blur(z: Tensor) -> Tensor:
    """The 3 × 3 binomial filter."""
    z = edged(z)
    z = z[..., :-2, :] + 2 * z[..., 1:-1, :] + z[..., 2:, :]
    return (z[..., :-2] + 2 * z[..., 1:-1] + z[..., 2:]) / 16


def split_band(z: Tensor) -> tuple[Tensor, Tensor]:
    """The detail that the filters read, and the image at half its size for the next level."""
    z = blur(z)
    half = edged(z)
    half = half[..., 1:-1:2, :] + half[..., 2::2, :]
    return z - blur(blur(z)), (half[..., 1:-1:2] + half[..., 2::2]) / 4


def shrink(z: Tensor, times: int) -> Tensor:
    """The mean of each cell of `times` × `times` values."""
    *leading, rows, columns = ops.shape(z)
    z = ops.reshape(z, (-1, rows, columns, 1))
    z = ops.average_pool(z, times, times, "same", "channels_last")
    return ops.reshape(z, (*leading, *ops.shape(z)[1:3]))


def enlarge(z: Tensor, times: int, height: Tensor, width: Tensor) -> Tensor:
    """Interpolate linearly between the centres of cells, and crop to `height` and `width`."""
    offsets = (np.arange(times, dtype="float32") + 0.5) / times - 0.5
    weights = np.maximum([-offsets, 1 - np.abs(offsets), offsets], 0)
    *leading, rows, columns = ops.shape(z)
    z = ops.expand_dims(edged(ops.reshape(z, (-1, rows, columns))), -1)
    z = z[:, :, :-2] * weights[0] + z[:, :, 1:-1] * weights[1] + z[:, :, 2:] * weights[2]
    z, weights = ops.reshape(z, (-1, rows + 2, 1, columns * times)), weights[..., None]
    z = z[:, :-2] * weights[0] + z[:, 1:-1] * weights[1] + z[:, 2:] * weights[2]
    return ops.reshape(z, (*leading, rows * times, columns * times))[..., :height, :width]


def positions(z: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's number, `(width,)`, and each row's, `(height, 1)`."""
    height, width = (ops.cast(ops.arange(size), "float32") for size in ops.shape(z)[-2:])
    return width, height[:, None]


def centre(z: Tensor) -> tuple[Tensor, Tensor]:
    """The position `(right, down)` of the middle."""
    height, width = ((ops.cast(size, "float32") - 1) / 2 for size in ops.shape(z)[-2:])
    return width, height


def inside(z: Tensor, right: Tensor, down: Tensor, margin: int = 0) -> Tensor:
    """1 for positions within `z`, falling to 0 at `margin` pixels from its outermost ones."""
    across, along = centre(z)
    depth = ops.minimum(across - ops.abs(right - across), along - ops.abs(down - along))
    return ops.clip(depth - margin, 0.0, 1.0)


def sample(images: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Read `(n, height, width)` bilinearly at positions of shape `(n, rows, columns)`."""
    count, height, width = ops.shape(images)

    def locate(position: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        position = ops.clip(position, 0.0, ops.cast(size - 1, "float32"))
        before = ops.cast(position, "int32")
        return before, ops.minimum(before + 1, size - 1), position - ops.floor(position)

    (left, other, a), (top, bottom, b) = locate(right, width), locate(down, height)
    first, pixels = ops.arange(count)[:, None, None] * height, ops.reshape(images, (-1,))

    def along(row: Tensor) -> Tensor:
        p, q = (ops.take(pixels, (first + row) * width + i, axis=0) for i in (left, other))
        return p + (q - p) * a

    upper = along(top)
    return upper + (along(bottom) - upper) * b
