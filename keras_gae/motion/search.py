"""Poses worth refining, from round patches that are matched at any angle, zoom and contrast."""

from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.algebra import channel_sum, turned_back
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import fitting, poses
from keras_gae.motion.pyramid import Pyramid

RIVALS = 4  # No movement is one of them.
PATCH, STRIDE = 16, 2
# The longer side of each view of a frame, and how many of its patches along that side are sought.
VIEWS = {224: 0, 158: 12, 112: 9, 80: 7, 56: 5, 40: 0}


class Patches(NamedTuple):
    """Some of a frame's. All but `looks` are `(m,)`."""

    looks: Tensor  # (m, 2 * components): a unit vector, the same at any angle; 0 if out of view.
    right: Tensor
    down: Tensor
    angle: Tensor
    pixel: Tensor  # The frame's pixels in one of the patch's.


class Matches(NamedTuple):
    """Patches of x and of y that look alike. The first half were sought in y, the second in x."""

    x: Patches
    y: Patches
    sign: Tensor  # -1 for inverted contrast, and 0 for no match.


class Starts(NamedTuple):
    """k poses to refine."""

    pose: Tensor
    sign: Tensor  # -1 if y's contrast is inverted.
    votes: Tensor  # The share of the matches that agree with it.


NO_STARTS = Starts(*(np.zeros(shape, "float32") for shape in [(0, 3, 3), 0, 0]))


