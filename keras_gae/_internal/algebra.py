"""Complex numbers in halves, real parts first, and small least-squares problems."""

import functools

import numpy as np
from keras import ops

from keras_gae._internal.images import per_row
from keras_gae._internal.tensors import Tensor

TINY = 1e-12


def power(z: Tensor) -> Tensor:
    """The squared magnitudes."""
    real, imaginary = ops.split(z, 2, axis=-1)
    return real * real + imaginary * imaginary


def conjugate(z: Tensor, rows: Tensor) -> Tensor:
    """The conjugates in the chosen `rows`, and the other rows as they are."""
    real, imaginary = ops.split(z, 2, axis=-1)
    signs = ops.cast(ops.where(per_row(rows, z), -1.0, 1.0), z.dtype)
    return ops.concatenate([real, signs * imaginary], axis=-1)


def times(a: Tensor, b: Tensor) -> Tensor:
    (p, q), (r, s) = ops.split(a, 2, axis=-1), ops.split(b, 2, axis=-1)
    return ops.concatenate([p * r - q * s, p * s + q * r], axis=-1)


def leading(z: Tensor, count: int) -> Tensor:
    """The first `count` complex numbers."""
    if 2 * count == z.shape[-1]:
        return z
    return ops.concatenate([half[..., :count] for half in ops.split(z, 2, axis=-1)], axis=-1)


def cross(a: Tensor, b: Tensor) -> Tensor:
    """`b · conj(a)`."""
    (p, q), (r, s) = ops.split(a, 2, axis=-1), ops.split(b, 2, axis=-1)
    return ops.concatenate([p * r + q * s, p * s - q * r], axis=-1)


def turned_back(z: Tensor, radians: Tensor) -> Tensor:
    """`z · exp(-i radians)`."""
    return cross(ops.concatenate([ops.cos(radians), ops.sin(radians)], axis=-1), z)


def turning(z: Tensor, speeds: Tensor) -> Tensor:
    """`i · speeds · z`: how z changes as it turns."""
    real, imaginary = ops.split(z, 2, axis=-1)
    return ops.concatenate([-imaginary * speeds, real * speeds], axis=-1)


def scaled(z: Tensor, weights: Tensor) -> Tensor:
    """z times the roots of real weights, so that its sum of squares is the weighted one."""
    return z * ops.concatenate(2 * [ops.sqrt(weights)], axis=-1)


def channel_sum(z: Tensor) -> Tensor:
    """As a matrix product, which is far faster than a sum along so short an axis."""
    *leading, depth = ops.shape(z)
    sums = ops.matmul(ops.reshape(z, (-1, depth)), ops.ones((depth, 1)))
    return ops.reshape(sums, (*leading, 1))


def product(*matrices: Tensor) -> Tensor:
    """Of small matrices, in full float32. A GPU's `matmul` keeps only three digits of each."""
    return functools.reduce(
        lambda a, b: ops.sum(ops.expand_dims(a, -1) * ops.expand_dims(b, -3), axis=-2), matrices
    )


def normal_equations(slopes: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    """Those of the mixture of `(n, k, d)` slopes that comes nearest to an `(n, d)` residual."""
    both = ops.matmul(ops.concatenate([slopes, residual[:, None]], 1), ops.swapaxes(slopes, 1, 2))
    return both[:, :-1], both[:, -1]


def solve(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Solve positive semi-definite systems by elimination, which every runtime can do.

    `vectors` is `(n, size)`, or `(n, size, k)` for k systems with one matrix.
    """
    size, single = matrices.shape[-1], len(vectors.shape) == 2
    identity = np.eye(size, dtype="float32")
    rights = vectors[..., None] if single else vectors
    rows = ops.concatenate([matrices * (1 + 1e-4 * identity), rights], axis=-1)
    for i in range(size):
        pivot = rows[:, i : i + 1] / (rows[:, i : i + 1, i : i + 1] + TINY)
        rows = ops.where(identity[:, i : i + 1] > 0, pivot, rows - rows[:, :, i : i + 1] * pivot)
    return rows[..., -1] if single else rows[..., size:]
