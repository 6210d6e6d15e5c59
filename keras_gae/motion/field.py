"""The movement of each point of a frame, from coarse to fine."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae.motion import planes
from keras_gae.motion.base import FrameEstimator, check_filters, standard_frames
from keras_gae.motion.phases import Evidence, PhaseReader
from keras_gae.motion.smoothing import relax
from keras_gae.tensors import Tensor

LEVELS = 5  # Each is half the size of the last, and so doubles the movement that is found.
WARPS = 4  # At the finest level. Each coarser one, which costs less, has one more.
STIFFNESS = 20.0  # What a difference between neighbours costs against the evidence, in the end.
COARSER, EARLIER = 0.7, 0.7  # Its factors for each level and warp before that, to let objects go.


@keras.saving.register_keras_serializable(package="keras_gae")
class MotionEstimator(FrameEstimator):
    """Measures how far each point of x has moved in y. It needs no labels.

    `estimate(x, y)` gives `"value"`, `(n, height, width, 2)`: `(right, down)` in pixels, and
    `"confidence"`, `(n, height, width)`: low where there is nothing to follow, or nothing matches.

    Args:
        autoencoder: A grey `ConvolutionalGatedAutoencoder`, trained on small movements. It is not
            copied: training it further changes the estimates.

    Example:
        >>> import numpy as np
        >>> from keras_gae import data, zoo
        >>> x = data.load("dots", size=64, count=1)
        >>> field = zoo.load("image-motion").estimate(x, np.roll(x, (1, 3), axis=(1, 2)))["value"]
        >>> field[0, 32, 32].round().tolist()
        [3.0, 1.0]
    """

    parts = ("autoencoder",)

    def __init__(self, autoencoder: Any, **kwargs: Any) -> None:
        check_filters(autoencoder)
        super().__init__(**kwargs)
        self.autoencoder, self._reader = autoencoder, PhaseReader(autoencoder)

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        frames, bands = standard_frames(inputs), []
        _, height, width = ops.shape(frames)
        for _ in range(LEVELS):
            band, frames = planes.split_band(frames)
            bands.append(ops.split(band, 2))

        field, stride = None, self.autoencoder.stride
        for level, (x, y) in reversed(list(enumerate(bands))):
            cells = x[:, ::stride, ::stride]
            if field is None:
                field = ops.stack([ops.zeros_like(cells)] * 2)
            else:
                field = 2 * planes.enlarge(field, 2, *ops.shape(cells)[1:])
            field, evidence, agreement = self._follow(x, y, field, level)

        field = planes.enlarge(field, stride, height, width)
        confidence = planes.enlarge(_confidence(evidence, agreement), stride, height, width)
        return {"value": ops.stack([field[0], field[1]], axis=-1), "confidence": confidence}

    def _follow(
        self, x: Tensor, y: Tensor, field: Tensor, level: int
    ) -> tuple[Tensor, Evidence, Tensor]:
        """Improve a field, `(2, n, rows, columns)`, on one level: warp, compare, smooth, repeat."""
        (right, down), frequencies = planes.positions(x), self._reader.frequencies()
        warps = WARPS + level

        def warp(done: Tensor, state: Any) -> Any:
            moves = planes.enlarge(state[0], self.autoencoder.stride, *ops.shape(x)[1:])
            evidence, agreement = self._reader.compare(
                x, y, right + moves[0], down + moves[1], frequencies
            )
            left = ops.cast(warps - 1 - done, "float32")
            stiffness = STIFFNESS * COARSER**level * ops.power(EARLIER, left)
            return relax(state[0], evidence, stiffness), evidence, agreement

        return ops.fori_loop(0, warps, warp, (field, Evidence(*[field[0]] * 5), field[0]))


def _confidence(evidence: Evidence, agreement: Tensor) -> Tensor:
    """High where the patches around a position agree, and fix its movement in both directions."""
    xx, xy, yy, agreement = ops.unstack(planes.blur(ops.stack([*evidence[:3], agreement])), 4)
    roundness = 4 * (xx * yy - xy * xy) / (ops.square(xx + yy) + 1e-12)
    return ops.clip(2 * roundness - 0.5, 0.0, 1.0) * ops.clip(agreement, 0.0, 1.0) ** 4
