"""The few things that `keras.ops` leaves to TensorFlow and to JAX."""

import functools
import gc
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_gae._internal.tensors import Tensor

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise ImportError(
        "keras-gae runs on TensorFlow and on JAX: set KERAS_BACKEND to tensorflow or jax. "
        f"Received: backend={keras.backend.backend()}"
    )


def on_tensorflow() -> bool:
    return keras.backend.backend() == "tensorflow"


def device_name() -> str:
    """The kind of device that trains: "CPU", "GPU" or "TPU"."""
    return keras.distribution.list_devices()[0].partition(":")[0].upper()


def argmax(z: Tensor) -> Tensor:
    """Along the last axis. Keras's own tests each sign bit, which LiteRT and ONNX cannot do."""
    if not on_tensorflow():
        return keras.ops.argmax(z, axis=-1)
    import tensorflow as tf

    return tf.argmax(z, axis=-1, output_type="int32")


def chosen(scores: Tensor) -> Tensor:
    """1 for the highest along the last axis, and 0 for the others."""
    return take(np.eye(scores.shape[-1], dtype="float32"), argmax(scores))


def take(z: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """For indices known to be in range. Keras's own wraps negative ones, in three more passes."""
    if not on_tensorflow():
        import jax

        return jax.numpy.take(z, indices, axis, mode="clip")
    import tensorflow as tf

    return tf.gather(z, indices, axis=axis)


def bits(z: Tensor) -> Tensor:
    """The bits of float32 numbers, as int32. Keras's `view` needs a known shape on TensorFlow."""
    if not on_tensorflow():
        return keras.ops.view(z, "int32")
    import tensorflow as tf

    return tf.bitcast(z, "int32")


def has_replicas() -> bool:
    """Whether this is the scope of a TensorFlow strategy with several replicas."""
    if not on_tensorflow():
        return False
    import tensorflow as tf

    return tf.distribute.get_strategy().num_replicas_in_sync > 1


def replica_count() -> int:
    """How many copies of a step run side by side. JAX shows a step the whole batch, so one."""
    if not on_tensorflow():
        return 1
    import tensorflow as tf

    context = tf.distribute.get_replica_context()  # None in a strategy's scope, outside a step.
    return context.num_replicas_in_sync if context else 1


def gather_replicas(rows: Tensor) -> Tensor:
    """Join every replica's rows, in the order of the whole batch."""
    if replica_count() == 1:
        return rows
    import tensorflow as tf

    whole = tf.distribute.get_replica_context().all_gather(rows, axis=0)
    return tf.reshape(whole, tf.shape(whole))  # That makes a sparse gradient dense, as it must be.


def shared_loss(loss: Tensor) -> Tensor:
    """For `add_loss` before the replicas next meet: each will then sum the losses of all.

    Its gradient comes from its own alone, so only the value is divided among them.
    """
    if replica_count() == 1:
        return loss
    return loss - keras.ops.stop_gradient(loss) * (1 - 1 / replica_count())


def first_row(rows: Tensor) -> Tensor:
    """The place of this replica's first row in the whole batch."""
    if replica_count() == 1:
        return 0
    import tensorflow as tf

    replica = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.reduce_sum(gather_replicas(tf.shape(rows)[:1])[:replica])


def row_numbers(rows: Tensor) -> Tensor:
    """The places of this replica's rows in the whole batch."""
    return first_row(rows) + keras.ops.arange(keras.ops.shape(rows)[0], dtype="int32")


def own_rows(whole: Tensor, like: Tensor) -> Tensor:
    """This replica's rows of the whole batch: as many as `like` has."""
    first = first_row(like)
    return whole[first : first + keras.ops.shape(like)[0]]


def minimum(size: Tensor, limit: int) -> Tensor:
    """The lesser of two sizes. One that is known stays a Python number, as JAX's slices need."""
    return min(size, limit) if isinstance(size, int) else keras.ops.minimum(size, limit)


def jit(
    layer: keras.Layer, function: Callable[..., Any], any_size: bool = False
) -> Callable[..., Any]:
    """Compile a function of tensors with XLA. Each call reads the layer's current weights.

    With `any_size`, TensorFlow runs one graph for all sizes, without XLA. JAX has no such graph.
    """
    if on_tensorflow():
        import tensorflow as tf

        compiled = tf.function(function, jit_compile=not any_size, autograph=False)

        @functools.cache  # Asked for each shape by name, TensorFlow does not warn of tracing again.
        def trace(*specs: Any) -> Any:
            collecting = gc.isenabled()
            gc.disable()  # Tracing makes many lasting objects, and would keep looking through them.
            try:
                return compiled.get_concrete_function(*specs)
            finally:
                if collecting:
                    gc.enable()

        def spec(z: Tensor) -> Any:
            return tf.TensorSpec(z.ndim * [None] if any_size else z.shape, z.dtype)

        def run(*inputs: Tensor) -> Any:
            tensors = tf.nest.map_structure(tf.convert_to_tensor, inputs)
            return trace(*tf.nest.map_structure(spec, tensors))(*tensors)

        return run
    import jax

    variables = layer.variables

    @jax.jit
    def stateless(values: list[Tensor], *inputs: Tensor) -> Any:
        with keras.StatelessScope(list(zip(variables, values, strict=True))):
            return function(*inputs)

    return lambda *inputs: stateless([v.value for v in variables], *inputs)


def branch(condition: Tensor, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """`ops.cond`. A condition that is known takes its branch, and the other is never traced."""
    if isinstance(condition, bool):
        return if_true() if condition else if_false()
    return keras.ops.cond(condition, if_true, if_false)


def repeat(count: Tensor, step: Callable[[Tensor, Any], Any], state: Any) -> Any:
    """`ops.fori_loop` for a state whose unknown sizes may change. A known count is unrolled."""
    if isinstance(count, int):
        for index in range(count):
            state = step(index, state)
        return state
    if not on_tensorflow():
        return keras.ops.fori_loop(0, count, step, state)
    import tensorflow as tf

    def any_size(z: Tensor) -> Any:
        return tf.TensorShape([size if size and size > 1 else None for size in z.shape])

    shapes = tf.TensorShape(()), tf.nest.map_structure(any_size, state)
    loop = (lambda i, _: i < count), (lambda i, state: (i + 1, step(i, state)))
    return tf.while_loop(*loop, (0, state), shapes, parallel_iterations=1)[1]
