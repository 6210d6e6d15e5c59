"""Photographs, and moving them: what the benchmarks of movement share."""

import numpy as np
import skimage
from common import table
from scipy import ndimage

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


def report(title, columns, rows, digits=3):
    table([title, *columns], ([name, *(f"{v:.{digits}f}" for v in row)] for name, row in rows))
