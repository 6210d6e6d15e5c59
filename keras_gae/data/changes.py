"""Views made on the host by `Transform.apply`. The same random numbers repeat a change."""

from typing import Any

import numpy as np

from keras_gae.data.batches import pair_batch
from keras_gae.transforms import Transform, apply_checked, check_views

TRIALS = 12  # A coin that is tossed without `rng` passes them all once in 2,048 times.


def changed_views(
    transform: Transform,
    images: np.ndarray,
    rng: np.random.Generator,
    views: int,
    partners: bool = False,
) -> tuple[list[np.ndarray], np.ndarray | None]:
    """The views, each the one before it changed, and the values if `transform` gives any."""
    check_views(views)
    change = _change_in_twos if partners else _change
    frames, seed = [transform._posed(images.astype("float32"), rng)], int(rng.integers(2**63))
    for _ in range(views - 1):
        changed, values = change(transform, frames[-1], seed)
        frames.append(changed)
    return frames, values


def changed_batch(
    transform: Transform,
    images: np.ndarray,
    rng: np.random.Generator,
    views: int,
    groups: np.ndarray | None,
) -> Any:
    """`changed_views` in a form that `fit` takes. `groups` are those of rows taken two by two."""
    frames, _ = changed_views(transform, images, rng, views, partners=groups is not None)
    if views == 2:
        return pair_batch(frames[0], frames[1], groups)
    return {"frames": np.stack(frames, axis=1)} | ({} if groups is None else {"group": groups})


def check_repeatable(transform: Transform, images: np.ndarray, views: int, partners: bool) -> None:
    """Refuse partners and further views where the same random numbers give another change."""
    if transform._is_warp or not (partners or views > 2):
        return
    # With noise on them, even blank or symmetric images show a change.
    probe = images[:4] + np.random.default_rng(0).random(images[:4].shape)
    first, *again = (_change(transform, probe, seed=0)[0] for _ in range(TRIALS))
    if not all(np.allclose(first, other, atol=1e-4) for other in again):
        raise _unrepeatable(transform)


def _change(transform: Transform, images: np.ndarray, seed: int) -> tuple[np.ndarray, Any]:
    return apply_checked(transform, images, np.random.default_rng(seed))


def _change_in_twos(transform: Transform, images: np.ndarray, seed: int) -> tuple[np.ndarray, Any]:
    """Change rows 0 and 1 alike, rows 2 and 3, and so on."""
    rows = np.arange(0, len(images), 2)
    first, values = _change(transform, images[rows], seed)
    second, again = _change(transform, images[np.minimum(rows + 1, len(images) - 1)], seed)
    if not np.array_equal(values, again):
        raise _unrepeatable(transform)
    both = np.stack([first, second], axis=1).reshape(-1, *first.shape[1:])
    return both[: len(images)], None if values is None else values.repeat(2, 0)[: len(images)]


def _unrepeatable(transform: Transform) -> ValueError:
    return ValueError(
        f"{transform!r} cannot make the same change twice, as `partners=True` and `views` above 2 "
        "need. A function must draw from its `rng` alone, whatever the images show, and a layer "
        "from a `keras.random.SeedGenerator` of its own."
    )
