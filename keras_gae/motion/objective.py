"""What the flow network learns from: known flow, or how well y redraws x. Each pair's loss."""

from typing import Any

import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.motion.cells import CELL, as_channels
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.pyramid import edged, grid, sample

UNKNOWN = 1e9  # Flow of this size, or NaN, is not known, as in Middlebury's files.


def with_unknown_marked(flow: Any) -> np.ndarray:
    """An array of flow, with `UNKNOWN` wherever it is NaN, infinite or masked."""
    flow = np.ma.filled(np.ma.asarray(flow, "float32"), UNKNOWN)
    return np.where(np.isfinite(flow), flow, UNKNOWN)


def supervised(network: FlowNetwork, frames: Tensor, truth: Tensor) -> Tensor:
    """The error of the flow and of each pass, and that of the network's opinion of its error."""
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

    flow, log_error, odds = network(frames, watch=watch)
    error = _length(flow - truth)
    # The least of exp(r) - r lies at the mean error. Far out it goes on straight.
    ratio = ops.log(ops.stop_gradient(error) + 0.01) - log_error
    misjudged = ops.exp(ops.minimum(ratio, 3.0)) * (1 + ops.relu(ratio - 3)) - ratio - 1
    surprise = ops.softplus(ops.where(error <= 1, -odds, odds))
    return _mean(_robust(error) + 0.03 * misjudged + 0.2 * surprise, known) + 0.25 * sum(passes)


def unsupervised(network: FlowNetwork, frames: Tensor) -> Tensor:
    """How far the detail of y, moved back by the flow, is from x's; and how much the flow bends."""
    (x, y), (flow, _, odds) = ops.split(frames, 2), network(frames)
    (right, down), (_, height, width) = grid(x), x.shape
    right, down = right + flow[..., 0], down + flow[..., 1]
    seen = (right >= 0) & (right <= width - 1) & (down >= 0) & (down <= height - 1)
    # What the network takes for hidden cannot be redrawn.
    weights = ops.cast(seen, "float32") * (0.1 + ops.sigmoid(ops.stop_gradient(odds)))
    misfit = _length(_detail(sample(y, right, down)) - _detail(x))
    step = 2 * CELL
    bends = [
        _length(z[:, 2 * step :] - 2 * z[:, step:-step] + z[:, : -2 * step])
        for z in (flow, ops.swapaxes(flow, 1, 2))
        if z.shape[1] > 2 * step
    ]
    return _mean(_robust(misfit), weights) + 0.1 * sum(ops.mean(_robust(z), (1, 2)) for z in bends)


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
