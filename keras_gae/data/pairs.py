"""Pairs made by transforming images, and ready-made pairs in groups."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal.checks import check_positive, is_dataset
from keras_gae._internal.images import as_pixels, check_counts
from keras_gae._internal.rendering import render
from keras_gae.data.batches import Batches, gather, image_array, pair_batch
from keras_gae.data.partners import number_groups
from keras_gae.transforms import Transform

RENDER_PIXELS = 2**20


def transformed_pairs(
    images: Any,
    transform: Transform,
    batch_size: int = 250,
    seed: int = 0,
    views: int = 2,
    partners: bool = False,
) -> Any:
    """Unlabelled pairs for `model.fit`: one fresh pair of each image, each time it is iterated.

    Args:
        images: An array `(n, height, width[, channels])`, which is not copied; or an unbatched
            `tf.data.Dataset` of images, of TFDS dicts or of `(image, label)`, which is streamed.
        transform: What turns x into y, such as `transforms.Rotation()`.
        batch_size: Pairs in a batch. The last batch of an epoch may hold fewer.
        seed: Fixes the order and the transformations of every epoch.
        views: Above 2, the same transformation is applied again, which gives sequences.
        partners: Use each transformation on two images, and say which in the batch's `"group"`.

    Returns:
        A `tf.data.Dataset` of `{"image": (n, ...), "warps": (n, views, 2, 3)}`, which the model
        renders on its own device. Without TensorFlow, a `keras.utils.PyDataset` of the same.

    Example:
        >>> from keras_gae import transforms
        >>> pairs = transformed_pairs(np.zeros((500, 28, 28), "uint8"), transforms.Rotation())
        >>> x, y = render_pairs(next(iter(pairs)))
        >>> len(pairs), x.shape
        (2, (250, 28, 28))
    """
    check_positive(batch_size=batch_size)
    _check_transform(transform)

    def draw(numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if not partners:
            return {"warps": transform.draw(rng, len(numbers), views)[0]}
        warps, _ = transform.draw(rng, len(numbers), views, partners=True)
        return {"warps": warps, "group": numbers[::2].repeat(2)[: len(numbers)].astype("int32")}

    if is_dataset(images):
        from keras_gae.data import streams

        return streams.warped(streams.images_of(images), draw, batch_size, seed)
    images = image_array(images)

    def make(indices: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return {"image": gather(images, indices)} | draw(indices, rng)

    return Batches(len(images), make, batch_size, seed).to_dataset()


def grouped_pairs(
    x: Any, y: Any, groups: Iterable[Hashable], batch_size: int = 250, seed: int = 0
) -> Any:
    """Your own pairs for `model.fit`, shuffled so that each meets a partner in its batch.

    Args:
        x, y: Arrays with a row for each pair: images or vectors, of one shape or of two.
        groups: A label for each pair. Pairs with equal labels are partners: they are known to
            share a transformation. `None` or NaN marks a pair with no partner.
        batch_size: Pairs in a batch. The last batch of an epoch may hold fewer.
        seed: Fixes the order and the partners of every epoch.

    Returns:
        A `tf.data.Dataset` of `{"x", "y", "group"}`, with each pair once an epoch. Without
        TensorFlow, a `keras.utils.PyDataset` of the same.

    Example:
        >>> x = y = np.zeros((4, 16))
        >>> pairs = grouped_pairs(x, y, ["left", "right", "left", "right"], batch_size=2)
        >>> sorted(np.asarray(batch["group"]).tolist() for batch in pairs)
        [[0, 0], [1, 1]]
    """
    check_positive(batch_size=batch_size)
    x, y, numbers = as_pixels(x, "x"), as_pixels(y, "y"), number_groups(groups)
    check_counts(x=x, y=y, groups=numbers)

    def make(indices: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        return pair_batch(gather(x, indices), gather(y, indices), numbers[indices])

    return Batches(len(x), make, batch_size, seed, numbers).to_dataset()


def render_pairs(batch: dict[str, Any]) -> tuple[np.ndarray, ...]:
    """Render a batch of `transformed_pairs` to plain `(x, y)`: float32, in the images' range."""
    images, warps = np.asarray(batch["image"]), np.asarray(batch["warps"])
    views = np.empty((warps.shape[1], *images.shape), "float32")
    size = max(RENDER_PIXELS // images[0].size, 1)
    for start in range(0, len(images), size):
        part = np.arange(start, min(start + size, len(images)))
        rendered = render(gather(images, part), warps[part])
        views[:, part] = ops.convert_to_numpy(rendered).swapaxes(0, 1)
    return tuple(views)


def labelled_pairs(
    images: Any, transform: Transform, seed: int = 0, views: int = 2
) -> tuple[np.ndarray, ...]:
    """One rendered pair of each image, with its true value, for evaluation and calibration.

    Args:
        images: An array `(n, height, width[, channels])`.
        transform: What turns x into y.
        seed: Fixes the transformations.
        views: Above 2, further views follow y.

    Returns:
        `(x, y, values)`, in the images' order. Views are float32, in the images' range.

    Example:
        >>> from keras_gae import transforms
        >>> x, y, shifts = labelled_pairs(np.zeros((5, 28, 28), "uint8"), transforms.Shift())
        >>> x.shape, shifts.shape
        ((5, 28, 28), (5, 2))
    """
    _check_transform(transform)
    images = image_array(images)
    warps, values = transform.draw(np.random.default_rng(seed), len(images), views)
    return (*render_pairs({"image": images, "warps": warps}), values)


def _check_transform(transform: Transform) -> None:
    if not isinstance(transform, Transform):
        raise TypeError(f"Expected a transform such as `Rotation()`. Received: {transform!r}")
