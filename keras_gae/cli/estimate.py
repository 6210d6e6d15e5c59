"""`keras-gae estimate`: a row of measurements for each pair."""

import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from keras_gae import data, motion
from keras_gae._internal import tables
from keras_gae._internal.atomic import replacing
from keras_gae._internal.progress import bar
from keras_gae._internal.tables import Row
from keras_gae.cli.loading import load_model
from keras_gae.cli.outputs import check_output
from keras_gae.data.files.readers import Pair, frames, lists_pairs
from keras_gae.estimation.judge import SURE

MOST_PAIRS, MOST_VALUES = 256, 2**22  # In one batch.


def run(
    model: str, sources: list[Path], style: str | None, output: Path | None, force: bool
) -> None:
    if output:
        check_output(output, force, *(() if style else (".csv", ".json", ".txt")))
        style = style or output.suffix[1:]
    loaded = load_model(model)
    if isinstance(loaded, motion.MotionEstimator):  # A row has no room for a field.
        loaded = motion.CameraEstimator(loaded)
    pairs = _pairs(loaded, sources)
    with ExitStack() as stack:
        file = sys.stdout
        if output:
            draft = stack.enter_context(replacing(output))
            file = stack.enter_context(draft.open("w", encoding="utf-8", errors="backslashreplace"))
        if len(sources) == 2:
            rows = _rows(loaded, pairs)
        else:
            first = next(pairs)  # A bad source fails before the bar shows.
            pairs = itertools.chain([first], pairs)
            # On a terminal, the rows themselves show the progress.
            counted = stack.enter_context(bar("Measuring", pairs, " pairs", disable=file.isatty()))
            rows = _with_total(loaded, _rows(loaded, counted))
        if style != "json":
            write = tables.write_csv if style == "csv" else tables.write_table
            write((tables.flat(row, getattr(loaded, "columns", ())) for row in rows), file)
        elif len(sources) == 2:
            print(json.dumps(next(rows)), file=file)
        else:
            tables.write_json(rows, file)


def _pairs(model: Any, sources: list[Path]) -> Iterator[Pair]:
    """An aligner's matrices are in each image's own pixels, so it gets them as they are."""
    if not isinstance(model, motion.Aligner) or lists_pairs(sources[0]):
        return data.read_pairs(sources if len(sources) > 1 else sources[0], model.image_shape)
    named = ((str(path), data.read_image(path)) for path in sources)
    steps = itertools.pairwise(named if len(sources) > 1 else frames(sources[0]))
    if (first := next(steps, None)) is None:
        raise ValueError(f"A pair needs two images. Received: {sources[0]}, which has one")
    return (Pair(x, y, (a, b), {}) for (a, x), (b, y) in itertools.chain([first], steps))


def _rows(model: Any, pairs: Iterable[Pair]) -> Iterator[Row]:
    for (shape, _), alike in itertools.groupby(pairs, lambda pair: (pair.x.shape, pair.y.shape)):
        size = int(np.clip(MOST_VALUES // np.prod(shape), 1, MOST_PAIRS))
        for batch in itertools.batched(alike, size, strict=False):
            x, y = np.stack([pair.x for pair in batch]), np.stack([pair.y for pair in batch])
            results = _measure(model, x, y)
            for index, pair in enumerate(batch):
                numbers = {name: _plain(column[index]) for name, column in results.items()}
                yield {"x": pair.names[0], "y": pair.names[1], **numbers}


def _measure(model: Any, x: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    if hasattr(model, "estimate"):
        result = model.estimate(x, y)
        keys = ("value", "matrix", "confidence", "error")
        return {key: result[key] for key in keys if key in result}
    # A convolutional model has a code for each position.
    code = model.encode(x, y).reshape(len(x), -1, model.mappings).mean(axis=1)
    return {"reconstruction_error": model.reconstruction_error(x, y), "code": code}


def _with_total(model: Any, rows: Iterable[Row]) -> Iterator[Row]:
    """Add up the steps so far, leaving out those that could not be measured."""
    is_camera = isinstance(model, motion.CameraEstimator)
    total: Any = np.array([0.0, 1.0, 0.0, 0.0]) if is_camera else 0.0
    for row in rows:
        if "value" in row:
            step = np.array(row["value"])
            if row["confidence"] >= SURE:  # As in `camera_path`.
                total = (
                    motion.camera_path(np.stack([total, step]))[-1] if is_camera else total + step
                )
            row["total"] = _plain(np.broadcast_to(total, step.shape))
        yield row


def _plain(numbers: Any) -> Any:
    """Python floats with no more digits than float32 holds."""
    return np.asarray(numbers, "float32").astype(str).astype(float).tolist()
