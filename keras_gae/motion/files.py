"""Aligning a folder, a TIFF stack or a video into another of its kind."""

import itertools
import os
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from keras_gae._internal import tables
from keras_gae._internal.atomic import replacing
from keras_gae._internal.progress import bar
from keras_gae.data.files import destinations, folders, stored
from keras_gae.data.files.readers import read_image

SURE = 0.5  # The confidence from which a frame is warped.
NUMBERS = ("confidence", "error", *(f"m{row}{column}" for row in "012" for column in "012"))
COLUMNS = ("frame", "name", "aligned", *NUMBERS)


def align_files(
    aligner: Any,
    source: str | os.PathLike,
    output: str | os.PathLike,
    reference: int = 0,
    transform: str = "auto",
    mask: Any = None,
) -> dict[str, np.ndarray]:
    """Write the aligned frames and their table, and give `"matrix"`, `"confidence"` and `"error"`.

    Only a few frames are in memory at a time. `mask` is an array or the path of a picture.
    """
    source, output = Path(source), Path(output)
    kind = check_paths(source, output, mask)
    fixed = reference_frame(kind, source, reference)
    mask = read_mask(mask, fixed)
    names: list[str] = []
    numbers: list[np.ndarray] = []
    waiting: deque[stored.Frame] = deque()  # Those that the aligner has read ahead.

    def pixels(frames: Iterator[stored.Frame]) -> Iterator[np.ndarray]:
        for frame in frames:
            waiting.append(frame)
            yield frame.pixels

    def aligned(frames: Iterator[stored.Frame]) -> Iterator[stored.Frame]:
        for result in aligner.follow(pixels(frames), fixed.pixels, transform=transform, mask=mask):
            frame = waiting.popleft()
            names.append(frame.name)
            numbers.append(np.r_[result["confidence"], result["error"], result["matrix"].ravel()])
            progress.update()
            yield frame._replace(pixels=result["frames"])

    with (
        replacing(table_path(output)) as table,
        replacing(output) as draft,
        closing(stored.read_ahead(kind.read(source))) as frames,
        bar("Aligning", unit=" frames", total=fixed.total) as progress,
    ):
        kind.write(source, draft, aligned(frames))
        with table.open("w", encoding="utf-8", errors="backslashreplace") as file:
            tables.write_csv(map(_row, itertools.count(), names, numbers), file)
    columns = np.stack(numbers)
    matrices = columns[:, 2:].reshape(-1, 3, 3)
    return {"matrix": matrices, "confidence": columns[:, 0], "error": columns[:, 1]}


def table_path(output: Path) -> Path:
    """Beside the output: aligned.csv for aligned.mp4, and for the folder aligned."""
    is_folder = output.suffix.lower() not in stored.FILE_SUFFIXES
    return output.parent / f"{output.name if is_folder else output.stem}.csv"


def check_paths(source: Path, output: Path, mask: Any) -> ModuleType:
    """The kind of `source`, if writing `output` would destroy nothing but an earlier result."""
    kind, table = stored.kind_of(source, output), table_path(output)
    inputs = [source, *([Path(mask)] if isinstance(mask, str | os.PathLike) else [])]
    names = set(folders.image_names(source)) if source.is_dir() else set()
    destinations.check_apart(output, [*inputs, *(source / name for name in names)])
    if names:
        destinations.check_folder(output, lambda path: path.name in names)
    elif output.is_dir():
        raise IsADirectoryError(f"The output is an existing folder. Received: {output}")
    if table.exists() and not _is_table(table):
        raise FileExistsError(
            f"The matrices would replace {table}, which holds something else; name another "
            f"output. Received: {output}"
        )
    return kind


def reference_frame(kind: ModuleType, source: Path, index: int) -> stored.Frame:
    """A source's frame by its number, which counts from the end if it is negative."""
    if isinstance(index, bool) or not isinstance(index, int | np.integer):
        raise TypeError(f"`reference` must be a frame's number. Received: reference={index!r}")
    wanted = index if index >= 0 else index + sum(1 for _ in kind.read(source))
    count = 0
    with closing(kind.read(source)) as frames:
        for count, frame in enumerate(frames, 1):
            if count == wanted + 1:
                return frame
    raise ValueError(f"The frames of {source} are 0 to {count - 1}. Received: reference={index}")


def read_mask(mask: Any, reference: stored.Frame) -> Any:
    """The bright part of a picture, if `mask` is a path."""
    if not isinstance(mask, str | os.PathLike):
        return mask
    picture, size = read_image(mask, (None, None)), reference.pixels.shape[:2]
    if picture.shape != size or picture.max() <= 0:
        raise ValueError(
            f"A mask has the reference's size, {size[1]}×{size[0]}, and is white where pixels "
            f"count. Received: {mask}, of {picture.shape[1]}×{picture.shape[0]} pixels up to "
            f"{picture.max():g}"
        )
    return picture > picture.max() / 2


def _row(index: int, name: str, numbers: np.ndarray) -> tables.Row:
    cells = (index, name, int(numbers[0] >= SURE), *(float(f"{one:.9g}") for one in numbers))
    return dict(zip(COLUMNS, cells, strict=True))


def _is_table(path: Path) -> bool:
    header = ",".join(COLUMNS).encode()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(len(header) + 2).rstrip() == header
