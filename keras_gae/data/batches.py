"""Seeded, shuffled batches of arrays: a `PyDataset`, and the same batches through tf.data."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_gae._internal.images import as_pixels

BLOCK_BYTES = 2**20  # Each call from tf.data into Python costs as much as a small training step.


class Batches(keras.utils.PyDataset):
    """Epochs of `make(indices, rng)` over `count` examples, in a fresh order each time.

    A batch depends only on the seed, the epoch and its own index.
    """

    def __init__(
        self,
        count: int,
        make: Callable[[np.ndarray, np.random.Generator], Any],
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__()
        self.count, self.make, self.batch_size, self.seed = count, make, batch_size, seed
        self.epoch = -1
        self.on_epoch_end()

    def __len__(self) -> int:
        return -(-self.count // self.batch_size)

    def __getitem__(self, index: int) -> Any:
        return self._batch(self.epoch, self.order, range(len(self))[index])

    def __iter__(self) -> Iterator[Any]:
        epoch, order = self.epoch, self.order
        self.on_epoch_end()  # At once, so that an iteration cut short is not repeated.
        return (self._batch(epoch, order, index) for index in range(len(self)))

    def on_epoch_end(self) -> None:
        self.epoch += 1
        self.order = np.random.default_rng([self.seed, self.epoch]).permutation(self.count)

    def _batch(self, epoch: int, order: np.ndarray, index: int) -> Any:
        start = index * self.batch_size
        rng = np.random.default_rng([self.seed, epoch, index + 1])
        return self.make(order[start : start + self.batch_size], rng)

    def to_dataset(self) -> Any:
        """These batches as a `tf.data.Dataset`, or unchanged where TensorFlow is not installed."""
        if importlib.util.find_spec("tensorflow") is None:
            return self
        import tensorflow as tf

        example = self[0]
        signature = keras.tree.map_structure(
            lambda array: tf.TensorSpec((None, *array.shape[1:]), array.dtype), example
        )
        together = max(1, BLOCK_BYTES // sum(z.nbytes for z in keras.tree.flatten(example)))

        def blocks() -> Iterator[Any]:
            batches = iter(self)
            while block := list(itertools.islice(batches, together)):
                yield keras.tree.map_structure(lambda *parts: np.concatenate(parts), *block)

        dataset = tf.data.Dataset.from_generator(blocks, output_signature=signature).prefetch(2)
        dataset = dataset.rebatch(self.batch_size, drop_remainder=not self.count % self.batch_size)
        return dataset.apply(tf.data.experimental.assert_cardinality(len(self)))


def image_array(images: Any) -> np.ndarray:
    """`images` as a checked array of any image size, not copied if it is one."""
    images = as_pixels(images, "images")
    if images.ndim not in (3, 4):
        raise ValueError(
            "`images` must be (n, height, width) or (n, height, width, channels). "
            f"Received: shape={images.shape}"
        )
    return images


def gather(images: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """`images[indices]`, in a dtype that every backend takes: uint8, or else float32."""
    return images[indices].astype("uint8" if images.dtype == "uint8" else "float32", copy=False)
