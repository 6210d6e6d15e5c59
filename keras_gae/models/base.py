"""The objective of a gated autoencoder: masking, reconstruction error, CIR and penalties."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends, images, randomness
from keras_gae._internal.schedules import as_ramp
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.cir import CIR, RecentPairs, name_pairs
from keras_gae.models.network import GatedNetwork
from keras_gae.models.trainer import PairTrainer

MASK_X, MASK_Y, NEIGHBOUR, SWAP = range(4)  # Each use of random numbers has a stream of its own.
ALL = slice(None)


class Batch(NamedTuple):
    """What a step has made of its pairs. Each list holds x's tensor, then y's."""

    inputs: list[Tensor]  # Normalised and masked.
    factors: list[Tensor]  # Those of the inputs from which the code is read.
    targets: list[Tensor]  # Normalised.
    weights: Tensor
    training: bool


class GatedModel(GatedNetwork, PairTrainer):
    """A gated autoencoder that trains. It arrives built and compiled.

    A subclass says how it relates and gates factors, and how many `products` the mapping reads
    and `gates` it gives back.
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        factors: int,
        mappings: int,
        products: int,
        gates: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, factors, mappings, gates, **kwargs)
        self._pixel_weights = self._weigh_pixels(self.options.loss_mask)
        self.factor.build((None, *self.image_shape))
        self.mapping.build((None, products))
        if cir := self.options.cir:
            size = max(cir.pool_size, cir.most_neighbours + 1)
            self.recent = RecentPairs(size, products, dtype=self.dtype, name="recent")
        self.built = True

    def _weigh_pixels(self, mask: Any) -> Any:
        share = 1 / math.prod(self.image_shape) if self.options.pixel_reduction == "mean" else 1.0
        if mask is None:
            return share
        mask = images.as_array(mask, "loss_mask").astype("float32")
        if mask.shape not in (self.image_shape, self.image_shape[:2]) or mask.min() < 0:
            raise ValueError(
                f"`loss_mask` must have the shape {self.image_shape} and no negative weight. "
                f"Received: shape={mask.shape}, least weight={mask.min()}"
            )
        return share * np.expand_dims(mask, tuple(range(mask.ndim, len(self.image_shape))))

    def _scheduled(self) -> dict[str, Tensor]:
        values = {"masking": as_ramp(self.options.masking)(self.clock.progress)}
        if self.options.cir:
            values["cir_lambda"], values["cir_k"] = self.options.cir.at(self.clock.progress)
        return values

    def _begin_epoch(self) -> None:
        if self.options.cir:
            self.recent.clear()

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The loss of the pairs `x = (x, y)`. Outside training there is no masking and no CIR.

        Where later frames follow y, the mean error of extrapolating them is added.

        `y_pred` holds the codes of unmasked images, which training has no use for; a compiled step
        does not compute them.
        """
        # As one array, which XLA computes once; it would render each view anew for each use.
        targets = ops.split(self.normalize(ops.concatenate(list(x)))[0], len(x))
        rows = backends.row_numbers(targets[0])
        weights = ops.ones_like(rows, "float32") if sample_weight is None else sample_weight
        inputs = targets[:2]
        if training:
            inputs = [self._mask(targets[0], rows, MASK_X), self._mask(targets[1], rows, MASK_Y)]
        factors = self._read(inputs, training)
        products = self._relate(*factors)
        batch = Batch(inputs, factors, targets, weights, training)
        if training and self.options.cir:
            codes, errors = self._crossed_errors(self.options.cir, products, batch)
        else:
            codes = self.mapping(products, training=training)
            errors = self._pair_errors(codes, batch)
        # With its own code: a neighbour's is a little off, which would add up and teach it to blur.
        frame, later = targets[1], targets[2:]
        for target in later:
            frame = self.decode(frame, codes)
            errors += self._sum_of_squares(frame - target, weights) / len(later)

        penalties = [
            keras.regularizers.get(regularizer)(values * images.per_row(ops.sign(weights), values))
            for regularizer, values in [
                (self.options.code_regularizer, codes),
                (self.options.factor_regularizer, products),
            ]
            if regularizer is not None
        ]
        pairs = ops.sum(backends.gather_replicas(ops.ones_like(weights)))
        return (errors + sum(penalties)) / pairs + sum(self.losses) / backends.replica_count()

    def _mask(self, x: Tensor, rows: Tensor, stream: int) -> Tensor:
        if self.options.masking == 0:
            return x
        share = self._scheduled()["masking"]
        kept = randomness.uniform(self.clock.key(stream), rows, tuple(x.shape[1:])) >= share
        return ops.where(kept, x * (1 / (1 - share)) if self.options.rescale_masked else x, 0.0)

    def _candidates(self, codes: Tensor) -> Tensor | None:
        """The rows among which CIR looks for neighbours, if not all of them."""
        return None

    def _crossed_errors(self, cir: CIR, products: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The pairs' own codes, and the batch's summed loss under CIR."""
        names = name_pairs(*batch.targets[:2]) * ops.sign(batch.weights)
        *leading, width = ops.shape(products)  # Several leading axes, where the filters slide.
        places = ops.cast(ops.arange(math.prod(leading[1:])), "float32")
        names = ops.reshape(names[:, None] + ops.sign(names)[:, None] * places, (-1,))
        products = ops.reshape(products, (-1, width))
        rows = backends.row_numbers(products)
        products, names = self.recent(*map(backends.gather_replicas, (products, names)))
        codes = self.mapping(products, training=True)
        weight, k = cir.at(self.clock.progress)
        key, among = self.clock.key(NEIGHBOUR), self._candidates(codes)
        neighbours = cir.neighbours(codes, names, rows, k, key, among)
        own, other = (
            ops.reshape(ops.take(codes, chosen, axis=0), (*leading, self.mappings))
            for chosen in (rows, neighbours)
        )
        if cir.exact:
            errors = (1 - weight) * self._pair_errors(own, batch)
            errors += weight * self._pair_errors(other, batch)
        else:
            swapped = randomness.uniform(self.clock.key(SWAP), rows) < weight
            swapped = ops.reshape(swapped, (*leading, 1))
            errors = self._pair_errors(ops.where(swapped, other, own), batch)
        if cir.pull:
            gaps = ops.sqrt(ops.sum(ops.square(own - other), axis=-1, keepdims=True) + 1e-8)
            gaps = ops.mean(gaps, images.pixel_axes(gaps))
            errors += cir.pull * weight * ops.sum(batch.weights * gaps)
        return own, errors

    def _pair_errors(self, codes: Tensor, batch: Batch) -> Tensor:
        """The weighted sum of the batch's squared errors."""
        gates = self.mapping(codes, reverse=True, training=batch.training)
        if self.options.directions == "alternate" and batch.training:
            return self._alternate(gates, batch)
        ways = [False] if self.options.directions == "forward" else [False, True]
        return sum(self._one_way(gates, batch, inverse) for inverse in ways)

    def _alternate(self, gates: Tensor, batch: Batch) -> Tensor:
        """Twice the error of y in the even pairs and of x in the odd ones."""
        pairs, first = (
            ops.shape(backends.gather_replicas(batch.weights))[0],
            backends.first_row(gates),
        )
        odd = backends.minimum(pairs - 1, 1)  # A lone pair goes both ways.
        forward = self._one_way(gates, batch, False, slice(first % 2, None, 2))
        backward = self._one_way(gates, batch, True, slice((first + odd) % 2, None, 2))
        return (forward + backward) * ops.cast(1 + odd, "float32")

    def _one_way(self, gates: Tensor, batch: Batch, inverse: bool, rows: slice = ALL) -> Tensor:
        view, read = batch.inputs[inverse][rows], batch.factors[inverse][rows]
        factors = self._widen(view, read, batch.training)
        image = self._reconstruct(factors, gates[rows], inverse, batch.training)
        return self._sum_of_squares(image - batch.targets[not inverse][rows], batch.weights[rows])

    def _sum_of_squares(self, residual: Tensor, weights: Tensor) -> Tensor:
        weighted = self._pixel_weights * images.per_row(weights, residual)
        return ops.sum(weighted * ops.square(residual))
