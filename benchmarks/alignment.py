"""`image-alignment` beside its peers: the figures of docs/alignment.md.

    python benchmarks/alignment.py [hard] [calibration] [oxford] [small] [stack] [video] [waits]

Needs opencv-python-headless, and the data of docs/development.md in `$KERAS_GAE_TEST_DATA`. The
settings were chosen on procedural pairs and on other photographs.
"""

import argparse
import functools
import itertools
import os
import tempfile
import time
from pathlib import Path

import av
import cv2
import hard_pairs
import numpy as np
import tifffile
from common import alone, table
from photographs import as_bytes
from photographs import photographs as other_photographs
from PIL import Image
from scipy import ndimage

DATA = Path(os.environ.get("KERAS_GAE_TEST_DATA", "."))
SCENES = ("bark", "bikes", "graf", "leuven")
SHIFTS = ("letterbox", "vignette", "hot pixels", "sensor pattern", "caption", "small overlap")
SHIFTS += ("unrelated", "checkerboard")


@functools.cache
def load(name="image-alignment"):
    from keras_gae import zoo

    return zoo.load(name)


def ours(x, y, transform="auto"):
    result = load().estimate(x, y, transform)
    return result["matrix"][0], result["confidence"][0]


def image_shift(x, y):
    result, matrix = load("image-shift").estimate(x, y), np.eye(3)
    matrix[:2, 2] = result["value"][0]
    return matrix, result["confidence"][0]


def sift(x, y):
    """OpenCV's SIFT, a ratio test and MAGSAC. It is taken as sure with 15 inliers."""
    (at_x, of_x), (at_y, of_y) = (cv2.SIFT_create().detectAndCompute(z, None) for z in (x, y))
    if min(len(at_x), len(at_y)) < 4:
        return np.eye(3), 0.0
    nearest = cv2.BFMatcher().knnMatch(of_x, of_y, k=2)
    matches = [a for a, b in nearest if a.distance < 0.8 * b.distance]
    if len(matches) < 4:
        return np.eye(3), 0.0
    ends = np.float32([(at_x[m.queryIdx].pt, at_y[m.trainIdx].pt) for m in matches])
    matrix, inliers = cv2.findHomography(ends[:, 0], ends[:, 1], cv2.USAC_MAGSAC, 3.0)
    return (np.eye(3), 0.0) if matrix is None else (matrix, float(inliers.sum() >= 15))


def ecc(x, y):
    criteria = cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_COUNT, 100, 1e-7
    start = np.eye(2, 3, dtype="float32")
    matrix = cv2.findTransformECC(x, y, start, cv2.MOTION_TRANSLATION, criteria)[1]
    return np.vstack([matrix, [0, 0, 1]]), 1.0


def photographs():
    pictures = [Image.open(DATA / f"oxford/{name}/1.png") for name in SCENES]
    others = (np.load(DATA / f"flow/middlebury/{name}.npz")["x"] for name in ("Hydrangea", "Venus"))
    return [*pictures, *map(Image.fromarray, others)]


def hard():
    pairs, counts = list(hard_pairs.cases(photographs())), {}
    for column, method in enumerate([ours, sift, image_shift]):
        for kind, x, y, truth in pairs:
            if method is not image_shift or kind in SHIFTS:
                matrix, confidence = method(x, y)
                off = np.inf if truth is None else hard_pairs.error(matrix, truth)
                row = counts.setdefault(kind, np.zeros((3, 3), int))
                row[column] += 1, confidence >= 0.5 and off <= 1, confidence >= 0.5 and off > 3
    counts["All"] = sum(counts.values())
    rows = ([k, *(" / ".join(map(str, n)) if n[0] else "" for n in z)] for k, z in counts.items())
    table(["Pairs / sure and right / sure and wrong", "Ours", "SIFT", "`image-shift`"], rows)


def calibration():
    rows = []
    for _, x, y, truth in hard_pairs.cases(map(Image.fromarray, as_bytes(*other_photographs()))):
        found = {key: z[0] for key, z in load().estimate(x, y).items()}
        off = np.inf if truth is None else hard_pairs.error(found["matrix"], truth)
        rows.append((found["confidence"], found["error"], off))
    confidence, expected, off = np.transpose(rows)

    def row(low, high):
        own = (low <= confidence) & (confidence < high + (high == 1))
        shares = (f"{np.mean(z[own]):.2f}" for z in (confidence, off <= 1))
        medians = (f"{np.median(z[own]):.2g}" for z in (expected, off))
        return f"{low} to {high}", own.sum(), *shares, np.sum(off[own] > 3), *medians

    header = ["Confidence", "Pairs", "Its mean", "Share within 1 px", "Over 3 px off"]
    header += ['Median `"error"`', "Median true error"]
    table(header, (row(*ends) for ends in itertools.pairwise([0, 0.1, 0.5, 0.9, 1])))


