"""The movement of a whole frame, from that of its points."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends, images
from keras_gae._internal.batching import Batched
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import planes, similarity
from keras_gae.motion.base import FrameEstimator
from keras_gae.motion.flow import MotionEstimator
from keras_gae.motion.phases import Evidence

POINTS = 48  # Along each side of the frame.
GUESSES = 96
STEPS = 5
TOLERANCE = 0.75  # Pixels. A point further than this from the fit moves on its own.


@keras.saving.register_keras_serializable(package="keras_gae")
class CameraEstimator(FrameEstimator):
    """Measures the turn, scaling and shift that most of a frame shares, whatever moves within it.

    `estimate(x, y)` gives `"value"`, `(n, 4)`, in the order of `columns`: the picture turned
    counter-clockwise and grew about its centre, and then moved. `"confidence"`, `(n,)`, grows with
    the share of the frame that is seen to move so.

    Args:
        motion: A `MotionEstimator`.

    Example:
        >>> from keras_gae import data, zoo
        >>> x = data.load("dots", size=64, count=1)
        >>> camera = CameraEstimator(zoo.load("image-motion"))
        >>> value = camera.estimate(x, np.roll(x, (1, 3), axis=(1, 2)))["value"]
        >>> np.allclose(value, [[0, 1, 3, 1]], atol=0.1)
        True
    """

    parts = ("motion",)
    columns = ("degrees", "scale", "right", "down")
    period = (360, None, None, None)
    value_shape = (4,)

    def __init__(self, motion: MotionEstimator, **kwargs: Any) -> None:
        if not isinstance(motion, MotionEstimator):
            raise TypeError(f"Expected a `MotionEstimator`. Received: {type(motion).__name__}")
        super().__init__(**kwargs)
        self.motion, self._from_field = motion, Batched(self, _fit)

    @property
    def autoencoder(self) -> Any:
        return self.motion.autoencoder

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        field = self.motion(inputs)
        return _fit(field["value"], field["confidence"])

    def from_field(self, field: dict[str, Any]) -> dict[str, np.ndarray]:
        """As `estimate`, from the result that a `MotionEstimator` has already given."""
        value, confidence = (images.as_array(field[key], key) for key in ("value", "confidence"))
        if confidence.ndim != 3 or value.shape != (*confidence.shape, 2):
            raise ValueError(
                "Expected a value of (n, height, width, 2) and a confidence of (n, height, width). "
                f"Received: shapes {value.shape} and {confidence.shape}"
            )
        return self._from_field(value, confidence)


def _fit(field: Tensor, confidence: Tensor) -> dict[str, Tensor]:
    """Take the best of many poses through two points, and refit it to the points that agree."""
    across, along = planes.centre(confidence)
    rows, columns = (np.indices((POINTS, POINTS), "float32") + 0.5) * (2 / POINTS) - 1
    x, y, each = across * columns, along * rows, ops.zeros_like(confidence[:, :1, :1])
    u, v, trust = (
        planes.sample(z, each + x + across, each + y + along)
        for z in (field[..., 0], field[..., 1], confidence)
    )

    def misfit(poses: Tensor) -> Tensor:
        right, down = similarity.movement(poses, x, y)
        right, down = right - ops.expand_dims(u, 1), down - ops.expand_dims(v, 1)
        return 1 + (right * right + down * down) / TOLERANCE**2

    guesses = _through_two_points(x + each, y + each, u, v)
    best = backends.argmax(ops.sum(ops.expand_dims(ops.sqrt(trust), 1) / misfit(guesses), (2, 3)))
    pose = ops.sum(guesses * ops.one_hot(best, GUESSES)[..., None], axis=1)

    def support(pose: Tensor) -> Tensor:
        return trust / ops.square(misfit(pose[:, None])[:, 0])

    def refit(_: Tensor, pose: Tensor) -> Tensor:
        weight = support(pose)
        evidence = Evidence(weight, ops.zeros_like(weight), weight, weight * u, weight * v)
        return similarity.fit(evidence, x, y)

    pose = ops.fori_loop(0, STEPS, refit, pose)
    scale = ops.sqrt(ops.square(1 + pose[:, 0]) + ops.square(pose[:, 1]))
    value = ops.stack([similarity.degrees(pose), scale, pose[:, 2], pose[:, 3]], axis=-1)
    # Frames that have nothing in common still match by chance in a few places.
    agreeing = ops.mean(support(pose), axis=(1, 2))
    share = agreeing / (ops.mean(trust, axis=(1, 2)) + 1e-12)
    return {"value": value, "confidence": ops.tanh(20 * agreeing) * ops.clip(1.5 * share, 0.0, 1.0)}


def _through_two_points(*grids: Tensor) -> Tensor:
    """`(n, GUESSES, 4)` poses, each of which fits the movements `u, v` at two points `x, y`."""
    ends = np.random.RandomState(0).permutation(POINTS**2)[: 2 * GUESSES].astype("int32")
    (x, x2), (y, y2), (u, u2), (v, v2) = (
        ops.split(ops.take(ops.reshape(z, (-1, POINTS**2)), ends, axis=1), 2, axis=1) for z in grids
    )
    dx, dy, du, dv = x2 - x, y2 - y, u2 - u, v2 - v
    length = dx * dx + dy * dy + 1e-12
    a, b = (du * dx + dv * dy) / length, (du * dy - dv * dx) / length
    return ops.stack([a, b, u - a * x - b * y, v - a * y + b * x], axis=-1)


def camera_path(steps: Any, confidence: Any = None) -> np.ndarray:
    """Add up a `CameraEstimator`'s steps to the pose of each frame against the first.

    Degrees run on beyond 180, so that the path is continuous. Errors add up too.

    Args:
        steps: The estimator's result, or its `"value"`, `(n, 4)`.
        confidence: `(n,)`; by default the result's own. A step below 0.5, as across a cut, counts
            as no movement.

    Example:
        >>> camera_path([[0, 1, 5, 0], [90, 2, 0, 0]]).round(3)
        array([[  0.,   1.,   5.,   0.],
               [ 90.,   2.,   0., -10.]])
    """
    if isinstance(steps, Mapping):
        confidence = steps["confidence"] if confidence is None else confidence
        steps = steps["value"]
    steps = images.as_array(steps, "steps").astype("float64")
    sure = np.ones(len(steps)) if confidence is None else images.as_array(confidence, "confidence")
    if steps.shape[1:] != (4,) or sure.shape != steps.shape[:1]:
        raise ValueError(
            "`steps` must be (n, 4), and `confidence` (n,). "
            f"Received: shapes {steps.shape} and {sure.shape}"
        )
    steps[sure < 0.5] = 0, 1, 0, 0
    if steps[:, 1].min() <= 0:
        raise ValueError(f"`steps` must have positive scales. Received: {steps[:, 1].min()}")
    degrees, scales = np.cumsum(steps[:, 0]), np.cumprod(steps[:, 1])
    linear = scales * np.exp(-1j * np.radians(degrees))  # Acts on right + i · down.
    shifts = linear * np.cumsum((steps[:, 2] + 1j * steps[:, 3]) / linear)
    return np.column_stack([degrees, scales, shifts.real, shifts.imag])
