"""`keras-gae train`: from files to a saved model, calibrated if there are values to go by."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_gae import TiedGatedAutoencoder, data, transforms
from keras_gae._internal import backends
from keras_gae._internal.progress import bar
from keras_gae.cli import checkpoints, labels
from keras_gae.cli.outputs import check_output
from keras_gae.cli.progress import TrainingBar, note
from keras_gae.data.files import readers, table

TRANSFORMS: dict[str, transforms.Transform] = {
    "rotation": transforms.Rotation(),
    "shift": transforms.Shift(),
    "scale": transforms.Scale(),
}
STEADY_GAPS = range(-4, 5)


def run(
    source: Path,
    output: Path,
    transform: str | None,
    partners: bool,
    steady: bool,
    gaps: Sequence[int] | None,
    encoder: str | None,
    period: float | None,
    size: int,
    colour: bool,
    epochs: int,
    steps: int,
    seed: int,
    force: bool,
) -> None:
    check_output(output, force, ".keras")
    if transform == "shift" and (colour or encoder):
        raise ValueError(
            "Shifts are measured in grey, by the phases of plain filters. "
            f"Received: --transform shift with {'--colour' if colour else '--encoder'}"
        )
    gaps = sorted(set(gaps or (STEADY_GAPS if steady else ())))
    _check_pairing(source, transform, partners, steady, gaps)
    shape = (size, size, 3) if colour else (size, size)
    if sys.stderr.isatty():  # In a log, a bad source is to be the only line.
        note(f"Reading {source}")
    known = labels.listed(source, shape, period)
    if transform or gaps:
        frames = data.frame_dataset(source, shape)
        examples = frames.batch(250)
    else:
        examples = data.file_pairs(source, shape, seed=seed)
    settings = (transform, partners, steady, gaps, encoder, shape, epochs, steps, seed)
    checkpoint = checkpoints.path_for(output, settings, _checked_arrays(examples, source))

    if transform:
        how = TRANSFORMS[transform]
        pairs = data.transformed_pairs(frames.repeat(), how, seed=seed, partners=partners)
        known = known or labels.rendered(frames, how, seed)
    elif gaps:
        pairs = data.sequence_pairs(frames, gaps, seed=seed, steady=steady).repeat()
    else:
        pairs = examples.repeat()
        if isinstance(examples.element_spec, dict):
            note("Pairs of one group in the list are taken to share a transformation.")
        if not known and source.suffix.lower() in table.SUFFIXES:
            note("The list has no numbers under a header such as value or angle: no calibration.")
    if not checkpoint.exists() and any(checkpoint.parent.glob("*.keras")):
        note(f"Starting anew: {checkpoint.parent} is from other images or settings, and is kept.")
    model = _fit(checkpoint, shape, pairs, epochs, steps, seed, encoder)

    if known:
        note("Calibrating")
        model, outcome = labels.calibrated(model, known)
    else:
        outcome = "gives codes. For units, train with --transform or with values in a CSV list."
    check_output(output, force)  # Minutes have passed.
    model.save(output)
    checkpoints.remove(checkpoint)
    print(f"Wrote {output}, which {outcome}")


def _check_pairing(
    source: Path, transform: str | None, partners: bool, steady: bool, gaps: list[int]
) -> None:
    if partners and not transform:
        raise ValueError(
            "--partners needs --transform. Frames get partners from --steady, and a list from a "
            "column named group."
        )
    if gaps and (transform or readers.lists_pairs(source)):
        raise ValueError(
            "--steady and --gaps pair the frames of a recording. "
            f"Received: {'--transform' if transform else f'the list of pairs {source}'}"
        )
    if gaps == [0] or (steady and len(gaps) < 2):
        raise ValueError(
            "--gaps needs a gap other than 0, and with --steady two gaps or more, or all pairs "
            f"would share one transformation. Received: {gaps[0]}"
        )


def _checked_arrays(batches: Any, source: Path) -> Iterator[np.ndarray]:
    """Every array of one epoch. At its end, images that all show nothing are refused."""
    shows_something = False
    for batch in batches.as_numpy_iterator():
        arrays = keras.tree.flatten(batch)
        views = [array for array in arrays if array.ndim > 1]
        shows_something |= any(labels.have_contrast(*views))
        yield from arrays
    if not shows_something:
        raise ValueError(f"The images are blank, so there is nothing to learn. Received: {source}")


def _fit(
    checkpoint: Path,
    shape: tuple[int, ...],
    pairs: Any,
    epochs: int,
    steps: int,
    seed: int,
    encoder: str | None = None,
) -> Any:
    """Train a new model, or the one at `checkpoint`, and save it there after each epoch."""
    if checkpoint.exists():
        model = keras.saving.load_model(checkpoint)
    else:
        keras.utils.set_random_seed(seed)
        model = TiedGatedAutoencoder(shape, encoder=encoder)
    checkpoint.parent.mkdir(exist_ok=True)
    done = int(model.clock.step.numpy()) // steps
    if done:
        note(f"Resuming after epoch {done} of {epochs}")
    save = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: model.save(checkpoint))
    description = f"Training on the {backends.device_name()}"
    with bar(description, initial=done * steps, total=epochs * steps) as progress:
        model.fit(
            pairs,
            initial_epoch=done,
            epochs=epochs,
            steps_per_epoch=steps,
            verbose=0,
            callbacks=[TrainingBar(progress), save],
        )
    return model
