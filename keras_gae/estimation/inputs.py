"""From what people hold (arrays, paths, Pillow images, lists of these) to two batches."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from keras_gae._internal import images
from keras_gae.data import read_image
from keras_gae.data.files import stills
from keras_gae.data.files.conforming import MOST_CHANNELS, conform

SMALLEST_SIDE = 8
Picture = str | os.PathLike | Image.Image


def as_pairs(
    x: Any, y: Any, image_shape: Any, y_shape: Any = None, one_size: bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Two checked batches of one length. A single image is paired with each of the other's.

    Pictures are cropped and resized to the shape, as `data.read_image` does. Arrays are not.
    """
    x, one_x = as_batch(x, image_shape, "x")
    y, one_y = as_batch(y, y_shape or image_shape, "y")
    x = np.broadcast_to(x, (len(y), *x.shape[1:])) if one_x else x
    y = np.broadcast_to(y, (len(x), *y.shape[1:])) if one_y else y
    images.check_counts(x=x, y=y)
    if one_size and None in image_shape and x.shape[1:3] != y.shape[1:3]:
        raise ValueError(
            f"x and y must have the same height and width. Received: {x.shape} and {y.shape}"
        )
    return x, y


def as_batch(held: Any, image_shape: Any, name: str) -> tuple[np.ndarray, bool]:
    """The batch, and whether it was given as a single image."""
    array = _as_array(held, image_shape, name)
    single = _is_single(array.shape, image_shape)
    batch = array[None] if single else array
    if None in image_shape:
        check_frames(batch.shape, name)
    else:
        images.check_shape(batch.shape, image_shape, name)
    return batch, single


def _as_array(held: Any, image_shape: Any, name: str) -> np.ndarray:
    if isinstance(held, Picture):
        held = _read(held, image_shape)
    elif isinstance(held, np.ndarray) and held.dtype.kind in "UO" and held.ndim == 1:
        held = list(held)  # A table's column of paths.
    if isinstance(held, list | tuple) and any(isinstance(one, Picture) for one in held):
        held = [_read(one, image_shape) if isinstance(one, Picture) else one for one in held]
        if len(sizes := {np.shape(one)[:2] for one in held}) > 1:
            raise ValueError(f"The images of `{name}` must have one size. Received: {sizes}")
        if len({np.shape(one) for one in held}) > 1:  # Some are grey, and some in colour.
            held = conform([images.as_array(one, name) for one in held], image_shape)
    if isinstance(held, list | tuple) and len(shapes := {np.shape(one) for one in held}) > 1:
        raise ValueError(f"The images of `{name}` must have one shape. Received: {shapes}")
    return images.as_pixels(held, name)


def _read(picture: Picture, image_shape: Any) -> np.ndarray:
    if not isinstance(picture, Image.Image):
        return read_image(picture, image_shape)
    path = Path(getattr(picture, "filename", ""))
    if getattr(picture, "tile", None) and path.is_file() and not picture.tell():
        return read_image(path, image_shape)  # Not loaded yet, which would cut colour to 8 bits.
    loaded: Any = picture.copy()
    loaded.tile = []
    return conform([stills.page_pixels(loaded, path)], image_shape)[0]


def _is_single(shape: images.Shape, image_shape: Any) -> bool:
    if None in image_shape:
        return len(shape) == 2 or (len(shape) == 3 and shape[2] <= MOST_CHANNELS)
    return images.fits(shape, image_shape) and not images.fits(shape[1:], image_shape)


def check_frames(shape: images.Shape, name: str) -> None:
    if len(shape) not in (3, 4) or min(shape[1:3]) < SMALLEST_SIDE or shape[3:] > (MOST_CHANNELS,):
        moved = len(shape) == 4 and shape[1] <= MOST_CHANNELS < shape[3]
        raise ValueError(
            f"`{name}` must hold images, (height, width) or (height, width, channels), with sides "
            f"of at least {SMALLEST_SIDE} pixels and at most {MOST_CHANNELS} channels."
            f"{images.CHANNELS_FIRST if moved else ''} Received: {shape=}"
        )
