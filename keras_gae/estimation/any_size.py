"""Estimators that take images of any size, grey or colour, and look at small views of them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae import images
from keras_gae.backends import argmax
from keras_gae.estimation.centring import STARTS, Centring, common_span
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.resampling import grey, masked, size_of, view
from keras_gae.tensors import Tensor

SMALLEST_SIDE = 8
CENTRED_BONUS = 0.7  # A free centre always fits a little better, but costs precision.
SHIFT_PASSES = 4


class AnySizeEstimator(Estimator):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = (None, None, None)
        self._side = self.autoencoder.image_shape[0]

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """As `Estimator.estimate`, for `(n, height, width)` or `(n, height, width, channels)`."""
        x, y = images.as_array(x, "x"), images.as_array(y, "y")
        images.check_counts(x=x, y=y)
        for name, z in {"x": x, "y": y}.items():
            if z.ndim not in (3, 4) or min(z.shape[1:3]) < SMALLEST_SIDE or z.shape[3:] > (4,):
                raise ValueError(
                    f"`{name}` must be a batch of images, (n, height, width) or (n, height, width, "
                    f"channels), with sides of at least {SMALLEST_SIDE} pixels and at most 4 "
                    f"channels. For one image, pass `{name}[None]`. Received: shape={z.shape}"
                )
        if x.shape[1:3] != y.shape[1:3]:
            raise ValueError(
                f"x and y must have the same height and width. Received: {x.shape} and {y.shape}"
            )
        return self._estimate(x, y)

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        # Measured from one of its pixels, a flat region is exactly zero, not rounding error.
        return self._compare(grey(x - x[:, :1, :1]), grey(y - y[:, :1, :1]))

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        raise NotImplementedError


@keras.saving.register_keras_serializable(package="keras_gae")
class RotationEstimator(AnySizeEstimator):
    """Degrees, from the largest disc that both images show, wherever near the centre it lies."""

    def __init__(self, *args: Any, centring: Centring, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.centring = centring

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        p, q = (ops.pad(points, [(0, 0), (1, 0), (0, 0)]) for points in self.centring(x, y))
        span = common_span(p, q, size_of(x))
        views = masked(view(x, p, span, self._side)), masked(view(y, q, span, self._side))
        value, mismatch, certainty = (
            ops.reshape(z, (-1, 1 + STARTS)) for z in self.readout.measure(self.autoencoder, *views)
        )
        cost = mismatch * np.array([CENTRED_BONUS] + STARTS * [1], "float32") + 1e-4
        best = ops.take(np.eye(1 + STARTS, dtype="float32"), argmax(-cost), axis=0)

        def pick(z: Tensor) -> Tensor:
            return ops.sum(z * best, axis=-1, keepdims=True)

        # Another centre that fits as well at another angle leaves the answer in doubt.
        rival = ops.cos((value - pick(value)) * (np.pi / 180)) < np.cos(np.pi / 18)
        doubt = ops.sum(ops.where(rival, ops.square(ops.square(pick(cost) / cost)), 0.0), axis=-1)
        return Reading(pick(value), pick(mismatch)[:, 0], pick(certainty)[:, 0] / (1 + 2 * doubt))

    def get_config(self) -> dict[str, Any]:
        centring = keras.saving.serialize_keras_object(self.centring)
        return super().get_config() | {"centring": centring}


@keras.saving.register_keras_serializable(package="keras_gae")
class ShiftEstimator(AnySizeEstimator):
    """`(right, down)` in the images' pixels. Each pass measures what the last ones left over."""

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        size, shift = size_of(x), ops.zeros((1, 2))
        for _ in range(SHIFT_PASSES):
            # Only the part that both images show, less the pixels that the blur would reach.
            span = (size - ops.abs(shift)) * (1 - 2 / self._side)
            views = view(x, -shift / 2, span, self._side), view(y, shift / 2, span, self._side)
            reading = self.readout.measure(self.autoencoder, *views)
            shift = shift + reading.value * span / self._side
            shift = ops.minimum(ops.maximum(shift, -size / 2), size / 2)
        return reading._replace(value=shift)
