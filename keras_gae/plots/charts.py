"""Charts of codes and of movement."""

from typing import Any

import numpy as np

from keras_gae.plots.drawing import Figure, floats, scaled
from keras_gae.plots.wheel import flow_colours, top_speed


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
    codes = floats(codes)
    if codes.ndim != 2 or not len(codes) or (values is not None and len(values) != len(codes)):
        raise ValueError(
            "`codes` must be (n, mappings), with one of `values` for each. Received: "
            f"codes.shape={codes.shape}, values.shape={np.shape(values)}"
        )
    centred = np.pad(codes - codes.mean(axis=0), [(0, 0), (0, 1)])  # A code of 1 has two axes too.
    points = centred @ np.linalg.eigh(centred.T @ centred).eigenvectors[:, :-3:-1]
    columns = [None] if values is None else list(floats(values).reshape(len(codes), -1).T)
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


def motion(image: Any, field: Any, confidence: Any = None) -> Figure:
    """Draw optical flow as arrows on its first image and in colours, with its speed and confidence.

    Args:
        image: One image, with no batch axis.
        field: `(height, width, 2)`: one pair's value from a `motion.MotionEstimator`.
        confidence: `(height, width)`. Arrows fade where it is low.

    >>> figure = motion(np.eye(32), np.ones((32, 32, 2)))
    """
    image, field = floats(image), floats(field)
    trust = np.ones(image.shape[:2]) if confidence is None else floats(confidence)
    if field.shape != (*image.shape[:2], 2) or trust.shape != field.shape[:2]:
        raise ValueError(
            "Give one image, its (height, width, 2) field and its (height, width) confidence. "
            f"Received: shapes {image.shape}, {field.shape} and {np.shape(confidence)}"
        )
    speed, gap = np.linalg.norm(field, axis=-1), max(max(trust.shape) // 20, 1)
    fastest = top_speed(field)
    maps = {"movement in pixels": (speed, fastest)}
    maps |= {} if confidence is None else {"confidence": (trust, 1)}
    height = 3.6 * np.clip(len(image) / image.shape[1], 0.3, 2) + 0.5
    figure = Figure(figsize=(4.2 * (2 + len(maps)), height), layout="constrained")
    bare: dict[str, Any] = {"xticks": [], "yticks": []}
    first, coloured, *others = figure.subplots(1, 2 + len(maps), subplot_kw=bare)
    first.imshow(scaled(image, image.min(), image.max()), "gray")
    rows, columns = np.indices(trust.shape)[:, gap // 2 :: gap, gap // 2 :: gap].reshape(2, -1)
    style = {"color": "red", "angles": "xy", "scale_units": "xy", "scale": fastest / gap}
    fading = 0.25 + 0.75 * trust[rows, columns].clip(0, 1)
    first.quiver(columns, rows, *field[rows, columns].T, alpha=fading, **style)
    first.set_title(f"arrows × {gap / fastest:.1f}")
    coloured.imshow(flow_colours(field, fastest))
    coloured.set_title("direction")
    moves = np.stack(np.meshgrid(*[np.linspace(-1, 1, 64)] * 2), axis=-1)
    disc = np.uint8(255) * (np.linalg.norm(moves, axis=-1) <= 1)
    key = coloured.inset_axes((1.02, 0, 0.2, 1), **bare, frame_on=False)
    key.imshow(np.dstack([flow_colours(moves, 1), disc]))
    for axes, (title, (values, highest)) in zip(others, maps.items(), strict=True):
        figure.colorbar(axes.imshow(values, vmin=0, vmax=highest), shrink=0.8)
        axes.set_title(title)
    return figure
