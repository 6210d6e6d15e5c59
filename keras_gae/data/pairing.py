"""Which frames of some recordings make pairs, and which of those pairs are partners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from keras_gae.data.batches import gather, pair_batch


class FramePairs(NamedTuple):
    """For each pair: the places of its two frames, its step and, with partners, its group."""

    first: np.ndarray
    second: np.ndarray
    steps: np.ndarray
    groups: np.ndarray | None

    def batch(self, frames: np.ndarray, rows: np.ndarray) -> Any:
        groups = None if self.groups is None else self.groups[rows]
        return pair_batch(
            gather(frames, self.first[rows]), gather(frames, self.second[rows]), groups
        )


@dataclass(frozen=True)
class Pairing:
    """The rule of `sequence_pairs`, whose arguments these are."""

    steps: Sequence[int]
    cyclic: bool
    steady: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.steps) != 1 or np.asarray(self.steps).dtype.kind != "i":
            raise ValueError(
                f"`steps` must list one or more integers. Received: steps={self.steps}"
            )

    @property
    def span(self) -> int:
        return int(np.abs(self.steps).max())

    def count(self, length: int) -> int:
        """The number of pairs in a recording of `length` frames."""
        return sum(length if self.cyclic else max(length - abs(int(s)), 0) for s in self.steps)

    def pairs(self, lengths: Sequence[int], earlier: int = 0, seen: int = 0) -> FramePairs:
        """The pairs of recordings that lie end to end, by recording, then step, then frame.

        Args:
            lengths: The frames in each recording.
            earlier: How many recordings came before these, whose groups are taken.
            seen: Leave out the pairs that lie within this many first frames.
        """
        sizes, steps = np.asarray(lengths), np.asarray(self.steps, "int64")
        runs = sizes.repeat(len(steps))  # A run is one recording with one step.
        clip, which = np.divmod(np.arange(len(runs)).repeat(runs), len(steps))
        start = np.arange(runs.sum()) - (np.cumsum(runs) - runs).repeat(runs)
        end, length, offset = start + steps[which], sizes[clip], (np.cumsum(sizes) - sizes)[clip]
        first, second = offset + start, offset + end % length
        kept = (self.cyclic | ((end >= 0) & (end < length))) & (np.maximum(first, second) >= seen)
        kinds = np.unique(steps, return_inverse=True)[1]
        groups = ((earlier + clip) * len(steps) + kinds[which])[kept].astype("int32")
        return FramePairs(
            first[kept], second[kept], steps[which][kept], groups if self.steady else None
        )
