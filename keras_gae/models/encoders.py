"""The networks before the filters and after them."""

import dataclasses
import functools
import math
from typing import Any

import keras
from keras import layers, ops

from keras_gae._internal.images import Shape
from keras_gae._internal.saving import nested_layers
from keras_gae._internal.tensors import Tensor

CONV = "conv"
WIDTH = 16  # Channels after the first convolution.


@dataclasses.dataclass(frozen=True)
class Network:
    """A built layer, with the shapes in which it takes and gives one example."""

    layer: keras.Layer
    shape: Shape
    output_shape: Shape

    def __call__(self, z: Tensor, training: bool = False) -> Tensor:
        output = self.layer(ops.reshape(z, (-1, *self.shape)), training=training)
        return ops.reshape(ops.cast(output, "float32"), (-1, *self.output_shape))


def networks(
    encoder: Any, decoder: Any, shape: Shape, policy: Any
) -> tuple[Network | None, Network | None]:
    """The built encoder and decoder for images of this shape. The second undoes the first."""
    if encoder == CONV:
        encoder, made = (_under(policy, network) for network in conv_pair(shape))
        decoder = made if decoder in (None, CONV) else decoder
    first = None if encoder is None else _built(encoder, shape, "encoder")
    features = shape if first is None else first.output_shape
    if decoder is None and features == shape:
        return first, None
    if decoder is None:
        linear = [layers.Flatten(), layers.Dense(math.prod(shape))]
        decoder = _under(policy, keras.Sequential(linear, name="decoder"))
    second = _built(decoder, features, "decoder")
    if math.prod(second.output_shape) != math.prod(shape):
        raise ValueError(
            f"`decoder` must turn the encoder's output, {features}, into an image, {shape}. "
            f"Received: a decoder that gives {second.output_shape}"
        )
    return first, dataclasses.replace(second, output_shape=shape)


def _under(policy: Any, network: keras.Layer) -> keras.Layer:
    """A network that we make follows the model's dtype policy, not the global one."""
    for layer in nested_layers(network):
        layer.dtype_policy = policy
    return network


def _built(layer: Any, shape: Shape, name: str) -> Network:
    """Grey images get a channel axis if the layer needs one."""
    if not isinstance(layer, keras.Layer):
        raise TypeError(
            f'`{name}` must be a Keras layer or model; or "conv", for the encoder or for both. '
            f"Received: {name}={layer!r}"
        )
    taken = (*shape, 1) if len(shape) == 2 and _wants_channels(layer) else shape
    try:
        output = layer(keras.Input(taken))
    except ValueError as error:
        raise ValueError(f"`{name}` must take a batch of shape {shape}: {error}") from error
    if not keras.backend.is_keras_tensor(output) or None in output.shape[1:]:
        raise ValueError(f"`{name}` must give one tensor of a fixed shape. Received: {output}")
    return Network(layer, taken, tuple(output.shape[1:]))


def _wants_channels(layer: keras.Layer) -> bool:
    """Whether the first layer within that asks for three axes or more asks for four."""
    specs = keras.tree.flatten([part.input_spec for part in nested_layers(layer)])
    ranks = (spec.ndim or spec.min_ndim or 0 for spec in specs if spec is not None)
    return next((rank for rank in ranks if rank > 2), 0) == 4


def conv_pair(shape: Shape) -> tuple[keras.Model, keras.Model]:
    """Strided convolutions down to a map of about 4 × 4, and a lighter way back up."""
    if len(shape) == 1:
        raise ValueError(f'"conv" is for images, not vectors. Received: image_shape={shape}')
    height, width, channels = (*shape, 1)[:3]
    levels = max(math.ceil(math.log2(min(height, width) / 4)), 1)
    conv = functools.partial(
        layers.Conv2D, padding="same", activation="relu", kernel_initializer="he_normal"
    )
    down = [conv(WIDTH * 2 ** min(i, 2), 4 if i < 2 else 3, strides=2) for i in range(levels)]

    up, cells = [layers.ReLU()], [math.ceil(side / 2**levels) for side in (height, width)]
    for _ in range(levels - 2):
        up += [conv(4 * WIDTH, 3), *_spread(cells, 2)]
        cells = [2 * side for side in cells]
    last = 2 ** min(levels, 2)
    up += [layers.Conv2D(last**2 * channels, 3, padding="same"), *_spread(cells, last)]
    up += [layers.Cropping2D([(0, -side % 2**levels) for side in (height, width)])]
    return keras.Sequential(down, name="encoder"), keras.Sequential(up, name="decoder")


def _spread(cells: list[int], side: int) -> list[keras.Layer]:
    """Lay each cell's channels out as `side` × `side` cells: a cheap transposed convolution."""
    rows, columns = cells
    return [
        layers.Reshape((rows, columns, side, -1)),
        layers.Permute((1, 3, 2, 4)),
        layers.Reshape((rows * side, columns * side, -1)),
    ]
