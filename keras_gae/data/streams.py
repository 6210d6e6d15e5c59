"""Pairs from a `tf.data.Dataset` that is too large for memory. Importing this needs TensorFlow."""

import itertools
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from keras_gae.transforms import Transform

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
    images: tf.data.Dataset, transform: Transform, views: int, batch_size: int, seed: int
) -> tf.data.Dataset:
    """Batches of `{"image", "warps"}`."""
    _check_image_shape(images.element_spec.shape)
    epochs = itertools.count()

    def draw() -> Iterator[np.ndarray]:
        rng = np.random.default_rng([seed, next(epochs)])
        while True:
            yield transform.draw(rng, batch_size, views)[0]

    warps = tf.data.Dataset.from_generator(
        draw, output_signature=tf.TensorSpec((None, views, 2, 3))
    ).apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
    return (
        tf.data.Dataset.zip(_shuffled(images, batch_size, seed), warps)
        .map(lambda image, warps: {"image": image, "warps": warps[: tf.shape(image)[0]]})
        .prefetch(2)
    )


def paired(
    source: tf.data.Dataset,
    of_frames: bool,
    indices: Callable[[int], np.ndarray],
    span: int,
    batch_size: int,
    seed: int,
) -> tf.data.Dataset:
    """Batches of `(x, y)` from a Dataset of frames or of sequences.

    `indices(length)` gives the `(2, pairs)` frame numbers of a sequence's pairs, which are at most
    `span` apart.
    """
    shape, count = source.element_spec.shape, int(source.cardinality())
    _check_image_shape(shape if of_frames else shape[1:])
    if of_frames:
        source = source.window(span + 1, shift=1).flat_map(lambda window: window.batch(span + 1))
        # Beyond `span` frames, each further frame brings the same number of pairs.
        short, longer = (indices(min(max(count, 0), span) + i).shape[1] for i in (0, 1))
        total = short + max(count - span, 0) * (longer - short) if count > 0 else None
    else:
        total = count * indices(shape[0]).shape[1] if count > 0 and shape[0] else None
    if total == 0:
        raise ValueError(f"The sequences are too short for a pair. Received: {span} frames apart")

    def own_indices(length: int) -> np.ndarray:
        pairs = indices(length)
        # Windows overlap, so each gives only the pairs that use its first frame.
        return pairs[:, pairs.min(axis=0) == 0] if of_frames else pairs

    def pairs_of(frames: tf.Tensor) -> tf.data.Dataset:
        numbers = tf.numpy_function(own_indices, [tf.shape(frames)[0]], tf.int64)
        numbers = tf.transpose(tf.ensure_shape(numbers, (2, None)))
        return tf.data.Dataset.from_tensor_slices(numbers).map(lambda i: tf.gather(frames, i))

    pairs = source.flat_map(pairs_of)
    if total:
        pairs = pairs.apply(tf.data.experimental.assert_cardinality(total))
    return _shuffled(pairs, batch_size, seed).map(lambda xy: (xy[:, 0], xy[:, 1])).prefetch(2)


def _check_image_shape(shape: tf.TensorShape) -> None:
    if shape.rank not in (2, 3) or not shape.is_fully_defined():
        raise ValueError(
            "Each image must have one known shape, (height, width) or (height, width, channels): "
            f"unbatch or resize the Dataset. Received: shape {shape}"
        )


def _shuffled(dataset: tf.data.Dataset, batch_size: int, seed: int) -> tf.data.Dataset:
    spec = dataset.element_spec
    fitting = SHUFFLE_BYTES // (spec.shape.num_elements() * spec.dtype.size)
    return dataset.shuffle(min(max(fitting, 1), SHUFFLE_ELEMENTS), seed=seed).batch(batch_size)
