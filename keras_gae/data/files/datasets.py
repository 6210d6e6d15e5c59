"""Files as training data: decoded once into a temporary file, and streamed from there."""

import contextlib
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_gae._internal.atomic import naming_a_full_disk
from keras_gae._internal.checks import check_positive
from keras_gae.data.batches import Batches, pair_batch
from keras_gae.data.files.conforming import conform
from keras_gae.data.files.readers import frames, read_pairs
from keras_gae.data.partners import number_groups

CHUNK_BYTES = 2**24


def frame_dataset(source: str | os.PathLike, shape: Sequence[int]) -> Any:
    """The images of a source, in order, for `transformed_pairs` or `sequence_pairs`.

    All files are read now, so a bad one is named before any training.

    Args:
        source: A path, as for `read_pairs`. A list of pairs gives both images of each.
        shape: As for `read_image`, with no `None`.

    Returns:
        A `tf.data.Dataset` of single float32 images, of known length.

    Example:
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     np.save(f"{folder}/frames.npy", np.zeros((10, 48, 64), "uint8"))
        ...     frames = frame_dataset(f"{folder}/frames.npy", (32, 32))
        >>> len(frames), frames.element_spec.shape.as_list()
        (10, [32, 32])
    """
    import tensorflow as tf

    spool = Spool((conform([image], shape)[0] for _, image in frames(Path(source))), shape)
    chunk = max(CHUNK_BYTES // spool.stride, 1)
    if spool.count <= chunk:  # Restarting a generator every few frames would slow training.
        return tf.data.Dataset.from_tensor_slices(spool.take(range(spool.count)))

    def chunks() -> Iterator[np.ndarray]:
        for start in range(0, spool.count, chunk):
            yield spool.take(range(start, min(start + chunk, spool.count)))

    dataset = tf.data.Dataset.from_generator(chunks, output_signature=tf.TensorSpec((None, *shape)))
    return dataset.unbatch().apply(tf.data.experimental.assert_cardinality(spool.count))


def file_pairs(
    source: str | os.PathLike, shape: Sequence[int], batch_size: int = 250, seed: int = 0
) -> Any:
    """The pairs of `read_pairs`, without their values, for `model.fit`.

    All files are read now, so a bad one is named before any training.

    Args:
        source: A path, as for `read_pairs`.
        shape: As for `read_image`, with no `None`.
        batch_size: Pairs in a batch. The last batch of an epoch may hold fewer.
        seed: Fixes the order of every epoch.

    Returns:
        A `tf.data.Dataset` of `(x, y)`, shuffled afresh each time it is iterated. Without
        TensorFlow, a `keras.utils.PyDataset` of the same. A list with groups gives batches of
        `{"x", "y", "group"}`, in which partners come together, as from `grouped_pairs`.

    Example:
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     np.save(f"{folder}/frames.npy", np.zeros((11, 48, 64), "uint8"))
        ...     len(file_pairs(f"{folder}/frames.npy", (32, 32), batch_size=5))
        2
    """
    check_positive(batch_size=batch_size)
    labels = []

    def images() -> Iterator[np.ndarray]:
        for pair in read_pairs(source, shape):
            labels.append(pair.group)
            yield np.stack([pair.x, pair.y])

    spool = Spool(images(), (2, *shape))
    groups = None if set(labels) == {None} else number_groups(labels)

    def make(indices: np.ndarray, rng: np.random.Generator) -> Any:
        x, y = spool.take(indices).swapaxes(0, 1)
        return pair_batch(x, y, None if groups is None else groups[indices])

    return Batches(spool.count, make, batch_size, seed, groups).to_dataset()


class Spool:
    """float32 arrays of one shape, in a nameless file that even a killed process cannot leak.

    It is read, not mapped: mapped pages would count towards the process's memory.
    """

    def __init__(self, arrays: Iterable[np.ndarray], shape: Sequence[int]) -> None:
        if shape is None or None in shape:
            raise ValueError(f"Training needs images of one stated shape. Received: {shape=}")
        self.shape, self.stride, self.lock = shape, 4 * int(np.prod(shape)), threading.Lock()
        place = f"a temporary copy of the images in {tempfile.gettempdir()} (TMPDIR moves it)"
        with naming_a_full_disk(place), contextlib.ExitStack() as on_failure:
            self.file = on_failure.enter_context(tempfile.TemporaryFile())
            self.file.writelines(array.astype("float32", copy=False).tobytes() for array in arrays)
            self.file.flush()
            on_failure.pop_all()
        weakref.finalize(self, self.file.close)
        self.count = self.file.tell() // self.stride

    def take(self, indices: Sequence[int] | np.ndarray) -> np.ndarray:
        taken = np.empty((len(indices), *self.shape), "float32")
        with self.lock:
            for index, array in zip(indices, taken, strict=True):
                self.file.seek(int(index) * self.stride)
                self.file.readinto(array)
        return taken
