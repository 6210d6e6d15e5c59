"""The image pyramid, for frames whose size may be unknown until the graph runs."""

import math
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.backends import take
from keras_gae._internal.resampling import Kernel, edged, interpolate, linear
from keras_gae._internal.tensors import Tensor

LEVELS = 8


def halve(z: Tensor) -> Tensor:
    """`(n, height, width)` at half its size, rounded up, by the binomial filter of four taps."""
    taps, weights = np.arange(-1, 3, dtype="int32"), np.array([[1], [3], [3], [1]], "float32") / 8
    for _ in range(2):
        last = ops.shape(z)[1] - 1
        rows = ops.minimum(ops.abs(ops.arange(0, last + 1, 2, "int32")[:, None] + taps), last)
        z = ops.transpose(ops.sum(take(z, rows, 1) * weights, axis=2), (0, 2, 1))
    return z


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
        # LiteRT gives wrong numbers if a loop's state starts empty.
        halves = backends.repeat(halvings, grow, (images, whole[:1]))[1][1:]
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
        return interpolate(self.pixels, first, height, width, right, down, kernel)
