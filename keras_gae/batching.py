"""Running a function of tensors over NumPy arrays of any length."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_gae import backends

MOST_ROWS = 1024
MOST_VALUES = 2**20  # Of one array in one batch, so that large images come in small batches.


class Batched:
    """A layer's function, compiled, and fed in batches that keep memory flat.

    XLA compiles once for each shape, so batches are padded to a power of four.
    """

    def __init__(self, layer: keras.Layer, function: Callable[..., Any]) -> None:
        self._layer, self._function = layer, function
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arrays: np.ndarray) -> Any:
        if self._compiled is None:
            self._compiled = backends.jit(self._layer, self._function)
        limit = min(MOST_ROWS, max(1, MOST_VALUES // max(array[0].size for array in arrays)))
        results = []
        for start in range(0, len(arrays[0]), limit):
            count = min(limit, len(arrays[0]) - start)
            size = min(limit, 4 ** (((count - 1).bit_length() + 1) // 2))
            outputs = self._compiled(*(_batch(a[start : start + count], size) for a in arrays))
            results.append([np.asarray(z)[:count] for z in keras.tree.flatten(outputs)])
        joined = [np.concatenate(parts) for parts in zip(*results, strict=True)]
        return keras.tree.pack_sequence_as(outputs, joined)


def _batch(rows: np.ndarray, size: int) -> np.ndarray:
    """Pad to `size` rows, in one of two dtypes: each further one would compile again."""
    batch = np.zeros((size, *rows.shape[1:]), "uint8" if rows.dtype == "uint8" else "float32")
    batch[: len(rows)] = rows
    return batch
