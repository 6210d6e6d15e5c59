"""What rendering on the device gains: `python benchmarks/device.py [BATCH_SIZE ...]`.

Meant for a GPU, on either backend. It also checks the trained weights on the CPU.
"""

import sys
import time
from typing import Any

import keras
import numpy as np
from common import table

from keras_gae import TiedGatedAutoencoder, data, transforms

STEPS = 50


def rate(model: Any, batches: Any, size: int, steps: int) -> float:
    """Pairs a second in the second epoch; the first compiles."""
    marks: list[float] = []
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: marks.append(time.time()))
    model.fit(batches, steps_per_epoch=steps, epochs=2, verbose=0, callbacks=[clock])
    return size * steps / (marks[1] - marks[0])


def on_host(pairs: Any) -> Any:
    while True:
        for batch in pairs:
            with keras.device("cpu:0"):
                pair = data.render_pairs(batch)
            yield pair


def main(sizes: list[int]) -> None:
    textures, turns, rows = data.load("textures", count=10_000), transforms.Rotation(), []
    for size in sizes:
        images = np.resize(textures, (2 * STEPS * size, 28, 28))
        pairs = data.transformed_pairs(images, turns, size)
        model = TiedGatedAutoencoder((28, 28))
        device, host = (
            rate(model, pairs, size, STEPS),
            rate(model, on_host(pairs), size, STEPS // 5),
        )
        rows.append([size, f"{device:,.0f}", f"{host:,.0f}", f"{device / host:.1f}×"])
    table(["Batch", "Pairs a second, rendered in the step", "Rendered on the host", "Gain"], rows)

    x, y, _ = data.labelled_pairs(textures[:1000], turns)
    with keras.device("cpu:0"):
        twin = TiedGatedAutoencoder((28, 28))
        twin.set_weights(model.get_weights())
        on_cpu = twin.encode(x, y)
    print(f"Largest difference of a code on the CPU: {abs(model.encode(x, y) - on_cpu).max():.1e}")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [250, 1000, 4000])
