"""The shift between two images of any size."""

from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.algebra import TINY, normal_equations, scaled, solve
from keras_gae._internal.images import size_of
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.any_size import AnySizeEstimator
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook
from keras_gae.estimation.spectrum import SpectralReadout

MISMATCH_LIMIT = 0.12  # Confidence is halved here.
ONE_WAY = 0.02  # The roundness of the slopes' distribution at which confidence is halved.
SETTLED = 0.1  # A last pass that still moves by this many of the view's pixels halves confidence.
NUDGE = 0.05  # The step of the finite differences, in the view's pixels.
LOST = 0.5, 0.7  # Over these mismatches a fit becomes a worse guess than no shift, and fades to it.


@keras.saving.register_keras_serializable(package="keras_gae")
class ShiftEstimator(AnySizeEstimator):
    """`(right, down)` in the images' pixels. Each pass measures what the last ones left over."""

    @classmethod
    def of(cls, autoencoder: Any, readout: SpectralReadout, codebook: Codebook) -> Self:
        """From the parts of an estimator of shifts for one size."""
        judge = Judge.stated(MISMATCH_LIMIT, columns=2)
        return cls(autoencoder, readout, codebook, (2,), judge, plain_background=False)

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        size, shift = size_of(x), ops.zeros((1, 2))
        for measure in 2 * [self._read] + 3 * [self._descend]:
            # Only the part that both images show, less the pixels that the blur would reach.
            span = (size - ops.abs(shift)) * (1 - 2 / self._side)
            reading = measure(x, y, shift / 2, span)
            shift = shift + reading.value * span / self._side
            shift = ops.minimum(ops.maximum(shift, -size / 2), size / 2)
        unrest = ops.sum(ops.square(reading.value / SETTLED), axis=-1)
        lost = ops.clip((reading.mismatch - LOST[0]) / (LOST[1] - LOST[0]), 0.0, 1.0)
        return Reading(
            shift * (1 - lost[:, None]), reading.mismatch, reading.certainty / (1 + unrest)
        )

    def _ranges(self, x: Tensor) -> Tensor:
        return super()._ranges(x) * size_of(x) / self._side

    def _read(self, x: Tensor, y: Tensor, half: Tensor, span: Tensor) -> Reading:
        return self.readout(self._at(x, -half, span), self._at(y, half, span))

    def _descend(self, x: Tensor, y: Tensor, half: Tensor, span: Tensor) -> Reading:
        """A Gauss-Newton step. On a smooth image the filters turn slower than their frequency."""
        a, b = self._with_slopes(x, -half, span), self._with_slopes(y, half, span)
        weights = self.readout.weigh(a[:, :1], b[:, :1])
        a, b = scaled(a, weights), scaled(b, weights)
        slopes_a, slopes_b, a, b = a[:, 1:], b[:, 1:], a[:, 0], b[:, 0]
        step = solve(*normal_equations((slopes_a + slopes_b) / 2, a - b))
        agreement = ops.sum(a * b, -1) * ops.rsqrt(ops.sum(a * a, -1) * ops.sum(b * b, -1) + TINY)

        # If all edges run one way, a shift along them does not show. Across images, noise cancels.
        m = ops.sum(slopes_a[:, None] * slopes_b[:, :, None], axis=-1)
        determinant = 4 * m[:, 0, 0] * m[:, 1, 1] - ops.square(m[:, 0, 1] + m[:, 1, 0])
        roundness = ops.relu(determinant) / (ops.square(m[:, 0, 0] + m[:, 1, 1]) + TINY)
        certainty = 1 - 1 / (1 + ops.square(roundness / ONE_WAY))
        return Reading(ops.clip(step, -3, 3), ops.relu(1 - agreement), certainty)

    def _with_slopes(self, images: Tensor, centre: Tensor, span: Tensor) -> Tensor:
        """A view's components, and their slopes as it moves right and down: `(n, 3, d)`."""
        spans = ops.stack(3 * [span], axis=1)
        nudges = np.eye(3, 2, -1, dtype="float32") * NUDGE / self._side
        z = self._at(images, centre[:, None] + nudges * spans, spans)
        z = ops.reshape(z, (-1, 3, z.shape[-1]))
        return ops.concatenate([z[:, :1], (z[:, 1:] - z[:, :1]) / NUDGE], axis=1)
