"""Lattner & Grachten's tasks: digits that turn in the plane, and toys on a turntable."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_gae import data, plots
from keras_gae.evaluation import evaluate
from keras_gae.experiments.recipes import Recipe
from keras_gae.experiments.task import Sources, Task
from keras_gae.transforms import Rotation

ANGLES = {"r20": range(-180, 180, 20), "r20/10": range(-170, 180, 20), "r1": range(-180, 180)}
NORB_STEPS = (-1, 0, 1)
NORB_DEGREES = 20
# The toys of smallNORB's test split, then those of its training split.
NORB_TOYS = (0, 1, 2, 3, 5, 4, 6, 7, 8, 9)


def digits(recipe: Recipe, sources: Sources) -> Task:
    train, held_out = _digit_images(sources, recipe.split)

    def labelled(images: np.ndarray, angles: str, seed: int) -> tuple[np.ndarray, ...]:
        return data.labelled_pairs(images, Rotation(values=ANGLES[angles]), seed)

    trained_on, _, alone = recipe.data.partition("-")

    def measure(model: Any) -> dict[str, Any]:
        tested = [trained_on] if alone else ANGLES
        return {a: _scores(model, labelled(held_out, a, 1), labelled(train, a, 0)) for a in tested}

    turns = Rotation(values=ANGLES[trained_on])
    return Task(
        train.shape[1:],
        data.transformed_pairs(train, turns, recipe.batch_size, recipe.seed),
        measure,
        lambda model: _analogies(model, *labelled(held_out[:300], "r20", 1)),
    )


def toys(recipe: Recipe, sources: Sources) -> Task:
    known, held_out = toy_split(sources, recipe.split)
    train, test = _turntables(known[:, :, 0, 0]), toy_pairs(held_out)
    if recipe.data == "norb-extra":  # Every elevation and lighting, and the mirror images.
        train = _turntables(np.stack([known, known[..., ::-1]]))
    elif recipe.data == "norb-moved":
        train = _moved(train)
    if recipe.data == "norb-told":
        x, y, steps = toy_pairs(known)
        batches = data.grouped_pairs(x, y, steps, recipe.batch_size, recipe.seed)
    else:
        batches = data.sequence_pairs(train, NORB_STEPS, True, recipe.batch_size, recipe.seed)

    def measure(model: Any) -> dict[str, Any]:
        from sklearn.preprocessing import scale

        x, y = (scale(z.reshape(len(z), -1).astype(float), axis=1) for z in test[:2])
        copied = 2 * np.mean(np.square(x - y))  # The MSCRE of a model that changes nothing.
        return {"norb": _scores(model, test, toy_pairs(known)) | {"copied": copied}}

    return Task(train.shape[-2:], batches, measure, lambda model: _analogies(model, *test))


def _moved(turntables: np.ndarray) -> np.ndarray:
    """Each turntable and its mirror image, in nine places: up to 2 pixels down and 1 across."""
    both = np.concatenate([turntables, turntables[..., ::-1]])
    padded = np.pad(both, [(0, 0), (0, 0), (2, 2), (1, 1)], "edge")
    windows = sliding_window_view(padded, both.shape[-2:], axis=(2, 3))[:, :, ::2]
    return _turntables(np.moveaxis(windows, 1, 3))


def _scores(model: Any, pairs: tuple[np.ndarray, ...], known: tuple[np.ndarray, ...]) -> dict:
    """The paper's metrics, and how far CIR's premise holds: that near codes share their value."""
    from sklearn.neighbors import NearestNeighbors

    x, y, values = (part[:3000] for part in known)
    _, nearest = NearestNeighbors(n_neighbors=10).fit(model.encode(x, y)).kneighbors()
    share = float(np.mean(values[nearest] == values[:, None]))
    return evaluate(model, pairs, known) | {"true_neighbours": share}


def toy_split(sources: Sources, split: str = "test") -> tuple[np.ndarray, np.ndarray]:
    """The views of each category's training toys, and those of the next toy."""
    views, held_out = _toy_views(sources), {"validation": 7, "test": 8}[split]
    return views[:, :held_out], views[:, held_out : held_out + 1]


def toy_pairs(views: np.ndarray) -> tuple[np.ndarray, ...]:
    """`(x, y, degrees)` at the first elevation and lighting."""
    x, y, steps = data.labelled_sequence_pairs(_turntables(views[:, :, 0, 0]), NORB_STEPS, True)
    return x, y, NORB_DEGREES * steps


def _turntables(views: np.ndarray) -> np.ndarray:
    return views.reshape(-1, *views.shape[-3:])


def _digit_images(sources: Sources, held_out: str) -> list[np.ndarray]:
    splits = "train", held_out
    if sources.quick:
        return [data.load("digits", split, count=1000) for split in splits]
    if not _is_npz(sources.mnist):
        return [data.load("mnist", split, files=sources.mnist) for split in splits]
    train = _saved(sources.mnist, "train")
    if held_out == "validation":
        return np.split(train, [-len(train) // 6])
    return [train, _saved(sources.mnist, "test")]


def _toy_views(sources: Sources) -> np.ndarray:
    """`(category, toy, elevation, lighting, azimuth, height, width)`."""
    if sources.quick:  # Digits stand in for the toys.
        turn = Rotation(values=[NORB_DEGREES])
        *frames, _ = data.labelled_pairs(data.load("digits", count=45), turn, views=18)
        return np.stack(frames, axis=1).reshape(5, 9, 1, 1, 18, *frames[0].shape[1:])
    if _is_npz(sources.norb):
        views = _saved(sources.norb, "images")
        if views.ndim != 7 or views.shape[1] < 9 or views.shape[3] != 18:
            raise ValueError(
                "Expected (category, 9 toys, elevation, 18 azimuths, lighting, height, width) in "
                f"{sources.norb}. Received: shape {views.shape}"
            )
        return views.swapaxes(3, 4)
    halves = [data.norb_sequences(s, size=32, files=sources.norb) for s in ("test", "train")]
    return np.concatenate(halves, axis=1)[:, np.argsort(NORB_TOYS)]


def _is_npz(path: str | Path | None) -> bool:
    return str(path).endswith(".npz")


def _saved(path: Any, key: str) -> np.ndarray:
    with np.load(path) as arrays:
        if key not in arrays:
            raise ValueError(f"{path} has no array {key!r}. Received: arrays {list(arrays)}")
        return arrays[key]


def _analogies(model: Any, x: np.ndarray, y: np.ndarray, values: np.ndarray) -> Any:
    """Eight pairs drawn at random, each applied to the image of another pair of its value."""
    rng = np.random.default_rng(0)
    first = rng.choice(len(x), 8, replace=False)
    second = [rng.choice(np.setdiff1d(np.flatnonzero(values == values[i]), i)) for i in first]
    return plots.analogies(model, x[first], y[first], x[second], y[second])
