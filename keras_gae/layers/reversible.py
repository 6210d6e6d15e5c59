"""What the layers that own weights have in common."""

from typing import Any

import keras


class ReversibleLayer(keras.Layer):
    """A layer whose kernels share their settings, and whose forward call fixes its shapes."""

    def __init__(
        self,
        *,
        tied: bool,
        use_bias: bool,
        kernel_initializer: Any = "lecun_normal",
        kernel_regularizer: Any = None,
        kernel_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.tied, self.use_bias = tied, use_bias
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.kernel_regularizer = keras.regularizers.get(kernel_regularizer)
        self.kernel_constraint = keras.constraints.get(kernel_constraint)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("reverse") and not self.built:
            raise ValueError(f"Call or build layer '{self.name}' before calling it in reverse.")
        return super().__call__(*args, **kwargs)

    def add_kernel(self, shape: tuple[int, ...], name: str) -> keras.Variable:
        # One initializer object gives the same numbers each time; a copy draws its own seed.
        initializer = keras.initializers.get(keras.initializers.serialize(self.kernel_initializer))
        return self.add_weight(
            shape,
            initializer,
            regularizer=self.kernel_regularizer,
            constraint=self.kernel_constraint,
            name=name,
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "tied": self.tied,
            "use_bias": self.use_bias,
            "kernel_initializer": keras.initializers.serialize(self.kernel_initializer),
            "kernel_regularizer": keras.regularizers.serialize(self.kernel_regularizer),
            "kernel_constraint": keras.constraints.serialize(self.kernel_constraint),
        }
