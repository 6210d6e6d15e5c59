"""TIFF files, through tifffile: by the axes that ImageJ, OME and other metadata give them."""

import math
import struct
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from keras_gae.data.files.conforming import (
    MOST_CHANNELS,
    MOST_PIXELS,
    check_size,
    opaque,
    reading,
    to_float,
    upright,
)

# tifffile's names for the kinds of metadata that give a file axes.
WITH_AXES = {"shaped", "imagej", "ome", "lsm", "stk", "mmstack", "fluoview", "sis", "scanimage"}
# What tifffile and its codecs raise on damaged files.
ERRORS = (RuntimeError, LookupError, TypeError, ArithmeticError, struct.error, zlib.error)
COLOUR_SPACES: dict[int, str] = {
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.YCBCR: "YCbCr",
    PHOTOMETRIC.CIELAB: "LAB",
}
JPEG = (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
ORIENTATION = 274


class Moment(NamedTuple):
    """One frame as it is stored, with all its channels and depths."""

    pixels: np.ndarray
    axes: str
    page: tifffile.TiffPage  # Says what the pixels mean.
    time: str = ""  # The axis along which its stack has such frames, if any,
    length: int = 1  # and how many.


def frames(path: Path) -> Iterator[np.ndarray]:
    """Each moment as one image."""
    with reading(path, *ERRORS):
        for moment in moments(path):
            yield _image(moment.pixels, moment.axes, moment.page)


def moments(path: Path) -> Iterator[Moment]:
    """Those of the stacks, or else one for each page. Thumbnails and masks are no frames."""
    with tifffile.TiffFile(path) as file:
        _check_whole(file)
        if stacks := _stacks(file):
            for stack in stacks:
                yield from _moments(stack, file, path)
            return
        for page in (one.aspage() for one in file.pages):
            if _is_frame(page):
                _check_size(page.shape, page.axes)
                yield Moment(_decode(page), page.axes, page)


def _check_whole(file: tifffile.TiffFile) -> None:
    """tifffile only logs that the last page that it found points to a further one."""
    last_link = file.pages.next_page_offset
    file.filehandle.seek(last_link or 0)
    is_open = file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)
    if is_open and not file.is_scanimage:  # ScanImage never closes the chain.
        raise ValueError(f"it is damaged or cut short after {len(file.pages)} pages")


def _stacks(file: tifffile.TiffFile) -> list[tifffile.TiffPageSeries]:
    """The arrays that the metadata describes, or none if the pages speak for themselves."""
    # One page of a set of OME files is read without opening all the others.
    if not file.flags & WITH_AXES or (file.is_ome and len(file.pages) == 1):
        return []
    if file.series[0].kind == "generic":  # The metadata does not fit the pages.
        if (promised := (file.imagej_metadata or {}).get("images", 1)) > len(file.pages):
            raise ValueError(f"it is cut short of the {promised} images that it declares")
        return []
    described = sum(len(level) for stack in file.series for level in stack.levels)
    if any(_is_frame(page.aspage()) for page in file.pages[described:]):
        raise ValueError(f"its metadata describes only {described} of {len(file.pages)} pages")
    stacks = [stack for stack in file.series if _is_frame(stack.keyframe)]
    # Those that tifffile itself appends follow each other. A microscope's are of other places.
    if len(stacks) > 1 and not file.is_shaped and any(len(stack) > 1 for stack in stacks):
        raise ValueError(f"it holds {len(stacks)} series; save each as a file of its own")
    return stacks


def _is_frame(page: tifffile.TiffPage) -> bool:
    return not (page.is_reduced or page.is_mask)


