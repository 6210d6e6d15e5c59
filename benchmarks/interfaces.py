"""Time each feature through each way in: `python benchmarks/interfaces.py [NAME ...]`.

Each runs in a process of its own, on each backend, at three sizes: seconds, and peak memory so far.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common import alone, peak_megabytes, table

SIZES = (100, 2_000, 20_000)
NAME = "mnist-rotation"


def write_inputs(folder: Path) -> None:
    from PIL import Image

    from keras_gae import data, transforms, zoo

    images = data.load("textures", count=SIZES[-1])
    x, y, angles = data.labelled_pairs(images, transforms.Rotation(values=range(-180, 180, 20)))
    np.savez(folder / "pairs.npz", x=x.astype("uint8"), y=y.astype("uint8"), angles=angles)
    for size in SIZES:
        (folder / str(size)).mkdir()
        for number, image in enumerate(images[:size]):
            Image.fromarray(image).save(folder / str(size) / f"{number}.png")
    zoo.load(NAME).export(folder / "saved_model", verbose=False)


def features(folder: Path) -> dict[str, Callable[[int], Any]]:
    """What a user would call, as functions of the number of pairs."""
    import keras_gae
    from keras_gae import data, evaluation, transforms, zoo

    x, y, angles = np.load(folder / "pairs.npz").values()
    estimator, fresh = zoo.load(NAME), keras_gae.TiedGatedAutoencoder((28, 28))
    model, served = estimator.autoencoder, []

    def serve(n: int) -> Any:
        import tensorflow as tf

        served[:] = served or [tf.saved_model.load(folder / "saved_model")]
        return served[0].estimate(x[:n, ..., None], y[:n, ..., None])

    def fit(*inputs: Any, **options: Any) -> Any:
        return fresh.fit(*inputs, verbose=0, **options)

    return {
        "fit-pipeline": lambda n: fit(data.transformed_pairs(x[:n], transforms.Rotation())),
        "fit-arrays": lambda n: fit(x[:n], y[:n], batch_size=250),
        "fit-files": lambda n: fit(data.file_pairs(folder / str(n), (28, 28))),
        "encode": lambda n: model.encode(x[:n], y[:n]),
        "analogy": lambda n: model.analogy(x[:n], y[:n], x[:n]),
        "estimate": lambda n: estimator.estimate(x[:n], y[:n]),
        "calibrate": lambda n: keras_gae.calibrate(model, x[:n], y[:n], angles[:n], period=360),
        "evaluation": lambda n: evaluation.evaluate(model, *[(x[:n], y[:n], angles[:n])] * 2),
        "saved-model": serve,
    }


def seconds(function: Callable[..., Any], *args: Any) -> float:
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def measure(name: str, folder: Path) -> list[str]:
    """The first call, and then each size once it has been compiled."""
    call = features(folder)[name]
    cells = [f"{seconds(call, SIZES[0]):.2g}"]
    for size in SIZES:
        call(size)
        cells.append(f"{seconds(call, size):.2g} ({peak_megabytes():,.0f} MB)")
    return cells


def process(*arguments: Any) -> str:
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *arguments], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    return f"{time.perf_counter() - start:.2g} ({peak_megabytes(usage):,.0f} MB)"


def row(name: str, folder: Path) -> list[str]:
    if name == "import-and-load":
        return [process("-c", f"import keras_gae.zoo; keras_gae.zoo.load('{NAME}')"), "", "", ""]
    if name == "command":
        command = ("-m", "keras_gae_launcher", "estimate", NAME)
        return ["", *(process(*command, folder / str(size)) for size in SIZES)]
    return alone(measure, name, folder)


ALL = (
    "fit-pipeline fit-arrays fit-files encode analogy estimate calibrate evaluation saved-model "
    "command import-and-load"
)

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["KERAS_BACKEND"] = "tensorflow"
        alone(write_inputs, Path(scratch))
        for backend in ("tensorflow", "jax"):
            os.environ["KERAS_BACKEND"] = backend
            names = [
                n for n in sys.argv[1:] or ALL.split() if (n, backend) != ("saved-model", "jax")
            ]
            header = [backend, "First call", *(f"{size:,} pairs" for size in SIZES)]
            table(header, ([name, *row(name, Path(scratch))] for name in names))
