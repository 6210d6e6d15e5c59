"""Pairs made by transforming images, and ready-made pairs in groups."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from keras_gae._internal.checks import check_positive, is_dataset
from keras_gae._internal.images import as_pixels, check_counts
from keras_gae._internal.rendering import render_views
from keras_gae.data.batches import Batches, gather, image_array, pair_batch
from keras_gae.data.changes import changed_batch, changed_views, check_repeatable
from keras_gae.data.partners import number_groups, two_by_two
from keras_gae.transforms import Transform, as_transform


def transformed_pairs(
    images: Any,
    transform: Transform | Callable[..., Any],
    batch_size: int = 250,
    seed: int = 0,
    views: int = 2,
    partners: bool = False,
) -> Any:
    """Unlabelled pairs for `model.fit`: one fresh pair of each image, each time it is iterated.

    Args:
        images: An array `(n, height, width[, channels])`, which is not copied; or an unbatched
            `tf.data.Dataset` of images, of TFDS dicts or of `(image, label)`, which is streamed.
        transform: What turns x into y, such as `transforms.Rotation()`; a function
            `(images, rng)` that gives changed images, and may take vectors; or a Keras layer.
        batch_size: Pairs in a batch. The last batch of an epoch may hold fewer.
        seed: Fixes the order and the transformations of every epoch.
        views: Above 2, the same transformation is applied again, which gives sequences.
        partners: Use each transformation on two images, and say which in the batch's `"group"`.

    Returns:
        A `tf.data.Dataset` of `{"image": (n, ...), "warps": (n, views, 2, 3)}`, which the model
        renders on its own device; for a transformation of your own, of `(x, y)`. Without
        TensorFlow, a `keras.utils.PyDataset` of the same.

    Example:
        >>> from keras_gae import transforms
        >>> pairs = transformed_pairs(np.zeros((500, 28, 28), "uint8"), transforms.Rotation())
        >>> x, y = render_pairs(next(iter(pairs)))
        >>> len(pairs), x.shape
        (2, (250, 28, 28))
    """
    check_positive(batch_size=batch_size)
    rule = as_transform(transform)

    def draw(numbers: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if not partners:
            return {"warps": rule.draw(rng, len(numbers), views)[0]}
        warps, _ = rule.draw(rng, len(numbers), views, partners=True)
        return {"warps": warps, "group": two_by_two(numbers)}

    def make(batch: np.ndarray, numbers: np.ndarray, rng: np.random.Generator) -> Any:
        if rule._is_warp:
            return {"image": batch} | draw(numbers, rng)
        return changed_batch(rule, batch, rng, views, two_by_two(numbers) if partners else None)

    if is_dataset(images):
        from keras_gae.data import streams

        source = streams.images_of(images)
        if rule._is_warp:
            return streams.warped(source, draw, batch_size, seed)
        sample = streams.first_few(source)
        check_repeatable(rule, sample, views, partners)
        return streams.changed(source, make, sample, batch_size, seed)
    images = _checked(images, rule)
    check_repeatable(rule, images, views, partners)
    return Batches(
        len(images), lambda rows, rng: make(gather(images, rows), rows, rng), batch_size, seed
    ).to_dataset()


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


def render_pairs(batch: Any) -> tuple[np.ndarray, ...]:
    """Render a batch of `transformed_pairs` to plain `(x, y)`: float32, in the images' range."""
    if not isinstance(batch, dict):
        views = batch
    elif "warps" in batch:
        views = render_views(np.asarray(batch["image"]), np.asarray(batch["warps"]))
    else:
        views = (
            np.swapaxes(batch["frames"], 0, 1) if "frames" in batch else (batch["x"], batch["y"])
        )
    return tuple(np.asarray(view, "float32") for view in views)


def labelled_pairs(
    images: Any, transform: Transform | Callable[..., Any], seed: int = 0, views: int = 2
) -> tuple[Any, ...]:
    """One rendered pair of each image, with its true value, for evaluation and calibration.

    Args:
        images: An array `(n, height, width[, channels])`.
        transform: What turns x into y, as for `transformed_pairs`.
        seed: Fixes the transformations.
        views: Above 2, further views follow y.

    Returns:
        `(x, y, values)`, in the images' order. Views are float32, in the images' range.
        The values are `None` for a transformation of your own that gives none.

    Example:
        >>> from keras_gae import transforms
        >>> x, y, shifts = labelled_pairs(np.zeros((5, 28, 28), "uint8"), transforms.Shift())
        >>> x.shape, shifts.shape
        ((5, 28, 28), (5, 2))
    """
    rule, rng = as_transform(transform), np.random.default_rng(seed)
    images = _checked(images, rule)
    if rule._is_warp:
        warps, values = rule.draw(rng, len(images), views)
        return (*render_views(images, warps), values)
    check_repeatable(rule, images, views, partners=False)
    frames, given = changed_views(rule, images, rng, views)
    return (*frames, given)


def _checked(images: Any, transform: Transform) -> np.ndarray:
    """Warps need images. A transformation of one's own may take vectors."""
    return image_array(images) if transform._is_warp else as_pixels(images, "images")
