"""The movement of each point of a frame, from coarse to fine."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.layers.sliding_factor import whole_cells
from keras_gae.motion import planes
from keras_gae.motion.base import FrameEstimator, own_filters, standard_frames
from keras_gae.motion.phases import PhaseReader
from keras_gae.motion.smoothing import relax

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
        autoencoder: A grey `ConvolutionalGatedAutoencoder`, trained on shifts. It is copied.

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
        super().__init__(**kwargs)
        self.autoencoder = own_filters(autoencoder)
        self._reader = PhaseReader(self.autoencoder)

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
            field, agreement = self._follow(x, y, field, level)
            if level:  # One with no room for a filter inside its border gives only wild guesses.
                room = ops.minimum(*ops.shape(x)[1:]) >= self.autoencoder.size + 2
                field = field * ops.cast(room, "float32")

        field = planes.enlarge(field, stride, height, width)
        confidence = planes.enlarge(
            _confidence(bands[0][0], agreement, stride), stride, height, width
        )
        return {"value": ops.stack([field[0], field[1]], axis=-1), "confidence": confidence}

    def _follow(self, x: Tensor, y: Tensor, field: Tensor, level: int) -> tuple[Tensor, Tensor]:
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
            return relax(state[0], evidence, stiffness), agreement

        return ops.fori_loop(0, warps, warp, (field, field[0]))


def _confidence(x: Tensor, agreement: Tensor, stride: int) -> Tensor:
    """High where the patches around a position agree, and are more than one straight edge."""
    left, right, above, below = planes.neighbours(x)
    dx, dy = right - left, below - above
    cells = (planes.shrink(whole_cells(z, stride), stride) for z in (dx * dx, dx * dy, dy * dy))
    xx, xy, yy, agreement = ops.unstack(planes.blur(ops.stack([*cells, agreement])), 4)
    roundness = 4 * (xx * yy - xy * xy) / (ops.square(xx + yy) + 1e-24)
    return ops.clip(4 * roundness, 0.0, 1.0) * ops.clip(agreement, 0.0, 1.0) ** 4
