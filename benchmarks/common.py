"""What the benchmarks share: MNIST, and running a measurement in a process of its own."""

import itertools
import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np


def mnist(split: str = "train") -> np.ndarray:
    """From `$KERAS_GAE_TEST_DATA/mnist` if that is set, or else downloaded by TFDS."""
    from keras_gae import data

    folder = os.environ.get("KERAS_GAE_TEST_DATA")
    return data.load("mnist", split, files=Path(folder, "mnist") if folder else None)


def peak_megabytes(usage: Any = None) -> float:
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def alone(function: Callable[..., Any], *args: Any) -> Any:
    """Call a function in a fresh process, so that its memory and compile time are its own."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def table(header: list[str], rows: Iterable[list[Any]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()
