"""Writing a file or a folder so that a failure leaves the old one whole."""

import contextlib
import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path of the same name, which replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}")
    if Path(path).exists() and not (target.is_file() or target.is_dir()):
        raise FileExistsError(f"A device or a pipe cannot be replaced by a file. Received: {path}")
    with (
        naming_a_full_disk(path),
        tempfile.TemporaryDirectory(dir=target.parent, prefix=_draft_prefix(target)) as folder,
    ):
        draft = Path(folder, target.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)  # What was private stays so.
        if draft.is_dir() and target.is_dir():  # A rename cannot replace a folder with contents.
            target.rename(draft.with_name(f"old-{draft.name}"))
        draft.replace(target)


def discard(path: Path) -> None:
    """Delete a file, and any draft of it that a killed process left."""
    for folder in path.parent.glob(f"{glob.escape(_draft_prefix(path))}*"):
        shutil.rmtree(folder)
    path.unlink(missing_ok=True)


@contextlib.contextmanager
def naming_a_full_disk(place: object) -> Iterator[None]:
    """Say where space ran out. A failed write names no file, and HDF5 and TensorFlow a draft."""
    try:
        yield
    except Exception as error:
        causes = f"{error} {error.__context__}"
        for number in FULL:
            if os.strerror(number) in causes:
                raise OSError(number, f"{os.strerror(number)}: cannot write {place}") from error
        raise


def _draft_prefix(path: Path) -> str:
    return f".writing-{path.name[:48]}-"
