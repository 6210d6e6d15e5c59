"""Cross-validation: readouts tried on labelled pairs that they were not fitted to."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.inference import Batched
from keras_gae.estimation.background import quieten
from keras_gae.estimation.fitted import Periods, Reading, wrap
from keras_gae.estimation.judge import Trials
from keras_gae.estimation.variations import Pairs, variations

Fit = Callable[[np.ndarray], Any]  # From rows of the labelled pairs to a readout.
Measure = Callable[[np.ndarray, np.ndarray], Any]  # From x and y to a `tabled` reading.
Reader = Callable[[Pairs], tuple[np.ndarray, np.ndarray]]  # To errors, certainty and signs.

FEWEST, MOST = 100, 1024  # Pairs to hold out, a quarter of all at a time.
FEWEST_VARIED = 256  # Pairs in each variation of a fold.
WELL_FITTING = 0.6  # A quantile of the mismatch of right answers.


def examine(
    measurer: Callable[[Any], Measure],
    fits: Sequence[Fit],
    labelled: Pairs,
    tolerance: np.ndarray,
    costly: bool = False,
) -> tuple[Fit, Trials]:
    """The fit that errs least on held-out pairs, and its trials on such and their variations.

    `measurer` gives a readout's way of reading pairs. If that is `costly`, it reads fewer.
    """
    rows, rng = np.arange(len(labelled.x)), np.random.default_rng(0)
    size = min(-(-len(rows) // 4), FEWEST if costly else MOST)
    folds = [rows[start : start + size] for start in rows[:FEWEST:size]]
    # Each reading is of this many pairs, and so compiles once.
    count = size if costly else max(size, FEWEST_VARIED)

    def reader(fit: Fit, fold: np.ndarray) -> Reader:
        readout = fit(np.delete(rows, fold))
        return _reader(measurer(readout), readout.periods)

    readers = [reader(fit, folds[0]) for fit in fits]
    first = labelled.take(np.resize(folds[0], count))
    best = int(np.argmin([np.mean(np.abs(read(first)[0][:size]) / tolerance) for read in readers]))
    parts = []
    for fold in folds:
        read = readers[best] if fold is folds[0] else reader(fits[best], fold)
        repeated = np.resize(fold, count)
        varied = variations(labelled, repeated, rng)
        for kind, pairs in enumerate(itertools.chain([labelled.take(repeated)], varied)):
            errors, signs = (z[: count if kind else len(fold)] for z in read(pairs))
            errors = errors if pairs.moves is None else _beyond(pairs.moves, errors)
            flags = (np.full(len(signs), z) for z in (kind == 0, pairs.lucky, pairs.guessed))
            parts.append((signs[:, 1:], signs[:, 0], np.abs(errors), *flags))
    *columns, guessed = map(np.concatenate, zip(*parts, strict=True))
    trials = Trials(*columns)

    # Where a pair of guessed value fits well, the guess is likelier to be wrong than the answer.
    right, mismatch = (trials.errors <= tolerance).all(axis=1), trials.signs[:, 0]
    usual = np.quantile(mismatch[~guessed & (right | trials.labelled)], WELL_FITTING)
    return fits[best], Trials(*(z[~guessed | right | (mismatch > usual)] for z in trials))


def through(model: Any, plain_background: bool, readout: Any) -> Measure:
    """How a readout reads pairs through an autoencoder."""

    def measure(*pair: Any) -> Any:
        return tabled(readout.measure(model, *(map(quieten, pair) if plain_background else pair)))

    # Eager TensorFlow beats compiling for a few calls, but eager JAX compiles each operation apart.
    return measure if backends.on_tensorflow() else Batched(readout, measure)


def tabled(reading: Reading) -> tuple[Any, Any]:
    return reading.value, ops.stack([reading.certainty, *reading.signs()], axis=1)


def _reader(measure: Measure, periods: Periods) -> Reader:
    def read(pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        results = measure(pairs.x.astype("float32"), pairs.y.astype("float32"))
        estimates, signs = (np.asarray(z, "float64") for z in results)
        return wrap(estimates - pairs.values, periods, np), signs

    return read


def _beyond(moves: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The errors, less what the moves add to the value if it is these that are measured."""
    weights = np.ones((len(moves), 1))
    for _ in range(10):  # Least absolute deviations.
        left = errors - moves @ np.linalg.lstsq(weights * moves, weights * errors)[0]
        weights = (np.linalg.norm(left, axis=1, keepdims=True) + 1e-9) ** -0.5
    explained = np.median(np.abs(left), axis=0) < 0.5 * np.median(np.abs(errors), axis=0)
    return np.where(explained, left, errors)
