"""The labelled pairs with which `keras-gae train` calibrates."""

import itertools
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np

import keras_gae
from keras_gae import data, transforms
from keras_gae._internal.images import as_pixels
from keras_gae.data.files import readers, table
from keras_gae.estimation import ShiftEstimator
from keras_gae.estimation.fitted import wrap
from keras_gae.estimation.harmonics import fit_spectrum
from keras_gae.estimation.spectrum import SpectralReadout

FEWEST, MOST = 10, 2500
SHIFTS = "shifts (right, down) in the pixels of images of any size"
HELD_OUT = 5  # One pair in this many.


class Labels(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    period: Any
    meaning: str


def have_contrast(*views: np.ndarray) -> np.ndarray:
    """For each pair, whether none of its images is blank."""
    spreads = (np.ptp(as_pixels(images, "images"), axis=(1, 2)) for images in views)
    return np.all([spread.reshape(len(spread), -1).any(axis=1) for spread in spreads], axis=0)


def listed(source: Path, shape: tuple[int, ...], period: float | None) -> Labels | None:
    """The pairs of a list that have values, or a random sample of very many."""
    pairs = data.read_pairs(source, shape) if readers.lists_pairs(source) else iter(())
    labelled = (pair for pair in pairs if pair.values)
    sample, rng = list(itertools.islice(labelled, MOST)), np.random.default_rng(0)
    for seen, pair in enumerate(labelled, MOST + 1):
        if (place := rng.integers(seen)) < MOST:
            sample[place] = pair
    if not sample:
        if period is not None:
            raise ValueError(f"--period needs a list of pairs with values. Received: {source}")
        return None
    sample = [pair for pair in sample if have_contrast(pair.x[None], pair.y[None])]
    values = np.array([list(pair.values.values()) for pair in sample])
    if len(sample) < FEWEST or not np.ptp(values, axis=0).all():
        raise ValueError(
            f"Calibration needs at least {FEWEST} pairs with values, not all equal, and "
            f"{len(sample)} have values and no blank image. Received: {source}"
        )
    names = list(sample[0].values)
    periods = [_usual_period(name) for name in names]
    if period is not None:  # Beside an angle, a shift does not become cyclic.
        periods = [(period or None) if usual or not any(periods) else None for usual in periods]
    x, y = np.stack([pair[:2] for pair in sample], axis=1)
    meaning = ", ".join(
        f"{name} (period {p:g})" if p else name for name, p in zip(names, periods, strict=True)
    )
    if len(names) == 1:
        return Labels(x, y, values[:, 0], periods[0], meaning)
    return Labels(x, y, values, tuple(periods), meaning)


def _usual_period(name: str) -> float | None:
    if table.words(name) & {"rad", "radians"}:
        return 2 * np.pi
    return 360 if table.words(name) & table.ANGLE_WORDS else None


def rendered(frames: Any, transform: transforms.Transform, seed: int) -> Labels:
    """Pairs made from frames that are spread over the whole source, and are not blank."""
    shown = np.concatenate([have_contrast(one) for one in frames.batch(250).as_numpy_iterator()])
    chosen = set(np.flatnonzero(shown)[:: -(-shown.sum() // MOST)])
    spread = np.stack([one for i, one in enumerate(frames.as_numpy_iterator()) if i in chosen])
    images = np.resize(spread, (MOST, *spread.shape[1:]))  # Few frames are repeated.
    x, y, values = data.labelled_pairs(images, transform, seed + 1)
    meaning = "degrees counter-clockwise"
    if isinstance(transform, transforms.Shift):
        meaning = SHIFTS
    elif isinstance(transform, transforms.Scale):
        values, meaning = np.log2(values), "log2 of the scale factor"  # So that steps add up.
    return Labels(x, y, values, transform.period, meaning)


def calibrated(model: Any, labels: Labels) -> tuple[Any, str]:
    """An estimator, and the end of a sentence on what it measures and how well."""
    x, y, values, period, meaning = labels

    def calibrate(rows: Any) -> Any:
        pairs = x[rows], y[rows], values[rows]
        estimator = keras_gae.calibrate(model, *pairs, period=period)
        return _of_any_size(estimator, *pairs) if meaning == SHIFTS else estimator

    # Taken evenly from the sorted values, so that the rest still has their variety.
    ranks = np.lexsort(values.reshape(len(x), -1).T).argsort()
    held = ranks % HELD_OUT == HELD_OUT // 2
    trial = calibrate(~held)
    gaps = trial.estimate(x[held], y[held])["value"] - values[held]
    errors = np.abs(wrap(gaps.reshape(len(gaps), -1), trial.readout.periods, np)).mean(axis=0)
    error = ", ".join(f"{one:.3g}" for one in errors)
    return calibrate(slice(None)), (
        f"measures {meaning}. Its mean error is {error} on {held.sum()} pairs of "
        f"{x.shape[2]}×{x.shape[1]} pixels whose values were held back."
    )


def _of_any_size(fixed: Any, x: np.ndarray, y: np.ndarray, shifts: np.ndarray) -> ShiftEstimator:
    """A shift's size depends on the resolution, so its estimator must do its own resizing."""
    model, readout = fixed.autoencoder, fixed.readout
    if not isinstance(readout, SpectralReadout):  # A regression won, but the search needs phases.
        fx, fy = (keras.ops.convert_to_numpy(model.project(images)) for images in (x, y))
        filters = model.filters[0].reshape(model.factors, -1)
        readout = fit_spectrum(fx, fy, shifts, [None, None], filters)
    return ShiftEstimator.of(model, readout, fixed.codebook)
