"""Better poses: from optical flow on small views, and then from patches of the frames."""

from typing import NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.images import standardize
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import fitting, poses
from keras_gae.motion.cells import CELL, channel_sum
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.poses import Window
from keras_gae.motion.pyramid import Atlas, sample

LEVELS = 7  # Of the frames' pyramids.
VIEW = 96  # The side of the views on which the flow is found.
PASSES = 2, 2  # Of the flow network there: on the finest level, and on the others.
POINTS = 20  # Patches along each side of a window.
PATCH = 10  # The side of one, with the border that its slopes need.
ROUND = 0.3  # The roundness of a patch's slopes at which it counts half.


class Guess(NamedTuple):
    """k poses, and what follows from each."""

    pose: Tensor
    sign: Tensor  # -1 if y's contrast is inverted.
    window: Window
    zoom: Tensor  # y's pixels in one of x's.

    @property
    def unit(self) -> Tensor:
        """y's pixels in one of the window's units."""
        return self.window.radius * self.zoom

    @property
    def finest(self) -> Tensor:
        """The larger of x's and y's pixels, in the window's units."""
        return ops.maximum(1.0, 1 / self.zoom) / self.window.radius

    @property
    def coarsest(self) -> Tensor:
        """A pixel of the small views."""
        return ops.maximum(2 / VIEW, self.finest)


class Pair(NamedTuple):
    """Frames of one contrast. y holds one image, or one for each pose."""

    x: Atlas
    y: Atlas
    mask: Atlas

    @classmethod
    def of(cls, x: Tensor, y: Tensor, mask: Tensor) -> Self:
        """From grey `(n, height, width)` images. What the mask hides has no effect."""
        x = (x - x[:, :1, :1] * mask[:, :1, :1]) * mask
        x = (x - ops.sum(x) / (ops.sum(mask) + 1e-6)) * mask
        x, y = (
            Atlas.of(z, LEVELS)
            for z in (ops.concatenate([standardize(x)[0], mask]), standardize(y)[0])
        )
        return cls(x.only(0), y, x.only(1))

    def guess(self, pose: Tensor, sign: Tensor) -> Guess:
        window = Window.shared(pose, self.x.size, self.y.size)
        return Guess(pose, sign, window, window.zoom(pose))

    def read(
        self,
        guess: Guess,
        here: list[Tensor],
        there: list[Tensor],
        spacing: Tensor,
        cubic: bool = False,
    ) -> list[Tensor]:
        """x and y at points of the window that are `spacing` of its units apart."""
        matrix, spacing = guess.window.matrix, spacing * guess.window.radius
        x = self.x.read(guess.window.pixels(*here), spacing, cubic)
        y = self.y.read(
            poses.apply(ops.matmul(guess.pose, matrix), *there), spacing * guess.zoom, cubic
        )
        return [x, y * guess.sign[:, None, None]]

    def seen(self, guess: Guess, at: list[Tensor], margin: Tensor) -> Tensor:
        """1 for points of the window that both frames show, with a margin in its units."""
        here, margin = guess.window.pixels(*at), margin * guess.window.radius
        counts = ops.cast(self.mask.read(here, margin) > 0.97, "float32")
        here_margin, there_margin = (z[:, None, None] for z in (margin, margin * guess.zoom))
        there = poses.inside(self.y.size, poses.apply(guess.pose, *here), there_margin)
        return counts * poses.inside(self.x.size, here, here_margin) * there

    def overlap(self, guess: Guess) -> tuple[list[Tensor], Tensor]:
        """Points of the window, and weights that average over those which both frames show."""
        at = list(guess.window.points(8))
        seen = self.seen(guess, at, 0 * guess.zoom)
        return at, seen / (ops.sum(seen, axis=(1, 2), keepdims=True) + 1e-6)

    def distance(self, guess: Guess, others: Tensor) -> Tensor:
        """The mean distance in y between where the guess and other poses send those points."""
        at, shares = self.overlap(guess)
        here = guess.window.pixels(*at)
        (a, b), (c, d) = poses.apply(guess.pose, *here), poses.apply(others, *here)
        return ops.sum(shares * ops.sqrt(ops.square(a - c) + ops.square(b - d)), axis=(1, 2))


class Patches(NamedTuple):
    """How `(k, m)` patches of x compare with y."""

    seen: Tensor  # 1 where both frames show one.
    match: Tensor  # Their correlation, from 0 to 1.
    roundness: Tensor  # 0 for a straight edge, which cannot tell where along it it lies.
    energy: Tensor
    evidence: fitting.Evidence


