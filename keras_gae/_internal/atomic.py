"""Writing a file or a folder so that a failure leaves the old one whole."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a draft path of the same name, which replaces `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {target.parent}")
    if Path(path).exists() and not (target.is_file() or target.is_dir()):
        raise FileExistsError(f"A device or a pipe cannot be replaced by a file. Received: {path}")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
        draft = Path(folder, target.name)
        yield draft
        if target.exists():
            shutil.copymode(target, draft)  # What was private stays so.
        if draft.is_dir() and target.is_dir():  # A rename cannot replace a folder with contents.
            target.rename(draft.with_name(f"old-{draft.name}"))
        draft.replace(target)
