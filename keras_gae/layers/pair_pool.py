from typing import Any

import keras
from keras import ops

from keras_gae._internal.checks import check_even
from keras_gae._internal.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_gae")
class PairPool(keras.Layer):
    """The matrix P, which sums neighbouring factors, and in reverse Pᵀ, which repeats each.

    Pooling makes neighbouring filters learn to be in quadrature, so that their sum depends on the
    transformation and not on the starting pose.

    Example:
        >>> pooled = PairPool()(ops.array([[1.0, 2.0, 3.0, 4.0]]))
        >>> ops.convert_to_numpy(PairPool()(pooled, reverse=True))
        array([[3., 3., 7., 7.]], dtype=float32)

    Reference: Lattner & Grachten 2017, Eq. 2.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.built = True

    def call(self, factors: Tensor, reverse: bool = False) -> Tensor:
        if reverse:
            *leading, width = ops.shape(factors)
            return ops.reshape(ops.stack([factors, factors], axis=-1), (*leading, 2 * width))
        check_even(factors.shape[-1])
        return factors[..., 0::2] + factors[..., 1::2]
