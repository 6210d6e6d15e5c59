"""Smooth maps between codes and values, for transformations of any kind."""

from typing import Any, ClassVar, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.backends import argmax
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import Fitted, Periods, Reading, extent, wrap

MOST_ANCHORS = 400
MOST_PAIRS = 10 * MOST_ANCHORS
WIDTHS = (0.25, 1.0, 4.0, 16.0)  # In units of the distance between neighbouring anchors.
RIDGES = np.logspace(-6, 0, 7)


class Interpolation(Fitted):
    """A normalised radial basis network: a blend of the outputs of the anchors near the input."""

    reads_codes: ClassVar[bool]  # From codes to values, or else the other way.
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
        """Fit by ridge regression, at the width and ridge of the least leave-one-out error."""
        from scipy.spatial.distance import cdist
        from scipy.special import softmax

        cyclic = _cyclic(periods)
        origin = np.where(cyclic, 0, values.mean(axis=0))
        unit = extent(values, periods) / np.where(cyclic, 2 * np.pi, 2)
        sides = codes[:MOST_PAIRS], _embed(values[:MOST_PAIRS], periods, origin, unit, np)
        points, targets = sides if cls.reads_codes else sides[::-1]

        anchors = points[np.sort(np.unique(points, axis=0, return_index=True)[1])[:MOST_ANCHORS]]
        distances = cdist(points, anchors, "sqeuclidean")
        gaps = np.where(distances > 0, distances, distances.max() or 1).min(axis=0)
        spacing = max(np.sqrt(gaps.mean()), 0.02 * np.sqrt(distances.mean()))
        mean, fits = targets.mean(axis=0), []
        for width in spacing * np.array(WIDTHS):
            blend = softmax(-distances / width**2, axis=1)
            strengths, axes = np.linalg.eigh(blend.T @ blend)
            features = blend @ axes
            for ridge in RIDGES:
                outputs = features.T @ (targets - mean) / (strengths + ridge)[:, None]
                leverage = np.square(features) @ (1 / (strengths + ridge))
                errors = np.linalg.norm(features @ outputs + mean - targets, axis=1)
                fits.append((np.mean(errors / (1 - leverage)), width, axes @ outputs + mean))
        _, width, outputs = min(fits, key=lambda fit: fit[0])
        return cls.of(
            periods, anchors=anchors, outputs=outputs, width=width, origin=origin, unit=unit
        )


@keras.saving.register_keras_serializable(package="keras_gae")
class CodeReadout(Interpolation):
    """From a pair's code to its value."""

    reads_codes = True

    def values(self, codes: Tensor) -> Tensor:
        first, second = ops.split(self(codes), 2, axis=-1)
        cyclic = _cyclic(self.periods)
        scaled = ops.where(cyclic, ops.arctan2(second, first), first) if any(cyclic) else first
        return wrap(scaled * self.unit + self.origin, self.periods)

    def measure(self, autoencoder: Any, x: Tensor, y: Tensor) -> Reading:
        """Judge the pair by how well the nearest labelled code explains it, and the farthest."""
        codes = autoencoder([x, y])
        closeness = self._closeness(codes)
        near, far = (
            autoencoder.symmetric_error(x, y, ops.take(self.anchors, index, axis=0)) / 2
            for index in (argmax(closeness), argmax(-closeness))
        )
        return Reading(self.values(codes), near, ops.tanh(4 * ops.relu(1 - near / (far + 1e-12))))


@keras.saving.register_keras_serializable(package="keras_gae")
class Codebook(Interpolation):
    """From a value to its code."""

    reads_codes = False

    def codes(self, values: Tensor) -> Tensor:
        return self(_embed(values, self.periods, self.origin, self.unit))


def _cyclic(periods: Periods) -> np.ndarray:
    return np.array([bool(period) for period in periods])


def _embed(
    values: Tensor, periods: Periods, origin: Tensor, unit: Tensor, library: Any = ops
) -> Tensor:
    """Each column as a point in a plane: on a circle if it is cyclic, and else on a line."""
    scaled, cyclic = (values - origin) / unit, _cyclic(periods)
    first = library.where(cyclic, library.cos(scaled), scaled)
    return library.concatenate([first, library.where(cyclic, library.sin(scaled), 0.0)], axis=-1)
