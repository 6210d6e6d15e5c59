"""Estimators that take images of any size, grey or colour, and look at small views of them."""

import math
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal.images import grey
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.thumbnails import view

NUDGE = 0.05  # The step of the finite differences, in the view's pixels.


class AnySizeEstimator(Estimator):
    """A subclass compares two grey images of any size through views of the model's own."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.image_shape = self.y_shape = (None, None, None)
        self._side = self.autoencoder.image_shape[0]

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        # Measured from one of its pixels, a flat region is exactly zero, not rounding error.
        return self._compare(grey(x - x[:, :1, :1]), grey(y - y[:, :1, :1]))

    def _compare(self, x: Tensor, y: Tensor) -> Reading:
        raise NotImplementedError

    def _components(self, views: Tensor) -> Tensor:
        return self.readout.components(self.autoencoder, views)

    def _at(self, images: Tensor, centre: Tensor, span: Tensor) -> Tensor:
        """The components of these views. The arguments are as for `view`."""
        return self._components(view(images, centre, span, self._side))

    def _with_slopes(self, images: Tensor, centre: Tensor, span: Tensor) -> Tensor:
        """Those, and their slopes as a view moves right and down: `(views, 3, d)`."""
        shape = (-1, 3 * math.prod(centre.shape[1:-1]), 2)
        nudges = np.eye(3, 2, -1, dtype="float32") * NUDGE / self._side
        spans = ops.stack(3 * [span], axis=-2)
        centres = ops.expand_dims(centre, -2) + nudges * spans
        z = self._at(images, ops.reshape(centres, shape), ops.reshape(spans, shape))
        z = ops.reshape(z, (-1, 3, z.shape[-1]))
        return ops.concatenate([z[:, :1], (z[:, 1:] - z[:, :1]) / NUDGE], axis=1)