class PoseSearch(keras.Layer):
    """Matches patches through a tied model's rotation filters, and lets the matches vote.

    When a patch turns by θ, the response of a filter of harmonic m turns by mθ. The first filter's
    harmonic is 1, so it gives each patch an angle of its own, and all responses are turned back by
    that. One matrix product then compares patches at every angle. Inverted contrast only negates
    the even harmonics, which are the second half.
    """

    def __init__(self, components: int, **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        shape = (PATCH, PATCH, 1, 2 * components)
        self.filters = self.add_weight(shape, "zeros", trainable=False, name="filters")
        self.harmonics = self.add_weight((components,), "zeros", trainable=False, name="harmonics")
        self.built = True

    def starts(self, x: Pyramid, y: Pyramid, mask: Pyramid) -> Starts:
        """No movement, and the poses with the most votes."""
        a, b = self._describe(x, y, mask)
        (p, q, sign), (s, r, other) = self._match(a, b), self._match(b, a)
        halves = Matches(p, q, sign), Matches(r, s, other)
        matches = keras.tree.map_structure(lambda *z: ops.concatenate(z), *halves)
        pose, sign = _elect(matches, x.size)
        return Starts(pose, sign, _share_of_votes(matches, pose, x.size, y.size))

    def _describe(self, x: Pyramid, y: Pyramid, mask: Pyramid) -> list[Patches]:
        side, (right, down) = max(VIEWS), LAYOUT.at

        def view(frame: Pyramid) -> Tensor:
            square = ops.maximum(frame.size, ops.max(frame.size))
            return frame.read(poses.spread_over(square, side), square[:1] / side)

        views, responses = ops.concatenate([view(x), view(y)]), []
        for shrink in LAYOUT.shrinks:
            small = ops.matmul(ops.matmul(shrink, views), shrink.T)[..., None]
            z = ops.conv(small, self.filters, STRIDE, "valid", "channels_last")
            responses.append(ops.reshape(z, (2, -1, z.shape[-1])))
        z = ops.concatenate(responses, axis=1)
        count = self.harmonics.shape[0]
        angle = ops.arctan2(z[..., count], z[..., 0] + 1e-12)
        z = turned_back(z, angle[..., None] * self.harmonics)
        z = z * ops.rsqrt(channel_sum(z * z) + 1e-2)

        found = []
        for i, frame in enumerate((x, y)):
            longer = ops.max(frame.size)
            at, pixel = (right * longer - 0.5, down * longer - 0.5), LAYOUT.pixel * longer
            seen = poses.inside(frame.size, at, 0.35 * PATCH * pixel)
            if frame is x:
                share = mask.read((z[None, None] for z in at), ops.reshape(longer / 32, (1,)))
                seen = seen * ops.cast(share[0, 0] > 0.9, "float32")
            found.append(Patches(z[i] * seen[:, None], *at, angle[i], pixel))
        return found

    def _match(self, a: Patches, b: Patches) -> tuple[Patches, Patches, Tensor]:
        """In each block of a, the patch of the clearest angle; its best match; the sign."""
        clarity = backends.take(a.looks[:, 0], LAYOUT.blocks)
        rows = ops.sum(ops.cast(backends.chosen(clarity), "int32") * LAYOUT.blocks, axis=1)
        a = Patches(*(backends.take(z, rows) for z in a))
        half = self.harmonics.shape[0] // 2
        parts = [ops.reshape(z.looks, (-1, 2, 2 * half)) for z in (a, b)]
        odd, even = (
            [ops.reshape(z[..., i : i + half], (-1, 2 * half)) for z in parts] for i in (0, half)
        )
        both = [ops.matmul(p, ops.transpose(q)) for p, q in (odd, even)]
        best = backends.argmax(both[0] + ops.abs(both[1]))
        b = Patches(*(backends.take(z, best) for z in b))
        return a, b, ops.sign(ops.sum(even[0] * backends.take(even[1], best), axis=1))


def _share_of_votes(matches: Matches, pose: Tensor, x_size: Tensor, y_size: Tensor) -> Tensor:
    """Of the patches that each pose keeps in view, the share that were matched where it puts them.

    It is low for a repeating pattern, whose patches find any of their copies.
    """
    p, q, sign = matches
    there, here = (
        poses.apply(pose, p.right, p.down),
        poses.apply(poses.inverse(pose), q.right, q.down),
    )
    right = ops.square(there[0] - q.right) + ops.square(there[1] - q.down) < 9 * q.pixel**2
    first = np.arange(sign.shape[0]) < sign.shape[0] // 2
    seen = ops.abs(sign) * ops.where(first, poses.inside(y_size, there), poses.inside(x_size, here))
    return ops.sum(seen * ops.cast(right, "float32"), (1, 2)) / (ops.sum(seen, (1, 2)) + 1)


def _elect(matches: Matches, size: Tensor) -> tuple[Tensor, ...]:
    """The rival poses for an x of this size, and the sign of y's contrast under each.

    Each match is a pose. Those that most others agree with are fitted to those others.
    """
    p, q, sign = matches
    zoom, angle = q.pixel / p.pixel, p.angle - q.angle + np.pi * (sign - 1) / 2
    cos, sin = zoom * ops.cos(angle), zoom * ops.sin(angle)
    shift = q.right - cos * p.right + sin * p.down, q.down - sin * p.right - cos * p.down
    own = poses.similarity(cos, sin, *shift)
    right, down = (z[:, 0] for z in poses.apply(poses.inverse(own), q.right, q.down))
    miss = ops.square(right - p.right) + ops.square(down - p.down)
    reach = ops.square(p.right - p.right[:, None]) + ops.square(p.down - p.down[:, None])
    unlike = ops.square(cos - cos[:, None]) + ops.square(sin - sin[:, None])
    alike = (unlike < 0.3 * zoom * zoom[:, None]) & (sign * sign[:, None] > 0)
    # A match's angle and zoom are rough, so the further another lies, the more it may miss.
    agree = ops.cast(alike & (miss < 0.08 * reach + 9 * p.pixel**2), "float32")

    radius = ops.max(size)[None] / 2
    frame = poses.similarity(radius, 0 * radius, *ops.split(size / 2, 2))
    window = poses.Window(frame, radius, None)
    at, tolerance = ops.stack([p.right, p.down], axis=-1)[None], 1.5 * p.pixel[None] / radius

    def elect(_: Tensor, state: tuple[Tensor, Tensor, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        free, found, signs = state
        leader = backends.argmax(ops.matmul(agree, free[:, None])[:, 0] * free)[None]
        members, *ends, pose, own_sign = (
            backends.take(z, leader) for z in (agree, right, down, own, sign)
        )
        moves = (ops.stack(ends, axis=-1) - at) / radius
        change, agreeing = fitting.robust_fit(
            (at - size / 2) / radius, moves, members * free, tolerance
        )
        # Matches that the fit leaves over, such as those of a thing that moves, vote again.
        free = free * (1 - members * ops.minimum(5 * agreeing, 1.0))[0]
        found = ops.concatenate([found[1:], window.changed(pose, change)])
        return free, found, ops.concatenate([signs[1:], own_sign])

    unmoved = ops.array(np.tile(poses.IDENTITY, (RIVALS, 1, 1))), ops.ones((RIVALS,), "float32")
    return ops.fori_loop(0, RIVALS - 1, elect, (ops.abs(sign), *unmoved))[1:]


class _Layout:
    """Where the patches of all views lie, in shares of a frame's longer side."""

    def __init__(self) -> None:
        self.shrinks, places, blocks, first = [], [], [], 0
        fine = (np.arange(max(VIEWS)) + 0.5) / max(VIEWS)
        for side, sought in VIEWS.items():
            gaps = (np.arange(side)[:, None] + 0.5) - fine * side
            weights = np.exp(-np.square(gaps) / 0.5) * (np.abs(gaps) < 2)
            self.shrinks.append((weights / weights.sum(axis=1, keepdims=True)).astype("float32"))
            count = (side - PATCH) // STRIDE + 1
            down, right = (STRIDE * np.indices((count, count)).reshape(2, -1) + PATCH / 2) / side
            places.append([right, down, np.full(count**2, 1 / side)])
            corners = np.linspace(0, count - 4, sought).round()[:, None] + np.arange(4)
            block = first + corners[:, None, :, None] * count + corners[:, None]
            blocks.append(block.reshape(-1, 16))
            first += count**2
        *self.at, self.pixel = np.concatenate(places, axis=1).astype("float32")
        self.blocks = np.concatenate(blocks).astype("int32")


LAYOUT = _Layout()
