from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal.algebra import conjugate, cross, power
from keras_gae._internal.checks import check_even
from keras_gae._internal.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_gae")
class ComplexCross(keras.Layer):
    """Complex products: `[fx, fy] → fy · conj(fx)`, and in reverse `[fx, d] → d · fx`.

    The last axis holds the real parts, then the imaginary parts. So the first half of the forward
    result is the inner products, and the second half the cross products: the cosine and sine of
    the angle by which each factor turned, times its two magnitudes.

    Args:
        damping: If given, divide each forward product by its magnitude plus this share of the
            mean magnitude. Strong factors then give their angle alone, whatever the content,
            and weak ones stay near zero.

    Example:
        >>> one, i = ops.array([[1.0, 0.0]]), ops.array([[0.0, 1.0]])
        >>> ops.convert_to_numpy(ComplexCross()([i, one]))
        array([[ 0., -1.]], dtype=float32)

    Reference: Droniou & Sigaud 2013, Eq. 6 and 8.
    """

    def __init__(self, damping: float | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if damping is not None and not damping >= 0:
            raise ValueError(f"`damping` must not be negative. Received: damping={damping}")
        self.damping = damping
        self.built = True

    def call(self, inputs: Sequence[Tensor], reverse: bool = False) -> Tensor:
        first, second = inputs
        check_even(first.shape[-1])
        if reverse:
            return cross(conjugate(first), second)
        products = cross(first, second)
        if self.damping is None:
            return products
        magnitude = ops.sqrt(power(products) + 1e-12)
        scale = 1 / (magnitude + self.damping * ops.mean(magnitude, axis=-1, keepdims=True))
        return ops.concatenate([part * scale for part in ops.split(products, 2, axis=-1)], axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"damping": self.damping}
