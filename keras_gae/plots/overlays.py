"""Two images laid over each other."""

from typing import Any

import numpy as np
from scipy import ndimage

from keras_gae.plots.drawing import Figure, floats, scaled


def alignment(x: Any, y: Any, matrix: Any) -> Figure:
    """Draw a pair before and after alignment: x in magenta, y in green, and grey where they agree.

    Args:
        x, y: One image each, with no batch axis. Their sizes may differ.
        matrix: `(3, 3)`, which takes x's `(column, row, 1)` to y's, as an aligner's does.

    >>> figure = alignment(np.eye(32), np.eye(32, k=3), [[1, 0, 3], [0, 1, 0], [0, 0, 1]])
    """
    x, y, matrix = floats(x), floats(y), np.asarray(matrix, float)
    if not {x.ndim, y.ndim} <= {2, 3} or matrix.shape != (3, 3) or not np.isfinite(matrix).all():
        raise ValueError(
            "Give two single images and one finite (3, 3) matrix. "
            f"Received: shapes {x.shape}, {y.shape} and {matrix.shape}"
        )
    x, y = _grey(x), _grey(y)
    height = 4.6 * np.clip(len(x) / x.shape[1], 0.3, 2) + 0.5
    figure = Figure(figsize=(9.6, height), layout="constrained")
    panels = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    rows, columns = np.indices(x.shape)
    for axes, title, pose in zip(panels, ("before", "after"), (np.eye(3), matrix), strict=True):
        right, down, depth = np.tensordot(pose, [columns, rows, np.ones(x.shape)], 1)
        places = np.stack([down, right]) / np.where(depth == 0, 1e-12, depth)
        axes.imshow(np.dstack([x, ndimage.map_coordinates(y, places, order=1).clip(0, 1), x]))
        axes.set_title(title)
    return figure


def _grey(image: np.ndarray) -> np.ndarray:
    """In [0, 1], on a scale that a few hot pixels do not set."""
    image = np.atleast_3d(image).mean(axis=2)
    low, high = np.quantile(image, [0.001, 0.999])
    return scaled(image, low, high) if low < high else scaled(image, image.min(), image.max())
