"""The papers' penalties and constraints on filters, which Keras does not have."""

from typing import Any

import keras
from keras import ops

from keras_gae._internal.tensors import Tensor


def _norms(filters: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(filters), axis=0) + 1e-12)


@keras.saving.register_keras_serializable(package="keras_gae")
class FilterPenalty(keras.regularizers.Regularizer):
    """Lattner & Grachten's cost on a `(pixels, factors)` bank, summed over its filters.

    Args:
        norm: Weight of the squared distance of a filter's norm from the average norm.
        mean: Weight of a filter's squared mean.
        l2: Weight of its squared norm (weight decay).

    Example:
        >>> float(FilterPenalty(norm=1.0)(ops.array([[1.0, 3.0], [0.0, 0.0]])))
        2.0
    """

    def __init__(self, norm: float = 0.0, mean: float = 0.0, l2: float = 0.0) -> None:
        self.norm, self.mean, self.l2 = norm, mean, l2

    def __call__(self, filters: Tensor) -> Tensor:
        norms = _norms(filters)
        return ops.sum(
            self.norm * ops.square(norms - ops.mean(norms))
            + self.mean * ops.square(ops.mean(filters, axis=0))
            + self.l2 * ops.square(norms)
        )

    def get_config(self) -> dict[str, Any]:
        return {"norm": self.norm, "mean": self.mean, "l2": self.l2}


@keras.saving.register_keras_serializable(package="keras_gae")
class CommonNorm(keras.constraints.Constraint):
    """Centre each filter of a `(pixels, factors)` bank and rescale it to the average norm."""

    def __call__(self, filters: Tensor) -> Tensor:
        centred = filters - ops.mean(filters, axis=0)
        norms = _norms(centred)
        return centred * (ops.mean(norms) / norms)
