"""Matrix products for training, in the forms that XLA is fastest at on a CPU."""

import contextlib
import contextvars
import functools
from collections.abc import Iterator
from pathlib import Path

import keras
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.tensors import Tensor

_in_xla = contextvars.ContextVar("in_xla", default=False)


@contextlib.contextmanager
def training_step(jit_compile: bool) -> Iterator[None]:
    """Tell `matmul` whether XLA will compile what is traced here."""
    token = _in_xla.set(jit_compile)
    try:
        yield
    finally:
        _in_xla.reset(token)


@functools.cache
def bfloat16_pays() -> bool:
    """True for TensorFlow on a CPU with bfloat16 instructions.

    Other CPUs emulate them slowly, JAX gains nothing from them, and a GPU already multiplies in a
    short format of its own.
    """
    if not backends.on_tensorflow():
        return False
    import tensorflow as tf

    features = Path("/proc/cpuinfo")
    on_cpu = not tf.config.get_visible_devices("GPU")
    return on_cpu and features.exists() and "avx512_bf16" in features.read_text()


def matmul(
    a: Tensor, b: Tensor, training: bool, transpose_b: bool = False, exact: bool = False
) -> Tensor:
    """`a @ b` or `a @ bᵀ`. In training, unless `exact`, it uses bfloat16 where that pays."""
    plain = len(a.shape) == 2 and keras.backend.standardize_dtype(a.dtype) == "float32"
    if not (training and plain and _in_xla.get() and bfloat16_pays()):
        return ops.matmul(a, ops.transpose(b) if transpose_b else b)
    import tensorflow as tf

    dtype = "float32" if exact else "bfloat16"
    # Summing straight into float32 is faster than rounding the result. Only XLA can do it.
    times = functools.partial(tf.matmul, output_type=tf.float32)

    @tf.custom_gradient
    def product(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ops.cast(a, dtype), ops.cast(b, dtype)

        def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            g = ops.cast(upstream, dtype)
            left, right = (g, a) if transpose_b else (a, g)
            return times(g, b, transpose_b=not transpose_b), times(_transposed(left), right)

        return times(a, b, transpose_b=transpose_b), gradients

    return product(a, ops.reshape(b, b.shape))  # The value of a variable, not the variable.


def _transposed(matrix: Tensor) -> Tensor:
    """Transposed in memory. XLA would fold a plain transpose into a product, and slow it down."""
    half = matrix.shape[1] // 2
    return ops.concatenate([ops.transpose(matrix[:, :half]), ops.transpose(matrix[:, half:])])
