"""The zoo's estimators beside their classical peers: `python benchmarks/estimation.py [PART...]`.

The images are MNIST's test split and scikit-image's photographs, on which no setting was chosen.
The controls are the same readout, front end and labelled pairs, on designed or random filters.
"""

import argparse
import functools
import runpy
import time
import timeit
from pathlib import Path

import keras
import numpy as np
import skimage
from baselines.classical_rotation import rotation_degrees
from common import mnist, table
from harmonics import circular_harmonics, plane_waves, with_filters
from PIL import Image
from scipy import ndimage
from skimage.registration import phase_cross_correlation
from sklearn.metrics import roc_auc_score

import keras_gae
from keras_gae import data, transforms, zoo
from keras_gae._internal.saving import copy_model
from keras_gae.evaluation import evaluate

RECIPES = runpy.run_path(str(Path(__file__).parents[1] / "zoo" / "train.py"))["RECIPES"]
PHOTOGRAPHS = "astronaut", "camera", "chelsea", "coffee", "grass", "gravel", "moon", "rocket"
PAIRS = 1000
TURNS = transforms.Rotation()


def shift_peer(x, y, normalization):
    return phase_cross_correlation(y, x, upsample_factor=100, normalization=normalization)[0][::-1]


def each(peer, **options):
    return lambda x, y: np.array([peer(a, b, **options) for a, b in zip(x, y, strict=True)])


def values_of(estimator):
    return lambda x, y: estimator.estimate(x, y)["value"]


def errors(estimates, truth):
    if truth.ndim == 2:
        return np.linalg.norm(estimates - truth, axis=1)
    return np.abs((estimates - truth + 180) % 360 - 180)


def compare(unit, methods, cases):
    def row(name, x, y, truth):
        results = (errors(method(x, y), truth) for method in methods.values())
        return [
            f"{name}, {len(x):,} pairs",
            *(f"{e.mean():.3f} ({np.median(e):.3f})" for e in results),
        ]

    table([f"{unit}: mean (median)", *methods], (row(name, *case) for name, case in cases.items()))


def confidence(estimator, cases, wrong):
    def row(name, x, y, truth):
        result, unrelated = estimator.estimate(x, y), estimator.estimate(x, np.roll(y, 1, axis=0))
        scores = np.concatenate([result["confidence"], unrelated["confidence"]])
        auroc = roc_auc_score(np.arange(len(scores)) < len(x), scores)
        failed = errors(result["value"], truth) > wrong
        return [name, f"{auroc:.4f}", failed.sum(), (failed & (result["confidence"] > 0.5)).sum()]

    header = ["Confidence", "AUROC, related against unrelated", "Wrong", "Of these, confident"]
    table(header, (row(name, *case) for name, case in cases.items()))


def retrained(name, seed):
    train, calibrate = RECIPES[name]
    keras.utils.set_random_seed(seed)
    return calibrate(train(seed))


def untrained(name, bank=None):
    """The same recipe's calibration, on random filters or on designed ones."""
    estimator = RECIPES[name][1](with_filters(zoo.load(name).autoencoder, bank))
    estimator = getattr(estimator, "coarse", estimator)
    print(f"Untrained {name} uses a {type(estimator.readout).__name__}.\n")
    return estimator


@functools.cache
def photographs():
    images = (getattr(skimage.data, name)() for name in PHOTOGRAPHS)
    return [np.asarray(Image.fromarray(image).convert("L"), "float32") for image in images]


