"""Matrix products in bfloat16, for training, where the machine is faster at them."""

import functools
from pathlib import Path

import keras
from keras import ops

from keras_gae import backends
from keras_gae.tensors import Tensor


@functools.cache
def bfloat16_pays() -> bool:
    """True for TensorFlow on a CPU with bfloat16 instructions.

    Other CPUs emulate them slowly, and a GPU already multiplies in a short format of its own.
    """
    if not backends.on_tensorflow():
        return False
    import tensorflow as tf

    features = Path("/proc/cpuinfo")
    on_cpu = not tf.config.get_visible_devices("GPU")
    return on_cpu and features.exists() and "avx512_bf16" in features.read_text()


def matmul(a: Tensor, b: Tensor, short: bool, transpose_b: bool = False) -> Tensor:
    """`a @ b` or `a @ bᵀ`. With `short`, it and its gradients use bfloat16 where that pays."""
    plain = len(a.shape) == 2 and keras.backend.standardize_dtype(a.dtype) == "float32"
    if not (short and plain and bfloat16_pays()):
        return ops.matmul(a, ops.transpose(b) if transpose_b else b)

    @ops.custom_gradient
    def product(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
        a, b = ops.cast(a, "bfloat16"), ops.cast(b, "bfloat16")

        def gradients(upstream: Tensor) -> tuple[Tensor, Tensor]:
            g = ops.cast(upstream, "bfloat16")
            if transpose_b:
                return _times(g, b), _times(_transposed(g), a)
            return _times(g, _transposed(b)), _times(_transposed(a), g)

        return _times(a, _transposed(b) if transpose_b else b), gradients

    return product(a, ops.reshape(b, b.shape))  # The value of a variable, not the variable.


def _times(a: Tensor, b: Tensor) -> Tensor:
    return ops.cast(ops.matmul(a, b), "float32")


def _transposed(matrix: Tensor) -> Tensor:
    """Transposed in memory. XLA would fold a plain transpose into a float32 product."""
    half = matrix.shape[1] // 2
    return ops.concatenate([ops.transpose(matrix[:, :half]), ops.transpose(matrix[:, half:])])
