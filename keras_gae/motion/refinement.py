"""A precise angle from a coarse one: undo it, measure the movement that is left, and repeat."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.estimation import RotationEstimator, resampling
from keras_gae.motion import planes, similarity
from keras_gae.motion.base import FrameEstimator, own_filters, standard_frames
from keras_gae.motion.phases import PhaseReader

SMALL = 48  # Images whose shorter side is no longer than this keep the coarse answer.
SIDES = 40, 160  # Of two views of the central square: one to judge the fit, and one to begin it.
STEPS = 6, 4  # On the second view, and on the image itself.
MARGIN = 3  # Near its border, a view's detail holds that of whatever lay or was filled in beyond.
SLIP = 0.3  # A position that still moves by more pixels than this counts for less.
INERTIA = 0.02  # Evidence of no movement, so that a level that shows only noise changes little.
ZOOM = 0.94  # The spacing of the grid on which x is compared.
MATCH = 0.4, 0.7  # The correlations below which a fit has failed, and above which it is sure.


@keras.saving.register_keras_serializable(package="keras_gae")
class RefinedRotation(FrameEstimator):
    """Refines a `RotationEstimator`'s angle on all the pixels, wherever the centre of the turn is.

    Confidence and error are the coarse ones, made worse if the images do not match once the turn
    is undone.

    Args:
        coarse: The estimator whose turn and shift are the start.
        sliding: A grey `ConvolutionalGatedAutoencoder`, such as that of `image-motion`.
    """

    parts = ("coarse", "sliding")
    period = 360.0
    value_shape = ()

    def __init__(self, coarse: RotationEstimator, sliding: Any, **kwargs: Any) -> None:
        if not isinstance(coarse, RotationEstimator):
            raise TypeError(f"Expected a `RotationEstimator`. Received: {type(coarse).__name__}")
        super().__init__(**kwargs)
        self.coarse, self.sliding = coarse, own_filters(sliding)
        self._reader = PhaseReader(self.sliding)

    @property
    def autoencoder(self) -> Any:
        return self.coarse.autoencoder

    def code_for(self, values: Any) -> np.ndarray:
        """The code of an angle, or of each of several, for `autoencoder.transform`."""
        return self.coarse.code_for(values)

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        start, confidence, error = self.coarse._judged(*inputs)
        count, height, width, *_ = ops.shape(inputs[0])
        if isinstance(height, int) and isinstance(width, int):
            if min(height, width) <= SMALL:
                return {"value": start[:, 0], "confidence": confidence, "error": error[:, 0]}
            value, sure = self._refine(standard_frames(inputs), start, STEPS)
        else:  # tf2onnx converts no loop in a branch. Small images cost no steps on one pair.
            large = ops.minimum(height, width) > SMALL
            rows, steps = ops.where(large, count, 1), [ops.where(large, n, 0) for n in STEPS]
            frames = standard_frames([z[:rows] for z in inputs])
            value, sure = self._refine(frames, start[:rows], steps)
            value, sure = ops.where(large, value, start[:, 0]), ops.where(large, sure, 1.0)
        error = error[:, 0] + ops.square(1 - sure) * (self.period / 4 - error[:, 0])
        return {"value": value, "confidence": confidence * sure, "error": error}

    def _refine(self, frames: Tensor, start: Tensor, steps: Sequence[Any]) -> tuple[Tensor, Tensor]:
        """From the coarse `degrees, right, down` to finer degrees, and how sure their fit is."""
        side = ops.min(resampling.size_of(frames))
        span = side * ops.ones((1, 2))
        views = [resampling.view(frames, ops.zeros((1, 2)), span, size) for size in SIDES]
        bands = (planes.split_band(z)[0] for z in (*views, frames))
        (small_x, small_y), *levels = (ops.split(band, 2) for band in bands)

        radians = start[:, :1] * (math.pi / 180)
        pose = ops.concatenate([ops.cos(radians) - 1, ops.sin(radians), start[:, 1:]], axis=1)
        for (x, y), pixel, count in zip(levels, (side / SIDES[1], 1.0), steps, strict=True):
            pose = _scaled(self._align(x, y, _scaled(pose, 1 / pixel), count), pixel)

        match = _match(small_x, small_y, _scaled(pose, SIDES[0] / side))
        sure = ops.clip((match - MATCH[0]) / (MATCH[1] - MATCH[0]), 0.0, 1.0)
        return ops.where(sure > 0, similarity.degrees(pose), start[:, 0]), sure

    def _align(self, x: Tensor, y: Tensor, pose: Tensor, steps: int) -> Tensor:
        """Improve a pose by Gauss-Newton steps."""
        # Interpolation errs by the fraction of a pixel. Under a small turn that fraction grows
        # with the radius, as a turn's movement does; on a finer grid it cycles, and averages out.
        zoom, back = (ops.zeros_like(pose) + ops.array([s - 1, 0, 0, 0]) for s in (ZOOM, 1 / ZOOM))
        x, pose = planes.sample(x, *_targets(x, zoom)), similarity.compose(zoom, pose)
        stride, frequencies = self.sliding.stride, self._reader.frequencies()
        cells = [
            stride * number + (stride - 1) / 2 - middle
            for number, middle in zip(
                planes.positions(x[:, ::stride, ::stride]), planes.centre(x), strict=True
            )
        ]

        def step(_: Tensor, pose: Tensor) -> Tensor:
            evidence, agreement = self._reader.compare(x, y, *_targets(x, pose), frequencies)
            slip = ops.square(evidence.x) + ops.square(evidence.y)
            slip = slip / ops.square(SLIP * (evidence.xx + evidence.yy) + 1e-6)
            evidence = evidence.times(planes.blur(agreement) ** 4 / (1 + slip))
            evidence = evidence._replace(xx=evidence.xx + INERTIA, yy=evidence.yy + INERTIA)
            return similarity.compose(similarity.fit(evidence, *cells), pose)

        return similarity.compose(back, ops.fori_loop(0, steps, step, pose))


def _match(x: Tensor, y: Tensor, pose: Tensor) -> Tensor:
    """The correlation of two views under a pose, where they overlap."""
    targets = _targets(x, pose)
    seen = planes.inside(x, *planes.positions(x), MARGIN) * planes.inside(y, *targets, MARGIN)
    a, b = x * seen, planes.sample(y, *targets) * seen
    ab, aa, bb = (ops.sum(z, axis=(1, 2)) for z in (a * b, a * a, b * b))
    return ab * ops.rsqrt(aa * bb + 1e-12)


def _targets(x: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
    """Where a pose takes each pixel of `x`."""
    (columns, rows), (across, along) = planes.positions(x), planes.centre(x)
    right, down = similarity.movement(pose, columns - across, rows - along)
    return columns + right, rows + down


def _scaled(pose: Tensor, factor: Tensor) -> Tensor:
    return ops.concatenate([pose[:, :2], pose[:, 2:] * factor], axis=-1)
