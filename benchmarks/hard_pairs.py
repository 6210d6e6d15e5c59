"""Pairs of frames of the kinds that break registration, each with its true matrix.

The kinds come from public bug reports. SciPy renders them, so the package's own warps play no part.
`cases` yields `(kind, x, y, matrix)`: x and y are uint8, and the matrix takes x's
`(column, row, 1)` to y's. It is None where no answer deserves confidence.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from scipy import ndimage

SHAPE = 240, 320
ROWS, COLUMNS = np.indices(SHAPE)
CENTRE = np.array([[1, 0, 159.5], [0, 1, 119.5], [0, 0, 1]])
RADIUS = np.hypot(ROWS - 119.5, COLUMNS - 159.5)


def pose(rng, shift=12.0, degrees=0.0, zoom=1.0, tilt=0.0):
    """A random matrix about the frame's centre; each argument is the most of its kind."""
    turn = zoom ** rng.uniform(-1, 1) * np.exp(1j * np.radians(rng.uniform(-degrees, degrees)))
    step = shift * rng.uniform(0.5, 1) * np.exp(2j * np.pi * rng.uniform())
    lean = tilt / 320 * rng.uniform(-1, 1, 2)
    matrix = np.array(
        [[turn.real, -turn.imag, step.real], [turn.imag, turn.real, step.imag], [*lean, 1]]
    )
    return CENTRE @ matrix @ np.linalg.inv(CENTRE)


def apply(matrix, points):
    moved = np.c_[points, np.ones(len(points))] @ matrix.T
    return moved[:, :2] / moved[:, 2:]


def view(scene, matrix):
    """The middle of the scene after `matrix`, black beyond its edges."""
    at = apply(np.linalg.inv(matrix), np.c_[COLUMNS.ravel(), ROWS.ravel()])
    at += (np.array(scene.shape[::-1]) - SHAPE[::-1]) / 2
    shrink = max(1 / abs(np.linalg.det(matrix[:2, :2])), 1)
    source = ndimage.gaussian_filter(scene.astype(float), 0.5 * np.sqrt(shrink - 1))
    return ndimage.map_coordinates(source, at.T[::-1], order=3).reshape(SHAPE)


def kind(fixed=None, second=None, **movement):
    """`fixed(rng)` gives what both frames suffer alike; `second(y, rng)` changes y alone."""

    def make(scene, other, rng):
        matrix = pose(rng, **movement)
        x, y = view(scene, np.eye(3)), view(scene, matrix)
        if fixed:
            x, y = map(fixed(rng), (x, y))
        return x, second(y, rng) if second else y, matrix

    return make


def hot_pixels(rng):
    hot = rng.random(SHAPE) < 3e-4
    return lambda z: np.where(hot, 255, 0.15 * z)


def sensor_pattern(rng):
    pattern = rng.normal(0, 4, SHAPE) + rng.normal(0, 4, SHAPE[1])
    return lambda z: 0.5 * z + 40 + pattern


def caption(rng):
    ink = Image.new("L", SHAPE[::-1])
    ImageDraw.Draw(ink).text((8, 170), "CAM 2  REC\n2027-01-04 12:00:00", 255, font_size=26)
    return lambda z: np.maximum(0.4 * z, np.asarray(ink))


def passer_by(scene, other, rng):
    x, y, matrix = kind(degrees=3)(scene, other, rng)
    for frame, left in (x, 60), (y, 85):
        frame[30:220, left : left + 110] = other[150:340, 250:360]
    return x, y, matrix


def checkerboard(scene, other, rng):
    board = 60 + 130 * (np.indices(scene.shape) // 12).sum(0) % 260
    return *kind(shift=40)(ndimage.gaussian_filter(board, 1), other, rng)[:2], None


KINDS = {
    "plain": kind(degrees=3, zoom=1.03),
    "letterbox": kind(lambda rng: lambda z: np.where(abs(ROWS - 119.5) > 85, 0, 120 + 0.4 * z)),
    "field stop": kind(lambda rng: lambda z: np.where(RADIUS > 110, 0, 140 + 0.3 * z), degrees=10),
    "vignette": kind(lambda rng: lambda z: (150 + 0.3 * z) * np.exp(-((RADIUS / 130) ** 2))),
    "hot pixels": kind(hot_pixels),
    "sensor pattern": kind(sensor_pattern),
    "caption": kind(caption),
    "dark and noisy": kind(lambda rng: lambda z: 30 + 0.2 * z + rng.normal(0, 6, SHAPE), degrees=3),
    "out of focus": kind(second=lambda y, rng: ndimage.gaussian_filter(y, 3), degrees=3, zoom=1.05),
    "inverted": kind(second=lambda y, rng: 255 - y, degrees=3),
    "passer-by": passer_by,
    "small overlap": kind(shift=180),
    "turn and zoom": kind(shift=30, degrees=180, zoom=2),
    "perspective": kind(shift=30, degrees=20, zoom=1.2, tilt=0.4),
    "unrelated": lambda scene, other, rng: (view(scene, np.eye(3)), view(other, np.eye(3)), None),
    "mirrored": lambda scene, other, rng: (
        *kind(second=lambda y, rng: y[:, ::-1])(scene, other, rng)[:2],
        None,
    ),
    "checkerboard": checkerboard,
}


def cases(photographs, kinds=KINDS, repeats=2, seed=0):
    photographs = [np.asarray(ImageOps.fit(p, (640, 512), Image.LANCZOS)) for p in photographs]
    rng = np.random.default_rng(seed)
    for name, make in kinds.items():
        for i in range(repeats * len(photographs)):
            *frames, matrix = make(*(photographs[(i + j) % len(photographs)] for j in (0, 1)), rng)
            x, y = (
                (z + rng.normal(0, 1, z.shape)).clip(0, 255).round().astype(np.uint8)
                for z in frames
            )
            yield name, x, y, matrix


def error(found, true, x_shape=SHAPE, y_shape=SHAPE):
    """The mean distance between where two matrices send the points that both frames show."""
    points = np.stack(
        np.meshgrid(*(np.linspace(0, side - 1, 24) for side in x_shape[::-1])), -1
    ).reshape(-1, 2)
    want = apply(true, points)
    shared = ((want >= 0) & (want <= np.array(y_shape[::-1]) - 1)).all(1)
    with np.errstate(all="ignore"):
        return float(
            np.nan_to_num(
                np.linalg.norm(apply(found, points) - want, axis=1)[shared].mean(), nan=np.inf
            )
        )
