"""Train the zoo's estimators again: `python zoo/train.py NAME`. It replaces the saved model."""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import ops
from scipy import fft, ndimage

import keras_gae
from keras_gae import CIR, Ramp, data, motion, transforms, zoo
from keras_gae.estimation import RotationEstimator, ShiftEstimator, resampling
from keras_gae.estimation.blur import BlurReadout
from keras_gae.estimation.centring import REACH, Centring
from keras_gae.estimation.harmonics import fit_spectrum
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook
from keras_gae.optimizers import CosineAdam

# Stated in full, so that a change of the package's defaults leaves these models as they are.
OPTIONS = {
    "cir": CIR(Ramp(0, 0.9, 0.2, 0.7), k=Ramp(2, 1, 0.2, 0.7), exact=False, pool_size=250, pull=0),
    "masking": Ramp(0.2, 0, 0.3, 0.8),
    "rescale_masked": True,
    "directions": "alternate",
    "pixel_reduction": "mean",
    "normalize": True,
    "damping": 0.3,
    "activation": "sphere",
    "tie_mapping": False,
    "use_bias": True,
    "filter_initializer": keras.initializers.VarianceScaling(0.003),
    "mapping_initializer": "lecun_normal",
}
TURNS, SHIFTS = transforms.Rotation(), transforms.Shift(-6, 6)


def tied(side, factors):
    sizes = {"factors": factors, "code_factors": factors, "mappings": 32, "hidden_units": (128,)}
    return keras_gae.TiedGatedAutoencoder((side, side), **sizes, **OPTIONS)


def trained(model, images, transform, seed, epochs, batch_size, rate=0.006, shrink=0.1):
    model.compile(CosineAdam(rate, shrink, beta_2=0.99, global_clipnorm=1.0))
    model.fit(data.transformed_pairs(images, transform, batch_size, seed), epochs=epochs, verbose=2)
    return model


def uniform(rng, low, high, count):
    return rng.uniform(low, high, (count, 1, 1)).astype("float32")


def training_textures(size, count, sharpening):
    """Sharpened and blurred by varied amounts, so that filters of all scales are worth learning."""
    rng = np.random.default_rng(0)
    images = data.load("textures", size=size, count=count).astype("float32")
    frequency = np.hypot(*np.indices((size, size), "float32")) / (2 * size)
    gain = (frequency + 0.03) ** uniform(rng, *sharpening, count)
    gain *= np.exp(-2 * (np.pi * frequency * uniform(rng, 0.3, 0.7, count)) ** 2)
    gain[:, 0, 0] = 0
    return fft.idctn(fft.dctn(images, axes=(1, 2)) * gain, axes=(1, 2))


def as_uint8(images):
    return np.rint(127.5 + 127 * images / np.abs(images).max((1, 2), keepdims=True)).astype("uint8")


def photographed_pairs(transform, size, count, noise):
    """Labelled crops of larger scenes, each with its own resampling, blur and noise."""
    rng = np.random.default_rng(1)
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
    views += rng.standard_normal(views.shape, "float32") * uniform(rng, 0, 1, count) ** 3 * noise
    return *views, values


def views_of(images, side, share=1.0, offsets=0.0):
    """Central views, moved by these many of their own pixels."""
    span = np.full((len(images), 2), share * images.shape[1], "float32")
    centre = np.float32(offsets) * span / side
    return ops.convert_to_numpy(resampling.view(images, centre, span, side))


def masked(views):
    return ops.convert_to_numpy(resampling.masked(views))


def tolerant_filters(model, x, y, angles, side, share, jitter, count):
    """The mixtures of the model's filters that best bear a wrong centre, on views of this side."""
    full = model.image_shape[0]
    pixels = np.eye(side * side, dtype="float32").reshape(-1, side, side)
    enlarge = masked(pixels if side == full else views_of(pixels, full)).reshape(side * side, -1)
    filters = model.filters[0].reshape(model.factors, -1) @ enlarge.T
    offsets = np.random.default_rng(2).uniform(-jitter, jitter, (2, len(x), 2))
    flat = (views_of(z, side, share, offsets[i]).reshape(len(z), -1) for i, z in enumerate([x, y]))
    fx, fy = (z @ filters.T / (z @ enlarge).std(axis=1, keepdims=True) for z in flat)
    readout = fit_spectrum(fx, fy, angles[:, None], [360.0], filters)
    mixed, signal, residual, _, pooling, frequencies, *_ = readout.get_weights()
    best = np.argsort(-signal / residual)[:count]
    weights = np.sqrt(signal / (residual * (residual + 2 * signal)))
    mixed = mixed.reshape(side, side, 2, -1) * weights
    harmonics = np.rint(np.rad2deg(pooling @ frequencies[:, 0]))
    return mixed[..., best].reshape(side, side, -1), harmonics[best]


