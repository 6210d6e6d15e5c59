"""Labelled pairs, changed in the ways in which the pairs that an estimator meets may differ."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from keras_gae._internal.rendering import render_views

FARTHEST = 0.15  # The largest move, as a share of the side, and the largest change of size.
MOST_SEARCHED = 4000


class Pairs(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    moves: np.ndarray | None = None  # How y alone was moved, which may add to the values.
    guessed: bool = False  # Whether the true values may be any others.
    lucky: bool = False  # Whether no value explains these pairs, so that a right answer is luck.

    def take(self, rows: np.ndarray) -> Pairs:
        return Pairs(self.x[rows], self.y[rows], self.values[rows])


def variations(labelled: Pairs, rows: np.ndarray, rng: np.random.Generator) -> Iterator[Pairs]:
    """Each kind of change to these rows of the labelled pairs, from slight to gross."""
    x, y, values, *_ = labelled
    a, b, known = x[rows].astype("float32"), y[rows].astype("float32"), values[rows]

    def strengths(least: float) -> np.ndarray:
        return (least ** rng.random(len(rows))).astype("float32")

    def random_moves() -> np.ndarray:
        return FARTHEST * strengths(0.1)[:, None] * rng.uniform(-1, 1, (len(rows), 3))

    moves = random_moves()  # A camera that shakes.
    yield Pairs(a, _moved(b, moves), known, moves, lucky=True)
    moves = random_moves()  # An object off centre.
    yield Pairs(_moved(a, moves), _moved(b, moves), known)
    level = 2 * strengths(0.03)
    yield Pairs(_noisy(a, level, rng), _noisy(b, level, rng), known)
    share = strengths(0.003)  # The mean image has nothing to measure: that of turns is a disc.
    yield Pairs(_noisy(_faded(a, share), 0.02, rng), _noisy(_faded(b, share), 0.02, rng), known)
    yield Pairs(a, y[rng.integers(len(y), size=len(rows))], known, guessed=True, lucky=True)
    if x.shape == y.shape:
        others = _successors(b, x[:MOST_SEARCHED], rows)  # Two steps may lead beyond the range.
        yield Pairs(a, y[others], known + values[others], guessed=True)
        yield Pairs(a[:, ::-1], b[:, ::-1], known, guessed=True)  # Upside down, objects are new.


def _moved(images: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Shifted by `moves[:, :2]` of the sides, and scaled by `1 + moves[:, 2]`."""
    planes = images if images.ndim > 2 else images[:, None]
    shifts = moves[:, :2, None] * np.array(planes.shape[2:0:-1])[:, None]
    warps = np.concatenate([np.eye(2) * (1 + moves[:, 2:, None]), shifts], axis=2)
    return render_views(planes, warps[:, None]).reshape(images.shape)


def _noisy(images: np.ndarray, level: np.ndarray | float, rng: np.random.Generator) -> np.ndarray:
    deviation = level * images.reshape(len(images), -1).std(axis=1)
    return images + (rng.standard_normal(images.shape, "float32").T * deviation).T


def _faded(images: np.ndarray, share: np.ndarray) -> np.ndarray:
    mean = images.mean(axis=0)
    return mean + ((images - mean).T * share).T


def _successors(ends: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each pair, the other one whose x is most like its y."""
    ends, starts = (z.reshape(len(z), -1).astype("float32") for z in (ends, starts))
    middle = ends.mean(axis=0)
    ends, starts = ends - middle, starts - middle
    distances = np.square(starts).sum(axis=1) - 2 * ends @ starts.T
    distances[np.arange(len(rows)), rows] = np.inf
    return distances.argmin(axis=1)
