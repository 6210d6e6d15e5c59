"""A TIFF's frames as they are stored, and written back with its axes, scale and metadata."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from keras_gae.data.files import tiff
from keras_gae.data.files.conforming import reading, upright
from keras_gae.data.files.stored import Frame

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8")
MOST_BYTES = 2**32 - 2**28  # Of pixels in a classic TIFF, which leaves room for its tags.
AS_THEY_ARE = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.SEPARATED,
)


class Storage(NamedTuple):
    """How to make a stored moment of pixels whose channels are all its planes."""

    axes: str
    planes: tuple[int, ...]  # The lengths of the axes other than Y and X.
    time: str
    length: int
    dtype: np.dtype
    samples: int  # In each pixel of a page.
    options: dict[str, Any]


def read(source: Path) -> Iterator[Frame]:
    with reading(source, *tiff.ERRORS):
        frame = None
        for index, moment in enumerate(tiff.moments(source)):
            total = moment.length if moment.time else len(moment.page.parent.pages)
            pixels, storage = _unpacked(moment)
            is_layered = pixels.ndim == 3 and pixels.shape[2] != _colours_and_alpha(storage.options)
            yield (frame := Frame(f"{source.name}[{index}]", pixels, total, storage, is_layered))
        if frame is None:
            raise ValueError("it holds no images")


def write(source: Path, draft: Path, frames: Iterator[Frame]) -> None:
    first = next(frames)
    with tifffile.TiffFile(source) as file:
        pages_each = first.pixels[0, 0].size // first.storage.samples
        # Loose pages stay loose: described one by one, they would not be read as a stack.
        described = bool(file.is_shaped or first.storage.time or len(file.pages) <= pages_each)
        ome = described and file.is_ome
        imagej = described and file.is_imagej and not ome
        metadata = (file.imagej_metadata or {}) if imagej else _ome(file) if ome else _shaped(file)
        count = max(first.storage.length, len(file.pages) // pages_each)
    is_big = count * first.pixels.nbytes > MOST_BYTES
    # ImageJ reads no BigTIFF. Its large stacks have one page, followed by all the pixels.
    large = {"truncate": True, "compression": None} if is_big and imagej else {}
    with tifffile.TiffWriter(draft, bigtiff=is_big and not imagej, imagej=imagej, ome=ome) as copy:
        for head in itertools.chain([first], frames):
            how = head.storage
            stack = itertools.chain([head], itertools.islice(frames, how.length - 1))
            pages = (page for frame in stack for page in _pages(frame.pixels, how))
            shape = (how.length,) * len(how.time) + _packed(head.pixels, how).shape
            axes = how.time + how.axes
            axes = axes.replace("I", "Z") if imagej else axes
            copy.write(
                pages,
                shape=shape,
                dtype=how.dtype,
                metadata=metadata | {"axes": axes} if described else None,
                **how.options | large,
            )


def _unpacked(moment: tiff.Moment) -> tuple[np.ndarray, Storage]:
    pixels, axes, page = moment[:3]
    if not (pixels.dtype.kind in "bui" or (pixels.dtype.kind == "f" and np.isfinite(pixels).all())):
        raise ValueError("its pixels must be real and finite numbers")
    orientation = page.tags.valueof(tiff.ORIENTATION, 1)
    samples, options = page.samplesperpixel, _options(page, is_turned=orientation > 4)
    if page.parent.is_imagej and page.colormap is not None:
        options["colormap"] = page.colormap  # It only displays them: the numbers are intensities.
    elif page.photometric not in AS_THEY_ARE:
        pixels = np.moveaxis(pixels, axes.index("S"), -1) if "S" in axes else pixels[..., None]
        pixels, axes = tiff.colours(pixels, page).round().astype("u1"), axes.replace("S", "") + "S"
        samples = pixels.shape[-1]
        options |= {"photometric": "rgb", "planarconfig": "contig", "extrasamples": None}
    elif page.bitspersample in (2, 4):
        pixels = pixels * (255 // (2**page.bitspersample - 1))
    planes = np.moveaxis(pixels, (axes.index("Y"), axes.index("X")), (0, 1))
    before_samples = axes[:-1] if options["planarconfig"] == "contig" else axes
    if not before_samples.endswith("YX") or pixels.size < page.size:
        axes, samples = axes.replace("Y", "").replace("X", "") + "YX", 1  # Pages become planes.
        options |= {"photometric": "minisblack", "planarconfig": None, "extrasamples": None}
    storage = Storage(axes, planes.shape[2:], *moment[3:], pixels.dtype, samples, options)
    image = planes.reshape(*planes.shape[:2], -1) if planes.ndim > 2 else planes
    return upright(image * np.uint8(255) if image.dtype == bool else image, orientation), storage


def _colours_and_alpha(options: dict[str, Any]) -> int:
    is_colour = options["photometric"] in ("rgb", PHOTOMETRIC.RGB)
    return 1 + 2 * is_colour + any((options["extrasamples"] or ())[:1])


def _packed(pixels: np.ndarray, how: Storage) -> np.ndarray:
    planes = pixels.reshape(*pixels.shape[:2], *how.planes)
    planes = planes > 127 if how.dtype == bool else planes
    return np.moveaxis(planes, (0, 1), (how.axes.index("Y"), how.axes.index("X")))


def _pages(pixels: np.ndarray, how: Storage) -> np.ndarray:
    return _packed(pixels, how).reshape(-1, pixels.shape[0] * pixels.shape[1] * how.samples)


def _options(page: tifffile.TiffPage, is_turned: bool) -> dict[str, Any]:
    """For `TiffWriter.write`. Any compression becomes Deflate, which loses nothing."""
    layout = "contig" if page.planarconfig == tifffile.PLANARCONFIG.CONTIG else "separate"
    return {
        "photometric": page.photometric,
        "planarconfig": layout if page.samplesperpixel > 1 else None,
        "extrasamples": page.extrasamples or None,
        "compression": None if page.compression == COMPRESSION.NONE else "zlib",
        "resolution": page.resolution[:: -1 if is_turned else 1],
        "resolutionunit": page.resolutionunit,
        "iccprofile": page.iccprofile,
    }


def _shaped(file: tifffile.TiffFile) -> dict[str, Any]:
    described = (file.shaped_metadata or [{}])[0]
    return {key: value for key, value in described.items() if key not in ("shape", "truncated")}


def _ome(file: tifffile.TiffFile) -> dict[str, Any]:
    """The scales and the channels' names. The rest of the XML points into the source."""
    pixels = ElementTree.fromstring(file.ome_metadata or "").find(".//{*}Pixels")
    if pixels is None:
        return {}
    kept = {k: v for k, v in pixels.items() if k.startswith(("PhysicalSize", "TimeIncrement"))}
    names = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    return kept | ({"Channel": {"Name": names}} if names and all(names) else {})
