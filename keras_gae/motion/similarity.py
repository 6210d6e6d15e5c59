"""A turn, a scaling and a shift at once, as `(n, 4)` tensors of `(a, b, right, down)`.

The point `(x, y)`, measured from the centre, moves by `(a x + b y + right, a y − b x + down)`.
"""

import math

from keras import ops

from keras_gae._internal.algebra import solve
from keras_gae._internal.tensors import Tensor
from keras_gae.motion.phases import Evidence


def movement(pose: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """How far the points move. A pose's leading axes go before the points' two."""
    a, b, right, down = ops.unstack(ops.expand_dims(pose, (-2, -3)), 4, -1)
    return a * x + b * y + right, a * y - b * x + down


def fit(evidence: Evidence, x: Tensor, y: Tensor) -> Tensor:
    """The pose that best explains the evidence at the points `x`, `y`."""
    xx, xy, yy, ex, ey = evidence
    p, q, r, s = xx * x + xy * y, xy * x + yy * y, xx * y - xy * x, xy * y - yy * x
    terms = [p * x + q * y, p * y - q * x, r * y - s * x, p, q, r, s, xx, xy, yy]
    aa, ab, bb, p, q, r, s, xx, xy, yy = (ops.sum(term, axis=(1, 2)) for term in terms)
    rows = [[aa, ab, p, q], [ab, bb, r, s], [p, r, xx, xy], [q, s, xy, yy]]
    matrix = ops.stack([ops.stack(row, axis=-1) for row in rows], axis=1)
    pulls = [ex * x + ey * y, ex * y - ey * x, ex, ey]
    vector = ops.stack([ops.sum(pull, axis=(1, 2)) for pull in pulls], axis=-1)
    return solve(matrix, vector)


def compose(first: Tensor, second: Tensor) -> Tensor:
    """One pose and then the other."""
    (a, b, right, down), (c, d, _, _) = ops.unstack(first, 4, -1), ops.unstack(second, 4, -1)
    mixed = [c * a - d * b, c * b + d * a, c * right + d * down, c * down - d * right]
    return first + second + ops.stack(mixed, axis=-1)


def degrees(pose: Tensor) -> Tensor:
    """The turn, counter-clockwise as displayed, in [-180, 180)."""
    angle = ops.arctan2(pose[:, 1], 1 + pose[:, 0]) * (180 / math.pi)
    return ops.where(angle >= 180, angle - 360, angle)
