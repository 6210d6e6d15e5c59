from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends, randomness
from keras_gae._internal.checks import check_positive
from keras_gae._internal.images import per_row
from keras_gae._internal.schedules import Clock, Ramp, as_ramp
from keras_gae._internal.tensors import Tensor

RISING_WEIGHT = Ramp(0.0, 0.9, start=0.2, end=0.7)
NARROWING_K = Ramp(2, 1, start=0.2, end=0.7)
FAR = float("inf")
BLOCK = 16


@keras.saving.register_keras_serializable(package="keras_gae")
class CIR(keras.Layer):
    """Content-invariance regularisation: a layer that swaps codes for their neighbours'.

    In training, each row is replaced, with probability `weight`, by one of its `k` nearest other
    rows of the batch, and gradients flow into that row. Otherwise it is the identity. Put it
    between a code and a decoder that gets the content by another way: a code that says anything
    about the content then decodes badly. On average, `L = (1 − λ) L_own + λ L_neighbour`.

    It acts on the last axis. In a map or a sequence of codes, each position is a row, and looks
    among `pool_size` positions spread over the batch. Masked positions take no part.

    Args:
        weight: λ, in [0, 1]: a number, or a `Ramp`. Let it start near 0, while codes mean nothing.
        k: How many neighbours to draw from: a number, or a `Ramp`. They should share the pair's
            transformation, so the more transformations there are, the fewer neighbours.
        exact: Decode twice and weigh the two errors, as Eq. 10 does. Only as the `cir` of one of
            our autoencoders.
        pool_size: Our autoencoders search among at least this many pairs: they fill a smaller
            batch up with the latest pairs of the same epoch.
        pull: Our addition: this times λ times the distance between the two codes joins the loss.
            It removes content from a code even where the decoder would ignore it. Bound the codes
            first, say to length one, or they will simply shrink.
        steps: The training steps over which the ramps run. By default our autoencoders spread
            them over `fit`; in any other model they take 4,000.
        seed: Fixes the draws.

    Example:
        >>> codes = ops.array([[0.0], [1.0], [5.0]])
        >>> ops.convert_to_numpy(CIR(weight=1.0, k=1)(codes, training=True)).tolist()
        [[1.0], [0.0], [1.0]]

    Reference: Lattner & Grachten 2017, Eq. 6–10.
    """

    def __init__(
        self,
        weight: float | Ramp = RISING_WEIGHT,
        k: int | Ramp = NARROWING_K,
        exact: bool = False,
        pool_size: int = 250,
        pull: float = 0.0,
        steps: int | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        weights, ks = as_ramp(weight), as_ramp(k)
        if not (0 <= weights.initial <= 1 and 0 <= weights.final <= 1):
            raise ValueError(f"`weight` must lie in [0, 1]. Received: {weight=}")
        if min(ks.initial, ks.final) < 1:
            raise ValueError(f"`k` must be at least 1. Received: {k=}")
        if not pull >= 0:
            raise ValueError(f"`pull` must not be negative. Received: {pull=}")
        if steps is not None:
            check_positive(steps=steps)
        self.weight, self.k, self.exact, self.pool_size = weight, k, exact, pool_size
        self.pull, self.steps, self.seed = pull, steps, seed
        self.most_neighbours = round(max(ks.initial, ks.final))
        self.supports_masking = True

    def build(self, codes_shape: Any) -> None:
        if self.exact:
            raise ValueError(
                "`exact=True` decodes twice, which a layer cannot: it is for the `cir` of a gated "
                "autoencoder. Without it the loss is the same on average."
            )
        if len(codes_shape) < 2:
            raise ValueError(f"Codes must be (n, ..., length). Received: shape={codes_shape}")
        self.clock = Clock(self.steps, self.seed, name="clock")

    def call(
        self,
        codes: Tensor,
        training: bool = False,
        mask: Tensor | None = None,
        clock: Clock | None = None,
        pool: tuple[Tensor, Tensor] | None = None,
        weights: Tensor | None = None,
    ) -> Tensor:
        """Our autoencoders bring their `clock`, a `pool` to search and the pairs' `weights`.

        A pool is the codes of the whole batch, then perhaps others, and a name for each. Rows of
        one name are copies, and no neighbours. A row of name 0 takes no part.
        """
        if not training:
            return codes
        now = self.clock if clock is None else clock
        weight, k = self.at(now)
        own = ops.reshape(codes, (-1, codes.shape[-1]))
        rows = backends.row_numbers(own)
        if pool is None:
            everyone = backends.gather_replicas(own)
            names = ops.arange(ops.shape(everyone)[0], dtype="int32") + 1
            if mask is not None:
                names *= backends.gather_replicas(ops.cast(ops.reshape(mask, (-1,)), "int32"))
            pool = everyone, names
        own_names = backends.own_rows(pool[1], own)
        if len(codes.shape) > 2:
            pool = self._spread(*pool, now.key(randomness.CANDIDATES))
        draws = randomness.uniform(now.key(randomness.NEIGHBOUR), rows)
        other = self._neighbours(own, own_names, *pool, k, draws)

        if self.pull:
            squares = ops.sum(ops.square(ops.cast(own - other, "float32")), axis=-1)
            gaps = ops.reshape(ops.sqrt(squares + 1e-8), ops.shape(codes)[:-1])
            gaps = gaps if weights is None else gaps * per_row(weights, gaps)
            self.add_loss(backends.shared_loss(self.pull * weight * ops.mean(gaps)))
        if not self.exact:
            swapped = randomness.uniform(now.key(randomness.SWAP), rows) < weight
            other = ops.where(swapped[:, None], other, own)
        if clock is None:
            now.step.assign_add(1)
        return ops.reshape(other, ops.shape(codes))

    def at(self, clock: Clock) -> tuple[Tensor, Tensor]:
        """λ and k at this point of training."""
        progress = clock.progress(self.steps)
        return as_ramp(self.weight)(progress), ops.round(as_ramp(self.k)(progress))

    def _neighbours(
        self, own: Tensor, own_names: Tensor, pool: Tensor, names: Tensor, k: Tensor, draws: Tensor
    ) -> Tensor:
        """For each of `own`, one of its k nearest in the pool; itself, if there is none."""
        queries, keys = (ops.stop_gradient(ops.cast(z, "float32")) for z in (own, pool))
        middle = ops.mean(keys, axis=0)  # Small numbers lose less in the product.
        # Nameless rows fill the pool up to whole blocks, and to k of those even in a tiny batch.
        count, most = ops.shape(keys)[0], self.most_neighbours
        block = BLOCK if most <= BLOCK // 2 else 1
        missing = -backends.minimum(-count // block, -most) * block - count
        keys, names = ops.pad(keys - middle, [(0, missing), (0, 0)]), ops.pad(names, [(0, missing)])
        # Minus half the squared distance, but for a constant in each row.
        closeness = ops.matmul(queries - middle, ops.transpose(keys))
        closeness -= ops.where(names > 0, ops.sum(ops.square(keys), axis=1) / 2, FAR)
        closeness = ops.where(ops.equal(own_names[:, None], names), -FAR, closeness)
        best, nearest = _top_k_by_blocks(closeness, most, block)
        usable = ops.logical_and(best > -FAR, own_names[:, None] > 0)
        found = ops.sum(ops.cast(usable, "float32"), axis=1, keepdims=True)
        rank = ops.cast(draws[:, None] * ops.minimum(k, found), "int32")
        chosen = ops.where(found > 0, ops.take_along_axis(nearest, rank, axis=1), 0)
        return ops.where(found > 0, ops.take(pool, chosen[:, 0], axis=0), own)

    def _spread(self, codes: Tensor, names: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        """One row from each of `pool_size` stretches, so that the search takes linear time."""
        count, places = ops.shape(codes)[0], ops.arange(self.pool_size, dtype="int32")
        stretch = (count - 1) // self.pool_size + 1
        offsets = randomness.uniform(key, places) * ops.cast(stretch, "float32")
        rows = places * stretch + ops.cast(offsets, "int32")
        codes, names = (ops.take(z, ops.minimum(rows, count - 1), axis=0) for z in (codes, names))
        return codes, names * ops.cast(rows < count, names.dtype)

    def compute_output_shape(self, codes_shape: Any) -> Any:
        return codes_shape

    def get_config(self) -> dict[str, Any]:
        names = ("weight", "k", "exact", "pool_size", "pull", "steps", "seed")
        own = keras.saving.serialize_keras_object({name: getattr(self, name) for name in names})
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> CIR:
        return cls(**keras.saving.deserialize_keras_object(config))


def _top_k_by_blocks(scores: Tensor, k: int, block: int) -> tuple[Tensor, Tensor]:
    """`ops.top_k`, slow on a CPU, in two short rounds: the k best lie in the k best blocks."""
    count, width = ops.shape(scores)
    blocks = ops.reshape(scores, (count, block, width // block))
    _, best = ops.top_k(ops.max(blocks, axis=1), k)
    finalists = ops.take_along_axis(blocks, best[:, None], axis=2)
    values, places = ops.top_k(ops.reshape(finalists, (count, block * k)), k)
    return values, places // k * (width // block) + ops.take_along_axis(best, places % k, axis=1)
