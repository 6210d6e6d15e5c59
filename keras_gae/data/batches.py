"""Seeded, shuffled batches of arrays: a `PyDataset`, and the same batches through tf.data."""

import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_gae.images import as_pixels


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

        size = None if self.count % self.batch_size else self.batch_size
        signature = keras.tree.map_structure(
            lambda array: tf.TensorSpec((size, *array.shape[1:]), array.dtype), self[0]
        )
        dataset = tf.data.Dataset.from_generator(self.__iter__, output_signature=signature)
        return dataset.apply(tf.data.experimental.assert_cardinality(len(self))).prefetch(8)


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
