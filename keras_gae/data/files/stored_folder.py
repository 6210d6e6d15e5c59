"""A folder's pictures as they are stored, and written back under their names, in their formats."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.ImageFile import ImageFile

from keras_gae.data.files import folders, stills, stored_tiff
from keras_gae.data.files.conforming import check_size, reading, upright
from keras_gae.data.files.readers import is_tiff
from keras_gae.data.files.stored import Frame, overlapped

Save = Callable[[Path, np.ndarray], object]

OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"compress_level": 1},
    "JPEG": {"quality": 95, "subsampling": "4:4:4"},
    "AVIF": {"quality": 95, "subsampling": "4:4:4", "speed": 8},
    "WEBP": {"lossless": True, "exact": True, "method": 1, "quality": 0},
}
SEVERAL = "it holds several frames, and a folder's pictures must have one each"


def read(source: Path) -> Iterator[Frame]:
    names = folders.image_names(source)
    for name in names:
        yield read_one(source / name)._replace(name=name, total=len(names))


def read_one(path: Path) -> Frame:
    if is_tiff(path):
        return _tiff(path)
    pixels, save = _picture(path)
    return Frame(path.name, pixels, 1, save)


def write(source: Path, draft: Path, frames: Iterator[Frame]) -> None:
    draft.mkdir()
    deque(overlapped(lambda frame: frame.storage(draft / frame.name, frame.pixels), frames), 0)


def _tiff(path: Path) -> Frame:
    frames = stored_tiff.read(path)
    frame = next(frames)
    if next(frames, None):
        with reading(path):
            raise ValueError(SEVERAL)

    def save(draft: Path, pixels: np.ndarray) -> None:
        stored_tiff.write(path, draft, iter([frame._replace(pixels=pixels)]))

    return frame._replace(storage=save)


def _picture(path: Path) -> tuple[np.ndarray, Save]:
    with reading(path, RuntimeError, *stills.ERRORS), stills.opened(path) as picture:
        check_size(picture.height, picture.width)
        if stills.page_count(picture) > 1:
            raise ValueError(SEVERAL)
        return _deep(picture, path) or _through_pillow(picture)


def _through_pillow(picture: ImageFile) -> tuple[np.ndarray, Save]:
    shown = ImageOps.exif_transpose(picture)  # It takes the orientation out of the metadata.
    kind = "JPEG" if picture.format == "MPO" else str(picture.format)
    options = OPTIONS.get(kind, {}) | {
        key: shown.info[key] for key in ("exif", "icc_profile", "xmp", "dpi") if key in shown.info
    }
    # Neither a palette's numbers nor single bits can be interpolated.
    mode = {"1": "L", "P": "RGB", "I": "I;16"}.get(shown.mode, shown.mode)
    if shown.has_transparency_data and mode in ("L", "RGB"):
        mode += "A"
    is_binary = shown.mode == "1"

    def save(draft: Path, pixels: np.ndarray) -> None:
        changed = Image.frombytes(mode, pixels.shape[1::-1], pixels.tobytes())
        if is_binary and mode == "L":
            changed = changed.convert("1", dither=Image.Dither.NONE)
        changed.save(draft, kind, **options)

    return np.asarray(shown.convert(mode)), save


def _deep(picture: ImageFile, path: Path) -> tuple[np.ndarray, Save] | None:
    """Those that may be of 16 bits in several channels, of which Pillow would keep 8."""
    tile: Any = picture.tile[0] if picture.tile else None
    if picture.format == "PNG" and ";16" in stills.raw_mode(picture):
        pixels = imagecodecs.png_decode(path.read_bytes())
        encode: Any = partial(imagecodecs.png_encode, level=1)
    elif picture.format == "JPEG2000":
        pixels = imagecodecs.jpeg2k_decode(path.read_bytes())
        wrapping = "j2k" if path.suffix.lower() == ".j2k" else "jp2"
        encode = partial(imagecodecs.jpeg2k_encode, codecformat=wrapping, reversible=True)
    elif tile and tile.codec_name == "ppm" and picture.mode == "RGB" and tile.args[-1] > 255:
        shape = (picture.height, picture.width, 3)
        pixels = np.fromfile(path, ">u2", np.prod(shape), offset=tile.offset).reshape(shape)
        pixels, encode = pixels.astype("uint16"), partial(_deep_ppm, white=tile.args[-1])
    else:
        return None
    pixels = upright(pixels, picture.getexif().get(ExifTags.Base.Orientation, 1))
    return pixels, lambda draft, changed: draft.write_bytes(encode(np.ascontiguousarray(changed)))


def _deep_ppm(pixels: np.ndarray, white: int) -> bytes:
    header = f"P6\n{pixels.shape[1]} {pixels.shape[0]}\n{white}\n"
    return header.encode() + np.minimum(pixels, white).astype(">u2").tobytes()
