"""How often calibrated estimators are confident and wrong: `python benchmarks/confidence.py`.

$KERAS_GAE_TEST_DATA holds the data: that of docs/development.md, and coil20.npz, whose "images" are
(20 objects, 72 views, 64, 64). An answer is wrong if it is over 10° off.
"""

import argparse
import os
from pathlib import Path

import keras
import numpy as np
from common import mnist, table
from scipy import ndimage

import keras_gae
from keras_gae import calibrate, data, transforms, zoo

TURNS = transforms.Rotation()
HEADER = ["Pairs", "Wrong", "Confident and wrong", "Right ones confident", "Mean error", "Expected"]


def path(name):
    return Path(os.environ["KERAS_GAE_TEST_DATA"], name)


def report(title, estimator, cases):
    def row(name, x, y, degrees):
        result = estimator.estimate(x, y)
        errors = np.abs((result["value"] - degrees + 180) % 360 - 180)
        wrong, sure = errors > 10, result["confidence"] >= 0.5
        kept = f"{sure[~wrong].mean():.1%}" if wrong.mean() < 0.95 else ""
        shares = f"{wrong.mean():.1%}", f"{(wrong & sure).mean():.1%}", kept
        return [
            name,
            f"{len(x):,}",
            *shares,
            *(f"{z.mean():.2f}°" for z in (errors, result["error"])),
        ]

    table([title, *HEADER], (row(name, *case) for name, case in cases.items()))


def shifted(views, pixels):
    """Each pair's views, moved this far in a direction of its own."""
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, len(views[0]))
    moves = pixels * np.column_stack([np.sin(angles), np.cos(angles)])
    return [
        np.array(
            [ndimage.shift(a, b, order=1, mode="nearest") for a, b in zip(z, moves, strict=True)]
        )
        for z in views
    ]


def turned(turntables, steps, count=None):
    """Labelled pairs of views that are these many places apart."""
    turntables = turntables.reshape(-1, *turntables.shape[-3:])
    x, y, places = data.labelled_sequence_pairs(turntables, steps, cyclic=True)
    rows = np.random.default_rng(0).permutation(len(x))[:count]
    return x[rows], y[rows], places[rows] * 360 / turntables.shape[1]


def digits():
    x, y, angles = pairs = data.labelled_pairs(mnist("test")[:1000], TURNS, seed=1)
    cases = {"Ordinary": pairs}
    cases |= {f"{n} px off centre": (*shifted([x, y], n), angles) for n in (1, 2, 3)}
    cases |= {f"y alone moved by {n} px": (x, *shifted([y], n), angles) for n in (1, 2)}
    estimator = zoo.load("mnist-rotation")
    report("`mnist-rotation`", estimator, cases)
    few = data.labelled_pairs(mnist()[:100], TURNS)
    report("From 100 labels", calibrate(estimator.autoencoder, *few, period=360), cases)


def toys():
    views = np.load(path("smallnorb/all_32.npz"))["images"].swapaxes(3, 4)
    known, unseen = views[:, :8, 0, 0], views[:, 8, 0, 0]
    cases = {
        "Ordinary": turned(unseen, [-1, 0, 1]),
        "All elevations and lightings": turned(views[:, 8], [-1, 0, 1], 1000),
        **{f"±{20 * n}°": turned(unseen, [-n, n]) for n in (2, 3, 4)},
        "All turns beyond ±20°": turned(unseen, range(2, 17)),
    }
    estimator = zoo.load("norb-azimuth")
    report("`norb-azimuth`", estimator, cases)
    few = turned(known, [-1, 0, 1], 100)
    report("From 100 labels", calibrate(estimator.autoencoder, *few), cases)


def video():
    frames = np.array([pair.x for pair in data.read_pairs(path("video/cup.mp4"), (32, 32))])
    known, later = np.tile(frames[:130], (30, 1, 1)), np.tile(frames[170:], (20, 1, 1))
    model = keras_gae.TiedGatedAutoencoder((32, 32), factors=256, mappings=32)
    model.fit(data.transformed_pairs(known, TURNS), epochs=40, verbose=0)
    x, y, angles = pairs = data.labelled_pairs(later, TURNS, seed=1)
    cases = {"Ordinary": pairs}
    cases |= {f"Shaken by {n} px": (x, *shifted([y], n), angles) for n in (1, 2, 4)}
    estimator = calibrate(model, *data.labelled_pairs(known[:100], TURNS), period=360)
    report("Turned video, 100 labels", estimator, cases)


def coil(steps, epochs, partners, **options):
    views = np.load(path("coil20.npz"))["images"].reshape(20, 72, 32, 2, 32, 2).mean(axis=(3, 5))
    known, unseen = np.split(views.astype("float32"), [15])
    model = keras_gae.TiedGatedAutoencoder((32, 32), **options)
    pairs = data.sequence_pairs(known, steps, cyclic=True, steady=partners)
    model.fit(pairs, epochs=epochs, verbose=0)
    pairs = turned(known, steps, 2000)
    cases = {"Known objects": [z[1000:] for z in pairs], "Unseen": turned(unseen, steps, 1000)}
    for count in 100, 1000:
        estimator = calibrate(model, *(z[:count] for z in pairs))
        report(f"COIL-20, ±{5 * max(steps)}°, {count:,} labels", estimator, cases)


def objects():
    coil(range(-6, 7, 2), epochs=40, partners=False, factors=256, mappings=32)


def objects_with_partners():
    coil(range(-12, 13, 4), epochs=20, partners=True, encoder="conv")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (digits, toys, video, objects, objects_with_partners)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        keras.utils.set_random_seed(0)
        parts[name]()