def compare(
    pair: Pair, guess: Guess, at: list[Tensor], moves: Tensor, spacing: Tensor, cubic: bool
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
    x, y = pair.read(guess, here, there, spacing[:, 0, 0], cubic)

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
    precision = ops.concatenate([uu, uv, uv, vv], axis=-1) * (weights * match / spacing)
    evidence = fitting.Evidence(
        ops.concatenate(centres, axis=-1),
        ops.reshape(precision, (-1, count, 2, 2)),
        ops.concatenate([u_left, v_left], axis=-1) * weights,
    )
    return Patches(seen, match[..., 0], roundness[..., 0], ops.sum(energy[..., 0], 0), evidence)


class Fit(NamedTuple):
    """How well each pose fits on the small views."""

    support: Tensor  # The share of the window whose patches match, and move with the pose.
    dissent: Tensor  # The share whose patches match, but move otherwise.
    spread: Tensor  # How widely the first lie: the root of the determinant of their covariance.
    misfit: Tensor  # The share of the patches' energy that it leaves unexplained.


def by_flow(network: FlowNetwork, pair: Pair, guess: Guess) -> tuple[Guess, Fit]:
    """The poses after one robust fit to the flow that they leave."""
    window = guess.window
    least = ops.maximum(0.5, 0.3 * VIEW * guess.finest)[:, None]
    window = window._replace(extent=ops.maximum(window.extent, least))
    pixel, points = 2 * window.extent / VIEW, list(window.points(VIEW))
    spacing = ops.sqrt(pixel[:, 0] * pixel[:, 1])
    seen = pair.seen(guess, list(window.points(VIEW // CELL)), CELL / 2 * spacing)
    views = ops.concatenate(pair.read(guess, points, points, spacing))
    views = _standard(views, ops.concatenate([seen, seen]))
    field = network.coarse_to_fine(views, [ops.array(n) for n in PASSES]).field

    at = list(window.points(POINTS))
    cells = ((z + 1) * VIEW / CELL / 2 - 0.5 + 0 * at[0] for z in poses.lattice(POINTS))
    right, down = (ops.concatenate([z, z]) for z in cells)
    moves = sample(ops.concatenate(ops.unstack(field, 2)), right, down)
    moves = ops.stack(ops.split(ops.reshape(moves, (-1, POINTS**2)), 2), axis=-1) * pixel[:, None]
    patches = compare(pair, guess, at, moves, spacing, cubic=False)
    trust, at = patches.seen * patches.roundness * patches.match**2, patches.evidence.at
    change, agreeing = fitting.robust_fit(at, moves, trust, 0.6 * spacing[:, None])

    backing, count = trust * agreeing, ops.sum(patches.seen, axis=1) + 0.05 * POINTS**2
    shares = (backing / (ops.sum(backing, axis=1, keepdims=True) + 1e-6))[..., None]
    at = at - ops.sum(shares * at, axis=1, keepdims=True)
    c = ops.matmul(ops.swapaxes(shares * at, 1, 2), at)
    energy = patches.seen * patches.roundness * ops.sqrt(patches.energy)
    fit = Fit(
        ops.sum(backing, axis=1) / count,
        ops.sum(trust * (1 - agreeing) ** 2, axis=1) / count,
        ops.sqrt(ops.relu(c[:, 0, 0] * c[:, 1, 1] - ops.square(c[:, 0, 1]))),
        1 - ops.sum(energy * patches.match * agreeing, axis=1) / (ops.sum(energy, axis=1) + 1e-6),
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


def by_patches(pair: Pair, guess: Guess, steps: int) -> Polish:
    """Two steps on patches that shrink to the frames' own pixels, and the rest on those.

    Each step takes other patches, and adds to what the last ones knew. Both frames are read between
    their pixels, at fractions that differ from patch to patch, so errors of interpolation cancel.
    """
    window, fine, coarse = guess.window, guess.finest, guess.coarsest
    jitter = np.random.default_rng(0).uniform(-0.5, 0.5, (2, POINTS, POINTS)).astype("float32")
    sides = np.array([(1, -1), (-1, 1), (1, 1), (-1, -1)], "float32") / (2 * POINTS)

    def step(done: Tensor, last: Polish) -> Polish:
        progress = ops.cast(done, "float32") / 2
        spacing = coarse * (fine / coarse) ** ops.minimum(progress, 1.0)
        inner = window._replace(extent=ops.relu(window.extent - (PATCH / 2 * spacing)[:, None]))
        aside = (inner.extent * backends.take(sides, done % 4))[..., None, None]
        at = [
            z + aside[:, i] + spacing[:, None, None] * jitter[i]
            for i, z in enumerate(inner.points(POINTS))
        ]
        patches = compare(pair, guess._replace(pose=last.pose), at, None, spacing, cubic=True)
        change, known = fitting.fit(
            patches.evidence, last.known * ops.where(progress > 1, 0.7, 0.25)
        )
        support = ops.sum(patches.seen * patches.roundness * patches.match**2, axis=1)
        support = support / (ops.sum(patches.seen, axis=1) + 0.05 * POINTS**2)
        pose = window.changed(last.pose, fitting.as_matrix(change))
        return Polish(pose, known, support, ops.sqrt(ops.sum(ops.square(change), axis=1)))

    prior = np.eye(8, dtype="float32") * (4 / coarse**2)[:, None, None]
    return ops.fori_loop(0, steps, step, Polish(guess.pose, prior, fine, fine))


def _patch_filters() -> list[np.ndarray]:
    """A cubic B-spline and its two slopes, less the plane that fits a patch best."""
    rows = np.eye(PATCH)
    smooth, slope = (rows[:-2] + 4 * rows[1:-1] + rows[2:]) / 6, (rows[2:] - rows[:-2]) / 2
    plane = np.reshape([np.ones((1, PATCH - 2, PATCH - 2)), *poses.lattice(PATCH - 2)], (3, -1))
    flatten = np.eye(plane.shape[1]) - np.linalg.pinv(plane) @ plane
    pairs = (smooth, smooth), (smooth, slope), (slope, smooth)
    return [(flatten @ np.kron(*pair)).T.astype("float32") for pair in pairs]


FILTERS = _patch_filters()
