"""Images by name: built-in sets, and any image set of TensorFlow Datasets (TFDS)."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_gae._internal.checks import check_positive
from keras_gae.data import synthetic

SPLITS = ("train", "validation", "test")
PROCEDURAL_COUNTS = {"train": 50_000, "validation": 10_000, "test": 10_000}
DIGIT_SPLITS = {"train": slice(1297), "validation": slice(1297, 1497), "test": slice(1497, None)}
DEFAULT_SIZES = {"digits": 16, "dots": 13, "textures": 28}
MOST_BYTES = 2**32
# smallNORB's category, instance, elevation, lighting and azimuth.
NORB_AXES = ("label_category", "instance", "label_elevation", "label_lighting", "label_azimuth")


def load(
    name: str,
    split: str = "train",
    *,
    size: int | tuple[int, int] | None = None,
    count: int | None = None,
    files: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> np.ndarray:
    """Load a set of images into memory.

    Args:
        name: `"digits"`, `"dots"` or `"textures"`, which need no download; or an image set of
            TFDS, such as `"mnist"`, `"fashion_mnist"` or `"smallnorb"`.
        split: `"train"`, `"validation"` or `"test"`, which share no image. Where TFDS has no
            validation split, it is the last sixth of the training images, and `"train"` is the
            rest. For these sets, slices and sums such as `"train[:1000]"`, `"test[:10%]"` and
            `"train+validation"` are of those same splits.
        size: The side, or `(height, width)`, to which images are generated or resized.
        count: How many images, from the start of the split. Procedural sets have any number.
        files: A folder with the set's original files. With it, no connection is opened.
        data_dir: Where TFDS keeps prepared sets, by default `~/tensorflow_datasets`. A set that is
            prepared there is read without a connection.

    Returns:
        uint8 `(n, height, width)`, or `(n, height, width, channels)` for colour; 4 GiB at most.

    Example:
        >>> load("textures", "test", size=(24, 32), count=10).shape
        (10, 24, 32)
    """
    if count is not None:
        check_positive(count=count)
    shape = _shape(DEFAULT_SIZES.get(name) if size is None else size)
    if name not in DEFAULT_SIZES:
        return _from_tfds(name, split, shape, count, files, data_dir)["image"]
    assert shape is not None
    if split not in SPLITS:
        raise ValueError(f"{name} has the splits {SPLITS}. Received: {split=}")
    if name in synthetic.GENERATORS:
        count = count or PROCEDURAL_COUNTS[split]
        _check_fits(count, shape)
        return synthetic.generate(name, count, shape, seed=(SPLITS.index(split),))
    from sklearn.datasets import load_digits

    digits = np.rint(load_digits().images[DIGIT_SPLITS[split]][:count] * 255 / 16).astype("uint8")
    _check_fits(len(digits), shape)
    # The margin keeps a digit inside the image as it turns.
    return np.stack([_resized(np.pad(digit, 1), shape) for digit in digits])


def norb_sequences(
    split: str = "train",
    *,
    size: int | tuple[int, int] | None = None,
    files: str | Path | None = None,
    data_dir: str | Path | None = None,
) -> np.ndarray:
    """smallNORB's toys on their turntable, in order, for `sequence_pairs(..., cyclic=True)`.

    Args:
        split: `"train"` or `"test"`, smallNORB's own, each with five toys of each category.
        size: As in `load`.
        files: As in `load`.
        data_dir: As in `load`.

    Returns:
        uint8 `(category, toy, elevation, lighting, azimuth, height, width)`, from the left camera.
        Azimuths are 20° apart; `reshape(-1, *views.shape[-3:])` gives one sequence a turn.
    """
    if split not in ("train", "test"):
        raise ValueError(f'smallNORB is ordered by "train" or "test". Received: {split=}')
    whole = "train+validation" if split == "train" else split
    examples = _from_tfds("smallnorb", whole, _shape(size), None, files, data_dir, NORB_AXES)
    images = examples["image"][np.lexsort([examples[axis] for axis in reversed(NORB_AXES)])]
    return images.reshape(*(len(set(examples[axis])) for axis in NORB_AXES), *images.shape[1:])


def _shape(size: int | tuple[int, int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind != "i" or sides.min() < 2:
        raise ValueError(f"`size` must be one or two integers of at least 2. Received: {size=}")
    return int(sides.flat[0]), int(sides.flat[-1])


def _check_fits(count: int, shape: tuple[int, ...]) -> None:
    if count * np.prod(shape, dtype=float) > MOST_BYTES:
        raise ValueError(
            f"`load` holds {MOST_BYTES >> 30} GiB at most: lower `count` or `size`, or stream a "
            f"Dataset through `transformed_pairs`. Received: {count} images of shape {shape}"
        )


def _resized(image: np.ndarray, shape: tuple[int, int] | None) -> np.ndarray:
    if image.shape[2:] == (1,):
        image = image[..., 0]
    if shape is None or image.shape[:2] == shape:
        return image
    return np.asarray(Image.fromarray(image).resize(shape[::-1], Image.Resampling.BICUBIC))


def _from_tfds(
    name: str,
    split: str,
    shape: tuple[int, int] | None,
    count: int | None,
    files: str | Path | None,
    data_dir: str | Path | None,
    labels: tuple[str, ...] = (),
) -> dict[str, Any]:
    from keras_gae.data import catalogue

    builder = catalogue.prepared(name, files, data_dir)
    stored = builder.info.features["image"].shape
    if shape is None and None in stored[:2]:
        raise ValueError(f"The images of {name} differ in size: pass `size`. Received: size=None")
    examples = catalogue.read(builder, split, ("image", *labels)).take(count or -1)
    _check_fits(len(examples), (*(shape or stored[:2]), stored[2] or 3))
    columns: dict[str, Any] = {key: [] for key in ("image", *labels)}
    for batch in examples.batch(1 if None in stored else 256).as_numpy_iterator():
        batch["image"] = [_resized(image, shape) for image in batch["image"]]
        for key, column in columns.items():
            column.extend(batch[key])
    return {key: np.array(column) for key, column in columns.items()}
