"""Estimators that take images of any size, grey or colour, and look at small views of them."""

from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.resampling import grey, view

SMALLEST_SIDE = 8
NUDGE = 0.05  # The step of the finite differences, in the view's pixels.


def as_frames(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Convert two batches of images of one size, grey or colour, to NumPy, and check them."""
    x, y = images.as_pixels(x, "x"), images.as_pixels(y, "y")
    images.check_counts(x=x, y=y)
    for name, z in {"x": x, "y": y}.items():
        if z.ndim not in (3, 4) or min(z.shape[1:3]) < SMALLEST_SIDE or z.shape[3:] > (4,):
            single = z.ndim == 2 or (z.ndim == 3 and z.shape[2] <= 4 and len(z) >= SMALLEST_SIDE)
            hint = f" For one image, pass `{name}[None]`." if single else ""
            raise ValueError(
                f"`{name}` must be a batch of images, (n, height, width) or (n, height, width, "
                f"channels), with sides of at least {SMALLEST_SIDE} pixels and at most 4 "
                f"channels.{hint} Received: shape={z.shape}"
            )
    if x.shape[1:3] != y.shape[1:3]:
        raise ValueError(
            f"x and y must have the same height and width. Received: {x.shape} and {y.shape}"
        )
    return x, y


class AnySizeEstimator(Estimator):
    """A subclass compares two grey images of any size through views of the model's own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = (None, None, None)
        self._side = self.autoencoder.image_shape[0]

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """As `Estimator.estimate`, for `(n, height, width)` or `(n, height, width, channels)`."""
        return self._estimate(*as_frames(x, y))

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        # Measured from one of its pixels, a flat region is exactly zero, not rounding error.
        return self._compare(grey(x - x[:, :1, :1]), grey(y - y[:, :1, :1]))

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        raise NotImplementedError

    def _components(self, views: Tensor) -> Tensor:
        return self.readout.components(self.autoencoder, views)

    def _with_slopes(self, images: Tensor, centre: Tensor, span: Tensor) -> Tensor:
        """A view's components, and their slopes as it moves right and down: `(n, 3, d)`."""
        nudges = np.eye(3, 2, -1, dtype="float32") * NUDGE / self._side
        centres, spans = centre[:, None] + nudges * span[:, None], ops.stack(3 * [span], axis=1)
        z = self._components(view(images, centres, spans, self._side))
        z = ops.reshape(z, (-1, 3, z.shape[-1]))
        return ops.concatenate([z[:, :1], (z[:, 1:] - z[:, :1]) / NUDGE], axis=1)