def fitted(model, x, y, values, periods):
    """The readout and the codebook, from labelled views."""
    fx, fy = (ops.convert_to_numpy(model.project(views)) for views in (x, y))
    columns, filters = values.reshape(len(x), -1), model.filters[0].reshape(model.factors, -1)
    readout = fit_spectrum(fx, fy, columns, periods, filters)
    return readout, Codebook.fit(model.encode(x, y), columns, periods)


def train_rotation(seed):
    images = as_uint8(masked(training_textures(28, 30_000, sharpening=(0.6, 1.5))))
    return trained(tied(28, factors=512), images, TURNS, seed, epochs=80, batch_size=250)


def calibrate_rotation(model):
    x, y, angles = photographed_pairs(TURNS, 28, 12_000, noise=3)
    views = masked(views_of(x, 28)), masked(views_of(y, 28))
    centring = Centring.from_filters(
        coarse=tolerant_filters(model, x, y, angles, 20, 20 / (20 + 2 * REACH), 0.6, 40),
        fine=tolerant_filters(model, x, y, angles, 28, 0.9, 0.4, 48),
    )
    readout, codebook = fitted(model, *views, angles, [360.0])
    blurred = masked(views_of(ndimage.gaussian_filter(x, (0, 0.5, 0.5)), 28))
    components = (ops.convert_to_numpy(readout.components(model, z)) for z in (views[0], blurred))
    readout = BlurReadout.extending(readout, *components)
    coarse = RotationEstimator(
        model,
        readout,
        codebook,
        (),
        Judge.stated(0.08, 1),
        plain_background=False,
        centring=centring,
    )
    return motion.RefinedRotation(coarse, zoo.load("image-motion").autoencoder)


def train_shift(seed):
    images = as_uint8(training_textures(32, 20_000, sharpening=(0, 1)))
    return trained(tied(32, factors=256), images, SHIFTS, seed, epochs=40, batch_size=250)


def calibrate_shift(model):
    x, y, shifts = photographed_pairs(SHIFTS, 32, 6000, noise=60)
    views = views_of(x, 32), views_of(y, 32)
    return ShiftEstimator.of(model, *fitted(model, *views, shifts, [None, None]))


def train_mnist(seed):
    model, images = tied(28, factors=512), data.load("mnist")
    return trained(model, images, TURNS, seed, epochs=160, batch_size=500, rate=0.005, shrink=0.05)


def calibrate_mnist(model):
    pairs = data.labelled_pairs(data.load("mnist", count=20_000), TURNS)
    return keras_gae.calibrate(model, *pairs, period=360)


def train_sliding(seed):
    textures = data.load("textures", size=32, count=4000).astype("float32")
    # `RefinedRotation` shows the filters only an image's detail, so they learn on detail.
    detail = textures - ndimage.gaussian_filter(textures, (0, 2, 2))
    sizes = {"factors": 32, "mappings": 4, "size": 8, "stride": 4, "hidden_units": (32,)}
    model = keras_gae.ConvolutionalGatedAutoencoder(
        filter_constraint=keras_gae.regularizers.CommonNorm(), **sizes, **OPTIONS
    )
    return trained(model, detail, transforms.Shift(-1.5, 1.5), seed, epochs=8, batch_size=16)


def beside_the_flow(model):
    """This is only the `autoencoder` of `image-motion`. `train_motion.py` trains its flow."""
    flow = zoo.load("image-motion")
    flow.autoencoder.set_weights(model.get_weights())
    return flow


def save(estimator, folder):
    """Round the large fitted banks too, so that `zoo.save` can keep them in float16."""
    for weight in estimator.weights:
        if weight.name in ("filters", "fine"):
            weight.assign(weight.numpy().astype("float16").astype("float32"))
    zoo.save(estimator, folder)


RECIPES = {
    "image-rotation": (train_rotation, calibrate_rotation),
    "image-shift": (train_shift, calibrate_shift),
    "image-motion": (train_sliding, beside_the_flow),
    "mnist-rotation": (train_mnist, calibrate_mnist),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--keep", action="store_true", help="keep the autoencoder; only calibrate")
    arguments = parser.parse_args()
    train, calibrate = RECIPES[arguments.name]
    keras.utils.set_random_seed(0)
    model = zoo.load(arguments.name).autoencoder if arguments.keep else train(seed=0)
    save(calibrate(model), Path(__file__).parent / arguments.name)
