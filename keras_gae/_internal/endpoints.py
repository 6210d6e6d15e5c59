"""What an export computes: a model's calls as TensorFlow graphs that take raw pixels.

Every model offers `call([x, y])`, and the `image_shape` and `y_shape` of these, with `None` for an
axis of any size. An autoencoder also offers `decode(x, code)`, and an estimator `estimate`
and, if it has one, its `autoencoder`.
"""

import functools
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_gae._internal.images import rounded_like
from keras_gae._internal.inference import MOST_VALUES
from keras_gae._internal.tensors import Tensor

Endpoints = dict[str, Any]  # `tf.function`s with fixed signatures. The first is the default.


def autoencoder_of(model: keras.Model) -> Any:
    return getattr(model, "autoencoder", model)


def endpoints_of(model: keras.Model, input_signature: Any) -> Endpoints:
    import tensorflow as tf

    autoencoder = autoencoder_of(model)
    alike = autoencoder.y_shape == autoencoder.image_shape
    given = _given_specs(input_signature, alike)

    def image(owner: keras.Model, name: str) -> Any:
        side = int(name in ("y", "b"))
        shape, models = ((one.image_shape, one.y_shape)[side] for one in (owner, model))
        spec = tf.TensorSpec((None, *shape), "float32")  # Vectors are not pixels.
        if len(shape) > 1:
            spec = tf.TensorSpec((None, *shape, 1)[:4], "uint8")
        if given is not None:
            spec = tf.TensorSpec(
                (given[side] if shape == models else spec).shape, given[side].dtype
            )
        return tf.TensorSpec.from_spec(spec, name)

    def images(owner: keras.Model, *names: str) -> list[Any]:
        return [image(owner, name) for name in names]

    def encode(x: Tensor, y: Tensor) -> dict[str, Tensor]:
        return {"code": autoencoder([x, y])}

    def transform(x: Tensor, code: Tensor) -> dict[str, Tensor]:
        y = autoencoder.decode(x, code)
        return {"image": rounded_like(ops.reshape(y, ops.shape(x)), x) if alike else y}

    def analogy(a: Tensor, b: Tensor, c: Tensor) -> dict[str, Tensor]:
        return transform(c, **encode(a, b))

    endpoints = {}
    if hasattr(model, "estimate"):
        endpoints["estimate"] = _traced(lambda x, y: model([x, y]), images(model, "x", "y"))
    if hasattr(autoencoder, "decode"):
        endpoints["encode"] = _traced(encode, images(autoencoder, "x", "y"))
        code = endpoints["encode"].get_concrete_function().structured_outputs["code"]
        code_spec = tf.TensorSpec(code.shape, code.dtype, "code")
        endpoints["transform"] = _traced(transform, [*images(autoencoder, "x"), code_spec])
        endpoints["analogy"] = _traced(analogy, images(autoencoder, "a", "b", "c"))

    def serve(inputs: list[Tensor]) -> Any:
        """`model(inputs)`, from a graph that is already there."""
        if "estimate" in endpoints:
            return endpoints["estimate"](*inputs)
        return endpoints["encode"](*inputs)["code"]

    return endpoints | {"serve": _traced(serve, [images(model, "x", "y")])}


def in_parts(endpoint: Any) -> Any:
    """An endpoint that answers a large request a part at a time: faster, and in flat memory."""
    import tensorflow as tf

    if tf.nest.flatten(endpoint.input_signature)[0].shape[0] is not None:
        return endpoint
    outputs = endpoint.get_concrete_function().structured_outputs
    shapes = [z.shape for z in tf.nest.flatten(outputs)]

    @functools.wraps(endpoint.python_function)
    def run(*inputs: Any) -> Any:
        arrays = tf.nest.flatten(inputs)
        counts = tf.stack([tf.shape(z)[0] for z in arrays])
        count = tf.reduce_max(counts)
        tf.debugging.assert_equal(
            tf.where(counts == 1, count, counts), count, "Each input needs n rows, or one for all."
        )
        size = tf.maximum(MOST_VALUES // tf.maximum(tf.size(arrays[0][:1]), 1), 1)
        steps = tf.maximum(-(-count // size), 1)

        def step(index: Tensor, parts: list[Any]) -> tuple[Tensor, list[Any]]:
            starts = tf.where(counts == 1, 0, index * size)
            rows = [z[starts[i] : starts[i] + size] for i, z in enumerate(arrays)]
            results = tf.nest.flatten(endpoint(*tf.nest.pack_sequence_as(inputs, rows)))
            return index + 1, [p.write(index, z) for p, z in zip(parts, results, strict=True)]

        empty = [
            tf.TensorArray(z.dtype, steps, infer_shape=False) for z in tf.nest.flatten(outputs)
        ]
        _, parts = tf.while_loop(lambda i, _: i < steps, step, (0, empty), parallel_iterations=1)
        joined = map(tf.ensure_shape, (part.concat() for part in parts), shapes, strict=True)
        return tf.nest.pack_sequence_as(outputs, list(joined))

    return tf.function(run, input_signature=endpoint.input_signature, autograph=False)


def frozen(endpoint: Any, model: keras.Model) -> Any:
    """An endpoint that reads the model's present weights as constants."""
    import tensorflow as tf

    weights = list(zip(model.weights, model.get_weights(), strict=True))

    @functools.wraps(endpoint.python_function)
    def run(*inputs: Any) -> Any:
        with keras.StatelessScope(weights):
            return endpoint.python_function(*inputs)

    return tf.function(run, input_signature=endpoint.input_signature, autograph=False)


def _traced(function: Callable[..., Any], specs: list[Any]) -> Any:
    import tensorflow as tf

    @functools.wraps(function)
    def checked(*inputs: Any) -> Any:
        # A loaded signature checks no shapes: one colour image would pass for three grey ones.
        shapes = tf.nest.map_structure(lambda spec: spec.shape, specs)
        return function(*tf.nest.map_structure(tf.ensure_shape, list(inputs), shapes))

    # No XLA: it would compile again for each batch size, and TensorFlow Serving leaves it off.
    return tf.function(checked, input_signature=specs, autograph=False)


def _given_specs(input_signature: Any, alike: bool) -> Any:
    """Those of x and y, from a signature in Keras's form."""
    if input_signature is None:
        return None
    specs = keras.tree.flatten(input_signature)
    if len(specs) != 2 or (alike and len({(tuple(s.shape), s.dtype) for s in specs}) != 1):
        raise ValueError(
            "`input_signature` must be `[[x, y]]`: two specs, of the same shape and dtype unless "
            f"x and y are of different kinds. Received: input_signature={input_signature}"
        )
    return specs
