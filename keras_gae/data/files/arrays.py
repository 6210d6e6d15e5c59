"""NumPy's .npy and .npz files, read one image at a time and never unpickled."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from keras_gae.data.files.conforming import MOST_CHANNELS, check_size, reading, to_float

SUFFIXES = (".npy", ".npz")
ERRORS = (zipfile.BadZipFile, zlib.error)


def holds_pairs(path: Path) -> bool:
    """Whether the file has images `x` and `y`. Elsewhere `y` often means class labels."""
    if path.suffix.lower() != ".npz" or not {"x", "y"} <= set(_names(path)):
        return False
    with _member(path, "y") as file:
        return len(_header(file)[0]) > 2


def frames(path: Path, name: str | None = None) -> Iterator[np.ndarray]:
    """The images of an `(n, height, width[, channels])` array, or the one image that it is."""
    with _member(path, name) as file:
        shape, by_columns, dtype = _header(file)
        is_one_image = len(shape) == 2 or (len(shape) == 3 and shape[2] <= MOST_CHANNELS)
        count, *image_shape = (1, *shape) if is_one_image else shape or (0,)
        if len(image_shape) < 2 or image_shape[2:] not in ([], [1], [3]):
            raise ValueError(f"it must be (n, height, width) or (n, height, width, 3), not {shape}")
        check_size(*image_shape[:2])
        if by_columns:  # Each image is spread over the whole file.
            check_size(count, math.prod(image_shape[:2]))
            whole = _take(file, dtype, shape[::-1]).T.reshape(count, *image_shape)
        for index in range(count):
            yield to_float(whole[index] if by_columns else _take(file, dtype, image_shape))


def pair_labels(path: Path) -> list[tuple[dict[str, float], float | None]]:
    """The values and the group of each pair of an .npz file: none where absent or NaN."""
    shapes, labels = {}, {}
    for name in sorted({"x", "y", "values", "groups"} & set(_names(path))):
        with _member(path, name) as file:
            shapes[name], by_columns, dtype = _header(file)
            if name not in ("x", "y"):
                numbers = _take(file, dtype, [math.prod(shapes[name])])
                labels[name] = numbers.reshape(shapes[name], order="F" if by_columns else "C")
    if len({shape[:1] for shape in shapes.values()}) > 1:
        raise ValueError(f"The arrays differ in length: {shapes}. Received: {path}")
    absent = np.full(shapes["x"][0], np.nan)
    values, groups = labels.get("values", absent), labels.get("groups", absent)
    if groups.ndim > 1:
        raise ValueError(
            f"`groups` must be one number a pair, not {groups.shape}. Received: {path}"
        )
    rows = values.reshape(len(values), math.prod(values.shape[1:])).astype(float)
    names = ["value"] if values.ndim == 1 else [f"value_{i + 1}" for i in range(rows.shape[1])]
    return [
        (
            dict(zip(names, row, strict=True)) if np.isfinite(row).all() else {},
            None if math.isnan(group) else group,
        )
        for row, group in zip(rows, groups.tolist(), strict=True)
    ]


def _names(path: Path) -> list[str]:
    with reading(path, *ERRORS), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


@contextmanager
def _member(path: Path, name: str | None) -> Iterator[IO[bytes]]:
    """Open the array `name` of an .npz file: by default, the one that holds its images."""
    zipped = path.suffix.lower() == ".npz"
    if zipped and name is None:
        names = _names(path)
        known = names if len(names) == 1 else [n for n in ("images", "frames", "x") if n in names]
        if not known:
            raise ValueError(
                "An .npz file must hold one array, or `images`, or the pairs `x` and `y`; "
                f"this one holds {names}. Received: {path}"
            )
        name = known[0]
    with reading(path, KeyError, *ERRORS), ExitStack() as stack:
        if zipped:
            yield stack.enter_context(
                stack.enter_context(zipfile.ZipFile(path)).open(f"{name}.npy")
            )
        else:
            yield stack.enter_context(path.open("rb"))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    is_first_version = npy.read_magic(file) == (1, 0)
    header = (npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0)(file)
    if header[2].kind not in "buif":
        raise ValueError(f"it must hold real numbers, not {header[2]}")
    return header


def _take(file: IO[bytes], dtype: np.dtype, shape: list[int] | tuple[int, ...]) -> np.ndarray:
    size = math.prod(shape) * dtype.itemsize
    content = file.read(size)
    if len(content) < size:
        raise ValueError("it is cut short")
    return np.frombuffer(content, dtype).reshape(shape)
