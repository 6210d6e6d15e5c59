"""Following a sequence of frames: each starts from the last one's pose, against a key frame."""

import dataclasses
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from keras_gae._internal.images import as_grey
from keras_gae.motion import poses
from keras_gae.motion.confidence import TIE, Signs
from keras_gae.motion.search import NO_STARTS, Starts

AHEAD, AHEAD_PIXELS = 8, 2**23  # The most frames that are tracked together, and their pixels.
FEWEST = 3  # Fewer than these are searched.
KEYS = 16  # The most key frames that are kept.
OVERLAP = 0.4  # The share of a frame that a key frame must show to serve it.
PATIENCE = 4  # After so many searches in vain, one frame stands for those tracked with it,
ALIKE = 0.8  # if the thumbnail of each correlates so with the next.
KEPT = 0.7  # A fit with this share of another's support is about as good.
SURE = 0.5  # The confidence from which a frame is aligned.
Result = dict[str, Any]


@dataclasses.dataclass(eq=False)
class Key:
    """A frame that others are compared with, and the result from the reference to it."""

    grey: np.ndarray
    result: Result
    stale: bool = False  # It has failed on a frame that it shows: the scene has changed since.


class Tracker:
    """Compares each frame with the reference for as long as that shows enough of it.

    A scene that drifts further, or changes, gets a key frame wherever no earlier one serves. Errors
    then add up over those few, not over all frames, and not at all once the scene is back.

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
        self._key = self._keys[0]  # The one in use.
        self._recent = deque(self._keys, _ahead(reference.shape))  # The latest aligned frames.
        self._found: Signs | None = None  # By the latest search, which tracking must keep up with.
        self._misses = 0  # Searches in vain since then.
        self._previous = reference  # The latest frame, aligned or not.

    def follow(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Result]]:
        for shape, run in itertools.groupby(frames, np.shape):
            count = _ahead(shape)
            while ahead := list(itertools.islice(run, count)):
                greys = [as_grey(frame) for frame in ahead]
                lost = self._still_lost(greys)
                tracked = self._tracked(greys, count)
                for frame, grey, result in zip(ahead, greys, tracked, strict=True):
                    yield frame, self._settled(grey, result, lost)

    def _still_lost(self, greys: list[np.ndarray]) -> bool:
        """Whether to spare these frames a search, as the last of them has had one in vain."""
        if self._misses < PATIENCE or self._found is None or len(greys) < FEWEST:
            return False
        glances = [_glance(grey) for grey in (self._previous, *greys)]
        if any(a @ b < ALIKE for a, b in itertools.pairwise(glances)):
            return False
        known = [*self._keys, self._recent[-1]]
        likest = max(known, key=lambda key: _glance(key.grey) @ glances[-1])
        return self._searched(greys[-1], [likest])["confidence"] < SURE

    def _tracked(self, greys: list[np.ndarray], count: int) -> Sequence[Result | None]:
        """What is found near the last pose, once a search has ruled out rivals."""
        if self._found is None or len(greys) < FEWEST:
            return len(greys) * [None]
        key, last = self._key, self._recent[-1].result
        pose = last["matrix"] @ np.linalg.inv(key.result["matrix"])
        start = pose, last["sign"] * key.result["sign"], self._found.votes
        starts = Starts(*(np.array(count * [z], "float32") for z in start))
        y = np.concatenate((greys + count * greys[-1:])[:count])
        found = self._register(key.grey, y, self._mask_of(key), starts)
        return [_chained(key, found, i) for i in range(len(greys))]

    def _settled(self, grey: np.ndarray, tracked: Result | None, lost: bool) -> Result:
        lost = lost and self._misses > 0
        if np.array_equal(grey, self._keys[0].grey):
            result = self._keys[0].result
        elif tracked and (self._trusts(tracked) or (lost and tracked["confidence"] < SURE)):
            result = tracked
        else:
            may_slip = tracked and (tracked["confidence"] >= SURE or self._misses)
            result = self._searched(grey, self._candidates(grey))
            if may_slip and result["confidence"] >= SURE:
                result = self._unless_repeating(grey, result)
        if result["confidence"] >= SURE:
            self._recent.append(frame := Key(grey, result))
            fresh = (key for key in self._keys if not key.stale)
            # The earliest key that shows enough of this frame, or else the frame itself.
            serving = (key for key in fresh if _overlap(key, frame) >= OVERLAP)
            self._use(next(serving, frame))
        self._previous = grey
        return result

    def _trusts(self, tracked: Result) -> bool:
        """Tracking sees no rivals, so it may slip onto another copy of a pattern: with a jolt."""
        if tracked["confidence"] < SURE or self._misses or self._found is None:
            return False
        results = [*(frame.result for frame in self._recent), tracked]
        centre = [*np.divide(self._keys[0].grey.shape[:0:-1], 2), 1]
        path = np.array([result["matrix"] @ centre for result in results])
        jolts = np.linalg.norm(np.diff(path[:, :2] / path[:, 2:], 2, axis=0), axis=1)
        smooth = len(jolts) > 1 and jolts[-1] < 3 * np.median(jolts[:-1]) + 2
        return bool(smooth and tracked["signs"].support > KEPT * self._found.support)

    def _unless_repeating(self, grey: np.ndarray, result: Result) -> Result:
        """A frame that fits the last one in several ways shows a pattern, and no place."""
        last = self._recent[-1]
        found = self._register(last.grey, grey, self._mask_of(last), NO_STARTS)
        signs = Signs(*found["signs"][0])
        if signs.lead > TIE or signs.support < KEPT * result["signs"].support:
            return result
        self._misses = 1
        return result | {"confidence": np.float32(0), "error": found["error"][0]}

    def _candidates(self, grey: np.ndarray) -> list[Key]:
        """The key in use, the reference, the surest recent frame and the last; after a cut, all."""
        surest = max(reversed(self._recent), key=lambda frame: frame.result["confidence"])
        keys = [self._key, self._keys[0], surest, self._recent[-1]]
        if not self._misses or _glance(grey) @ _glance(self._previous) < ALIKE:
            keys += reversed(self._keys)
        return list({id(key.grey): key for key in keys}.values())

    def _searched(self, grey: np.ndarray, candidates: list[Key]) -> Result:
        """Against one after another, until one is sure."""
        results = []
        for key in candidates:
            found = self._register(key.grey, grey, self._mask_of(key), NO_STARTS)
            results.append(result := _chained(key, found, 0))
            if result["confidence"] >= SURE:
                for failed in candidates[: len(results) - 1]:
                    failed.stale |= _overlap(failed, Key(grey, result)) >= OVERLAP
                self._found, self._misses, key.stale = result["signs"], 0, False
                self._use(key)
                return result
        self._misses += 1
        return max(results, key=lambda result: result["confidence"])

    def _use(self, key: Key) -> None:
        self._key = key
        if key not in self._keys:
            self._keys = [self._keys[0], *self._keys[1:][2 - KEYS :], key]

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


def _ahead(shape: tuple[int, ...]) -> int:
    return int(np.clip(AHEAD_PIXELS // (shape[1] * shape[2]), 1, AHEAD))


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
