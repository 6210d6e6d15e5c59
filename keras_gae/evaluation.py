"""The metrics of Lattner & Grachten (2017): how well codes reconstruct, transfer and cluster."""

from typing import Any

import numpy as np

__all__ = ["evaluate"]

NEIGHBOURS = 5


def evaluate(
    model: Any,
    pairs: tuple[np.ndarray, ...],
    reference: tuple[np.ndarray, ...],
    period: float | tuple[float | None, ...] | None = 360,
    seed: int = 0,
) -> dict[str, float]:
    """Score a model's codes on labelled pairs whose values come from a list.

    Args:
        model: A gated autoencoder.
        pairs: The `(x, y, values)` to score, as `data.labelled_pairs` gives them.
        reference: Other `(x, y, values)`, to whose codes the classifier is fitted.
        period: The values' period, as in `transform.period`.
        seed: Fixes whose code each pair gets for `mscre`.

    Returns:
        A dict of
        - `msre`: the squared error per normalised pixel, summed over both directions;
        - `mscre`: the same with the code of another pair of the same value (pairs that have no
          such partner are left out);
        - `dbi`: the Davies-Bouldin index of the codes, grouped by value;
        - `error`: the mean distance from the true value to a 5-neighbour classifier's answer, the
          short way round: for rotations, the rotation error in degrees. Of values with equally
          many votes, that of the nearest neighbour wins;
        - `flips`: how many answers are off by more than a quarter of the period.

    Example:
        >>> from keras_gae import TiedGatedAutoencoder, data, transforms
        >>> turns = transforms.Rotation(values=[-90, 0, 90])
        >>> pairs = data.labelled_pairs(data.load("digits", "test"), turns)
        >>> reference = data.labelled_pairs(data.load("digits", "train"), turns)
        >>> sorted(evaluate(TiedGatedAutoencoder(pairs[0].shape[1:]), pairs, reference))
        ['dbi', 'error', 'flips', 'mscre', 'msre']
    """
    from sklearn.metrics import davies_bouldin_score
    from sklearn.neighbors import NearestNeighbors

    x, y, values = _checked(pairs, "pairs", least=3)
    known_x, known_y, known_values = _checked(reference, "reference", least=NEIGHBOURS)
    distinct, labels = np.unique(values, axis=0, return_inverse=True)
    if not 1 < len(distinct) < len(values):
        raise ValueError(
            "These metrics group pairs by value, so they need several values that repeat: draw "
            "them from a list, as in `Rotation(values=range(360))`. "
            f"Received: {len(distinct)} distinct values in {len(values)} pairs"
        )
    codes = model.encode(x, y)
    partners = _partners(labels, np.random.default_rng(seed))
    crossed = model.reconstruction_error(x, y, codes[partners])

    classes, known_labels = np.unique(known_values, axis=0, return_inverse=True)
    search = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(model.encode(known_x, known_y))
    votes = known_labels[search.kneighbors(codes, return_distance=False)]
    gaps = np.abs(classes[_winners(votes)] - values)
    periods = np.array([p or np.inf for p in np.ravel(np.array(period, object))])
    gaps = np.minimum(gaps % periods, periods - gaps % periods)
    return {
        "msre": float(np.mean(model.reconstruction_error(x, y, codes))),
        "mscre": float(np.mean(crossed[partners != np.arange(len(partners))])),
        "dbi": float(davies_bouldin_score(codes, labels)),
        "error": float(np.linalg.norm(gaps, axis=1).mean()),
        "flips": int((gaps > periods / 4).any(axis=1).sum()),
    }


def _checked(pairs: tuple[np.ndarray, ...], name: str, least: int) -> tuple[np.ndarray, ...]:
    counts = [len(part) for part in pairs]
    if len(counts) != 3 or len(set(counts)) > 1 or counts[0] < least:
        raise ValueError(
            f"`{name}` must be (x, y, values), of one length of at least {least}. "
            f"Received: lengths {counts}"
        )
    values = np.asarray(pairs[2], "float64").reshape(counts[0], -1)
    if not np.isfinite(values).all():
        raise ValueError(f"The values of `{name}` must be finite. Received: NaN or infinity")
    return pairs[0], pairs[1], values


def _winners(votes: np.ndarray) -> np.ndarray:
    """The commonest label of each row, and of several such the first."""
    counts = (votes[:, :, None] == votes[:, None]).sum(axis=2)
    return votes[np.arange(len(votes)), counts.argmax(axis=1)]


def _partners(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each pair, a random other one with its label, or itself if there is none."""
    partners = np.arange(len(labels))
    order = np.lexsort((rng.random(len(labels)), labels))
    for group in np.split(order, np.cumsum(np.bincount(labels))[:-1]):
        partners[group] = np.roll(group, 1)
    return partners
