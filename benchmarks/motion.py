"""Movement, camera paths and precise angles, beside their peers: the figures of docs/motion.md.

    python benchmarks/motion.py [flow] [time] [camera] [rotation]

Needs scikit-image, opencv-python-headless and imreg_dft. The settings were chosen on other
photographs than these.
"""

import argparse
import time
from unittest import mock

import cv2
import imreg_dft
import keras
import numpy as np
import skimage
from baselines.classical_rotation import rotation_degrees
from common import mnist, table
from scipy import ndimage

import keras_gae
from keras_gae import motion, zoo

PHOTOGRAPHS = ("astronaut", "brick", "camera", "grass", "gravel", "moon")  # All 512 × 512.


def photographs():
    images = [getattr(skimage.data, name)() for name in PHOTOGRAPHS]
    return [skimage.color.rgb2gray(z) * 255 if z.ndim == 3 else z.astype(float) for z in images]


def as_bytes(*images):
    return [np.clip(np.rint(image), 0, 255).astype("uint8") for image in images]


def read(image, points):
    """Cubic interpolation at complex positions, right + i · down, from the centre."""
    places = [points.imag + (image.shape[0] - 1) / 2, points.real + (image.shape[1] - 1) / 2]
    return ndimage.map_coordinates(image, places, output=float, mode="mirror")


def grid(height, width):
    return np.arange(width) - (width - 1) / 2 + 1j * (np.arange(height)[:, None] - (height - 1) / 2)


def direction(rng):
    return np.exp(2j * np.pi * rng.random())


def with_object(x, y, texture, centre, radius, step):
    """Put a disc on both frames, which moves by `step`. Also gives its place in x."""
    points = grid(*x.shape)
    before, after = abs(points - centre) < radius, abs(points - centre - step) < radius
    x = np.where(before, read(texture, points + step), x)
    return x, np.where(after, read(texture, points), y), before


def flow_pair(kind, image, other, rng):
    field = ndimage.gaussian_filter(rng.normal(size=(2, 512, 512)), (0, 48, 48), mode="wrap")
    field = field[0] + 1j * field[1]
    field *= 4 / abs(field).max()
    x, y = read(image, grid(512, 512) + field), image
    if kind == "noise":
        x, y = x + rng.normal(0, 10, x.shape), 0.8 * y + 20 + rng.normal(0, 10, y.shape)
    if kind == "object":
        row, column = rng.integers(180, 332, 2)
        step = -4 * np.exp(1j * np.angle(field[row, column]))
        x, y, disc = with_object(x, y, other, grid(512, 512)[row, column], 100, step)
        field = np.where(disc, step, field)
    return *as_bytes(x, y), field


def stereo_pair():
    """Real views with measured movement, up to 60 pixels. This pair helped to choose settings."""
    left, right, disparity = skimage.data.stereo_motorcycle()
    return *(cv2.cvtColor(z, cv2.COLOR_RGB2GRAY) for z in (left, right)), -disparity


def dis(x, y):
    return cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(x, y, None)


def farneback(x, y):
    return cv2.calcOpticalFlowFarneback(x, y, None, 0.5, 3, 15, 3, 5, 1.2, 0)


def tracked_corners(x, y):
    corners = cv2.goodFeaturesToTrack(x, 1000, 0.01, 8)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(x, y, corners, None)
    pair = (z[found > 0] - (np.array(x.shape[::-1]) - 1) / 2 for z in (corners, moved))
    (a, b, right), (_, _, down) = cv2.estimateAffinePartial2D(*pair, ransacReprojThreshold=1)[0]
    return np.degrees(np.arctan2(b, a)), np.hypot(a, b), right, down


def one_pair(estimator):
    return lambda x, y: estimator.estimate(x[None], y[None])["value"][0]


def untrained():
    keras.utils.set_random_seed(0)
    return keras_gae.ConvolutionalGatedAutoencoder(factors=32, mappings=4)


def gabor_filters():
    """A bank of the same size that is designed, not learned."""
    waves = np.outer([0.8, 1.6], np.exp(1j * np.pi * np.arange(8) / 8)).ravel()
    points = grid(8, 8).reshape(-1, 1)
    filters = np.exp(-(abs(points) ** 2) / 8 - 1j * (points * waves.conj()).real)
    model = untrained()
    model.factor.kernels[0].assign(np.hstack([filters.real, filters.imag]))
    return model


def report(title, columns, rows, digits=3):
    table([title, *columns], ([name, *(f"{v:.{digits}f}" for v in row)] for name, row in rows))


