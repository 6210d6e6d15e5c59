"""Pairs from a `tf.data.Dataset` that is too large for memory. Importing this needs TensorFlow."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_gae.data.batches import pair_batch, shuffled_order
from keras_gae.data.pairing import FramePairs, Pairing

SHUFFLE_BYTES = 2**27
SHUFFLE_ELEMENTS = 50_000


def images_of(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The checked images of a Dataset of images, of TFDS dicts or of `(image, label)`."""
    spec = dataset.element_spec
    if isinstance(spec, tuple):
        return images_of(dataset.map(lambda image, *labels: image))
    if isinstance(spec, dict):
        if "image" not in spec:
            raise ValueError(f'The elements have no key "image". Received: keys {list(spec)}')
        return images_of(dataset.map(lambda example: example["image"]))
    if dataset.cardinality() == 0:
        raise ValueError("There are no images. Received: an empty Dataset")
    if spec.dtype == tf.uint8:
        return dataset
    return dataset.map(
        lambda image: tf.debugging.assert_all_finite(
            tf.cast(image, "float32"), "The images hold NaN or infinity."
        )
    )


def warped(
    images: tf.data.Dataset,
    draw: Callable[[np.ndarray, np.random.Generator], dict[str, np.ndarray]],
    batch_size: int,
    seed: int,
) -> tf.data.Dataset:
    """Batches of `{"image"}`, with what `draw(numbers, rng)` gives for that many images."""
    _check_shape(images.element_spec.shape, ranks=(2, 3))
    epochs = itertools.count()

    def draws() -> Iterator[dict[str, np.ndarray]]:
        rng = np.random.default_rng([seed, next(epochs)])
        for start in itertools.count(0, batch_size):
            yield draw(start + np.arange(batch_size), rng)

    def join(image: tf.Tensor, drawn: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        return {"image": image} | {key: z[: tf.shape(image)[0]] for key, z in drawn.items()}

    example = draw(np.arange(1), np.random.default_rng(seed))
    drawn = tf.data.Dataset.from_generator(draws, output_signature=_signature(example)).apply(
        tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY)
    )
    return tf.data.Dataset.zip(_shuffled(images, batch_size, seed), drawn).map(join).prefetch(2)


def changed(
    images: tf.data.Dataset,
    make: Callable[[np.ndarray, np.ndarray, np.random.Generator], Any],
    sample: np.ndarray,
    batch_size: int,
    seed: int,
) -> tf.data.Dataset:
    """Batches of `make(images, numbers, rng)`. What it makes of `sample` gives their shapes."""
    shuffled, epochs = _shuffled(images, batch_size, seed), itertools.count()

    def batches() -> Iterator[Any]:
        rng = np.random.default_rng([seed, next(epochs)])
        for index, batch in enumerate(shuffled.as_numpy_iterator()):
            yield make(batch, index * batch_size + np.arange(len(batch)), rng)

    example = make(sample, np.arange(len(sample)), np.random.default_rng(seed))
    made = tf.data.Dataset.from_generator(batches, output_signature=_signature(example))
    if (count := shuffled.cardinality()) > 0:
        made = made.apply(tf.data.experimental.assert_cardinality(count))
    return made.prefetch(2)


def first_few(images: tf.data.Dataset) -> np.ndarray:
    """A small batch from the start of a Dataset of images or vectors."""
    _check_shape(images.element_spec.shape, ranks=(1, 2, 3))
    for batch in images.batch(4).as_numpy_iterator():
        return batch
    raise ValueError("There are no images. Received: an empty Dataset")


def paired(
    source: tf.data.Dataset, of_frames: bool, pairing: Pairing, batch_size: int, seed: int
) -> tf.data.Dataset:
    """Batches of pairs from a Dataset of frames or of sequences, shuffled a pool at a time."""
    shape, dtype = source.element_spec.shape, source.element_spec.dtype
    frame = shape if of_frames else shape[1:]
    _check_shape(frame, ranks=(1, 2, 3))
    elements = int(source.cardinality())  # Negative if it is not known.
    clips, length = (1, elements) if of_frames else (elements, shape[0] or -1)
    total = clips * pairing.count(length) if min(clips, length) > 0 else None
    if total == 0:
        raise ValueError(f"The sequences are too short for a pair. Received: steps={pairing.steps}")
    # A pool is held twice while its parts are joined.
    capacity = _capacity(tf.TensorSpec(frame, dtype), SHUFFLE_BYTES // 2)
    pools = _pools_of_frames if of_frames else _pools_of_sequences
    epochs = itertools.count()

    def parts() -> Iterator[Any]:
        rng, done = np.random.default_rng([seed, next(epochs)]), 0
        for frames, pairs in pools(source, pairing, capacity):
            if count := len(pairs.first):
                order = shuffled_order(count, pairs.groups, batch_size, rng, done % batch_size)
                for start in range(0, count, batch_size):
                    yield pairs.batch(frames, order[start : start + batch_size])
                done += count
        if not done:
            raise ValueError(
                f"The sequences are too short for a pair. Received: steps={pairing.steps}"
            )

    view = tf.TensorSpec((None, *frame), dtype)
    signature = pair_batch(view, view, tf.TensorSpec((None,), "int32") if pairing.steady else None)
    batches = tf.data.Dataset.from_generator(parts, output_signature=signature).rebatch(batch_size)
    if total:
        batches = batches.apply(tf.data.experimental.assert_cardinality(-(-total // batch_size)))
    return batches.prefetch(2)


def _pools_of_frames(
    source: tf.data.Dataset, pairing: Pairing, capacity: int
) -> Iterator[tuple[np.ndarray, FramePairs]]:
    """One long recording, in pools that overlap so that no pair is lost between them."""
    kept = np.empty((0, *source.element_spec.shape), source.element_spec.dtype.name)
    for fresh in source.batch(capacity).as_numpy_iterator():
        frames = np.concatenate([kept, fresh])
        yield frames, pairing.pairs([len(frames)], seen=len(kept))
        kept = frames[max(len(frames) - pairing.span, 0) :].copy()


def _pools_of_sequences(
    source: tf.data.Dataset, pairing: Pairing, capacity: int
) -> Iterator[tuple[np.ndarray, FramePairs]]:
    """Whole recordings, as many at a time as fill a pool."""
    clips, earlier = source.as_numpy_iterator(), 0
    while True:
        pool, frames = [], 0
        while frames < capacity and (clip := next(clips, None)) is not None:
            pool.append(clip)
            frames += len(clip)
        if not pool:
            return
        yield np.concatenate(pool), pairing.pairs([len(clip) for clip in pool], earlier=earlier)
        earlier += len(pool)


def _check_shape(shape: tf.TensorShape, ranks: tuple[int, ...]) -> None:
    if shape.rank not in ranks or not shape.is_fully_defined():
        raise ValueError(
            "Each image must have one known shape, (height, width) or (height, width, channels): "
            f"unbatch or resize the Dataset. Received: shape {shape}"
        )


def _signature(batch: Any) -> Any:
    return keras.tree.map_structure(lambda z: tf.TensorSpec((None, *z.shape[1:]), z.dtype), batch)


def _shuffled(images: tf.data.Dataset, batch_size: int, seed: int) -> tf.data.Dataset:
    capacity = _capacity(images.element_spec, SHUFFLE_BYTES)
    return images.shuffle(capacity, seed=seed).batch(batch_size)


def _capacity(spec: tf.TensorSpec, size: int) -> int:
    """How many elements to shuffle at once, in `size` bytes."""
    return min(max(size // (spec.shape.num_elements() * spec.dtype.size), 1), SHUFFLE_ELEMENTS)
