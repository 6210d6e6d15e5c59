import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_gae._internal import images
from keras_gae.layers import SlidingFactor
from keras_gae.models.autoencoder import as_shape
from keras_gae.models.tied import TiedGatedAutoencoder


@keras.saving.register_keras_serializable(package="keras_gae")
class ConvolutionalGatedAutoencoder(TiedGatedAutoencoder):
    """The tied gated autoencoder of one small patch, slid over frames of any size.

    Its code is a map, `(n, ⌈height / stride⌉, ⌈width / stride⌉, mappings)`, with one local
    transformation at each position. Time and memory are linear in the pixels: CIR looks for a
    position's neighbours among `pool_size` positions spread over the batch.

    Args:
        image_shape: `(None, None)` or `(None, None, channels)`. A height and a width may be given,
            as to the other models, but they bind nothing.
        factors: Real filters, an even number: two make a complex one.
        mappings: Length of the code at each position.
        size: The side of a filter. It sees movements of up to about a quarter of that.
        stride: Pixels from one position to the next.
        **options: `code_factors`, `damping`, and see `Options`. There is no `loss_mask`, and no
            `encoder` or `decoder`.

    Example:
        >>> from keras_gae import data, transforms
        >>> model = ConvolutionalGatedAutoencoder(factors=16, mappings=4)
        >>> pairs = data.transformed_pairs(data.load("textures", count=64), transforms.Shift(), 16)
        >>> history = model.fit(pairs, verbose=0)
        >>> x, y = np.random.default_rng(0).random((2, 1, 90, 120))
        >>> model.encode(x, y).shape
        (1, 23, 30, 4)
    """

    recipe = dataclasses.replace(
        TiedGatedAutoencoder.recipe, hidden_units=(32,), partner_push=0.0, partner_match=0.0
    )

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
        for name in ("loss_mask", "encoder", "decoder"):
            if options.get(name) is not None:
                raise ValueError(f"Frames of any size can have no `{name}`.")
        self.size, self.stride = size, stride
        super().__init__(image_shape, factors, mappings, **options)  # type: ignore[arg-type]

    @classmethod
    def droniou_sigaud(
        cls, image_shape: Any = (None, None), factors: int = 64, mappings: int = 8, **options: Any
    ) -> Self:
        """The paper's model and training on each patch, with the mean error over the frame."""
        any_size = {"loss_mask": None, "pixel_reduction": "mean"}
        return super().droniou_sigaud(image_shape, factors, mappings, **(any_size | options))

    def _filters(self, image_shape: Any, factors: int) -> tuple[Any, Callable[..., SlidingFactor]]:
        channels = as_shape((1, 1, *image_shape[2:]), "image_shape")[2:]
        bank = functools.partial(SlidingFactor, factors, self.size, self.stride, tied=True)
        return (None, None, *channels), bank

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

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"size": self.size, "stride": self.stride}
