"""Optical flow in Middlebury's .flo format: a tag, the width and height, and (right, down) rows."""

from pathlib import Path

import numpy as np

TAG = b"PIEH"


def write(path: Path, field: np.ndarray) -> None:
    size = np.array(field.shape[1::-1], "<i4")
    path.write_bytes(TAG + size.tobytes() + field.astype("<f4").tobytes())


def read(path: Path) -> np.ndarray:
    content = path.read_bytes()
    width, height = np.frombuffer(content, "<i4", 2, offset=len(TAG))
    return np.frombuffer(content, "<f4", offset=len(TAG) + 8).reshape(height, width, 2)
