"""Table 1 and Figures 2 and 3 of Lattner & Grachten (2017), from the results of the runs."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_gae.experiments.markdown import Results, cell, claims, picture, table

METRICS = {"msre": "MSRE", "mscre": "MSCRE", "dbi": "DBI", "error": "rotation error"}
# (trained on, tested on): those four metrics for their GAE, then for their GAE + CIR.
PUBLISHED = {
    ("r20", "r20"): ((0.0146, 0.0216, 0.100, 0.198), (0.0130, 0.0149, 0.071, 0.054)),
    ("r20", "r20/10"): ((0.0178, 0.0250, 0.122, 0.344), (0.0193, 0.0213, 0.077, 0.128)),
    ("r20", "r1"): ((0.0162, 0.0233, 0.953, 1.862), (0.0161, 0.0180, 0.873, 0.920)),
    ("r1", "r20"): ((0.0174, 0.0194, 0.086, 0.180), (0.0154, 0.0171, 0.082, 0.162)),
    ("r1", "r20/10"): ((0.0173, 0.0194, 0.085, 0.218), (0.0153, 0.0170, 0.084, 0.146)),
    ("r1", "r1"): ((0.0173, 0.0194, 0.970, 1.206), (0.0154, 0.0171, 0.930, 0.954)),
    ("norb", "norb"): ((0.0067, 0.0241, 2.351, 0.650), (0.0038, 0.0061, 0.174, 0.323)),
}
ROWS = [*PUBLISHED, ("norb-moved", "norb"), ("norb-extra", "norb")]
MODELS = ("published", "paper", "pooled", "tied")

Row = tuple[str, str]


def sections(results: Results, folder: Path) -> dict[str, str]:
    def pictures(*names: str) -> str:
        return table(["Run", "Analogies"], [(f"`{n}`", picture(folder, n, n)) for n in names])

    def figure(data: str, *with_cir: str) -> str:
        return pictures(f"{data}-paper-plain-0", *(f"{name}-cir-0" for name in with_cir))

    return {
        "table_1": table(
            ["Trained → tested", "Model", "MSRE", "MSCRE", "DBI", "Rotation error (°)", "Flips"],
            _table_rows(results),
        ),
        "errors": picture(folder, "table-1", "Rotation error for each row", _plot(results)),
        "cir_claims": claims(_claims(results)),
        "spread": table(
            ["Trained → tested", "Model", "Without CIR (°)", "With CIR (°)"], _spread(results)
        ),
        "figure_2": figure("r20", "r20-paper", "r20-tied"),
        "figure_3": figure("norb", "norb-paper", "norb-strong-paper", "norb-extra-tied"),
    }


def scores(results: Results, row: Row, model: str, metric: str) -> list[float | None]:
    """A metric without CIR and with it, as the mean over the seeds that were run."""
    if model == "published":
        sides = PUBLISHED.get(row, ((), ()))
        return [dict(zip(METRICS, side, strict=False)).get(metric) for side in sides]
    return [float(np.mean(s)) if s else None for s in _seeds(results, row, model, metric)]


def _seeds(results: Results, row: Row, model: str, metric: str) -> list[list[float]]:
    return [
        [
            result["measured"][row[1]][metric]
            for name, result in results.items()
            if name.startswith(f"{row[0]}-{model}-{side}-")
        ]
        for side in ("plain", "cir")
    ]


def _name(row: Row) -> str:
    return " → ".join(row)


def _table_rows(results: Results) -> Iterator[list[Any]]:
    for row in ROWS:
        label = _name(row)
        for model in MODELS:
            cells: list[list] = [
                scores(results, row, model, metric) for metric in (*METRICS, "flips")
            ]
            if cells[0] != [None, None]:
                cells[-1] = [None if flips is None else f"{flips:.3g}" for flips in cells[-1]]
                yield [label, model if model == "published" else f"`{model}`", *cells]
                label = ""


def _ratio(results: Results, row: Row, model: str, metric: str) -> float | None:
    without, with_cir = scores(results, row, model, metric)
    return with_cir / without if without and with_cir is not None else None


def _claims(results: Results) -> Iterator[tuple[str, str, Any, list[bool]]]:
    for data, rows in [("MNIST", ROWS[:6]), ("NORB", ROWS[6:7])]:
        ours, theirs = (
            [scores(results, row, model, "error")[1] for row in rows] for model in MODELS[1::-1]
        )
        if shares := [a / b for a, b in zip(ours, theirs, strict=True) if a is not None and b]:
            yield (
                f"The rotation error that it reaches with CIR on {data}",
                "Ours over the published, in each row",
                ", ".join(f"{share:.2f}" for share in shares),
                [share <= 1 for share in shares],
            )
    for metric, title in METRICS.items():
        ratios = [
            (ratio, _ratio(results, row, "published", metric) or 0)
            for row in PUBLISHED
            if (ratio := _ratio(results, row, "paper", metric)) is not None
        ]
        if ratios:
            found, printed = np.transpose(ratios)
            yield (
                f"CIR lowers the {title}",
                "With CIR over without, least to greatest; rows where it is lower",
                "; ".join(
                    f"{who}{r.min():.2f} to {r.max():.2f}, {sum(r < 1)} of {len(r)}"
                    for who, r in [("", found), ("published: ", printed)]
                ),
                list(found[printed < 1] < 1),
            )
    if (ratio := _ratio(results, ROWS[0], "paper", "mscre")) is not None:
        measure = "MSCRE on r20, with CIR over without; should be below 0.95, to be seen"
        yield "CIR gives better analogies (Figure 2)", measure, f"{ratio:.2f}", [ratio < 0.95]
    yield from _claims_on_toys(results)


def _claims_on_toys(results: Results) -> Iterator[tuple[str, str, Any, list[bool]]]:
    def sides(metric: str) -> list[Any]:
        strong = scores(results, ROWS[6], "strong-paper", metric)
        return [*scores(results, ROWS[6], "paper", metric), strong[1]]

    errors, crossed = sides("error"), sides("mscre")
    if None not in errors:
        order = "without CIR / with λ up to 0.05 / up to 1"
        claim = "On NORB, CIR lowers the error as λ rises to 1"
        yield claim, f"Rotation error {order}", errors, [errors[2] < errors[0]]
        copied = scores(results, ROWS[6], "strong-paper", "copied")[1] or 0
        yield (
            "CIR makes analogies of toys possible (Figure 3)",
            f"MSCRE {order} / of the input unchanged, which CIR should beat by a twentieth",
            [*crossed, copied],
            [mscre < 0.95 * min(crossed[0], copied) for mscre in crossed[1:]],
        )


def _spread(results: Results) -> Iterator[list[Any]]:
    for row, model in [*((row, "paper") for row in PUBLISHED), *((r, "tied") for r in ROWS[6:])]:
        sides = _seeds(results, row, model, "error")
        if max(map(len, sides)) > 1:
            yield [_name(row), f"`{model}`", *(", ".join(map(cell, s)) or None for s in sides)]


def _plot(results: Results) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    axes = figure.add_subplot()
    for i, (model, colour) in enumerate(zip(MODELS, ["black", "C0", "C1", "C2"], strict=True)):
        errors = np.array([scores(results, row, model, "error") for row in ROWS], float)
        places = np.arange(len(errors)) + (i - 1.5) / 6
        axes.vlines(places, errors[:, 0], errors[:, 1], colour, linewidth=0.8)
        axes.scatter(places, errors[:, 0], facecolors="white", edgecolors=colour, zorder=2)
        axes.scatter(places, errors[:, 1], color=colour, label=model, zorder=3, clip_on=False)
    axes.set_yscale("symlog", linthresh=0.01, linscale=0.3)
    axes.set(ylabel="rotation error (°)", ylim=(0, None), title="Hollow: without CIR. Filled: with")
    axes.set_xticks(range(len(ROWS)), ["\n→ ".join(row) for row in ROWS], fontsize=8)
    figure.legend(loc="outside right upper")
    return figure
