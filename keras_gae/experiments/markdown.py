"""The pieces of which the report is made."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from keras_gae._internal.atomic import replacing

Results = dict[str, dict[str, Any]]
NOT_RUN = "*Not run.*"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = ["| " + " | ".join(map(cell, row)) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) if lines[1:] else NOT_RUN


def cell(value: Any) -> str:
    """Three digits of a number; a dash for what is missing."""
    if value is None:
        return "–"
    if isinstance(value, float):
        return f"{value:#.3g}" if 0 < abs(value) < 100 else f"{value:.0f}"
    return " / ".join(map(cell, value)) if isinstance(value, list) else str(value)


def claims(rows: Iterable[tuple[str, str, Any, Sequence[bool]]]) -> str:
    """A table of (claim, what is measured, its value, whether each of the claim's tests held)."""

    def verdict(held: Sequence[bool]) -> str:
        return "Reproduced" if all(held) else "**In part**" if any(held) else "**Not reproduced**"

    header = ["Claim", "Measure", "Measured", "Verdict"]
    return table(header, [(*texts, verdict(held)) for *texts, held in rows])


def picture(folder: Path, name: str, caption: str, figure: Figure | None = None) -> str:
    """Link to `NAME.png` in the results' folder, having saved `figure` there if one is given."""
    path = folder / f"{name}.png"
    if figure is not None:
        with replacing(path) as draft:
            figure.savefig(draft, dpi=80)
    return f"![{caption}](FOLDER/{path.name})" if path.exists() else NOT_RUN
