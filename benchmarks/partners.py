"""What partners and CIR give, on solid objects and on digits that turn, shift and zoom at once.

usage: python benchmarks/partners.py [TASK ...] [--only RECIPE] [--split SPLIT] [--runs FOLDER]

Each trained model is kept in FOLDER and not trained again, so runs can be started one by one.
The data is in `$KERAS_GAE_TEST_DATA`; without it, TFDS downloads MNIST and smallNORB.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from common import mnist, table

from keras_gae import TiedGatedAutoencoder, calibrate, data, transforms, zoo
from keras_gae._internal.atomic import replacing
from keras_gae.experiments.objects import toy_split
from keras_gae.experiments.task import Sources

DATA = os.environ.get("KERAS_GAE_TEST_DATA")
RECIPES = ("default", "no-cir", "no-partners")
Labelled = tuple[np.ndarray, ...]


class Task(NamedTuple):
    pairs: Callable[[bool], Any]  # With partners, or without.
    epochs: int
    labelled: Labelled
    held_out: Labelled
    encoder: str | None = "conv"
    period: Any = None
    tolerance: Any = None


def turntables(known: np.ndarray, unseen: np.ndarray, most: int, epochs: int) -> Task:
    """Turns by up to `most` frames either way, and 100 labels from the training objects."""
    known, unseen = (views.reshape(-1, *views.shape[-3:]) for views in (known, unseen))
    steps = range(-most, most + 1)

    def labelled(views: np.ndarray, count: int | None = None) -> Labelled:
        x, y, gaps = data.labelled_sequence_pairs(views, steps, cyclic=True)
        chosen = np.random.default_rng(0).permutation(len(x))[:count]
        return x[chosen], y[chosen], gaps[chosen] * 360 / views.shape[1]

    return Task(
        lambda steady: data.sequence_pairs(known, steps, cyclic=True, steady=steady),
        epochs,
        labelled(known, 100),
        labelled(unseen),
    )


def toys(split: str) -> tuple[np.ndarray, np.ndarray]:
    return toy_split(Sources(norb=DATA and Path(DATA, "smallnorb", "all_32.npz")), split)


def norb(split: str) -> Task:
    """±80°, at all elevations and lightings."""
    return turntables(*toys(split), most=4, epochs=3)


def few_toys(split: str) -> Task:
    """±60°, with one recording of each toy."""
    known, unseen = (views[:, :, 0, 0] for views in toys(split))
    return turntables(known, unseen, most=3, epochs=100)


def coil(split: str) -> Task:
    """±70° in steps of 10°. Every fourth of the 20 objects is held out."""
    if DATA is None:
        raise SystemExit("COIL-20 is read from $KERAS_GAE_TEST_DATA/coil20.npz.")
    views = np.load(Path(DATA, "coil20.npz"))["images"][:, ::2]
    views = views.reshape(20, 36, 32, 2, 32, 2).mean(axis=(3, 5), dtype="float32")
    unseen = np.arange(20) % 4 == {"validation": 0, "test": 1}[split]
    return turntables(views[~unseen], views[unseen], most=7, epochs=100)


def digits(split: str) -> Task:
    """The linear model, and 1,000 labels."""
    known, unseen = (np.pad(mnist(part), [(0, 0), (2, 2), (2, 2)]) for part in ("train", split))
    moves = transforms.Compose(transforms.Rotation(), transforms.Shift(-3, 3), transforms.Scale())
    return Task(
        lambda partners: data.transformed_pairs(known, moves, partners=partners),
        20,
        data.labelled_pairs(known[:1000], moves, seed=1),
        data.labelled_pairs(unseen, moves, seed=2),
        None,
        moves.period,
        (10, 6, 6, 1),  # Only the angle is scored, so any shift and zoom are to count as right.
    )


TASKS = {"norb": norb, "digits": digits, "few-toys": few_toys, "coil": coil}


def trained(task: Task, recipe: str, path: Path) -> Any:
    if not path.exists():
        keras.utils.set_random_seed(0)
        options: dict[str, Any] = {"cir": None} if recipe == "no-cir" else {}
        model = TiedGatedAutoencoder((32, 32), encoder=task.encoder, **options)
        wall, cpu = time.perf_counter(), time.process_time()
        model.fit(task.pairs(recipe != "no-partners"), epochs=task.epochs, verbose=0)
        seconds = f"{time.perf_counter() - wall:.0f} ({time.process_time() - cpu:.0f})"
        path.with_suffix(".txt").write_text(seconds)
        with replacing(path) as draft:
            model.save(draft)
    return keras.saving.load_model(path)


def scores(estimator: Any, task: Task) -> list[str]:
    """Those of the angle, which is the first of the values."""
    x, y, values = task.held_out
    result = estimator.estimate(x, y)
    angles = (result["value"] - values).reshape(len(x), -1)[:, 0]
    errors, confident = np.abs((angles + 180) % 360 - 180), result["confidence"] >= 0.5
    shares = confident.mean(), (confident & (errors > 10)).mean()
    return [f"{errors.mean():.1f}", f"{np.median(errors):.1f}", *(f"{z:.1%}" for z in shares)]


def rows(arguments: argparse.Namespace) -> Iterator[list[str]]:
    for name in arguments.tasks:
        task = TASKS[name](arguments.split)
        for recipe in [arguments.only] if arguments.only else RECIPES:
            path = arguments.runs / f"partners-{name}-{recipe}-{arguments.split}.keras"
            model = trained(task, recipe, path)
            estimator = calibrate(model, *task.labelled, task.period, task.tolerance)
            yield [name, recipe, *scores(estimator, task), path.with_suffix(".txt").read_text()]
            if arguments.publish and (name, recipe, arguments.split) == ("norb", "default", "test"):
                zoo.save(estimator, Path(__file__).parents[1] / "zoo/norb-turntable")
                yield [name, "`norb-turntable`", *scores(zoo.load("norb-turntable"), task), ""]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS), help=", ".join(TASKS))
    parser.add_argument("--only", choices=RECIPES)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--runs", type=Path, default=Path("results"))
    parser.add_argument("--publish", action="store_true", help="write the zoo's norb-turntable")
    arguments = parser.parse_args()
    if unknown := set(arguments.tasks) - set(TASKS):
        parser.error(f"The tasks are {', '.join(TASKS)}. Received: {', '.join(unknown)}")
    arguments.runs.mkdir(parents=True, exist_ok=True)
    errors = ["Mean (°)", "Median (°)", "Confident", "Confident and over 10° off"]
    table(["Task", "Recipe", *errors, "Seconds (of CPU)"], rows(arguments))
