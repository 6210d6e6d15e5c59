"""Pyramids and resampling along a tensor's last two axes, whose lengths may be unknown."""

import functools
import math
from collections.abc import Iterable, Sequence
from operator import add
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal.backends import take
from keras_gae._internal.tensors import Tensor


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


def pyramid(z: Tensor, levels: int) -> list[Tensor]:
    """The images, and then ever smaller halves."""
    return [z] if levels == 1 else [z, *pyramid(halve(z), levels - 1)]


def level_of(levels: Sequence[Tensor], index: Tensor) -> Tensor:
    """One level of a pyramid, by an index that may be unknown until the graph runs."""
    if isinstance(index, int):
        return levels[index]
    shapes = ops.stack([ops.stack(ops.shape(z)) for z in levels])
    sizes = ops.prod(shapes, axis=1)
    end = ops.cumsum(sizes)[index]
    pixels = ops.concatenate([ops.reshape(z, (-1,)) for z in levels])
    return ops.reshape(pixels[end - sizes[index] : end], ops.unstack(shapes[index], 3))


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


def sample(images: Tensor, right: Tensor, down: Tensor, cubic: bool = False) -> Tensor:
    """Read `(n, height, width)` at `(..., n, rows, columns)` positions. The edges run on."""
    count, height, width = ops.shape(images)
    z = edged(images, 1, 2)
    first = ops.arange(count)[:, None, None] * ((height + 3) * (width + 3))
    return _interpolate(ops.reshape(z, (-1,)), first, height, width, right, down, cubic)


class Atlas(NamedTuple):
    """Pyramids in one flat tensor, so that each row of a batch can read a level of its own."""

    pixels: Tensor
    table: Tensor  # Each level's first place, height and width.
    first: int  # The images that are read: `images` of them, from this one.
    images: Tensor

    @classmethod
    def of(cls, images: Tensor, levels: int) -> Self:
        halves = pyramid(images, levels)
        flat = [ops.reshape(edged(z, 1, 2), (-1,)) for z in halves]
        sizes = ops.stack([ops.shape(z)[0] for z in flat])
        shapes = ops.stack([ops.stack(ops.shape(z)[1:]) for z in halves])
        table = ops.concatenate([(ops.cumsum(sizes) - sizes)[:, None], shapes], axis=1)
        return cls(ops.concatenate(flat), table, 0, ops.shape(images)[0])

    def only(self, image: int) -> Self:
        return self._replace(first=image, images=1)

    @property
    def size(self) -> Tensor:
        """`(width, height)`."""
        return ops.cast(ops.stack([self.table[0, 2], self.table[0, 1]]), "float32")

    def read(self, at: Iterable[Tensor], spacing: Tensor, cubic: bool = False) -> Tensor:
        """At `(k, rows, columns)` positions that are `(k,)` pixels apart, without aliasing.

        There is one image for all k, or one for each.
        """
        level = within(ops.log(spacing) / math.log(2) + 0.5, self.table.shape[0])
        level = ops.cast(level, "int32")[:, None, None]
        first, height, width = ops.unstack(take(self.table, level), 3, axis=-1)
        image = ops.arange(ops.shape(level)[0])[:, None, None] % self.images + self.first
        first, scale = first + image * (height + 3) * (width + 3), 0.5 ** ops.cast(level, "float32")
        right, down = (z * scale + (scale - 1) / 2 for z in at)
        return _interpolate(self.pixels, first, height, width, right, down, cubic)


def _interpolate(
    pixels: Tensor,
    first: Tensor,
    height: Tensor,
    width: Tensor,
    right: Tensor,
    down: Tensor,
    cubic: bool,
) -> Tensor:
    """Read flattened images that have one more row and column before them, and two after."""
    right, down, stride = within(right, width), within(down, height), width + 3
    index = first + ops.cast(down, "int32") * stride + ops.cast(right, "int32")
    across, along = (_taps(at - ops.floor(at), cubic) for at in (right, down))

    def row(start: Tensor) -> Tensor:
        return functools.reduce(add, (w * take(pixels, start + i) for i, w in across.items()))

    return functools.reduce(add, (w * row(index + j * stride) for j, w in along.items()))


def _taps(t: Tensor, cubic: bool) -> dict[int, Tensor]:
    """The weights of pixels 0 to 3 at the position 1 + t: linear, or Catmull and Rom's."""
    s = 1 - t
    if not cubic:
        return {1: s, 2: t}
    before, after = -0.5 * t * s * s, -0.5 * s * t * t
    return {0: before, 1: s - 2 * before + after, 2: t - 2 * after + before, 3: after}
