"""The three experiments of Droniou & Sigaud (2013), from the results of the runs."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from keras_gae.experiments.dots import ANGLES
from keras_gae.experiments.markdown import NOT_RUN, Results, claims, picture, table
from keras_gae.experiments.recipes import FACTOR_COUNTS

MODELS = {"tied": "tied", "cga": "CGA", "softplus": "CGA-softplus"}
IN_ORDER = "; tied / CGA / CGA-softplus"


def sections(results: Results, folder: Path) -> dict[str, str]:
    parts = {}
    for write in (_spectra, _interpolation, _sizes, _memisevic):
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
    distances = [np.linalg.norm(code[:, None] - code, axis=2) for code in codes]
    distances = [d / d.max() for d in distances]

    starts = np.arange(len(ANGLES) - 2)
    # Steps of 2°, across an angle halfway between two trained ones, and across a trained one.
    blocks = [(s := d[starts, starts + 2])[4::10].mean() / s[9::10].mean() for d in distances]
    apart = [d[abs(ANGLES[:, None] - ANGLES) >= 10].mean() for d in distances]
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


def _in_use(codes: np.ndarray) -> np.ndarray:
    spans = np.ptp(codes, axis=0)
    return spans >= spans.max() / 10


def _sizes(results: Results, folder: Path) -> Iterator[str]:
    def curves(model: str) -> dict[int, list[float]]:
        return {f: _run(results, "mixed", model, f, 100)["curves"]["masked"] for f in FACTOR_COUNTS}

    def errors(model: str, kind: str = "masked") -> dict[int, float]:
        return {f: _run(results, "mixed", model, f, 100)["measured"][kind] for f in FACTOR_COUNTS}

    def epochs_to(error: float, model: str) -> int | None:
        return next((i for i, e in enumerate(curves(model)[700], 1) if e <= 1.1 * error), None)

    def effect_of_mappings(model: str) -> float:
        gains = [
            _run(results, "mixed", model, f, 40)["measured"]["masked"] / errors(model)[f]
            for f in (100, 400)
        ]
        return abs(gains[1] - gains[0])

    tied, cga = errors("tied"), errors("cga")
    small, large = ([tied[f] / cga[f] for f in sizes] for sizes in [(50, 100), (700, 800)])
    equal = [tied[2 * f] / cga[f] for f in (50, 100, 200, 400)]
    clean = [errors("tied", "clean")[f] / errors("cga", "clean")[f] for f in (700, 800)]
    speed = [epochs_to(tied[700], "tied"), epochs_to(cga[700], "tied"), epochs_to(cga[700], "cga")]
    slopes = [100 * (tied[a] - tied[b]) / (b - a) for a, b in pairwise(FACTOR_COUNTS[2:])]
    worse = [e[800] / min(e.values()) for e in (tied, cga)]
    effects = [effect_of_mappings(model) for model in ("tied", "cga")]
    paired = _run(results, "mixed-tied-700-100")["measured"]["paired"]
    over = "Tied error over CGA's, at "
    yield claims(
        [
            ("CGA is better with few factors", over + "50 / 100", small, [r > 1 for r in small]),
            ("Tied is better with many", over + "700 / 800", large, [r < 1 for r in large]),
            ("The same, if test inputs are clean", over + "700 / 800", clean, [max(clean) < 1]),
            (
                "Tied is better for equal weights",
                over + "the weights of a CGA of 50 / 100 / 200 / 400 factors",
                equal,
                [r < 1 for r in equal],
            ),
            (
                "Tied converges faster",
                "Epochs to within 10% of a final error, at 700 factors; tied to its own / tied to "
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
    yield "Test error with 100 mapping units, on inputs masked as in training / on clean inputs:"
    yield table(
        ["Factors", *MODELS.values()],
        [
            [f, *([errors(m).get(f), errors(m, "clean").get(f)] for m in MODELS)]
            for f in FACTOR_COUNTS
        ],
    )
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    course, by_factors, by_weights = figure.subplots(1, 3)
    for factors in FACTOR_COUNTS:
        course.plot(curves("cga")[factors], curves("tied")[factors], ".-", label=str(factors))
    course.axline((cga[800], cga[800]), slope=1, color="grey", linewidth=0.8)
    course.set(xlabel="CGA's error, epoch by epoch", ylabel="the tied model's error")
    course.legend(title="factors", fontsize=8)
    for model, title in MODELS.items():
        weights = np.multiply(FACTOR_COUNTS, 0.169 if model == "tied" else 0.338)
        by_factors.plot(FACTOR_COUNTS, list(errors(model).values()), "o-", label=title)
        by_weights.plot(weights, list(errors(model).values()), "o-")
    by_factors.axvline(676, color="grey", linewidth=0.8)
    by_factors.set(xlabel="factors (line: 676)", ylabel="final error")
    by_factors.legend()
    by_weights.set(xlabel="thousands of filter weights", ylabel="final error")
    yield picture(folder, "figures-7-and-8", "Learning curves, and error against size", figure)
    yield "The tied model's first 48 complex filters of 350, real part above imaginary (Figure 9):"
    yield picture(folder, "dots-mixed-tied-700-100", "Filters")


def _memisevic(results: Results, folder: Path) -> Iterator[str]:
    """The claims of experiment 3 that fail above, on models that start as Memisevic's do."""
    sizes = [("tied", 100), ("cga", 100), ("tied", 700), ("cga", 800)]
    runs = [_run(results, "memisevic", *size, 100) for size in sizes]

    def errors(kind: str) -> list[float]:
        return [run["measured"][kind] for run in runs]

    few_tied, few_cga, many_tied, many_cga = errors("masked")
    worse = [many_tied / few_tied, many_cga / few_cga]
    clean = [e[2] / e[3] for e in map(errors, ("clean", "scaled"))]
    curves = [np.array(run["curves"]["masked"]) for run in runs]
    yield claims(
        [
            (
                "CGA is better with few factors",
                "Tied error over CGA's, at 100",
                few_tied / few_cga,
                [few_tied > few_cga],
            ),
            (
                "CGA degrades severely with many factors, and tied does not",
                "Error with many factors over that with 100; tied / CGA; severe is above 1.1",
                worse,
                [worse[0] <= 1.1 < worse[1]],
            ),
            (
                "Tied is better with many, if test inputs are clean",
                "Tied error over CGA's, on clean inputs as they are / scaled by the 0.7 that "
                "masking leaves",
                clean,
                [ratio < 1 for ratio in clean],
            ),
        ]
    )
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="epochs", ylabel="test error", xticks=range(0, 21, 5))
    for (model, factors), curve in zip(sizes, curves, strict=True):
        axes.plot(np.arange(len(curve)) + 1, curve, label=f"{MODELS[model]}, {factors} factors")
    axes.legend()
    yield picture(folder, "memisevic", "Learning curves from Memisevic's start", figure)
