"""The turn between two images of any size, about any point near their centres."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.algebra import scaled
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.any_size import AnySizeEstimator
from keras_gae.estimation.blur import BlurReadout
from keras_gae.estimation.centring import (
    STARTS,
    Centring,
    improved,
    pose_step,
    shift_between,
    windows,
)
from keras_gae.estimation.estimator import varies
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.resampling import masked, size_of, view

RADIANS = math.pi / 180
# A pair needs no search if it fits this well about the centre, and a free centre would move by no
# more than this many of the view's pixels.
CENTRED_MISMATCH, CENTRED_OFFSET = 0.012, 0.06
CENTRED_BONUS = 0.7  # A free centre always fits a little better, but costs precision.
SEARCHED_AT_ONCE = 8
SETTLING_STEPS = 3
SETTLED = 1.0  # A last step that still turns by this many degrees halves the confidence.


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationEstimator(AnySizeEstimator):
    """Degrees, from the largest disc that both images show, wherever near the centre it lies."""

    readout: BlurReadout  # In early files, a plain `SpectralReadout`.

    def __init__(self, *args: Any, centring: Centring, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.centring = centring

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        """The value's columns are the degrees, and then the shift that follows the turn."""
        centre, span = ops.zeros((1, 2)), ops.min(size_of(x)) * ops.ones((1, 2))
        views = view(x, centre, span, self._side), view(y, centre, span, self._side)
        reading = self._read(*views)
        centred = _rows(reading, ops.zeros_like(ops.concatenate(2 * [reading.value], axis=1)))
        offset = self.centring.offset(*views, centred[:, 0] * RADIANS)
        doubtful = ops.logical_or(centred[:, 3] > CENTRED_MISMATCH, offset > CENTRED_OFFSET)
        flags = ops.cast(doubtful, "float32") * varies(x) * varies(y)
        rows = _replace_where(flags, centred, self._search, x, y)
        return Reading(rows[:, :3], rows[:, 3], rows[:, 4])

    def _components(self, views: Tensor) -> Tensor:
        return super()._components(masked(views))

    def _read(self, x: Tensor, y: Tensor) -> Reading:
        return self.readout(self._components(x), self._components(y))

    def _read_at(self, x: Tensor, y: Tensor, angle: Tensor, shift: Tensor) -> Tensor:
        """Read about the points that each of k poses matches: `(n, k, 5)`."""
        p, q, span = windows(angle, shift, size_of(x))
        reading = self._read(view(x, p, span, self._side), view(y, q, span, self._side))
        found = shift_between(p, q, ops.reshape(reading.value, (-1, p.shape[1])) * RADIANS)
        return ops.reshape(_rows(reading, ops.reshape(found, (-1, 2))), (-1, p.shape[1], 5))

    def _search(self, centred: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The best of the centred reading and those at the poses that `centring` finds."""
        found = self._read_at(x, y, *self.centring(x, y))
        start = _least(found[..., 3], found)
        angle, shift, last = self._settle(x, y, start[..., 0] * RADIANS, start[..., 1:3])
        settled = self._read_at(x, y, angle, shift)
        readings = ops.concatenate([centred[:, None], found, settled], axis=1)
        costs = readings[..., 3] * np.array([CENTRED_BONUS, *STARTS * [1], 1], "float32") + 1e-4
        best = _least(costs, readings)[:, 0]
        # Another centre that fitted as well at another angle, before settling, leaves a doubt.
        rival = ops.cos((readings[:, :-1, 0] - best[:, :1]) * RADIANS) < math.cos(10 * RADIANS)
        closeness = (ops.min(costs[:, :-1], axis=1, keepdims=True) / costs[:, :-1]) ** 4
        doubt = ops.sum(ops.where(rival, closeness, 0.0), axis=1, keepdims=True)
        unrest = ops.square(last / (SETTLED * RADIANS))
        return ops.concatenate([best[:, :4], best[:, 4:] / (1 + 2 * doubt + unrest)], axis=1)

    def _settle(self, x: Tensor, y: Tensor, angle: Tensor, shift: Tensor) -> tuple[Tensor, ...]:
        """Improve one pose. It takes all components to tell a smooth image's turn from a shift."""
        harmonics = self.readout.speeds()[:, 0] / RADIANS

        def step(p: Tensor, q: Tensor, span: Tensor, angle: Tensor) -> Tensor:
            a, b = (self._with_slopes(z, point[:, 0], span[:, 0]) for z, point in [(x, p), (y, q)])
            weights = self.readout.weigh(a[:, :1], b[:, :1])
            weights = ops.reshape(weights, (-1, 1, harmonics.shape[0]))  # See `pose_step`.
            return pose_step(scaled(a, weights), scaled(b, weights), harmonics, angle)

        return improved(angle, shift, step, SETTLING_STEPS, size_of(x), self._side)

    def get_config(self) -> dict[str, Any]:
        centring = keras.saving.serialize_keras_object(self.centring)
        return super().get_config() | {"centring": centring}


def _rows(reading: Reading, shift: Tensor) -> Tensor:
    """`degrees, right, down, mismatch, certainty` side by side."""
    value, mismatch, certainty, _ = reading
    return ops.concatenate([value, shift, mismatch[:, None], certainty[:, None]], axis=1)


def _least(costs: Tensor, rows: Tensor) -> Tensor:
    """Of each pair's k rows, the one of the least cost: `(n, k, d)` to `(n, 1, d)`."""
    chosen = ops.take(np.eye(rows.shape[1], dtype="float32"), backends.argmax(-costs), axis=0)
    return ops.sum(rows * chosen[..., None], axis=1, keepdims=True)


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
