import math
from typing import Any

import keras
from keras import ops

from keras_gae._internal import algebra, precision
from keras_gae._internal.checks import check_positive
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.reversible import ReversibleLayer


@keras.saving.register_keras_serializable(package="keras_gae")
class GatedFactor(ReversibleLayer):
    """The filter banks: `[x, y] → [Ux, Vy]`, and in reverse `[a, b] → [Uᵀa, Vᵀb]`.

    Inputs are `(n, ...)` of any shapes, which the way back restores. A single tensor in place of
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
        shapes = input_shape if isinstance(input_shape[0], list | tuple) else 2 * [input_shape]
        self.shapes = u, v = tuple(tuple(shape[1:]) for shape in shapes)
        if None in (*u, *v) or (self.tied and u != v):
            raise ValueError(
                f"x and y must have known shapes, and one shape if tied. Received: shapes={shapes}"
            )
        banks = {"u": math.prod(u)} if self.tied else {"u": math.prod(u), "v": math.prod(v)}
        self.kernels = [
            self.add_kernel((n, self.factors), f"filters_{b}") for b, n in banks.items()
        ]
        if self.use_bias:
            self.biases = [
                self.add_weight((n,), "zeros", name=f"bias_{b}") for b, n in banks.items()
            ]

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
            kernel = kernel if leading is None else algebra.leading(kernel, leading)
            return self._project(ops.cast(z, self.compute_dtype), kernel, training)

        if isinstance(inputs, list | tuple):
            x, y = inputs
            return [through(x, 0), through(y, 1)]
        return through(inputs, bank)

    def _project(self, images: Tensor, kernel: Tensor, training: bool) -> Tensor:
        if math.prod(images.shape[1:]) != kernel.shape[0]:
            raise ValueError(
                f"The layer was built for {self.shapes}. Received: shape={images.shape}"
            )
        return precision.matmul(ops.reshape(images, (-1, kernel.shape[0])), kernel, training)

    def _reconstruct(self, factors: Tensor, bank: int, training: bool) -> Tensor:
        pixels = precision.matmul(factors, self.kernels[bank], training, transpose_b=True)
        if self.use_bias:
            pixels = pixels + self.biases[bank]
        return ops.reshape(pixels, (-1, *self.shapes[bank]))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"factors": self.factors}
