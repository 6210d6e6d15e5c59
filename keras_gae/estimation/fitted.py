"""What the readouts share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.tensors import Tensor

Periods = Sequence[float | None]  # One for each column of the values; None if it is not cyclic.
TOLERANCE = 1 / 36  # Values within this share of the range are one answer: 10° of a circle.
SMALLEST = 1e-4  # Below this, a mismatch says no more.


class Reading(NamedTuple):
    """What a readout makes of each pair."""

    value: Tensor  # (n, d)
    mismatch: Tensor  # What that value leaves unexplained: 0 if nothing, about 1 if all.
    certainty: Tensor  # From 1 if no other value would do as well, to 0 if any would.
    others: Sequence[Tensor] = ()  # Further signs of failure that a readout has, as logarithms.

    def signs(self) -> list[Tensor]:
        """What a `Judge` goes by. New signs go last: a saved judge reads those that it knows."""
        return [ops.log(ops.maximum(self.mismatch, SMALLEST)), *self.others]


def signs_of_change(autoencoder: Any, x: Tensor, y: Tensor, turn: Tensor) -> list[Tensor]:
    """How much the images differ, and the surplus: how much that is for the size of the answer.

    A turned cup fits "no turn" as well as a thing at rest does, but has changed more.

    Args:
        autoencoder: The model, whose x and y have one shape.
        x, y: The pairs.
        turn: Each value, less that for no change, as a share of its column's range: `(n, d)`.
    """
    a, b = (images.standardize(autoencoder.contrast.levelled(z, 0))[0] for z in (x, y))
    change = ops.log(ops.mean(ops.square(a - b), images.pixel_axes(a)) / 2 + SMALLEST)
    return [change, change - 2 * ops.log(ops.mean(ops.abs(turn), axis=1) + SMALLEST**0.5)]


class Fitted(keras.Layer):
    """A layer whose weights are solved for, not trained. Each is an attribute, by its name."""

    def __init__(self, shapes: dict[str, Sequence[int]], periods: Periods, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.periods = tuple(periods)
        for name, shape in shapes.items():
            setattr(self, name, self.add_weight(tuple(shape), "zeros", trainable=False, name=name))
        self.built = True

    @classmethod
    def of(cls, periods: Periods, **arrays: Any) -> Self:
        layer = cls({name: list(np.shape(array)) for name, array in arrays.items()}, list(periods))
        layer.set_weights([np.asarray(array, "float32") for array in arrays.values()])
        return layer

    def get_config(self) -> dict[str, Any]:
        shapes = {weight.name: list(weight.shape) for weight in self.weights}
        return {"name": self.name, "shapes": shapes, "periods": list(self.periods)}


def wrap(values: Tensor, periods: Periods, library: Any = ops) -> Tensor:
    """Bring the cyclic columns into [-period / 2, period / 2). `library` is `ops` or `np`."""
    if not any(periods):
        return values
    period = np.array([period or 0 for period in periods], "float32")
    wrapped = values - period * library.floor(values / np.where(period, period, 1) + 0.5)
    return library.maximum(wrapped, np.where(period, -period / 2, -np.inf))  # Despite rounding.


def extent(values: np.ndarray, periods: Periods) -> np.ndarray:
    """The range of each column: its period, or else the span of its values."""
    return np.array([p or span or 1 for p, span in zip(periods, np.ptp(values, 0), strict=True)])
