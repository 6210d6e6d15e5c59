"""Frames of any size: checking them, and bringing them to one contrast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.images import grey
from keras_gae._internal.resampling import edged
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.inputs import as_pairs

MOST_PIXELS = 2**26
ANY_FRAME: Any = (None, None, None)


def as_frames(x: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Two checked batches of frames of one size, from all that `estimate` takes."""
    x, y = as_pairs(x, y, ANY_FRAME)
    check_size(x)
    return x, y


def check_size(*batches: np.ndarray) -> None:
    for z in batches:
        if z.shape[1] * z.shape[2] > MOST_PIXELS:
            raise ValueError(f"A frame may have {MOST_PIXELS:,} pixels. Received: shape={z.shape}")


def standard_frames(inputs: Sequence[Tensor]) -> Tensor:
    """All of x and then all of y, grey and of one contrast: `(2n, height, width)`."""
    x, y = inputs
    images.check_counts(x=x, y=y)
    return standard(ops.concatenate([grey(x), grey(y)]))


def standard(z: Tensor, mask: Tensor = None) -> Tensor:
    """Grey frames at zero mean and unit variance. What a mask hides is 0, and has no effect."""
    share = 1.0 if mask is None else ops.mean(mask) + 1e-12

    def mean(z: Tensor) -> Tensor:
        return ops.mean(z, axis=(1, 2), keepdims=True) / share

    def shown(z: Tensor) -> Tensor:
        return z if mask is None else z * mask

    z = shown(z - shown(z)[:, :1, :1])  # A blank frame is then exactly zero.
    for _ in range(2):  # A few hot pixels must not set the contrast.
        z = shown(z - mean(z))
        limit = 20 * mean(ops.abs(z))
        z = ops.minimum(ops.maximum(z, -limit), limit)
    z = shown(z - mean(z))
    return z * ops.rsqrt(mean(ops.square(z)) + 1e-24)


def smoothed(frames: Tensor, times: int = 1) -> Tensor:
    """Blurred by the binomial filter of three taps, so many times."""
    z = edged(frames, times, times)
    for _ in range(times):
        z = z[:, 2:] + 2 * z[:, 1:-1] + z[:, :-2]
        z = (z[..., 2:] + 2 * z[..., 1:-1] + z[..., :-2]) / 16
    return z
