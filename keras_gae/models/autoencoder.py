"""The gated autoencoder: its parts and its equations."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import algebra, backends, images, randomness
from keras_gae._internal.checks import check_positive
from keras_gae._internal.inference import Batched
from keras_gae._internal.schedules import as_ramp
from keras_gae._internal.steps import OneCall
from keras_gae._internal.symbolic import as_one_layer
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import GatedFactor, Mapping
from keras_gae.models import encoders, inputs, objective
from keras_gae.models.contrast import Contrast, Gain
from keras_gae.models.inputs import Batch, Shapes, X, Y
from keras_gae.models.losses import PixelLoss
from keras_gae.models.options import Options
from keras_gae.models.recent import RecentPairs
from keras_gae.models.training import PairModel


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
        self.shapes = self.image_shape, self.y_shape = Shapes(*shapes)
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
        alike = self.shapes.alike
        if options.vary_partners and not (alike and len(self.image_shape) > 1):
            raise ValueError(f"`vary_partners` is for images of one shape. Received: {shapes=}")
        self._networks = first, second = encoders.networks(
            encoder, decoder, self.image_shape, self.dtype_policy
        )
        self.encoder, self.decoder = first and first.layer, second and second.layer
        features = first.output_shape if first else self.image_shape
        self.factor.build([(None, *features), (None, *(features if alike else self.y_shape))])
        self.mapping.build((None, products))
        undoes_raw = self.factor.tied and not options.normalize and options.directions != "forward"
        self.gain = Gain(name="gain") if undoes_raw else None
        self.pixel_loss = PixelLoss(self.shapes, options, second, output_activation)
        self.contrast = Contrast(self.shapes, options.normalize, self.gain, self.pixel_loss)
        self.built = True

    # The equations.

    def call(self, inputs: Sequence[Tensor], training: bool = False) -> Tensor:
        x, y, *_ = inputs  # Later frames are for the loss alone.
        images.check_counts(x=x, y=y)
        views = [self.normalize(x, X), self.normalize(y, Y)]
        factors = self.respond(views, whole=(False, False), training=training)
        return ops.cast(self.mapping(self.relate(*factors), training=training), "float32")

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
        return OneCall(self)(function=lambda: objective.with_added_losses(self, batch, training))

    @property
    def overrides_call(self) -> bool:
        return type(self).call is not Autoencoder.call

    def normalize(self, x: Tensor, side: int = X) -> Tensor:
        """Float images of the model's own shape and contrast."""
        return self.contrast.standardized(self.contrast.levelled(x, side), side)[0]

    def respond(self, views: list[Tensor], whole: Sequence[bool], training: bool) -> list[Tensor]:
        """The factors of x and of y: all, where `whole`, and else those that make the code."""
        if training:
            views = [self._mask(view, side) for side, view in enumerate(views)]
        if self.shapes.alike and self.encoder is not None:  # In one call, as its statistics assume.
            views = ops.split(self._features(ops.concatenate(views), X, training), 2)
        else:
            views = [self._features(view, side, training) for side, view in enumerate(views)]
        few = None if self.code_factors == self.factors else self.code_factors // 2
        return [
            self.factor(view, bank=side, leading=None if whole[side] else few, training=training)
            for side, view in enumerate(views)
        ]

    def _mask(self, x: Tensor, side: int) -> Tensor:
        if self.options.masking == 0:
            return x
        share, key = self.scheduled()["masking"], self.clock.key(randomness.MASK_X + side)
        kept = randomness.uniform(key, backends.row_numbers(x), ops.shape(x)[1:]) >= share
        return ops.where(kept, x * (1 / (1 - share)) if self.options.rescale_masked else x, 0.0)

    def _features(self, x: Tensor, side: int, training: bool = False) -> Tensor:
        encoder = self._networks[0] if self.shapes.alike or side == X else None
        return x if encoder is None else encoder(x, training)

    def read(self, factors: Tensor) -> Tensor:
        """Those of the factors that make the code."""
        few = self.code_factors < self.factors
        return algebra.leading(factors, self.code_factors // 2) if few else factors

    def relate(self, fx: Tensor, fy: Tensor) -> Tensor:
        """The products from which the mapping reads the code."""
        return self.product([self.read(fx), self.read(fy)])

    def redraw(
        self, factors: Tensor, gates: Tensor, side: int, like: Tensor, training: bool = False
    ) -> Tensor:
        """The image of `side` from the factors of the other. A frame gets the size of `like`."""
        gated = self.product([factors, gates], reverse=True, inverse=side == X)
        image = self.factor(gated, reverse=True, bank=side, training=training)
        if (decoder := self._networks[1]) and (self.shapes.alike or side == X):
            return decoder(image, training)
        if None in self.image_shape:  # Sliding filters draw whole cells.
            image = image[:, : ops.shape(like)[1], : ops.shape(like)[2]]
        return ops.cast(image, "float32")

    def apply_code(self, x: Tensor, codes: Tensor, side: int) -> Tensor:
        """The image of `side` from that of the other, in its contrast, before any activation."""
        source = 1 - side
        view, mean, scale = self.contrast.standardized(self.contrast.levelled(x, source), source)
        factors = self.factor(self._features(view, source), bank=source)
        output = self.redraw(factors, self.mapping(codes, reverse=True), side, like=view)
        return self.contrast.restored(output, side, x, mean, scale)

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
        factors = self.factor(self._features(self.normalize(x, bank), bank), bank=bank)
        return self._in_halves(ops.cast(factors, "float32"))

    @as_one_layer
    def decode(self, x: Tensor, codes: Tensor, inverse: bool = False) -> Tensor:
        """`transform` on tensors, in float32."""
        side = X if inverse else Y
        return self.pixel_loss.activate(self.apply_code(x, ops.cast(codes, "float32"), side), side)

    def symmetric_error(self, x: Tensor, y: Tensor, codes: Tensor) -> Tensor:
        """`reconstruction_error` on tensors."""
        views = [self.normalize(x, X), self.normalize(y, Y)]
        fx, fy = self.respond(views, whole=(True, True), training=False)
        gates, errors = self.mapping(codes, reverse=True), 0.0
        for side, factors, view in [(Y, fx, y), (X, fy, x)]:
            target = self.contrast.target(self.contrast.levelled(view, side), side)
            output = self.redraw(factors, gates, side, like=target)
            residual = self.pixel_loss.activate(output, side) - target
            errors += ops.mean(ops.square(residual), images.pixel_axes(target))
        return errors

    def _in_halves(self, factors: Tensor) -> Tensor:
        """Lay the last axis out as the first filter of each pair, then the second."""
        if self.factor.tied:
            return factors
        return ops.concatenate([factors[..., 0::2], factors[..., 1::2]], axis=-1)

    # On arrays.

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`. XLA is on unless turned off.

        `loss` and `metrics` compare each image with its reconstruction. They and the optimizer
        stay as they were unless given: at first the squared error, none, and the recipe's.
        """
        if loss is not None:
            self.pixel_loss.use(loss)
        super().compile(optimizer, **kwargs)
        # Anew, since a loss may change what the decoder's output means.
        self._encode = Batched(self, lambda x, y: self([x, y]))
        self._decode = Batched(self, functools.partial(self._drawn, inverse=False))
        self._undo = Batched(self, functools.partial(self._drawn, inverse=True))
        self._compare = Batched(self, self.symmetric_error)

    def get_compile_config(self) -> dict[str, Any]:
        loss = keras.saving.serialize_keras_object(self.pixel_loss.compiled)
        return super().get_compile_config() | {"loss": loss}

    @property
    def _bounded(self) -> tuple[int, ...]:
        return self.pixel_loss.bounded

    def _prepare(self, *args: Any, **kwargs: Any) -> inputs.Fed:
        fed = super()._prepare(*args, **kwargs)
        self.pixel_loss.check(fed)
        return fed

    def _drawn(self, x: Tensor, codes: Tensor, inverse: bool) -> Tensor:
        """Bytes come back as bytes, so that no float copy of them all is ever held."""
        image = self.decode(x, codes, inverse)
        return images.rounded_like(image, x) if self.shapes.alike else image

    def encode(self, x: Any, y: Any) -> np.ndarray:
        """The code of how each `x` was turned into its `y`: `(n, mappings)`."""
        return self._encode(*inputs.as_arrays(self.shapes, x, y))

    def transform(self, x: Any, codes: Any, inverse: bool = False) -> np.ndarray:
        """Apply a code to each image, or one code to all. `inverse=True` undoes it.

        The result has the shape and dtype of `x` and, if the model normalises, its range. Where x
        and y are of different kinds, it is float32 of the other kind, and an image is normalised.
        """
        (x,) = images.as_images(self.shapes[inverse], x=x)
        result = (self._undo if inverse else self._decode)(x, self._as_codes(codes, x))
        return images.cast_like(result, x) if self.shapes.alike else result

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
        codes, frame = self._encode(x, y), y.astype("float32")
        frames = np.empty((len(y), steps, *y.shape[1:]), y.dtype)
        for step in range(steps):
            frame = self._decode(frame, codes)  # It stays float, so rounding does not add up.
            frames[:, step] = images.cast_like(frame, y)
        return frames

    def reconstruction_error(self, x: Any, y: Any, codes: Any = None) -> np.ndarray:
        """Each pair's mean squared error on normalised pixels, summed over both directions.

        It is decoded with its own code, or with `codes`.
        """
        x, y = inputs.as_arrays(self.shapes, x, y)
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
        return np.stack(banks) if self.shapes.alike else banks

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
