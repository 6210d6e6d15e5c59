"""The zoo's estimators beside their classical peers: `python benchmarks/estimation.py [PART...]`.

The images are MNIST's test split and scikit-image's photographs, on which no setting was chosen.
"Untrained" is the same readout, front end and labelled pairs, on random filters.
"""

import functools
import runpy
import sys
import time
from pathlib import Path

import keras
import numpy as np
import skimage
from PIL import Image
from scipy import ndimage
from skimage.registration import phase_cross_correlation
from sklearn.metrics import roc_auc_score

import keras_gae
from keras_gae import data, transforms, zoo

RECIPES = runpy.run_path(str(Path(__file__).parents[1] / "zoo" / "train.py"))["RECIPES"]
PHOTOGRAPHS = "astronaut", "camera", "chelsea", "coffee", "grass", "gravel", "moon", "rocket"
PAIRS = 1000
TURNS = transforms.Rotation()


def polar_peer(x, y):
    """Polar resampling and cross-correlation, with the settings that do best on MNIST."""
    polar = (skimage.transform.warp_polar(z.astype(float), radius=min(x.shape) / 2) for z in (x, y))
    return phase_cross_correlation(*polar, upsample_factor=50, normalization=None)[0][0]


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


def table(title, methods, cases):
    print(f"\n| {title}: mean (median) | {' | '.join(methods)} |\n|---|{'---|' * len(methods)}")
    for name, (x, y, truth) in cases.items():
        results = (errors(method(x, y), truth) for method in methods.values())
        cells = (f"{e.mean():.3f} ({np.median(e):.3f})" for e in results)
        print(f"| {name}, {len(x):,} pairs | {' | '.join(cells)} |", flush=True)


def confidence(estimator, cases, wrong):
    print("\n| Confidence | AUROC, related against unrelated | Wrong | Of these, confident |")
    print("|---|---|---|---|")
    for name, (x, y, truth) in cases.items():
        result, unrelated = estimator.estimate(x, y), estimator.estimate(x, np.roll(y, 1, axis=0))
        scores = np.concatenate([result["confidence"], unrelated["confidence"]])
        auroc = roc_auc_score(np.arange(len(scores)) < len(x), scores)
        failed = errors(result["value"], truth) > wrong
        sure = failed & (result["confidence"] > 0.5)
        print(f"| {name} | {auroc:.4f} | {failed.sum()} | {sure.sum()} |", flush=True)


def untrained(name):
    """The same recipe's calibration, on random filters."""
    keras.utils.set_random_seed(0)
    like = zoo.load(name).autoencoder
    estimator = RECIPES[name][1](type(like)(like.image_shape, like.factors, like.mappings))
    estimator = getattr(estimator, "coarse", estimator)
    print(f"\nUntrained {name} uses a {type(estimator.readout).__name__}.")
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


def mnist_rotation(rng):
    estimator = zoo.load("mnist-rotation")
    x, y, angles = data.labelled_pairs(data.load("mnist", "test", count=4 * PAIRS), TURNS, seed=1)
    noisy = (z + z.std(axis=(1, 2), keepdims=True) * rng.normal(size=z.shape) for z in (x, y))
    cases = {"Clean": (x, y, angles), "Noise as strong as the image": (*noisy, angles)}
    raw = zoo.load("mnist-rotation")
    raw.plain_background = False
    methods = {
        "`mnist-rotation`": values_of(estimator),
        "Without denoising": values_of(raw),
        "Untrained": values_of(untrained("mnist-rotation")),
        "Polar peer": each(polar_peer),
    }
    table("Degrees", methods, cases)
    confidence(estimator, cases, wrong=10)

    train = data.labelled_pairs(data.load("mnist", count=300), TURNS)
    few = (
        keras_gae.calibrate(estimator.autoencoder, *(z[i::3] for z in train), period=360)
        for i in range(3)
    )
    means = [errors(e.estimate(x, y)["value"], angles).mean() for e in few]
    print(f"\nCalibrated on 100 pairs, three draws: {np.round(means, 3)} degrees")


def image_rotation(rng):
    estimator, digits = zoo.load("image-rotation"), data.load("mnist", "test", count=PAIRS)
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
        "Without refinement": values_of(estimator.coarse),
        "That, untrained": values_of(untrained("image-rotation")),
        "Polar peer": each(polar_peer),
    }
    table("Degrees", methods, cases)
    confidence(estimator, cases, wrong=5)


def image_shift(rng):
    estimator, scenes = zoo.load("image-shift"), crops(rng, PAIRS // 2, 48, 48)
    digits = np.pad(data.load("mnist", "test", count=PAIRS // 2), [(0, 0), (10, 10), (10, 10)])
    cases = {
        "Photographs, 32×32, up to 4 px": shifted(rng, scenes, 32, 4),
        "The same with noise (σ 5 of 255)": shifted(rng, scenes, 32, 4, noise=5),
        "Digits, 32×32, up to 3 px": shifted(rng, digits.astype("float32"), 32, 3),
        "Photographs, 200×200, up to 25 px": shifted(rng, crops(rng, 96, 260, 260), 200, 25),
    }
    methods = {
        "`image-shift`": values_of(estimator),
        "Untrained": values_of(untrained("image-shift")),
        "Phase correlation": each(shift_peer, normalization="phase"),
        "Cross-correlation": each(shift_peer, normalization=None),
    }
    table("Pixels", methods, cases)
    confidence(estimator, cases, wrong=1)


def speed(rng):
    def microseconds(method, x, y):
        times = []
        for _ in range(5 if len(x) > 1 else 30):
            start = time.perf_counter()
            method(x, y)
            times.append(time.perf_counter() - start)
        return f"{1e6 * min(times) / len(x):,.0f}"

    digits = data.load("mnist", "test", count=1024)
    centred, off_centre = turned(rng, digits)[:2], turned(rng, digits, 0.07)[:2]
    rotation = zoo.load("image-rotation").estimate
    print("\n| Microseconds a pair, 28×28 | In a batch | Alone |\n|---|---|---|")
    for name, method, (x, y) in [
        ("`mnist-rotation`", zoo.load("mnist-rotation").estimate, centred),
        ("`image-rotation`, centred", rotation, centred),
        ("`image-rotation`, off-centre", rotation, off_centre),
        ("`image-shift`", zoo.load("image-shift").estimate, centred),
        ("Polar peer", each(polar_peer), (z[:64] for z in centred)),
    ]:
        print(f"| {name} | {microseconds(method, x, y)} | {microseconds(method, x[:1], y[:1])} |")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mnist_rotation, image_rotation, image_shift, speed)}
    for name in sys.argv[1:] or parts:
        parts[name](np.random.default_rng(0))
