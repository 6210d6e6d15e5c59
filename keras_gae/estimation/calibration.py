"""Fitting an estimator to labelled pairs."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import backends, images
from keras_gae._internal.batching import Batched
from keras_gae._internal.saving import copy_model
from keras_gae.estimation import harmonics
from keras_gae.estimation.background import has_plain_background
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.fitted import TOLERANCE, Periods, extent, wrap
from keras_gae.estimation.inputs import as_pairs
from keras_gae.estimation.regression import Codebook, CodeReadout
from keras_gae.models.autoencoder import Autoencoder
from keras_gae.models.convolutional import ConvolutionalGatedAutoencoder

FEWEST_PAIRS = 5
MOST_PAIRS = 20_000  # More add no accuracy, so a random sample is taken.
MOST_HELD_OUT = 1000


def calibrate(model: Any, x: Any, y: Any, values: Any, period: Any = None) -> Estimator:
    """Teach a trained model your units, from pairs whose values you know. A hundred will do.

    Two readouts are fitted: one on the angles by which the filters' responses turn, which suits
    rotations and shifts, and a regression on the code, which suits anything. The one that does
    better on a held-out quarter of the pairs is then fitted to them all.

    Args:
        model: A trained `GatedAutoencoder` or `TiedGatedAutoencoder`. It is copied.
        x: The first image of each pair.
        y: The second.
        values: What turned each x into its y: `(n,)` numbers or `(n, d)` vectors.
        period: 360 for degrees, or `None` if the values are not cyclic. For vectors, one for all
            columns or one for each. Cyclic estimates lie in [-period / 2, period / 2).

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
            "A convolutional model has a code for each position, and needs no labels: "
            "give it to `motion.MotionEstimator`. Received: a ConvolutionalGatedAutoencoder"
        )
    if not isinstance(model, Autoencoder):
        raise TypeError(
            "`model` must be a gated autoencoder; that of an estimator is its `.autoencoder`. "
            f"Received: {type(model).__name__}"
        )
    x, y = as_pairs(x, y, model.image_shape)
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
    order = np.random.default_rng(0).permutation(len(x))[:MOST_PAIRS]
    values = values[order]

    model = copy_model(model)
    describe = Batched(model, lambda x, y: (model([x, y]), model.project(x), model.project(y)))
    codes, fx, fy = describe(x[order], y[order])
    plain_background = has_plain_background(x[order[:MOST_HELD_OUT]])
    held = min(-(-len(order) // 4), MOST_HELD_OUT)
    # The held-out pairs, and as many unrelated ones.
    pairs = x[np.tile(order[:held], 2)], y[np.concatenate([order[:held], order[-held:]])]

    fits: list[Callable[[slice], Any]] = [lambda i: CodeReadout.fit(codes[i], values[i], periods)]
    if len(periods) in harmonics.LATTICES and model.factors % 2 == 0:
        filters = model.filters[0].reshape(model.factors, -1)
        spectral = functools.partial(harmonics.fit_spectrum, periods=periods, filters=filters)
        if plain_background:  # Noise is then taken out first, and needs less allowance.
            spectral = functools.partial(spectral, noise=0.001)
        fits.append(lambda i: spectral(fx[i], fy[i], values[i]))
    trials = []
    for fit in fits:
        estimates, mismatch, _ = _try(fit(slice(held, None)), model, *pairs)
        errors = np.abs(wrap(estimates[:held] - values[:held], periods, np))
        trials.append((errors / extent(values, periods), mismatch, fit))
    errors, mismatch, fit = min(trials, key=lambda trial: trial[0].mean())

    return Estimator(
        model,
        readout=fit(slice(None)),
        codebook=Codebook.fit(codes, values, periods),
        value_shape=value_shape,
        mismatch_limit=_mismatch_limit(mismatch[:held], mismatch[held:]),
        reliability=np.mean(1 / (1 + (errors.max(axis=1) / (2 * TOLERANCE)) ** 4)),
        plain_background=plain_background,
    )


def _try(readout: Any, model: Any, x: np.ndarray, y: np.ndarray) -> list[np.ndarray]:
    measure = functools.partial(readout.measure, model)
    # Eager TensorFlow beats compiling for one call, but eager JAX compiles each operation apart.
    reading = measure(x, y) if backends.on_tensorflow() else Batched(readout, measure)(x, y)
    return [ops.convert_to_numpy(part) for part in reading]


def _mismatch_limit(related: np.ndarray, unrelated: np.ndarray) -> float:
    """The mismatch at which confidence falls to a half."""
    # Where all pairs show one object, mixed pairs are related too, and set no limit.
    return float(max(np.quantile(unrelated, 0.05), 2 * np.quantile(related, 0.9), 0.05))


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
