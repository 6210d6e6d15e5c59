"""The movement of each point of a frame, from coarse to fine."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae.motion import planes
from keras_gae.motion.base import FrameEstimator, check_filters, standard_frames
from keras_gae.motion.phases import Evidence, PhaseReader
from keras_gae.tensors import Tensor

LEVELS = 5  # Each is half the size of the last, and so doubles the movement that is found.
WARPS = 4  # At each level.
SWEEPS = 8  # After each warp.
STIFFNESS = 4.0  # What a difference between neighbours costs, against the evidence,
LOOSENING = 0.67  # and its factor for each coarser level.
EDGE = 0.3  # Neighbours that differ by more pixels than this hold each other less.
STEP, MOMENTUM = 0.8, 0.6
POLISH = 0.15  # The evidence's share in the last smoothing.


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
            field, evidence, agreement = self._follow(x, y, field, STIFFNESS * LOOSENING**level)

        still = evidence._replace(x=0.0, y=0.0).times(POLISH)
        field = planes.enlarge(_relax(field, still, STIFFNESS), stride, height, width)
        confidence = planes.enlarge(_confidence(evidence, agreement), stride, height, width)
        return {"value": ops.stack([field[0], field[1]], axis=-1), "confidence": confidence}

    def _follow(
        self, x: Tensor, y: Tensor, field: Tensor, stiffness: float
    ) -> tuple[Tensor, Evidence, Tensor]:
        """Improve a field, `(2, n, rows, columns)`, on one level: warp, compare, smooth, repeat."""
        (right, down), frequencies = planes.positions(x), self._reader.frequencies()

        def warp(_: Tensor, state: Any) -> Any:
            moves = planes.enlarge(state[0], self.autoencoder.stride, *ops.shape(x)[1:])
            evidence, agreement = self._reader.compare(
                x, y, right + moves[0], down + moves[1], frequencies
            )
            return _relax(state[0], evidence, stiffness), evidence, agreement

        return ops.fori_loop(0, WARPS, warp, (field, Evidence(*[field[0]] * 5), field[0]))


def _relax(field: Tensor, evidence: Evidence, stiffness: float) -> Tensor:
    """Balance each position's evidence against its neighbours, by Jacobi's method.

    Where the evidence is weak, as in the sky or along an edge, the neighbours decide.
    """
    xx, xy, yy, x, y = evidence
    pull = ops.stack([x + xx * field[0] + xy * field[1], y + xy * field[0] + yy * field[1]])
    gaps = [ops.square((other - field) / EDGE) for other in planes.neighbours(field)]
    ties = [stiffness * ops.rsqrt(1 + gap[0] + gap[1]) for gap in gaps]
    xx, yy = xx + sum(ties), yy + sum(ties)
    inverse = 1 / (xx * yy - xy * xy)
    diagonal, off_diagonal = ops.stack([yy, xx]) * inverse, -xy * inverse

    def sweep(_: Tensor, state: Any) -> Any:
        now, before = state
        force = pull + sum(t * other for t, other in zip(ties, planes.neighbours(now), strict=True))
        balanced = diagonal * force + off_diagonal * force[::-1]
        return now + STEP * (balanced - now) + MOMENTUM * (now - before), now

    return ops.fori_loop(0, SWEEPS, sweep, (field, field))[0]


def _confidence(evidence: Evidence, agreement: Tensor) -> Tensor:
    """High where the patches around a position agree, and fix its movement in both directions."""
    xx, xy, yy, agreement = ops.unstack(planes.blur(ops.stack([*evidence[:3], agreement])), 4)
    roundness = 4 * (xx * yy - xy * xy) / (ops.square(xx + yy) + 1e-12)
    return ops.clip(2 * roundness - 0.5, 0.0, 1.0) * ops.clip(agreement, 0.0, 1.0) ** 4
