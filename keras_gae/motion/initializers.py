"""Weights from which the flow network's training starts. They already follow small movements."""

import numpy as np

from keras_gae.motion.cells import CELL

SIDE = 2 * CELL  # Of a filter.


def waves(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Gabor filters of two frequencies, and what their products say of a movement."""
    down, right = np.indices((SIDE, SIDE)).reshape(2, -1, 1) - (SIDE - 1) / 2
    angles = np.pi * np.arange(count) / count
    frequencies = np.where(np.arange(count) % 2, 1.5, 0.8)
    window = np.exp(-(right**2 + down**2) / 7)
    z = np.exp(1j * frequencies * (right * np.cos(angles) + down * np.sin(angles)))
    z = window * (z - np.sum(window * z, axis=0) / window.sum()) / 3
    slopes = np.stack([np.cos(angles), np.sin(angles)], axis=1) / frequencies[:, None] * 2.7 / count
    return np.hstack([z.real, z.imag]), np.vstack([0 * slopes, slopes])


def cosines(count: int) -> np.ndarray:
    """The slowest waves of the discrete cosine transform, without the mean."""
    orders = np.arange(round(count**0.5))
    waves = np.cos(np.pi * orders * (np.arange(SIDE)[:, None] + 0.5) / SIDE)
    return np.kron(waves, waves) * np.sqrt(np.hypot(orders, orders[:, None])).ravel() / 32


def interpolation(offsets: np.ndarray) -> np.ndarray:
    """The logarithms of the shares that linear interpolation gives these cells in each pixel."""
    pixels = (np.indices((CELL, CELL))[::-1].reshape(2, 1, -1) - (CELL - 1) / 2) / CELL
    return np.log(np.maximum(1 - np.abs(pixels - offsets.T[..., None]), 0.05).prod(axis=0)).ravel()
