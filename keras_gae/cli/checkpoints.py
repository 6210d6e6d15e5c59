"""Where `keras-gae train` keeps an unfinished run, so that the same run alone resumes it."""

import contextlib
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from keras_gae._internal import atomic


def path_for(output: Path, settings: object, arrays: Iterable[np.ndarray]) -> Path:
    """A name that depends on every setting and on every pixel."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(array.tobytes())
    return output.with_name(f"{output.name}.unfinished") / f"{digest.hexdigest()[:32]}.keras"


def remove(checkpoint: Path) -> None:
    """Delete this run's files, and their folder unless it holds others."""
    atomic.discard(checkpoint)
    with contextlib.suppress(OSError):
        checkpoint.parent.rmdir()
