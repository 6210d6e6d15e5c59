"""Image files, through Pillow."""

import os
import re
import struct
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from keras_gae.data.files.pixels import MOST_PIXELS, check_size, reading, to_float

# Not all that Pillow knows: it opens some formats, such as EPS, by running a program.
FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF", "JPEG2000")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".avif", ".jp2"),
)
# Neither a black nor a white drawing on a clear background vanishes against it.
BACKGROUND = 127.5
OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def folder_files(folder: Path) -> list[str]:
    """The names of a folder's images in natural order, where 2 precedes 10."""

    def natural(name: str) -> tuple[list, str]:
        parts = re.split(r"(\d+)", name.rpartition(".")[0].casefold())
        return [int(part) if index % 2 else part for index, part in enumerate(parts)], name

    names = [
        entry.name
        for entry in os.scandir(folder)
        if entry.name.lower().endswith(SUFFIXES) and entry.name[0] != "." and not entry.is_dir()
    ]
    if not names:
        raise ValueError(
            f"The folder holds no images ({' '.join(SUFFIXES)}); its subfolders are not searched. "
            f"Received: {folder}"
        )
    return sorted(names, key=natural)


def pages(path: Path) -> Iterator[np.ndarray]:
    """The image in a file, or each page of a stack or an animation."""
    # Pillow's parsers raise all of these on damaged files.
    errors = (SyntaxError, TypeError, IndexError, KeyError, struct.error)
    with reading(path, *errors), _open(path) as picture:
        yield _pixels(picture, path)
        # A phone's JPEG may carry previews and depth maps, which are no frames.
        for page in range(1, 1 if picture.format == "MPO" else getattr(picture, "n_frames", 1)):
            picture.seek(page)
            yield _pixels(picture, path)


def _open(path: Path) -> ImageFile:
    try:
        with warnings.catch_warnings(action="error", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(f"an image may have at most {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise ValueError("it is damaged, or not a supported kind of image") from error


def _pixels(picture: ImageFile, path: Path) -> np.ndarray:
    """The current page, upright and opaque."""
    check_size(picture.height, picture.width)
    layout = _layout(picture)
    clear_colour = picture.info.get("transparency") if picture.mode != "P" else None
    upright = ImageOps.exif_transpose(picture)
    if upright.mode not in ("L", "LA", "RGB", "RGBA", "F", "I") and ";" not in upright.mode:
        opaque = "L" if upright.mode == "1" else "RGB"
        has_alpha = upright.has_transparency_data and clear_colour is None
        upright = upright.convert("RGBA" if has_alpha else opaque)
    pixels = np.asarray(upright)
    if re.fullmatch("RGB[AX]?;16[BLN]", layout):
        pixels = pixels.astype("uint16") << 8 | _low_bytes(path, picture.tell())
    elif picture.format == "PPM" and picture.mode == "I":
        pixels = pixels.astype("uint16")
    image = to_float(pixels)
    if clear_colour is not None:
        # Pillow stretches 2-bit and 4-bit pixels to 8 bits, but not the colour that means clear.
        clear_colour = np.multiply(clear_colour, {"L;2": 85, "L;4": 17}.get(layout, 1))
        image[(np.atleast_3d(pixels) == clear_colour).all(axis=2)] = BACKGROUND
    if upright.mode in ("LA", "RGBA"):
        image = BACKGROUND + (image[..., :-1] - BACKGROUND) * (image[..., -1:] / 255)
    return image[..., 0] if upright.mode == "LA" else image


def _layout(picture: ImageFile) -> str:
    """How the file stores its pixels, as Pillow's "raw mode". Known only before loading."""
    arguments = picture.tile[0].args if picture.tile else ""
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _low_bytes(path: Path, page: int) -> np.ndarray:
    """Pillow keeps the high byte of 16-bit colour. Told the other byte order, it keeps the low."""
    with Image.open(path, formats=FORMATS) as picture:
        picture.seek(page)
        layout = _layout(picture)
        swapped = layout[:-1] + OTHER_BYTE_ORDER[layout[-1]]
        picture.tile = [
            tile._replace(args=(swapped, *tile.args[1:]) if type(tile.args) is tuple else swapped)
            for tile in picture.tile
        ]
        return np.asarray(ImageOps.exif_transpose(picture))
