"""Finding a point of x and its image in y, about which a turn can then be read.

A pose is a row of three: the turn in radians, and the shift that follows it.
"""

from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal import algebra
from keras_gae._internal.algebra import turned_back
from keras_gae._internal.backends import chosen
from keras_gae._internal.images import size_of
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.thumbnails import masked_filters, view

PLACES = (np.indices((6, 6), "float32").reshape(2, -1).T - 2.5) * 0.045  # In shares of the side.
ANGLES = np.linspace(-np.pi, np.pi, 48, endpoint=False, dtype="float32")
STARTS, STEPS = 4, 3  # A nearly symmetric object also fits half a turn away, until it is settled.


class Centring(NamedTuple):
    """A readout's strongest components, which are enough for that."""

    filters: Tensor  # (3, 2 * components, side, side): and their slopes to the right and down.
    harmonics: Tensor
    weights: Tensor

    @classmethod
    def of(cls, filters: Tensor, harmonics: Tensor, weights: Tensor) -> Self:
        """From the `(2 * components, side, side)` filters of masked views."""
        gaps = np.subtract.outer(*2 * [np.arange(filters.shape[1])])
        slope = ((-1.0) ** gaps / np.where(gaps, gaps, np.inf)).astype("float32")  # That of a sinc.
        filters = masked_filters(filters)
        right, down = (ops.matmul(z, slope) for z in (filters, ops.swapaxes(filters, 1, 2)))
        return cls(ops.stack([filters, right, ops.swapaxes(down, 1, 2)]), harmonics, weights)

    def poses(self, x: Tensor, y: Tensor, centred: Tensor) -> Tensor:
        """`(n, STARTS, 3)`, each settled. The last started from the turn about the centre."""
        size, side = size_of(x), self.filters.shape[-1]

        def settle(_: Tensor, poses: Tensor) -> Tensor:
            (p, q, span), angle = windows(poses, size), poses[..., :1]
            step = self.step(view(x, p, span, side), view(y, q, span, side), angle)
            step = ops.reshape(step, (-1, STARTS, 4))
            turn, move = ops.clip(step[..., :1], -0.2, 0.2), ops.clip(step[..., 1:3], -2, 2)
            shift = q - turned_back(p + move * span / side, angle + turn)
            return ops.concatenate([angle + turn, shift], axis=-1)

        unmoved = centred[:, None, None] * np.array([1, 0, 0], "float32")
        starts = ops.concatenate([self._matches(x, y), unmoved], axis=1)
        return ops.reshape(ops.fori_loop(0, STEPS, settle, starts), (-1, STARTS, 3))

    def step(self, x: Tensor, y: Tensor, angle: Tensor) -> Tensor:
        """Gauss and Newton's between views, in `radians, right, down, contrast`."""
        # In a nested loop, tf2onnx may forget the rank of whatever comes from a weight.
        harmonics, weights = (ops.reshape(z, (-1,)) for z in self[1:])
        a, b = (algebra.scaled(self._respond(*z), weights) for z in ((x, 3), (y, 1)))
        b = turned_back(b, ops.reshape(angle, (-1, 1, 1)) * harmonics)
        mean = (a[:, :1] + b) / 2
        slopes = ops.concatenate([algebra.turning(mean, harmonics), a[:, 1:], mean], axis=1)
        return algebra.solve(*algebra.normal_equations(slopes, b[:, 0] - a[:, 0]))

    def _respond(self, views: Tensor, banks: int) -> Tensor:
        """`(views, banks, 2 * components)`, at the contrast that makes the first a unit vector."""
        _, count, side, _ = self.filters.shape
        filters = ops.transpose(ops.reshape(self.filters[:banks], (-1, side * side)))
        z = ops.reshape(
            ops.matmul(ops.reshape(views, (-1, side * side)), filters), (-1, banks, count)
        )
        return z * ops.rsqrt(ops.sum(ops.square(z[:, :1]), axis=2, keepdims=True) + algebra.TINY)

    def _matches(self, x: Tensor, y: Tensor) -> Tensor:
        """The best matches on a grid, at different angles."""
        size, (_, count, side, _) = size_of(x), self.filters.shape
        places = PLACES[None] * ops.min(size)
        views = (view(z, places, _room(places, places, size), side) for z in (x, y))
        a, b = (ops.reshape(self._respond(z, 1), (-1, len(PLACES), count)) for z in views)
        # Equal places match if the turn is about them, and opposite ones if it is mostly a shift.
        products = ops.concatenate([algebra.cross(a, z) for z in (b, ops.flip(b, 1))], axis=1)
        turns = ops.reshape(self.harmonics, (-1, 1)) * ANGLES
        scores = ops.matmul(products, ops.concatenate([ops.cos(turns), ops.sin(turns)]))
        by_angle, peaks = ops.max(scores, axis=1), []
        near = (np.cos(ANGLES[:, None] - ANGLES) > 0.97).astype("float32")
        for _ in range(STARTS - 1):
            peaks.append(chosen(by_angle))
            by_angle = by_angle - 2 * ops.matmul(peaks[-1], near)
        peak = ops.stack(peaks, axis=1)
        place = chosen(ops.matmul(peak, ops.swapaxes(scores, 1, 2)))
        p, q = (ops.matmul(place, np.vstack([PLACES, z])) for z in (PLACES, -PLACES))
        angle = ops.matmul(peak, ANGLES[:, None])
        shift = (q - turned_back(p, angle)) * ops.min(size)
        return ops.concatenate([angle, shift], axis=-1)


def windows(poses: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matching points p and q nearest the centres, and the largest square about both."""
    half, limit = poses[..., 1:] / 2, ops.min(size) / 4
    q = half * limit / ops.maximum(ops.sqrt(algebra.power(half) + algebra.TINY), limit)
    p = -turned_back(q, -poses[..., :1])
    return p, q, _room(p, q, size)


def _room(p: Tensor, q: Tensor, size: Tensor) -> Tensor:
    room = size - 2 * ops.maximum(ops.abs(p), ops.abs(q))
    return ops.minimum(room, ops.flip(room, axis=-1))
