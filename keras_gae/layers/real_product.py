from collections.abc import Sequence
from typing import Any

import keras

from keras_gae._internal.tensors import Tensor
from keras_gae.layers.pair_pool import PairPool


class RealProduct(keras.Layer):
    """`[fx, fy] → P(fx · fy)`, and in reverse `[f, d] → Pᵀd · f`: the real `ComplexCross`.

    P is a `PairPool`, or nothing. `inverse` changes nothing, as the banks tell the two ways apart.
    """

    def __init__(self, pool: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.pool = PairPool(dtype=self.dtype_policy, name="pool") if pool else None
        self.built = True

    def call(
        self, inputs: Sequence[Tensor], reverse: bool = False, inverse: bool = False
    ) -> Tensor:
        first, second = inputs
        if self.pool is None:
            return first * second
        return first * self.pool(second, reverse=True) if reverse else self.pool(first * second)

    def compute_output_shape(self, input_shape: Any) -> Any:
        (*leading, factors), _ = input_shape
        return (*leading, factors if self.pool is None else factors // 2)
