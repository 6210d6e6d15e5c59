"""Optical flow beside its peers: the figures of docs/flow.md.

    python benchmarks/flow.py [real] [cases] [time] [waits] [speckle] [coil]
    python benchmarks/flow.py controls --folders LEARNED DESIGNED RANDOM

Needs scikit-image and opencv-python-headless, and for `real`, `coil` and `controls` the data in
`$KERAS_GAE_TEST_DATA`. The folders are those of `zoo/train_motion.py FOLDER --filters KIND`.
"""

import argparse
import functools
import os
import subprocess
import sys
import time
from pathlib import Path

import cv2
import keras
import numpy as np
import skimage
from common import alone, peak_megabytes
from photographs import as_bytes, grid, photographs, read, report, with_object
from scipy import ndimage
from sklearn.linear_model import RidgeCV

import keras_gae
from keras_gae import data, motion, zoo

OURS = "`image-motion`"
WAITS = """
import time
times = [time.perf_counter()]
import keras
times.append(time.perf_counter())
import numpy as np
from keras_gae import zoo
flow, rng = zoo.load("image-motion"), np.random.default_rng(0)
for shape, dtype in [((480, 640), "uint8"), ((436, 1024, 3), "uint16")]:
    flow.estimate(*rng.integers(256, size=(2, *shape), dtype=dtype))
    times.append(time.perf_counter())
print(*np.diff(times))
"""


def real_data(name):
    if "KERAS_GAE_TEST_DATA" not in os.environ:
        raise SystemExit(f"This part reads $KERAS_GAE_TEST_DATA/{name}: see docs/development.md.")
    return Path(os.environ["KERAS_GAE_TEST_DATA"], name)


def real_pairs():
    """Lists of `(x, y, flow)`, with the flow as right + i · down."""
    sets = {}
    for name in "Middlebury", "Chairs", "Sintel":
        files = map(np.load, sorted(real_data("flow").glob(f"{name.lower()}/*.npz")))
        pairs = [(z["x"], z["y"], z["flow"] @ [1, 1j]) for z in files]
        sets[f"{name} ({len(pairs)})"] = pairs
    return sets


def smooth_field(rng, size, scale):
    field = ndimage.gaussian_filter(
        rng.normal(size=(2, size, size)), (0, scale, scale), mode="wrap"
    )
    field = field[0] + 1j * field[1]
    return field * 4 / abs(field).max()


def moved_photograph(kind, image, other, rng):
    field = smooth_field(rng, 512, 48)
    x, y = read(image, grid(512, 512) + field), image
    if kind == "Noise":
        x, y = x + rng.normal(0, 10, x.shape), 0.8 * y + 20 + rng.normal(0, 10, y.shape)
    if kind == "Object":
        row, column = rng.integers(180, 332, 2)
        step = -4 * np.exp(1j * np.angle(field[row, column]))
        x, y, disc = with_object(x, y, other, grid(512, 512)[row, column], 100, step)
        field = np.where(disc, step, field)
    return *as_bytes(x, y), field


def moved_photographs():
    rng, images = np.random.default_rng(0), photographs()
    sets = {
        kind: [moved_photograph(kind, images[i % 6], images[i % 6 - 1], rng) for i in range(12)]
        for kind in ("Smooth", "Noise", "Object")
    }
    left, right, disparity = skimage.data.stereo_motorcycle()  # It helped to choose settings.
    stereo = *(cv2.cvtColor(z, cv2.COLOR_RGB2GRAY) for z in (left, right)), -disparity
    return sets | {"Stereo": [stereo]}


def speckle_pair(rng, noise):
    waves = ndimage.gaussian_filter(rng.normal(size=(2, 160, 160)), (0, 1, 1))
    image, field = np.square(waves).sum(axis=0), smooth_field(rng, 128, 24)
    frames = (read(image, grid(128, 128) + moves) * 30 / image.std() for moves in (field, 0))
    return *as_bytes(*(z + 30 + rng.normal(0, noise, z.shape) for z in frames)), field


def dis(fine):
    method = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    if fine:
        method.setFinestScale(0)
    return lambda x, y: method.calc(x, y, None)


def one_pair(model):
    return lambda x, y: model.estimate(x, y)["value"][0]


def methods(model):
    return {OURS: one_pair(model), "DIS fine": dis(True), "DIS medium": dis(False)}


def error(method, pairs):
    """The mean over the pairs of each one's mean end-point error, where its flow is known."""
    misses = (abs(method(x, y) @ [1, 1j] - truth) for x, y, truth in pairs)
    return np.mean([miss[np.isfinite(miss)].mean() for miss in misses])


def compare(named, sets):
    rows = ((name, [error(one, pairs) for pairs in sets.values()]) for name, one in named.items())
    report("End-point error in pixels", sets, rows)


def opinion(model, pairs):
    """The calibration error, the mean confidence, the share within 1 px, and the expected error."""
    points = []
    for x, y, truth in pairs:
        value, *rest = map(model.estimate(x, y).get, ("value", "confidence", "error"))
        miss = abs(value @ [1, 1j] - truth)
        points.append(np.stack([miss <= 1, *rest])[:, np.isfinite(miss)])
    right, confidence, expected = np.hstack(points).astype(float)
    gaps = np.bincount(np.minimum(10 * confidence, 9).astype(int), confidence - right)
    return abs(gaps).sum() / len(right), confidence.mean(), right.mean(), expected.mean()


