"""How much stronger y is than x, in data that is not normalised."""

from typing import Any

import keras
from keras import ops

from keras_gae._internal.images import per_row
from keras_gae._internal.tensors import Tensor


class Gain(keras.Layer):
    """The root of the ratio of y's power to x's, over all training so far.

    Tied filters undo a transformation by its transpose, which would repeat a gain and not undo it.
    So the model takes the gain off y, and learns what is left.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.powers = self.add_weight((2,), "zeros", trainable=False, aggregation="sum")
        self.built = True

    def observe(self, pair: list[Tensor], weights: Tensor) -> None:
        self.powers.assign_add(ops.stack([ops.mean(per_row(weights, z) * z * z) for z in pair]))

    def value(self) -> Tensor:
        x, y = self.powers[0], self.powers[1]
        return ops.where(ops.minimum(x, y) > 0, ops.sqrt(y / x), 1.0)

    def load_own_variables(self, store: Any) -> None:
        if store.keys():  # Formats 1 and 2 have none, and so a gain of 1.
            super().load_own_variables(store)
