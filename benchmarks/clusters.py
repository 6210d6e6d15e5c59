"""Cluster six mixed transformations of MNIST digits: `python benchmarks/clusters.py [SPLIT]`."""

import sys

import keras
import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

import keras_gae
from keras_gae import data, transforms

MIXED = transforms.OneOf(
    transforms.Rotation(values=[-20, 20]),
    transforms.Shift(values=[(2, 0), (0, 2)]),
    transforms.Scale(values=[0.8, 1.25]),
)


def main(split: str = "test") -> None:
    keras.utils.set_random_seed(0)
    pairs = data.transformed_pairs(data.load("mnist"), MIXED)
    x, y, values = data.labelled_pairs(data.load("mnist", split), MIXED, seed=1)
    kinds = np.unique(values, axis=0, return_inverse=True)[1]

    def report(name: str, features: np.ndarray) -> None:
        found = KMeans(6, n_init=10, random_state=0).fit_predict(features)
        print(f"| {name} | {adjusted_rand_score(kinds, found):.3f} |", flush=True)

    print("| k-means on | Adjusted Rand index |\n|---|---|")
    report("Pixel differences", (y - x).reshape(len(x), -1))
    variants = {
        "Codes, untrained filters": {"filter_initializer": "orthogonal"},
        "Codes, no CIR": {"cir": None},
        "Codes": {},
    }
    for name, options in variants.items():
        model = keras_gae.TiedGatedAutoencoder((28, 28), factors=256, mappings=16, **options)
        model.factor.trainable = "filter_initializer" not in options
        model.fit(pairs, epochs=4, verbose=0)
        report(name, model.encode(x, y))


if __name__ == "__main__":
    main(*sys.argv[1:])
