"""Comparing small patches of two frames: how well they match, and what movement is left."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_gae._internal.algebra import channel_sum
from keras_gae._internal.resampling import Kernel
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import fitting, poses
from keras_gae.motion.views import Guess, Pair

PATCH = 10  # The side of a patch, with the border that its slopes need.
ROUND = 0.3  # The roundness of a patch's slopes at which it counts half.


class Patches(NamedTuple):
    """How `(k, m)` patches of x compare with y."""

    seen: Tensor  # 1 where both frames show one.
    match: Tensor  # Their correlation, from 0 to 1.
    roundness: Tensor  # 0 for a straight edge, which cannot tell where along it it lies.
    energy: Tensor
    evidence: fitting.Evidence


def compare(
    pair: Pair, guess: Guess, at: list[Tensor], moves: Tensor, spacing: Tensor, kernel: Kernel
) -> Patches:
    """Patches of x at `(k, rows, columns)` points, and those of y at these `moves` from them.

    Their samples are `spacing` apart. All three are in the window's units.
    """
    count, spacing = at[0].shape[1] * at[0].shape[2], spacing[:, None, None]
    seen = pair.seen(guess, at, (PATCH - 1) / 2 * spacing[:, 0, 0])
    seen, centres = ops.reshape(seen, (-1, count)), [ops.reshape(z, (-1, count, 1)) for z in at]
    offsets = (np.reshape(z, (1, 1, -1)) * PATCH / 2 for z in poses.lattice(PATCH))
    here = [z + spacing * o for z, o in zip(centres, offsets, strict=True)]
    there = here if moves is None else [z + moves[..., i : i + 1] for i, z in enumerate(here)]
    x, y = pair.read(guess, here, there, spacing[:, 0, 0], kernel)

    # Each patch, without its shading and at unit length, and its slopes to the right and down.
    both = ops.stack([x, y])
    value, u, v = (ops.matmul(both - both[..., :1], filters) for filters in FILTERS)
    energy = channel_sum(value * value) + 1e-6
    scale = ops.rsqrt(energy)
    (a, b), u, v = ops.unstack(value * scale, 2), ops.mean(u * scale, 0), ops.mean(v * scale, 0)
    left = a - b
    uu, uv, vv, u_left, v_left, match = (
        channel_sum(p * q) for p, q in ((u, u), (u, v), (v, v), (u, left), (v, left), (a, b))
    )
    match = ops.clip(match, 0.0, 1.0)
    roundness = 4 * ops.relu(uu * vv - uv * uv) / (ops.square(uu + vv) + 1e-9)
    roundness = roundness**2 / (roundness**2 + ROUND**2)
    weights = 8 * seen[..., None] * (roundness + 0.003) * match**2 / (1.003 - match) / spacing
    # A faint patch can match well by what is fixed in the frame, such as a sensor's pattern.
    energy, total = ops.sum(energy, axis=0), ops.sum(weights, axis=1, keepdims=True) + 1e-9
    weights *= 2 * energy / (energy + ops.sum(weights * energy, axis=1, keepdims=True) / total)
    precision = ops.concatenate([uu, uv, uv, vv], axis=-1) * (weights * match / spacing)
    evidence = fitting.Evidence(
        ops.concatenate(centres, axis=-1),
        ops.reshape(precision, (-1, count, 2, 2)),
        ops.concatenate([u_left, v_left], axis=-1) * weights,
    )
    return Patches(seen, match[..., 0], roundness[..., 0], energy[..., 0], evidence)


def _patch_filters() -> list[np.ndarray]:
    """A cubic B-spline and its two slopes, less the plane that fits a patch best."""
    rows = np.eye(PATCH)
    smooth, slope = (rows[:-2] + 4 * rows[1:-1] + rows[2:]) / 6, (rows[2:] - rows[:-2]) / 2
    plane = np.reshape([np.ones((1, PATCH - 2, PATCH - 2)), *poses.lattice(PATCH - 2)], (3, -1))
    flatten = np.eye(plane.shape[1]) - np.linalg.pinv(plane) @ plane
    pairs = (smooth, smooth), (smooth, slope), (slope, smooth)
    return [(flatten @ np.kron(*pair)).T.astype("float32") for pair in pairs]


FILTERS = _patch_filters()
