"""`keras-gae train`: from files to a saved model, calibrated if there are values to go by."""

import hashlib
import shutil
import sys
from pathlib import Path
from typing import Any

import keras

from keras_gae import TiedGatedAutoencoder, data, transforms
from keras_gae.cli import labels
from keras_gae.cli.outputs import check_output
from keras_gae.cli.progress import TrainingBar, bar, note
from keras_gae.data.files import table

TRANSFORMS: dict[str, transforms.Transform] = {
    "rotation": transforms.Rotation(),
    "shift": transforms.Shift(),
    "scale": transforms.Scale(),
}


def run(
    source: Path,
    output: Path,
    transform: str | None,
    period: float | None,
    size: int,
    colour: bool,
    epochs: int,
    steps: int,
    seed: int,
    force: bool,
) -> None:
    check_output(output, force, ".keras")
    if colour and transform == "shift":
        raise ValueError("Shifts are measured in grey. Received: --transform shift with --colour")
    shape = (size, size, 3) if colour else (size, size)
    if sys.stderr.isatty():  # In a log, a bad source is to be the only line.
        note(f"Reading {source}")
    known = labels.listed(source, shape, period)
    if transform:
        examples = data.frame_dataset(source, shape)
        pairs = data.transformed_pairs(examples.repeat(), TRANSFORMS[transform], seed=seed)
        known = known or labels.rendered(examples, TRANSFORMS[transform], seed)
    else:
        examples = data.file_pairs(source, shape, seed=seed)
        pairs = examples.repeat()
        if not known and source.suffix.lower() in table.SUFFIXES:
            note("The list has no numbers under a header such as value or angle: no calibration.")

    # Only a run with the same settings and the same data may resume.
    first = keras.tree.flatten(next(examples.as_numpy_iterator()))[0]
    run_id = repr((source.resolve(), len(examples), transform, shape, epochs, steps, seed))
    folder = output.with_name(f"{output.name}.unfinished")
    checkpoint = folder / f"{hashlib.sha256(run_id.encode() + first.tobytes()).hexdigest()}.keras"
    folder.mkdir(exist_ok=True)
    model = _fit(checkpoint, shape, pairs, epochs, steps, seed)

    if known:
        note("Calibrating")
        model, outcome = labels.calibrated(model, known)
    else:
        outcome = "gives codes. For units, train with --transform or with values in a CSV list."
    check_output(output, force)  # Minutes have passed.
    model.save(output)
    shutil.rmtree(folder)
    print(f"Wrote {output}, which {outcome}")


def _fit(
    checkpoint: Path, shape: tuple[int, ...], pairs: Any, epochs: int, steps: int, seed: int
) -> Any:
    """Train a new model, or the one at `checkpoint`, and save it there after each epoch."""
    if checkpoint.exists():
        model = keras.saving.load_model(checkpoint)
    else:
        keras.utils.set_random_seed(seed)
        model = TiedGatedAutoencoder(shape)
    done = int(model.clock.step.numpy()) // steps
    if done:
        note(f"Resuming after epoch {done} of {epochs}")
    save = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: model.save(checkpoint))
    with bar("Training", initial=done * steps, total=epochs * steps) as progress:
        model.fit(
            pairs,
            initial_epoch=done,
            epochs=epochs,
            steps_per_epoch=steps,
            verbose=0,
            callbacks=[TrainingBar(progress), save],
        )
    return model
