"""Pictures of what a model has learned.

Each function returns a Matplotlib figure, to save with `figure.savefig(path)` or to show as the
last line of a notebook cell. None touches pyplot's global state.
"""

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import matplotlib.figure
import numpy as np
from PIL import Image

from keras_gae.atomic import replacing

__all__ = ["AnalogyCallback", "analogies", "code_space", "filters", "motion", "sweep"]

MOST_COLUMNS = 16


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def filters(model: Any, count: int = 48) -> Figure:
    """Draw a model's first `count` pairs of filters, each filter above its partner.

    Partners are the two parts of a complex filter, or two filters that are pooled. A model with
    two banks has four rows for each pair: U's two filters, then V's.

    >>> import keras_gae
    >>> figure = filters(keras_gae.TiedGatedAutoencoder((8, 8), factors=16, mappings=4))
    """
    banks = np.asarray(model.filters)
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
            (name, [_scaled(one, -abs(one).max(), abs(one).max()) for one in row])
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
    a, b, c = (_array(images[:MOST_COLUMNS]) for images in (a, b, c))
    rows = {"a": a, "is to b": b, "as c": c, "is to d": model.analogy(a, b, c)}
    if truth is not None:
        rows["truth"] = _array(truth[:MOST_COLUMNS])
    # The answer is drawn on its question's scale, so that a washed-out one looks it.
    scales = (a, b, c, c, c)
    return _grid(
        [
            (name, [_scaled(one, s.min(), s.max()) for one, s in zip(row, scale, strict=True)])
            for (name, row), scale in zip(rows.items(), scales, strict=False)
        ]
    )


def code_space(codes: Any, values: Any = None, period: float | None = None) -> Figure:
    """Draw codes on their first two principal components.

    Args:
        codes: `(n, mappings)`, from `model.encode`.
        values: `(n,)` or `(n, d)` numbers to colour the codes by, in one panel for each column.
        period: The period of cyclic values, such as 360. It makes the colours cyclic too.

    >>> angles = np.arange(-180, 180)
    >>> codes = np.stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))], axis=1)
    >>> figure = code_space(codes, angles, period=360)
    """
    codes = _array(codes)
    if codes.ndim != 2 or not len(codes) or (values is not None and len(values) != len(codes)):
        raise ValueError(
            "`codes` must be (n, mappings), with one of `values` for each. Received: "
            f"codes.shape={codes.shape}, values.shape={np.shape(values)}"
        )
    centred = np.pad(codes - codes.mean(axis=0), [(0, 0), (0, 1)])  # A code of 1 has two axes too.
    points = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
    columns = [None] if values is None else list(_array(values).reshape(len(codes), -1).T)
    figure = Figure(figsize=(5.2 * len(columns), 4.2), layout="constrained")
    for index, column in enumerate(columns):
        axes = figure.add_subplot(1, len(columns), index + 1)
        axes.set(xlabel="first component", ylabel="second component")
        axes.set_aspect("equal", adjustable="datalim")
        colours: dict[str, Any] = {"c": column}
        if period and column is not None:
            wrapped = (column + period / 2) % period - period / 2
            colours = {"c": wrapped, "cmap": "hsv", "vmin": -period / 2, "vmax": period / 2}
        dots = axes.scatter(points[:, 0], points[:, 1], s=8, linewidths=0, **colours)
        if column is not None:
            figure.colorbar(dots, label="value" if len(columns) == 1 else f"value {index + 1}")
    return figure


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
    image = _array(image)
    moved = model.transform(np.repeat(image[None], len(codes), axis=0), codes)
    frames = [_scaled(frame, image.min(), image.max()) for frame in moved]
    if path is not None:
        pictures = [Image.fromarray(np.uint8(np.atleast_2d(frame) * 255)) for frame in frames]
        zoom = max(1, 256 // max(pictures[0].size))
        size = (pictures[0].width * zoom, pictures[0].height * zoom)
        first, *rest = (picture.resize(size, Image.Resampling.NEAREST) for picture in pictures)
        with replacing(path) as temporary:
            first.save(temporary, save_all=True, append_images=rest, duration=60, loop=0)
    shown = np.linspace(0, len(frames) - 1, min(len(frames), MOST_COLUMNS)).round().astype(int)
    return _grid([("", [frames[index] for index in shown])])


def motion(image: Any, field: Any, confidence: Any = None) -> Figure:
    """Draw a field of movement as arrows on its first image, beside its speed and its confidence.

    Args:
        image: One image, with no batch axis.
        field: `(height, width, 2)`: one pair's value from a `motion.MotionEstimator`.
        confidence: `(height, width)`. Arrows fade where it is low.

    >>> figure = motion(np.eye(32), np.ones((32, 32, 2)))
    """
    image, field = _array(image), _array(field)
    trust = np.ones(image.shape[:2]) if confidence is None else _array(confidence)
    if field.shape != (*image.shape[:2], 2) or trust.shape != field.shape[:2]:
        raise ValueError(
            "Give one image, its (height, width, 2) field and its (height, width) confidence. "
            f"Received: shapes {image.shape}, {field.shape} and {np.shape(confidence)}"
        )
    speed, gap = np.linalg.norm(field, axis=-1), max(max(trust.shape) // 20, 1)
    fastest = max(np.quantile(speed, 0.99), 0.1)
    maps = {"movement in pixels": (speed, fastest)}
    maps |= {} if confidence is None else {"confidence": (trust, 1)}
    height = 3.6 * np.clip(len(image) / image.shape[1], 0.3, 2) + 0.5
    figure = Figure(figsize=(4.2 * (1 + len(maps)), height), layout="constrained")
    first, *others = figure.subplots(1, 1 + len(maps), subplot_kw={"xticks": [], "yticks": []})
    first.imshow(_scaled(image, image.min(), image.max()), "gray")
    rows, columns = np.indices(trust.shape)[:, gap // 2 :: gap, gap // 2 :: gap].reshape(2, -1)
    style = {"color": "red", "angles": "xy", "scale_units": "xy", "scale": fastest / gap}
    fading = 0.25 + 0.75 * trust[rows, columns].clip(0, 1)
    first.quiver(columns, rows, *field[rows, columns].T, alpha=fading, **style)
    first.set_title(f"arrows × {gap / fastest:.1f}")
    for axes, (title, (values, highest)) in zip(others, maps.items(), strict=True):
        figure.colorbar(axes.imshow(values, vmin=0, vmax=highest), shrink=0.8)
        axes.set_title(title)
    return figure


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


def _array(values: Any) -> np.ndarray:
    return np.asarray(values, "float32")


def _scaled(image: np.ndarray, low: float, high: float) -> np.ndarray:
    """`image` in [0, 1], as a vector, a grey picture or an RGB one."""
    if image.ndim == 3 and image.shape[2] != 3:
        image = image.mean(axis=2)
    return np.clip((image - low) / ((high - low) or 1), 0, 1)


def _grid(rows: Sequence[tuple[str, list[np.ndarray]]]) -> Figure:
    """Draw labelled rows of tiles, all on one axes: an axes for each tile is far slower."""
    shape = rows[0][1][0].shape
    height = shape[0] / shape[1] if len(shape) > 1 else 0.5
    columns, row_step, column_step = len(rows[0][1]), height + 0.08, 1.08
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
