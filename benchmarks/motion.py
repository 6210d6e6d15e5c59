"""Camera paths and precise angles, beside their peers: the figures of docs/motion.md.

    python benchmarks/motion.py [camera] [rotation]

Needs scikit-image, opencv-python-headless and imreg_dft. The settings were chosen on other
photographs than these.
"""

import argparse

import cv2
import imreg_dft
import numpy as np
from baselines.classical_rotation import rotation_degrees
from common import mnist
from photographs import as_bytes, direction, grid, photographs, read, report, with_object

from keras_gae import motion, zoo


def tracked_corners(x, y):
    corners = cv2.goodFeaturesToTrack(x, 1000, 0.01, 8)
    moved, found, _ = cv2.calcOpticalFlowPyrLK(x, y, corners, None)
    pair = (z[found > 0] - (np.array(x.shape[::-1]) - 1) / 2 for z in (corners, moved))
    (a, b, right), (_, _, down) = cv2.estimateAffinePartial2D(*pair, ransacReprojThreshold=1)[0]
    return np.degrees(np.arctan2(b, a)), np.hypot(a, b), right, down


def one_pair(estimator):
    return lambda x, y: estimator.estimate(x[None], y[None])["value"][0]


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

    flow = zoo.load("image-motion")
    ours = motion.CameraEstimator(flow)
    methods = {
        "`CameraEstimator`": one_pair(ours),
        "`from_field`": lambda x, y: ours.from_field(flow.estimate(x, y))["value"][0],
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
        "Its readout alone": one_pair(ours.coarse),
        "Polar correlation (scikit-image)": rotation_degrees,
        "imreg_dft": lambda x, y: (
            -imreg_dft.similarity(x, y, constraints={"scale": [1, 0]})["angle"]
        ),
    }
    report("Mean error in degrees", sets, ((name, errors(m)) for name, m in methods.items()), 4)


if __name__ == "__main__":
    parts = {"camera": camera, "rotation": rotation}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        parts[part]()
