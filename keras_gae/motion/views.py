"""Two frames, as they look through guesses at the pose between them."""

from typing import NamedTuple, Self

from keras import ops

from keras_gae._internal.algebra import product
from keras_gae._internal.resampling import Kernel, linear
from keras_gae._internal.tensors import Tensor
from keras_gae.motion import poses
from keras_gae.motion.cells import CELL
from keras_gae.motion.frames import standard
from keras_gae.motion.poses import Window
from keras_gae.motion.pyramid import Pyramid

VIEW = 96  # The side of the views on which the flow is found.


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

    def distance(self, others: Tensor, at: list[Tensor], shares: Tensor) -> Tensor:
        """The mean distance in y between where this and other poses send points of the window."""
        here = self.window.pixels(*at)
        (a, b), (c, d) = poses.apply(self.pose, *here), poses.apply(others, *here)
        return ops.sum(shares * ops.sqrt(ops.square(a - c) + ops.square(b - d)), axis=(1, 2))


class Pair(NamedTuple):
    """Frames of one contrast. y holds one image, or one for each pose."""

    x: Pyramid
    y: Pyramid
    mask: Pyramid
    counts: Tensor  # The mask, coarsely.

    @classmethod
    def of(cls, x: Tensor, y: Tensor, mask: Tensor) -> Self:
        """From grey `(n, height, width)` images. What the mask hides has no effect."""
        x, y = Pyramid.of(ops.concatenate([standard(x, mask), mask])), Pyramid.of(standard(y))
        shares = x.only(1).read(poses.spread_over(x.size, 32), ops.min(x.size)[None] / 32)
        counts = ops.cast(ops.reshape(shares, (1, 32, 32)) > 0.3, "float32")
        return cls(x.only(0), y, x.only(1), counts)

    def guess(self, pose: Tensor, sign: Tensor) -> Guess:
        window = Window.shared(pose, self.x.size, self.y.size, self.counts)
        return Guess(pose, sign, window, window.zoom(pose))

    def read(
        self,
        guess: Guess,
        here: list[Tensor],
        there: list[Tensor],
        spacing: Tensor,
        kernel: Kernel = linear,
    ) -> list[Tensor]:
        """x and y at points of the window that are `spacing` of its units apart."""
        matrix, spacing = guess.window.matrix, spacing * guess.window.radius
        x = self.x.read(guess.window.pixels(*here), spacing, kernel)
        y = self.y.read(
            poses.apply(product(guess.pose, matrix), *there), spacing * guess.zoom, kernel
        )
        return [x, y * guess.sign[:, None, None]]

    def seen(self, guess: Guess, at: list[Tensor], margin: Tensor) -> Tensor:
        """1 for points of the window that both frames show, with a margin in its units."""
        here, margin = guess.window.pixels(*at), margin * guess.window.radius
        counts = ops.cast(self.mask.read(here, margin) > 0.97, "float32")
        here_margin, there_margin = (z[:, None, None] for z in (margin, margin * guess.zoom))
        there = poses.inside(self.y.size, poses.apply(guess.pose, *here), there_margin)
        return counts * poses.inside(self.x.size, here, here_margin) * there

    def views(self, guess: Guess) -> tuple[Tensor, Tensor, Window, Tensor]:
        """Small views of x and then of y; the cells that both show; their window and spacing."""
        window = guess.window
        # They show the middle of a long strip, and are neither very narrow nor much enlarged.
        longer = ops.minimum(1.0, 6 * ops.min(window.extent, axis=1, keepdims=True))
        least = ops.maximum(longer / 2, 0.3 * VIEW * guess.finest[:, None])
        window = window._replace(extent=ops.maximum(ops.minimum(window.extent, longer), least))
        spacing, points = 2 / VIEW * ops.sqrt(ops.prod(window.extent, 1)), list(window.points(VIEW))
        seen = self.seen(guess, list(window.points(VIEW // CELL)), CELL / 2 * spacing)
        return ops.concatenate(self.read(guess, points, points, spacing)), seen, window, spacing

    def overlap(self, guess: Guess) -> tuple[list[Tensor], Tensor]:
        """Points of the window, and weights that average over those which both frames show."""
        at = list(guess.window.points(8))
        seen = self.seen(guess, at, 0 * guess.zoom)
        return at, seen / (ops.sum(seen, axis=(1, 2), keepdims=True) + 1e-6)
