"""The flow of very large frames in bounded memory: first shrunken, and then a tile at a time."""

import itertools
import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image

from keras_gae._internal.images import as_grey

WHOLE = 2**21  # The most pixels that are measured at once.
COARSE = 2**19  # Those of the shrunken frames.
SIDE, OVERLAP = 1024, 96  # A tile's longest side, and what it shares with the next.

Result = dict[str, np.ndarray]
Measure = Callable[[np.ndarray, np.ndarray], Result]


def estimate(measure: Measure, x: np.ndarray, y: np.ndarray) -> Result:
    """What `measure` gives for batches of smaller frames."""
    shapes = {"value": (*x.shape[:3], 2), "confidence": x.shape[:3], "error": x.shape[:3]}
    result = {key: np.zeros(shape, "float32") for key, shape in shapes.items()}
    for index in range(len(x)):
        sums, weights = {key: z[index] for key, z in result.items()}, np.zeros(x.shape[1:3], "f")
        for window, taper, answer in _answers(measure, x[index], y[index]):
            # By far the most weight goes to the answer that expects the least error.
            weight = taper / np.square(np.square(answer["error"].clip(1e-3, 1e6)))
            weights[window] += weight
            for key, z in answer.items():
                np.atleast_3d(sums[key])[window] += np.atleast_3d(z) * weight[..., None]
        for z in sums.values():
            np.atleast_3d(z)[:] /= weights[..., None]
    return result


def _answers(
    measure: Measure, x: np.ndarray, y: np.ndarray
) -> Iterator[tuple[tuple[slice, ...], np.ndarray, Result]]:
    """Two for each tile: the coarse one, and its own, with y's window moved by the coarse one."""
    shape = x.shape[:2]
    zoom = math.sqrt(math.prod(shape) / COARSE)
    thinnest = min(*shape, max(min(shape) / zoom, 8))
    small = [round(thinnest if side == min(shape) else COARSE / thinnest) for side in shape]
    coarse = measure(*(_resized(as_grey(z[None])[0], small)[None] for z in (x, y)))
    scale = np.divide(shape, small, dtype="float32")[::-1]
    planes = [*np.moveaxis(coarse["value"][0] * scale, -1, 0), coarse["error"][0] * scale.max()]
    # The chance of being within a pixel of the large frame, if errors fall off exponentially.
    planes.append(1 - (1 - coarse["confidence"][0]) ** (1 / scale.max()))

    for (rows, down), (columns, across) in itertools.product(*map(_spans, shape)):
        window, taper = (rows, columns), np.outer(down, across)
        box = np.divide([[columns.start, rows.start], [columns.stop, rows.stop]], scale)
        box = tuple(np.minimum(box, small[::-1]).ravel().tolist())
        *flow, error, confidence = (_resized(z, taper.shape, box) for z in planes)
        yield window, taper, {"value": np.dstack(flow), "confidence": confidence, "error": error}
        if confidence.any():  # Else a frame is blank.
            shift = np.rint([np.median(z[::8, ::8]) for z in flow])
            moved = (
                np.clip(np.arange(span.start, span.stop) + int(step), 0, side - 1)
                for span, step, side in zip(window, shift[::-1], shape, strict=True)
            )
            own = measure(x[window][None], y[np.ix_(*moved)][None])
            own["value"] += shift
            yield window, taper, {key: z[0] for key, z in own.items()}


def _spans(length: int) -> list[tuple[slice, np.ndarray]]:
    """Equal stretches that cover an axis, with weights that fade out where two meet."""
    count = max(math.ceil((length - OVERLAP) / (SIDE - OVERLAP)), 1)
    side = math.ceil((length + (count - 1) * OVERLAP) / count)
    rise = np.minimum((np.arange(side, dtype="float32") + 0.5) / OVERLAP, 1) ** 4
    starts = np.linspace(0, length - side, count).round().astype(int)
    return [
        (slice(start, start + side), rise ** (start > 0) * rise[::-1] ** (start < starts[-1]))
        for start in starts
    ]


def _resized(
    plane: np.ndarray, shape: tuple[int, ...] | list[int], box: tuple | None = None
) -> np.ndarray:
    picture = Image.fromarray(np.ascontiguousarray(plane, "float32"))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling.BILINEAR, box))
