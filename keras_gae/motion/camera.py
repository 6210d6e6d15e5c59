"""The movement of a whole frame, as a turn, a scaling and a shift."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images, pretrained
from keras_gae._internal.algebra import power
from keras_gae._internal.images import size_of
from keras_gae._internal.inference import Batched
from keras_gae._internal.resampling import sample
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.judge import SURE
from keras_gae.motion import fitting, poses
from keras_gae.motion.alignment import Aligner
from keras_gae.motion.flow import MotionEstimator
from keras_gae.motion.readings import AlignerReading, Movement, tolerated

POINTS = 48  # Of a field, along each side.
TOLERANCE = 0.75  # Pixels. A point further than this from the fit moves on its own.
SAME = np.eye(2, dtype="float32")  # A point is as sure in each direction.
SIMILARITY = np.diag(np.repeat([1e-6, 1e12], 4)).astype("float32")  # A prior that allows no more.


@keras.saving.register_keras_serializable(package="keras_gae")
class CameraEstimator(AlignerReading):
    """Measures the turn, scaling and shift that most of a frame shares, whatever moves within it.

    `estimate(x, y)` gives `"value"`, `(n, 4)`, in the order of `columns`: the picture turned
    counter-clockwise and grew about its centre, and then moved. `"confidence"`, `(n,)`, is the
    aligner's, lowered if the picture is also stretched or slanted.

    Args:
        motion: A `MotionEstimator`.
        aligner: By default `image-alignment`, with a copy of that estimator's network.

    Example:
        >>> from keras_gae import data, zoo
        >>> x = data.load("dots", size=64, count=1)
        >>> flow = zoo.load("image-motion")
        >>> field = flow.estimate(x, np.roll(x, (1, 3), axis=(1, 2)))
        >>> np.allclose(CameraEstimator(flow).from_field(field)["value"], [[0, 1, 3, 1]], atol=0.1)
        True
    """

    parts = ("motion", "aligner")
    columns = ("degrees", "scale", "right", "down")
    period = (360, None, None, None)
    value_shape = (4,)

    def __init__(
        self, motion: MotionEstimator, aligner: Aligner | None = None, **kwargs: Any
    ) -> None:
        if not isinstance(motion, MotionEstimator):
            raise TypeError(f"Expected a `MotionEstimator`. Received: {type(motion).__name__}")
        super().__init__(aligner or _aligner_with(motion.network), **kwargs)
        self.motion, self._from_field = motion, Batched(self, self._fit, any_size=True)

    @property
    def autoencoder(self) -> Any:
        return self.motion.autoencoder

    def _read(self, found: Movement, confidence: Tensor, error: Tensor) -> dict[str, Tensor]:
        value = ops.concatenate([ops.stack([found.degrees, found.scale], 1), found.shift], axis=1)
        return {"value": value, "confidence": confidence * tolerated(found.strain)}

    def from_field(self, field: dict[str, Any]) -> dict[str, np.ndarray]:
        """As `estimate`, from the result that a `MotionEstimator` has already given."""
        value, confidence = (images.as_array(field[key], key) for key in ("value", "confidence"))
        if confidence.ndim != 3 or value.shape != (*confidence.shape, 2):
            raise ValueError(
                "Expected a value of (n, height, width, 2) and a confidence of (n, height, width). "
                f"Received: shapes {value.shape} and {confidence.shape}"
            )
        return self._from_field(value, confidence)

    def _fit(self, field: Tensor, confidence: Tensor) -> dict[str, Tensor]:
        """Find the points that move together, and then their nearest turn, scaling and shift."""
        half, each = (size_of(field) - 1) / 2, ops.zeros_like(confidence[:, :1, :1], "float32")
        at = [each + z * half[i] for i, z in enumerate(poses.lattice(POINTS))]
        *moves, trust = (
            sample(ops.cast(z, "float32"), at[0] + half[0], at[1] + half[1])
            for z in (*ops.unstack(field, 2, axis=-1), confidence)
        )
        unit, trust = ops.max(half) + 0.5, ops.reshape(trust, (-1, POINTS**2))
        at, moves = (ops.reshape(ops.stack(z, -1), (-1, POINTS**2, 2)) / unit for z in (at, moves))
        tolerance = TOLERANCE / unit

        def fitted(agreeing: Tensor) -> tuple[Tensor, Tensor]:
            weights = (trust * agreeing**2)[..., None]
            evidence = fitting.Evidence(at, weights[..., None] * SAME, weights * moves)
            change = fitting.fit(evidence, SIMILARITY)[0]
            return change, moves - ops.sum(fitting.slopes(at) * change[:, None, None], axis=-1)

        def narrow(_: Tensor, agreeing: Tensor) -> Tensor:
            # The robust fit expects a small change, so it is shown what a plain one leaves.
            left, weights = fitted(agreeing)[1], trust * agreeing**2 + 1e-12
            misfit = ops.sum(weights * power(left)[..., 0], 1) / ops.sum(weights, 1)
            slack = tolerance + 0.1 * ops.sqrt(misfit)[:, None]
            return fitting.robust_fit(at, left, trust, slack)[1]

        change, left = fitted(ops.fori_loop(0, 3, narrow, ops.ones_like(trust)))
        found = Movement.of(fitting.as_matrix(change), ops.zeros(2), 1.0)
        agreeing = 1 / ops.square(1 + power(left)[..., 0] / tolerance**2)
        # Frames that have nothing in common still match by chance in a few places.
        support = ops.mean(trust * agreeing, axis=1)
        share = ops.minimum(1.5 * support / (ops.mean(trust, axis=1) + 1e-12), 1.0)
        found = found._replace(shift=found.shift * unit)
        return self._read(found, ops.tanh(20 * support) * share, None)


def _aligner_with(network: Any) -> Aligner:
    ready = pretrained.load("image-alignment")
    aligner = Aligner(network.factors, network.mappings, ready.search.harmonics.shape[0])
    aligner.network.set_weights(network.get_weights())
    for name in ("search", "confidence"):
        getattr(aligner, name).set_weights(getattr(ready, name).get_weights())
    return aligner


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
    steps[sure < SURE] = 0, 1, 0, 0
    if steps[:, 1].min() <= 0:
        raise ValueError(f"`steps` must have positive scales. Received: {steps[:, 1].min()}")
    degrees, scales = np.cumsum(steps[:, 0]), np.cumprod(steps[:, 1])
    linear = scales * np.exp(-1j * np.radians(degrees))  # Acts on right + i · down.
    shifts = linear * np.cumsum((steps[:, 2] + 1j * steps[:, 3]) / linear)
    return np.column_stack([degrees, scales, shifts.real, shifts.imag])
