"""What a model takes off its images before the filters, and gives back after them."""

import dataclasses
from typing import Any

import keras
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.images import per_row
from keras_gae._internal.tensors import Tensor
from keras_gae.models.inputs import Shapes, Y
from keras_gae.models.losses import PixelLoss


class Gain(keras.Layer):
    """The root of the ratio of y's power to x's, over all training so far.

    Tied filters undo a transformation by its transpose, which would repeat a gain and not undo it.
    So the model takes the gain off y, and learns what is left.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.powers = self.add_weight((2,), "zeros", trainable=False, aggregation="sum")
        self.built = True

    def observe(self, pair: list[Tensor], weights: Tensor) -> None:
        self.powers.assign_add(ops.stack([ops.mean(per_row(weights, z) * z * z) for z in pair]))

    def value(self) -> Tensor:
        x, y = self.powers[0], self.powers[1]
        return ops.where(ops.minimum(x, y) > 0, ops.sqrt(y / x), 1.0)

    def load_own_variables(self, store: Any) -> None:
        if store.keys():  # Formats 1 and 2 have none, and so a gain of 1.
            super().load_own_variables(store)


@dataclasses.dataclass(frozen=True)
class Contrast:
    """Each image's own mean and deviation if the model normalises, and else perhaps y's gain."""

    shapes: Shapes
    normalize: bool
    gain: Gain | None
    loss: PixelLoss

    def levelled(self, x: Tensor, side: int) -> Tensor:
        """Float images in the model's own shape, without the gain."""
        shape = self.shapes[side]
        images.check_shape(x.shape, shape, "images")
        sizes = (size or ops.shape(x)[axis] for axis, size in enumerate(shape, 1))
        return ops.reshape(ops.cast(x, "float32"), (-1, *sizes)) / self._level(side)

    def standardized(self, levelled: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """What the filters read, with the mean and the scale that were taken off."""
        # Beside another kind of data, a vector's level is no contrast, but what is to be learnt.
        has_contrast = self.shapes.alike or len(self.shapes[side]) > 1
        return images.standardize(levelled) if self.normalize and has_contrast else (levelled, 0, 1)

    def target(self, levelled: Tensor, side: int) -> Tensor:
        """What a reconstruction is compared with."""
        return levelled if side in self.loss.bounded else self.standardized(levelled, side)[0]

    def restored(self, output: Tensor, side: int, x: Tensor, mean: Tensor, scale: Tensor) -> Tensor:
        """An image of `side`, drawn from `x`, in the contrast and the range of `x`."""
        if side in self.loss.bounded or not self.normalize or not self.shapes.alike:
            return output * self._level(side)
        output = output * scale + mean
        if len(self.shapes[side]) == 1:
            return output
        x, axes = ops.cast(x, "float32"), images.pixel_axes(x)
        low, high = per_row(ops.min(x, axes), output), per_row(ops.max(x, axes), output)
        return ops.minimum(ops.maximum(output, low), high)

    def _level(self, side: int) -> Tensor:
        return 1.0 if self.gain is None or side != Y or self.loss.bounded else self.gain.value()
