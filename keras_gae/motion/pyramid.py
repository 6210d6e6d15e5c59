"""Pyramids and resampling along a tensor's last two axes, whose lengths may be unknown."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from operator import add
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.backends import take
from keras_gae._internal.tensors import Tensor

LEVELS = 8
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


def halve(z: Tensor) -> Tensor:
    """`(n, height, width)` at half its size, rounded up, by the binomial filter of four taps."""
    taps, weights = np.arange(-1, 3, dtype="int32"), np.array([[1], [3], [3], [1]], "float32") / 8
    for _ in range(2):
        last = ops.shape(z)[1] - 1
        rows = ops.minimum(ops.abs(ops.arange(0, last + 1, 2, "int32")[:, None] + taps), last)
        z = ops.transpose(ops.sum(take(z, rows, 1) * weights, axis=2), (0, 2, 1))
    return z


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
    return _interpolate(ops.reshape(z, (-1,)), first, height, width, right, down, kernel)


class Pyramid(NamedTuple):
    """Images and their ever smaller halves, in one flat tensor. Any row can read any level."""

    pixels: Tensor
    table: Tensor  # Each level's first place, height and width.
    size: Tensor  # `(width, height)`.
    first: int  # The images that are read: `images` of them, from this one.
    images: Tensor

    @classmethod
    def of(cls, images: Tensor) -> Self:
        def flat(z: Tensor) -> Tensor:
            return ops.reshape(edged(z, 1, 2), (-1,))

        def grow(_: Tensor, last: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            return (z := halve(last[0])), ops.concatenate([last[1], flat(z)])

        (count, *shape), whole = ops.shape(images), flat(images)
        halvings = ops.array(LEVELS - 1) if images.shape[1:] == (None, None) else LEVELS - 1
        _, halves = backends.repeat(halvings, grow, (images, whole[: 0 * count]))
        shapes = (ops.stack(shape) - 1) // (2 ** np.arange(LEVELS, dtype="int32"))[:, None] + 1
        sizes = count * ops.prod(shapes + 3, axis=1, keepdims=True)
        table = ops.concatenate([ops.cumsum(sizes, axis=0) - sizes, shapes], axis=1)
        size = ops.cast(ops.stack(shape[::-1]), "float32")
        return cls(ops.concatenate([whole, halves]), table, size, 0, count)

    def only(self, image: int) -> Self:
        return self._replace(first=image, images=1)

    def level(self, index: Tensor) -> Tensor:
        """All the images of a level that is unknown until the graph runs."""
        first, height, width = ops.unstack(self.table[index], 3)
        z = self.pixels[first : first + self.images * (height + 3) * (width + 3)]
        return ops.reshape(z, (self.images, height + 3, width + 3))[:, 1:-2, 1:-2]

    def read(self, at: Iterable[Tensor], spacing: Tensor, kernel: Kernel = linear) -> Tensor:
        """At `(k, rows, columns)` positions that are `(k,)` pixels apart, without aliasing.

        There is one image for all k, or one for each.
        """
        level = ops.clip(ops.log(spacing) / math.log(2) + 0.5, 0, LEVELS - 1)
        level = ops.reshape(ops.cast(level, "int32"), (-1, 1, 1))
        first, height, width = ops.unstack(take(self.table, level), 3, axis=-1)
        image = self.first + ops.reshape(ops.arange(ops.size(level)), (-1, 1, 1)) % self.images
        first, scale = first + image * (height + 3) * (width + 3), 0.5 ** ops.cast(level, "float32")
        right, down = (z * scale + (scale - 1) / 2 for z in at)
        return _interpolate(self.pixels, first, height, width, right, down, kernel)


def _interpolate(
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
