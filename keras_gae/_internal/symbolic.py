"""A model's methods as layers, for use in a Functional model."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras

from keras_gae._internal.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_gae")
class Method(keras.Layer):
    """Calls one method of a model, with tensors and with fixed `options`."""

    def __init__(self, model: keras.Model, method: str, options: Any, **kwargs: Any) -> None:
        super().__init__(autocast=False, **(kwargs | {"dtype": "float32"}))
        self.model, self.method, self.options = model, method, dict(options)
        self.built = True

    def call(self, tensors: dict[str, Tensor]) -> Tensor:
        return getattr(self.model, self.method)(**tensors, **self.options)

    def get_config(self) -> dict[str, Any]:
        model = keras.saving.serialize_keras_object(self.model)
        own = {"model": model, "method": self.method, "options": dict(self.options)}
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Method:
        return cls(**config | {"model": keras.saving.deserialize_keras_object(config["model"])})


def as_one_layer(method: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """On symbolic tensors, make the method one node. Else a saved graph would untie its layers."""

    @functools.wraps(method)
    def call(model: keras.Model, *args: Any, **kwargs: Any) -> Tensor:
        _, *given = inspect.signature(method).bind(model, *args, **kwargs).arguments.items()
        if not any(keras.backend.is_keras_tensor(value) for _, value in given):
            return method(model, *args, **kwargs)
        options = {name: value for name, value in given if isinstance(value, int)}
        tensors = {name: value for name, value in given if name not in options}
        return Method(model, method.__name__, options)(tensors)

    return call
