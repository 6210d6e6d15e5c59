"""Checking images, normalising their contrast, and giving them back as they came."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor

Shape = tuple[int, ...]

FAINTEST, BRIGHTEST = 1e-9, 1e15
LUMA = np.array([0.299, 0.587, 0.114], "float32")
CHANNELS_FIRST = " It seems to be channels-first: put them last with `np.moveaxis(images, -3, -1)`."


def as_array(values: Any, name: str) -> np.ndarray:
    """Convert to NumPy, and refuse what is empty, masked, not numbers, or not finite in float32."""
    if _is_masked(values):
        raise ValueError(
            f"`{name}` is a masked array, and what lies under its mask would be used. "
            "Give those places a value first, with `.filled(value)`."
        )
    array = np.asarray(ops.convert_to_numpy(values) if ops.is_tensor(values) else values)
    if array.dtype.kind not in "buif":
        raise ValueError(f"`{name}` must be an array of numbers. Received: dtype={array.dtype}")
    if array.ndim == 0 or array.size == 0:
        raise ValueError(f"`{name}` is empty: it holds no data. Received: shape={array.shape}")
    if array.dtype.kind == "f":
        limit = np.finfo("float32").max
        if not -limit <= array.min() <= array.max() <= limit:
            row = np.argwhere(~(np.abs(array) <= limit))[0, 0]
            raise ValueError(f"`{name}` holds NaN or infinite values, first in {name}[{row}].")
    return array


def _is_masked(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return any(map(_is_masked, values))
    return np.ma.isMaskedArray(values) and np.ma.is_masked(values)


def as_pixels(values: Any, name: str) -> np.ndarray:
    """`as_array`, which also refuses a range whose contrast float32 cannot normalise."""
    array = as_array(values, name)
    peak = float(max(array.max(), -array.min())) if array.dtype.kind == "f" else 0
    if peak and not FAINTEST <= peak <= BRIGHTEST:
        raise ValueError(
            f"The largest pixel of `{name}` must be from {FAINTEST:g} to {BRIGHTEST:g} in size: "
            f"rescale the images. Received: {peak:g}"
        )
    return array


def fits(shape: Any, image_shape: Shape) -> bool:
    """Whether an image has this shape. A channel axis of length one may be present or not.

    An axis that is `None` in `image_shape` may have any length.
    """
    given = tuple(None if image_shape[i : i + 1] == (None,) else n for i, n in enumerate(shape))
    grey = (*image_shape[:2], None if image_shape[2:] == (None,) else 1)
    return given == image_shape or {given, image_shape} == {grey, grey[:2]}


def check_shape(shape: Any, image_shape: Shape, name: str) -> None:
    """Refuse a batch whose images have another shape."""
    shape = tuple(shape)
    if not fits(shape[1:], image_shape):
        moved = len(shape) > 2 and fits((*shape[-2:], shape[-3]), image_shape)
        raise ValueError(
            f"`{name}` must be a batch of shape (n, {', '.join(map(str, image_shape))}), "
            f"as the model was built for.{CHANNELS_FIRST if moved else ''} Received: {shape=}"
        )


def check_counts(**arrays: Any) -> None:
    """Refuse arrays or tensors whose lengths, as far as they are known, differ."""
    counts = {name: a.shape[0] for name, a in arrays.items() if a is not None}
    if len(set(counts.values()) - {None}) > 1:
        received = ", ".join(f"len({name})={count}" for name, count in counts.items())
        raise ValueError(f"The inputs must hold the same number of rows. Received: {received}")


def as_images(image_shape: Shape, **images: Any) -> list[np.ndarray]:
    """Convert batches of images that belong together to NumPy, and check them."""
    arrays = {name: as_pixels(values, name) for name, values in images.items()}
    for name, array in arrays.items():
        check_shape(array.shape, image_shape, name)
    check_counts(**arrays)
    if None in image_shape and len({array.shape[1:3] for array in arrays.values()}) > 1:
        received = ", ".join(f"{name}.shape={array.shape}" for name, array in arrays.items())
        raise ValueError(f"The images must have the same height and width. Received: {received}")
    return list(arrays.values())


def grey(images: Tensor) -> Tensor:
    """float32 `(n, height, width)` from grey or RGB images. An alpha channel is ignored."""
    images = ops.cast(images, "float32")
    if len(images.shape) == 3:
        return images
    count = ops.shape(images)[-1]  # It may be unknown until the graph runs.
    table = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [*LUMA, 0], [*LUMA, 0]], "float32")
    return ops.sum(images * ops.take(table, count - 1, axis=0)[:count], axis=-1)


def as_grey(frames: np.ndarray) -> np.ndarray:
    """`grey` for arrays, so that one graph serves every dtype and number of channels."""
    planes = np.moveaxis(frames, -1, 0) if frames.ndim == 4 else [frames]
    if len(planes) < 3:
        return np.asarray(planes[0], "float32")
    red, green, blue = (planes[i].astype("float32") * share for i, share in enumerate(LUMA))
    return red + green + blue


def size_of(images: Tensor) -> Tensor:
    """`(width, height)` as a float tensor."""
    return ops.cast(ops.stack([ops.shape(images)[2], ops.shape(images)[1]]), "float32")


def pixel_axes(images: Tensor) -> Shape:
    return tuple(range(1, len(images.shape)))


def per_row(values: Tensor, like: Tensor) -> Tensor:
    """Shape one value for each row so that it broadcasts against `like`."""
    return ops.reshape(values, (-1, *(1 for _ in pixel_axes(like))))


def standardize(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Bring each image to zero mean and unit variance. Returns it, its mean and its deviation."""
    axes = pixel_axes(images)
    # Measured from one of its pixels, a blank image is exactly zero, not amplified rounding error.
    corner = images[(slice(None), *(slice(1) for _ in axes))]
    mean = corner + ops.mean(images - corner, axes, keepdims=True)
    centred = images - mean
    deviation = ops.sqrt(ops.mean(ops.square(centred), axes, keepdims=True) + 1e-24)
    return centred / deviation, mean, deviation


def rounded_like(images: Tensor, original: Tensor) -> Tensor:
    """Float images in the dtype of `original`, inside a graph."""
    dtype = keras.backend.standardize_dtype(original.dtype)
    if keras.backend.is_int_dtype(dtype):
        images = ops.clip(ops.round(images), float(np.iinfo(dtype).min), float(np.iinfo(dtype).max))
    return ops.cast(images, dtype)


def cast_like(images: np.ndarray, original: np.ndarray) -> np.ndarray:
    """Give images the shape and dtype of `original`."""
    if original.dtype.kind in "iu" and images.dtype.kind == "f":
        limits = np.iinfo(original.dtype)
        most = np.array(limits.max, images.dtype)  # It may be rounded up, out of the range.
        images = images.clip(limits.min, np.nextafter(most, 0) if int(most) > limits.max else most)
        np.rint(images, out=images)
    elif original.dtype == bool:
        images = images > 0.5
    return images.astype(original.dtype, copy=False).reshape(original.shape)
