"""The short runs that change one thing each, and so tell what each part gives."""

from collections.abc import Iterator
from statistics import fmean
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
    "step-mapping": "A hidden layer, in an untied mapping that reads half the factors",
    "step-hidden": "Smaller first filters, a higher rate, and later ramps of masking and λ",
    "step-pull": "The pull between neighbours: `tied`",
}
POOLS = {"step-paper": "2,000", "pool-10000": "10,000"}
EARLY = {"r20-early": "`pooled` on r20, for 6 epochs"}
TOYS = {
    "norb-paper": "`paper`, whose λ rises to 0.05",
    "norb-strong-paper": "λ rises to 1",
    "norb-told-paper": "Told true neighbours",
}
TRIED = {
    "tried-r1-40": "r1, 40 epochs",
    "tried-r1-80": "**r1, 80 epochs**",
    "tried-r1-160": "r1, 160 epochs",
    "tried-r20-10": "**r20, 10 epochs**",
    "tried-r20-20": "r20, 20 epochs",
    "tried-norb-100": "NORB, 100 epochs",
    "tried-norb-whole": "The same, with neighbours from the whole training set",
    "tried-norb-penalised": "The same, with three times the penalty on the code",
    "tried-norb-300": "**NORB, 300 epochs**",
    "tried-norb-900": "NORB, 900 epochs",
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
        "tried": compare("On validation data", TRIED, "mscre", "dbi", "error"),
        "pools": compare("Pairs searched", POOLS, "mscre", "dbi", "error"),
        "early": compare("Model", EARLY, "msre", "mscre", "dbi", "error"),
        "toys": compare("Model", TOYS, "true_neighbours", "dbi", "error"),
    }


def _rows(results: Results, runs: dict[str, str], metrics: tuple[str, ...]) -> Iterator[list[Any]]:
    """Each cell is without CIR and with it: the seeds' mean, on the last set that scored them."""
    for name, title in runs.items():
        sides = [
            [[*r["measured"].values()][-1] for n, r in results.items() if n.startswith(prefix)]
            for prefix in (f"{name}-plain-", f"{name}-cir-")
        ]
        if any(sides):
            yield [title, *([_mean(side, metric) for side in sides] for metric in metrics)]


def _mean(seeds: list[dict[str, float]], metric: str) -> float | None:
    return fmean(scores[metric] for scores in seeds) if seeds else None
