"""Degrees and pixels, read from the aligner's matrix."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.images import size_of
from keras_gae._internal.saving import SavedSafely
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.any_size import AnySizeEstimator
from keras_gae.estimation.inputs import SMALLEST_SIDE
from keras_gae.motion import poses
from keras_gae.motion.alignment import RESULTS, Aligner
from keras_gae.motion.frames import ANY_FRAME, as_frames

SMALL = 48  # Images whose shorter side is no longer than this are read by the spectral readout.
LOST = 0.01  # Below this confidence, no movement is a better guess than the aligner's.
STRAIN = 0.08  # Confidence is halved by this much of a movement that the value cannot express.


class Movement(NamedTuple):
    """What poses do at the centre of a frame."""

    degrees: Tensor
    scale: Tensor
    shift: Tensor  # (n, 2)
    strain: Tensor  # How far points lie from where these three take them, as a share of the radius.
    radius: Tensor

    @classmethod
    def of(cls, matrix: Tensor, centre: Tensor, radius: Tensor) -> Self:
        moved = ops.sum(matrix[..., :2] * centre, axis=-1) + matrix[..., 2]
        depth = ops.maximum(moved[:, 2:], 1e-6)
        moved, lean = moved[:, :2] / depth, matrix[:, 2, :2] / depth
        slopes = ops.reshape(matrix[:, :2, :2], (-1, 4)) / depth
        slopes = slopes - ops.reshape(moved[..., None] * lean[:, None], (-1, 4))
        a, b, c, d = ops.unstack(slopes, 4, axis=1)
        degrees = ops.arctan2(b - c, a + d) * (180 / math.pi)
        square = (ops.square(a + d) + ops.square(b - c)) / 4 + 1e-12
        stretch = (ops.square(a - d) + ops.square(b + c)) / 4 / square
        strain = ops.sqrt(stretch + ops.sum(ops.square(lean * radius), axis=1))
        degrees = ops.where(degrees >= 180, degrees - 360, degrees)
        return cls(degrees, ops.sqrt(square), moved - centre, strain, radius)


def tolerated(strain: Tensor) -> Tensor:
    return 1 / (1 + (strain / STRAIN) ** 4)


class AlignerReading(SavedSafely):
    """An estimator that gives a part of the aligner's answer, in its own units."""

    parts: ClassVar[tuple[str, ...]]  # The models that it may hold: its attributes and arguments.
    image_shape = y_shape = ANY_FRAME

    def __init__(self, aligner: Aligner, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.aligner = aligner
        self.built = True

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """Each pair's `"value"`, and a `"confidence"` in [0, 1], which is 0 for a blank frame.

        It takes arrays, paths and Pillow images, as `Estimator.estimate` does.
        """
        x, y = as_frames(x, y)
        result = self._reading(self.aligner.estimate(x, y), ops.array(x.shape[2:0:-1], "float32"))
        return {key: ops.convert_to_numpy(z) for key, z in result.items()}

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        x, y = inputs
        images.check_counts(x=x, y=y)
        return self._reading(self.aligner([x, y]), size_of(x))

    def _reading(self, found: dict[str, Tensor], size: Tensor) -> dict[str, Tensor]:
        matrix, confidence, error = (ops.convert_to_tensor(found[key]) for key in RESULTS)
        matrix = ops.where(confidence[:, None, None] >= LOST, matrix, poses.IDENTITY)
        radius = ops.sqrt(ops.sum(size * size) / 12)  # The root mean square of the pixels'.
        return self._read(Movement.of(matrix, (size - 1) / 2, radius), confidence, error)

    def _read(self, found: Movement, confidence: Tensor, error: Tensor) -> dict[str, Tensor]:
        raise NotImplementedError

    def get_config(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in self.parts if hasattr(self, name)}
        parts = keras.saving.serialize_keras_object(parts)
        for part in parts.values():
            part.pop("compile_config", None)  # The state of an optimizer is of no use here.
        return super().get_config() | parts


class AnySizeReading(AlignerReading):
    """The aligner for frames, and a spectral readout for images as small as digits.

    Args:
        coarse: The estimator of small images, whose autoencoder and units are this one's.
        aligner: An `Aligner`.
        sliding: An autoencoder to keep and to save. It plays no part in the answers.
    """

    parts = ("coarse", "aligner", "sliding")

    def __init__(
        self, coarse: AnySizeEstimator, aligner: Aligner, sliding: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(aligner, **kwargs)
        self.coarse, self.period, self.value_shape = coarse, coarse.period, coarse.value_shape
        if sliding is not None:
            self.sliding = sliding

    @property
    def autoencoder(self) -> Any:
        return self.coarse.autoencoder

    def code_for(self, values: Any) -> np.ndarray:
        """The code of a value, or of each of several, for `autoencoder.transform`."""
        return self.coarse.code_for(values)

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """As `Estimator.estimate`."""
        x, y = as_frames(x, y)
        return super().estimate(x, y) if min(x.shape[1:3]) > SMALL else self.coarse._estimate(x, y)

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        (_, height, width, *_), aligned = ops.shape(inputs[0]), super().call
        if isinstance(height, int) and isinstance(width, int):
            return aligned(inputs) if min(height, width) > SMALL else self.coarse(inputs)
        large = ops.minimum(height, width) > SMALL
        # tf2onnx cannot convert the readout in a branch, so large frames show it a corner.
        side = ops.where(large, SMALLEST_SIDE, height + width)
        small = self.coarse([z[:, :side, :side] for z in inputs])
        return ops.cond(large, lambda: aligned(inputs), lambda: small)


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationReading(AnySizeReading):
    """Degrees, counter-clockwise, about any point."""

    def _read(self, found: Movement, confidence: Tensor, error: Tensor) -> dict[str, Tensor]:
        error = ops.minimum(error / (found.radius * found.scale) * (180 / math.pi), 90.0)
        confidence = confidence * tolerated(found.strain)
        return {"value": found.degrees, "confidence": confidence, "error": error}


@keras.saving.register_keras_serializable(package="keras_gae")
class ShiftReading(AnySizeReading):
    """`(right, down)` in pixels, of the frame's centre."""

    def _read(self, found: Movement, confidence: Tensor, error: Tensor) -> dict[str, Tensor]:
        others = [found.strain, found.degrees * (math.pi / 180), ops.log(found.scale)]
        confidence = confidence * tolerated(ops.sqrt(sum(z * z for z in others)))
        error = error[:, None] * np.full(2, 2 / math.pi, "float32")  # Of a distance, along an axis.
        return {"value": found.shift, "confidence": confidence, "error": error}
