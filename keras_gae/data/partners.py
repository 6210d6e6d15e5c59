"""Partners: pairs that are known to share a transformation, and an order that keeps them close."""

from collections.abc import Hashable, Iterable

import numpy as np


def number_groups(labels: Iterable[Hashable]) -> np.ndarray:
    """An int32 from 0 up for each distinct label, and -1 for `None` and NaN."""
    numbers: dict[Hashable, int] = {}
    try:
        listed = np.asarray(labels).tolist() if hasattr(labels, "shape") else labels
        groups = [
            -1 if label is None or label != label else numbers.setdefault(label, len(numbers))
            for label in (tuple(row) if isinstance(row, list) else row for row in listed)
        ]
    except (TypeError, ValueError) as error:
        raise ValueError(f"`groups` must hold one hashable label a pair: {error}") from error
    return np.array(groups, "int32")


def two_by_two(numbers: np.ndarray) -> np.ndarray:
    """Groups for rows 0 and 1, rows 2 and 3, and so on: the first row's own number."""
    return numbers[::2].repeat(2)[: len(numbers)].astype("int32")


def partner_order(
    groups: np.ndarray, batch_size: int, rng: np.random.Generator, filled: int = 0
) -> np.ndarray:
    """A random order in which each pair stands beside a partner, in the same batch.

    Each group is cut into twos, and one three if it is odd. A batch parts one of these only where
    the sizes do not add up, as when twos must fill an odd batch.

    Args:
        groups: The group of each pair. A negative one has no partner.
        batch_size: The order will be cut into batches of this size.
        rng: Draws the partners and the order.
        filled: How many pairs the first batch holds already.
    """
    order = rng.permutation(len(groups))
    order = order[np.argsort(groups[order], kind="stable")]
    starts, sizes = _twos_and_threes(groups[order])
    ends = np.arange(batch_size - filled, len(groups), batch_size)
    dealt = _deal(sizes, ends, rng)
    starts, sizes = starts[dealt], sizes[dealt]
    return order[np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(len(groups))]


def _twos_and_threes(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut sorted groups into runs of two, of three, or of one pair with no partner."""
    edges = np.flatnonzero(np.r_[True, (groups[1:] != groups[:-1]) | (groups[1:] < 0), True])
    lengths = np.diff(edges)
    place = np.arange(len(groups)) - np.repeat(edges[:-1], lengths)
    last = place == np.repeat(lengths - 1, lengths)
    starts = np.flatnonzero((place == 0) | ((place % 2 == 0) & ~last))
    return starts, np.diff(starts, append=len(groups))


def _deal(sizes: np.ndarray, ends: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shuffle runs so that, where it can be done, one of them stops at each of `ends`."""
    odd, twos = (rng.permutation(np.flatnonzero(sizes % 2 == parity)) for parity in (1, 0))
    # Before each end comes its share of the odd runs, rounded so that twos can fill the rest.
    odd_before = ends * len(odd) // sizes.sum()
    odd_before = np.minimum(odd_before + (odd_before + ends) % 2, len(odd))
    twos_before = (ends - np.r_[0, np.cumsum(sizes[odd])][odd_before]) // 2
    batches = [
        np.searchsorted(np.maximum.accumulate(before), np.arange(len(runs)), "right")
        for runs, before in ((odd, odd_before), (twos, twos_before))
    ]
    return np.r_[odd, twos][np.argsort(np.concatenate(batches), kind="stable")]
