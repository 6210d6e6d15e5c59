"""Procedural scenes with known optical flow: textured layers that move over one another.

Positions and movements are complex here: `right + i · down`.
"""

from typing import Any

import numpy as np
from scipy import ndimage

from keras_gae._internal.checks import check_positive
from keras_gae.data import synthetic
from keras_gae.data.batches import Batches

TEXTURES, TEXTURE_SIDE = 400, 160
Rng = np.random.Generator


def scene_pairs(count: int, size: int = 96, batch_size: int = 4, seed: int = 0) -> Any:
    """Batches of `{"x", "y", "flow"}`, of new scenes in each epoch. They need no download.

    The scenes hold what real frames have: small and large motion, occlusion, thin things, repeating
    patterns, blur, noise, changes of light, and marks that are fixed in the frame.

    Args:
        count: Pairs in an epoch.
        size: The side of a frame. Things move by up to a third of it.
        batch_size: Pairs in a batch.
        seed: Fixes the textures and the scenes.

    Example:
        >>> batch = next(iter(scene_pairs(8, size=32)))
        >>> tuple(batch["x"].shape), tuple(batch["flow"].shape)
        ((4, 32, 32), (4, 32, 32, 2))
    """
    check_positive(count=count, size=size, batch_size=batch_size)
    bank = textures(min(TEXTURES, 4 * count), seed, TEXTURE_SIDE * (1 + (size > 128)))

    def make(indices: np.ndarray, rng: Rng) -> dict[str, np.ndarray]:
        parts = zip(*(scene(rng, bank, size) for _ in indices), strict=True)
        return dict(zip(("x", "y", "flow"), map(np.stack, parts), strict=True))

    return Batches(count, make, batch_size, seed).to_dataset()


