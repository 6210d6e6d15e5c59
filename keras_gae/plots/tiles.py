"""Rows of small images: filters, analogies and sweeps."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from PIL import Image

from keras_gae._internal.atomic import replacing
from keras_gae._internal.checks import check_positive
from keras_gae.plots.drawing import Figure, floats, scaled

MOST_COLUMNS = 16


def filters(model: Any, count: int = 48) -> Figure:
    """Draw a model's first `count` pairs of filters, each filter above its partner.

    Partners are the two parts of a complex filter, or two filters that are pooled. A model with
    two banks has four rows for each pair: U's two filters, then V's.

    >>> import keras_gae
    >>> figure = filters(keras_gae.TiedGatedAutoencoder((8, 8), factors=16, mappings=4))
    """
    check_positive(count=count)
    if model.encoder is not None or model.y_shape != model.image_shape:
        raise ValueError(
            "Only filters that read pixels of one shape can be drawn. "
            "Received: a model with an `encoder` or a `y_shape`"
        )
    banks = model.filters
    half = banks.shape[1] // 2
    count = min(count, half)
    rows = [
        (name + part, bank[start + first : start + min(first + MOST_COLUMNS, count)])
        for first in range(0, count, MOST_COLUMNS)
        for name, bank in zip("UV", banks, strict=False)
        for part, start in (("₁", 0), ("₂", half))
    ]
    return _grid(
        [
            (name, [scaled(one, -abs(one).max(), abs(one).max()) for one in row])
            for name, row in rows
        ]
    )


def analogies(model: Any, a: Any, b: Any, c: Any, truth: Any = None) -> Figure:
    """Draw "a is to b as c is to d", one example a column, for the first 16 examples.

    Args:
        model: An autoencoder, which makes d.
        a, b, c: Batches of images.
        truth: The right answers, if known, drawn below d.

    >>> import keras_gae
    >>> model = keras_gae.TiedGatedAutoencoder((8, 8), factors=16, mappings=4)
    >>> figure = analogies(model, *np.random.default_rng(0).random((3, 5, 8, 8)))
    """
    a, b, c = (floats(images[:MOST_COLUMNS]) for images in (a, b, c))
    rows = {"a": a, "is to b": b, "as c": c, "is to d": model.analogy(a, b, c)}
    if truth is not None:
        rows["truth"] = floats(truth[:MOST_COLUMNS])
    # The answer is drawn on its question's scale, so that a washed-out one looks it.
    scales = (a, b, c, c, c)
    return _grid(
        [
            (name, [scaled(one, s.min(), s.max()) for one, s in zip(row, scale, strict=True)])
            for (name, row), scale in zip(rows.items(), scales, strict=False)
        ]
    )


def sweep(model: Any, image: Any, codes: Any, path: str | os.PathLike | None = None) -> Figure:
    """Apply a series of codes to one image, and draw up to 16 of the frames in a strip.

    Args:
        model: An autoencoder.
        image: One image, with no batch axis.
        codes: `(frames, mappings)`.
        path: Where to write all the frames as an animation: a .gif, .png or .webp file.

    >>> import keras_gae
    >>> model = keras_gae.TiedGatedAutoencoder((8, 8), factors=16, mappings=4)
    >>> figure = sweep(model, np.eye(8), np.linspace([1, 0, 0, 0], [0, 1, 0, 0], 12))
    """
    image = floats(image)
    moved = model.transform(np.repeat(image[None], len(codes), axis=0), codes)
    frames = [scaled(frame, image.min(), image.max()) for frame in moved]
    if path is not None:
        pictures = [Image.fromarray(np.uint8(np.atleast_2d(frame) * 255)) for frame in frames]
        zoom = max(1, 256 // max(pictures[0].size))
        size = (pictures[0].width * zoom, pictures[0].height * zoom)
        first, *rest = (picture.resize(size, Image.Resampling.NEAREST) for picture in pictures)
        with replacing(path) as temporary:
            first.save(temporary, save_all=True, append_images=rest, duration=60, loop=0)
    shown = np.linspace(0, len(frames) - 1, min(len(frames), MOST_COLUMNS)).round().astype(int)
    return _grid([("", [frames[index] for index in shown])])


class AnalogyCallback(keras.callbacks.Callback):
    """Draw the same analogies after each epoch, as `folder/epoch-001.png` and so on.

    Args:
        a, b, c: Batches of images, as for `analogies`.
        folder: Where to write. The latest figure is also kept as `callback.figure`.
    """

    def __init__(self, a: Any, b: Any, c: Any, folder: str | os.PathLike = "analogies") -> None:
        super().__init__()
        self.images = (a, b, c)
        self.folder = Path(folder)
        self.figure: Figure | None = None

    def on_epoch_end(self, epoch: int, logs: dict | None = None) -> None:
        self.figure = analogies(self.model, *self.images)
        self.figure.suptitle(f"Epoch {epoch + 1}")
        self.folder.mkdir(parents=True, exist_ok=True)
        with replacing(self.folder / f"epoch-{epoch + 1:03}.png") as temporary:
            self.figure.savefig(temporary, format="png")


def _grid(rows: Sequence[tuple[str, list[np.ndarray]]]) -> Figure:
    """Draw labelled rows of tiles, all on one axes: an axes for each tile is far slower."""
    shape = rows[0][1][0].shape
    height = shape[0] / shape[1] if len(shape) > 1 else 0.5
    columns, row_step, column_step = max(len(tiles) for _, tiles in rows), height + 0.08, 1.08
    inches = min(2.0, 10 / columns)
    size = (inches * columns * column_step + 0.8, inches * len(rows) * row_step + 0.4)
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.add_subplot()
    for row, (_, tiles) in enumerate(rows):
        for column, tile in enumerate(tiles):
            left, top = column * column_step, row * row_step
            if tile.ndim == 1:
                across = np.linspace(left, left + 1, len(tile))
                axes.plot(across, top + height * (1 - tile), color="black", linewidth=0.8)
            else:
                extent = (left, left + 1, top + height, top)
                axes.imshow(tile, "gray", vmin=0, vmax=1, extent=extent, interpolation="nearest")
    axes.set(xlim=(0, columns * column_step), ylim=(len(rows) * row_step, 0), xticks=[])
    axes.set_yticks(np.arange(len(rows)) * row_step + height / 2, [name for name, _ in rows])
    axes.tick_params(length=0)
    axes.set_frame_on(False)
    return figure
