"""What learning gives `mnist-rotation`: `python benchmarks/harmonics.py`.

The control is a bank of circular harmonics, written down and never trained. It is as large as the
learned bank, and is calibrated in the same way on the same 20,000 labelled pairs.
"""

import keras
import numpy as np
from common import mnist, table

import keras_gae
from keras_gae import data, transforms, zoo
from keras_gae._internal.saving import copy_model

TURNS = transforms.Rotation()


def circular_harmonics(side, count):
    """The `count` slowest of `ring(radius) · exp(ikφ)`, as (pixels, real then imaginary parts)."""
    down, right = np.indices((side, side)).reshape(2, -1, 1) - (side - 1) / 2
    kinds = [(radius, k) for radius in range(1, side // 2) for k in range(1, 2 * side)]
    radii, ks = np.transpose(sorted(kinds, key=lambda kind: kind[1] / kind[0])[:count])
    rings = np.exp(-((np.hypot(down, right) - radii) ** 2))
    filters = rings * np.exp(1j * ks * np.arctan2(down, right))
    filters /= np.linalg.norm(filters, axis=0)
    return np.hstack([filters.real, filters.imag])


def plane_waves(side, count):
    """The `count` slowest of Fourier's basis, in the same form."""
    waves = [(u, v) for u in range(side // 2) for v in range(1 - side // 2, side // 2)]
    waves = sorted((wave for wave in waves if wave > (0, 0)), key=np.linalg.norm)[:count]
    filters = np.exp(2j * np.pi * (waves @ np.indices((side, side)).reshape(2, -1)).T / side) / side
    return np.hstack([filters.real, filters.imag])


def with_filters(like, bank=None):
    """An untrained model like this one. Its filters are random, or else made by `bank`."""
    keras.utils.set_random_seed(0)
    model = type(like).from_config(like.get_config())
    if bank:
        model.factor.kernels[0].assign(bank(like.image_shape[0], like.factors // 2))
    return model


def designed(like):
    model = with_filters(like, circular_harmonics)
    return keras_gae.calibrate(model, *data.labelled_pairs(mnist()[:20_000], TURNS), period=360)


def rows(estimators, cases, angles):
    for name, estimator in estimators.items():
        for wiener in (True, False):
            variant = copy_model(estimator)
            variant.plain_background = wiener
            gaps = (variant.estimate(x, y)["value"] - angles for x, y in cases)
            means = (np.abs((gap + 180) % 360 - 180).mean() for gap in gaps)
            yield [name, "With" if wiener else "Without", *(f"{mean:.4f}" for mean in means)]


if __name__ == "__main__":
    rng, learned = np.random.default_rng(0), zoo.load("mnist-rotation")
    *clean, angles = data.labelled_pairs(mnist("test")[:4000], TURNS, seed=1)
    noisy = [z + z.std(axis=(1, 2), keepdims=True) * rng.normal(size=z.shape) for z in clean]
    estimators = {"Learned": learned, "Circular harmonics": designed(learned.autoencoder)}
    table(
        ["Filters", "Wiener filter", "Clean (°)", "Noise as strong as the image (°)"],
        rows(estimators, [clean, noisy], angles),
    )
