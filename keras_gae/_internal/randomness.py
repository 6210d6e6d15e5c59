"""Random numbers that are a pure function of a key and a position.

A training step draws one number a pixel. `keras.random` would take longer over that, on a CPU,
than over the rest of the step; an integer hash fuses into the operation that uses it. It also
gives the same numbers on every backend, on any number of devices, and after a restart.
"""

import math

import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor


def _hash(z: Tensor) -> Tensor:
    """Mix the bits of uint32 numbers, with the constants of MurmurHash3's finaliser."""
    for shift, multiplier in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:
        z = ops.bitwise_xor(z, ops.right_shift(z, shift)) * np.uint32(multiplier)
    return z


def fold(key: Tensor, number: Tensor) -> Tensor:
    """Derive an independent key from a key and an integer."""
    return _hash(_hash(ops.cast(key, "uint32")) + ops.cast(number, "uint32"))


def uniform(key: Tensor, rows: Tensor, shape: tuple[int, ...] = ()) -> Tensor:
    """Draw float32 `(len(rows), *shape)` in [0, 1). A row depends only on `key` and its number."""
    columns = np.arange(math.prod(shape), dtype="uint32")
    bits = _hash(fold(key, rows)[:, None] + columns)
    top_bits = ops.cast(ops.right_shift(bits, 8), "int32")
    return ops.reshape(ops.cast(top_bits, "float32") / 2**24, (-1, *shape))
