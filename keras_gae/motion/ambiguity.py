"""Whether two aligned views would fit as well at another shift, as a repeating pattern does."""

import numpy as np
from keras import ops

from keras_gae._internal.algebra import cross, power
from keras_gae._internal.resampling import enlarge
from keras_gae._internal.tensors import Tensor
from keras_gae.motion.cells import CELL


def echo(views: Tensor, seen: Tensor) -> Tensor:
    """The highest peak of the correlation of the views' edges, other than that at no shift.

    Args:
        views: All of x and then all of y, of one contrast: `(2k, side, side)`.
        seen: 1 for each of the k pairs' cells that both frames show.
    """
    falling, rising = views[:, 1:, 1:] - views[:, :-1, :-1], views[:, 1:, :-1] - views[:, :-1, 1:]
    slopes = ops.concatenate([falling, rising], axis=-1)  # As complex numbers.
    shown = enlarge(ops.concatenate([seen, seen]), CELL)[:, 1:, 1:]
    strength = power(slopes) * shown
    # Every edge counts alike, unless it is faint.
    scale = shown * ops.rsqrt(strength + ops.mean(ops.sqrt(strength), (1, 2), True) ** 2 + 1e-9)
    slopes = slopes * ops.concatenate([scale, scale], axis=-1)
    slopes -= ops.mean(slopes, axis=1, keepdims=True)
    slopes *= ops.rsqrt(2 * ops.mean(ops.square(slopes), (1, 2), True) + 1e-9)

    scores = correlated(slopes, reach := views.shape[1] // 3)
    highest = ops.max_pool(scores[..., None], 3, 1, "same", "channels_last")[..., 0]
    apart = np.hypot(*np.indices(scores.shape[1:]) - reach) > 2
    return ops.max(ops.where((scores >= highest) & apart, scores, 0.0), axis=(1, 2))


def correlated(z: Tensor, reach: int) -> Tensor:
    """The mean real product of square complex images and the later half, at shifts up to ±reach."""
    side, shifts = z.shape[1], np.arange(-reach, reach + 1)
    waves = np.arange(side + reach) / (side + reach)
    spectra = _fourier(z, -np.outer(np.arange(side), waves))
    sums = _fourier(cross(*ops.split(spectra, 2)), np.outer(waves, shifts))[..., : len(shifts)]
    return sums / np.outer(*2 * [len(waves) * (side - np.abs(shifts))]).astype("float32")


def _fourier(z: Tensor, turns: np.ndarray) -> Tensor:
    """Along both axes of complex images, by matrix products, which every runtime has."""
    cos, sin = np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)
    basis, (given, made) = np.block([[cos, sin], [-sin, cos]]).astype("float32"), turns.shape
    for rows in given, made:
        z = ops.reshape(ops.matmul(ops.reshape(z, (-1, 2 * given)), basis), (-1, rows, 2, made))
        z = ops.reshape(ops.transpose(z, (0, 3, 2, 1)), (-1, made, 2 * rows))
    return z
