"""Reading any source as images or as pairs, one at a time."""

import itertools
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_gae.data.files import arrays, containers, folders, stills, table
from keras_gae.data.files.conforming import Shape, conform, reading

Named = tuple[str, np.ndarray]

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class _Fields(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    names: tuple[str, str]
    values: dict[str, float]


class Pair(_Fields):
    """Two images of one shape, where they came from, and their values by name, if any.

    `group` is the label that a list gives to a pair and its partners. It is no part of the tuple.
    """

    group: str | float | None = None


def read_image(path: str | os.PathLike, shape: Shape = None) -> np.ndarray:
    """Read one image, upright, as float32 on the scale 0 to 255.

    Args:
        path: An image file, or an .npy file. Of several frames, the first is read.
        shape: `(height, width)` for grey, or `(height, width, channels)`, such as
            `model.image_shape`. The image is cropped about its centre to that aspect, and resized.
            By default, or where `shape` has `None`, it keeps its size and any colour.

    Example:
        >>> import matplotlib.cbook
        >>> photograph = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
        >>> read_image(photograph).shape, read_image(photograph, (32, 32)).shape
        ((600, 512, 3), (32, 32))
    """
    return conform([next(frames(Path(path)))[1]], shape)[0]


def read_pairs(
    source: str | os.PathLike | Sequence[str | os.PathLike], shape: Shape = None
) -> Iterator[Pair]:
    """Read the pairs of a source in order, holding only one in memory.

    Args:
        source: A folder of images, a video, a TIFF stack, an .npy or .npz file or a list of image
            paths, whose pairs are each frame and the next; or a list of pairs, as a CSV file or as
            an .npz file with the arrays `x`, `y` and perhaps `values` and `groups`.
        shape: As for `read_image`. By default a pair has the resolution of its first image, and
            all of a sequence has that of its first frame.

    Yields:
        Named tuples `(x, y, names, values)`. `values` is a dict, empty for an unlabelled pair.
        The attribute `group` is the pair's group in a list, or else `None`.

    Example:
        >>> import matplotlib.cbook
        >>> photograph = matplotlib.cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
        >>> [pair.y.shape for pair in read_pairs([photograph] * 3, (32, 32))]
        [(32, 32), (32, 32)]
    """
    if not isinstance(source, str | os.PathLike):
        return _neighbours(((str(p), _only_image(Path(p))) for p in source), shape, source)
    path = Path(source)
    return _listed(path, shape) if lists_pairs(path) else _neighbours(frames(path), shape, path)


def _only_image(path: Path) -> np.ndarray:
    """Of a picture, the first frame. A folder, a video or an array must hold no more than one."""
    found = frames(path)
    _, image = next(found)
    if next(found, None):
        if path.suffix.lower() not in folders.SUFFIXES:
            raise ValueError(
                "Several paths must be one image each. Give a sequence by itself, or pairs as a "
                "CSV list or as the arrays x and y of an .npz file. "
                f"Received: {path}, which holds several"
            )
        warnings.warn(
            f"Of each stack or animation in {path.parent}, only the first frame is read. "
            "Give such a file by itself to read them all.",
            stacklevel=1,
        )
    return conform([image], None)[0]


def lists_pairs(path: Path) -> bool:
    """Whether the source is a list of pairs, and not a sequence of frames."""
    return path.is_file() and (path.suffix.lower() in table.SUFFIXES or arrays.holds_pairs(path))


def frames(path: Path) -> Iterator[Named]:
    """Each image of a source with its name, at its own size. There is at least one."""
    if path.is_dir():
        for name in folders.image_names(path):
            yield name, _only_image(path / name)
    elif lists_pairs(path):
        for pair in _listed(path, None):
            yield from zip(pair.names, (pair.x, pair.y), strict=True)
    else:
        index = -1
        for index, image in enumerate(_decoded(path)):
            yield f"{path.name}[{index}]", image
        if index < 0:
            with reading(path):
                raise ValueError("it holds no images")


def _decoded(path: Path) -> Iterator[np.ndarray]:
    """The frames of one file. The large decoders are imported when they are first needed."""
    if path.suffix.lower() in arrays.SUFFIXES:
        return arrays.frames(path)
    if path.suffix.lower() in containers.SUFFIXES:
        from keras_gae.data.files import video

        return video.frames(path)
    if not is_tiff(path):
        return stills.pages(path)
    from keras_gae.data.files import tiff

    return tiff.frames(path)


def is_tiff(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        return file.read(4) in TIFF_SIGNATURES


def _listed(path: Path, shape: Shape) -> Iterator[Pair]:
    def pair(images: Sequence[np.ndarray], names: Any, values: Any, group: Any) -> Pair:
        x, y = conform(images, shape)
        listed = Pair(x, y, names, values)
        listed.group = group
        return listed

    if path.suffix.lower() in table.SUFFIXES:
        for row in table.rows(path):
            yield pair([_only_image(one) for one in row.paths], row.names, row.values, row.group)
        return
    labels = arrays.pair_labels(path)
    images = zip(arrays.frames(path, "x"), arrays.frames(path, "y"), strict=True)
    for index, (both, label) in enumerate(zip(images, labels, strict=True)):
        yield pair(both, (f"x[{index}]", f"y[{index}]"), *label)


def _neighbours(named: Iterator[Named], shape: Shape, source: object) -> Iterator[Pair]:
    short_side, ready = None, None
    for (first, x), (second, y) in itertools.pairwise(named):
        short_side, alike = short_side or min(x.shape[:2]), x.shape == y.shape
        if alike and ready is not None:  # Among frames of one size, each is resized only once.
            x, y = ready, conform([y], shape, short_side)[0]
        else:
            x, y = conform([x, y], shape, short_side)
        ready = y if alike else None
        yield Pair(x, y.copy(), (first, second), {})  # The caller may change it in place.
    if short_side is None:
        raise ValueError(f"A pair needs two images, and this source has fewer. Received: {source}")
