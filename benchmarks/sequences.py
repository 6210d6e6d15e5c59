"""Predict a turning MNIST digit from two frames: `python benchmarks/sequences.py [SPLIT]`."""

import sys

import keras
import numpy as np

import keras_gae
from keras_gae import data, transforms

SHOWN = np.array([3, 10, 30])  # Frames 1 and 2 are given.


def main(split: str = "test") -> None:
    keras.utils.set_random_seed(0)
    images, turns = data.load("mnist"), transforms.Rotation()
    *views, _ = data.labelled_pairs(data.load("mnist", split, count=2000), turns, 1, SHOWN[-1])
    x, y, truth = views[0], views[1], np.stack([views[number - 1] for number in SHOWN], axis=1)
    repeated = np.mean((y[:, None] - truth) ** 2, axis=(0, 2, 3))

    def report(name: str, model: keras_gae.TiedGatedAutoencoder) -> None:
        predicted = model.extrapolate(x, y, SHOWN[-1] - 2)[:, SHOWN - 3]
        shares = np.mean((predicted - truth) ** 2, axis=(0, 2, 3)) / repeated
        print(f"| {name} |", *(f"{share:.3f} |" for share in shares), flush=True)

    print("| Training |", *(f"Frame {number} |" for number in SHOWN), "\n|---|---|---|---|")
    frozen = keras_gae.TiedGatedAutoencoder((28, 28), mappings=32, filter_initializer="orthogonal")
    frozen.factor.trainable = False
    frozen.fit(data.transformed_pairs(images, turns), epochs=2, verbose=0)
    report("Untrained filters; the mapping for 2 epochs", frozen)

    start = keras_gae.TiedGatedAutoencoder((28, 28), mappings=32)
    start.fit(data.transformed_pairs(images, turns), epochs=12, verbose=0)
    for name, count in {"pairs": 2, "6 frames": 6}.items():
        model = keras_gae.TiedGatedAutoencoder((28, 28), mappings=32)
        model.set_weights(start.get_weights())
        model.fit(data.transformed_pairs(images, turns, seed=1, views=count), epochs=4, verbose=0)
        report(f"12 epochs of pairs, then 4 of {name}", model)


if __name__ == "__main__":
    main(*sys.argv[1:])
