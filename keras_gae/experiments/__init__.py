"""The experiments of both papers, as named recipes, and the report on their results."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from keras_gae.experiments.recipes import QUICK, RECIPES
from keras_gae.experiments.report import write_report
from keras_gae.experiments.running import run
from keras_gae.experiments.task import Sources

__all__ = ["RECIPES", "reproduce", "write_report"]


def reproduce(
    names: Sequence[str] = (),
    out: str | Path | None = None,
    quick: bool = False,
    mnist: str | Path | None = None,
    norb: str | Path | None = None,
) -> Path:
    """Train and measure the papers' models and ours, and write a report.

    Each run leaves its figures in `NAME.json`, its model in `NAME.keras` and a picture in
    `NAME.png`. A run whose figures are there already is skipped, or refused if its recipe has
    changed since.

    Args:
        names: Names from `RECIPES`, or patterns such as `"r1-*"`. By default, all.
        out: The folder to write to: by default `results`, or `results-quick`.
        quick: Only check the code: train for seconds on built-in data, by default a few recipes.
        mnist: A folder of MNIST's original files, or an .npz. By default TFDS supplies the data.
        norb: The same for smallNORB.

    Returns:
        The path of the report, `results.md` in `out`, which covers every run in that folder.
    """
    chosen = matching(names, quick)
    for path in (mnist, norb):
        if path is not None and not Path(path).exists():
            raise FileNotFoundError(f"There is no such file or folder. Received: {path}")
    folder = Path(out or ("results-quick" if quick else "results"))
    folder.mkdir(parents=True, exist_ok=True)
    for number, name in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {name}", flush=True)
        run(name, RECIPES[name], Sources(quick, mnist, norb), folder)
    write_report(folder, folder / "results.md")
    return folder / "results.md"


def matching(names: Sequence[str], quick: bool) -> list[str]:
    """The recipes that `reproduce` would run."""
    chosen: dict[str, None] = {}
    for pattern in [names] if isinstance(names, str) else names or (QUICK if quick else ["*"]):
        if not (matches := fnmatch.filter(RECIPES, pattern)):
            raise ValueError(
                f"No recipe has this name; `keras-gae reproduce --list` shows them. "
                f"Received: {pattern!r}"
            )
        chosen |= dict.fromkeys(matches)
    return list(chosen)
