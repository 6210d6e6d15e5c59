"""Intervals and transposition in Bach's chorales: `python benchmarks/music.py [valid|test]`.

It reads `jsb-chorales-16th.json` from `$KERAS_GAE_TEST_DATA`, or else from the current folder.
docs/music.md says where to get that file.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
from common import table
from sklearn.neighbors import KNeighborsClassifier

import keras_gae
from keras_gae import data

ROWS, LOWEST, PITCHES = 8, 24, 72  # The chorales span 36 to 81, so no note leaves the roll.
LABELS, EPOCHS = 200, 3
VARIANTS: dict[str, dict[str, Any]] = {
    "Untrained": {"epochs": 0},
    "No CIR, no partners": {"cir": None},
    "CIR (the default)": {},
    "CIR and partners": {"partners": True},
    "CIR and cross-entropy": {"loss": "binary_crossentropy"},
}


def passages(split: str) -> np.ndarray:
    """Every run of eight sixteenths that holds a note, as a binary piano roll."""
    path = Path(os.environ.get("KERAS_GAE_TEST_DATA", "."), "jsb-chorales-16th.json")
    runs = []
    for chorale in json.loads(path.read_text())[split]:
        roll = np.zeros((len(chorale), PITCHES), "uint8")
        for row, notes in zip(roll, chorale, strict=True):
            row[np.array(notes, int) - LOWEST] = 1
        runs.append(roll[np.arange(len(roll) - ROWS + 1)[:, None] + np.arange(ROWS)])
    rolls = np.concatenate(runs)
    return rolls[rolls.any(axis=(1, 2))]


def moved(rolls: np.ndarray, semitones: np.ndarray) -> np.ndarray:
    sources = (np.arange(PITCHES) - semitones[:, None, None]) % PITCHES
    return np.take_along_axis(rolls, sources, axis=2)


def transpose(rolls: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    semitones = rng.integers(-12, 13, len(rolls))
    return moved(rolls, semitones), semitones


def scores(model: Any, train: np.ndarray, held_out: np.ndarray) -> list[str]:
    """The share of exact intervals by two readouts, and the F1 of the notes of an analogy."""
    rng = np.random.default_rng(1)
    x, intervals = rng.choice(train, LABELS, replace=False), np.arange(LABELS) % 25 - 12
    y = moved(x, intervals)
    after, semitones = transpose(held_out, rng)
    codes = model.encode(held_out, after)
    nearest = KNeighborsClassifier(1).fit(model.encode(x, y), intervals).predict(codes)
    estimated = keras_gae.calibrate(model, x, y, intervals).estimate(held_out, after)["value"]
    others = rng.permutation(held_out)
    answer, truth = model.transform(others, codes), moved(others, semitones)
    f1 = 2 * np.sum(answer & truth) / (answer.sum() + truth.sum())
    exact = [np.mean(found == semitones) for found in (nearest, np.rint(estimated))]
    return [*(f"{share:.3%}" for share in exact), f"{f1:.4f}"]


def main(split: str = "test") -> None:
    train, held_out = passages("train"), passages(split)
    print(f"{len(train)} passages to train on, {len(held_out)} to score, {LABELS} labels\n")

    def row(
        name: str, epochs: int = EPOCHS, partners: bool = False, loss: Any = None, **options: Any
    ) -> list[str]:
        keras.utils.set_random_seed(0)
        model = keras_gae.TiedGatedAutoencoder((ROWS, PITCHES), **options)
        if loss:
            model.compile(model.optimizer, loss=loss)
        if epochs:
            pairs = data.transformed_pairs(train, transpose, partners=partners)
            model.fit(pairs, epochs=epochs, verbose=0)
        return [name, *scores(model, train, held_out)]

    table(
        ["Model", "Exact, nearest label", "Exact, `calibrate`", "Analogy F1"],
        (row(name, **settings) for name, settings in VARIANTS.items()),
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
