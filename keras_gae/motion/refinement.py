"""A precise angle from a coarse one: undo it, measure the movement that is left, and repeat."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae import backends
from keras_gae.estimation import resampling
from keras_gae.motion import planes, similarity
from keras_gae.motion.base import FrameEstimator, own_filters, standard_frames
from keras_gae.motion.phases import PhaseReader
from keras_gae.tensors import Tensor

SMALL = 48  # Images whose shorter side is no longer than this keep the coarse answer.
SEARCH, MIDDLE = 40, 160  # The sides of two views of the central square.
REACH = 12  # Of the search for the shift, in the first view's pixels.
STEPS = 8, 6, 4  # On the two views, and on the image itself.
SLIP = 0.3  # A position that still moves by more pixels than this counts for less.
INERTIA = 0.02  # Evidence of no movement, so that a level that shows only noise changes little.
ZOOM = 0.94  # The spacing of the grid on which x is compared.
MATCH = 0.4, 0.7  # The correlations below which a fit has failed, and above which it is sure.


@keras.saving.register_keras_serializable(package="keras_gae")
class RefinedRotation(FrameEstimator):
    """Refines another estimator's angle on all the pixels, wherever the centre of the turn is.

    The confidence is the coarse one, lowered if the images do not match once the turn is undone.

    Args:
        coarse: An estimator of degrees for images of any size, right to a few degrees.
        sliding: A grey `ConvolutionalGatedAutoencoder`, such as that of `image-motion`.
    """

    parts = ("coarse", "sliding")
    period = 360.0
    value_shape = ()

    def __init__(self, coarse: Any, sliding: Any, **kwargs: Any) -> None:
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
        coarse, (_, height, width, *_) = self.coarse(inputs), ops.shape(inputs[0])

        def refined() -> dict[str, Tensor]:
            return self._refine(standard_frames(inputs), coarse["value"], coarse["confidence"])

        if isinstance(height, int) and isinstance(width, int):
            return refined() if min(height, width) > SMALL else coarse
        return ops.cond(ops.minimum(height, width) > SMALL, refined, lambda: coarse)

    def _refine(self, frames: Tensor, degrees: Tensor, confidence: Tensor) -> dict[str, Tensor]:
        side = ops.min(resampling.size_of(frames))
        span = side * ops.ones((1, 2))
        views = [
            resampling.view(frames, ops.zeros((1, 2)), span, size) for size in (SEARCH, MIDDLE)
        ]
        bands = [ops.split(planes.split_band(z)[0], 2) for z in (*views, frames)]
        pixels = [side / SEARCH, side / MIDDLE, 1.0]

        small_x, small_y = bands[0]
        pose = _scaled(_search_shift(small_x, small_y, degrees), pixels[0])
        for (x, y), pixel, steps in zip(bands, pixels, STEPS, strict=True):
            pose = _scaled(self._align(x, y, _scaled(pose, 1 / pixel), steps), pixel)

        match = _match(small_x, small_y, _scaled(pose, 1 / pixels[0])[:, None])[:, 0]
        sure = ops.clip((match - MATCH[0]) / (MATCH[1] - MATCH[0]), 0.0, 1.0)
        value = ops.where(sure > 0, similarity.degrees(pose), degrees)
        return {"value": value, "confidence": confidence * sure}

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


def _search_shift(x: Tensor, y: Tensor, degrees: Tensor) -> Tensor:
    """The pose with this turn, and the shift at which the views match best."""
    radians, zero = degrees * (math.pi / 180), ops.zeros_like(degrees)
    turn = ops.stack([ops.cos(radians) - 1, ops.sin(radians), zero, zero], axis=-1)
    steps = np.arange(-REACH, REACH + 1, 2, dtype="float32")
    shifts = np.stack(np.meshgrid(0, 0, steps, steps), axis=-1).reshape(-1, 4).astype("float32")
    best = backends.argmax(_match(x, y, turn[:, None] + shifts))
    return turn + ops.take(shifts, best, axis=0)


def _match(x: Tensor, y: Tensor, poses: Tensor) -> Tensor:
    """The correlation of two views under each of `(n, count, 4)` poses, where they overlap."""
    right, down = _targets(x, poses)
    seen = planes.inside(y, right, down)
    y = planes.sample(y, *(ops.reshape(z, (ops.shape(x)[0], -1, SEARCH)) for z in (right, down)))
    a, b = ops.expand_dims(x, 1) * seen, ops.reshape(y, ops.shape(seen)) * seen
    ab, aa, bb = (ops.sum(z, axis=(2, 3)) for z in (a * b, a * a, b * b))
    return ab * ops.rsqrt(aa * bb + 1e-12)


def _targets(x: Tensor, pose: Tensor) -> tuple[Tensor, Tensor]:
    """Where a pose takes each pixel of `x`."""
    (columns, rows), (across, along) = planes.positions(x), planes.centre(x)
    right, down = similarity.movement(pose, columns - across, rows - along)
    return columns + right, rows + down


def _scaled(pose: Tensor, factor: Tensor) -> Tensor:
    return ops.concatenate([pose[:, :2], pose[:, 2:] * factor], axis=-1)
