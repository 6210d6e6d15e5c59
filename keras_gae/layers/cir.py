"""Content-invariance regularisation: decoding a pair with the code of a similar pair."""

import dataclasses
from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends, randomness
from keras_gae._internal.schedules import Ramp, as_ramp
from keras_gae._internal.tensors import Tensor

RISING_WEIGHT = Ramp(0.0, 0.9, start=0.2, end=0.7)
NARROWING_K = Ramp(2, 1, start=0.2, end=0.7)


@keras.saving.register_keras_serializable(package="keras_gae")
@dataclasses.dataclass(frozen=True)
class CIR:
    """Content-invariance regularisation (Lattner & Grachten 2017, Eq. 6–10).

    Each pair is also decoded with the code of one of its `k` nearest neighbours, so a code that
    says anything about the content decodes badly: `L = (1 − λ) L_own + λ L_neighbour`.

    Args:
        weight: λ, in [0, 1]: a number, or a `Ramp`. Let it start near 0, while codes mean nothing.
        k: How many neighbours to draw from: a number, or a `Ramp`. They should share the pair's
            transformation, so the more transformations there are, the fewer neighbours.
        exact: Decode twice and weigh the two errors, as Eq. 10 does. The default decodes once,
            with the neighbour's code with probability λ, which is the same in expectation.
        pool_size: Search among at least this many pairs. A smaller batch is filled up with the
            latest pairs of the same epoch.
        pull: Our addition: this times λ times the distance between the two codes joins the loss.
            It removes content from a code even where the decoder would ignore it.

    Example:
        >>> from keras_gae import Ramp
        >>> cir = CIR(weight=Ramp(0, 1, stairs=4), k=Ramp(1, 10), exact=True)
    """

    weight: float | Ramp = RISING_WEIGHT
    k: int | Ramp = NARROWING_K
    exact: bool = False
    pool_size: int = 250
    pull: float = 0.0

    def __post_init__(self) -> None:
        weight, k = as_ramp(self.weight), as_ramp(self.k)
        if not (0 <= weight.initial <= 1 and 0 <= weight.final <= 1):
            raise ValueError(f"`weight` must lie in [0, 1]. Received: weight={self.weight}")
        if min(k.initial, k.final) < 1:
            raise ValueError(f"`k` must be at least 1. Received: k={self.k}")
        if not self.pull >= 0:
            raise ValueError(f"`pull` must not be negative. Received: pull={self.pull}")

    @property
    def most_neighbours(self) -> int:
        k = as_ramp(self.k)
        return round(max(k.initial, k.final))

    def at(self, progress: Tensor) -> tuple[Tensor, Tensor]:
        """λ and k at this share of training."""
        return as_ramp(self.weight)(progress), ops.round(as_ramp(self.k)(progress))

    def neighbours(
        self, codes: Tensor, names: Tensor, rows: Tensor, k: Tensor, key: Tensor, among: Any = None
    ) -> Tensor:
        """Draw one of the `k` nearest other `codes` for each of `rows`, and give its row.

        Rows of equal `names` are copies, and no neighbours. Name 0 is nobody's neighbour. A row
        with no neighbour gets itself. `among` limits the search to those rows.
        """
        codes = ops.stop_gradient(codes)
        codes = codes - ops.mean(codes, axis=0)  # Small numbers lose less in the product.
        queries, own_names = ops.take(codes, rows, axis=0), ops.take(names, rows, axis=0)
        if among is None:
            among = ops.arange(ops.shape(codes)[0], dtype="int32")
        else:
            codes, names = ops.take(codes, among, axis=0), ops.take(names, among, axis=0)
        # Minus half the squared distance, but for a constant in each row.
        offsets = ops.where(names > 0, ops.sum(ops.square(codes), axis=1) / 2, float("inf"))
        closeness = ops.matmul(queries, ops.transpose(codes))
        others = ops.not_equal(own_names[:, None], names)
        closeness = ops.where(others, closeness, -float("inf")) - offsets
        best, nearest = ops.top_k(closeness, self.most_neighbours)
        found = ops.sum(ops.cast(best > -float("inf"), "float32"), axis=1)
        rank = ops.cast(randomness.uniform(key, rows) * ops.minimum(k, found), "int32")
        chosen = ops.take_along_axis(nearest, rank[:, None], axis=1)[:, 0]
        return ops.where(found > 0, ops.take(among, chosen, axis=0), rows)

    def get_config(self) -> dict[str, Any]:
        return keras.saving.serialize_keras_object(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "CIR":
        return cls(**keras.saving.deserialize_keras_object(config))


def name_pairs(x: Tensor, y: Tensor) -> Tensor:
    """A whole number from 1 for each pair of normalised images, the same whenever it recurs."""
    total = 0
    for stream, view in enumerate((x, y)):
        levels = ops.cast(ops.reshape(view, (ops.shape(view)[0], -1)) * 64, "int32")
        pixels = ops.arange(ops.shape(levels)[1], dtype="int32")
        total += ops.sum(levels * ops.cast(randomness.fold(stream, pixels), "int32"), axis=1)
    return ops.cast(ops.bitwise_and(total, 2**23 - 1) + 1, "float32")  # Exact in float32.


class RecentPairs(keras.Layer):
    """The factors of the latest pairs, which fill a small batch up to `size` candidates.

    It keeps factors, not codes, so that the mapping encodes them afresh and learns from them.
    It is emptied each epoch, so there is nothing to save.
    """

    def __init__(self, size: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.size = size
        # The last column holds each pair's name, or 0.
        self.rows = self.add_weight(
            (size, width + 1), "zeros", trainable=False, aggregation="only_first_replica"
        )
        self.built = True

    def call(self, factors: Tensor, names: Tensor) -> tuple[Tensor, Tensor]:
        recent = self.rows[: self.size - backends.minimum(ops.shape(factors)[0], self.size)]
        factors = ops.concatenate([factors, recent[:, :-1]])
        names = ops.concatenate([names, recent[:, -1]])
        self.rows.assign(ops.concatenate([factors, names[:, None]], axis=1)[: self.size])
        return factors, names

    def clear(self) -> None:
        self.rows.assign(ops.zeros(self.rows.shape))

    def save_own_variables(self, store: Any) -> None:
        pass

    def load_own_variables(self, store: Any) -> None:
        pass
