"""The three experiments of Droniou & Sigaud (2013), from the results of the runs."""

from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_gae.experiments.dots import ANGLES
from keras_gae.experiments.markdown import NOT_RUN, Results, claims, picture, table
from keras_gae.experiments.recipes import FACTOR_COUNTS

MODELS = {"tied": "tied", "cga": "CGA", "softplus": "CGA-softplus"}
INPUTS = {"masked": "Masked inputs", "clean": "Clean inputs", "scaled": "Clean, times 0.7"}
IN_ORDER = "; tied / CGA / CGA-softplus"


def sections(results: Results, folder: Path) -> dict[str, str]:
    parts = {}
    for write in (_spectra, _interpolation, _sizes, _doubts):
        part = write.__name__.lstrip("_")
        try:
            parts[part] = "\n\n".join(write(results, folder))
        except _Missing as missing:
            parts[part] = f"{NOT_RUN} It needs `{missing}`."
    return parts


class _Missing(Exception):
    """A run that an experiment needs is not among the results."""


def _run(results: Results, *parts: Any) -> dict[str, Any]:
    name = "-".join(map(str, ["dots", *parts]))
    if name not in results:
        raise _Missing(name)
    return results[name]


def _spectra(results: Results, folder: Path) -> Iterator[str]:
    measured = _run(results, "rotations-tied-400-40")["measured"]
    opposite = np.abs(measured["angles"]) >= 10
    inner, cross = (np.fliplr(measured[p]).diagonal()[opposite].mean() for p in ("inner", "cross"))
    measure = "Mean correlation for θ from 10° to 50°; should be "
    yield claims(
        [
            ("Inner products of ±θ correlate", measure + "above 0.5", inner, [inner > 0.5]),
            ("Their cross products anti-correlate", measure + "below −0.5", cross, [cross < -0.5]),
        ]
    )
    figure = Figure(figsize=(8, 3.5), layout="constrained")
    for axes, part in zip(figure.subplots(1, 2), ("inner", "cross"), strict=True):
        image = axes.imshow(measured[part], "RdBu_r", vmin=-1, vmax=1, extent=(-51, 51, 51, -51))
        axes.set(title=f"{part} products", xlabel="degrees", ylabel="degrees")
    figure.colorbar(image, label="correlation")
    yield picture(folder, "figure-3", "Correlation of the factors between angles", figure)


def _interpolation(results: Results, folder: Path) -> Iterator[str]:
    large, small = (
        [_run(results, "eleven", model, 400, mappings)["measured"] for model in MODELS]
        for mappings in (40, 5)
    )
    codes, few = ([np.array(run["codes"]) for run in runs] for runs in (large, small))
    distances = list(map(_distances, codes))

    starts = np.arange(len(ANGLES) - 2)
    # Steps of 2°, across an angle halfway between two trained ones, and across a trained one.
    blocks = [(s := d[starts, starts + 2])[4::10].mean() / s[9::10].mean() for d in distances]
    apart = list(map(_apart, codes))
    used = [int(_in_use(code).sum()) for code in codes]
    peaks = [np.sort(ANGLES[code[:, _in_use(code)].argmax(axis=0)]) for code in few]
    gaps = [int(np.diff([-50, *angles, 50]).max()) for angles in peaks]
    costs = [a["between"] / b["between"] for a, b in zip(large, small, strict=True)]
    yield claims(
        [
            (
                "The tied model interpolates where CGA forms blocks",
                "The code's speed between trained angles over that at them (1 is even)" + IN_ORDER,
                blocks,
                [abs(np.log(blocks[0])) < abs(np.log(blocks[1]))],
            ),
            (
                "It tells angles apart better than both",
                "Mean distance of angles 10° or more apart, as a share of the greatest" + IN_ORDER,
                apart,
                [apart[0] > other for other in apart[1:]],
            ),
            (
                "It uses one of its 40 units for each of the 11 angles",
                "Units with a tenth of the widest one's range; should be 9 to 13" + IN_ORDER,
                used,
                [abs(used[0] - 11) <= 2],
            ),
            (
                "5 units span the angles regularly, in all three",
                "Widest gap between their peaks; should be 40° at most" + IN_ORDER,
                gaps,
                [gap <= 40 for gap in gaps],
            ),
            (
                "Too many mapping units cost it less than they cost CGA",
                "Error between trained angles with 40 units over that with 5" + IN_ORDER,
                costs,
                [costs[0] < costs[1]],
            ),
        ]
    )
    figure = Figure(figsize=(10, 8), layout="constrained")
    panels = zip(figure.subplots(3, 3).T, MODELS.values(), distances, codes, few, strict=True)
    for (top, middle, bottom), title, distance, code, short in panels:
        top.imshow(distance, "gray", extent=(-50.5, 50.5, 50.5, -50.5))
        top.set(title=title, ylabel="distance between codes")
        middle.plot(ANGLES, code, linewidth=0.8)
        middle.set(ylabel="40 mapping units")
        bottom.plot(ANGLES, short)
        bottom.set(ylabel="5 mapping units", xlabel="degrees")
    yield picture(folder, "figures-4-to-6", "Codes after training on 11 angles", figure)


