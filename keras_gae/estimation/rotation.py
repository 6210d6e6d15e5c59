"""The turn between two small images, about any point near their centres."""

import math
from collections.abc import Callable
from functools import partial

import keras
import numpy as np
from keras import ops

from keras_gae._internal import algebra, backends
from keras_gae._internal.images import size_of
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.any_size import AnySizeEstimator
from keras_gae.estimation.blur import BlurReadout
from keras_gae.estimation.centring import STARTS, Centring, windows
from keras_gae.estimation.estimator import varies
from keras_gae.estimation.fitted import Reading, wrap
from keras_gae.estimation.thumbnails import masked, view

RADIANS = math.pi / 180
# A pair needs no search if it fits this well about the centre, and a free centre would move by no
# more than this many of the view's pixels.
CENTRED_MISMATCH, CENTRED_OFFSET = 0.012, 0.06
CENTRED_BONUS = 0.7  # A free centre always fits a little better, but costs precision.
SEARCHED_AT_ONCE, STRONGEST = 16, 48  # Pairs, and the components that their search uses.


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationEstimator(AnySizeEstimator):
    """Degrees, from the largest disc that both images show, wherever near the centre it lies."""

    readout: BlurReadout  # In early files, a plain `SpectralReadout`.

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        filters, speeds, weights = self.readout.strongest(self.autoencoder, STRONGEST)
        centring = Centring.of(filters, speeds[:, 0] / RADIANS, weights)
        centre, span = ops.zeros((1, 2)), ops.min(size_of(x)) * ops.ones((1, 2))
        a, b = (view(z, centre, span, self._side) for z in (x, y))
        reading = self.readout(self._components(a), self._components(b))
        offset = algebra.power(centring.step(a, b, reading.value * RADIANS)[:, 1:3])[:, 0]
        doubtful = (reading.mismatch > CENTRED_MISMATCH) | (offset > CENTRED_OFFSET**2)
        flags = ops.cast(doubtful, "float32") * varies(x) * varies(y)
        rows = _replace_where(flags, _rows(reading), partial(self._search, centring), x, y)
        return Reading(rows[:, :1], rows[:, 1], rows[:, 2])

    def _components(self, views: Tensor) -> Tensor:
        return super()._components(masked(views))

    def _search(self, centring: Centring, centred: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The best of the centred reading and those at a few settled poses."""
        poses = centring.poses(x, y, centred[:, 0] * RADIANS)
        p, q, span = windows(poses, size_of(x))
        found = _rows(self.readout(self._at(x, p, span), self._at(y, q, span)))
        rows = ops.concatenate([centred[:, None], ops.reshape(found, (-1, STARTS, 3))], axis=1)
        costs = rows[..., 1] * np.array([CENTRED_BONUS, *STARTS * [1]], "float32") + 1e-4
        chosen = backends.chosen(-costs)
        best = ops.sum(rows * chosen[..., None], axis=1)

        # A pose that still turns leaves a doubt, as does one that fits as well at another angle.
        turn = wrap(rows[:, 1:, :1] - poses[..., :1] / RADIANS, self.readout.periods)[..., 0]
        unrest = ops.sum(chosen[:, 1:] * ops.square(turn), axis=1)
        rival = ops.cos((rows[..., 0] - best[:, :1]) * RADIANS) < math.cos(10 * RADIANS)
        closeness = ops.square(ops.min(costs, axis=1, keepdims=True) / costs)
        doubt = 1 + unrest + 2 * ops.sum(ops.where(rival, closeness, 0.0), axis=1)
        return ops.concatenate([best[:, :2], best[:, 2:] / doubt[:, None]], axis=1)


def _rows(reading: Reading) -> Tensor:
    return ops.stack([reading.value[:, 0], reading.mismatch, reading.certainty], axis=1)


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
        return done + SEARCHED_AT_ONCE, kept + algebra.product(ops.transpose(chosen), new)

    return ops.while_loop(lambda done, _: done < ops.sum(flags), step, (ops.zeros(()), rows))[1]
