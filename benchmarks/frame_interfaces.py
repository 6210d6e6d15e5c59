"""Time the flow and the aligner each way: `python benchmarks/frame_interfaces.py [NAME ...]`.

As `interfaces.py`, but on a shaken colour photograph at three sizes. Growth is the time for the
largest over that for the middle one, which has a ninth of its pixels.
"""

import sys
import tempfile
import timeit
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from common import alone, peak_megabytes, table
from interfaces import Cost, cell, process

SIZES = ((160, 90), (640, 360), (1920, 1080))
FRAMES, TURNS = 32, 2
COMMANDS = {
    "command-estimate": "estimate image-rotation {0}-0.png {0}-1.png",
    "command-flow": "flow {0}-0.png {0}-1.png -o {0}-flow.flo",
    "command-align": "align {0}.mp4 -o {0}-aligned.mp4",
}
ALL = ["flow", "flow-saved-model", "aligner", "aligner-saved-model", "align", *COMMANDS]


def write_inputs(folder: Path) -> None:
    import av
    import skimage
    from PIL import Image

    for width, height in SIZES:
        rng, scene = np.random.default_rng(0), Image.fromarray(skimage.data.coffee())
        scene = scene.resize((width * 11 // 10, width * 11 // 15), Image.Resampling.LANCZOS)
        frames = []
        for angle, *shift in rng.uniform(-1, 1, (FRAMES, 3)):
            shift = tuple(width * (np.array(shift) - 5) / 100)
            moved = scene.rotate(angle, Image.Resampling.BICUBIC, translate=shift)
            frames.append(np.asarray(moved)[:height, :width])
        np.save(folder / f"{width}.npy", frames)
        for index in range(2):
            Image.fromarray(frames[index]).save(folder / f"{width}-{index}.png")
        with av.open(folder / f"{width}.mp4", "w") as video:
            stream = video.add_stream("libx264", 25, width=width, height=height)
            for frame in [*map(av.VideoFrame.from_ndarray, frames), None]:
                video.mux(stream.encode(frame))


def measure(name: str, folder: Path) -> list[Cost]:
    """The first call, with loading, and then each size."""
    import tensorflow as tf

    from keras_gae import zoo

    model = "image-motion" if name.startswith("flow") else "image-alignment"
    load: Callable[[], Any] = cache(partial(zoo.load, model))
    if name.endswith("saved-model"):
        load().export(folder / name, verbose=False)
        load = cache(partial(tf.saved_model.load, folder / name))

    def call(frames: np.ndarray) -> Any:
        return load().align(frames) if name == "align" else load().estimate(frames[:1], frames[1:2])

    costs = []
    for (width, _), count in [(SIZES[0], 1), *((size, TURNS) for size in SIZES)]:
        turn = partial(call, np.load(folder / f"{width}.npy", mmap_mode="r"))
        costs.append((min(timeit.repeat(turn, number=1, repeat=count)), peak_megabytes()))
    return costs


def row(name: str, folder: Path) -> list[str]:
    if name in COMMANDS:
        lines = (
            [word.format(folder / str(w)) for word in COMMANDS[name].split()] for w, _ in SIZES
        )
        first, costs = "", [process("-m", "keras_gae_launcher", *line) for line in lines]
    else:
        cold, *costs = alone(measure, name, folder)
        first = f"{cold[0]:.2g}"
    return [name, first, *map(cell, costs), f"{costs[-1][0] / costs[-2][0]:.1f}×"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone(write_inputs, Path(scratch))
        header = ["tensorflow", "First call", *(f"{w} × {h}" for w, h in SIZES), "Growth"]
        table(header, (row(name, Path(scratch)) for name in sys.argv[1:] or ALL))
