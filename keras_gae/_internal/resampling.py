"""Resampling along a tensor's last two axes, whose lengths may be unknown."""

import functools
from collections.abc import Callable, Sequence
from operator import add

from keras import ops

from keras_gae._internal.backends import take
from keras_gae._internal.tensors import Tensor

Kernel = Callable[[Tensor], tuple[Tensor, dict[int, Tensor]]]


def linear(at: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    """A kernel gives a pixel near each position, and the weights of those so far from it."""
    t = at - (pixel := ops.floor(at))
    return pixel, {0: 1 - t, 1: t}


def smooth(at: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    """The quadratic B-spline. It blurs a little, but all but alike at every fraction of a pixel."""
    t = at - (pixel := ops.floor(at + 0.5))
    before, after = ops.square(0.5 - t) / 2, ops.square(0.5 + t) / 2
    return pixel, {-1: before, 0: 1 - before - after, 1: after}


def cubic(at: Tensor) -> tuple[Tensor, dict[int, Tensor]]:
    """Catmull and Rom's."""
    t = at - (pixel := ops.floor(at))
    s = 1 - t
    before, after = -0.5 * t * s * s, -0.5 * s * t * t
    return pixel, {-1: before, 0: s - 2 * before + after, 1: t - 2 * after + before, 2: after}


def edged(z: Tensor, before: int, after: int) -> Tensor:
    """Repeat the first and the last row and column."""
    z = ops.concatenate([*before * [z[..., :1]], z, *after * [z[..., -1:]]], axis=-1)
    return ops.concatenate([*before * [z[..., :1, :]], z, *after * [z[..., -1:, :]]], axis=-2)


def enlarge(z: Tensor, times: int) -> Tensor:
    """Interpolate linearly between the centres of cells."""
    *leading, rows, columns = ops.shape(z)
    size = rows * times, columns * times
    z = ops.image.resize(ops.reshape(z, (-1, rows, columns, 1)), size, data_format="channels_last")
    return ops.reshape(z, (*leading, *size))


def grid(z: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's number, `(width,)`, and each row's, `(height, 1)`."""
    down, right = (ops.cast(ops.arange(size), "float32") for size in ops.shape(z)[-2:])
    return right, down[:, None]


def within(at: Tensor, size: Tensor) -> Tensor:
    """Positions along an axis of this length, moved to its ends if they are beyond them."""
    return ops.minimum(ops.relu(at), ops.cast(size - 1, "float32"))


def flat_index(shape: Sequence[Tensor], right: Tensor, down: Tensor) -> Tensor:
    """The places of `(..., n, rows, columns)` positions, rounded down, in flattened images."""
    count, height, width = shape
    first = ops.arange(count)[:, None, None] * height
    return (first + ops.cast(down, "int32")) * width + ops.cast(right, "int32")


def sample(images: Tensor, right: Tensor, down: Tensor, kernel: Kernel = linear) -> Tensor:
    """Read `(n, height, width)` at `(..., n, rows, columns)` positions. The edges run on."""
    count, height, width = ops.shape(images)
    z = edged(images, 1, 2)
    first = ops.arange(count)[:, None, None] * ((height + 3) * (width + 3))
    return interpolate(ops.reshape(z, (-1,)), first, height, width, right, down, kernel)


def interpolate(
    pixels: Tensor,
    first: Tensor,
    height: Tensor,
    width: Tensor,
    right: Tensor,
    down: Tensor,
    kernel: Kernel,
) -> Tensor:
    """Read flattened images that have one more row and column before them, and two after."""
    (column, across), (line, along) = kernel(within(right, width)), kernel(within(down, height))
    stride = width + 3
    index = (first + stride + 1) + ops.cast(line, "int32") * stride + ops.cast(column, "int32")

    def row(start: Tensor) -> Tensor:
        return functools.reduce(
            add, (w * take(pixels, start + i if i else start) for i, w in across.items())
        )

    return functools.reduce(
        add, (w * row(index + j * stride if j else index) for j, w in along.items())
    )
