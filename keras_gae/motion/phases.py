"""Reading a small movement from the angles by which sliding filters' responses turn.

A complex filter of frequency ω turns by ω·d when the image moves by d. So each position has a
least-squares problem, `Σ |p| (ω·d − angle(p))²` over its products p, in two unknowns.
"""

from typing import Any, NamedTuple

from keras import ops

from keras_gae._internal import algebra
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.sliding_factor import whole_cells
from keras_gae.motion import planes

GAIN = 1.3  # Images hold less of a filter's high frequencies than of its low ones, so turn it less.
MISFIT = 0.06  # The disagreement that even a clean patch is allowed, which caps its weight.
CHANCE = 0.3  # The agreement that noise alone reaches.
FAINT = 1e-9  # Far below the products of 8-bit noise, and far above those of rounding error.


class Evidence(NamedTuple):
    """The normal equations `[[xx, xy], [xy, yy]] d = [x, y]` of each position's movement d."""

    xx: Tensor
    xy: Tensor
    yy: Tensor
    x: Tensor
    y: Tensor

    def times(self, weight: Tensor) -> "Evidence":
        return Evidence(*(weight * term for term in self))


class PhaseReader:
    """Compares frames through the filters of a convolutional autoencoder."""

    def __init__(self, autoencoder: Any) -> None:
        self.factor, self.stride = autoencoder.factor, autoencoder.stride

    def frequencies(self) -> tuple[Tensor, Tensor]:
        """By how much each complex filter turns for one pixel to the right, and for one down."""
        size = self.factor.size
        filters = ops.reshape(self.factor.kernels[0], (size, size, -1))
        steps = [filters[:, :-1], filters[:, 1:]], [filters[:-1], filters[1:]]
        turns = (ops.split(ops.sum(algebra.cross(*pair), axis=(0, 1)), 2) for pair in steps)
        right, down = (ops.arctan2(sin, cos) for cos, sin in turns)
        return right, down

    def compare(
        self, x: Tensor, y: Tensor, right: Tensor, down: Tensor, frequencies: Any
    ) -> tuple[Evidence, Tensor]:
        """What movement is left, if each pixel of `x` is taken to be at `right`, `down` in `y`.

        Returns:
            The evidence, weighted by its precision, and each position's agreement: the mean cosine
            of its turns, which is 1 if no movement is left.
        """
        # Both lose the same pixels, so that the edge of a frame is no movement.
        seen = planes.inside(x, *planes.positions(x)) * planes.inside(y, right, down)
        products = algebra.cross(*self.factor([x * seen, planes.sample(y, right, down) * seen]))
        inner, cross = ops.split(products, 2, axis=-1)
        u, v = frequencies
        sums = ops.matmul(
            ops.sqrt(inner * inner + cross * cross),
            ops.stack([u * u, u * v, v * v, ops.ones_like(u)], axis=1),
        )
        turns = ops.matmul(cross, ops.stack([u, v], axis=1))
        share = 1 / (sums[..., 3] + FAINT * ops.sum(ops.square(self.factor.kernels[0])))
        found = Evidence(sums[..., 0], sums[..., 1], sums[..., 2], turns[..., 0], turns[..., 1])
        xx, xy, yy, dx, dy = found.times(share)
        agreement = ops.relu(ops.sum(inner, axis=-1) * share)

        # The agreement that the best movement would reach, of which the rest is noise.
        a, c = xx + 0.02, yy + 0.02
        explained = (c * dx * dx - 2 * xy * dx * dy + a * dy * dy) / (a * c - xy * xy)
        best = ops.sqrt(ops.minimum(agreement * agreement + ops.relu(explained), 1.0))
        best = (best + planes.blur(best)) / 2
        seen = planes.shrink(whole_cells(seen, self.stride), self.stride)
        weight = ops.square(seen * ops.relu(best - CHANCE) / (1 - CHANCE)) / (1 - best + MISFIT)
        return Evidence(xx, xy, yy, GAIN * dx, GAIN * dy).times(weight), agreement * seen