def real():
    model, sets = zoo.load("image-motion"), real_pairs()
    compare(methods(model), sets)
    columns = "Calibration error", "Confidence", "Share within 1 px", "Expected error"
    report(OURS, columns, ((name, opinion(model, pairs)) for name, pairs in sets.items()))


def cases():
    zero = {"Answering zero": lambda x, y: np.zeros((*x.shape, 2))}
    compare(methods(zoo.load("image-motion")) | zero, moved_photographs())


def timing():
    scene = np.tile(skimage.data.camera(), (2, 3))
    pairs = [(scene[:h, :w], scene[2 : h + 2, 3 : w + 3]) for h, w in [(480, 640), (960, 1280)]]

    def milliseconds(method, x, y):
        times, x, y = [], x.copy(), y.copy()
        for _ in range(16):
            start = time.perf_counter()
            method(x, y)
            times.append(1000 * (time.perf_counter() - start))
        return np.median(times[1:])

    def rows():
        for name, method in methods(zoo.load("image-motion")).items():
            small, large = (milliseconds(method, *pair) for pair in pairs)
            yield name, (small, large, large / small)

    report("Milliseconds a pair", ("640 × 480", "1280 × 960", "Ratio"), rows(), 1)


def large_pair(times):
    """Seconds, peak megabytes and end-point error for a side of so many times 512 pixels."""
    scene = cv2.resize(skimage.data.gravel(), (512 * times + 64,) * 2)
    scene += np.random.default_rng(0).integers(8, size=scene.shape, dtype="uint8")
    model, start = zoo.load("image-motion"), time.perf_counter()
    value = model.estimate(scene[24:-40, 64:], scene[:-64, :-64])["value"]
    cost = time.perf_counter() - start, peak_megabytes()
    return *cost, abs(value[0, ::8, ::8] @ [1, 1j] - (64 + 24j)).mean()


def waits():
    printed = subprocess.run([sys.executable, "-c", WAITS], check=True, capture_output=True).stdout
    columns = "`import keras`", "From then to the first answer", "A new size, dtype and channels"
    report("Seconds", columns, [(OURS, map(float, printed.split()))], 1)
    rows = ((f"{512 * times} × {512 * times}", alone(large_pair, times)) for times in (4, 16))
    report("One pair, moved by 68 px", ("Seconds", "Peak MB", "End-point error"), rows, 2)


def speckle():
    def rows():
        for noise in 2, 15:
            rng, model = np.random.default_rng(7), zoo.load("image-motion")
            pairs = [speckle_pair(rng, noise) for _ in range(24)]
            (x, y, _), tested = map(np.stack, zip(*pairs[:16], strict=True)), pairs[16:]
            before, *peers = (error(method, tested) for method in methods(model).values())
            model.fit(x, y, epochs=50, verbose=0)
            after = error(one_pair(model), tested), opinion(model, tested)[0]
            yield f"Noise of σ {noise} in 255", (*peers, before, *after)

    columns = "DIS fine", "DIS medium", "Before `fit`", "After", "Calibration error after"
    report("End-point error in pixels", columns, rows())


def coil():
    views, unseen = np.load(real_data("coil20.npz"))["images"], np.arange(20) % 4 == 1
    known, (x, y, steps) = (
        data.labelled_sequence_pairs(views[rows], range(-6, 7), cyclic=True)
        for rows in (~unseen, unseen)
    )
    a, b, labels = (z[np.random.default_rng(0).permutation(len(z))[:100]] for z in known)

    def pooled(method, x, y):
        fields = np.stack(list(map(method, x, y, strict=True)))
        return fields.reshape(-1, 4, 16, 4, 16, 2).mean(axis=(2, 4)).reshape(len(x), -1)

    def scores(degrees):
        misses = abs(degrees - 5 * steps)
        return misses.mean(), np.median(misses)

    def rows():
        estimator = keras_gae.calibrate(zoo.load("image-motion"), a, b, 5 * labels)
        yield f"`calibrate` on {OURS}", scores(estimator.estimate(x, y)["value"])
        for name, method in {"DIS fine": dis(True), "DIS medium": dis(False)}.items():
            ridge = RidgeCV(np.logspace(-2, 4, 13)).fit(pooled(method, a, b), 5 * labels)
            yield f"A ridge regression on {name}", scores(ridge.predict(pooled(method, x, y)))
        yield "Answering zero", scores(0)

    report(f"Error in degrees, on {len(x):,} pairs", ("Mean", "Median"), rows(), 1)


def controls(folders):
    named = {}
    for folder in folders:
        model = motion.MotionEstimator()
        model.network.set_weights(list(np.load(folder / "network.npz").values()))
        named[folder.name] = one_pair(model)
    named["Untrained"] = one_pair(motion.MotionEstimator())
    compare(named, real_pairs() | moved_photographs())


if __name__ == "__main__":
    parts = {"real": real, "cases": cases, "time": timing, "waits": waits}
    parts |= {"speckle": speckle, "coil": coil}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--folders", nargs="+", type=Path, default=[], help="for controls")
    options = parser.parse_args()
    parts["controls"] = functools.partial(controls, options.folders)
    for part in options.parts:
        keras.utils.set_random_seed(0)
        parts[part]()
