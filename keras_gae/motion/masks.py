"""Masks of the pixels that count: 1 where they do, and 0 where they are hidden."""

from typing import Any

import numpy as np
from scipy import ndimage

from keras_gae._internal import images


def as_masks(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`(n, 1, height, width)` ones and zeros."""
    mask = np.ones((1, 1), bool) if mask is None else _checked(mask, shape)
    return np.broadcast_to(mask.astype("float32"), shape)[:, None]


def _checked(mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    mask = images.as_array(mask, "mask")
    if mask.shape not in (shape, shape[1:], (1, *shape[1:])) or len(np.unique(mask[mask != 0])) > 1:
        raise ValueError(
            f"`mask` must be boolean, in the frame's shape {shape[1:]}. "
            f"Received: shape={mask.shape}, dtype={mask.dtype}"
        )
    if not mask.any():
        raise ValueError("`mask` is True where pixels count, but it is False everywhere.")
    return mask != 0


def without_small_holes(x: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dead pixels and thin lines would spoil every patch, so they take their neighbours' mean."""
    if mask.all():
        return x, mask
    total, share = (ndimage.gaussian_filter(z, (0, 2, 2)) for z in (x * mask, mask))
    filled = np.where(mask > 0, x, total / np.maximum(share, 0.5))
    return filled, np.where(share > 0.5, 1, mask)


def carried(mask: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For another frame. What it hides may be fixed in the frame or the scene: this hides both."""
    if mask.all():
        return np.broadcast_to(mask[:, :1, :1], shape)
    down, right = np.indices(shape[1:], "float32")
    u, v, w = (m[0] * right + m[1] * down + m[2] for m in np.linalg.inv(matrix))
    beyond = float(mask.mean() > 0.5)  # New ground counts, unless the mask picks one thing.
    moved = ndimage.map_coordinates(mask[0], [v / w, u / w], order=0, cval=beyond)[None]
    return moved * mask if beyond and shape == mask.shape else moved
