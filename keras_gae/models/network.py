"""What the gated autoencoders share: everything but how they relate and apply factors."""

import dataclasses
import functools
from collections.abc import Sequence, Sized
from typing import Any, ClassVar

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.batching import Batched
from keras_gae._internal.checks import check_positive
from keras_gae._internal.saving import SavedSafely
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import GatedFactor, Mapping
from keras_gae.models.options import Options


class GatedNetwork(SavedSafely):
    """Two images → factors → their products → code. Code → gates on one's factors → the other.

    `encode`, `transform`, `analogy` and `reconstruction_error` take and give NumPy arrays of any
    length. `call`, `project` and `decode` work on tensors, inside a graph.
    """

    recipe: ClassVar[Options]
    tied: ClassVar[bool]

    def __init__(
        self, image_shape: Sequence[int], factors: int, mappings: int, gates: int, **kwargs: Any
    ) -> None:
        chosen = {name: kwargs.pop(name) for name in vars(self.recipe) if name in kwargs}
        super().__init__(dtype="float32", **kwargs)  # Whatever the global policy.
        if not isinstance(image_shape, Sized) or not 1 <= len(image_shape) <= 3:
            raise ValueError(
                "`image_shape` must be (height, width), (height, width, channels) or (length,). "
                f"Received: image_shape={image_shape!r}"
            )
        for size in image_shape:
            check_positive(image_shape=size)
        self.image_shape = tuple(int(size) for size in image_shape)
        self.options = options = dataclasses.replace(self.recipe, **chosen)
        self.factor = self._make_factor(
            factors,
            tied=self.tied,
            use_bias=options.use_bias,
            kernel_initializer=options.filter_initializer,
            kernel_regularizer=options.filter_regularizer,
            kernel_constraint=options.filter_constraint,
            dtype=self.dtype,
            name="factor",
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
            dtype=self.dtype,
            name="mapping",
        )
        self.factors, self.mappings = self.factor.factors, self.mapping.mappings
        self._encode = Batched(self, lambda x, y: self([x, y]))
        self._decode = Batched(self, self.decode)
        self._undo = Batched(self, functools.partial(self.decode, inverse=True))
        self._errors = Batched(self, self.symmetric_error)

    def _make_factor(self, factors: int, **kwargs: Any) -> GatedFactor:
        return GatedFactor(factors, **kwargs)

    def _read(self, views: list[Tensor], training: bool = False) -> list[Tensor]:
        """Those factors of two images from which the code is read."""
        return self.factor(views, training=training)

    def _widen(self, view: Tensor, read: Tensor, training: bool) -> Tensor:
        """All the factors of an image, given what `_read` gave."""
        return read

    def _relate(self, fx: Tensor, fy: Tensor) -> Tensor:
        """The products of two images' factors, from which the code is read."""
        raise NotImplementedError

    def _gate(self, factors: Tensor, gates: Tensor, inverse: bool) -> Tensor:
        """The factors of the other image."""
        raise NotImplementedError

    def _in_halves(self, factors: Tensor) -> Tensor:
        """Lay the last axis out as the first filter of each pair, then their partners."""
        return factors

    def normalize(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Float images of the model's own shape and contrast, with the mean and scale taken off."""
        images.check_shape(x.shape, self.image_shape, "images")
        x = ops.reshape(ops.cast(x, "float32"), (-1, *self.image_shape))
        return images.standardize(x) if self.options.normalize else (x, 0.0, 1.0)

    def _reconstruct(
        self, factors: Tensor, gates: Tensor, inverse: bool, training: bool = False
    ) -> Tensor:
        gated = self._gate(factors, gates, inverse)
        return self.factor(gated, reverse=True, bank=0 if inverse else 1, training=training)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        x, y, *_ = inputs  # Later frames are for the loss alone.
        images.check_counts(x=x, y=y)
        fx, fy = self._read([self.normalize(x)[0], self.normalize(y)[0]])
        return self.mapping(self._relate(fx, fy))

    def project(self, x: Tensor, bank: int = 0) -> Tensor:
        """The filters' responses as complex numbers: `(n, factors)`, real parts first.

        Bank 0 reads the first image of a pair, and bank 1 the second.
        """
        return self._in_halves(self.factor(self.normalize(x)[0], bank=bank))

    def decode(self, x: Tensor, codes: Tensor, inverse: bool = False) -> Tensor:
        """`transform` on tensors: float32 `(n, *image_shape)`, in the range of `x`."""
        normalized, mean, scale = self.normalize(x)
        factors = self.factor(normalized, bank=1 if inverse else 0)
        gates = self.mapping(ops.cast(codes, "float32"), reverse=True)
        y = self._reconstruct(factors, gates, inverse) * scale + mean
        if len(self.image_shape) == 1:
            return y
        x, axes = ops.cast(x, "float32"), images.pixel_axes(x)
        low, high = images.per_row(ops.min(x, axes), y), images.per_row(ops.max(x, axes), y)
        return ops.minimum(ops.maximum(y, low), high)

    def symmetric_error(self, x: Tensor, y: Tensor, codes: Tensor) -> Tensor:
        x, y = self.normalize(x)[0], self.normalize(y)[0]
        (fx, fy), gates = self.factor([x, y]), self.mapping(codes, reverse=True)
        forward = ops.square(self._reconstruct(fx, gates, inverse=False) - y)
        backward = ops.square(self._reconstruct(fy, gates, inverse=True) - x)
        return ops.mean(forward + backward, images.pixel_axes(x))

    def encode(self, x: Any, y: Any) -> np.ndarray:
        """The code of how each `x` was turned into its `y`: `(n, mappings)`."""
        return self._encode(*images.as_images(self.image_shape, x=x, y=y))

    def transform(self, x: Any, codes: Any, inverse: bool = False) -> np.ndarray:
        """Apply a code to each image, or one code to all. `inverse=True` undoes it.

        The result has the shape, range and dtype of `x`.
        """
        (x,) = images.as_images(self.image_shape, x=x)
        decode, codes = self._undo if inverse else self._decode, self._as_codes(codes, x)
        return decode(x, codes, finish=lambda y: images.cast_like(y, x[: len(y)]))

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
        x, y = images.as_images(self.image_shape, x=x, y=y)
        return self._errors(x, y, self._encode(x, y) if codes is None else self._as_codes(codes, x))

    def _as_codes(self, codes: Any, x: np.ndarray) -> np.ndarray:
        codes = np.atleast_2d(images.as_array(codes, "codes")).astype("float32")
        if codes.shape[1:] != (self.mappings,) or len(codes) not in (1, len(x)):
            raise ValueError(
                f"Give one code of length {self.mappings}, or the same number as there are "
                f"images ({len(x)}). Received: codes of shape {codes.shape}"
            )
        return np.broadcast_to(codes, (len(x), self.mappings))

    @property
    def filters(self) -> np.ndarray:
        """`(banks, factors, *image_shape)`. In a bank, filter i pairs with i + factors / 2."""
        banks = ops.convert_to_numpy(
            self._in_halves(ops.stack([k.value for k in self.factor.kernels]))
        )
        return np.moveaxis(banks, -1, 1).reshape(-1, self.factors, *self.factor.image_shape)

    def get_config(self) -> dict[str, Any]:
        sizes = {name: getattr(self, name) for name in ("image_shape", "factors", "mappings")}
        options = keras.saving.serialize_keras_object(vars(self.options))
        return super().get_config() | sizes | options
