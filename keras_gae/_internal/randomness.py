"""Random numbers that are a pure function of a key and a position.

A training step draws one number a pixel. `keras.random` would take longer over that, on a CPU,
than over the rest of the step; an integer hash fuses into the operation that uses it. It also
gives the same numbers on every backend, on any number of devices, and after a restart.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.tensors import Tensor

# Each use has a stream of its own.
MASK_X, MASK_Y, NEIGHBOUR, SWAP, CANDIDATES, VARY, CROP, SCENES = range(8)


def _hash(z: Tensor) -> Tensor:
    """Mix the bits of uint32 numbers, with the constants of MurmurHash3's finaliser."""
    for shift, multiplier in [(16, 0x85EBCA6B), (13, 0xC2B2AE35)]:
        z = ops.bitwise_xor(z, ops.right_shift(z, shift)) * np.uint32(multiplier)
    return z


def fold(key: Tensor, number: Tensor) -> Tensor:
    """Derive an independent key from a key and an integer."""
    return _hash(_hash(ops.cast(key, "uint32")) + ops.cast(number, "uint32"))


def uniform(key: Tensor, rows: Tensor, shape: Sequence[Tensor] = ()) -> Tensor:
    """Draw float32 `(len(rows), *shape)` in [0, 1). A row depends only on `key` and its number."""
    columns = ops.cast(ops.arange(math.prod(shape), dtype="int32"), "uint32")
    bits = _hash(fold(key, rows)[:, None] + columns)
    top_bits = ops.cast(ops.right_shift(bits, 8), "int32")
    return ops.reshape(ops.cast(top_bits, "float32") / 2**24, (-1, *shape))


def fingerprint(arrays: Sequence[Tensor]) -> Tensor:
    """A float32 whole number from 1 for each row, the same whenever the row recurs in `arrays`."""
    total = 0
    for stream, array in enumerate(arrays):
        array = ops.reshape(array, (ops.shape(array)[0], -1))
        if keras.backend.is_float_dtype(array.dtype):
            array = backends.bits(ops.cast(array, "float32"))
            array = ops.bitwise_xor(array, ops.right_shift(array, 16))  # Round numbers end in 0.
        places = fold(stream, ops.arange(ops.shape(array)[1], dtype="int32"))
        total += ops.sum(ops.cast(array, "int32") * ops.cast(places, "int32"), axis=1)
    return ops.cast(ops.bitwise_and(total, 2**23 - 1) + 1, "float32")  # Exact in float32.
