"""One training run, from its recipe to its files."""

import dataclasses
import json
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras.callbacks import LambdaCallback

from keras_gae._internal.atomic import replacing
from keras_gae.experiments import dots, objects
from keras_gae.experiments.fingerprint import fingerprint
from keras_gae.experiments.recipes import Recipe
from keras_gae.experiments.task import Sources, Task

TASKS = {"r20": objects.digits, "r1": objects.digits, "norb": objects.toys, "dots": dots.dots}
SIDES = {"r20": 28, "r1": 28, "norb": 32, "dots": 13}
QUICK_EPOCHS = 2


def task_of(recipe: Recipe, sources: Sources) -> Task:
    return TASKS[recipe.data.partition("-")[0]](recipe, sources)


def fingerprint_of(recipe: Recipe) -> str:
    """That of the recipe's model at its task's usual size, so that no data need be loaded."""
    side = SIDES[recipe.data.partition("-")[0]]
    return fingerprint(recipe.build((side, side)))


def run(name: str, recipe: Recipe, sources: Sources, folder: Path) -> None:
    """Write `NAME.keras`, `NAME.png` and, last, `NAME.json`, unless that is there already."""
    if sources.quick:
        recipe = dataclasses.replace(recipe, epochs=QUICK_EPOCHS)
    settings = {k: v for k, v in vars(recipe).items() if k != "build"}
    settings["quick"] = sources.quick
    plan: dict[str, Any] = {"settings": settings, "fingerprint": fingerprint_of(recipe)}
    record = folder / f"{name}.json"
    if record.exists():
        result = json.loads(record.read_text())
        wanted, earlier = ({**z["settings"], "model": z.get("fingerprint")} for z in (plan, result))
        if changed := {key: earlier.get(key) for key in wanted if earlier.get(key) != wanted[key]}:
            raise ValueError(
                f"{record} is from a run with other settings, or with another model or optimizer: "
                f"delete it, or choose another folder. Received: a run of {changed}"
            )
        return

    task = task_of(recipe, sources)
    keras.utils.set_random_seed(recipe.seed)
    model = recipe.build(task.image_shape)
    start = time.process_time()
    curve: list[dict[str, float]] = []
    track = task.track
    callbacks = (
        [LambdaCallback(on_epoch_end=lambda *_: curve.append(track(model)))] if track else []
    )
    model.fit(task.batches, None, recipe.batch_size, recipe.epochs, verbose=0, callbacks=callbacks)
    result = plan | {
        "factors": model.factors,
        "mappings": model.mappings,
        "backend": keras.backend.backend(),
        "seconds": time.process_time() - start,
        "measured": task.measure(model),
        "curves": {key: [point[key] for point in curve] for key in (curve or [{}])[0]},
    }

    model.save(record.with_suffix(".keras"))
    with replacing(record.with_suffix(".png")) as draft:
        task.draw(model).savefig(draft, dpi=60)
    with replacing(record) as draft:
        draft.write_text(json.dumps(keras.tree.map_structure(_plain, result)) + "\n")


def _plain(value: Any) -> Any:
    """Numbers as JSON takes them, without digits that mean nothing."""
    if isinstance(value, np.ndarray):
        return value.astype("float64").round(3).tolist()
    return float(f"{value:.5g}") if isinstance(value, float | np.floating) else value
