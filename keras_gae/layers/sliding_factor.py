from typing import Any

import keras
from keras import ops

from keras_gae._internal.checks import check_positive
from keras_gae._internal.tensors import Tensor
from keras_gae.layers.gated_factor import GatedFactor


@keras.saving.register_keras_serializable(package="keras_gae")
class SlidingFactor(GatedFactor):
    """`GatedFactor` on every patch: `(n, height, width[, channels]) → (n, rows, columns, factors)`.

    There is one position for each cell of `stride` × `stride` pixels, and its patch is centred on
    that cell. Beyond the image it reads zeros. In reverse, overlapping patches add up to an image
    of whole cells.

    Args:
        factors: Filters in each bank.
        size: The side of a patch: `stride`, plus an even number.
        stride: The side of a cell.
        **kwargs: The arguments of `GatedFactor`.

    Example:
        >>> layer = SlidingFactor(32, size=8, stride=4)
        >>> factors = layer(keras.Input((480, 640)))
        >>> factors.shape, layer(factors, reverse=True).shape
        ((None, 120, 160, 32), (None, 480, 640))

    Reference: Droniou & Sigaud 2013, conclusion.
    """

    def __init__(self, factors: int, size: int = 8, stride: int = 4, **kwargs: Any) -> None:
        super().__init__(factors, **kwargs)
        check_positive(size=size, stride=stride)
        if size < stride or (size - stride) % 2:
            raise ValueError(
                "A patch is centred on its cell, so `size` must be `stride` plus an even number. "
                f"Received: size={size}, stride={stride}"
            )
        self.size, self.stride = int(size), int(stride)

    def build(self, input_shape: Any) -> None:
        shape = input_shape[0] if isinstance(input_shape[0], list | tuple) else input_shape
        if len(shape) not in (3, 4):
            raise ValueError(f"Expected (n, height, width[, channels]). Received: shape={shape}")
        super().build((None, self.size, self.size, *shape[3:]))

    def _as_patches(self, kernel: Tensor) -> Tensor:
        return ops.reshape(kernel, (self.size, self.size, -1, kernel.shape[1]))

    def _project(self, images: Tensor, kernel: Tensor, training: bool) -> Tensor:
        images = whole_cells(images, self.stride)
        images = images if len(images.shape) == 4 else ops.expand_dims(images, -1)
        return ops.conv(images, self._as_patches(kernel), self.stride, "same", "channels_last")

    def _reconstruct(self, factors: Tensor, bank: int, training: bool) -> Tensor:
        kernel = self._as_patches(self.kernels[bank])
        if self.use_bias:  # A bias is the filter of one more factor, which is always 1.
            bias = ops.reshape(self.biases[bank], (*kernel.shape[:-1], 1))
            kernel = ops.concatenate([kernel, bias], axis=-1)
            factors = ops.concatenate([factors, ops.ones_like(factors[..., :1])], axis=-1)
        images = ops.conv_transpose(
            factors, kernel, self.stride, "same", data_format="channels_last"
        )
        return images if len(self.shapes[0]) == 3 else images[..., 0]

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "stride": self.stride}


def whole_cells(images: Tensor, side: int) -> Tensor:
    """Add zeros below and to the right, until height and width are multiples of `side`."""
    _, height, width, *channels = ops.shape(images)
    # Not `-size % side`: ONNX takes the remainder of a negative number otherwise.
    missing = [(0, side - 1 - (size - 1) % side) for size in (height, width)]
    return ops.pad(images, [(0, 0), *missing, *((0, 0) for _ in channels)])
