"""Pyramids and resampling along a tensor's last two axes, whose lengths may be unknown."""

from collections.abc import Sequence

from keras import ops

from keras_gae._internal.backends import take
from keras_gae._internal.tensors import Tensor


def edged(z: Tensor, before: int, after: int) -> Tensor:
    """Repeat the first and the last row and column."""
    z = ops.concatenate([*before * [z[..., :1]], z, *after * [z[..., -1:]]], axis=-1)
    return ops.concatenate([*before * [z[..., :1, :]], z, *after * [z[..., -1:, :]]], axis=-2)


def halve(z: Tensor) -> Tensor:
    """`(n, height, width)` at half its size, rounded up, by the binomial filter of four taps."""
    for _ in range(2):
        last = ops.shape(z)[1] - 1
        even = 2 * ops.arange(last // 2 + 1)
        a, b, c, d = (take(z, ops.minimum(ops.abs(even + i), last), 1) for i in (-1, 0, 1, 2))
        z = ops.swapaxes((a + d) * 0.125 + (b + c) * 0.375, 1, 2)
    return z


def pyramid(z: Tensor, levels: int) -> list[Tensor]:
    """The images, and then ever smaller halves."""
    return [z] if levels == 1 else [z, *pyramid(halve(z), levels - 1)]


def level_of(levels: Sequence[Tensor], index: Tensor) -> Tensor:
    """One level of a pyramid, by an index that may be unknown until the graph runs."""
    if isinstance(index, int):
        return levels[index]
    shapes = ops.stack([ops.stack(ops.shape(z)) for z in levels])
    sizes = ops.prod(shapes, axis=1)
    end = ops.cumsum(sizes)[index]
    pixels = ops.concatenate([ops.reshape(z, (-1,)) for z in levels])
    return ops.reshape(pixels[end - sizes[index] : end], ops.unstack(shapes[index], 3))


def enlarge(z: Tensor, times: int) -> Tensor:
    """Interpolate linearly between the centres of cells."""
    *leading, rows, columns = ops.shape(z)
    size = rows * times, columns * times
    z = ops.image.resize(ops.reshape(z, (-1, rows, columns, 1)), size, data_format="channels_last")
    return ops.reshape(z, (*leading, *size))


def grid(z: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's number, `(width,)`, and each row's, `(height, 1)`."""
    down, right = (ops.cast(ops.arange(size), "float32") for size in ops.shape(z)[-2:])
    return right, down[:, None]


def within(at: Tensor, size: Tensor) -> Tensor:
    """Positions along an axis of this length, moved to its ends if they are beyond them."""
    return ops.minimum(ops.relu(at), ops.cast(size - 1, "float32"))


def flat_index(shape: Sequence[Tensor], right: Tensor, down: Tensor) -> Tensor:
    """The places of `(..., n, rows, columns)` positions, rounded down, in flattened images."""
    count, height, width = shape
    first = ops.arange(count)[:, None, None] * height
    return (first + ops.cast(down, "int32")) * width + ops.cast(right, "int32")


def sample(images: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """Read `(n, height, width)` bilinearly at `(..., n, rows, columns)` positions."""
    _, height, width = ops.shape(images)
    right, down, z = within(right, width), within(down, height), edged(images, 0, 1)
    index, pixels = flat_index(ops.shape(z), right, down), ops.reshape(z, (-1,))
    p, q, r, s = (take(pixels, index + step) for step in (0, 1, width + 1, width + 2))
    a, b = right - ops.floor(right), down - ops.floor(down)
    top = p + (q - p) * a
    return top + (r + (s - r) * a - top) * b
