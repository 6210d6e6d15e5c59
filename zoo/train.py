"""Train the zoo's estimators again: `python zoo/train.py NAME`. It replaces zoo/NAME/model.keras."""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import ops
from scipy import fft, ndimage

import keras_gae
from keras_gae import data, transforms, zoo
from keras_gae.estimation import resampling
from keras_gae.estimation.any_size import RotationEstimator, ShiftEstimator
from keras_gae.estimation.calibration import mismatch_limit
from keras_gae.estimation.centring import REACH, Centring
from keras_gae.estimation.harmonics import fit_spectrum

rng = np.random.default_rng(0)


def uniform(low, high, count):
    return rng.uniform(low, high, (count, 1, 1)).astype("float32")


def training_textures(size, count):
    """Sharpened and blurred by varied amounts, so that filters of all scales are worth learning."""
    images = data.load("textures", size=size, count=count).astype("float32")
    frequency = np.hypot(*np.indices((size, size), "float32")) / (2 * size)
    gain = (frequency + 0.03) ** uniform(0.6, 1.5, count)
    gain *= np.exp(-2 * (np.pi * frequency * uniform(0.3, 0.7, count)) ** 2)
    gain[:, 0, 0] = 0
    return fft.idctn(fft.dctn(images, axes=(1, 2)) * gain, axes=(1, 2))


def as_uint8(images):
    return np.rint(127.5 + 127 * images / np.abs(images).max((1, 2), keepdims=True)).astype("uint8")


def photographed_pairs(transform, size, count):
    """Labelled crops of larger scenes, each with its own resampling, blur and noise."""
    scenes = data.load("textures", "validation", size=size + 16, count=count).astype("float32")
    warps, values = transform.draw(rng, count)
    # In half of the pairs, x is the scene itself.
    linear, offset = np.linalg.inv(warps[::2, :1, :, :2]), warps[::2, :1, :, 2:].copy()
    warps[::2, :, :, 2:] -= offset
    warps[::2] = linear @ warps[::2]
    points = np.vstack(
        [np.indices((size, size)).reshape(2, -1)[::-1] - (size - 1) / 2, np.ones(size**2)]
    )
    views = np.empty((2, count, size, size), "float32")
    for i, scene in enumerate(scenes):
        scene, order = ndimage.gaussian_filter(scene, rng.uniform(0, 0.7)), rng.choice([1, 1, 3])
        for view, warp in zip(views, warps[i], strict=True):
            places = (warp @ points)[::-1] + (len(scene) - 1) / 2
            view[i].flat = ndimage.map_coordinates(scene, places, order=order, mode="reflect")
    views += rng.standard_normal(views.shape, "float32") * uniform(0, 1, count) ** 3 * 3
    return *views, values


def views_of(images, side, share=1.0, jitter=0.0):
    """Central views, moved at random by up to `jitter` of their own pixels."""
    span = np.full((len(images), 2), share * images.shape[1], "float32")
    centre = rng.uniform(-jitter, jitter, span.shape).astype("float32") * span / side
    return ops.convert_to_numpy(resampling.view(images, centre, span, side))


def masked(views):
    return ops.convert_to_numpy(resampling.masked(views))


def tolerant_filters(model, x, y, angles, side, share, jitter, count):
    """The mixtures of the model's filters that best bear a wrong centre, on views of this side."""
    full = model.image_shape[0]
    pixels = np.eye(side * side, dtype="float32").reshape(-1, side, side)
    enlarge = masked(pixels if side == full else views_of(pixels, full)).reshape(side * side, -1)
    filters = model.filters[0].reshape(model.factors, -1) @ enlarge.T
    flat = (views_of(z, side, share, jitter).reshape(len(z), -1) for z in (x, y))
    fx, fy = (z @ filters.T / (z @ enlarge).std(axis=1, keepdims=True) for z in flat)
    readout = fit_spectrum(fx, fy, angles[:, None], [360.0], filters)
    mixing, signal, residual, _, pooling, frequencies, *_ = readout.get_weights()
    best = np.argsort(-signal / residual)[:count]
    weights = np.sqrt(signal / (residual * (residual + 2 * signal)))
    mixed = (filters.T @ mixing).reshape(side, side, 2, -1) * weights
    harmonics = np.rint(np.rad2deg(pooling @ frequencies[:, 0]))
    return mixed[..., best].reshape(side, side, -1), harmonics[best]


def for_any_size(kind, estimator, x, y, **parts):
    """Put the front end on, and set the confidence by the pairs as it sees them."""
    parts |= {name: getattr(estimator, name) for name in ("autoencoder", "readout", "codebook")}
    result = kind(
        value_shape=estimator.value_shape,
        mismatch_limit=1,
        reliability=1,
        plain_background=False,
        **parts,
    )
    related, unrelated = (result._measure(x[:500], z).mismatch for z in (y[:500], y[-500:]))
    result.mismatch_limit = mismatch_limit(*map(ops.convert_to_numpy, (related, unrelated)))
    return result


def train_rotation():
    model = keras_gae.TiedGatedAutoencoder((28, 28), factors=512, mappings=32)
    images = as_uint8(masked(training_textures(28, 30_000)))
    model.fit(data.transformed_pairs(images, transforms.Rotation()), epochs=40, verbose=2)
    return model


def calibrate_rotation(model, calibrate=keras_gae.calibrate):
    x, y, angles = photographed_pairs(transforms.Rotation(), 28, 12_000)
    views = masked(views_of(x, 28)), masked(views_of(y, 28))
    centring = Centring.from_filters(
        coarse=tolerant_filters(model, x, y, angles, 20, 20 / (20 + 2 * REACH), 0.6, 40),
        fine=tolerant_filters(model, x, y, angles, 28, 0.9, 0.4, 48),
    )
    estimator = calibrate(model, *views, angles, period=360)
    return for_any_size(RotationEstimator, estimator, x, y, centring=centring)


def train_shift():
    model = keras_gae.TiedGatedAutoencoder((32, 32), factors=384, mappings=32)
    images = as_uint8(training_textures(32, 20_000))
    model.fit(data.transformed_pairs(images, transforms.Shift(-6, 6)), epochs=40, verbose=2)
    return model


def calibrate_shift(model, calibrate=keras_gae.calibrate):
    x, y, shifts = photographed_pairs(transforms.Shift(-6, 6), 32, 6000)
    estimator = calibrate(model, views_of(x, 32), views_of(y, 32), shifts)
    return for_any_size(ShiftEstimator, estimator, x, y)


def train_mnist():
    model = keras_gae.TiedGatedAutoencoder((28, 28))
    pairs = data.transformed_pairs(data.load("mnist"), transforms.Rotation())
    model.fit(pairs, epochs=150, verbose=2)
    return model


def calibrate_mnist(model, calibrate=keras_gae.calibrate):
    pairs = data.labelled_pairs(data.load("mnist", count=20_000), transforms.Rotation())
    return calibrate(model, *pairs, period=360)


RECIPES = {
    "image-rotation": (train_rotation, calibrate_rotation),
    "image-shift": (train_shift, calibrate_shift),
    "mnist-rotation": (train_mnist, calibrate_mnist),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--autoencoder", help="a .keras file to calibrate, in place of training")
    arguments = parser.parse_args()
    train, calibrate = RECIPES[arguments.name]
    keras.utils.set_random_seed(0)
    model = keras.saving.load_model(arguments.autoencoder) if arguments.autoencoder else train()
    zoo.save(calibrate(model), Path(__file__).parent / arguments.name)
