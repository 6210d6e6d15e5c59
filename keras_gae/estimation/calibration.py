"""Fitting an estimator to labelled pairs."""

import functools
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.inference import Batched
from keras_gae._internal.saving import copy_model
from keras_gae.estimation import harmonics
from keras_gae.estimation.background import has_plain_background
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.examiner import Fit, examine, through
from keras_gae.estimation.fitted import TOLERANCE, Periods, extent, wrap
from keras_gae.estimation.inputs import as_pairs
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook, fit_regression, swapping_negates
from keras_gae.estimation.variations import Pairs
from keras_gae.models.autoencoder import Autoencoder
from keras_gae.models.convolutional import ConvolutionalGatedAutoencoder

FEWEST_PAIRS = 5
MOST_PAIRS = 20_000  # More add no accuracy, so a random sample is taken.
BOUNDED_TOLERANCE = 1 / 12  # Of the labels' span.


def calibrate(
    model: Any, x: Any, y: Any, values: Any, period: Any = None, tolerance: Any = None
) -> Any:
    """Teach a trained model your units, from pairs whose values you know. A hundred will do.

    Two readouts are fitted: one on the angles by which the filters' responses turn, which suits
    rotations and shifts, and a regression on the code, which suits anything. The one that does
    better on a held-out quarter of the pairs is then fitted to them all. Its confidence and
    expected error are fitted to how it does on held-out pairs, and on variations of them.

    From a `motion.MotionEstimator`, the values are read by a regression on its optical flow. That
    needs no training on your objects, but y must still look like x. The result has `estimate`,
    `save` and `export`, and no `autoencoder` or `code_for`.

    Args:
        model: A trained `GatedAutoencoder`, `TiedGatedAutoencoder` or `MotionEstimator`. It is
            copied.
        x: The first image of each pair.
        y: The second.
        values: What turned each x into its y: `(n,)` numbers or `(n, d)` vectors.
        period: 360 for degrees, or `None` if the values are not cyclic. For vectors, one for all
            columns or one for each. Cyclic estimates lie in [-period / 2, period / 2).
        tolerance: The largest error that counts as right for the confidence, for all columns or
            for each. By default a 36th of the period, or else a twelfth of the values' span.
            An answer is right only if all its columns are.

    Example:
        >>> from keras_gae import data, transforms, zoo
        >>> model = zoo.load("mnist-rotation").autoencoder
        >>> digits, turns = data.load("digits", size=28, count=100), transforms.Rotation()
        >>> estimator = calibrate(model, *data.labelled_pairs(digits, turns), period=360)
        >>> result = estimator.estimate(digits[:1], np.rot90(digits[:1], axes=(1, 2)))
        >>> round(result["value"][0])
        90
    """
    if isinstance(model, ConvolutionalGatedAutoencoder):
        raise TypeError(
            "A convolutional model has a code for each position. For frames of any size, calibrate "
            "a `MotionEstimator`, such as `image-motion`. Received: a ConvolutionalGatedAutoencoder"
        )
    own_way = getattr(model, "_calibrated", None)  # That of `motion`, which imports this package.
    if not (own_way or isinstance(model, Autoencoder)):
        raise TypeError(
            "`model` must be a `MotionEstimator` or a gated autoencoder; that of an estimator is "
            f"its `.autoencoder`. Received: {type(model).__name__}"
        )
    x, y = as_pairs(x, y, model.image_shape, model.y_shape)
    values = images.as_array(values, "values").astype("float64")
    images.check_counts(x=x, values=values)
    value_shape, periods = values.shape[1:], _as_periods(period, values)
    values = wrap(values.reshape(len(x), -1), periods, np)
    if len(x) < FEWEST_PAIRS or not np.ptp(values, axis=0).any():
        raise ValueError(
            f"Calibration needs at least {FEWEST_PAIRS} pairs, of at least two different values. "
            f"Received: {len(x)} pairs, of {len(np.unique(values, axis=0))} different values"
        )
    if x.min() == x.max() or y.min() == y.max():
        raise ValueError("The labelled images are blank, so they show no transformation.")
    tolerance = _as_tolerance(tolerance, values, periods)
    order = np.random.default_rng(0).permutation(len(x))[:MOST_PAIRS]
    x, y, values, *_ = labelled = Pairs(x, y, values).take(order)
    if own_way:
        return own_way(labelled, periods, tolerance, value_shape)

    model = copy_model(model)
    codes = model.encode(x, y)
    plain_background = model.shapes.alike and has_plain_background(x[:1000])
    fits = _fits(model, labelled, codes, periods, plain_background)
    measurer = functools.partial(through, model, plain_background)
    fit, trials = examine(measurer, fits, labelled, tolerance)
    readout = fit(np.arange(len(x)))
    ranges = ops.convert_to_numpy(readout.ranges())
    trials = trials._replace(errors=trials.errors / ranges)
    return Estimator(
        model,
        readout=readout,
        codebook=Codebook.fit(codes, values, periods),
        value_shape=value_shape,
        judge=Judge.fit(trials, tolerance / ranges, has_surplus=model.shapes.alike),
        plain_background=plain_background,
    )


