from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal.algebra import cross, power, times
from keras_gae._internal.checks import check_even
from keras_gae._internal.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_gae")
class ComplexCross(keras.Layer):
    """Complex products: `[fx, fy] → fy · conj(fx)`, and in reverse `[fx, d] → d · fx`.

    The last axis holds the real parts, then the imaginary parts. So the first half of the forward
    result is the inner products, and the second half the cross products: the cosine and sine of
    the angle by which each factor turned, times its two magnitudes. In reverse,
    `inverse=True` turns the other way: `[fy, d] → conj(d) · fy`.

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
        super().__init__(autocast=False, **kwargs)
        if damping is not None and not damping >= 0:
            raise ValueError(f"`damping` must not be negative. Received: damping={damping}")
        self.damping = damping
        self.built = True

    def call(
        self, inputs: Sequence[Tensor], reverse: bool = False, inverse: bool = False
    ) -> Tensor:
        # Squares of products leave the range of 16 bits at both ends.
        first, second = (ops.cast(z, self.variable_dtype) for z in inputs)
        check_even(first.shape[-1])
        if reverse:
            products = cross(second, first) if inverse else times(second, first)
        else:
            products = self._damp(cross(first, second))
        return ops.cast(products, self.compute_dtype)

    def _damp(self, products: Tensor) -> Tensor:
        if self.damping is None:
            return products
        magnitude = ops.sqrt(power(products) + 1e-12)
        scale = 1 / (magnitude + self.damping * ops.mean(magnitude, axis=-1, keepdims=True))
        return ops.concatenate([part * scale for part in ops.split(products, 2, axis=-1)], axis=-1)

    def compute_output_shape(self, input_shape: Any) -> Any:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"damping": self.damping}
