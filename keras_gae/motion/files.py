"""Aligning a folder, a TIFF stack or a video into another of its kind."""

import functools
import itertools
import os
import tempfile
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from keras_gae._internal import tables
from keras_gae._internal.atomic import naming_a_full_disk, replacing
from keras_gae._internal.progress import bar
from keras_gae.data.files import destinations, folders, stored
from keras_gae.data.files.readers import read_image
from keras_gae.estimation.judge import SURE
from keras_gae.motion import warping
from keras_gae.motion.tracking import Result

Follow = Callable[[Iterable[np.ndarray]], Iterator[Result]]

NUMBERS = ("confidence", "error", *(f"m{row}{column}" for row in "012" for column in "012"))
COLUMNS = ("frame", "name", "aligned", *NUMBERS)


def align_files(
    aligner: Any,
    source: str | os.PathLike,
    output: str | os.PathLike | None,
    reference: int = 0,
    transform: str = "auto",
    mask: Any = None,
) -> dict[str, np.ndarray]:
    """`Aligner.align` for a path. `mask` is an array or the path of a picture.

    With an `output`, which `check_paths` has passed, the frames are written there and not returned.
    """
    source = Path(source)
    kind = stored.kind_of(source, None if output is None else Path(output))
    place, fixed = reference_frame(kind, source, reference)
    options = {"reference": fixed.seen(), "transform": transform, "mask": read_mask(mask, fixed)}
    follow = functools.partial(aligner.follow, **options)
    names: list[str] = []
    results: dict[str, list] = {"matrix": [], "confidence": [], "error": []}

    def aligned() -> Generator[stored.Frame]:
        earlier = _backwards(follow, kind.read(source), place)
        with (
            closing(stored.read_ahead(kind.read(source))) as frames,
            bar("Aligning", unit=" frames", total=fixed.total) as progress,
        ):
            before = zip(itertools.islice(frames, place), earlier, strict=True)
            for frame, result in itertools.chain(before, _forwards(follow, frames)):
                if frame.is_layered or "frames" not in result:
                    result["frames"] = warping.aligned(frame.pixels, result, fixed.pixels.shape[:2])
                names.append(frame.name)
                for key, column in results.items():
                    column.append(result[key])
                progress.update()
                yield frame._replace(pixels=result["frames"])

    with closing(aligned()) as frames:
        if output is None:
            results = results | {"frames": [frame.pixels for frame in frames]}
        else:
            with replacing(table_path(Path(output))) as table, replacing(output) as draft:
                kind.write(source, draft, frames)
                with table.open("w", encoding="utf-8", errors="backslashreplace") as file:
                    tables.write_csv(map(_row, itertools.count(), names, *results.values()), file)
    return {key: np.stack(column) for key, column in results.items()}


def _forwards(follow: Follow, frames: Iterator[stored.Frame]) -> Iterator[tuple[Any, Result]]:
    """Each frame with its result."""
    waiting: deque[stored.Frame] = deque()  # Those that the aligner has read ahead.

    def pictures() -> Iterator[np.ndarray]:
        for frame in frames:
            waiting.append(frame)
            yield frame.seen()

    for result in follow(pictures()):
        yield waiting.popleft(), result


def _backwards(follow: Follow, frames: Iterator[stored.Frame], place: int) -> list[Result]:
    """The results before the reference, without their frames.

    A drifting scene must be followed away from the reference, but a video is read only forwards:
    so these frames wait in a temporary file.
    """
    if not place:
        return []
    copy = f"a temporary copy of the frames in {tempfile.gettempdir()} (TMPDIR moves it)"
    with naming_a_full_disk(copy), tempfile.TemporaryFile() as file:
        starts = []
        for frame in itertools.islice(frames, place + 1):
            starts.append(file.tell())
            np.save(file, frame.seen())

        def load(start: int) -> np.ndarray:
            file.seek(start)
            return np.load(file)

        with bar("Following back", map(load, starts[::-1]), " frames", total=place + 1) as back:
            found = [{key: one[key] for key in one.keys() - {"frames"}} for one in follow(back)]
    return found[:0:-1]


def table_path(output: Path) -> Path:
    """Beside the output: aligned.csv for aligned.mp4, and for the folder aligned."""
    is_folder = output.suffix.lower() not in stored.FILE_SUFFIXES
    return output.parent / f"{output.name if is_folder else output.stem}.csv"


def check_paths(source: Path, output: Path, mask: Any) -> None:
    """Refuse an `output` of another kind than `source`, or one that would destroy other files."""
    stored.kind_of(source, output)
    table = table_path(output)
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


def check_replaceable(output: Path) -> None:
    """Refuse an output that holds something, unless its table shows it to be an earlier result."""
    taken = any(output.iterdir()) if output.is_dir() else output.exists()
    if taken and not _is_table(table_path(output)):
        raise FileExistsError(
            f"The output exists and is no earlier result of `align`. Received: {output}"
        )


def reference_frame(kind: ModuleType, source: Path, index: int) -> tuple[int, stored.Frame]:
    """A frame's place and the frame, by a number that counts from the end if it is negative."""
    if isinstance(index, bool) or not isinstance(index, int | np.integer):
        raise TypeError(f"`reference` must be a frame's number. Received: reference={index!r}")
    wanted = index if index >= 0 else index + sum(1 for _ in kind.read(source))
    count = 0
    with closing(kind.read(source)) as frames:
        for count, frame in enumerate(frames, 1):
            if count == wanted + 1:
                return int(wanted), frame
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


def _row(index: int, name: str, matrix: np.ndarray, confidence: float, error: float) -> tables.Row:
    numbers = (confidence, error, *matrix.ravel())
    cells = (index, name, int(confidence >= SURE), *(float(f"{one:.9g}") for one in numbers))
    return dict(zip(COLUMNS, cells, strict=True))


def _is_table(path: Path) -> bool:
    header = ",".join(COLUMNS).encode()
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.readline(len(header) + 2).rstrip() == header
