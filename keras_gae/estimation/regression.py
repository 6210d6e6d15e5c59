"""Maps between codes and values, for transformations of any kind."""

from collections.abc import Iterator
from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.backends import argmax
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import (
    SMALLEST,
    Fitted,
    Periods,
    Reading,
    extent,
    signs_of_change,
    wrap,
)
from keras_gae.estimation.judge import log_odds

Fits = Iterator[tuple[float, dict[str, Any]]]  # Leave-one-out errors, and the weights of each.

MOST_PAIRS = 4000
WIDTHS = (0.25, 1.0, 2.0, 4.0, 16.0)  # In units of the distance between neighbouring anchors.
RIDGES = np.logspace(-6, 0, 7)
MOST_VOTERS = 1000
POWERS = (1.0, 2.0, 4.0, 8.0)  # A vote falls with the squared distance to one of these.
NEAR = 0.01  # Distances and differences below this, in their own units, are as good as none.


class Interpolation(Fitted):
    """A normalised radial basis network: a blend of the outputs of the anchors near the input."""

    reads_codes: ClassVar[bool]  # From codes to values, or else the other way.
    work: ClassVar[float]  # The most that a fit may cost: the pairs times the anchors squared.
    anchors: Tensor  # (anchors, inputs)
    outputs: Tensor  # (anchors, outputs)
    width: Tensor
    origin: Tensor  # (d,): taken off the values,
    unit: Tensor  # (d,): which are then divided by this.

    def call(self, points: Tensor) -> Tensor:
        return ops.matmul(ops.softmax(self._closeness(points)), self.outputs)

    def _closeness(self, points: Tensor) -> Tensor:
        """Minus the squared distance to each anchor, up to a constant for each point."""
        middle = ops.mean(self.anchors, axis=0)
        points, anchors = (points - middle) / self.width, (self.anchors - middle) / self.width
        return 2 * ops.matmul(points, ops.transpose(anchors)) - ops.sum(anchors * anchors, axis=1)

    @classmethod
    def fit(cls, codes: np.ndarray, values: np.ndarray, periods: Periods) -> Self:
        return cls.best(codes, values, periods)[1]

    @classmethod
    def best(cls, codes: np.ndarray, values: np.ndarray, periods: Periods) -> tuple[float, Self]:
        """The least mean leave-one-out error of any settings, and the layer that has it."""
        origin, unit = scale_of(values, periods)
        sides = codes[:MOST_PAIRS], embed(values[:MOST_PAIRS], periods, origin, unit, np)
        fits = cls._fits(*(sides if cls.reads_codes else sides[::-1]))
        error, arrays = min(fits, key=lambda fit: fit[0])
        return error, cls.of(periods, **arrays, origin=origin, unit=unit)

    @classmethod
    def _fits(cls, points: np.ndarray, targets: np.ndarray) -> Fits:
        """Ridge regressions, at each width and ridge."""
        from scipy.spatial.distance import cdist
        from scipy.special import softmax

        distinct = np.sort(np.unique(points, axis=0, return_index=True)[1])
        anchors = points[distinct[: round(np.sqrt(cls.work / len(points)))]]
        distances = cdist(points, anchors, "sqeuclidean")
        gaps = np.where(distances > 0, distances, distances.max() or 1).min(axis=0)
        spacing = max(np.sqrt(gaps.mean()), 0.02 * np.sqrt(distances.mean()))
        mean = targets.mean(axis=0)
        for width in spacing * np.array(WIDTHS):
            blend = softmax(-distances / width**2, axis=1)
            strengths, axes = np.linalg.eigh(blend.T @ blend)
            features = blend @ axes
            for ridge in RIDGES:
                outputs = features.T @ (targets - mean) / (strengths + ridge)[:, None]
                leverage = np.square(features) @ (1 / (strengths + ridge))
                errors = np.linalg.norm(features @ outputs + mean - targets, axis=1)
                arrays = {"anchors": anchors, "outputs": axes @ outputs + mean, "width": width}
                yield np.mean(errors / (1 - leverage)), arrays


@keras.saving.register_keras_serializable(package="keras_gae")
class CodeReadout(Interpolation):
    """From a pair's code to its value."""

    reads_codes, work = True, 1e9

    def values(self, codes: Tensor) -> Tensor:
        return unembed(self(codes), self.periods, self.origin, self.unit)

    def ranges(self) -> Tensor:
        """Each column's period, or the span of its labels."""
        return self.unit * spans(self.periods)

    def measure(self, autoencoder: Any, x: Tensor, y: Tensor) -> Reading:
        """The value, and how well the nearest and the farthest labelled code explain the pair."""
        codes = autoencoder([x, y])
        value, distances = self.values(codes), self._distances(codes)
        nearest, farthest = (ops.take(self.anchors, argmax(z), 0) for z in (-distances, distances))
        near, far = (autoencoder.symmetric_error(x, y, z) / 2 for z in (nearest, farthest))
        gaps = _gaps(self(codes), self._at_anchors())
        others = [
            ops.sqrt(ops.min(distances, axis=1)),  # The code is unlike those of the labels,
            ops.sum(_votes(distances, 2.0) * gaps, axis=1),  # or its neighbours disagree.
        ]
        change = []
        if autoencoder.shapes.alike:
            undone = wrap(value + self.values(autoencoder([y, x])), self.periods)
            rest = [autoencoder([z, z]) for z in (x, y)]
            own = (autoencoder.symmetric_error(z, z, rest[i]) for i, z in enumerate((x, y)))
            twice = autoencoder.symmetric_error(autoencoder.decode(x, nearest), y, nearest)
            others += [
                ops.mean(ops.abs(undone) / self.unit, axis=1),  # Swapping does not negate it.
                sum(own) / 4,  # The images are of a kind that the model cannot draw.
                twice / 2,  # If two steps explain the pair, it is beyond the labels' range.
            ]
            turn = wrap(value - self.values(rest[0]), self.periods) / self.ranges()
            change = signs_of_change(autoencoder, x, y, turn)
        contrast = log_odds(ops.tanh(4 * ops.relu(1 - near / (far + 1e-12))), SMALLEST)
        signs = [contrast, *(ops.log(z + NEAR) for z in others), *change]
        return Reading(value, near, ops.ones_like(near), signs)

    def _distances(self, codes: Tensor) -> Tensor:
        """Squared, to each anchor, in widths."""
        centred = (codes - ops.mean(self.anchors, axis=0)) / self.width
        own = ops.sum(centred * centred, axis=1, keepdims=True)
        return ops.relu(own - self._closeness(codes))

    def _at_anchors(self) -> Tensor:
        return self(ops.convert_to_tensor(self.anchors))


