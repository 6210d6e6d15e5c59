"""Image files other than TIFF, through Pillow."""

import struct
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from keras_gae.data.files.conforming import (
    BACKGROUND,
    MOST_PIXELS,
    check_size,
    opaque,
    reading,
    to_float,
)

# Not all that Pillow knows: it opens some formats, such as EPS, by running a program.
FORMATS = ("PNG", "JPEG", "BMP", "GIF", "WEBP", "PPM", "AVIF", "JPEG2000")
# What its parsers raise on damaged files.
ERRORS = (SyntaxError, TypeError, IndexError, KeyError, struct.error)


def pages(path: Path) -> Iterator[np.ndarray]:
    """The image in a file, or each frame of an animation."""
    with reading(path, *ERRORS), opened(path) as picture:
        yield page_pixels(picture, path)
        for page in range(1, page_count(picture)):
            picture.seek(page)
            yield page_pixels(picture, path)


def page_count(picture: ImageFile) -> int:
    """A phone's JPEG may carry previews and depth maps, which are no frames."""
    return 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)


def opened(path: Path) -> ImageFile:
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"an image may have at most {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise ValueError("it is damaged, or not a supported kind of image") from error


def page_pixels(picture: ImageFile, path: Path) -> np.ndarray:
    """The current page, upright and opaque."""
    check_size(picture.height, picture.width)
    layout = raw_mode(picture)
    clear_colour = picture.info.get("transparency") if picture.mode != "P" else None
    upright = ImageOps.exif_transpose(picture)
    if upright.mode not in ("L", "LA", "RGB", "RGBA", "F", "I") and ";" not in upright.mode:
        plain = "L" if upright.mode == "1" else "RGB"
        has_alpha = upright.has_transparency_data and clear_colour is None
        upright = upright.convert("RGBA" if has_alpha else plain)
    pixels = np.asarray(upright)
    if layout in ("RGB;16B", "RGBA;16B"):
        pixels = pixels.astype("uint16") << 8 | _low_bytes(path, picture.tell())
    elif picture.format == "PPM" and picture.mode == "I":
        pixels = pixels.astype("uint16")
    image = to_float(pixels)
    if clear_colour is not None:
        if top := {"L;2": 3, "L;4": 15}.get(layout):
            # Pillow stretches such pixels to 8 bits, but the colour that means clear only from 13.
            clear_colour = (clear_colour & top) * 255 // top
        image[(np.atleast_3d(pixels) == clear_colour).all(axis=2)] = BACKGROUND
    if upright.mode in ("LA", "RGBA"):
        image = opaque(image[..., :-1], image[..., -1:])
    return image[..., 0] if upright.mode == "LA" else image


def raw_mode(picture: ImageFile) -> str:
    """How the file stores its pixels, as Pillow's "raw mode". Known only before loading."""
    arguments = picture.tile[0].args if picture.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _low_bytes(path: Path, page: int) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    with Image.open(path, formats=FORMATS) as picture:
        picture.seek(page)
        swapped = raw_mode(picture).replace(";16B", ";16L")
        picture.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if type(tile.args) is tuple else swapped)
            for tile in picture.tile
        ]
        return np.asarray(ImageOps.exif_transpose(picture))
