"""A pose is a 3 × 3 matrix that takes x's `(column, row, 1)` to y's. These take `(k, 3, 3)`."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal.algebra import product
from keras_gae._internal.backends import take
from keras_gae._internal.tensors import Tensor

IDENTITY = np.eye(3, dtype="float32")


def apply(poses: Tensor, right: Tensor, down: Tensor) -> tuple[Tensor, Tensor]:
    """Where each pose takes `(k, rows, columns)` points. Those past its horizon go far away."""
    m = ops.unstack(ops.reshape(poses, (-1, 9, 1, 1)), 9, axis=1)
    u, v, w = (m[i] * right + (m[i + 1] * down + m[i + 2]) for i in (0, 3, 6))
    scale = 1 / ops.maximum(w, 1e-6)
    return u * scale, v * scale


def inverse(poses: Tensor) -> Tensor:
    """By the adjugate, which every runtime can do."""
    (i, j), flat = np.indices((3, 3), "int32"), ops.reshape(poses, (-1, 9))
    a, b, c, d = (
        take(flat, (j + p) % 3 * 3 + (i + q) % 3, 1) for p, q in ((1, 1), (2, 2), (1, 2), (2, 1))
    )
    adjugate = a * b - c * d
    return adjugate / ops.sum(poses[:, 0] * adjugate[:, :, 0], axis=1)[:, None, None]


def linear_part(poses: Tensor) -> Tensor:
    """The `(k, 2, 2)` slopes at the origin of poses whose last entry is 1."""
    return poses[:, :2, :2] - poses[:, :2, 2:] * poses[:, 2:, :2]


def determinant(m: Tensor) -> Tensor:
    """Of `(k, 2, 2)` matrices."""
    a, b, c, d = ops.unstack(ops.reshape(m, (-1, 4)), 4, axis=1)
    return a * d - b * c


def similarity(cos: Tensor, sin: Tensor, right: Tensor, down: Tensor) -> Tensor:
    """`z → (cos + i sin) z + right + i down`, from four `(k,)` numbers."""
    zero = ops.zeros_like(cos)
    entries = [cos, -sin, right, sin, cos, down, zero, zero, zero + 1]
    return ops.reshape(ops.stack(entries, axis=1), (-1, 3, 3))


def inside(size: Tensor, at: Sequence[Tensor], margin: Tensor = 0.0) -> Tensor:
    """1 for the points within a frame of `(width, height)`, and 0 for the others."""
    rooms = (ops.minimum(z, last - z) for z, last in zip(at, ops.unstack(size - 1, 2), strict=True))
    return ops.cast(ops.minimum(*rooms) >= margin, "float32")


def lattice(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres of `count` × `count` parts of the square from -1 to 1: `(1, count, count)`."""
    down, right = (np.indices((count, count), "float32")[:, None] + 0.5) * 2 / count - 1
    return right, down


def spread_over(size: Tensor, count: int) -> list[Tensor]:
    """That lattice, in the pixels of a frame of `(width, height)`."""
    return [(at + 1) * size[i] / 2 - 0.5 for i, at in enumerate(lattice(count))]


def is_sound(change: Tensor) -> Tensor:
    """Whether a change, in a window's coordinates, leaves it whole and partly in its place."""
    limits = np.array([[0.6, 0.6, 1.5], [0.6, 0.6, 1.5], [0.6, 0.6, 0.6]], "float32")
    return ops.max(ops.abs(change - IDENTITY) / limits, axis=(1, 2)) < 1


class Window(NamedTuple):
    """For each pose, the box of x that y shows too. Fits use its coordinates, of about ±1."""

    matrix: Tensor  # From those coordinates to x's pixels: a scaling and a shift.
    radius: Tensor  # x's pixels in one unit.
    extent: Tensor  # Half its width and height in them, `(k, 2)`.

    @classmethod
    def shared(cls, poses: Tensor, x_size: Tensor, y_size: Tensor, counts: Tensor) -> Self:
        """`counts` is 1 for each square of a lattice over x that is not masked: `(1, n, n)`."""
        points = spread_over(x_size, count := counts.shape[1])
        outside = (1 - counts * inside(y_size, apply(poses, *points)))[..., None] * 1e6
        points = ops.stack(points, axis=-1)
        low, high = ops.min(points + outside, (1, 2)), ops.max(points - outside, (1, 2))
        low, high = ops.where(low > high, x_size / 2, low), ops.where(low > high, x_size / 2, high)
        half, centre = (high - low + x_size / count) / 2, (high + low) / 2
        radius = ops.max(half, axis=1)
        matrix = similarity(radius, 0 * radius, centre[:, 0], centre[:, 1])
        return cls(matrix, radius, half / radius[:, None])

    def points(self, count: int) -> tuple[Tensor, Tensor]:
        right, down = lattice(count)
        return right * self.extent[:, 0, None, None], down * self.extent[:, 1, None, None]

    def pixels(self, right: Tensor, down: Tensor) -> list[Tensor]:
        """Where `(k, rows, columns)` points lie in x."""
        m = ops.unstack(ops.reshape(self.matrix, (-1, 9, 1, 1)), 9, axis=1)
        return [right * m[0] + m[2], down * m[0] + m[5]]

    def zoom(self, poses: Tensor) -> Tensor:
        """y's pixels in one of x's, at the centre."""
        m = product(poses, self.matrix)
        area = determinant(linear_part(m / m[:, 2:, 2:]))
        return ops.sqrt(ops.maximum(area, 1e-6)) / self.radius

    def changed(self, poses: Tensor, change: Tensor) -> Tensor:
        """The poses after a change in these coordinates, unless that folds or tears the window."""
        change = ops.where(is_sound(change)[:, None, None], change, IDENTITY)
        warp = product(poses, self.matrix, change)
        return product(warp / warp[:, 2:, 2:], inverse(self.matrix))
