"""A pair's optical flow, both ways, in a few dozen numbers."""

import math
from collections.abc import Sequence

import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.resampling import enlarge, grid
from keras_gae._internal.tensors import Tensor
from keras_gae.motion.frames import smoothed, standard_frames
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.pyramid import halve

SMALLEST, LARGEST = 128, 2**17  # Frames are enlarged towards this side, or halved to these pixels.
REGIONS = 3  # Along each side.
FAINTEST = 0.05  # Detail below this share of the frame's contrast is not amplified any further.
SOFT = 16.0  # Pixels. Within a region, faster points count for little more than this.
REFITS = 2

# Where each part lies. Swapping x and y negates the first two, and leaves the others alone.
PARTS = {"affine": 6, "regions": 2 * REGIONS**2, "leftover": 6, "context": 2 * REGIONS**2 + 1}
PART = np.repeat(list(PARTS), list(PARTS.values()))
SWAP = np.where(np.isin(PART, ["affine", "regions"]), -1, 1)


def summarize(network: FlowNetwork, size: Sequence[int], x: Tensor, y: Tensor) -> Tensor:
    """A row for each pair of frames of this height and width. Its last number is their change."""
    frames = standard_frames([x, y])
    for _ in range(math.ceil(math.log(math.prod(size) / LARGEST, 4))):
        frames = halve(frames)
    x, y = ops.split(frames, 2)
    change = ops.log(ops.mean(ops.square(x - y), axis=(1, 2)) + 1e-3)[:, None]

    # Evenly strong detail, so that a faint texture is followed beside a bold outline.
    detail = frames - smoothed(frames, 4)
    detail = detail * ops.rsqrt(smoothed(detail * detail, 4) + FAINTEST**2)
    x, y = ops.split(images.standardize(enlarge(detail, max(SMALLEST // max(size), 1)))[0], 2)
    flow, log_error, _ = (z[:, ::2, ::2] for z in network(ops.concatenate([x, y, y, x])))

    trust, moves = 1 / (ops.exp(log_error) + 0.4), ops.unstack(flow, 2, axis=-1)
    speed = ops.sqrt(sum(z * z for z in moves) + 1e-12)
    regions = [_by_region(z / (speed + SOFT), trust) for z in (*moves, speed)]
    regions.append(ops.log(_by_region(trust, ops.ones_like(trust))))
    affine = [_plane(z, trust * trust) for z in moves]
    (a, b), (c, d), (e, f) = (
        ops.split(ops.concatenate(z, axis=1), 2) for z in (affine, regions[:2], regions[2:])
    )
    return ops.concatenate([a - b, c - d, a + b, e + f, change], axis=1)


def _places(z: Tensor) -> list[Tensor]:
    """Each column's place, `(width,)`, and each row's, `(height, 1)`: from -1 to 1."""
    return [(2 * at + 1) / (ops.max(at) + 1) - 1 for at in grid(z)]


def _by_region(z: Tensor, weights: Tensor) -> Tensor:
    """Weighted means over overlapping regions."""
    centres = (2 * np.arange(REGIONS, dtype="float32") + 1) / REGIONS - 1
    across, down = (
        ops.exp(-0.5 * ops.square(REGIONS * (ops.reshape(at, (-1, 1)) - centres)))
        for at in _places(z)
    )
    total, count = (
        ops.matmul(ops.swapaxes(ops.matmul(one, across), 1, 2), down)
        for one in (z * weights, weights)
    )
    return ops.reshape(total / count, (-1, REGIONS**2))


def _plane(z: Tensor, trust: Tensor) -> Tensor:
    """The slopes and the middle of the plane that fits most of z."""
    (right, down), weights = _places(z), trust
    for _ in range(REFITS + 1):
        shares = weights / ops.sum(weights, axis=(1, 2), keepdims=True)
        means = [ops.sum(shares * one, (1, 2), keepdims=True) for one in (right, down, z)]
        u, v, w = (one - mean for one, mean in zip((right, down, z), means, strict=True))
        uu, uv, vv, uw, vw = (
            ops.sum(shares * one, (1, 2), keepdims=True)
            for one in (u * u + 1e-3, u * v, v * v + 1e-3, u * w, v * w)
        )
        a, b = ((p - q) / (uu * vv - uv * uv) for p, q in [(vv * uw, uv * vw), (uu * vw, uv * uw)])
        weights = trust / (4 + ops.square(w - a * u - b * v))
    return ops.concatenate([a, b, means[2] - a * means[0] - b * means[1]], axis=1)[..., 0]
