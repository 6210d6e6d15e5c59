from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae.checks import check_even
from keras_gae.tensors import Tensor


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
        (a, b), (c, d) = ops.split(first, 2, axis=-1), ops.split(second, 2, axis=-1)
        if reverse:
            return ops.concatenate([a * c - b * d, a * d + b * c], axis=-1)
        inner, cross = a * c + b * d, a * d - b * c
        if self.damping is not None:
            magnitude = ops.sqrt(inner * inner + cross * cross + 1e-12)
            scale = 1 / (magnitude + self.damping * ops.mean(magnitude, axis=-1, keepdims=True))
            inner, cross = inner * scale, cross * scale
        return ops.concatenate([inner, cross], axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"damping": self.damping}


def conjugate(z: Tensor) -> Tensor:
    """Conjugate complex numbers laid out as `ComplexCross` does."""
    real, imaginary = ops.split(z, 2, axis=-1)
    return ops.concatenate([real, -imaginary], axis=-1)
