"""Estimators that take images of any size, grey or colour, and look at small views of them."""

from typing import Any

from keras_gae._internal.images import grey
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.thumbnails import view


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
