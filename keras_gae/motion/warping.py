"""Resampling a whole frame by its matrix."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends, images
from keras_gae._internal.resampling import cubic, sample
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.judge import SURE
from keras_gae.motion import poses
from keras_gae.motion.tracking import Result


def aligned(frame: np.ndarray, result: Result, size: tuple[int, ...]) -> np.ndarray:
    """The frame in the reference's size: warped bicubically if its result is sure, and 0 beyond."""
    matrix = result["matrix"] if result["confidence"] >= SURE else poses.IDENTITY
    if frame.shape[:2] == size and np.array_equal(matrix, poses.IDENTITY):
        return frame
    planes = np.moveaxis(np.atleast_3d(frame), -1, 0).astype("float32", order="C")
    moved = np.moveaxis(np.array(_warp(planes.shape, size)(planes, matrix[None])), 0, -1)
    return images.cast_like(moved, np.empty((*size, *frame.shape[2:]), frame.dtype))


@functools.lru_cache(8)
def _warp(shape: tuple[int, ...], size: tuple[int, ...]) -> Callable[..., Any]:
    def warp(planes: Tensor, matrix: Tensor) -> Tensor:
        down, right = (ops.arange(length, dtype="float32") for length in size)
        at = poses.apply(matrix, right, down[:, None])
        shown = poses.inside(np.array(shape[:0:-1], "float32"), at, margin=-0.5)
        return sample(planes, *at, kernel=cubic) * shown

    return backends.jit(keras.Layer(), warp)
