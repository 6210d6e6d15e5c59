"""Following a sequence of frames: each starts from the last one's pose, against a key frame."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from PIL import Image

from keras_gae._internal import backends, images
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import poses
from keras_gae.motion.base import as_grey
from keras_gae.motion.pyramid import sample

AHEAD, AHEAD_PIXELS = 8, 2**23  # The most frames that are tracked together, and their pixels.
KEYS = 16  # The most key frames that are kept.
OVERLAP = 0.4  # The share of a frame that a key frame must show to serve it.
ALIKE = 0.9  # A frame that correlates so with one that was searched in vain is not searched.
Result = dict[str, Any]


class Key(NamedTuple):
    """A frame that others are compared with, and the result from the reference to it."""

    grey: np.ndarray
    mask: np.ndarray
    result: Result


class Tracker:
    """Compares each frame with the reference for as long as that shows enough of it.

    A scene that drifts further gets a key frame wherever no earlier one serves. Errors then add up
    over those few, not over all frames, and not at all once the scene is back.

    Args:
        register: `Aligner.register` for arrays, without its last argument.
        track: Likewise, `Aligner.track`.
        reference: `(1, height, width)`, grey.
        mask: In that shape. It is taken to be fixed in the frame, so key frames share it.
    """

    def __init__(
        self,
        register: Callable[..., Result],
        track: Callable[..., Result],
        reference: np.ndarray,
        mask: np.ndarray,
    ) -> None:
        self._register, self._track = register, track
        sure = np.float32(np.ptp(reference) > 0)
        same = {
            "matrix": poses.IDENTITY,
            "confidence": sure,
            "error": 0 * sure,
            "sign": np.float32(1),
        }
        self._keys = [Key(reference, mask, same)]
        self._last = self._keys[0]  # The latest frame that was aligned.
        self._support = np.inf  # That of the latest search, which tracking must keep up with.
        self._failed: tuple[np.ndarray, Result] | None = None  # The latest search in vain.

    def follow(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Result]]:
        for shape, run in itertools.groupby(frames, np.shape):
            count = int(np.clip(AHEAD_PIXELS // (shape[1] * shape[2]), 1, AHEAD))
            while ahead := list(itertools.islice(run, count)):
                greys, key = [as_grey(frame) for frame in ahead], self._key_for(self._last)
                tracked = self._tracked(key, greys, count)
                for frame, grey, result in zip(ahead, greys, tracked, strict=False):
                    yield frame, self._settled(grey, result)

    def _tracked(self, key: Key, greys: list[np.ndarray], count: int) -> Sequence[Result | None]:
        """The frames that are found near the last pose. Only a search can rule out rivals."""
        if self._support == np.inf or len(greys) < 3:
            return len(greys) * [None]
        start = self._last.result["matrix"] @ np.linalg.inv(key.result["matrix"])
        sign = np.full(count, self._last.result["sign"] * key.result["sign"], "float32")
        y = np.concatenate((greys + count * greys[-1:])[:count])
        found = self._track(key.grey, y, key.mask, np.tile(np.float32(start), (count, 1, 1)), sign)
        good = (found["confidence"] >= 0.5) & (found["signs"][:, 0] > 0.7 * self._support)
        return [_chained(key, found, i) if good[i] else None for i in range(len(greys))]

    def _settled(self, grey: np.ndarray, result: Result | None) -> Result:
        reference = self._keys[0]
        if np.array_equal(grey, reference.grey):
            self._last = reference
            return reference.result
        result = result or self._searched(grey)
        if result["confidence"] >= 0.5:
            mask = reference.mask if grey.shape == reference.mask.shape else np.ones_like(grey)
            self._last = Key(grey, mask, result)
            if _overlap(self._key_for(self._last), self._last) < OVERLAP:
                self._keep(self._last)
        return result

    def _searched(self, grey: np.ndarray) -> Result:
        """Against the key frame in use, or else the reference, or else the latest frame."""
        results, glance = [], _glance(grey)
        if self._failed and self._failed[0] @ glance > ALIKE:
            return self._failed[1]
        candidates = self._key_for(self._last), self._keys[0], self._last
        for key in {id(key): key for key in candidates}.values():
            found = self._register(key.grey, grey, key.mask)
            results.append(_chained(key, found, 0))
            if results[-1]["confidence"] >= 0.5:
                self._support = float(found["signs"][0, 0])
                if key is not candidates[0] and key is not candidates[1]:
                    self._keep(key)
                self._failed = None
                return results[-1]
        self._failed = glance, max(results, key=lambda result: result["confidence"])
        return self._failed[1]

    def _key_for(self, frame: Key) -> Key:
        """The earliest that shows enough of this frame, or else the one that shows most."""
        return max(self._keys, key=lambda key: min(_overlap(key, frame), OVERLAP))

    def _keep(self, key: Key) -> None:
        self._keys = [self._keys[0], *self._keys[1:][2 - KEYS :], key]


def _chained(key: Key, found: Result, row: int) -> Result:
    """From the reference to a frame, by way of a key frame."""
    matrix = found["matrix"][row].astype("float64") @ key.result["matrix"]
    error = np.hypot(found["error"][row], key.result["error"])
    confidence = min(found["confidence"][row], key.result["confidence"])
    return {
        "matrix": np.float32(matrix / matrix[2, 2]),
        "confidence": confidence / (1 + key.result["error"] ** 6),
        "error": error,
        "sign": found["sign"][row] * key.result["sign"],
    }


def _glance(grey: np.ndarray) -> np.ndarray:
    """A thumbnail, as a unit vector."""
    z = np.asarray(Image.fromarray(grey[0]).resize((24, 24), Image.Resampling.BOX)).ravel()
    return (z - z.mean()) / (np.linalg.norm(z - z.mean()) + 1e-30)


def _overlap(key: Key, frame: Key) -> float:
    """The share of the frame that the key shows, or of the key that the frame shows."""
    forward = frame.result["matrix"] @ np.linalg.inv(key.result["matrix"])
    points, shares = (np.reshape(poses.lattice(8), (2, -1)) + 1) / 2, []
    for matrix, a, b in (forward, key, frame), (np.linalg.inv(forward), frame, key):
        size, other = (np.array(z.grey.shape[:0:-1])[:, None] for z in (a, b))
        moved = matrix[:, :2] @ (points * size) + matrix[:, 2:]
        moved = moved[:2] / moved[2]
        shares.append(np.mean(np.all((moved >= 0) & (moved < other), axis=0)))
    return float(max(shares))


class Warper:
    """Resamples frames bicubically into the reference's size. What they do not show is 0."""

    def __init__(self, layer: keras.Layer, size: tuple[int, ...]) -> None:
        self._size = size
        self._compiled = functools.lru_cache(4)(lambda _: backends.jit(layer, self._warp))

    def __call__(self, frame: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if frame.shape[:2] == self._size and np.array_equal(matrix, poses.IDENTITY):
            return frame
        planes = np.moveaxis(np.atleast_3d(frame), -1, 0).astype("float32", order="C")
        moved = np.moveaxis(np.array(self._compiled(frame.shape)(planes, matrix[None])), 0, -1)
        return images.cast_like(moved, np.empty((*self._size, *frame.shape[2:]), frame.dtype))

    def _warp(self, planes: Tensor, matrix: Tensor) -> Tensor:
        down, right = (ops.arange(size, dtype="float32") for size in self._size)
        at = poses.apply(matrix, right, down[:, None])
        shown = poses.inside(np.float32(planes.shape[:0:-1]), at, margin=-0.5)
        return sample(planes, *at, cubic=True) * shown
