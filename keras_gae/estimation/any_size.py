"""Estimators that take images of any size, grey or colour, and look at small views of them."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae import images
from keras_gae.backends import argmax
from keras_gae.estimation.centring import STARTS, Centring, common_span
from keras_gae.estimation.estimator import Estimator, varies
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.resampling import grey, masked, size_of, view
from keras_gae.estimation.spectrum import TINY, solve
from keras_gae.tensors import Tensor

SMALLEST_SIDE = 8
RADIANS = math.pi / 180
# A pair needs no search if it fits this well about the centre, and a free centre would move its
# angle by no more than these degrees.
CENTRED_MISMATCH, CENTRED_BIAS = 0.012, 0.1
CENTRED_BONUS = 0.7  # A free centre always fits a little better, but costs precision.
SEARCHED_AT_ONCE = 32
NUDGE = 0.25  # The step of the finite differences, in the view's pixels.
ONE_WAY = 0.02  # The roundness of the slopes' distribution at which confidence is halved.
SETTLED = 0.1  # A last pass that still moves by this many of the view's pixels halves confidence.


def as_frames(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Convert two batches of images of one size, grey or colour, to NumPy, and check them."""
    x, y = images.as_array(x, "x"), images.as_array(y, "y")
    images.check_counts(x=x, y=y)
    for name, z in {"x": x, "y": y}.items():
        if z.ndim not in (3, 4) or min(z.shape[1:3]) < SMALLEST_SIDE or z.shape[3:] > (4,):
            raise ValueError(
                f"`{name}` must be a batch of images, (n, height, width) or (n, height, width, "
                f"channels), with sides of at least {SMALLEST_SIDE} pixels and at most 4 "
                f"channels. For one image, pass `{name}[None]`. Received: shape={z.shape}"
            )
    if x.shape[1:3] != y.shape[1:3]:
        raise ValueError(
            f"x and y must have the same height and width. Received: {x.shape} and {y.shape}"
        )
    return x, y