def crops(rng, count, height, width):
    """Parts of the photographs in turn, shrunk by whole factors. Nearly flat ones are left out."""
    found = []
    while len(found) < count:
        image = photographs()[len(found) % len(PHOTOGRAPHS)]
        zoom = rng.integers(1, min(len(image) // height, image.shape[1] // width) + 1)
        top, left = rng.integers(np.subtract(image.shape, (height * zoom, width * zoom)) + 1)
        crop = image[top : top + height * zoom, left : left + width * zoom]
        crop = crop.reshape(height, zoom, width, zoom).mean(axis=(1, 3))
        if crop.std() > 5:
            found.append(crop)
    return np.array(found)


def turned(rng, images, off_centre=0.0, resample=Image.Resampling.BILINEAR):
    """Turn by Pillow, about a point up to this share of the width off along each axis."""
    x, (height, width) = images.astype("float32"), images.shape[1:]
    angles = rng.uniform(-180, 180, len(x))
    centres = (width / 2, height / 2) + rng.uniform(-1, 1, (len(x), 2)) * off_centre * width
    y = [
        Image.fromarray(image).rotate(angle, resample, center=tuple(centre))
        for image, angle, centre in zip(x, angles, centres, strict=True)
    ]
    return x, np.array(y), angles


def shifted(rng, scenes, size, most, noise=0.0):
    shifts, margin = rng.uniform(-most, most, (len(scenes), 2)), (scenes.shape[1] - size) // 2
    moved = [ndimage.shift(z, shift[::-1]) for z, shift in zip(scenes, shifts, strict=True)]
    views = np.array([scenes, moved])[..., margin:-margin, margin:-margin]
    return *(views + rng.normal(0, noise, views.shape)), shifts


def mnist_rotation(rng, load):
    estimator = load("mnist-rotation")
    x, y, angles = data.labelled_pairs(mnist("test")[: 4 * PAIRS], TURNS, seed=1)
    noisy = (z + z.std(axis=(1, 2), keepdims=True) * rng.normal(size=z.shape) for z in (x, y))
    cases = {"Clean": (x, y, angles), "Noise as strong as the image": (*noisy, angles)}
    raw = copy_model(estimator)
    raw.plain_background = False
    methods = {
        "`mnist-rotation`": values_of(estimator),
        "Without denoising": values_of(raw),
        "Untrained": values_of(untrained("mnist-rotation")),
        "Polar peer": each(rotation_degrees),
    }
    compare("Degrees", methods, cases)
    confidence(estimator, cases, wrong=10)

    train = data.labelled_pairs(mnist()[:300], TURNS)
    few = (
        keras_gae.calibrate(estimator.autoencoder, *(z[i::3] for z in train), period=360)
        for i in range(3)
    )
    means = [errors(e.estimate(x, y)["value"], angles).mean() for e in few]
    print(f"Calibrated on 100 pairs, three draws: {np.round(means, 3)} degrees\n")

    r1 = transforms.Rotation(values=range(-180, 180))
    x, y, angles = pairs = data.labelled_pairs(mnist("test"), r1, seed=1)
    scores = evaluate(estimator.autoencoder, pairs, data.labelled_pairs(mnist(), r1))
    values = estimator.estimate(x, y)["value"]
    means = [scores["error"], *(errors(z, angles).mean() for z in (values, np.rint(values)))]
    header = ["Whole degrees", "5 neighbours of the code", "`estimate`", "That, rounded"]
    table(header, [[f"Mean error, {len(x):,} pairs", *(f"{mean:.4f}" for mean in means)]])


def image_rotation(rng, load):
    estimator, digits = load("image-rotation"), mnist("test")[:PAIRS]
    small, large = crops(rng, PAIRS, 28, 28), crops(rng, 96, 150, 200)
    cases = {
        "Digits": turned(rng, digits),
        "Photographs, 28×28": turned(rng, small),
        "The same, bicubic": turned(rng, small, resample=Image.Resampling.BICUBIC),
        "Photographs, 200×150": turned(rng, large),
        "Digits, off-centre": turned(rng, digits, 0.07),
        "Photographs, 28×28, off-centre": turned(rng, small, 0.07),
        "Photographs, 200×150, off-centre": turned(rng, large, 0.07),
    }
    methods = {
        "`image-rotation`": values_of(estimator),
        "Its readout alone": values_of(estimator.coarse),
        "That, on circular harmonics": values_of(untrained("image-rotation", circular_harmonics)),
        "On random filters": values_of(untrained("image-rotation")),
        "Polar peer": each(rotation_degrees),
    }
    compare("Degrees", methods, cases)
    confidence(estimator, cases, wrong=5)


def image_shift(rng, load):
    estimator, scenes = load("image-shift"), crops(rng, PAIRS // 2, 48, 48)
    digits = np.pad(mnist("test")[: PAIRS // 2], [(0, 0), (10, 10), (10, 10)])
    cases = {
        "Photographs, 32×32, up to 4 px": shifted(rng, scenes, 32, 4),
        "The same with noise (σ 5 of 255)": shifted(rng, scenes, 32, 4, noise=5),
        "Digits, 32×32, up to 3 px": shifted(rng, digits.astype("float32"), 32, 3),
        "Photographs, 200×200, up to 25 px": shifted(rng, crops(rng, 96, 260, 260), 200, 25),
    }
    methods = {
        "`image-shift`": values_of(estimator),
        "Its readout alone": values_of(estimator.coarse),
        "That, on plane waves": values_of(untrained("image-shift", plane_waves)),
        "On random filters": values_of(untrained("image-shift")),
        "Phase correlation": each(shift_peer, normalization="phase"),
        "Cross-correlation": each(shift_peer, normalization=None),
    }
    compare("Pixels", methods, cases)
    confidence(estimator, cases, wrong=1)


def speed(rng, load):
    def microseconds(method, x, y):
        timer = timeit.Timer(lambda: method(x, y), timer=time.process_time)
        return 1e6 * min(timer.repeat(3, 1)) / len(x)

    digits = mnist("test")[:1024]
    centred, off_centre = turned(rng, digits)[:2], turned(rng, digits, 0.07)[:2]
    rotation = load("image-rotation").estimate
    cases = {
        "`mnist-rotation`": (load("mnist-rotation").estimate, *centred),
        "`image-rotation`, centred": (rotation, *centred),
        "`image-rotation`, off-centre": (rotation, *off_centre),
        "`image-shift`": (load("image-shift").estimate, *centred),
        "Polar peer": (each(rotation_degrees), *(z[:64] for z in centred)),
    }
    # The best of several rounds of all, as a shared machine has slow spells.
    rounds = [
        [(microseconds(f, x, y), microseconds(f, x[:1], y[:1])) for f, x, y in cases.values()]
        for _ in range(3)
    ]
    best = dict(zip(cases, np.min(rounds, axis=0), strict=True))
    rows = (
        [name, f"{batch:,.1f}", f"{best['Polar peer'][0] / batch:.0f}", f"{alone:,.0f}"]
        for name, (batch, alone) in best.items()
    )
    table(["CPU microseconds a pair, 28×28", "In a batch", "Times the peer's rate", "Alone"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mnist_rotation, image_rotation, image_shift, speed)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--seed", type=int, help="train each model again, from this seed")
    options = parser.parse_args()
    load = zoo.load if options.seed is None else functools.partial(retrained, seed=options.seed)
    for name in options.parts:
        parts[name](np.random.default_rng(0), load)
