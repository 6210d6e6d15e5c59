"""Running a function of tensors over NumPy arrays of any length."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_gae._internal import backends

MOST_ROWS = 1024
MOST_VALUES = 2**20  # Of one array in one batch, so that large images come in small batches.


class Batched:
    """A layer's function, compiled, and fed in batches that keep memory flat.

    XLA compiles once for each shape, so batches are padded to a power of four.

    Args:
        layer: Holds the weights that the function reads.
        function: Takes and gives tensors with a row for each example.
        any_size: As for `backends.jit`.
        convert: What each part of an array goes through first.
        most_rows: In a batch.
    """

    def __init__(
        self,
        layer: keras.Layer,
        function: Callable[..., Any],
        any_size: bool = False,
        convert: Callable[[np.ndarray], np.ndarray] = np.asarray,
        most_rows: int = MOST_ROWS,
    ) -> None:
        self._layer, self._function, self._convert = layer, function, convert
        self._any_size, self._most_rows = any_size and backends.on_tensorflow(), most_rows
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arrays: np.ndarray) -> Any:
        """The function's results for all rows."""
        if self._compiled is None:
            self._compiled = backends.jit(self._layer, self._function, self._any_size)
        limit = min(self._most_rows, max(1, MOST_VALUES // max(array[0].size for array in arrays)))
        total = len(arrays[0])
        results: list[np.ndarray] = []
        for start in range(0, total, limit):
            count = min(limit, total - start)
            rows = slice(start, start + count)
            size = count if self._any_size else min(limit, _power_of_four(count))
            outputs = self._compiled(*(_batch(self._convert(z[rows]), size) for z in arrays))
            parts = [np.asarray(z)[:count] for z in keras.tree.flatten(outputs)]
            results = results or [np.empty((total, *z.shape[1:]), z.dtype) for z in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return keras.tree.pack_sequence_as(outputs, results)


def _power_of_four(least: int) -> int:
    return 4 ** (((least - 1).bit_length() + 1) // 2)


def _batch(rows: np.ndarray, size: int) -> np.ndarray:
    """Pad to `size` rows, in one of two dtypes: each further one would compile again."""
    dtype = "uint8" if rows.dtype == "uint8" else "float32"
    if len(rows) == size:
        return np.asarray(rows, dtype)
    batch = np.zeros((size, *rows.shape[1:]), dtype)
    batch[: len(rows)] = rows
    return batch
