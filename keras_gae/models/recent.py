"""The latest pairs of an epoch, among which a small batch finds its neighbours."""

from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.tensors import Tensor


class RecentPairs(keras.Layer):
    """Fills the products of a batch, and their names, up to `size` rows.

    It keeps products, not codes, so that the mapping encodes them afresh and learns from them.
    It is emptied each epoch, so there is nothing to save.
    """

    def __init__(self, size: int, width: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.size = size
        # The last column holds each pair's name, or 0.
        self.rows = self.add_weight(
            (size, width + 1), "zeros", trainable=False, aggregation="only_first_replica"
        )
        self.built = True

    def call(self, products: Tensor, names: Tensor) -> tuple[Tensor, Tensor]:
        recent = self.rows[: self.size - backends.minimum(ops.shape(products)[0], self.size)]
        products = ops.concatenate([products, recent[:, :-1]])
        names = ops.concatenate([names, recent[:, -1]])
        self.rows.assign(ops.concatenate([products, names[:, None]], axis=1)[: self.size])
        return products, names

    def clear(self) -> None:
        self.rows.assign(ops.zeros(self.rows.shape))

    def save_own_variables(self, store: Any) -> None:
        pass

    def load_own_variables(self, store: Any) -> None:
        pass
