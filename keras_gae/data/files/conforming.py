"""What all readers share: one scale, one size limit, and resizing that keeps the aspect."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

Shape = Sequence[int | None] | None

MOST_PIXELS = 8192 * 8192
MOST_CHANNELS = 4  # A longer last axis is an image's width.
# Neither a black nor a white drawing on a clear background vanishes against it.
BACKGROUND = 127.5


@contextmanager
def reading(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """Name `path` in whatever goes wrong while it is read."""
    if not path.exists():
        raise FileNotFoundError(f"No such file or folder. Received: {path}")
    errors = (OSError, EOFError, ValueError, *errors)
    try:
        yield
    except errors as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise ValueError(f"Cannot read the file: {cause}. Received: {path}") from error


def check_size(height: int, width: int) -> None:
    """Refuse an image from its header, before any memory is spent on it."""
    if not 0 < height * width <= MOST_PIXELS:
        raise ValueError(f"an image may have 1 to {MOST_PIXELS:,} pixels, not {width}×{height}")


def to_float(pixels: np.ndarray) -> np.ndarray:
    """float32, on the 8-bit scale but unrounded: cameras often fill only 10 or 12 of 16 bits."""
    image = pixels.astype("float32")
    if pixels.dtype.kind == "u" and pixels.dtype.itemsize == 2:
        image /= 257
    elif pixels.dtype.kind == "f" and not np.isfinite(image).all():
        raise ValueError("it holds NaN or infinite pixels")
    return image


def opaque(image: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """`image` laid over the background. `alpha` is from 0 to 255."""
    return BACKGROUND + (image - BACKGROUND) * (alpha / 255)


def upright(image: np.ndarray, orientation: int) -> np.ndarray:
    """`image` as it is to be shown, by the number that EXIF and TIFF store with it."""
    down, right = (-1 if orientation in back else 1 for back in ((3, 4, 6, 7), (2, 3, 7, 8)))
    image = image[::down, ::right]
    return np.ascontiguousarray(image.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else image)


def resize(image: np.ndarray, size: Sequence[int], extent: Sequence[float]) -> np.ndarray:
    """Resample the central `extent` of `image` to `size`, antialiased. Both are (height, width)."""
    if tuple(size) == tuple(extent) == image.shape[:2]:
        return image
    if image.ndim == 3:
        return np.stack([resize(plane, size, extent) for plane in np.moveaxis(image, 2, 0)], 2)
    height, width = image.shape
    top, left = max(height - extent[0], 0) / 2, max(width - extent[1], 0) / 2
    box = (left, top, width - left, height - top)
    resized = Image.fromarray(image).resize((size[1], size[0]), Image.Resampling.BICUBIC, box)
    return np.asarray(resized).clip(image.min(), image.max())  # Cubics overshoot at sharp edges.


def conform(
    images: Sequence[np.ndarray], shape: Shape, short_side: int | None = None
) -> list[np.ndarray]:
    """Bring views of one scene to one shape, never stretching them.

    Their shorter sides are taken to span the same distance; what only some of them show is cropped.
    Where `shape` gives no size, that distance is `short_side` pixels, or the first image's.
    """
    size, channels = _size_and_channels(shape)
    if channels == (None,):
        channels = (3,) if all(image.shape[2:] == (3,) for image in images) else ()
    common = [min(one.shape[axis] / min(one.shape[:2]) for one in images) for axis in (0, 1)]
    if size is None:
        step = 1 / (short_side or min(images[0].shape[:2]))
        size = [int(side / step + 1e-6) for side in common]
    else:
        step = min(common[0] / size[0], common[1] / size[1])
    conformed = []
    for image in images:
        if image.shape[2:] == (3,) and channels != (3,):
            # Not a matrix product, whose rounding may vary across a blank image.
            image = 0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2]
        extent = [round(side * step * min(image.shape[:2]), 6) for side in size]
        image = np.atleast_3d(resize(image, size, extent))
        if channels == (3,) and image.shape[2] == 1:
            image = image.repeat(3, axis=2)
        conformed.append(image.reshape(*size, *channels))
    return conformed


def _size_and_channels(shape: Shape) -> tuple[Any, tuple]:
    shape = (None, None, None) if shape is None else tuple(shape)
    is_sized = len(shape) > 1 and all(side is not None and side > 0 for side in shape[:2])
    if not (is_sized or shape[:2] == (None, None)) or shape[2:] not in ((), (1,), (3,), (None,)):
        raise ValueError(
            f"Files are read as (height, width) or (height, width, 1 or 3). Received: {shape=}"
        )
    return shape[:2] if is_sized else None, shape[2:]