def flow():
    rng, images, kinds = np.random.default_rng(0), photographs(), ("smooth", "noise", "object")
    sets = [[flow_pair(k, images[i % 6], images[i % 6 - 1], rng) for i in range(12)] for k in kinds]
    sets.append([stereo_pair()])

    def errors(method):
        misses = [[abs(method(x, y) @ [1, 1j] - truth) for x, y, truth in s] for s in sets]
        return [np.ma.masked_invalid(miss).mean() for miss in misses]

    def rows():
        yield "`image-motion`", errors(one_pair(zoo.load("image-motion")))
        yield "OpenCV DIS, medium", errors(dis)
        yield "OpenCV Farnebäck", errors(farneback)
        estimator = motion.MotionEstimator(untrained())
        yield "Ours with untrained filters", errors(one_pair(estimator))
        estimator.autoencoder.set_weights(gabor_filters().get_weights())
        yield "Ours with designed Gabor filters", errors(one_pair(estimator))
        with mock.patch.multiple(motion.field, LEVELS=1, WARPS=1, STIFFNESS=0.05):
            yield "Ours without refinement", errors(one_pair(zoo.load("image-motion")))
        yield "Answering zero", errors(lambda x, y: np.zeros((*x.shape, 2)))

    report("End-point error in pixels", (*kinds, "stereo"), rows())


def timing():
    scene = np.tile(skimage.data.camera(), (2, 3))
    pairs = [(scene[:h, :w], scene[2 : h + 2, 3 : w + 3]) for h, w in [(480, 640), (960, 1280)]]

    def milliseconds(method, x, y):
        times, x, y = [], x.copy(), y.copy()
        for _ in range(16):
            start = time.perf_counter()
            method(x, y)
            times.append(1000 * (time.perf_counter() - start))
        return times[0], np.median(times[1:])

    def rows():
        ours = one_pair(zoo.load("image-motion"))
        for name, method in {"`image-motion`": ours, "Farnebäck": farneback, "DIS": dis}.items():
            (first, small), (_, large) = (milliseconds(method, *pair) for pair in pairs)
            yield name, (small, large, large / small, first)

    report("Milliseconds a pair", ("640×480", "1280×960", "ratio", "first call"), rows(), 1)


def camera():
    rng, images, pairs = np.random.default_rng(1), photographs(), []
    for i in range(24):
        truth = rng.uniform([-3, 0.97, -10, -10], [3, 1.03, 10, 10])
        points = grid(300, 400)
        moved = points * truth[1] * np.exp(-1j * np.radians(truth[0])) + truth[2:] @ [1, 1j]
        x, y = read(images[i % 6], moved), read(images[i % 6], points)
        disc = 80 * direction(rng), 100, 6 * direction(rng)  # A quarter of the frame.
        pairs.append((*as_bytes(*with_object(x, y, images[i % 6 - 1], *disc)[:2]), truth))

    def errors(method):
        misses = np.abs([method(x, y) - truth for x, y, truth in pairs])
        degrees, shift = misses[:, 0], np.hypot(*misses[:, 2:].T)
        return np.median(degrees), np.median(misses[:, 1]), np.median(shift), np.mean(shift > 1)

    methods = {
        "`CameraEstimator`": one_pair(motion.CameraEstimator(zoo.load("image-motion"))),
        "OpenCV: tracked corners and RANSAC": tracked_corners,
    }
    columns = "degrees", "scale", "shift in pixels", "share over 1 px"
    report("Median error", columns, ((name, errors(m)) for name, m in methods.items()), 4)


def turned_pairs(images, shape, offset, rng, most=180):
    """Any angle, about a point that is up to `offset` of the width from the centre."""
    pairs, points = [], grid(*shape)
    for image in images:
        angle = rng.uniform(-most, most)
        pivot = offset * shape[1] * np.sqrt(rng.random()) * direction(rng)
        turned = (points - pivot) * np.exp(1j * np.radians(angle)) + pivot
        pairs.append((*as_bytes(read(image, points), read(image, turned)), angle))
    return pairs


def rotation():
    rng, images = np.random.default_rng(2), photographs()
    sets = {
        f"{width}×{height}, {name}": turned_pairs(images * 4, (height, width), offset, rng)
        for height, width in [(150, 200), (300, 400)]
        for name, offset in [("centred", 0), ("off-centre", 0.07)]
    }
    sets["200×150, off-centre, within 1°"] = turned_pairs(images * 4, (150, 200), 0.07, rng, 1)
    sets["MNIST, off-centre"] = turned_pairs(mnist("test")[:300], (28, 28), 2 / 28, rng)

    def errors(method):
        misses = [[(method(x, y) - a + 180) % 360 - 180 for x, y, a in s] for s in sets.values()]
        return [np.abs(miss).mean() for miss in misses]

    ours = zoo.load("image-rotation")
    methods = {
        "`image-rotation`": one_pair(ours),
        "Without refinement": one_pair(ours.coarse),
        "Refined with untrained filters": one_pair(
            motion.RefinedRotation(ours.coarse, untrained())
        ),
        "Polar correlation (scikit-image)": rotation_degrees,
        "imreg_dft": lambda x, y: (
            -imreg_dft.similarity(x, y, constraints={"scale": [1, 0]})["angle"]
        ),
    }
    report("Mean error in degrees", sets, ((name, errors(m)) for name, m in methods.items()), 4)


if __name__ == "__main__":
    parts = {"flow": flow, "time": timing, "camera": camera, "rotation": rotation}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        parts[part]()
