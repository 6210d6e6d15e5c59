"""The turn between two small images, about any point near their centres.

A pose is a row of four: the turn in radians, the shift that follows it, and the turn's last change.
"""

import math
from collections.abc import Callable

import keras
import numpy as np
from keras import ops

from keras_gae._internal import algebra, backends
from keras_gae._internal.algebra import turned_back
from keras_gae._internal.images import size_of
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.any_size import AnySizeEstimator
from keras_gae.estimation.blur import BlurReadout
from keras_gae.estimation.estimator import varies
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.thumbnails import masked

RADIANS = math.pi / 180
# A pair needs no search if it fits this well about the centre, and a free centre would move by no
# more than this many of the view's pixels.
CENTRED_MISMATCH, CENTRED_OFFSET = 0.012, 0.06
CENTRED_BONUS = 0.7  # A free centre always fits a little better, but costs precision.
PLACES = (np.indices((7, 7), "float32").reshape(2, -1).T - 3) * 0.04  # In shares of the side.
ANGLES = np.linspace(-np.pi, np.pi, 48, endpoint=False, dtype="float32")
STARTS, STEPS = 4, 6  # A nearly symmetric object also fits half a turn away, until it is settled.
SEARCHED_AT_ONCE = 8


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationEstimator(AnySizeEstimator):
    """Degrees, from the largest disc that both images show, wherever near the centre it lies."""

    readout: BlurReadout  # In early files, a plain `SpectralReadout`.

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        centre, span = ops.zeros((1, 2)), ops.min(size_of(x)) * ops.ones((1, 2))
        a, b = self._with_slopes(x, centre, span), self._at(y, centre, span)
        reading = self.readout(a[:, 0], b)
        offset = algebra.power(self._step(a, b, reading.value * RADIANS)[:, 1:3])[:, 0]
        doubtful = (reading.mismatch > CENTRED_MISMATCH) | (offset > CENTRED_OFFSET**2)
        flags = ops.cast(doubtful, "float32") * varies(x) * varies(y)
        rows = _replace_where(flags, _rows(reading), self._search, x, y)
        return Reading(rows[:, :1], rows[:, 1], rows[:, 2])

    def _components(self, views: Tensor) -> Tensor:
        return super()._components(masked(views))

    def _search(self, centred: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The best of the centred reading and those at a few settled poses."""
        size, shape = size_of(x), (-1, STARTS, 4)

        def settle(_: Tensor, poses: Tensor) -> Tensor:
            (p, q, span), angle = _windows(poses, size), poses[..., :1]
            step = self._step(self._with_slopes(x, p, span), self._at(y, q, span), angle)
            step = ops.reshape(step, shape)
            turn, move = ops.clip(step[..., :1], -0.2, 0.2), ops.clip(step[..., 1:3], -2, 2)
            shift = q - turned_back(p + move * span / self._side, angle + turn)
            return ops.concatenate([angle + turn, shift, turn], axis=-1)

        starts = self._starts(x, y, centred[:, 0])
        poses = ops.reshape(ops.fori_loop(0, STEPS, settle, starts), shape)
        p, q, span = _windows(poses, size)
        found = _rows(self.readout(self._at(x, p, span), self._at(y, q, span)))
        rows = ops.concatenate([centred[:, None], ops.reshape(found, (-1, STARTS, 3))], axis=1)
        costs = rows[..., 1] * np.array([CENTRED_BONUS, *STARTS * [1]], "float32") + 1e-4
        chosen = _one_hot(-costs)
        best = ops.sum(rows * chosen[..., None], axis=1)

        # A pose that still turns leaves a doubt, as does one that fits as well at another angle.
        unrest = ops.sum(chosen[:, 1:] * ops.square(poses[..., 3] / RADIANS), axis=1)
        rival = ops.cos((rows[..., 0] - best[:, :1]) * RADIANS) < math.cos(10 * RADIANS)
        closeness = ops.square(ops.min(costs, axis=1, keepdims=True) / costs)
        doubt = 1 + unrest + 2 * ops.sum(ops.where(rival, closeness, 0.0), axis=1)
        return ops.concatenate([best[:, :2], best[:, 2:] / doubt[:, None]], axis=1)

    def _starts(self, x: Tensor, y: Tensor, centred: Tensor) -> Tensor:
        """The best matches on a grid at different angles, and the centred reading's pose."""
        size = size_of(x)
        places = PLACES[None] * ops.min(size)
        a, b = (self._at(z, places, _room(places, places, size)) for z in (x, y))
        a, b = (z * ops.rsqrt(ops.sum(z * z, axis=1, keepdims=True) + algebra.TINY) for z in (a, b))
        a, b = (ops.reshape(z, (-1, len(PLACES), z.shape[-1])) for z in (a, b))
        # Equal places match if the turn is about them, and opposite ones if it is mostly a shift.
        products = ops.concatenate([algebra.cross(a, z) for z in (b, ops.flip(b, 1))], axis=1)
        turns = self.readout.speeds() / RADIANS * ANGLES
        scores = ops.matmul(products, ops.concatenate([ops.cos(turns), ops.sin(turns)]))
        by_angle, peaks = ops.max(scores, axis=1), []
        near = (np.cos(ANGLES[:, None] - ANGLES) > 0.97).astype("float32")
        for _ in range(STARTS - 1):
            peaks.append(_one_hot(by_angle))
            by_angle = by_angle - 2 * ops.matmul(peaks[-1], near)
        peak = ops.stack(peaks, axis=1)
        place = _one_hot(ops.matmul(peak, ops.swapaxes(scores, 1, 2)))
        p, q = (ops.matmul(place, np.vstack([PLACES, z])) for z in (PLACES, -PLACES))
        angle = ops.matmul(peak, ANGLES[:, None])
        shift = (q - turned_back(p, angle)) * ops.min(size)
        poses = ops.concatenate([angle, shift, angle], axis=-1)
        unmoved = centred[:, None, None] * np.array([RADIANS, 0, 0, 0], "float32")
        return ops.concatenate([poses, unmoved], axis=1)

    def _step(self, a: Tensor, b: Tensor, angle: Tensor) -> Tensor:
        """Gauss and Newton's, in `radians, right, down, contrast`. `a` comes with its slopes."""
        # In a nested loop, tf2onnx may forget the rank of whatever comes from a weight.
        harmonics = ops.reshape(self.readout.speeds() / RADIANS, (-1,))
        weights = ops.reshape(self.readout.weigh(a[:, 0], b), (-1, b.shape[-1] // 2))
        b = turned_back(algebra.scaled(b, weights), ops.reshape(angle, (-1, 1)) * harmonics)
        a = algebra.scaled(a, weights[:, None])
        mean = (a[:, :1] + b[:, None]) / 2
        slopes = ops.concatenate([algebra.turning(mean, harmonics), a[:, 1:], mean], axis=1)
        return algebra.solve(*algebra.normal_equations(slopes, b - a[:, 0]))


def _rows(reading: Reading) -> Tensor:
    return ops.stack([reading.value[:, 0], reading.mismatch, reading.certainty], axis=1)


def _one_hot(scores: Tensor) -> Tensor:
    return backends.take(np.eye(scores.shape[-1], dtype="float32"), backends.argmax(scores))


def _windows(poses: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matching points p and q nearest the centres, and the largest square about both."""
    half, limit = poses[..., 1:3] / 2, ops.min(size) / 4
    q = half * limit / ops.maximum(ops.sqrt(algebra.power(half) + algebra.TINY), limit)
    p = -turned_back(q, -poses[..., :1])
    return p, q, _room(p, q, size)


def _room(p: Tensor, q: Tensor, size: Tensor) -> Tensor:
    room = size - 2 * ops.maximum(ops.abs(p), ops.abs(q))
    return ops.minimum(room, ops.flip(room, axis=-1))


def _replace_where(
    flags: Tensor, rows: Tensor, function: Callable[..., Tensor], *others: Tensor
) -> Tensor:
    """Replace the flagged rows by `function(rows, *others)`, and spend no time on the rest.

    XLA needs fixed shapes, so it is called on a few at a time.
    """
    size = backends.minimum(ops.shape(rows)[0], SEARCHED_AT_ONCE)
    ranks, slots = ops.cumsum(flags) * flags, ops.cast(ops.arange(size), "float32") + 1

    def step(done: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        chosen = ops.cast(ops.equal(ranks, done + slots[:, None]), "float32")
        new = function(*(ops.take(z, backends.argmax(chosen), axis=0) for z in (rows, *others)))
        kept = rows * (1 - ops.sum(chosen, axis=0))[:, None]
        return done + SEARCHED_AT_ONCE, kept + ops.matmul(ops.transpose(chosen), new)

    return ops.while_loop(lambda done, _: done < ops.sum(flags), step, (ops.zeros(()), rows))[1]
