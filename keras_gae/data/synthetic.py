"""Procedural images, which need no download. Each generator gives floats in [0, 1]."""

import numpy as np

# Images are made in blocks of about this many pixels, each block from a seed of its own.
BLOCK_PIXELS = 2**18


def generate(name: str, count: int, shape: tuple[int, int], seed: tuple[int, ...]) -> np.ndarray:
    """`count` uint8 images. A larger count starts with the images of a smaller one."""
    images = np.empty((count, *shape), "uint8")
    size = max(BLOCK_PIXELS // (shape[0] * shape[1]), 1)
    for start in range(0, count, size):
        block = GENERATORS[name](np.random.default_rng([*seed, start]), size, shape)
        images[start : start + size] = np.rint(255 * block[: count - start])
    return images


def dots(rng: np.random.Generator, n: int, shape: tuple[int, int]) -> np.ndarray:
    """Independent, normally distributed pixels, as in Droniou & Sigaud (2013)."""
    return np.clip(0.5 + rng.standard_normal((n, *shape), "float32") / 8, 0, 1)


def textures(rng: np.random.Generator, n: int, shape: tuple[int, int]) -> np.ndarray:
    """An even mixture of 1/f noise, blobs, dead leaves and strokes, each at full contrast."""
    kinds = rng.integers(4, size=n)
    images = np.empty((n, *shape), "float32")
    for kind, make in enumerate([_noise, _blobs, _dead_leaves, _strokes]):
        images[kinds == kind] = make(rng, int((kinds == kind).sum()), shape)
    images -= images.min(axis=(1, 2), keepdims=True)
    return images / np.maximum(images.max(axis=(1, 2), keepdims=True), 1e-6)


def _noise(
    rng: np.random.Generator,
    n: int,
    shape: tuple[int, int],
    slopes: tuple[float, float] = (0.5, 2.2),
) -> np.ndarray:
    """Noise whose amplitude falls as 1 / f^slope, with unit variance."""
    # Cropped from a larger field, or else opposite edges would match.
    height, width = (size + size // 4 + 1 for size in shape)
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width), dtype="float32")
    frequency[0, 0] = np.inf
    spectrum = rng.standard_normal((n, *frequency.shape, 2), "float32").view("complex64")[..., 0]
    field = np.fft.irfft2(spectrum * frequency ** -_uniform(rng, n, *slopes), (height, width))
    return (field / field.std(axis=(1, 2), keepdims=True))[:, : shape[0], : shape[1]]


def _blobs(rng: np.random.Generator, n: int, shape: tuple[int, int]) -> np.ndarray:
    """Smooth noise cut at a level, with edges from soft to sharp."""
    field = _noise(rng, n, shape, slopes=(1.5, 3))
    field -= field.mean(axis=(1, 2), keepdims=True) + _uniform(rng, n, -0.7, 0.7)
    return np.tanh(field * _uniform(rng, n, 2, 10))


def _dead_leaves(rng: np.random.Generator, n: int, shape: tuple[int, int]) -> np.ndarray:
    """Ever smaller ellipses that hide one another, on a faint texture."""
    images = 0.5 + 0.1 * _noise(rng, n, shape)
    for size in np.geomspace(0.4, 0.05, 16) * np.sqrt(np.prod(shape)):
        along, across = _frame(rng, n, shape, margin=0)
        across *= _uniform(rng, n, 1, 2.5)
        inside = _uniform(rng, n, 0.6 * size, 1.4 * size) - np.sqrt(along**2 + across**2)
        images += np.clip(inside, 0, 1) * (_uniform(rng, n, 0, 1) - images)
    return images


def _strokes(rng: np.random.Generator, n: int, shape: tuple[int, int]) -> np.ndarray:
    """Straight and curved pen strokes, light on dark or dark on light."""
    images = np.zeros((n, *shape), "float32")
    size = float(np.sqrt(np.prod(shape)))
    pen = 0.7 + size * _uniform(rng, n, 0.01, 0.05)
    for stroke in range(7):
        along, across = _frame(rng, n, shape, margin=0.2)
        across -= _uniform(rng, n, -3, 3) / size * along**2
        beyond = np.maximum(np.abs(along) - size * _uniform(rng, n, 0.1, 0.4), 0)
        ink = np.clip(pen - np.sqrt(beyond**2 + across**2), 0, 1) * _uniform(rng, n, 0.5, 1)
        images = np.maximum(images, ink * (_uniform(rng, n, 0, 1) < 2 / (stroke + 1)))
    return images * np.sign(_uniform(rng, n, -1, 2))


def _frame(
    rng: np.random.Generator, n: int, shape: tuple[int, int], margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's coordinates from a random origin, along and across a random direction."""
    down, right = (
        axis - (size - 1) * _uniform(rng, n, margin, 1 - margin)
        for axis, size in zip(np.indices(shape, "float32", sparse=True), shape, strict=True)
    )
    angle = _uniform(rng, n, 0, 2 * np.pi)
    cos, sin = np.cos(angle), np.sin(angle)
    return right * cos + down * sin, down * cos - right * sin


def _uniform(rng: np.random.Generator, n: int, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, (n, 1, 1)).astype("float32")


GENERATORS = {"dots": dots, "textures": textures}
