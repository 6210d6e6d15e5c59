"""Procedural pairs of frames with known matrices, and with the troubles that break registration."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from keras_gae.motion import scenes
from keras_gae.motion.scenes import Rng, direction, normal, spread

SIDE = 560  # Of a scene.


def posed_pairs(
    count: int, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """x, y and the matrix from x to y, which is `None` where nothing is right."""
    rng, bank = np.random.default_rng(seed), scenes.textures(60, seed, SIDE)
    pictures = [scenes.scene(rng, bank, SIDE)[1] / np.float32(255) for _ in range(count // 30 + 2)]
    pictures += list(bank[:30] + 0.5)
    rich = len(pictures)
    pictures += [_plain(rng, bank) for _ in range(rich // 2)]
    for _ in range(count):
        first, second = rng.choice(len(pictures), 2, replace=False)
        if rng.random() < 0.08:
            yield _pair(rng, *_pages(rng), bank, unrelated=0.4)
        else:
            passer_by = first < rich and rng.random() < 0.2
            yield _pair(rng, pictures[first], pictures[second], bank, passer_by=passer_by)


def _plain(rng: Rng, bank: np.ndarray) -> np.ndarray:
    """A wall, a sky or a dark field: a little shading, faint detail, and a few things before it."""
    at = np.tensordot([1j, 1], np.indices((SIDE, SIDE), "float32") / SIDE - 0.5, 1)
    faint = spread(rng, 0.003, 0.1) * rng.choice(bank)
    scene = rng.uniform(0.1, 0.8) + spread(rng, 0.01, 0.2) * scenes.wave(rng, at, 5) + faint
    for _ in range(rng.integers(1, 7)):
        cover = scenes.outline(rng, at * spread(rng, 1.3, 5), SIDE // rng.choice([2, 2, 20]))
        paint = rng.random() + spread(rng, 0.05, 1.5) * rng.choice(bank)
        scene += cover * (paint - scene)
    return ndimage.gaussian_filter(scene, spread(rng, 0.5, 8) * (rng.random() < 0.4))


def _pages(rng: Rng) -> list[np.ndarray]:
    """Two scenes of one layout, as pages and facades are: rows of a few signs, in another order."""
    height = rng.integers(6, 26)
    signs = ndimage.gaussian_filter(rng.normal(size=(24, height, height // 2 + 1)), (0, 1.2, 1.2))
    signs = np.pad(signs > 0, [(0, 5), (0, rng.integers(1, height)), (0, 1)]).astype("float32")
    shape = 2, SIDE // signs.shape[1] + 1, SIDE // signs.shape[2] + 1
    pages = signs[rng.integers(len(signs), size=shape)].swapaxes(2, 3)
    pages = pages.reshape(2, shape[1] * signs.shape[1], -1)[:, :SIDE, :SIDE]
    return list(0.9 - 0.7 * pages)


def _pair(
    rng: Rng,
    scene: np.ndarray,
    other: np.ndarray,
    bank: np.ndarray,
    unrelated: float = 0.05,
    passer_by: bool = False,
) -> tuple:
    width = int(spread(rng, 24, 100) if rng.random() < 0.12 else spread(rng, 100, 700))
    height = int(max(width * rng.uniform(0.6, 1), 24))
    matrix = _pose(rng, width, height)
    down, right = np.indices((height, width), "float32")
    grid = right - (width - 1) / 2 + 1j * (down - (height - 1) / 2)
    scale = min(spread(rng, 0.5, 2), 0.9 * SIDE / width) * direction(rng)
    related, trouble = True, rng.random()
    back = _apply(np.linalg.inv(matrix), right + 1j * down) + grid[0, 0]
    if rng.random() < 0.25:  # Living things, air and lenses bend a scene a little.
        waves = (normal(rng) * scenes.wave(rng, grid / width, f) for f in (15, 40, 100))
        back += spread(rng, 0.1, 1.2) * sum(waves)
    if trouble < unrelated:
        related = False
    elif trouble < unrelated + 0.05:
        related, back = False, back.conj()  # A mirror image.
    elif trouble < unrelated + 0.12:
        related, scene = False, _repeating(rng, scene, int(abs(scale) * height / 5) + 3)
    elif trouble < unrelated + 0.2:
        # One that repeats in part has an answer, if the frames share some of the rest.
        edge = SIDE / 2 + abs(scale) * width * rng.uniform(-0.2, 0.5)
        tiles = _repeating(rng, scene, int(abs(scale) * height / 4) + 3)
        scene = np.where(np.arange(SIDE) < edge, tiles, scene)
    frames = np.stack(
        [_view(scene, grid * scale), _view(other if trouble < unrelated else scene, back * scale)]
    )
    if rng.random() < 0.5:
        frames = 0.4 + (frames - frames.mean()) * spread(rng, 0.15, 1)
    for _ in range(1 if passer_by else rng.choice([0, 0, 0, 1, 1, 2])):  # Things that move alone.
        at = np.stack([grid, grid + normal(rng) * spread(rng, 2, width / 6)])
        cover = scenes.outline(rng, at / width * rng.uniform(1.1, 2), width // 2)
        while passer_by and not 0.12 < cover.mean() < 0.35:
            cover = scenes.outline(rng, at / width, width // 2)
        frames += cover * (_view(other, at * scale) - frames)
    if rng.random() < 0.4:
        frames = _with_fixed_marks(rng, frames, grid / width, bank)
    if rng.random() < 0.06:
        frames[1] = 1 - frames[1]
    if rng.random() < 0.08:
        frames[1] = ndimage.gaussian_filter(frames[1], rng.uniform(1, 4))
    x, y = scenes.photograph(rng, frames, grid / width, 0)
    return x, y, matrix if related else None


def _pose(rng: Rng, width: int, height: int) -> np.ndarray:
    size = rng.choice(
        [0, spread(rng, 0.002, 0.05), spread(rng, 0.02, 1), 1], p=[0.07, 0.3, 0.38, 0.25]
    )
    turn = np.exp(size * (rng.normal(0, 0.5) + 1j * rng.uniform(-3.2, 3.2)) * (rng.random() < 0.7))
    shift = size * width * 0.35 * normal(rng)
    matrix = np.array(
        [[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag], [0, 0, 1]]
    )
    if rng.random() < 0.3:
        matrix[:, :2] += size * rng.normal(size=(3, 2)) * [[0.12], [0.12], [0.25 / width]]
    centre = np.array([[1, 0, (width - 1) / 2], [0, 1, (height - 1) / 2], [0, 0, 1]])
    return centre @ matrix @ np.linalg.inv(centre)


def _repeating(rng: Rng, scene: np.ndarray, most: int) -> np.ndarray:
    """Tiles or stripes, which many poses fit alike."""
    tile = scene[: rng.choice([1, *rng.integers(2, most, 4)]), : rng.integers(2, most)]
    tile = (tile - tile.mean()) / (np.ptp(tile) + 0.02) * 0.6 + 0.5
    return np.pad(tile, (0, SIDE), "wrap")[:SIDE, :SIDE]


def _with_fixed_marks(rng: Rng, frames: np.ndarray, at: np.ndarray, bank: np.ndarray) -> np.ndarray:
    """Bars, a field stop, writing, a deep vignette, or a sensor's pattern."""
    kind = rng.integers(6)
    if kind < 2:
        distance = np.abs(at if kind else at.imag) / at.imag.max()
        return np.where(distance > rng.uniform(0.6, 1.1), rng.choice([0, 0, 1]), frames)
    if kind == 2:
        ink = scenes.painted(rng, bank, at * at.shape[1])
        ink = (ink > np.quantile(ink, 0.7)) * scenes.outline(rng, 1.5 * at, at.shape[1])
        return frames + ink * (rng.integers(2) - frames)
    if kind == 3:
        return (frames + rng.random()) / 2 * np.exp(-np.square(np.abs(at) / rng.uniform(0.35, 0.8)))
    pattern = rng.normal(size=at.shape) + rng.normal() * rng.normal(size=at.shape[1])
    return frames + spread(rng, 0.004, 0.03) * pattern + (rng.random(at.shape) < 4e-4)


