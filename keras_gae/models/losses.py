"""How a reconstruction is compared with its image."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.tensors import Tensor
from keras_gae.models.inputs import Shapes, X, Y
from keras_gae.models.options import Options

# Keras's losses on probabilities, by their names, with the activation that makes probabilities.
CROSS_ENTROPIES = {
    "binary_crossentropy": "sigmoid",
    "binary_focal_crossentropy": "sigmoid",
    "categorical_crossentropy": "softmax",
    "categorical_focal_crossentropy": "softmax",
}


class PixelLoss:
    """The squared error, or the loss that `compile` was given.

    Where x and y are of different kinds, a compiled loss is y's alone.

    Attributes:
        activation: Under a cross-entropy, what makes probabilities of the decoder's output. Their
            targets are the images as they are. `None` otherwise.
    """

    def __init__(
        self, shapes: Shapes, options: Options, decoder: Any, activation: str | None
    ) -> None:
        self.shapes, self.decoder, self.activation = shapes, decoder, activation
        self.sides = (X, Y) if shapes.alike else (Y,)
        self.reduce = ops.mean if options.pixel_reduction == "mean" else ops.sum
        self.mask = None if options.loss_mask is None else _as_mask(options.loss_mask, shapes[0])
        self.compiled: Any = None
        self.from_logits = False

    def use(self, loss: Any) -> None:
        function = keras.losses.get(loss)
        self.compiled = loss
        self.function = function.call if isinstance(function, keras.Loss) else function
        self.from_logits = getattr(function, "from_logits", False)
        plain = getattr(function, "fn", function)  # A `keras.Loss` may wrap a function.
        self.activation = CROSS_ENTROPIES.get(getattr(plain, "__name__", ""))
        if self.activation and not self.from_logits and self._decoder_gives_probabilities():
            self.activation = "linear"

    def _decoder_gives_probabilities(self) -> bool:
        if self.decoder is None or not self.shapes.alike:
            return False
        loud = 100 * np.random.default_rng(0).normal(size=(8, *self.decoder.shape))
        output = ops.convert_to_numpy(self.decoder(ops.array(loud, "float32")))
        return bool(output.min() >= 0 and output.max() <= 1)

    @property
    def bounded(self) -> tuple[int, ...]:
        """The sides that are redrawn as probabilities."""
        return self.sides if self.activation else ()

    def check(self, pair: Sequence[Any]) -> None:
        """Refuse arrays that are no targets. A stream is checked as it goes."""
        for side in self.bounded:
            if isinstance(z := pair[side], np.ndarray) and not -1e-3 < z.min() <= z.max() < 1.001:
                raise ValueError(
                    f"Under a cross-entropy, `{'xy'[side]}` must lie in [0, 1]. "
                    f"Received: values from {z.min():g} to {z.max():g}"
                )

    def activate(self, output: Tensor, side: int) -> Tensor:
        return keras.activations.get(self.activation)(output) if side in self.bounded else output

    def predicted(self, output: Tensor, side: int) -> Tensor:
        """What the loss and the metrics compare with the target."""
        return output if self.from_logits else self.activate(output, side)

    def __call__(self, target: Tensor, output: Tensor, side: int) -> Tensor:
        """Each row's error."""
        predicted = self.predicted(output, side)
        mask = self.mask if self.shapes[side] == self.shapes[X] else None
        if self.compiled is None or side not in self.sides:
            errors = ops.square(predicted - target)
        elif mask is not None:  # A Keras loss averages over the last axis.
            errors = self.function(target[..., None], predicted[..., None])
        else:
            errors = self.function(target, predicted)[..., None]
            if self.reduce is ops.sum and self.activation != "softmax":
                errors *= ops.cast(ops.shape(target)[-1], "float32")
        return self.reduce(errors if mask is None else errors * mask, images.pixel_axes(errors))


def _as_mask(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = images.as_array(mask, "loss_mask").astype("float32")
    if mask.shape not in (shape, shape[:2]) or mask.min() < 0:
        raise ValueError(
            f"`loss_mask` must have the shape {shape} and no negative weight. "
            f"Received: shape={mask.shape}, least weight={mask.min()}"
        )
    return np.expand_dims(mask, tuple(range(mask.ndim, len(shape))))
