"""Time `estimate` in Python and in each runtime: `python benchmarks/serving.py [ZOO_NAME]`."""

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from baselines.classical_rotation import rotation_degrees

from keras_gae import data, transforms, zoo

BATCH = 1000


def microseconds(function: Callable[[], Any]) -> float:
    return 1e6 * min(timeit.repeat(function, number=1, repeat=10))


def runtimes(estimator: Any, folder: str) -> dict[str, Callable[..., Any]]:
    estimator.export(f"{folder}/model", verbose=False)
    estimator.export(f"{folder}/model.tflite", "litert", verbose=False)
    estimator.export(f"{folder}/model.onnx", "onnx", verbose=False)
    saved = tf.saved_model.load(f"{folder}/model")
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    return {
        "Python": estimator.estimate,
        "SavedModel": lambda x, y: saved.estimate(x, y),
        "LiteRT": Interpreter(f"{folder}/model.tflite").get_signature_runner("estimate"),
        "ONNX Runtime": lambda **images: session.run(None, images),
    }


def main(name: str = "mnist-rotation") -> None:
    pairs = data.labelled_pairs(data.load("textures", count=BATCH), transforms.Rotation())
    x, y = (np.rint(view).astype("uint8")[..., None] for view in pairs[:2])
    peer = microseconds(lambda: rotation_degrees(x[0, ..., 0], y[0, ..., 0]))
    print(f"| `{name}` | One pair | A pair in a batch of {BATCH:,} | Times the peer's rate |")
    print(f"|---|---|---|---|\n| Peer | {peer:,.0f} µs | {peer:,.0f} µs | 1 |")
    with tempfile.TemporaryDirectory() as folder:
        for runtime, estimate in runtimes(zoo.load(name), folder).items():
            one, each = (microseconds(partial(estimate, x=x[:n], y=y[:n])) / n for n in (1, BATCH))
            print(f"| {runtime} | {one:,.0f} µs | {each:.1f} µs | {peer / each:.0f} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
