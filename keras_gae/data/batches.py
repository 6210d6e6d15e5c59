"""Seeded, shuffled batches of arrays: a `PyDataset`, and the same batches through tf.data."""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_gae._internal.images import as_pixels
from keras_gae.data.partners import partner_order

BLOCK_BYTES = 2**20  # Each call from tf.data into Python costs as much as a small training step.


class Batches(keras.utils.PyDataset):
    """Epochs of `make(indices, rng)` over `count` examples, in a fresh order each time.

    A batch depends only on the seed, the epoch and its own index. With `groups`, an integer for
    each example, the order keeps partners together; `make` adds their groups to the batch.
    """

    def __init__(
        self,
        count: int,
        make: Callable[[np.ndarray, np.random.Generator], Any],
        batch_size: int,
        seed: int,
        groups: np.ndarray | None = None,
    ) -> None:
        super().__init__()
        self.count, self.make, self.batch_size, self.seed = count, make, batch_size, seed
        self.groups, self.epoch = groups, -1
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
        rng = np.random.default_rng([self.seed, self.epoch])
        self.order = shuffled_order(self.count, self.groups, self.batch_size, rng)

    def _batch(self, epoch: int, order: np.ndarray, index: int) -> Any:
        start = index * self.batch_size
        rng = np.random.default_rng([self.seed, epoch, index + 1])
        return self.make(order[start : start + self.batch_size], rng)

    def to_dataset(self) -> Any:
        """These batches as a `tf.data.Dataset`, or unchanged where TensorFlow is not installed."""
        example = self[0]  # If batches cannot be made, say so now.
        if importlib.util.find_spec("tensorflow") is None:
            return self
        import tensorflow as tf

        together = BLOCK_BYTES // sum(z.nbytes for z in keras.tree.flatten(example))
        all_full = not self.count % self.batch_size

        def generate(parts: Callable[[], Iterator[Any]], rows: int | None) -> Any:
            signature = keras.tree.map_structure(
                lambda array: tf.TensorSpec((rows, *array.shape[1:]), array.dtype), example
            )
            return tf.data.Dataset.from_generator(parts, output_signature=signature).prefetch(2)

        def blocks() -> Iterator[Any]:
            for block in itertools.batched(self, together, strict=False):
                yield keras.tree.map_structure(lambda *parts: np.concatenate(parts), *block)

        if together > 1 and len(self) > 1:
            dataset = generate(blocks, None).rebatch(self.batch_size, drop_remainder=all_full)
        else:
            dataset = generate(self.__iter__, self.batch_size if all_full else None)
        return dataset.apply(tf.data.experimental.assert_cardinality(len(self)))


def shuffled_order(
    count: int,
    groups: np.ndarray | None,
    batch_size: int,
    rng: np.random.Generator,
    filled: int = 0,
) -> np.ndarray:
    """A random order of `count` examples: `partner_order` if they have groups."""
    if groups is None:
        return rng.permutation(count)
    return partner_order(groups, batch_size, rng, filled)


def pair_batch(x: Any, y: Any, groups: Any = None) -> Any:
    """The batch form of ready-made pairs, with partners or without."""
    return (x, y) if groups is None else {"x": x, "y": y, "group": groups}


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
