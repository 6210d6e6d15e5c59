"""Saving that a crash cannot leave half done, in a format that says which it is."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Self

import keras

from keras_gae._internal import serving
from keras_gae._internal.atomic import replacing

FORMAT_VERSION = 4
# Each takes a class, the format of its config and that config, and gives a newer config.
# `keras_gae.migrations` lists them here.
MIGRATIONS: list[Callable[[type, int, dict[str, Any]], dict[str, Any]]] = []
# Each takes the model that such a config has made, and the format, before the weights are read.
COMPLETIONS: list[Callable[[Any, int], None]] = []


class SavedSafely(keras.Model):
    """A model whose files are replaced atomically. Its config carries the format version."""

    def save(self, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any) -> None:
        """As `keras.Model.save`. An existing file stays whole until the new one is."""
        if str(filepath).endswith((".h5", ".hdf5")):
            raise ValueError(
                "Keras's legacy HDF5 format cannot hold this model: save it as a .keras file. "
                f"Received: filepath={str(filepath)!r}"
            )
        _write(super().save, filepath, overwrite, *args, **kwargs)

    def save_weights(
        self, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """As `keras.Model.save_weights`. An existing file stays whole until the new one is."""
        _write(super().save_weights, filepath, overwrite, *args, **kwargs)

    def export(
        self,
        filepath: Any,
        format: str = "tf_saved_model",
        verbose: bool | None = None,
        input_signature: Any = None,
        **kwargs: Any,
    ) -> None:
        """Export for serving: raw uint8 images `(n, height, width, channels)` in, any `n`.

        The endpoints are an autoencoder's `encode(x, y)`, `transform(x, code)` and
        `analogy(a, b, c)`, an estimator's `estimate(x, y)`, and Keras's `serve([x, y])`. It needs
        the TensorFlow backend.

        Args:
            filepath: A folder, or a .tflite or .onnx file. An earlier export is replaced once the
                new one is whole; a folder that holds anything else is refused.
            format: `"tf_saved_model"`, `"litert"` or `"onnx"`.
            verbose: `False` prints nothing.
            input_signature: `[[x, y]]`, two equal specs, for another dtype or a fixed size.
            **kwargs: For LiteRT, attributes of its converter. For ONNX, `opset_version`, and the
                one `endpoint` that the file holds: by default `estimate`, or else `encode`.
        """
        serving.export(self, filepath, format, verbose, input_signature, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = {"name": self.name, "trainable": self.trainable, "format_version": FORMAT_VERSION}
        frozen = [layer.name for layer in self.layers if not layer.trainable]
        return config | ({"frozen": frozen} if frozen else {})

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        version, trainable = config.pop("format_version"), config.pop("trainable")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model was saved by a newer keras-gae, in format {version}. "
                f"This one reads formats up to {FORMAT_VERSION}: upgrade it."
            )
        frozen = config.pop("frozen", ())
        for migrate in MIGRATIONS:
            config = migrate(cls, version, config)
        model = cls(**keras.saving.deserialize_keras_object(config, custom_objects))
        for complete in COMPLETIONS:
            complete(model, version)
        for layer in model.layers:
            if layer.name in frozen:
                layer.trainable = False
        if not trainable:
            model.trainable = False
        return model


def copy_model(model: Any) -> Any:
    """A model with the same weights, that shares none of them and has a fresh optimizer."""
    # The config is our own, so the user's layers may be unregistered, or hold functions.
    classes = {type(layer).__name__: type(layer) for layer in nested_layers(model)}
    ours = {name: kind for name, kind in classes.items() if not hasattr(keras.layers, name)}
    config = keras.saving.serialize_keras_object(model)
    config.pop("compile_config", None)
    twin = keras.saving.deserialize_keras_object(config, ours, safe_mode=False)
    twin.set_weights(model.get_weights())
    return twin


def nested_layers(layer: keras.Layer) -> Iterator[keras.Layer]:
    """The layer, and all that it holds."""
    yield layer
    held = [item if isinstance(item, list) else [item] for item in vars(layer).values()]
    for part in {id(one): one for items in held for one in items}.values():
        if isinstance(part, keras.Layer):
            yield from nested_layers(part)


def _write(
    save: Callable[..., None], path: Any, overwrite: bool, *args: Any, **kwargs: Any
) -> None:
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else ""
    one_local_file = name.endswith((".keras", ".h5")) and "://" not in name
    if not (one_local_file and overwrite) or args or kwargs.get("max_shard_size"):
        save(path, overwrite, *args, **kwargs)
        return
    with replacing(path) as draft:
        save(str(draft), **kwargs)
