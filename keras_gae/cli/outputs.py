"""The files that commands write."""

from pathlib import Path


def check_output(path: Path, force: bool, *suffixes: str) -> None:
    """Refuse a file that cannot or must not be written, before any work is done."""
    if suffixes and path.suffix not in suffixes:
        raise ValueError(f"The output must end in {' or '.join(suffixes)}. Received: {path}")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to write in. Received: {path}")
    if path.is_dir():
        raise IsADirectoryError(f"The output is an existing folder. Received: {path}")
    if path.exists() and not force:
        raise FileExistsError(f"The output exists; --force replaces it. Received: {path}")


def check_output_folder(path: Path, force: bool) -> None:
    """The same for a folder. An empty one may be there already."""
    if not path.is_dir():
        check_output(path, force)
    elif any(path.iterdir()) and not force:
        raise FileExistsError(f"The output exists; --force replaces it. Received: {path}")
