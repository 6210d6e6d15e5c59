"""Time each feature through each way in: `python benchmarks/interfaces.py [NAME ...]`.

Each runs in a process of its own, on each backend, at three sizes: the best of three times, and the
peak memory so far. Growth is the time for the largest size over that for a tenth of it.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from common import alone, peak_megabytes, table

SIZES = (100, 2_000, 20_000)
TURNS = 3
NAME = "mnist-rotation"

Cost = tuple[float, float]  # Seconds and megabytes.


def write_inputs(folder: Path) -> None:
    import av
    from PIL import Image

    from keras_gae import data, transforms, zoo

    images = data.load("textures", count=SIZES[-1])
    x, y, angles = data.labelled_pairs(images, transforms.Rotation(values=range(-180, 180, 20)))
    np.savez(folder / "pairs.npz", x=x.astype("uint8"), y=y.astype("uint8"), angles=angles)
    for size in SIZES:
        (folder / str(size)).mkdir()
        for number, image in enumerate(images[:size]):
            Image.fromarray(image).save(folder / str(size) / f"{number}.png")
        with av.open(folder / f"{size}.mp4", "w") as video:
            stream = video.add_stream("mpeg4", width=28, height=28)
            frames = (av.VideoFrame.from_ndarray(image, "gray") for image in images[:size])
            for frame in [*frames, None]:
                video.mux(stream.encode(frame))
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


def measure(name: str, folder: Path) -> list[Cost]:
    """The first call, and then each size. Its first turn compiles, so it has one more."""
    call = features(folder)[name]
    turns = [(SIZES[0], 1), *((size, TURNS + 1) for size in SIZES)]
    return [
        (min(timeit.repeat(partial(call, size), number=1, repeat=count)), peak_megabytes())
        for size, count in turns
    ]


def process(*arguments: Any) -> Cost:
    """One run of Python, from start-up to exit."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *arguments], **quiet)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"Failed: {arguments}")
    return time.perf_counter() - start, peak_megabytes(usage)


def cell(cost: Cost) -> str:
    return "{:.3g} ({:,.0f} MB)".format(*cost)


def row(name: str, folder: Path) -> list[str]:
    if name == "import-and-load":
        return [cell(process("-c", f"from keras_gae import zoo; zoo.load('{NAME}')")), *[""] * 4]
    # These stream their files, so their memory should not grow with them.
    commands = {
        "command-estimate": ["estimate", NAME],
        "command-video": ["estimate", NAME],
        "command-train": ["train", "--epochs=1", "--force", f"--output={folder}/model.keras"],
    }
    if name in commands:
        command = ["-m", "keras_gae_launcher", *commands[name]]
        suffix = ".mp4" * name.endswith("video")
        first, costs = "", [process(*command, folder / f"{size}{suffix}") for size in SIZES]
    else:
        cold, *costs = alone(measure, name, folder)
        first = f"{cold[0]:.2g}"
    return [first, *map(cell, costs), f"{costs[-1][0] / costs[-2][0]:.1f}×"]


ALL = (
    "fit-pipeline fit-arrays fit-files encode analogy estimate calibrate evaluation saved-model "
    "command-estimate command-video command-train import-and-load"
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
            header = [backend, "First call", *(f"{size:,} pairs" for size in SIZES), "Growth"]
            table(header, ([name, *row(name, Path(scratch))] for name in names))