def _distances(codes: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(codes[:, None] - codes, axis=2)
    return distances / distances.max()


def _apart(codes: np.ndarray) -> float:
    return _distances(codes)[abs(ANGLES[:, None] - ANGLES) >= 10].mean()


def _in_use(codes: np.ndarray) -> np.ndarray:
    spans = np.ptp(codes, axis=0)
    return spans >= spans.max() / 10


def _by_size(results: Results, model: str) -> dict[int, dict[str, Any]]:
    return {f: _run(results, "mixed", model, f, 100) for f in FACTOR_COUNTS[model]}


def _effects_of_mappings(results: Results, kind: str) -> list[float]:
    """Of the tied model and of CGA."""
    errors = [
        _run(results, "mixed", *size)["measured"][kind]
        for size in product(FACTOR_COUNTS, (100, 400), (40, 100))
    ]
    few, many = np.reshape(errors, (2, 2, 2)).T
    return list(np.ptp(few / many, axis=0))


def _sizes(results: Results, folder: Path) -> Iterator[str]:
    def curves(model: str) -> dict[int, list[float]]:
        return {f: run["curves"]["masked"] for f, run in _by_size(results, model).items()}

    def errors(model: str, kind: str = "masked") -> dict[int, float]:
        return {f: run["measured"][kind] for f, run in _by_size(results, model).items()}

    def epochs_to(error: float, model: str) -> int | None:
        return next((i for i, e in enumerate(curves(model)[800], 1) if e <= 1.1 * error), None)

    tied, cga = errors("tied"), errors("cga")
    small, large = [tied[f] / cga[f] for f in (50, 100)], tied[800] / cga[800]
    equal = [tied[2 * f] / cga[f] for f in (50, 100, 200, 400)]
    clean = errors("tied", "clean")[800] / errors("cga", "clean")[800]
    speed = [epochs_to(tied[800], "tied"), epochs_to(cga[800], "tied"), epochs_to(cga[800], "cga")]
    slopes = [100 * (tied[a] - tied[b]) / (b - a) for a, b in pairwise(list(tied)[2:])]
    worse = [e[800] / min(e.values()) for e in (tied, cga)]
    effects = _effects_of_mappings(results, "masked")
    paired = _run(results, "mixed-tied-700-100")["measured"]["paired"]
    over = "Tied error over CGA's, at "
    yield claims(
        [
            ("CGA is better with few factors", over + "50 / 100", small, [r > 1 for r in small]),
            ("Tied is better with many", over + "800", large, [large < 1]),
            ("The same, if test inputs are clean", over + "800", clean, [clean < 1]),
            (
                "Tied is better for equal weights",
                over + "the weights of a CGA of 50 / 100 / 200 / 400 factors",
                equal,
                [r < 1 for r in equal],
            ),
            (
                "Tied converges faster",
                "Epochs to within 10% of a final error, at 800 factors; tied to its own / tied to "
                "CGA's / CGA to its own",
                speed,
                [(epochs or np.inf) < (speed[2] or np.inf) for epochs in speed[:2]],
            ),
            (
                "Its error levels off at 676 factors",
                "Fall in error per 100 factors, from 200 to 400 / to 700 / to 800; the second "
                "should be positive and twice the third. This places it only between 400 and 700",
                slopes,
                [slopes[1] > max(2 * slopes[2], 0)],
            ),
            (
                "CGA degrades severely with many factors, and tied does not",
                "Error at 800 over the least error; tied / CGA; severe is above 1.1",
                worse,
                [worse[0] <= 1.1 < worse[1]],
            ),
            (
                "Its two layers' sizes depend less on each other",
                "How much the error ratio of 40 to 100 mapping units changes from 100 to 400 "
                "factors; tied / CGA",
                effects,
                [effects[0] < effects[1]],
            ),
            (
                "Most of its filters come in complex pairs",
                "Share of pairs that a turn or a shift only multiplies by a phase (cosine > 0.5)",
                paired,
                [paired > 0.5],
            ),
        ]
    )
    yield (
        "Test error with 100 mapping units; each cell is tied / CGA. The last column shows how "
        "flat the curves are before the rate drops."
    )
    falls = [
        {f: 100 * (1 - c[-11] / c[-21]) for f, c in curves(m).items() if c[20:]}
        for m in FACTOR_COUNTS
    ]
    columns = [[errors(model, kind) for model in FACTOR_COUNTS] for kind in INPUTS] + [falls]
    yield table(
        ["Factors", *INPUTS.values(), "Fall from epoch 40 to 50 (%)"],
        [[f, *([model.get(f) for model in column] for column in columns)] for f in tied],
    )
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    course, by_factors, by_weights = figure.subplots(1, 3)
    for factors in cga:
        course.plot(curves("cga")[factors], curves("tied")[factors], ".-", label=str(factors))
    course.axline((cga[800], cga[800]), slope=1, color="grey", linewidth=0.8)
    course.set(xlabel="CGA's error, epoch by epoch", ylabel="the tied model's error")
    course.legend(title="factors", fontsize=8)
    for model, counts in FACTOR_COUNTS.items():
        weights = np.multiply(counts, 0.169 if model == "tied" else 0.338)
        by_factors.plot(counts, list(errors(model).values()), "o-", label=MODELS[model])
        by_weights.plot(weights, list(errors(model).values()), "o-")
    by_factors.axvline(676, color="grey", linewidth=0.8)
    by_factors.set(xlabel="factors (line: 676)", ylabel="final error")
    by_factors.legend()
    by_weights.set(xlabel="thousands of filter weights", ylabel="final error")
    yield picture(folder, "figures-7-and-8", "Learning curves, and error against size", figure)
    yield "The tied model's first 48 complex filters of 350, real part above imaginary (Figure 9):"
    yield picture(folder, "dots-mixed-tied-700-100", "Filters")


def _doubts(results: Results, folder: Path) -> Iterator[str]:
    """The claims that fail above, under other seeds, lengths and readings of the paper."""
    tied, cga = (_by_size(results, model) for model in FACTOR_COUNTS)

    def ratio(factors: int, kind: str) -> float:
        return tied[factors]["measured"][kind] / cga[factors]["measured"][kind]

    def eleven(model: str, mappings: int = 40, runs: str = "eleven") -> dict[str, Any]:
        return _run(results, runs, model, 400, mappings)["measured"]

    def epochs_to_settle(run: dict[str, Any]) -> int:
        left = np.subtract(run["curves"]["masked"], run["measured"]["masked"])
        return int(np.argmax(left <= left[0] / 10)) + 1

    seeds = "eleven", "seed1", "seed2"
    apart = [fmean(_apart(np.array(eleven(m, 40, s)["codes"])) for s in seeds) for m in MODELS]
    gaps = [[(r := eleven(model, m))["between"] / r["seen"] for m in (40, 5)] for model in MODELS]
    costs = [large / small for large, small in gaps]
    lengths = [run["measured"]["masked"] for run in (cga[100], _run(results, "full-cga-100-100"))]
    lengths.append(tied[100]["measured"]["masked"])
    few, many = [ratio(f, "scaled") for f in (50, 100)], ratio(800, "scaled")
    speed = [epochs_to_settle(runs[800]) for runs in (tied, cga)]
    rows: list[tuple[str, str, Any, list[bool]]] = [
        (
            "It tells angles apart better than both",
            "The mean of three seeds" + IN_ORDER,
            apart,
            [apart[0] > other for other in apart[1:]],
        ),
        (
            "Too many mapping units cost it less",
            "As a cost in generalisation: each error is over that at the trained angles" + IN_ORDER,
            costs,
            [costs[0] < costs[1]],
        ),
        (
            "CGA is better with few factors",
            "Errors at 100 factors: CGA / CGA after the paper's own 500 epochs / tied",
            lengths,
            [lengths[1] < lengths[2]],
        ),
        ("", "Clean, times 0.7: tied error over CGA's, at 50 / 100", few, [min(few) > 1]),
        (
            "Tied is better with many, on clean inputs",
            "Clean, times 0.7: tied error over CGA's, at 800",
            many,
            [many < 1],
        ),
        (
            "Tied converges faster",
            "Epochs for nine tenths of the error's fall, at 800 factors; tied / CGA",
            speed,
            [speed[0] < speed[1]],
        ),
    ]
    for claim, kind in [
        ("Its two layers' sizes depend less on each other", "clean"),
        ("", "scaled"),
    ]:
        effects = _effects_of_mappings(results, kind)
        rows.append((claim, f"{INPUTS[kind]}; tied / CGA", effects, [effects[0] < effects[1]]))
    yield claims(rows)
