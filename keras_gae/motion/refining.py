"""Better poses: from optical flow on small views, and then from patches of the frames."""

from typing import NamedTuple

import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.resampling import linear, sample, smooth
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import fitting, poses
from keras_gae.motion.cells import CELL
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.patches import PATCH, compare
from keras_gae.motion.views import VIEW, Guess, Pair

PASSES = 2, 2  # Of the flow network there: on the finest level, and on the others.
POINTS = 20  # Patches along each side of a window.


class Fit(NamedTuple):
    """How well each pose fits on the small views."""

    support: Tensor  # The share of the window whose patches match, and move with the pose.
    dissent: Tensor  # The share whose patches match, but move otherwise.
    spread: Tensor  # How widely the first lie: the root of the determinant of their covariance.
    misfit: Tensor  # The share of the patches' energy that it leaves unexplained.
    shares: Tensor  # Of the support, at each of the window's points: `(k, POINTS, POINTS)`.


def by_flow(network: FlowNetwork, pair: Pair, guess: Guess, rivals: Tensor) -> tuple[Guess, Fit]:
    """The poses after a robust fit to the flow that they leave. `rivals` is 1 for the search's.

    Those are further off, and get two rounds. Each must also keep to its own layer of the scene.
    """
    shares = guess.sign[:, None, None] * ops.ones((POINTS, POINTS), "float32")
    none = Fit._make([*4 * [guess.sign], shares])
    loyalty = ops.cast(rivals, "float32") / 3  # Movements of three of the views' pixels count half.
    return ops.fori_loop(
        0, 1 + rivals, lambda _, last: _round(network, pair, last[0], loyalty), (guess, none)
    )


def _round(network: FlowNetwork, pair: Pair, guess: Guess, loyalty: Tensor) -> tuple[Guess, Fit]:
    views, seen, window, spacing = pair.views(guess)
    views, pixel = _standard(views, ops.concatenate([seen, seen])), 2 * window.extent / VIEW
    # Where k is unknown this hides the side too, and the graph loops over levels: a third as large.
    side = VIEW + 0 * ops.shape(views)[0]
    field = network.coarse_to_fine(views[:, :side, :side], [ops.array(n) for n in PASSES]).field
    field = ops.reshape(field, (2, -1, VIEW // CELL, VIEW // CELL))

    at = list(window.points(POINTS))
    cells = ((z + 1) * VIEW / CELL / 2 - 0.5 + 0 * at[0] for z in poses.lattice(POINTS))
    right, down = (ops.concatenate([z, z]) for z in cells)
    moves = sample(ops.concatenate(ops.unstack(field, 2)), right, down)
    moves = ops.stack(ops.split(ops.reshape(moves, (-1, POINTS**2)), 2), axis=-1) * pixel[:, None]
    patches = compare(pair, guess, at, moves, spacing, linear)
    trust, at = patches.seen * patches.roundness * patches.match**2, patches.evidence.at
    near = trust / (1 + ops.sum(ops.square(moves * (loyalty / spacing)[:, None, None]), axis=-1))
    near *= ops.sum(trust, axis=1, keepdims=True) / (ops.sum(near, axis=1, keepdims=True) + 1e-9)
    change, agreeing = fitting.robust_fit(at, moves, near, 0.6 * spacing[:, None])

    agreeing = ops.where(poses.is_sound(change)[:, None], agreeing, 0.0)  # Else it is not made.
    backing, count = trust * agreeing, ops.sum(patches.seen, axis=1) + 0.05 * POINTS**2
    shares = (backing / (ops.sum(backing, axis=1, keepdims=True) + 1e-6))[..., None]
    at = at - ops.sum(shares * at, axis=1, keepdims=True)
    covariance = ops.matmul(ops.swapaxes(shares * at, 1, 2), at)
    energy = patches.seen * patches.roundness * ops.sqrt(patches.energy)
    fit = Fit(
        ops.sum(backing, axis=1) / count,
        ops.sum(trust * (1 - agreeing) ** 2, axis=1) / count,
        ops.sqrt(ops.relu(poses.determinant(covariance))),
        1 - ops.sum(energy * patches.match * agreeing, axis=1) / (ops.sum(energy, axis=1) + 1e-6),
        ops.reshape(shares, (-1, POINTS, POINTS)),
    )
    return pair.guess(window.changed(guess.pose, change), guess.sign), fit


def _standard(views: Tensor, seen: Tensor) -> Tensor:
    """Zero mean and unit variance in the cells that both frames show."""
    shares = seen / (ops.sum(seen, axis=(1, 2), keepdims=True) + 1e-6)
    views = views - ops.sum(views[:, ::CELL, ::CELL] * shares, axis=(1, 2), keepdims=True)
    variance = ops.sum(ops.square(views[:, ::CELL, ::CELL]) * shares, axis=(1, 2), keepdims=True)
    return ops.clip(views * ops.rsqrt(variance + 1e-6), -8.0, 8.0)


class Polish(NamedTuple):
    """What a step of Gauss and Newton found."""

    pose: Tensor
    known: Tensor  # The information on a change to the pose, `(k, 8, 8)`.
    support: Tensor  # The share of patches that matched.
    step: Tensor  # Its size, in the window's units.


def by_patches(pair: Pair, guess: Guess, steps: Tensor) -> Polish:
    """A step on patches of a middle size, and the rest on the frames' own pixels.

    Each step takes other patches, and adds to what the last ones knew. Both frames are read between
    their pixels, at fractions that differ from patch to patch, so errors of interpolation cancel.
    """
    window, fine, coarse = guess.window, guess.finest, guess.coarsest
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (2, POINTS, POINTS)).astype("float32")
    sides = np.array([(1, -1), (-1, 1), (1, 1), (-1, -1)], "float32") / (2 * POINTS)

    def step(done: Tensor, last: Polish) -> Polish:
        progress = ops.cast(done + 1, "float32") / 2
        spacing = coarse * (fine / coarse) ** ops.minimum(progress, 1.0)
        inner = window._replace(extent=ops.relu(window.extent - (PATCH / 2 * spacing)[:, None]))
        aside = (inner.extent * backends.take(sides, done % 4))[..., None, None]
        at = [
            z + aside[:, i] + spacing[:, None, None] * jitter[i]
            for i, z in enumerate(inner.points(POINTS))
        ]
        patches = compare(pair, guess._replace(pose=last.pose), at, None, spacing, smooth)
        # The prior damps each step, so that what a sparse scene leaves open does not wander.
        earlier = last.known * ops.where(progress > 1, 0.7, 0.25)
        change, known = fitting.fit(patches.evidence, earlier + prior)
        support = ops.sum(patches.seen * patches.roundness * patches.match**2, axis=1)
        support = support / (ops.sum(patches.seen, axis=1) + 0.05 * POINTS**2)
        pose = window.changed(last.pose, fitting.as_matrix(change))
        return Polish(pose, known - prior, support, ops.sqrt(ops.sum(ops.square(change), axis=1)))

    prior = np.eye(8, dtype="float32") * (4 / coarse**2)[:, None, None]
    return ops.fori_loop(0, steps, step, Polish(guess.pose, prior, fine, fine))