def _view(scene: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The scene at complex positions from its centre, and black beyond it."""
    step = np.median(np.abs(np.diff(at[..., :: len(at) // 4 + 1, :], axis=-1)))
    smooth = (
        ndimage.gaussian_filter(scene, 0.5 * np.sqrt(min(step, 8) ** 2 - 1)) if step > 1 else scene
    )
    places = np.nan_to_num([at.imag, at.real]) + (SIDE - 1) / 2
    return ndimage.map_coordinates(smooth, places, order=1)


def _apply(matrix: np.ndarray, at: np.ndarray) -> np.ndarray:
    u, v, w = (row[0] * at.real + row[1] * at.imag + row[2] for row in matrix)
    return (u + 1j * v) / np.maximum(w, 1e-3)


def error_of(found: np.ndarray, truth: np.ndarray | None, x_shape: tuple, y_shape: tuple) -> float:
    """The mean distance between where two matrices send the points that both frames show."""
    worst, (rows, columns) = max(y_shape) / 3, (np.linspace(0, n - 1, 24) for n in x_shape)
    if truth is None:
        return worst
    got, wanted = (_apply(m / m[2, 2], columns + 1j * rows[:, None]) for m in (found, truth))
    shared = (wanted.real >= 0) & (wanted.imag >= 0)
    shared &= (wanted.real <= y_shape[1] - 1) & (wanted.imag <= y_shape[0] - 1)
    return min(np.abs(got - wanted)[shared].mean(), worst) if shared.any() else worst
