"""Speed and memory of `fit`: `python benchmarks/training.py [PART ...]`.

The parts are defaults, speed and race; without one, all run. `speed` also forces float32 products,
which is how a CPU without bfloat16 instructions trains.
"""

import sys
import time
from typing import Any
from unittest import mock

import keras
import numpy as np
from baselines.plain_keras_gae import PlainGAE, pairs_per_second
from common import alone, mnist, peak_megabytes, table

from keras_gae import GatedAutoencoder, TiedGatedAutoencoder, data, evaluation, transforms
from keras_gae._internal import precision

R1 = transforms.Rotation(values=range(-180, 180))
MODELS = {"tied": TiedGatedAutoencoder, "pooled": GatedAutoencoder}
SIZES = [(28, 512, 500), (28, 512, 100), (13, 400, 100), (64, 1024, 250)]  # Side, factors, batch.
PAPER_ERROR = 0.954


def train(name: str, images: np.ndarray, epochs: int, **options: Any) -> tuple[Any, float]:
    keras.utils.set_random_seed(0)
    start = time.perf_counter()
    model = MODELS[name]((28, 28))
    model.fit(data.transformed_pairs(images, R1), epochs=epochs, verbose=0, **options)
    return model, time.perf_counter() - start


def scorer(split: str) -> Any:
    pairs, reference = data.labelled_pairs(mnist(split), R1, 1), data.labelled_pairs(mnist(), R1, 2)
    return lambda model: evaluation.evaluate(model, pairs, reference=reference, period=360)


def epoch_seconds(model: Any, *inputs: Any, **options: Any) -> list[float]:
    """From each epoch's start to its end, as the baseline measures it."""
    marks: list[float] = []

    def mark(*_: Any) -> None:
        marks.append(time.perf_counter())

    clock = keras.callbacks.LambdaCallback(on_epoch_begin=mark, on_epoch_end=mark)
    model.fit(*inputs, verbose=0, callbacks=[clock], **options)
    return list(np.diff(marks)[::2])


def speed() -> None:
    """Pairs a second, making them included. They take turns, and each one's best counts."""
    rows, runs = [], [(name, forced) for forced in (False, True) for name in MODELS]
    for side, factors, batch in SIZES:
        count = 50_000 if side < 64 else 12_500
        images = mnist() if side == 28 else data.load("dots", size=side, count=count)
        pairs = data.transformed_pairs(images, transforms.Rotation(), batch)
        models = {run: MODELS[run[0]]((side, side), factors) for run in runs}
        rates: dict[Any, list[float]] = {run: [] for run in ["baseline", *runs]}
        for _ in range(3 if side < 64 else 2):
            rates["baseline"].append(pairs_per_second(side**2, factors, 64, batch, cir=True))
            for run, model in models.items():
                pays = precision.bfloat16_pays() and not run[1]
                with mock.patch.object(precision, "bfloat16_pays", return_value=pays):
                    rates[run].append(len(images) / epoch_seconds(model, pairs, epochs=2)[1])
        baseline, *ours = (max(rate) for rate in rates.values())
        cells = [f"{rate:,.0f} ({rate / baseline:.1f}×)" for rate in ours]
        rows.append([f"{side**2} / {factors} / {batch}", f"{baseline:,.0f}", *cells])
    names = [name.title() + forced * ", float32" for name, forced in runs]
    table(["Pixels / factors / batch", "Baseline", *names], rows)


def whole_run(name: str) -> list[str]:
    peaks: list[float] = []
    watch = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: peaks.append(peak_megabytes()))
    _, seconds = train(name, mnist(), 20, callbacks=[watch])
    return [f"{figure:,.0f}" for figure in (seconds, peaks[1], peaks[-1])]


def defaults() -> None:
    """Twenty epochs of MNIST, compiling included, and the peak memory of the whole process."""
    rows = [[name, *alone(whole_run, name)] for name in MODELS]
    table(["Model", "Seconds", "MB after epoch 2", "After epoch 20"], rows)


def baseline_seconds(epochs: int) -> float:
    x, y = np.random.default_rng(0).standard_normal((2, 50_000, 784), dtype="float32")
    start = time.perf_counter()
    model = PlainGAE(784, 512, 64, cir=True)
    model.compile(keras.optimizers.Adam(1e-3))
    model.fit(x, y, batch_size=100, epochs=epochs, verbose=0)
    return time.perf_counter() - start


def race() -> None:
    """From nothing to the paper's error, compiling included. Validation data picks the epochs."""
    images, validate = mnist(), scorer("validation")
    for epochs in range(1, 21):
        model, seconds = train("tied", images, epochs)
        if validate(model)["error"] <= PAPER_ERROR:
            break
    error = scorer("test")(model)["error"]
    row = [epochs, f"{error:.3f}", f"{seconds:.1f}", f"{baseline_seconds(4):.1f}"]
    table(["Epochs", "Test error (°)", "Seconds", "Seconds for 4 epochs of the baseline"], [row])


if __name__ == "__main__":
    # In this order: on Linux, a child process starts from its parent's peak memory.
    for part in (defaults, speed, race):
        if part.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            part()
