"""How far to trust a pose: a small network that has seen the aligner succeed and fail."""

from typing import Any, NamedTuple

import keras
from keras import ops

from keras_gae._internal.tensors import Tensor


class Signs(NamedTuple):
    """What is known of each of k poses. Lengths are in y's pixels."""

    support: Tensor  # This and the next three are of a `refining.Fit`.
    dissent: Tensor
    spread: Tensor
    misfit: Tensor
    lead: Tensor  # The share of its score by which it beats any other pose or shift.
    votes: Tensor  # The share of the search's matches that agree with it.
    detail: Tensor  # The support on the frames' own pixels.
    step: Tensor  # The size of the last step.
    deviation: Tensor  # The error that the fit's own information promises.
    pixel: Tensor  # That of the small views.
    moved: Tensor  # The distance from no movement, which what is fixed in the frame would show.


class Confidence(keras.Layer):
    """Signs to the log odds that a pose is within a pixel, and the logarithm of its mean error."""

    def __init__(self, units: int = 32, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        count = len(Signs._fields)
        # The least and the greatest logarithm of each sign in training. Beyond them it is clipped.
        self.range = self.add_weight((2, count), "zeros", trainable=False, name="range")
        self.hidden = keras.layers.Dense(units, "tanh", name="hidden", dtype="float32")
        self.opinion = keras.layers.Dense(2, name="opinion", dtype="float32")
        self.hidden.build((None, count))
        self.opinion.build((None, units))
        self.built = True

    @staticmethod
    def logarithms(signs: Tensor) -> Tensor:
        return ops.log(ops.relu(signs) + 0.03)

    def call(self, signs: Tensor) -> Tensor:
        low, high = self.range[0], self.range[1]
        scaled = ops.clip((self.logarithms(signs) - low) / (high - low + 1e-6), 0.0, 1.0)
        return self.opinion(self.hidden(4 * scaled - 2))
