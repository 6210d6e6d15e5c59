"""Droniou & Sigaud's task: random dots that turn or shift, and what they measure of a model."""

from itertools import product
from typing import Any

import numpy as np
from scipy import ndimage

from keras_gae import plots
from keras_gae.experiments.recipes import Recipe
from keras_gae.experiments.task import Sources, Task
from keras_gae.models import papers

SHAPE = (13, 13)
ANGLES = np.arange(-50, 51)
SHIFTS = list(product(range(-3, 4), repeat=2))
IMAGES_PER_ANGLE = 500
KEPT = 0.7


def dots(recipe: Recipe, sources: Sources) -> Task:
    rng = np.random.default_rng([recipe.seed, recipe.split == "test"])
    groups, measure = {
        "dots-rotations": ([rotations(ANGLES)], _spectra),
        "dots-eleven": ([rotations(ANGLES[::10])], _interpolation),
        "dots-mixed": ([rotations(ANGLES), shifts()], _quadrature),
    }[recipe.data]

    def two_frame_clips(count: int) -> np.ndarray:
        return np.vstack([np.stack(pairs(g, count // len(groups), rng), axis=1) for g in groups])

    train, test = map(two_frame_clips, (1000, 200) if sources.quick else (100_000, 10_000))
    x, y = test.swapaxes(0, 1)
    # Masks are not rescaled, so clean inputs are stronger than any that a model trained on.
    gains = {"masked": _masks(len(x), rng), "clean": 1.0, "scaled": KEPT}
    return Task(
        SHAPE,
        list(train.swapaxes(0, 1)),
        lambda model: measure(model, rng) | {n: _error(model, x, y, g) for n, g in gains.items()},
        plots.filters,
        track=lambda model: {"masked": _error(model, x, y, gains["masked"])},
    )


def rotations(angles: np.ndarray) -> list[np.ndarray]:
    """For each angle, the matrix whose rows are the single pixels, turned by cubic splines."""
    return [ndimage.rotate(_pixels(), a, (1, 2), reshape=False) for a in angles]


def shifts() -> list[np.ndarray]:
    return [ndimage.shift(_pixels(), (0, *shift), order=0) for shift in SHIFTS]


def _pixels() -> np.ndarray:
    return np.eye(SHAPE[0] * SHAPE[1], dtype="float32").reshape(-1, *SHAPE)


def pairs(
    matrices: list[np.ndarray], count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Pair i has transformation `i % len(matrices)`. Pixels that x does not cover are redrawn."""
    x, y = rng.standard_normal((2, count, *SHAPE), "float32")
    for i, matrix in enumerate(matrices):
        own = slice(i, None, len(matrices))
        moved = np.tensordot(x[own].reshape(-1, len(matrix)), matrix, 1)
        y[own] = np.where(matrix.sum(axis=0) > 0.5, moved, y[own])
    return x, y


def _masks(count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.random((2, count, *SHAPE)) < KEPT


def _error(model: Any, x: np.ndarray, y: np.ndarray, gains: Any) -> float:
    """The paper's error of y, from inputs that are multiplied by `gains`."""
    a, b = np.stack([x, y]) * gains
    squares = np.square(model.transform(a, model.encode(a, b)) - y)
    return float(np.sum(squares * papers.gaussian(SHAPE)) / len(y))


def _mean_by_angle(measure: Any, rng: np.random.Generator) -> np.ndarray:
    values = measure(*pairs(rotations(ANGLES), IMAGES_PER_ANGLE * len(ANGLES), rng))
    return values.reshape(IMAGES_PER_ANGLE, len(ANGLES), -1).mean(axis=0)


def _complex_filters(model: Any) -> np.ndarray:
    real, imaginary = np.split(model.filters[0], 2)
    return real + 1j * imaginary


def _spectra(model: Any, rng: np.random.Generator) -> dict[str, Any]:
    """How the factor layer's mean activations correlate between each two angles."""
    filters = _complex_filters(model).reshape(model.factors // 2, -1).T

    def factors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return (y.reshape(len(y), -1) @ filters) * np.conj(x.reshape(len(x), -1) @ filters)

    means = _mean_by_angle(factors, rng)[::2]
    return {
        "angles": ANGLES[::2],
        "inner": np.corrcoef(means.real),
        "cross": np.corrcoef(means.imag),
    }


def _interpolation(model: Any, rng: np.random.Generator) -> dict[str, Any]:
    """The mean code of each angle, and the error at the trained angles and halfway between."""

    def error(angles: np.ndarray) -> float:
        return _error(model, *pairs(rotations(angles), 10_000, rng), _masks(10_000, rng))

    codes = _mean_by_angle(model.encode, rng)
    return {"codes": codes, "seen": error(ANGLES[::10]), "between": error(ANGLES[5::10])}


def _quadrature(model: Any, rng: np.random.Generator) -> dict[str, Any]:
    """The share of filter pairs that act as one complex eigenvector of a turn or of a shift.

    Such a pair, once moved, is itself times a phase. Unrelated filters are not.
    """
    filters = _complex_filters(model)
    moved = [ndimage.rotate(filters, 30, (1, 2), reshape=False), ndimage.shift(filters, (0, 2, 1))]
    likeness = abs((np.stack(moved) * filters.conj()).sum((2, 3))) / (abs(filters) ** 2).sum((1, 2))
    return {"paired": np.mean(likeness.max(axis=0) > 0.5)}