class AnySizeEstimator(Estimator):
    """A subclass compares two grey images of any size through views of the model's own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = (None, None, None)
        self._side = self.autoencoder.image_shape[0]

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """As `Estimator.estimate`, for `(n, height, width)` or `(n, height, width, channels)`."""
        return self._estimate(*as_frames(x, y))

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        # Measured from one of its pixels, a flat region is exactly zero, not rounding error.
        return self._compare(grey(x - x[:, :1, :1]), grey(y - y[:, :1, :1]))

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        raise NotImplementedError


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationEstimator(AnySizeEstimator):
    """Degrees, from the largest disc that both images show, wherever near the centre it lies."""

    def __init__(self, *args: Any, centring: Centring, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.centring = centring

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        views = self._views(x, y, ops.zeros((1, 2)), ops.zeros((1, 2)))
        centred = self._read(*views)
        bias = self.centring.bias(*views, centred[:, 0] * RADIANS) / RADIANS
        doubtful = ops.logical_or(centred[:, 1] > CENTRED_MISMATCH, ops.abs(bias) > CENTRED_BIAS)
        flags = ops.cast(doubtful, "float32") * varies(x) * varies(y)
        rows = _replace_where(flags, centred, self._search, x, y)
        return Reading(rows[:, :1], rows[:, 1], rows[:, 2])

    def _views(self, x: Tensor, y: Tensor, p: Tensor, q: Tensor) -> tuple[Tensor, Tensor]:
        span = common_span(p, q, size_of(x))
        return view(x, p, span, self._side), view(y, q, span, self._side)

    def _read(self, x: Tensor, y: Tensor) -> Tensor:
        """The angle, mismatch and certainty of each pair of views: `(n, 3)`."""
        value, mismatch, certainty = self.readout.measure(self.autoencoder, masked(x), masked(y))
        return ops.stack([value[:, 0], mismatch, certainty], axis=-1)

    def _search(self, centred: Tensor, x: Tensor, y: Tensor) -> Tensor:
        """The best of the centred reading and those about the points that `centring` finds."""
        found = self._read(*self._views(x, y, *self.centring(x, y)))
        readings = ops.concatenate([centred[:, None], ops.reshape(found, (-1, STARTS, 3))], axis=1)
        costs = readings[..., 1] * np.array([CENTRED_BONUS] + STARTS * [1], "float32") + 1e-4
        chosen = ops.take(np.eye(1 + STARTS, dtype="float32"), argmax(-costs), axis=0)
        best = ops.sum(readings * chosen[..., None], axis=1)
        # Another centre that fits as well at another angle leaves the answer in doubt.
        rival = ops.cos((readings[..., 0] - best[:, :1]) * RADIANS) < math.cos(10 * RADIANS)
        closeness = ops.square(ops.square(ops.min(costs, axis=1, keepdims=True) / costs))
        doubt = ops.sum(ops.where(rival, closeness, 0.0), axis=1, keepdims=True)
        return ops.concatenate([best[:, :2], best[:, 2:] / (1 + 2 * doubt)], axis=1)

    def get_config(self) -> dict[str, Any]:
        centring = keras.saving.serialize_keras_object(self.centring)
        return super().get_config() | {"centring": centring}


@keras.saving.register_keras_serializable(package="keras_gae")
class ShiftEstimator(AnySizeEstimator):
    """`(right, down)` in the images' pixels. Each pass measures what the last ones left over."""

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        size, shift = size_of(x), ops.zeros((1, 2))
        for measure in 2 * [self._read] + 3 * [self._descend]:
            # Only the part that both images show, less the pixels that the blur would reach.
            span = (size - ops.abs(shift)) * (1 - 2 / self._side)
            reading = measure(x, y, shift / 2, span)
            shift = shift + reading.value * span / self._side
            shift = ops.minimum(ops.maximum(shift, -size / 2), size / 2)
        unrest = ops.sum(ops.square(reading.value / SETTLED), axis=-1)
        return Reading(shift, reading.mismatch, reading.certainty / (1 + unrest))

    def _read(self, x: Tensor, y: Tensor, half: Tensor, span: Tensor) -> Reading:
        views = view(x, -half, span, self._side), view(y, half, span, self._side)
        return self.readout.measure(self.autoencoder, *views)

    def _descend(self, x: Tensor, y: Tensor, half: Tensor, span: Tensor) -> Reading:
        """A Gauss-Newton step. On a smooth image the filters turn slower than their frequency."""
        nudges = np.eye(3, 2, -1, dtype="float32") * NUDGE / self._side
        centres, spans = half[:, None] + nudges * span[:, None], ops.stack(3 * [span], axis=1)
        a, b = (
            self.readout.components(self.autoencoder, view(z, sign * centres, spans, self._side))
            for z, sign in [(x, -1), (y, 1)]
        )
        a, b = (ops.reshape(z, (-1, 3, z.shape[-1])) for z in (a, b))
        weights = ops.sqrt(ops.concatenate(2 * [self.readout.weigh(a[:, :1], b[:, :1])], axis=-1))
        a, b = a * weights, b * weights
        slopes_a, slopes_b = (a[:, :1] - a[:, 1:]) / NUDGE, (b[:, 1:] - b[:, :1]) / NUDGE
        slopes, a, b = (slopes_a + slopes_b) / 2, a[:, 0], b[:, 0]
        normal = ops.sum(slopes[:, None] * slopes[:, :, None], axis=-1)
        step = solve(normal, ops.sum(slopes * (a - b)[:, None], axis=-1))
        agreement = ops.sum(a * b, -1) * ops.rsqrt(ops.sum(a * a, -1) * ops.sum(b * b, -1) + TINY)

        # If all edges run one way, a shift along them does not show. Across images, noise cancels.
        m = ops.sum(slopes_a[:, None] * slopes_b[:, :, None], axis=-1)
        determinant = 4 * m[:, 0, 0] * m[:, 1, 1] - ops.square(m[:, 0, 1] + m[:, 1, 0])
        roundness = ops.relu(determinant) / (ops.square(m[:, 0, 0] + m[:, 1, 1]) + TINY)
        certainty = 1 - 1 / (1 + ops.square(roundness / ONE_WAY))
        return Reading(ops.clip(step, -3, 3), ops.relu(1 - agreement), certainty)


def _replace_where(
    flags: Tensor, rows: Tensor, function: Callable[..., Tensor], *others: Tensor
) -> Tensor:
    """Replace the flagged rows by `function(rows, *others)`, and spend no time on the rest.

    XLA needs fixed shapes, so it is called on a few at a time.
    """
    count = ops.shape(rows)[0]
    size = (min if isinstance(count, int) else ops.minimum)(count, SEARCHED_AT_ONCE)
    ranks, slots = ops.cumsum(flags) * flags, ops.cast(ops.arange(size), "float32") + 1

    def step(done: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        chosen = ops.cast(ops.equal(ranks, done + slots[:, None]), "float32")
        new = function(*(ops.take(z, argmax(chosen), axis=0) for z in (rows, *others)))
        kept = rows * (1 - ops.sum(chosen, axis=0))[:, None]
        return done + SEARCHED_AT_ONCE, kept + ops.matmul(ops.transpose(chosen), new)

    return ops.while_loop(lambda done, _: done < ops.sum(flags), step, (ops.zeros(()), rows))[1]
