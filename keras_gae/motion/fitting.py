"""One robust least-squares fit, from the movements of points to a pose, and its simpler kinds."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_gae._internal.algebra import product, solve
from keras_gae._internal.backends import chosen
from keras_gae._internal.tensors import Tensor
from keras_gae.motion.poses import IDENTITY, inverse, linear_part, similarity

TRANSFORMS = ("shift", "rigid", "similarity", "affine", "homography")
FREEDOMS = np.array([2, 3, 4, 6, 8])
# The ways in which a matrix may change. Each kind of transform has the first few of them.
GENERATORS = np.array(
    [
        [0, 0, 1, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 1, 0, 0, 0],
        [0, -1, 0, 1, 0, 0, 0, 0, 0],
        [1, 0, 0, 0, 1, 0, 0, 0, 0],
        [1, 0, 0, 0, -1, 0, 0, 0, 0],
        [0, 1, 0, 1, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 1, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 1, 0],
    ],
    "float32",
)
# How much a robust fit holds back from each of them. At first it holds back far more.
STIFFNESS = np.diag([1e-4, 1e-4, 0.001, 0.001, 0.005, 0.005, 0.02, 0.02]).astype("float32")


class Evidence(NamedTuple):
    """What `(k, m)` points say of their movement d: the normal equations `precision d = pull`."""

    at: Tensor  # (k, m, 2)
    precision: Tensor  # (k, m, 2, 2)
    pull: Tensor  # (k, m, 2)


def slopes(at: Tensor) -> Tensor:
    """How `(k, m, 2)` points move with each generator: `(k, m, 2, 8)`."""
    u, v = ops.unstack(at, 2, axis=-1)
    one, zero = ops.ones_like(u), ops.zeros_like(u)
    rows = [one, zero, -v, u, u, v, -u * u, -u * v, zero, one, u, v, -v, u, -u * v, -v * v]
    return ops.reshape(ops.stack(rows, axis=-1), (-1, u.shape[1], 2, 8))


def information(at: Tensor, precision: Tensor) -> Tensor:
    """That of the points on the eight generators: `(k, 8, 8)`."""
    j = slopes(at)
    weighted = precision[..., :1] * j[:, :, :1] + precision[..., 1:] * j[:, :, 1:]
    j, weighted = (ops.reshape(z, (-1, 2 * z.shape[1], 8)) for z in (j, weighted))
    return ops.matmul(ops.swapaxes(j, 1, 2), weighted)


def fit(evidence: Evidence, prior: Tensor) -> tuple[Tensor, Tensor]:
    """The `(k, 8)` change that best explains the evidence, and all the information on it.

    `prior` is the information that there is no change.
    """
    total = information(evidence.at, evidence.precision) + prior
    return solve(total, ops.sum(slopes(evidence.at) * evidence.pull[..., None], (1, 2))), total


def as_matrix(change: Tensor) -> Tensor:
    return IDENTITY + ops.reshape(ops.matmul(change, GENERATORS), (-1, 3, 3))


def robust_fit(
    at: Tensor, moves: Tensor, weights: Tensor, tolerance: Tensor
) -> tuple[Tensor, Tensor]:
    """The change that most points share, and how well each point agrees with it, from 0 to 1.

    Nine fits start from parts of the window, so that what moves on its own does not bend them all.
    The one whose points are many and widely spread wins.

    Args:
        at: `(k, m, 2)`, within about ±1.
        moves: `(k, m, 2)`.
        weights: `(k, m)`, up to 1.
        tolerance: `(k, 1)` or `(k, m)`: the distance at which a point counts a quarter.
    """
    count, parts = at.shape[1], np.indices((3, 3), "float32").reshape(2, -1, 1) * 0.7 - 0.7
    j = ops.reshape(slopes(at), (-1, 2 * count, 8))
    wanted = ops.reshape(moves, (-1, 2 * count, 1))
    outer = ops.concatenate([j, wanted], axis=-1)
    outer = ops.reshape(outer[..., None, :] * j[..., None], (-1, count, 2, 72))
    outer = outer[:, :, 0] + outer[:, :, 1]  # Each point's share of the normal equations.

    def refit(shares: Tensor, stiffness: Tensor) -> Tensor:
        sums = ops.reshape(ops.matmul(shares, outer), (-1, 8, 9))
        return ops.reshape(solve(sums[..., :8] + stiffness, sums[..., 8]), (-1, 9, 8))

    def agreement(changes: Tensor, slack: Tensor) -> Tensor:
        miss = ops.matmul(changes, ops.swapaxes(j, 1, 2)) - ops.swapaxes(wanted, 1, 2)
        miss = ops.reshape(ops.square(miss), (-1, 9, count, 2))
        return 1 / ops.square(1 + (miss[..., 0] + miss[..., 1]) / (slack * tolerance[:, None]) ** 2)

    def step(done: Tensor, shares: Tensor) -> Tensor:
        early = 0.5 ** ops.cast(done, "float32")
        return weights[:, None] * agreement(
            refit(shares, STIFFNESS * (1 + 300 * early**2)), 1 + early
        )

    u, v = at[:, None, :, 0] - parts[0], at[:, None, :, 1] - parts[1]
    near = weights[:, None] / (1 + (u * u + v * v) / 0.3) ** 4
    agreeing = agreement(changes := refit(ops.fori_loop(0, 6, step, near**2), STIFFNESS), 1.0)
    scores = ops.sum(ops.sqrt(ops.matmul(agreeing, ops.swapaxes(near, 1, 2))), axis=-1)
    best = chosen(scores)[..., None]
    return as_matrix(ops.sum(best * changes, axis=1)), ops.sum(best * agreeing, axis=1)


def simplified(
    poses: Tensor, known: Tensor, at: list[Tensor], shares: Tensor, kind: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The nearest poses of a kind, their variance, and the squared distance they leave.

    Args:
        poses: `(k, 3, 3)` homographies, in a window's coordinates on both sides.
        known: The information on a change to each, `(k, 8, 8)`.
        at: The `(k, rows, columns)` points, right and down, at which distances are measured.
        shares: Their weights.
        kind: A place in `TRANSFORMS`, or their number for the simplest that explains as much.
    """
    count, size = len(TRANSFORMS), shares.shape[1] * shares.shape[2]
    shares = ops.reshape(shares, (-1, size, 1, 1)) * np.eye(2, dtype="float32")
    spread = information(ops.reshape(ops.stack(at, axis=-1), (-1, size, 2)), shares)
    free = (np.arange(8) < FREEDOMS[:, None]).astype("float32")
    # From here on there is a row for each kind of each pose.
    free, back, known, spread = (
        ops.reshape(
            z + ops.zeros_like(poses[:, None, :1, :1]) * free[:, :1, None], (-1, *z.shape[2:])
        )
        for z in (free[None, :, None], inverse(poses)[:, None], known[:, None], spread[:, None])
    )
    linear = linear_part(poses)
    cos, sin = (linear[:, 0, 0] + linear[:, 1, 1]) / 2, (linear[:, 1, 0] - linear[:, 0, 1]) / 2
    unit, shift = ops.rsqrt(cos * cos + sin * sin + 1e-12), (poses[:, 0, 2], poses[:, 1, 2])
    turns = [(0 * cos + 1, 0 * sin), (cos * unit, sin * unit), (cos, sin), (cos, sin)]
    fits = ops.stack([*(similarity(*turn, *shift) for turn in turns), poses], axis=1)
    to_change = np.linalg.inv(np.vstack([GENERATORS, IDENTITY.ravel()]))[:, :8].astype("float32")

    def gap(fits: Tensor) -> Tensor:
        return ops.matmul(ops.reshape(product(back, fits) - IDENTITY, (-1, 9)), to_change)

    limited = known * free * ops.swapaxes(free, 1, 2) + (1 - free) * np.eye(8, dtype="float32")
    covariance = solve(limited, free * np.eye(8, dtype="float32"))

    def nearer(_: Tensor, fits: Tensor) -> Tensor:
        step = -ops.matmul(covariance, ops.matmul(known, gap(fits)[..., None]))[..., 0]
        step = as_matrix(ops.clip(step, -0.5, 0.5)) - IDENTITY
        # Cayley's form keeps a turn a turn.
        return product(fits, inverse(IDENTITY - step / 2), IDENTITY + step / 2)

    fits = ops.fori_loop(0, 3, nearer, ops.reshape(fits, (-1, 3, 3)))
    outer = gap(fits)[:, None] * gap(fits)[..., None]
    surprise, distance, variance = (
        ops.reshape(ops.sum(a * b, axis=(1, 2)), (-1, count))
        for a, b in ((outer, known), (outer, spread), (covariance, spread))
    )
    # Noise alone makes the surprise about as large as the number of freedoms that a kind lacks.
    explains = surprise < (3 * (8 - FREEDOMS) + 12).astype("float32")
    explains = ops.cumsum(ops.cast(explains, "float32"), axis=1) > 0  # If a simpler one does.
    places = np.arange(count, dtype="int32")
    allowed = ops.where(kind < count, ops.equal(places, kind), explains | (places == count - 1))
    best = chosen(ops.where(allowed, -places, -count))
    fits = ops.where(best[..., None, None] > 0, ops.reshape(fits, (-1, count, 3, 3)), 0.0)
    distance = ops.where(explains, 0.0, distance)
    variance, distance = (ops.sum(ops.where(best > 0, z, 0.0), 1) for z in (variance, distance))
    return ops.sum(fits, axis=1), variance, distance
