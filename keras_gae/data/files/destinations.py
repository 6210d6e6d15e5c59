"""What an output may replace."""

from collections.abc import Callable, Iterable
from pathlib import Path


def check_apart(output: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output that is an input, by any name, or a folder that holds one."""
    if not output.exists():
        return
    for path in inputs:
        real = path.resolve()
        if real.exists() and any(output.samefile(place) for place in (real, *real.parents)):
            raise ValueError(f"The output would replace {path}, an input. Received: {output}")


def check_folder(output: Path, is_own: Callable[[Path], bool]) -> None:
    """Refuse to replace anything by a folder but a folder of the same kind of results."""
    if not output.exists():
        return
    if not output.is_dir():
        raise FileExistsError(f"The output must be a folder, and is a file. Received: {output}")
    if output.samefile(Path.cwd()):
        raise ValueError(f"The output cannot be the current folder. Received: {output}")
    for path in output.iterdir():
        if not (path.is_file() and is_own(path)):
            raise FileExistsError(
                f"Replacing the output would delete {path.name}; name a new folder. "
                f"Received: {output}"
            )
