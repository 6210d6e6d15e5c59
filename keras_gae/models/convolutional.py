import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends, images, randomness
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import SlidingFactor
from keras_gae.layers.sliding_factor import whole_cells
from keras_gae.models.base import SWAP
from keras_gae.models.tied import TiedGatedAutoencoder

CANDIDATES = SWAP + 1  # One more stream of random numbers.


@keras.saving.register_keras_serializable(package="keras_gae")
class ConvolutionalGatedAutoencoder(TiedGatedAutoencoder):
    """The tied gated autoencoder of one small patch, slid over frames of any size.

    Its code is a map, `(n, ⌈height / stride⌉, ⌈width / stride⌉, mappings)`, with one local
    transformation at each position. Time and memory are linear in the pixels: CIR looks for a
    position's neighbours among `pool_size` positions drawn from the batch.

    Args:
        image_shape: `(None, None)` or `(None, None, channels)`. A height and a width may be given,
            as to the other models, but they bind nothing.
        factors: Real filters, an even number: two make a complex one.
        mappings: Length of the code at each position.
        size: The side of a filter. It sees movements of up to about a quarter of that.
        stride: Pixels from one position to the next.
        **options: `code_factors`, `damping`, and see `Options`. There is no `loss_mask`.

    Example:
        >>> from keras_gae import data, transforms
        >>> model = ConvolutionalGatedAutoencoder(factors=16, mappings=4)
        >>> pairs = data.transformed_pairs(data.load("textures", count=64), transforms.Shift(), 16)
        >>> history = model.fit(pairs, verbose=0)
        >>> x, y = np.random.default_rng(0).random((2, 1, 90, 120))
        >>> model.encode(x, y).shape
        (1, 23, 30, 4)
    """

    recipe = dataclasses.replace(TiedGatedAutoencoder.recipe, hidden_units=(32,))

    def __init__(
        self,
        image_shape: Sequence[int | None] = (None, None),
        factors: int = 64,
        mappings: int = 8,
        *,
        size: int = 8,
        stride: int = 4,
        **options: Any,
    ) -> None:
        if not isinstance(image_shape, Sequence) or len(image_shape) not in (2, 3):
            raise ValueError(
                "`image_shape` must be (None, None) or (None, None, channels). "
                f"Received: image_shape={image_shape!r}"
            )
        if options.get("loss_mask") is not None:
            raise ValueError("Frames of any size can have no `loss_mask`.")
        self.size, self.stride = size, stride
        channels: tuple[Any, ...] = tuple(image_shape[2:])
        super().__init__((size, size, *channels), factors, mappings, **options)
        self.image_shape = (None, None, *self.image_shape[2:])  # type: ignore[arg-type]

    def _make_factor(self, factors: int, **kwargs: Any) -> SlidingFactor:
        return SlidingFactor(factors, self.size, self.stride, **kwargs)

    def normalize(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        images.check_shape(x.shape, self.image_shape, "images")
        x = ops.reshape(ops.cast(x, "float32"), (*ops.shape(x)[:3], *self.image_shape[2:]))
        x, mean, scale = images.standardize(x) if self.options.normalize else (x, 0.0, 1.0)
        return whole_cells(x, self.stride), mean, scale

    def decode(self, x: Tensor, codes: Tensor, inverse: bool = False) -> Tensor:
        """`transform` on tensors. `codes` is a map, or one code for all positions of an image."""
        _, height, width, *_ = ops.shape(x)
        return super().decode(x, codes, inverse)[:, :height, :width]

    def _as_codes(self, codes: Any, x: np.ndarray) -> np.ndarray:
        codes = images.as_array(codes, "codes").astype("float32")
        if codes.ndim <= 2:
            return super()._as_codes(codes, x)[:, None, None]
        shape = (*(math.ceil(side / self.stride) for side in x.shape[1:3]), self.mappings)
        if codes.shape not in (shape, (1, *shape), (len(x), *shape)):
            raise ValueError(
                f"Images of shape {x.shape} need maps of codes of shape {shape}: one, or one for "
                f"each. Received: codes of shape {codes.shape}"
            )
        return np.broadcast_to(codes, (len(x), *shape))

    def _mask(self, x: Tensor, rows: Tensor, stream: int) -> Tensor:
        cells = ops.reshape(x, (-1, self.stride**2))  # Rows of a known length, in any frame.
        masked = super()._mask(cells, backends.row_numbers(cells), stream)
        return ops.reshape(masked, ops.shape(x))

    def _candidates(self, codes: Tensor) -> Tensor:
        draws = ops.arange(self.recent.size, dtype="int32")
        shares = randomness.uniform(self.clock.key(CANDIDATES), draws)
        return ops.cast(shares * ops.cast(ops.shape(codes)[0] - 1, "float32") + 0.5, "int32")

    def _sum_of_squares(self, residual: Tensor, weights: Tensor) -> Tensor:
        errors = super()._sum_of_squares(residual, weights)
        if self.options.pixel_reduction == "sum":
            return errors
        _, height, width, *_ = ops.shape(residual)  # The weights are those of one patch's mean.
        return errors * self.size**2 / ops.cast(height * width, "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "stride": self.stride}
