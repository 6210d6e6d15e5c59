"""Train the zoo's estimators again: `python zoo/train.py NAME`. It replaces the saved model.

`python zoo/train.py readings` only puts today's `image-alignment` into those that hold a copy.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import ops
from scipy import fft, ndimage

import keras_gae
from keras_gae import CIR, Ramp, data, transforms, zoo
from keras_gae.estimation import RotationEstimator, ShiftEstimator, thumbnails
from keras_gae.estimation.blur import BlurReadout
from keras_gae.estimation.harmonics import fit_spectrum
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook
from keras_gae.motion.readings import RotationReading, ShiftReading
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


def views_of(images, side):
    span = np.full((1, 2), images.shape[1], "float32")
    return ops.convert_to_numpy(thumbnails.view(images, 0 * span, span, side))


def masked(views):
    return ops.convert_to_numpy(thumbnails.masked(views))


def fitted(model, x, y, values, periods):
    """The readout and the codebook, from labelled views."""
    fx, fy = (ops.convert_to_numpy(model.project(views)) for views in (x, y))
    columns, filters = values.reshape(len(x), -1), model.filters[0].reshape(model.factors, -1)
    readout = fit_spectrum(fx, fy, columns, periods, filters)
    return readout, Codebook.fit(model.encode(x, y), columns, periods)


def with_aligner(coarse):
    reading = ShiftReading if isinstance(coarse, ShiftEstimator) else RotationReading
    return reading(coarse, zoo.load("image-alignment"))


def train_rotation(seed):
    images = as_uint8(masked(training_textures(28, 30_000, sharpening=(0.6, 1.5))))
    return trained(tied(28, factors=512), images, TURNS, seed, epochs=80, batch_size=250)


def calibrate_rotation(model):
    x, y, angles = photographed_pairs(TURNS, 28, 12_000, noise=3)
    views = masked(views_of(x, 28)), masked(views_of(y, 28))
    readout, codebook = fitted(model, *views, angles, [360.0])
    blurred = masked(views_of(ndimage.gaussian_filter(x, (0, 0.5, 0.5)), 28))
    components = (ops.convert_to_numpy(readout.components(model, z)) for z in (views[0], blurred))
    readout = BlurReadout.extending(readout, *components)
    judge = Judge.stated(0.08, 1)
    return with_aligner(RotationEstimator(model, readout, codebook, (), judge, False))


def train_shift(seed):
    images = as_uint8(training_textures(32, 20_000, sharpening=(0, 1)))
    return trained(tied(32, factors=256), images, SHIFTS, seed, epochs=40, batch_size=250)


def calibrate_shift(model):
    x, y, shifts = photographed_pairs(SHIFTS, 32, 6000, noise=60)
    views = views_of(x, 32), views_of(y, 32)
    return with_aligner(ShiftEstimator.of(model, *fitted(model, *views, shifts, [None, None])))


def train_mnist(seed):
    model, images = tied(28, factors=512), data.load("mnist")
    return trained(model, images, TURNS, seed, epochs=160, batch_size=500, rate=0.005, shrink=0.05)


def calibrate_mnist(model):
    pairs = data.labelled_pairs(data.load("mnist", count=20_000), TURNS)
    return keras_gae.calibrate(model, *pairs, period=360)


def train_sliding(seed):
    textures = data.load("textures", size=32, count=4000).astype("float32")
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


def save(estimator, name):
    """Round the large fitted bank too, so that `zoo.save` can keep it in float16."""
    for weight in getattr(estimator, "coarse", estimator).weights:
        if weight.name == "filters":
            weight.assign(weight.numpy().astype("float16").astype("float32"))
    zoo.save(estimator, Path(__file__).parent / name)


RECIPES = {
    "image-rotation": (train_rotation, calibrate_rotation),
    "image-shift": (train_shift, calibrate_shift),
    "image-motion": (train_sliding, beside_the_flow),
    "mnist-rotation": (train_mnist, calibrate_mnist),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=[*RECIPES, "readings"])
    parser.add_argument("--keep", action="store_true", help="keep the autoencoder; only calibrate")
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    if arguments.name == "readings":
        for name in ("image-rotation", "image-shift"):
            save(with_aligner(zoo.load(name).coarse), name)
    else:
        train, calibrate = RECIPES[arguments.name]
        model = zoo.load(arguments.name).autoencoder if arguments.keep else train(seed=0)
        save(calibrate(model), arguments.name)