def oxford():
    pairs = [
        (*(np.asarray(Image.open(folder / f"{n}.png")) for n in (1, i)), folder / f"1to{i}.txt")
        for folder in (DATA / "oxford" / name for name in SCENES)
        for i in range(2, 7)
    ]

    def row(method):
        method(*pairs[0][:2])
        start, found = time.perf_counter(), [method(x, y) for x, y, _ in pairs]
        seconds = (time.perf_counter() - start) / len(pairs)
        errors = np.array(
            [
                hard_pairs.error(matrix, np.loadtxt(path), x.shape, y.shape)
                for (matrix, _), (x, y, path) in zip(found, pairs, strict=True)
            ]
        )
        sure = np.array([confidence >= 0.5 for _, confidence in found])
        counts = (np.sum(z) for z in (errors <= 3, sure & (errors <= 3), sure & (errors > 3)))
        return *counts, f"{np.median(errors):.2f}", f"{1000 * seconds:.0f}"

    header = ["Of 20", "Within 3 px", "And sure", "Sure and wrong", "Median error", "ms a pair"]
    table(header, [["Ours", *row(ours)], ["SIFT", *row(sift)]])


def small():
    speckle = np.load(DATA / "microscopy/speckle.npz")["images"]
    sets = [[(speckle[0], speckle[i], 0.1 * i) for i in range(1, 11)], []]
    rng = np.random.default_rng(0)
    for picture in photographs():
        spectrum = np.fft.fft2(np.asarray(picture))
        for step in 0.1, 0.3, 0.5, 0.7:
            frames = [np.fft.ifft2(ndimage.fourier_shift(spectrum, s)).real for s in (0, step)]
            frames = np.array(frames)[:, 40:280, 40:360] + rng.normal(0, 1, (2, 240, 320))
            sets[1].append((*frames.clip(0, 255).round().astype("uint8"), step))

    def row(method):
        for pairs in sets:
            errors = [
                hard_pairs.error(
                    method(x, y)[0],
                    [[1, 0, s], [0, 1, s], [0, 0, 1]] * np.ones(3),
                    x.shape,
                    y.shape,
                )
                for x, y, s in pairs
            ]
            yield f"{np.mean(errors):.4f}"

    methods = {
        "Ours": ours,
        "Ours, as a shift": functools.partial(ours, transform="shift"),
        "ECC": ecc,
    }
    header = ["Mean error in pixels", "Speckle (10)", "Photographs (24)"]
    table(header, ([name, *row(method)] for name, method in methods.items()))


def stack():
    frames = tifffile.imread(DATA / "microscopy/pc12.tif")

    def correlation(frames):
        inner = frames[:, 20:-20, 20:-20].reshape(len(frames), -1)
        return f"{np.corrcoef(inner)[0, 1:].mean():.4f}"

    rows = [["As recorded", correlation(frames), ""]]
    for kind in "auto", "shift", "rigid":
        result = load().align(frames, transform=kind)
        rows.append(
            [f"Ours, {kind}", correlation(result["frames"]), np.sum(result["confidence"] >= 0.5)]
        )
    for kind in "translation", "rigid":
        aligned = tifffile.imread(DATA / f"microscopy/pc12-stackreg-{kind}.tif")
        rows.append([f"StackReg, {kind}", correlation(aligned), ""])
    table(["PC12", "Mean correlation with the first frame", "Frames aligned, of 5"], rows)


def video():
    source = DATA / "video/cup.mp4"
    with av.open(source) as container:
        length = container.duration / av.time_base
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(2):  # The first run is the start-up.
            start = time.perf_counter()
            result = load().align(source, output=Path(folder, "aligned.mp4"))
            seconds = time.perf_counter() - start
    aligned = f"{np.sum(result['confidence'] >= 0.5)} of {len(result['confidence'])}"
    table(
        ["cup.mp4 plays for", "Aligning takes", "Frames aligned"],
        [[f"{length:.1f} s", f"{seconds:.1f} s", aligned]],
    )


def first_answers():
    times, picture = [time.perf_counter()], np.asarray(photographs()[1])
    import keras  # noqa: F401

    for height, width in (None, None), (480, 640), (300, 500):
        if height:
            ours(picture[:height, :width], picture[5 : height + 5, 9 : width + 9])
        times.append(time.perf_counter())
    return np.diff(times)


def waits():
    header = ["Seconds to import Keras", "From then to the first answer", "A new size"]
    table(header, [[f"{seconds:.2f}" for seconds in alone(first_answers)]])


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (hard, calibration, oxford, small, stack, video, waits)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        parts[part]()