@keras.saving.register_keras_serializable(package="keras_gae")
class MedianReadout(CodeReadout):
    """The median of the labels, weighted by the nearness of their codes.

    Where codes form clusters, a stray one drags a blend between two values but leaves this alone.
    """

    power: Tensor

    def call(self, points: Tensor) -> Tensor:
        votes, labels = _votes(self._distances(points), self.power), self._at_anchors()
        return ops.take(labels, argmax(-ops.matmul(votes, _gaps(labels, labels))), axis=0)

    def _at_anchors(self) -> Tensor:
        return ops.convert_to_tensor(self.outputs)

    @classmethod
    def _fits(cls, points: np.ndarray, targets: np.ndarray) -> Fits:
        from scipy.spatial.distance import cdist

        anchors, labels = points[:MOST_VOTERS], targets[:MOST_VOTERS]
        distances, gaps = cdist(points, anchors, "sqeuclidean"), cdist(labels, labels)
        width = 0.02 * np.sqrt(distances.mean()) or 1.0
        np.fill_diagonal(distances, np.inf)
        for power in POWERS:
            chosen = ((distances / width**2 + NEAR) ** -power @ gaps).argmin(axis=1)
            arrays = {"anchors": anchors, "outputs": labels, "width": width, "power": power}
            yield np.linalg.norm(labels[chosen] - targets, axis=1).mean(), arrays


@keras.saving.register_keras_serializable(package="keras_gae")
class Codebook(Interpolation):
    """From a value to its code."""

    reads_codes, work = False, 6.4e8

    def codes(self, values: Tensor) -> Tensor:
        return self(embed(values, self.periods, self.origin, self.unit))


def fit_regression(codes: np.ndarray, values: np.ndarray, periods: Periods) -> CodeReadout:
    """The blend or the median, whichever has the lower leave-one-out error."""
    fits = (kind.best(codes, values, periods) for kind in (CodeReadout, MedianReadout))
    return min(fits, key=lambda fit: fit[0])[1]


def swapping_negates(
    codes: np.ndarray, swapped: np.ndarray, values: np.ndarray, periods: Periods
) -> bool:
    """Whether the codes of `(y, x)` lie among those of the opposite values, as for a turn."""
    from scipy.spatial.distance import cdist

    def typical_errors(points: np.ndarray, expected: np.ndarray) -> np.ndarray:
        distances = cdist(points[:MOST_VOTERS], codes[:MOST_VOTERS])
        np.fill_diagonal(distances, np.inf)
        errors = wrap(values[distances.argmin(axis=1)] - expected[:MOST_VOTERS], periods, np)
        # A value that is its own opposite, such as 0, fits either way and is no evidence.
        telling = wrap(2 * values[:MOST_VOTERS], periods, np) != 0
        medians = np.ma.median(np.ma.array(np.abs(errors), mask=~telling), axis=0)
        return np.ma.filled(medians, 0) / extent(values, periods)

    usual = typical_errors(codes, values)
    return bool(np.all(typical_errors(swapped, -values) <= 1.5 * usual + 1e-6))


def _votes(distances: Tensor, power: Tensor) -> Tensor:
    return ops.softmax(-power * ops.log(distances + NEAR))


def _gaps(a: Tensor, b: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(a[:, None] - b), axis=-1))


def _cyclic(periods: Periods) -> np.ndarray:
    return np.array([bool(period) for period in periods])


def spans(periods: Periods) -> np.ndarray:
    """The range of each column, in its `unit`."""
    return np.where(_cyclic(periods), 2 * np.pi, 2).astype("float32")


def scale_of(values: np.ndarray, periods: Periods) -> tuple[np.ndarray, np.ndarray]:
    """The `origin` and `unit` for `embed`."""
    origin = np.where(_cyclic(periods), 0, values.mean(axis=0))
    return origin, extent(values, periods) / spans(periods)


def unembed(points: Tensor, periods: Periods, origin: Tensor, unit: Tensor) -> Tensor:
    (first, second), cyclic = ops.split(points, 2, axis=-1), _cyclic(periods)
    scaled = ops.where(cyclic, ops.arctan2(second, first), first) if any(cyclic) else first
    return wrap(scaled * unit + origin, periods)


def embed(
    values: Tensor, periods: Periods, origin: Tensor, unit: Tensor, library: Any = ops
) -> Tensor:
    """Each column as a point in a plane: on a circle if it is cyclic, and else on a line."""
    scaled, cyclic = (values - origin) / unit, _cyclic(periods)
    first = library.where(cyclic, library.cos(scaled), scaled)
    return library.concatenate([first, library.where(cyclic, library.sin(scaled), 0.0)], axis=-1)
