"""What the flow network learns from: known flow, or how well y redraws x. Each pair's loss."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal import backends, randomness
from keras_gae._internal.resampling import edged, grid, sample
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import scenes
from keras_gae.motion.cells import CELL, as_channels
from keras_gae.motion.frames import smoothed, standard_frames
from keras_gae.motion.network import FlowNetwork

UNKNOWN = 1e9  # Flow of this size, or NaN, is not known, as in Middlebury's files.
STIFFNESS = 0.05  # What a bend in the flow costs, against a misfit of the frames.
STOCK, REHEARSED, REHEARSAL = 128, 2, 0.1  # Scenes in all, scenes in a step, and their weight.

Answer = Sequence[Tensor]  # What the network gives.


def with_unknown_marked(flow: Any) -> np.ndarray:
    """An array of flow, with `UNKNOWN` wherever it is NaN, infinite or masked."""
    flow = np.ma.filled(np.ma.asarray(flow, "float32"), UNKNOWN)
    return np.where(np.isfinite(flow), flow, UNKNOWN)


def supervised(network: FlowNetwork, frames: Tensor, truth: Tensor) -> tuple[Tensor, Answer]:
    """The error of the flow, of each pass and of the network's opinion of it; and the answer."""
    known = ops.all(ops.abs(truth) < UNKNOWN, axis=-1, keepdims=True)
    truth, known = ops.where(known, truth, 0.0), ops.cast(known[..., 0], "float32")
    passes = []

    def watch(level: int, field: Tensor) -> None:
        side = CELL << level
        corners = [(side // 2 - i, side // 2 - j) for i in (0, 1) for j in (0, 1)]
        rows, columns = (size // side for size in known.shape[1:])
        total, count = (
            sum(z[:, i::side, j::side][:, :rows, :columns] for i, j in corners)
            for z in (truth, known)
        )
        error = _length(as_channels(field)[:, :rows, :columns] - total / side)
        passes.append(_mean(_robust(error), ops.floor(count / 4)))

    flow, log_error, odds = answer = network(frames, watch=watch)
    error = _length(flow - truth)
    misjudged, surprise = misjudgement(ops.stop_gradient(error), log_error, odds)
    final = _mean(_robust(error) + 0.03 * misjudged + 0.2 * surprise, known)
    return final + 0.25 * sum(passes), answer


def misjudgement(error: Tensor, log_error: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
    """The losses of an expected error, and of the log odds that the error is at most a pixel."""
    # The least of exp(r) - r lies at the mean error. Far out it goes on straight.
    ratio = ops.log(error + 0.01) - log_error
    gamma = ops.exp(ops.minimum(ratio, 3.0)) * (1 + ops.relu(ratio - 3)) - ratio - 1
    return gamma, ops.softplus(ops.where(error <= 1, -odds, odds))


def rehearsing(network: FlowNetwork, x: Tensor, y: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """`unsupervised` for these grey frames, and the loss on a few scenes that go along with them.

    Frames alone say nothing of the error. Without the scenes, the network would forget how to
    judge it, and how to follow whatever these frames do not show.
    """
    chance = randomness.uniform(key, backends.first_row(x) + ops.arange(REHEARSED, dtype="int32"))
    rows = ops.cast(chance * STOCK, "int32")
    a, b, truth = (ops.cast(backends.take(z, rows), "float32") for z in _stock(*x.shape[1:]))
    unknown = ops.zeros_like(x)[..., None] + np.full(2, UNKNOWN, "float32")
    frames = standard_frames([ops.concatenate([a, x]), ops.concatenate([b, y])])
    losses, answer = supervised(network, frames, ops.concatenate([truth, unknown]))
    own = unsupervised(frames, answer)[REHEARSED:]
    return own, REHEARSAL * ops.mean(losses[:REHEARSED])


@functools.lru_cache(1)
def _stock(height: int, width: int) -> list[np.ndarray]:
    rng, bank = np.random.default_rng(0), scenes.textures(STOCK // 2, seed=0)
    parts = zip(*(scenes.scene(rng, bank, max(height, width)) for _ in range(STOCK)), strict=True)
    return [np.stack(z)[:, :height, :width] for z in parts]


def unsupervised(frames: Tensor, answer: Answer) -> Tensor:
    """How far the detail of y, moved back by the flow, is from x's; and how much the flow bends."""
    # Interpolation between pixels would distort the finest detail.
    (x, y), (flow, _, odds) = ops.split(smoothed(frames), 2), answer
    (right, down), (_, height, width) = grid(x), x.shape
    right, down = right + flow[..., 0], down + flow[..., 1]
    seen = (right >= 1) & (right <= width - 2) & (down >= 1) & (down <= height - 2)
    misfit = _robust(_length(_detail(sample(y, right, down)) - _detail(x)))
    # What the network takes for hidden cannot be redrawn: it counts, but teaches little.
    trust = ops.stop_gradient(0.1 + 0.9 * ops.sigmoid(odds))
    misfit = trust * misfit + (1 - trust) * ops.stop_gradient(misfit)
    bends = [
        _length(z[:, 2 * CELL :] - 2 * z[:, CELL:-CELL] + z[:, : -2 * CELL])
        for z in (flow, ops.swapaxes(flow, 1, 2))
        if z.shape[1] > 2 * CELL
    ]
    stiffness = STIFFNESS * sum(ops.mean(_robust(z), (1, 2)) for z in bends)
    return _mean(misfit, ops.cast(seen, "float32")) + stiffness


def _detail(images: Tensor) -> Tensor:
    """Soft signs of the slopes to the right and down, which a change of light leaves alone."""
    z = edged(images, 1, 1)
    slopes = ops.stack([z[:, 1:-1, 2:] - z[:, 1:-1, :-2], z[:, 2:, 1:-1] - z[:, :-2, 1:-1]], -1)
    return slopes * ops.rsqrt(ops.square(slopes) + 0.25)


def _length(vectors: Tensor) -> Tensor:
    return ops.sqrt(ops.sum(ops.square(vectors), axis=-1) + 1e-4)


def _robust(error: Tensor) -> Tensor:
    """Tenths of a pixel count, beside the few places that are far off."""
    return (error + 0.05) ** 0.6


def _mean(z: Tensor, weights: Tensor) -> Tensor:
    return ops.sum(z * weights, axis=(1, 2)) / (ops.sum(weights, axis=(1, 2)) + 1e-6)
