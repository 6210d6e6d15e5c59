"""A stand-in for the aligner, with a known answer, and frames to try it on."""

import itertools

import numpy as np
import pytest
from PIL import Image

from keras_gae.motion import warping

rng = np.random.default_rng(0)


class Roller:
    """Rolls the i-th frame that it follows by 2i pixels to the left, and doubts a blank one."""

    def follow(self, frames, reference, transform, mask):
        self.reference, self.transform, self.mask = reference, transform, mask
        numbered = enumerate(frames)
        while batch := list(itertools.islice(numbered, 2)):
            for index, frame in batch:
                yield {
                    "frames": roll(frame, reference.shape, 2 * index),
                    "matrix": np.array([[1, 0, 2 * index], [0, 1, 0], [1e-7, 0, 1]]),
                    "confidence": 0.75 * frame.any(),
                    "error": 0.25,
                }


def roll(frame, size, pixels):
    return np.roll(frame[: size[0], : size[1]], -pixels, axis=1)


@pytest.fixture
def rolling(monkeypatch):
    """Warp as the stand-in does, and draw the same noise in any order of the tests."""
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state

    def aligned(frame, result, size):
        if result["error"] != 0.25:  # It is not the stand-in's.
            return real(frame, result, size)
        return roll(frame, size, int(result["matrix"][0, 2]) * (result["confidence"] >= 0.5))

    real = warping.aligned
    monkeypatch.setattr(warping, "aligned", aligned)


def rolled(frames, axis=1):
    return np.stack([np.roll(frame, -2 * i, axis) for i, frame in enumerate(frames)])


def noise(shape, dtype="uint8"):
    return rng.integers(2 if dtype == "bool" else 30000, size=shape).astype(dtype)


def save_folder(folder, frames):
    folder.mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index}.png")
    return folder
