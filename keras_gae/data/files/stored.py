"""Frames with the bit depth and channels of their files, to be changed and written back.

Each kind of source has a module with `read(source)` and `write(source, draft, frames)`.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from keras_gae.data.files import containers, folders
from keras_gae.data.files.readers import is_tiff

FILE_SUFFIXES = containers.SUFFIXES + folders.SUFFIXES


class Frame(NamedTuple):
    name: str
    pixels: np.ndarray  # (height, width) or (height, width, channels), upright.
    total: int | None  # How many frames its source seems to have.
    storage: Any  # What its writer needs to know.
    is_layered: bool = False  # Its channels are stains or depths, not colours and alpha.

    def seen(self) -> np.ndarray:
        """As one picture."""
        return self.pixels.mean(axis=2, dtype="float32") if self.is_layered else self.pixels


def kind_of(source: Path, output: Path | None = None) -> ModuleType:
    """The module that reads `source`, and can write `output`. Its libraries are imported now."""
    from keras_gae.data.files import stored_folder, stored_tiff, stored_video

    if source.is_dir():
        if output and output.suffix.lower() in FILE_SUFFIXES:
            raise ValueError(f"The output of a folder is a folder. Received: {output}")
        return stored_folder
    module: ModuleType
    if is_tiff(source):
        kind, module = "a TIFF stack", stored_tiff
    elif source.suffix.lower() in containers.SUFFIXES:
        kind, module = "a video", stored_video
    else:
        raise ValueError(
            f"The source must be a folder of pictures, a TIFF stack or a video. Received: {source}"
        )
    if output and output.suffix.lower() not in module.SUFFIXES:
        raise ValueError(
            f"The output of {kind} must end in one of {' '.join(module.SUFFIXES)}. "
            f"Received: {output}"
        )
    return module


def overlapped[T](function: Callable[[Any], T], items: Iterable) -> Iterator[T]:
    """`map`, on a second thread, which is at most two items away from the caller."""
    with ThreadPoolExecutor(1) as thread:
        pending: deque[Future[T]] = deque()
        for item in items:
            pending.append(thread.submit(function, item))
            if len(pending) > 2:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def read_ahead[T](items: Iterator[T]) -> Generator[T]:
    """The same items, made on a second thread while the caller works."""
    made: Iterator[Any] = overlapped(lambda _: next(items, None), itertools.count())
    yield from itertools.takewhile(lambda item: item is not None, made)