def _moments(stack: Any, file: tifffile.TiffFile, path: Path) -> Iterator[Moment]:
    """Each image along a stack's axis of time, reading only the pages that it needs."""
    first = stack.keyframe
    sizes = zip(stack.axes.upper(), stack.shape, strict=True)
    kept = [(axis, size) for axis, size in sizes if size > 1 or axis in "YX"]
    shape, axes = [size for _, size in kept], "".join(axis for axis, _ in kept)
    if not axes.count("Y") == axes.count("X") == 1:
        raise ValueError(f"its axes {axes} must have one Y and one X")
    time = _time_axis(shape, axes, path)
    along = "" if time is None else axes[time]
    if time is None:
        time, shape, axes = 0, [1, *shape], f"T{axes}"
    frame_shape, frame_axes = shape[:time] + shape[time + 1 :], axes[:time] + axes[time + 1 :]
    _check_size(frame_shape, frame_axes)
    if math.prod(shape[time + 1 :]) % first.size:  # A page holds several moments.
        _check_size(shape, axes)
        for pixels in np.moveaxis(stack.asarray().reshape(shape), time, 0):
            yield Moment(pixels, frame_axes, first, along, shape[time])
        return
    numbers = np.arange(stack.size // first.size).reshape(math.prod(shape[:time]), shape[time], -1)
    own = [moment for moment in numbers.swapaxes(0, 1) if not _is_elsewhere(moment, stack, file)]
    for moment in own:
        if stack.is_truncated:  # Only the first image has a page; the others follow its pixels.
            dtype = file.byteorder + first.dtype.char
            starts = first.dataoffsets[0] + moment.ravel() * first.nbytes
            planes = [file.filehandle.read_array(dtype, first.size, int(at)) for at in starts]
        else:
            pages = [stack[int(number)] for number in moment.flat]
            if any(page is None for page in pages):
                raise ValueError("some of the images that its metadata declares are missing")
            planes = [_decode(page) for page in pages]
        yield Moment(np.reshape(planes, frame_shape), frame_axes, first, along, len(own))


def _is_elsewhere(moment: np.ndarray, stack: Any, file: tifffile.TiffFile) -> bool:
    """Whether these pages are in another file of an OME set, and are read from that."""
    pages = (stack[int(number)] for number in moment.flat)
    return stack.is_multifile and all(one is not None and one.parent is not file for one in pages)


def _time_axis(shape: list[int], axes: str, path: Path) -> int | None:
    """T, or else the one axis that could be time. Channels and depth are averaged."""
    others = [i for i, axis in enumerate(axes) if axis not in "YXS"]
    # A stack is often labelled as channels by mistake, but few images have many.
    possible = [i for i in others if axes[i] != "C"]
    possible = possible or [i for i in others if shape[i] > MOST_CHANNELS]
    if not possible:
        return None
    time = axes.index("T") if "T" in axes else possible[0]
    rest = "".join(axes[i] for i in others if i != time)
    if rest.strip("CZ"):
        raise ValueError(
            f"several of its axes {axes}, of lengths {shape}, could be time; save one sequence, "
            'as in tifffile.imwrite(path, frames, metadata={"axes": "TYX"})'
        )
    if rest or axes[time] == "C":
        merged = f", and {' and '.join(rest)} merged into one image" if rest else ""
        warnings.warn(
            f"Of the axes {axes} of {path}, {axes[time]} is taken as time{merged}.", stacklevel=1
        )
    return time


def _check_size(shape: Any, axes: str) -> None:
    check_size(shape[axes.index("Y")], shape[axes.index("X")])
    if math.prod(shape) > MOST_CHANNELS * MOST_PIXELS:
        raise ValueError(f"its axes {axes}, of lengths {shape}, are too large to be read at once")


def _decode(page: Any) -> np.ndarray:
    """A page's pixels. tifffile would fill in those that lie beyond the end of the file."""
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if not page.is_contiguous and max(ends) > page.parent.filehandle.size:
        raise ValueError("it is cut short")
    return page.asarray()


def _image(pixels: np.ndarray, axes: str, page: tifffile.TiffPage) -> np.ndarray:
    """One moment, grey or RGB and upright. Three channels are colour; other axes are averaged."""
    if "S" not in axes:
        pixels, axes = pixels[..., None], f"{axes}S"
    pixels = np.moveaxis(pixels, [axes.index(axis) for axis in "YXS"], (-3, -2, -1))
    image = colours(pixels, page)
    layers = [axis for axis in axes if axis not in "YXS"]
    if "C" in layers and image.shape[-1] == 1:
        image = image.swapaxes(layers.index("C"), -1)
    if layers:
        image = image.mean(axis=tuple(range(len(layers))))
    if image.shape[2] != 3:
        image = image.mean(axis=2)
    return upright(image, page.tags.valueof(ORIENTATION, 1))


def colours(samples: np.ndarray, page: tifffile.TiffPage) -> np.ndarray:
    """Stored samples, which are the last axis, as opaque intensities."""
    kind, extras = page.photometric, page.extrasamples
    if samples.dtype.kind not in "buif":
        raise ValueError(f"it must hold real numbers, not {samples.dtype}")
    values = to_float(samples)
    if page.bitspersample in (1, 2, 4):
        values *= 255 / (2**page.bitspersample - 1)
    own = samples.shape[-1] - len(extras)
    if kind == PHOTOMETRIC.PALETTE:
        palette = np.asarray(page.colormap).T
        palette = (palette >> 8 if palette.max() > 255 else palette).astype("float32")
        image = palette[samples[..., 0].astype(int)]
    elif kind in COLOUR_SPACES and not (kind == PHOTOMETRIC.YCBCR and page.compression in JPEG):
        stored = values[..., :own].round().astype(int).astype("uint8")
        size = (samples.shape[-2], math.prod(samples.shape[:-2]))
        rgb = Image.frombytes(COLOUR_SPACES[kind], size, stored.tobytes()).convert("RGB")
        image = np.asarray(rgb, "float32").reshape(*samples.shape[:-1], 3)
    elif kind == PHOTOMETRIC.MINISWHITE:
        image = 255 - values[..., :own]
    elif kind == PHOTOMETRIC.MINISBLACK and not any(extras):
        return values  # Further samples that are not alpha are channels.
    else:
        image = values[..., :own]
    if not any(extras[:1]):
        return image
    alpha = values[..., own : own + 1] * (255 if samples.dtype.kind == "f" else 1)
    if extras[0] == EXTRASAMPLE.ASSOCALPHA:  # The colours are multiplied by it already.
        return image + opaque(np.zeros_like(image), alpha)
    return opaque(image, alpha)
