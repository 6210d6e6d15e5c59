import math
from typing import Any

import keras
from keras import ops

from keras_gae._internal import precision
from keras_gae._internal.checks import check_positive
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.reversible import ReversibleLayer


@keras.saving.register_keras_serializable(package="keras_gae")
class GatedFactor(ReversibleLayer):
    """The filter banks: `[x, y] → [Ux, Vy]`, and in reverse `[a, b] → [Uᵀa, Vᵀb]`.

    Inputs are `(n, ...)` of any shape, which the way back restores. A single tensor in place of
    the list goes through one bank: `bank=0` is U and `bank=1` is V. With `leading=n`, only the
    first n filters of each half of a bank respond.

    Args:
        factors: Filters in each bank.
        tied: Use one bank for both images, V = U (Droniou & Sigaud 2013).
        use_bias: Add a bias to each pixel on the way back.
        **kwargs: `kernel_initializer`, `kernel_regularizer` and `kernel_constraint` for each
            `(pixels, factors)` bank, and the arguments of any layer.

    Example:
        >>> x, y = keras.Input((28, 28)), keras.Input((28, 28))
        >>> layer = GatedFactor(64)
        >>> fx, fy = layer([x, y])
        >>> fx.shape, layer(fy, reverse=True, bank=1).shape
        ((None, 64), (None, 28, 28))

    Reference: Lattner & Grachten 2017, Eq. 1, 3 and 4.
    """

    def __init__(
        self, factors: int, tied: bool = False, use_bias: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(tied=tied, use_bias=use_bias, **kwargs)
        check_positive(factors=factors)
        self.factors = int(factors)

    def build(self, input_shape: Any) -> None:
        shapes = input_shape if isinstance(input_shape[0], list | tuple) else [input_shape]
        self.image_shape = tuple(shapes[0][1:])
        if None in self.image_shape or any(tuple(s[1:]) != self.image_shape for s in shapes):
            raise ValueError(f"x and y must have one known shape. Received: shapes={shapes}")
        names, pixels = "u" if self.tied else "uv", math.prod(self.image_shape)
        self.kernels = [self.add_kernel((pixels, self.factors), f"filters_{n}") for n in names]
        if self.use_bias:
            self.biases = [self.add_weight((pixels,), "zeros", name=f"bias_{n}") for n in names]

    def call(
        self,
        inputs: Any,
        reverse: bool = False,
        bank: int = 0,
        leading: int | None = None,
        training: bool = False,
    ) -> Any:
        def through(z: Tensor, bank: int) -> Tensor:
            bank = 0 if self.tied else bank
            if reverse:
                return self._reconstruct(z, bank, training)
            kernel = self.kernels[bank]
            if leading is not None:
                halves = ops.split(kernel, 2, axis=1)
                kernel = ops.concatenate([half[:, :leading] for half in halves], axis=1)
            return self._project(ops.cast(z, self.compute_dtype), kernel, training)

        if isinstance(inputs, list | tuple):
            x, y = inputs
            return [through(x, 0), through(y, 1)]
        return through(inputs, bank)

    def _project(self, images: Tensor, kernel: Tensor, training: bool) -> Tensor:
        if math.prod(images.shape[1:]) != kernel.shape[0]:
            raise ValueError(
                f"The layer was built for {self.image_shape}. Received: shape={images.shape}"
            )
        return precision.matmul(ops.reshape(images, (-1, kernel.shape[0])), kernel, training)

    def _reconstruct(self, factors: Tensor, bank: int, training: bool) -> Tensor:
        pixels = precision.matmul(factors, self.kernels[bank], training, transpose_b=True)
        if self.use_bias:
            pixels = pixels + self.biases[bank]
        return ops.reshape(pixels, (-1, *self.image_shape))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"factors": self.factors}
