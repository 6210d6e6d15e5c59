import itertools
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal import precision
from keras_gae._internal.checks import check_positive
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.reversible import ReversibleLayer

SPHERE = "sphere"
SPHERE_GAIN = 4.0  # At length one, a code would reach only the straight part of the next GELU.


@keras.saving.register_keras_serializable(package="keras_gae")
class Mapping(ReversibleLayer):
    """Factors to code, `m = σ(W₁f + b)`, and in reverse code to gates, `W₂ᵀm`.

    It acts on the last axis.

    Args:
        mappings: Length of the code.
        activation: σ: any Keras activation, or `"sphere"`, which scales the code to length one.
            The way back then reads it at length four.
        hidden_units: Widths of GELU layers between factors and code, mirrored on the way back.
        tied: Use the same weights both ways, W₂ = W₁.
        use_bias: Give the code and the hidden layers a bias. The gates have none.
        gates: Width of what the way back gives. Only if untied may it differ from the input's.
        **kwargs: `kernel_initializer`, `kernel_regularizer` and `kernel_constraint` for each
            weight matrix, and the arguments of any layer.

    Example:
        >>> layer = Mapping(8, "sphere", hidden_units=[32], tied=False)
        >>> code = layer(keras.Input((64,)))
        >>> code.shape, layer(code, reverse=True).shape
        ((None, 8), (None, 64))

    Reference: Lattner & Grachten 2017, Eq. 1 and 3; Droniou & Sigaud 2013, Eq. 7 and 8.
    """

    def __init__(
        self,
        mappings: int,
        activation: Any = "sigmoid",
        hidden_units: Sequence[int] = (),
        tied: bool = True,
        use_bias: bool = False,
        gates: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(tied=tied, use_bias=use_bias, **kwargs)
        check_positive(mappings=mappings)
        for units in hidden_units:
            check_positive(hidden_units=units)
        self.mappings, self.hidden_units = int(mappings), tuple(map(int, hidden_units))
        self.gates = gates
        self.activation = _to_sphere if activation == SPHERE else keras.activations.get(activation)

    def build(self, input_shape: Any) -> None:
        widths = [input_shape[-1], *self.hidden_units, self.mappings]
        back = [*widths[:0:-1], self.gates or widths[0]]
        if self.tied and back[-1] != widths[0]:
            raise ValueError(
                "A tied mapping gives back as many gates as it reads factors. "
                f"Received: {widths[0]} factors, {self.gates} gates"
            )
        self.kernels = self._add_kernels(widths, "kernel")
        self.reverse_kernels = [] if self.tied else self._add_kernels(back, "reverse")
        self.biases = self._add_biases(widths[1:], "bias")
        self.reverse_biases = self._add_biases(self.hidden_units[::-1], "reverse_bias")

    def _add_kernels(self, widths: Sequence[int], name: str) -> list[keras.Variable]:
        shapes = itertools.pairwise(widths)
        return [self.add_kernel(shape, f"{name}_{i}") for i, shape in enumerate(shapes)]

    def _add_biases(self, widths: Sequence[int], name: str) -> list[keras.Variable]:
        widths = widths if self.use_bias else []
        return [self.add_weight((n,), "zeros", name=f"{name}_{i}") for i, n in enumerate(widths)]

    def call(self, inputs: Tensor, reverse: bool = False, training: bool = False) -> Tensor:
        kernels, biases = self.kernels, self.biases
        if reverse:
            kernels, biases = self.reverse_kernels or kernels[::-1], self.reverse_biases
        z, beside_code = inputs, 0 if reverse else len(kernels) - 1
        if reverse and self.activation is _to_sphere:
            z = z * SPHERE_GAIN
        for i, kernel in enumerate(kernels):
            z = ops.gelu(z, approximate=True) if i else z
            # Neighbours differ in a code's last digits, so it is made and read in full precision.
            z = precision.matmul(z, kernel, training, reverse and self.tied, i == beside_code)
            if i < len(biases):
                z = z + biases[i]
        return z if reverse else self.activation(z)

    def get_config(self) -> dict[str, Any]:
        on_sphere = self.activation is _to_sphere
        return super().get_config() | {
            "mappings": self.mappings,
            "activation": SPHERE if on_sphere else keras.activations.serialize(self.activation),
            "hidden_units": self.hidden_units,
            "gates": self.gates,
        }


def _to_sphere(z: Tensor) -> Tensor:
    # The floor keeps a blank pair's code, and its gradient, finite and small.
    wide = ops.cast(z, keras.backend.result_type(z.dtype, "float32"))
    length = ops.maximum(ops.sum(ops.square(wide), axis=-1, keepdims=True), 1e-6)
    return ops.cast(wide * ops.rsqrt(length), z.dtype)
