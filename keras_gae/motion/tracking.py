"""Following a sequence of frames: each starts from the last one's pose, against a key frame."""

import dataclasses
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from keras_gae._internal.images import as_grey
from keras_gae.estimation.judge import SURE
from keras_gae.motion import masks, poses
from keras_gae.motion.confidence import Signs
from keras_gae.motion.search import NO_STARTS, Starts

AHEAD, AHEAD_PIXELS = 8, 2**23  # The most frames that are tracked together, and their pixels.
FEWEST = 3  # Fewer than these are searched.
KEYS = 16  # The most key frames that are kept.
OVERLAP = 0.4  # The share of a frame that a key frame must show to serve it.
PATIENCE = 4  # After so many searches in vain, one frame stands for up to two dozen before it,
ALIKE = 0.8  # if the thumbnail of each correlates so with the next.
KEPT = 0.7, 0.93  # The shares that tracking must keep of the last search's support, and frame's.
Result = dict[str, Any]


@dataclasses.dataclass(eq=False)
class Frame:
    """A grey frame, and the result from the reference to it. Others are compared with a key one."""

    grey: np.ndarray
    result: Result = dataclasses.field(default_factory=dict)
    lost: bool = False  # A later frame that looks like it was searched for in vain.
    stale: bool = False  # It has failed on a frame that it shows: the scene has changed since.
    masked: tuple[np.ndarray, np.ndarray] | None = None  # As a key: its pixels and its mask.

    @functools.cached_property
    def glance(self) -> np.ndarray:
        """A thumbnail, as a unit vector."""
        z = np.asarray(Image.fromarray(self.grey[0]).resize((24, 24), Image.Resampling.BOX)).ravel()
        return (z - z.mean()) / (np.linalg.norm(z - z.mean()) + 1e-30)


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
        self._keys = [Frame(reference, same)]
        self._key = self._keys[0]  # The one in use.
        self._recent = deque(self._keys, _ahead(reference.shape))  # The latest aligned frames.
        self._found: Signs | None = None  # By the latest search, which tracking must keep up with.
        self._misses = 0  # Searches in vain since then.
        self._previous = self._key  # The latest frame, aligned or not.

    def follow(self, frames: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, Result]]:
        for shape, run in itertools.groupby(frames, np.shape):
            while ahead := list(itertools.islice(run, self._reach(shape))):
                greys = [Frame(as_grey(pixels)) for pixels in ahead]
                for place, tracked in enumerate(self._tracked(greys)):
                    yield ahead[place], self._settled(greys[place:], tracked)

    def _reach(self, shape: tuple[int, ...]) -> int:
        """How many frames to read ahead. Tracking starts from what a search has found."""
        if self._found is None:
            return 1
        return _ahead(shape, AHEAD if self._misses < PATIENCE else 3 * AHEAD)

    def _tracked(self, frames: list[Frame]) -> Iterator[Result | None]:
        """What is found for each near the last pose."""
        count = _ahead(frames[0].grey.shape)
        for greys in itertools.batched((frame.grey for frame in frames), count, strict=False):
            if self._found is None or len(greys) < FEWEST:
                yield from len(greys) * [None]
                continue
            key, last = self._key, self._recent[-1].result
            pose = last["matrix"] @ np.linalg.inv(key.result["matrix"])
            start = pose, last["sign"] * key.result["sign"], self._found.votes
            starts = Starts(*(np.array(count * [z], "float32") for z in start))
            found = self._compare(key, np.concatenate((greys + count * greys[-1:])[:count]), starts)
            yield from (_chained(key, found, i) for i in range(len(greys)))

    def _settled(self, ahead: list[Frame], tracked: Result | None) -> Result:
        """The result of the first of these frames. It also chooses the key for the next."""
        frame = ahead[0]
        if np.array_equal(frame.grey, self._keys[0].grey):
            frame.result = self._keys[0].result
        elif tracked and self._stands(tracked, ahead):
            frame.result = tracked
        else:
            frame.result = self._searched(frame, self._candidates(frame))
        if frame.result["confidence"] >= SURE:
            self._recent.append(frame)
            fresh = (key for key in self._keys if not key.stale)
            # The earliest key that shows enough of this frame, or else the frame itself.
            self._use(next((key for key in fresh if _overlap(key, frame) >= OVERLAP), frame))
        self._previous = frame
        return frame.result

    def _stands(self, tracked: Result, ahead: list[Frame]) -> bool:
        """Tracking sees no rivals, such as another layer or the next window of a row.

        Slipping onto one costs support. Then a frame needs a search, as it does after a miss.
        """
        if tracked["confidence"] < SURE or self._found is None:
            return self._is_lost(ahead)
        last = self._recent[-1].result.get("signs", self._found)
        least = max(np.multiply(KEPT, [self._found.support, last.support]))
        return not self._misses and tracked["signs"].support > least

    def _is_lost(self, ahead: list[Frame]) -> bool:
        """Whether to spare the first a search, as a later one that looks like it is not found."""
        if self._misses < PATIENCE:
            return False
        steps = itertools.pairwise([self._previous, *ahead])
        run = [frame for _, frame in itertools.takewhile(lambda step: _alike(*step), steps)]
        while len(run) >= FEWEST and not ahead[0].lost:
            key = max([*self._keys, self._recent[-1]], key=lambda k: k.glance @ run[-1].glance)
            lost = _chained(key, self._compare(key, run[-1].grey), 0)["confidence"] < SURE
            for frame in run:
                frame.lost = lost
            del run[len(run) // 2 :]
        return ahead[0].lost

    def _candidates(self, frame: Frame) -> list[Frame]:
        """The key in use, the reference, the surest recent frame and the last; after a cut, all."""
        surest = max(reversed(self._recent), key=lambda recent: recent.result["confidence"])
        keys = [self._key, self._keys[0], surest, self._recent[-1]]
        if not (self._misses and _alike(frame, self._previous)):
            keys += reversed(self._keys)
        return list({id(key.result): key for key in keys}.values())

    def _searched(self, frame: Frame, candidates: list[Frame]) -> Result:
        """Against one after another, until one is sure."""
        results = []
        for key in candidates:
            results.append(result := _chained(key, self._compare(key, frame.grey), 0))
            if result["confidence"] >= SURE:
                for failed in candidates[: len(results) - 1]:
                    failed.stale |= _overlap(failed, Frame(frame.grey, result)) >= OVERLAP
                self._found, self._misses, key.stale = result["signs"], 0, False
                self._use(key)
                return result
        self._misses += 1
        return max(results, key=lambda result: result["confidence"])

    def _use(self, key: Frame) -> None:
        self._key = key
        if key not in self._keys:
            self._keys = [self._keys[0], *self._keys[1:][2 - KEYS :], key]

    def _compare(self, key: Frame, greys: np.ndarray, starts: Starts = NO_STARTS) -> Result:
        if key.masked is None:
            mask = self._mask
            if key is not self._keys[0]:
                mask = masks.carried(mask, key.result["matrix"], key.grey.shape)
            key.masked = masks.without_small_holes(key.grey, mask)
        return self._register(key.masked[0], greys, key.masked[1], starts)


def _ahead(shape: tuple[int, ...], most: int = AHEAD) -> int:
    return int(np.clip(AHEAD_PIXELS // (shape[1] * shape[2]), 1, most))


def _alike(a: Frame, b: Frame) -> bool:
    return bool(a.glance @ b.glance >= ALIKE)


def _chained(key: Frame, found: Result, row: int) -> Result:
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


def _overlap(key: Frame, frame: Frame) -> float:
    """The share of the frame that the key shows, or of the key that the frame shows."""
    forward = frame.result["matrix"] @ np.linalg.inv(key.result["matrix"])
    points, shares = (np.reshape(poses.lattice(8), (2, -1)) + 1) / 2, []
    for matrix, a, b in (forward, key, frame), (np.linalg.inv(forward), frame, key):
        size, other = (np.array(z.grey.shape[:0:-1])[:, None] for z in (a, b))
        moved = matrix[:, :2] @ (points * size) + matrix[:, 2:]
        moved = moved[:2] / moved[2]
        shares.append(np.mean(np.all((moved >= 0) & (moved < other), axis=0)))
    return float(max(shares))
