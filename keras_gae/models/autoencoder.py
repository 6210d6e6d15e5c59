"""The gated autoencoder: its parts, its equations and its loss."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import algebra, backends, images, randomness
from keras_gae._internal.batching import Batched
from keras_gae._internal.checks import check_positive
from keras_gae._internal.schedules import as_ramp
from keras_gae._internal.steps import OneCall
from keras_gae._internal.symbolic import as_one_layer
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import GatedFactor, Mapping
from keras_gae.models import directions, encoders, inputs, partners
from keras_gae.models.gain import Gain
from keras_gae.models.inputs import Batch
from keras_gae.models.losses import PixelLoss
from keras_gae.models.options import Options
from keras_gae.models.recent import RecentPairs
from keras_gae.models.training import PairModel

X, Y = 0, 1  # The sides of a pair, and their banks of filters.


class Autoencoder(PairModel):
    """Two images → factors → their products → code. Code → gates on one's factors → the other.

    `encode`, `transform`, `analogy` and `reconstruction_error` take and give NumPy arrays of any
    length. `call`, `project` and `decode` work on tensors, inside a graph.

    Args:
        shapes: Of one x and of one y.
        factor: Makes the filter banks from `GatedFactor`'s keywords.
        product: Makes the layer that multiplies two images' factors, and in reverse gates one's.
        mappings: Length of the code.
        options: The recipe.
        code_factors: How many factors the code is read from, if not all.
        encoder: A network before the filters.
        decoder: A network after them.
        output_activation: What a compiled cross-entropy has put after the decoder.
    """

    def __init__(
        self,
        shapes: tuple[Any, Any],
        factor: Callable[..., GatedFactor],
        product: Callable[..., keras.Layer],
        mappings: int,
        options: Options,
        code_factors: int | None = None,
        encoder: Any = None,
        decoder: Any = None,
        output_activation: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        # In float32 whatever the global policy, unless told otherwise.
        super().__init__(dtype=dtype or "float32", autocast=False, **kwargs)
        self.shapes = self.image_shape, self.y_shape = shapes
        self.factor = factor(
            use_bias=options.use_bias,
            kernel_initializer=options.filter_initializer,
            kernel_regularizer=options.filter_regularizer,
            kernel_constraint=options.filter_constraint,
            dtype=self.dtype_policy,
            name="factor",
        )
        self.product = product(dtype=self.dtype_policy, name="product")
        self.factors, self.code_factors = self.factor.factors, code_factors or self.factor.factors
        products, gates = (
            self.product.compute_output_shape(2 * [(None, count)])[-1]
            for count in (self.code_factors, self.factors)
        )
        self.mapping = Mapping(
            mappings,
            options.activation,
            options.hidden_units,
            tied=options.tie_mapping,
            use_bias=options.use_bias,
            gates=gates,
            kernel_initializer=options.mapping_initializer,
            kernel_regularizer=options.mapping_regularizer,
            kernel_constraint=options.mapping_constraint,
            dtype=self.dtype_policy,
            name="mapping",
        )
        self.mappings, self.cir = self.mapping.mappings, None
        if options.cir is not None:
            own = {"dtype": self.dtype_policy.name, "name": "cir"}
            self.cir = type(options.cir).from_config(options.cir.get_config() | own)
            self.cir.built = True  # It reads the model's clock, and needs none of its own.
            size = max(self.cir.pool_size, self.cir.most_neighbours + 1)
            self.recent = RecentPairs(size, products, name="recent")
        self.options = dataclasses.replace(options, cir=self.cir)

        # Where x and y are of different kinds, the networks are x's alone.
        self._alike = self.image_shape == self.y_shape
        if options.vary_partners and not (self._alike and len(self.image_shape) > 1):
            raise ValueError(f"`vary_partners` is for images of one shape. Received: {shapes=}")
        self._networks = first, second = encoders.networks(
            encoder, decoder, self.image_shape, self.dtype_policy
        )
        self.encoder, self.decoder = first and first.layer, second and second.layer
        features = first.output_shape if first else self.image_shape
        self.factor.build([(None, *features), (None, *(features if self._alike else self.y_shape))])
        self.mapping.build((None, products))
        undoes_raw = self.factor.tied and not options.normalize and options.directions != "forward"
        self.gain = Gain(name="gain") if undoes_raw else None
        self.pixel_loss = PixelLoss(self.shapes, options, second, output_activation)
        self.built = True

    # The equations.

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        x, y, *_ = inputs  # Later frames are for the loss alone.
        images.check_counts(x=x, y=y)
        views = [self.normalize(x, X)[0], self.normalize(y, Y)[0]]
        fx, fy = self._factors(views, whole=(False, False), training=training)
        return ops.cast(self.mapping(self.product([fx, fy]), training=training), "float32")

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The loss of a batch. Outside training there is no masking, no partner and no CIR."""
        batch = x if isinstance(x, Batch) else inputs.unpack((x, y, sample_weight), self.shapes)
        return OneCall(self)(function=lambda: self._batch_loss(batch, training))

    def _batch_loss(self, batch: Batch, training: bool) -> Tensor:
        grouped = training and batch.groups is not None
        if grouped and self.options.vary_partners and not batch.warped:
            share = as_ramp(self.options.vary_partners)(self.clock.progress())
            batch = partners.varied(batch, share, self.clock.key(randomness.VARY))
        plan = directions.plan(self, batch, training)
        if training and self.gain is not None:
            self.gain.observe(batch.views[:2], batch.weights)
        pair = plan.turn([self._shaped(view, side) for side, view in enumerate(batch.views[:2])])
        views = [self._standardized(view, side)[0] for side, view in enumerate(pair)]
        targets = [self._target(view, side) for side, view in enumerate(pair)]

        factors = self._factors(views, plan.sources, training)
        products = plan.orient(self.product([self._read(f) for f in factors]))
        codes, pool = self._codes(products, batch, training)

        def errors_with(codes: Tensor) -> Tensor:
            gates = plan.orient(self.mapping(codes, reverse=True, training=training))
            return sum(
                self._errors(self._redraw(f, g, side, training), target, weights, side)
                for side, f, g, target, weights in plan.ways(factors, gates, targets, batch.weights)
            )

        own = others = codes
        if training and self.cir is not None:
            others = self.cir(
                codes, training=True, clock=self.clock, pool=pool, weights=batch.weights
            )
        errors = self._penalties(codes, products, batch) + self._sequence_errors(codes, batch)
        if grouped:
            rows = partners.partner_rows(batch)
            errors += self._partner_errors(codes, factors, rows, batch, plan)
            own, others = (partners.of_partners(z, rows) for z in (own, others))
        if training and self.cir is not None and self.cir.exact:
            weight, _ = self.cir.at(self.clock)
            errors += (1 - weight) * errors_with(own) + weight * errors_with(others)
        else:
            errors += errors_with(others)

        pairs = ops.sum(backends.gather_replicas(ops.ones_like(batch.weights)))
        added = sum(ops.cast(loss, "float32") for loss in self.losses)
        return errors / pairs + added / backends.replica_count()

    def normalize(self, x: Tensor, side: int = X) -> tuple[Tensor, Tensor, Tensor]:
        """Float images of the model's own shape and contrast, with the mean and scale taken off."""
        return self._standardized(self._shaped(x, side), side)

    def _standardized(self, x: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        return images.standardize(x) if self._normalizes(side) else (x, 0.0, 1.0)

    def _level(self, side: int) -> Tensor:
        has_gain = side == Y and self.gain is not None and not self.pixel_loss.bounded
        return self.gain.value() if has_gain else 1.0

    def _shaped(self, x: Tensor, side: int) -> Tensor:
        shape = self.shapes[side]
        images.check_shape(x.shape, shape, "images")
        sizes = (size or ops.shape(x)[axis] for axis, size in enumerate(shape, 1))
        return ops.reshape(ops.cast(x, "float32"), (-1, *sizes)) / self._level(side)

    def _normalizes(self, side: int) -> bool:
        # Beside another kind of data, a vector's level is not a contrast but what is to be learnt.
        return self.options.normalize and (self._alike or len(self.shapes[side]) > 1)

    def _target(self, x: Tensor, side: int) -> Tensor:
        return x if side in self.pixel_loss.bounded else self._standardized(x, side)[0]

    def _mask(self, x: Tensor, side: int) -> Tensor:
        if self.options.masking == 0:
            return x
        share, key = self.scheduled()["masking"], self.clock.key(randomness.MASK_X + side)
        kept = randomness.uniform(key, backends.row_numbers(x), ops.shape(x)[1:]) >= share
        return ops.where(kept, x * (1 / (1 - share)) if self.options.rescale_masked else x, 0.0)

    def _features(self, x: Tensor, side: int, training: bool = False) -> Tensor:
        encoder = self._networks[0] if self._alike or side == X else None
        return x if encoder is None else encoder(x, training)

    def _factors(self, views: list[Tensor], whole: Sequence[bool], training: bool) -> list[Tensor]:
        """Those of x and of y: all, where `whole`, and else those that the code is read from."""
        if training:
            views = [self._mask(view, side) for side, view in enumerate(views)]
        if self._alike and self.encoder is not None:  # In one call, as its statistics assume.
            views = ops.split(self._features(ops.concatenate(views), X, training), 2)
        else:
            views = [self._features(view, side, training) for side, view in enumerate(views)]
        few = None if self.code_factors == self.factors else self.code_factors // 2
        return [
            self.factor(view, bank=side, leading=None if whole[side] else few, training=training)
            for side, view in enumerate(views)
        ]

    def _read(self, factors: Tensor) -> Tensor:
        few = self.code_factors < self.factors
        return algebra.leading(factors, self.code_factors // 2) if few else factors

    def _codes(self, products: Tensor, batch: Batch, training: bool) -> tuple[Tensor, Any]:
        """The pairs' codes and, for CIR, those among which it searches, with their names."""
        overridden = type(self).call is not Autoencoder.call  # Then that says what a code is.
        if not (training and self.cir is not None):
            if overridden:
                return self(batch.views[:2], training=training), None
            return self.mapping(products, training=training), None
        *leading, width = ops.shape(products)  # Several leading axes, where the filters slide.
        places = ops.cast(ops.arange(math.prod(leading[1:])), "float32")
        names = batch.names[:, None] + ops.sign(batch.names)[:, None] * places
        names = backends.gather_replicas(ops.reshape(names, (-1,)))
        if overridden:
            codes = self(batch.views[:2], training=True)
            return codes, (backends.gather_replicas(ops.reshape(codes, (-1, self.mappings))), names)
        rows = ops.reshape(products, (-1, width))
        everyone, names = self.recent(backends.gather_replicas(rows), names)
        pool = self.mapping(everyone, training=True)
        return ops.reshape(backends.own_rows(pool, rows), (*leading, self.mappings)), (pool, names)

    def _redraw(self, factors: Tensor, gates: Tensor, side: int, training: bool = False) -> Tensor:
        """The image of `side`, from the factors of the other."""
        gated = self.product([factors, gates], reverse=True, inverse=side == X)
        features = self.factor(gated, reverse=True, bank=side, training=training)
        decoder = self._networks[1] if self._alike or side == X else None
        return ops.cast(features, "float32") if decoder is None else decoder(features, training)

    def _errors(self, output: Tensor, target: Tensor, weights: Tensor, side: int) -> Tensor:
        output = _cropped(output, target, self.image_shape)
        if side in self.pixel_loss.sides:
            self.compute_metrics(None, target, self.pixel_loss.predicted(output, side), weights)
        return ops.sum(weights * self.pixel_loss(target, output, side))

    def _partner_errors(
        self,
        codes: Tensor,
        factors: list[Tensor],
        rows: Tensor,
        batch: Batch,
        plan: directions.Plan,
    ) -> Tensor:
        """Pull partners' codes together, push rivals' away, and find y by the partner's gates."""
        options, read = self.options, [self._read(f) for f in factors]
        errors = options.partner_pull * partners.disagreement(codes, rows)
        if options.partner_push and batch.warped:
            errors += options.partner_push * partners.confusion_with_others(codes, rows, batch)
        elif options.partner_push:
            fx, fy = plan.turn(read)
            products = self.product([fx, partners.of_partners(fy, rows)])
            crossed = self.mapping(products, training=True)
            errors += options.partner_push * partners.confusion_with_crossed(codes, crossed, rows)
        if options.partner_match:
            gates = self.mapping(partners.of_partners(codes, rows), reverse=True, training=True)
            gated = self._read(self.product([factors[X], plan.orient(gates)], reverse=True))
            errors += options.partner_match * partners.mismatch(gated, read[X], read[Y], batch)
        has_partner = ops.not_equal(rows, backends.row_numbers(rows))
        return ops.sum(ops.where(has_partner, batch.weights * errors, 0.0))

    def _penalties(self, codes: Tensor, products: Tensor, batch: Batch) -> Tensor:
        return sum(
            keras.regularizers.get(regularizer)(
                ops.cast(values, "float32") * images.per_row(ops.sign(batch.weights), values)
            )
            for regularizer, values in [
                (self.options.code_regularizer, codes),
                (self.options.factor_regularizer, products),
            ]
            if regularizer is not None
        )

    def _sequence_errors(self, codes: Tensor, batch: Batch) -> Tensor:
        """The mean error of extrapolating the frames after y.

        With the pair's own code: another's is a little off, which would add up and teach blurring.
        """
        frame, *later = (self._target(self._shaped(view, Y), Y) for view in batch.views[1:])
        errors = 0.0
        for target in later:
            output = self._apply(frame, codes, Y)
            errors += ops.sum(batch.weights * self.pixel_loss(target, output, Y)) / len(later)
            frame = self.pixel_loss.activate(output, Y)
        return errors

    def _apply(self, x: Tensor, codes: Tensor, side: int) -> Tensor:
        """The image of `side` from that of the other, in its contrast, before any activation."""
        normalized, mean, scale = self.normalize(x, 1 - side)
        factors = self.factor(self._features(normalized, 1 - side), bank=1 - side)
        output = self._redraw(factors, self.mapping(codes, reverse=True), side)
        output = _cropped(output, normalized, self.image_shape)
        if side in self.pixel_loss.bounded:
            return output
        if not (self._alike and self.options.normalize):
            return output * self._level(side)
        if len(self.image_shape) == 1:
            return output * scale + mean
        x, axes = ops.cast(x, "float32"), images.pixel_axes(x)
        mean, scale, low, high = (
            images.per_row(z, output) for z in (mean, scale, ops.min(x, axes), ops.max(x, axes))
        )
        return ops.minimum(ops.maximum(output * scale + mean, low), high)

    def scheduled(self) -> dict[str, Tensor]:
        values = {"masking": as_ramp(self.options.masking)(self.clock.progress())}
        if self.cir is not None:
            values["cir_lambda"], values["cir_k"] = self.cir.at(self.clock)
        return values

    def begin_epoch(self) -> None:
        super().begin_epoch()
        if self.cir is not None:
            self.recent.clear()

    # On tensors.

    @as_one_layer
    def project(self, x: Tensor, bank: int = 0) -> Tensor:
        """The filters' responses as complex numbers: `(n, factors)`, real parts first.

        Bank 0 reads the first image of a pair, and bank 1 the second.
        """
        factors = self.factor(self._features(self.normalize(x, bank)[0], bank), bank=bank)
        return self._in_halves(ops.cast(factors, "float32"))

    @as_one_layer
    def decode(self, x: Tensor, codes: Tensor, inverse: bool = False) -> Tensor:
        """`transform` on tensors, in float32."""
        side = X if inverse else Y
        return self.pixel_loss.activate(self._apply(x, ops.cast(codes, "float32"), side), side)

    def symmetric_error(self, x: Tensor, y: Tensor, codes: Tensor) -> Tensor:
        """`reconstruction_error` on tensors."""
        views = [self.normalize(x, X)[0], self.normalize(y, Y)[0]]
        fx, fy = self._factors(views, whole=(True, True), training=False)
        gates, errors = self.mapping(codes, reverse=True), 0.0
        for side, factors, view in [(Y, fx, y), (X, fy, x)]:
            target = self._target(self._shaped(view, side), side)
            output = _cropped(self._redraw(factors, gates, side), target, self.image_shape)
            residual = self.pixel_loss.activate(output, side) - target
            errors += ops.mean(ops.square(residual), images.pixel_axes(target))
        return errors

    def _in_halves(self, factors: Tensor) -> Tensor:
        """Lay the last axis out as the first filter of each pair, then the second."""
        if self.factor.tied:
            return factors
        return ops.concatenate([factors[..., 0::2], factors[..., 1::2]], axis=-1)

    # On arrays.

    def compile(self, *args: Any, **kwargs: Any) -> None:
        super().compile(*args, **kwargs)
        # Anew, since a loss may change what the decoder's output means.
        self._encode = Batched(self, lambda x, y: self([x, y]))
        self._decode = Batched(self, self.decode)
        self._undo = Batched(self, functools.partial(self.decode, inverse=True))
        self._compare = Batched(self, self.symmetric_error)

    compile.__doc__ = PairModel.compile.__doc__

    def encode(self, x: Any, y: Any) -> np.ndarray:
        """The code of how each `x` was turned into its `y`: `(n, mappings)`."""
        return self._encode(*inputs.as_pairs(self.shapes, x, y))

    def transform(self, x: Any, codes: Any, inverse: bool = False) -> np.ndarray:
        """Apply a code to each image, or one code to all. `inverse=True` undoes it.

        The result has the shape and dtype of `x` and, if the model normalises, its range. Where x
        and y are of different kinds, it is float32 of the other kind, and an image is normalised.
        """
        (x,) = images.as_images(self.shapes[inverse], x=x)
        result = (self._undo if inverse else self._decode)(x, self._as_codes(codes, x))
        return images.cast_like(result, x) if self._alike else result

    def analogy(self, a: Any, b: Any, c: Any) -> np.ndarray:
        """`a` is to `b` as `c` is to the result. Give one pair for each `c`, or one for all."""
        return self.transform(c, self.encode(a, b))

    def extrapolate(self, x: Any, y: Any, steps: int) -> np.ndarray:
        """The frames that follow `x` and `y`, if what turned one into the other goes on.

        Returns:
            `(n, steps, *y.shape[1:])`, in the range and dtype of `y`.

        Example:
            >>> from keras_gae import zoo
            >>> x = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype="uint8")
            >>> model = zoo.load("mnist-rotation").autoencoder
            >>> model.extrapolate(x, np.rot90(x, axes=(1, 2)), steps=8).shape
            (3, 8, 28, 28)
        """
        check_positive(steps=steps)
        x, y = images.as_images(self.image_shape, x=x, y=y)
        codes, frame = self._encode(x, y), y
        frames = np.empty((len(y), steps, *y.shape[1:]), y.dtype)
        for step in range(steps):
            frame = self._decode(frame, codes)  # It stays float, so rounding does not add up.
            frames[:, step] = images.cast_like(frame, y)
        return frames

    def reconstruction_error(self, x: Any, y: Any, codes: Any = None) -> np.ndarray:
        """Each pair's mean squared error on normalised pixels, summed over both directions.

        It is decoded with its own code, or with `codes`.
        """
        x, y = inputs.as_pairs(self.shapes, x, y)
        return self._compare(
            x, y, self._encode(x, y) if codes is None else self._as_codes(codes, x)
        )

    def _as_codes(self, codes: Any, x: np.ndarray) -> np.ndarray:
        codes = np.atleast_2d(images.as_array(codes, "codes")).astype("float32")
        if codes.shape[1:] != (self.mappings,) or len(codes) not in (1, len(x)):
            raise ValueError(
                f"Give one code of length {self.mappings}, or the same number as there are "
                f"images ({len(x)}). Received: codes of shape {codes.shape}"
            )
        return np.broadcast_to(codes, (len(x), self.mappings))

    @property
    def filters(self) -> Any:
        """`(banks, factors, *image_shape)`. In a bank, filter i pairs with i + factors / 2.

        After an encoder they have the shape of its output. Banks of different shapes are a list.
        """
        banks = [
            ops.convert_to_numpy(self._in_halves(kernel.value)).T.reshape(self.factors, *shape)
            for kernel, shape in zip(self.factor.kernels, self.factor.shapes, strict=False)
        ]
        return np.stack(banks) if self._alike else banks

    def get_config(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("image_shape", "factors", "mappings")}
        unusual = {
            "encoder": self.encoder,
            "decoder": self.decoder,
            "output_activation": self.pixel_loss.activation,
            "dtype": None if self.dtype_policy.name == "float32" else self.dtype_policy.name,
        }
        parts = vars(self.options) | {k: v for k, v in unusual.items() if v is not None}
        return super().get_config() | own | keras.saving.serialize_keras_object(parts)


def as_shape(shape: Any, name: str) -> images.Shape:
    if not isinstance(shape, Collection) or not 1 <= len(shape) <= 3:
        raise ValueError(
            f"`{name}` must be (height, width), (height, width, channels) or (length,). "
            f"Received: {name}={shape!r}"
        )
    for size in shape:
        check_positive(**{name: size})
    return tuple(int(size) for size in shape)


def _cropped(output: Tensor, like: Tensor, shape: images.Shape) -> Tensor:
    """Sliding filters draw whole cells, which may reach beyond a frame."""
    return output[:, : ops.shape(like)[1], : ops.shape(like)[2]] if None in shape else output