def textures(count: int, seed: int, side: int = TEXTURE_SIDE) -> np.ndarray:
    """Mixtures of a coarse texture and a mosaic of fine ones, which may repeat. About zero."""
    rng = np.random.default_rng([seed, 1])
    coarse = synthetic.generate("textures", count, (side, side), (seed, 2)) / 255 - 0.5
    tiles = synthetic.generate("textures", 4 * count, (40, 40), (seed, 3)) / 255 - 0.5
    bank = np.empty(coarse.shape, "float32")
    for i, texture in enumerate(coarse):
        if rng.random() < 0.25:
            fine = rng.choice(tiles)[: rng.integers(1, 24), : rng.integers(4, 24)]
            fine = np.pad(fine, (0, side), "wrap")[:side, :side]
        else:
            fine = np.block([list(rng.choice(tiles, side // 40)) for _ in range(side // 40)])
        share = spread(rng, 0.15, 3) * (rng.choice(coarse) > 0 if rng.random() < 0.3 else 1)
        mixed = texture + share * fine + spread(rng, 0.005, 0.15) * rng.normal(size=fine.shape)
        bank[i] = (mixed - mixed.mean()) / np.ptp(mixed)
    return bank


def scene(rng: Rng, bank: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and the flow. A layer is painted in y's frame, and x shows it through its flow."""
    down, right = np.indices((size, size), "float32") - (size - 1) / 2
    grid = right + 1j * down
    reach = spread(rng, 0.6, size / 4) if rng.random() < 0.85 else rng.uniform(size / 8, size / 3)
    camera = _movement(rng, grid / size, reach) * (rng.random() < 0.92)
    flow, frames = camera.copy(), painted(rng, bank, np.stack([grid + camera, grid]))
    for _ in range(rng.integers(0, 8)):
        own = _movement(rng, grid / size, reach * rng.uniform(0.1, 1))
        moves = (camera * rng.choice([0, 1, 1, 1, 1, 1.3]) + own) * (rng.random() < 0.95)
        at = np.stack([grid + moves, grid]).astype("complex64")
        turns = rng.random() < 0.1  # Its surface moves, and its outline stays.
        cover = outline(rng, (np.stack([grid, grid]) if turns else at) / size, size)
        inside = cover > 0
        paint = painted(rng, bank, at[inside])
        if paint.size and rng.random() < 0.2:  # Full of holes, as leaves and letters are.
            cover[inside] *= np.clip(0.5 + 4 * (paint - paint.mean()) / (paint.std() + 1e-6), 0, 1)
        if rng.random() < 0.1:  # A shadow, whose movement is not the surface's.
            frames *= 1 - rng.uniform(0.1, 0.5) * ndimage.gaussian_filter(cover, (0, 1.5, 1.5))
            continue
        frames[inside] += cover[inside] * (paint - frames[inside])
        flow = np.where(cover[0] > 0.5, moves, flow)
    if rng.random() < 0.08:  # Bars, a field stop, or the backdrop of a turntable.
        at = grid * np.exp(1j * rng.uniform(0, 7))
        distance = np.hypot(at.real * rng.choice([0, 1, rng.uniform(0.5, 1.5)]), at.imag)
        cover = np.clip(distance - size * rng.uniform(0.2, 0.5), 0, 1)
        frames += cover * (rng.choice([0, rng.random()]) - frames)
        flow = np.where(cover > 0.5, 0, flow)
    if rng.random() < 0.015:  # A cut: nothing can be followed.
        frames[1] = painted(rng, bank, grid)
        flow += size / 8 * direction(rng)
    x, y = photograph(rng, frames, grid / size, camera.mean())
    return x, y, np.stack([flow.real, flow.imag], axis=-1).astype("float32")


def spread(rng: Rng, low: float, high: float) -> float:
    """A number whose logarithm is uniform."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def normal(rng: Rng) -> complex:
    return complex(*rng.normal(size=2)) / 2**0.5


def direction(rng: Rng) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


def wave(rng: Rng, at: np.ndarray, frequency: float) -> np.ndarray:
    return np.sin((at * (frequency * normal(rng))).real + rng.uniform(0, 7))


def _movement(rng: Rng, at: np.ndarray, reach: float) -> np.ndarray:
    """A shift, a turn and zoom, a shear, perspective and a ripple."""
    terms = [at, 0.6 * at.conj(), 0.5 * at * at.real, 0.1 * rng.random() * wave(rng, at, 9)]
    change = sum(normal(rng) * term for term in terms)
    return reach * normal(rng) + 2 * reach**0.8 * rng.random() ** 2 * change


def painted(rng: Rng, bank: np.ndarray, at: np.ndarray) -> np.ndarray:
    """A random texture at these positions, from all but blank to full of contrast."""
    at = at * (spread(rng, 0.55, 1.3) * direction(rng)) + bank.shape[1] * (1 + normal(rng) / 3)
    texture = bank[rng.integers(len(bank))]
    paint = ndimage.map_coordinates(texture, [at.imag, at.real], order=1, mode="mirror")
    return rng.uniform(0.2, 0.8) + 1.4 * rng.uniform(0.15, 1) ** 1.5 * paint


def outline(rng: Rng, at: np.ndarray, size: int) -> np.ndarray:
    """How much of each pixel a random shape covers: a blob, a box, a bar or a ring."""
    at = (at - complex(*rng.uniform(-0.55, 0.55, 2))) * direction(rng)
    length = spread(rng, 0.08, 0.8)
    width = length * spread(rng, 0.3, 1) if rng.random() < 0.75 else spread(rng, 0.008, 0.04)
    along, across = np.abs(at.real), np.abs(at.imag)
    if rng.random() < 0.5:
        depth = np.minimum(length - along - rng.uniform(0, 0.6) * at.imag, width - across)
    else:
        depth = width - np.sqrt((along * (width / length)) ** 2 + across**2)
    if rng.random() < 0.6:
        depth += sum(width / f * rng.random() * wave(rng, at, f / length) for f in (2, 4, 8))
    if rng.random() < 0.1:
        depth = spread(rng, 0.008, 0.04) - np.abs(depth)
    return np.clip(0.5 + depth * size * spread(rng, 0.5, 1.5), 0, 1)


def photograph(rng: Rng, frames: np.ndarray, at: np.ndarray, shake: complex) -> np.ndarray:
    """What the light, the lens and the sensor do to a pair of frames: uint8."""
    if rng.random() < 0.15:  # The shutter stays open while the camera moves.
        steps = np.linspace(-0.5, 0.5, 7) * shake * rng.uniform(0.1, 0.6)
        shifted = (
            ndimage.shift(frames, (0, s.imag, s.real), order=0, mode="nearest") for s in steps
        )
        frames = np.mean(list(shifted), axis=0)
    blur = np.full(2, spread(rng, 0.2, 0.8) if rng.random() < 0.85 else spread(rng, 0.8, 2.5))
    blur[rng.integers(2)] += spread(rng, 0.3, 3) * (rng.random() < 0.08)
    frames = np.stack([ndimage.gaussian_filter(*pair) for pair in zip(frames, blur, strict=True)])

    frames[1] *= 1 + spread(rng, 0.002, 0.2) * (rng.normal() + wave(rng, at, 6))
    if rng.random() < 0.15:  # A vignette.
        frames *= 1 - rng.uniform(0, 0.6) * np.abs(at + normal(rng) / 4).clip(0, 1) ** 2
    if rng.random() < 0.1:  # A sensor's pattern, its columns and its hot pixels.
        pattern = rng.normal(size=at.shape) + rng.normal() * rng.normal(size=at.shape[1])
        frames += spread(rng, 0.002, 0.015) * pattern + (rng.random(at.shape) < 5e-4)
    noise = spread(rng, 0.001, 0.008) if rng.random() < 0.75 else spread(rng, 0.008, 0.05)
    frames += noise * rng.standard_normal(frames.shape, "float32")
    return np.rint(255 * frames.clip(0, 1)).astype("uint8")
