"""Export to a SavedModel, LiteRT or ONNX that takes raw pixels and needs no Keras to run."""

import os
import tempfile
from pathlib import Path
from typing import Any

import keras

from keras_gae._internal import backends
from keras_gae._internal.atomic import replacing
from keras_gae._internal.endpoints import Endpoints, endpoints_of, frozen, in_parts

SUFFIXES = {"tf_saved_model": "", "litert": ".tflite", "onnx": ".onnx"}
SAVED_MODEL_FILES = (
    "saved_model.pb",
    "fingerprint.pb",
    "assets",
    "variables",
    "variables/variables.*",
)


def export(
    model: keras.Model,
    filepath: str | os.PathLike[str],
    format: str,
    verbose: bool | None,
    input_signature: Any,
    **kwargs: Any,
) -> None:
    """See `saving.SavedSafely.export`."""
    if not backends.on_tensorflow():
        raise ValueError(
            "Export needs the TensorFlow backend. Save the model with `model.save`, then load and "
            f"export it with KERAS_BACKEND=tensorflow. Received: backend={keras.backend.backend()}"
        )
    _check_target(Path(filepath), format)
    endpoints = endpoints_of(model, input_signature)
    if format == "tf_saved_model":
        endpoints = {name: in_parts(endpoint) for name, endpoint in endpoints.items()}
    if format == "onnx":  # tf2onnx loses the shape of a variable that a nested loop reads.
        endpoints = {name: frozen(endpoint, model) for name, endpoint in endpoints.items()}
    write = {"tf_saved_model": _write_saved_model, "litert": _write_litert, "onnx": _write_onnx}
    Path(filepath).parent.mkdir(parents=True, exist_ok=True)  # As in models/name/1.
    with replacing(filepath) as draft:
        written = write[format](endpoints, draft, **kwargs)
    if verbose is not False:
        print(f"Saved artifact at '{filepath}', with the endpoints {', '.join(written)}.")


def is_saved_model(folder: Path) -> bool:
    """Whether a folder holds a SavedModel and nothing else, so that replacing it loses nothing."""
    ours = {path for pattern in SAVED_MODEL_FILES for path in folder.glob(pattern)}
    return folder / "saved_model.pb" in ours and all(path in ours for path in folder.rglob("*"))


def _check_target(path: Path, format: str) -> None:
    if format not in SUFFIXES:
        raise ValueError(f"`format` must be one of {list(SUFFIXES)}. Received: format={format!r}")
    suffix = path.suffix if path.suffix in (*SUFFIXES.values(), ".keras", ".h5") else ""
    if suffix != SUFFIXES[format]:
        wanted = f"a {SUFFIXES[format]} file" if SUFFIXES[format] else "a folder"
        raise ValueError(f"format={format!r} writes {wanted}. Received: filepath={str(path)!r}")
    if suffix:
        taken = path.is_dir()
    else:
        taken = path.is_file() or (any(path.glob("*")) and not is_saved_model(path))
    if taken:
        raise FileExistsError(
            f"Exporting to {path} would delete files that are not an export. Choose another path."
        )


def _write_saved_model(endpoints: Endpoints, path: Path) -> list[str]:
    # No layer is tracked, so only the weights that the endpoints read are written.
    archive = keras.export.ExportArchive()
    for name, function in endpoints.items():
        archive.add_endpoint(name, function.python_function, function.input_signature)
    archive.write_out(str(path), verbose=False)
    return list(endpoints)


def _write_litert(endpoints: Endpoints, path: Path, **options: Any) -> list[str]:
    import tensorflow as tf

    names = [name for name in endpoints if name != "serve"]
    with tempfile.TemporaryDirectory() as folder:
        _write_saved_model({name: endpoints[name] for name in names}, Path(folder))
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, signature_keys=names)
        _configure(converter, options)
        path.write_bytes(converter.convert())
    return names


def _configure(target: Any, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if not hasattr(target, name):
            raise ValueError(f"The LiteRT converter has no such option. Received: {name}={value!r}")
        if isinstance(value, dict):
            _configure(getattr(target, name), value)
        else:
            setattr(target, name, value)


def _write_onnx(
    endpoints: Endpoints, path: Path, endpoint: str | None = None, opset_version: int = 18
) -> list[str]:
    try:
        import onnx
        import tensorflow as tf
        from tf2onnx import convert, tf_loader, tfonnx
    except ImportError as error:
        raise ImportError("ONNX export needs one more package: pip install tf2onnx") from error

    endpoint = endpoint or next(iter(endpoints))
    if endpoint not in endpoints:
        raise ValueError(f"`endpoint` must be one of {list(endpoints)}. Received: {endpoint=}")
    function = endpoints[endpoint].get_concrete_function()
    inputs, outputs = (
        [z.name for z in tensors if z.dtype != tf.resource]
        for tensors in (function.inputs, function.outputs)
    )
    # These are the steps of `convert.from_function` without its optimizers, which take many minutes
    # over nested loops. ONNX Runtime has its own.
    definition = tf_loader.from_function(function, inputs, outputs)
    with tf.Graph().as_default() as source:
        tf.import_graph_def(definition, name="")
        graph = tfonnx.process_tf_graph(
            source,
            opset=opset_version,
            input_names=inputs,
            output_names=outputs,
            tensors_to_rename=convert.tensor_names_from_structed(function, inputs, outputs),
        ).make_model(endpoint)
    onnx.checker.check_model(graph)
    onnx.save(graph, path)
    return [endpoint]
