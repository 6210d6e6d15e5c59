"""The short runs that change one thing each, and so tell what each part gives."""

from collections.abc import Iterator
from typing import Any

from keras_gae.experiments.markdown import Results, table

STEPS = {
    "step-paper": "The paper's recipe",
    "step-adam": "Adam in place of SGD",
    "step-annealed": "Masking that falls from 20% to none",
    "step-pooled": "No penalties, a sigmoid code of 64, our CIR schedule: `pooled`",
    "step-tied": "Tied filters",
    "step-normalised": "Normalised products",
    "step-sphere": "The code on a sphere",
    "step-hidden": "A hidden layer, an untied mapping that reads half the factors, a higher rate",
    "step-pull": "The pull between neighbours: `tied`",
}
POOLS = {"step-paper": "2,000", "pool-10000": "10,000"}
EARLY = {"r20-early": "`pooled` on r20, for 6 epochs"}
TOYS = {
    "norb-paper": "`paper`, whose λ rises to 0.05",
    "norb-strong-paper": "λ rises to 1",
    "norb-told-paper": "Told true neighbours",
}
TITLES = {
    "msre": "MSRE",
    "mscre": "MSCRE",
    "dbi": "DBI",
    "error": "Rotation error (°)",
    "true_neighbours": "Share of a training pair's 10 neighbours that have its step",
}


def sections(results: Results) -> dict[str, str]:
    def compare(title: str, runs: dict[str, str], *metrics: str) -> str:
        return table([title, *(TITLES[m] for m in metrics)], _rows(results, runs, metrics))

    return {
        "steps": compare("Each step adds", STEPS, "mscre", "dbi", "error"),
        "pools": compare("Pairs searched", POOLS, "mscre", "dbi", "error"),
        "early": compare("Model", EARLY, "msre", "mscre", "dbi", "error"),
        "toys": compare("Model", TOYS, "true_neighbours", "dbi", "error"),
    }


def _rows(results: Results, runs: dict[str, str], metrics: tuple[str, ...]) -> Iterator[list[Any]]:
    """Each cell is without CIR and with it, on the one set that the run was tested on."""
    for name, title in runs.items():
        sides = [results.get(f"{name}-{side}-0") for side in ("plain", "cir")]
        if any(sides):
            scores: list[dict] = [next(iter(s["measured"].values())) if s else {} for s in sides]
            yield [title, *([side.get(metric) for side in scores] for metric in metrics)]
