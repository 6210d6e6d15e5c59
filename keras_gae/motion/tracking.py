"""Following a sequence of frames: each starts from the last one's pose, against a key frame."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from keras_gae._internal.images import as_grey
from keras_gae.motion import poses
from keras_gae.motion.confidence import Signs
from keras_gae.motion.search import NO_STARTS, Starts

AHEAD, AHEAD_PIXELS = 8, 2**23  # The most frames that are tracked together, and their pixels.
KEYS = 16  # The most key frames that are kept.
OVERLAP = 0.4  # The share of a frame that a key frame must show to serve it.
PATIENCE = 4  # After so many searches in vain, one frame stands for those tracked with it,
ALIKE = 0.8  # if the thumbnail of each correlates so with the next.
SURE = 0.5  # The confidence from which a frame is aligned.
Result = dict[str, Any]


class Key(NamedTuple):
    """A frame that others are compared with, and the result from the reference to it."""

    grey: np.ndarray
    result: Result


class Tracker:
    """Compares each frame with the reference for as long as that shows enough of it.

    A scene that drifts further gets a key frame wherever no earlier one serves. Errors then add up
    over those few, not over all frames, and not at all once the scene is back.

    Args:
        register: `Aligner.register` for arrays, without its `kind`.
        reference: `(1, height, width)`, grey.
        mask: In that shape.
    """

    def __init__(self, register: Callable[..., Result], reference: Any, mask: Any) -> None:
        self._register, self._mask = register, mask
        sure = np.float32(np.ptp(reference) > 0)
        same = {
            "matrix": poses.IDENTITY,
            "confidence": sure,
            "error": 0 * sure,
            "sign": np.float32(1),
        }
        self._keys = [Key(reference, same)]
        self._last = self._keys[0]  # The latest frame that was aligned.
        self._found: Signs | None = None  # By the latest search, which tracking must keep up with.
        self._misses = 0  # Searches in vain since then.

    def follow(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Result]]:
        for shape, run in itertools.groupby(frames, np.shape):
            count = int(np.clip(AHEAD_PIXELS // (shape[1] * shape[2]), 1, AHEAD))
            while ahead := list(itertools.islice(run, count)):
                greys, key = [as_grey(frame) for frame in ahead], self._key_for(self._last)
                tracked = self._tracked(key, greys, count)
                lost = tracked[0] is not None and self._still_lost(greys)
                for frame, grey, result in zip(ahead, greys, tracked, strict=True):
                    yield frame, self._settled(grey, result, lost)

    def _tracked(self, key: Key, greys: list[np.ndarray], count: int) -> Sequence[Result | None]:
        """What is found near the last pose, once a search has ruled out rivals."""
        if self._found is None or len(greys) < 3:
            return len(greys) * [None]
        start = self._last.result["matrix"] @ np.linalg.inv(key.result["matrix"])
        start = start, self._last.result["sign"] * key.result["sign"], self._found.votes
        starts = Starts(*(np.array(count * [z], "float32") for z in start))
        y = np.concatenate((greys + count * greys[-1:])[:count])
        found = self._register(key.grey, y, self._mask_of(key), starts)
        return [_chained(key, found, i) for i in range(len(greys))]

    def _still_lost(self, greys: list[np.ndarray]) -> bool:
        """Whether to spare these frames a search, as the last of them has had one in vain."""
        if self._misses < PATIENCE:
            return False
        steady = all(a @ b > ALIKE for a, b in itertools.pairwise(map(_glance, greys)))
        return steady and self._searched(greys[-1])["confidence"] < SURE

    def _settled(self, grey: np.ndarray, tracked: Result | None, lost: bool) -> Result:
        reference = self._keys[0]
        if np.array_equal(grey, reference.grey):
            self._last = reference
            return reference.result
        if tracked is None or self._found is None:
            result = self._searched(grey)
        elif tracked["confidence"] >= SURE:
            keeps_up = tracked["signs"].support > 0.7 * self._found.support
            result = tracked if keeps_up else self._searched(grey)
        else:
            result = tracked if lost and self._misses else self._searched(grey)
        if result["confidence"] >= SURE:
            self._last, self._misses = Key(grey, result), 0
            if _overlap(self._key_for(self._last), self._last) < OVERLAP:
                self._keep(self._last)
        return result

    def _searched(self, grey: np.ndarray) -> Result:
        """Against the key frame in use, or else the reference, or else the latest frame."""
        results = []
        candidates = [self._key_for(self._last), self._keys[0]]
        if self._misses < PATIENCE or _overlap(candidates[0], self._last) < 2 * OVERLAP:
            candidates.append(self._last)
        for key in {id(key): key for key in candidates}.values():
            found = self._register(key.grey, grey, self._mask_of(key), NO_STARTS)
            results.append(_chained(key, found, 0))
            if results[-1]["confidence"] >= SURE:
                self._found = results[-1]["signs"]
                if key is not candidates[0] and key is not candidates[1]:
                    self._keep(key)
                return results[-1]
        self._misses += 1
        return max(results, key=lambda result: result["confidence"])

    def _mask_of(self, key: Key) -> np.ndarray:
        """What a mask hides may be fixed in the frame or in the scene, so this hides both."""
        mask = self._mask[0]
        if key is self._keys[0] or mask.all():
            return self._mask if key is self._keys[0] else np.ones_like(key.grey)
        down, right = np.indices(key.grey.shape[1:], "float32")
        u, v, w = (m[0] * right + m[1] * down + m[2] for m in np.linalg.inv(key.result["matrix"]))
        beyond = float(mask.mean() > 0.5)  # New ground counts, unless the mask picks one thing.
        moved = ndimage.map_coordinates(mask, [v / w, u / w], order=0, cval=beyond)
        return (moved * mask if beyond and moved.shape == mask.shape else moved)[None]

    def _key_for(self, frame: Key) -> Key:
        """The earliest that shows enough of this frame, or else the one that shows most."""
        return max(self._keys, key=lambda key: min(_overlap(key, frame), OVERLAP))

    def _keep(self, key: Key) -> None:
        self._keys = [self._keys[0], *self._keys[1:][2 - KEYS :], key]


def _chained(key: Key, found: Result, row: int) -> Result:
    """From the reference to a frame, by way of a key frame."""
    matrix = found["matrix"][row].astype("float64") @ key.result["matrix"]
    error = np.hypot(found["error"][row], key.result["error"])
    return {
        "matrix": np.float32(matrix / matrix[2, 2]),
        "confidence": found["confidence"][row] * key.result["confidence"],
        "error": error,
        "signs": Signs(*found["signs"][row]),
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