def _fits(
    model: Any, labelled: Pairs, codes: np.ndarray, periods: Periods, plain_background: bool
) -> list[Fit]:
    """The readouts that suit this model, each as a function of the rows to fit it to."""
    (x, y, values, *_), alike = labelled, model.shapes.alike
    sides = [(codes, values)]
    if alike and swapping_negates(codes, swapped := model.encode(y, x), values, periods):
        sides.append((swapped, wrap(-values, periods, np)))

    def regression(rows: np.ndarray) -> Any:
        points, targets = (np.vstack(np.stack(z, 1)[rows]) for z in zip(*sides, strict=True))
        return fit_regression(points, targets, periods)

    if not alike or len(periods) not in harmonics.LATTICES or model.factors % 2:
        return [regression]
    project = Batched(model, model.project)
    fx, fy, filters = project(x), project(y), model.filters[0].reshape(model.factors, -1)
    # Noise on a plain background is taken out first, and needs less allowance.
    noise, on_pixels = 0.001 if plain_background else harmonics.NOISE, model.encoder is None

    def spectrum(rows: np.ndarray) -> Any:
        pairs = fx[rows], fy[rows], values[rows]
        return harmonics.fit_spectrum(*pairs, periods, filters, noise, on_pixels)

    return [regression, spectrum]


def _as_tolerance(tolerance: Any, values: np.ndarray, periods: Periods) -> np.ndarray:
    if tolerance is None:
        return extent(values, periods) * [TOLERANCE if p else BOUNDED_TOLERANCE for p in periods]
    given = np.asarray(tolerance)
    fits = given.dtype.kind in "iuf" and given.shape in ((), (len(periods),))
    if not (fits and np.all((given > 0) & (given < np.inf))):
        raise ValueError(
            f"`tolerance` must be a positive number, or one for each of the {len(periods)} "
            f"columns of `values`. Received: {tolerance=}"
        )
    return given * np.ones(len(periods))


def _as_periods(period: Any, values: np.ndarray) -> Periods:
    if values.ndim > 2:
        raise ValueError(f"`values` must be (n,) or (n, d). Received: shape={values.shape}")
    columns = values[0].size
    periods = list(period) if np.ndim(period) else [period] * columns
    numbers = [p for p in periods if p is not None]
    if len(periods) != columns or not all(
        np.asarray(p).dtype.kind in "iuf" and 0 < p < np.inf for p in numbers
    ):
        raise ValueError(
            "`period` must be a positive number or None, or one of these for each of the "
            f"{columns} columns of `values`. Received: period={period!r}"
        )
    return [p and float(p) for p in periods]
