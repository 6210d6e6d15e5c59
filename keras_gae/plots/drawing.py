"""What the pictures share."""

import io
from typing import Any

import matplotlib.figure
import numpy as np


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def floats(values: Any) -> np.ndarray:
    return np.asarray(values, "float32")


def scaled(image: np.ndarray, low: float, high: float) -> np.ndarray:
    """`image` in [0, 1], as a vector, a grey picture or an RGB one."""
    if image.ndim == 3 and image.shape[2] != 3:
        image = image.mean(axis=2)
    return np.clip((image - low) / ((high - low) or 1), 0, 1)
