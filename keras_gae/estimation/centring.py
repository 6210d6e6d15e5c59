"""Finding a point of x and its image in y, about which the turn can then be measured.

A pose is an angle in radians, `(n, k)`, and the shift `(right, down)` after it, `(n, k, 2)`.
"""

from collections.abc import Callable
from typing import Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.algebra import (
    TINY,
    cross,
    normal_equations,
    power,
    solve,
    turned_back,
    turning,
)
from keras_gae._internal.backends import argmax
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import Fitted
from keras_gae.estimation.resampling import size_of, view

REACH = 4  # The coarse filters slide this many of their pixels each way.
ANGLES = np.linspace(-np.pi, np.pi, 48, endpoint=False, dtype="float32")
NEAR = (np.cos(ANGLES[:, None] - ANGLES) > 0.9).astype("float32")  # These belong to one peak.
REFINEMENTS = 2
FARTHEST = 0.25  # Of the shorter side.
STARTS = 3
DAMPING = 1e-4 * np.eye(4, dtype="float32")


@keras.saving.register_keras_serializable(package="keras_gae")
class Centring(Fitted):
    """Slides rotation filters over both images, then refines the best matches by Gauss-Newton.

    It gives three answers for each pair, as a nearly symmetric object also fits half a turn away,
    and only a closer look can tell which is right.
    """

    coarse: Tensor  # (side, side, 2 * components): real parts, then imaginary parts.
    coarse_harmonics: Tensor  # (components,)
    fine: Tensor  # (side, side, 3, 2 * components): with their slopes to the right and down.
    fine_harmonics: Tensor

    @classmethod
    def from_filters(
        cls, coarse: tuple[np.ndarray, np.ndarray], fine: tuple[np.ndarray, np.ndarray]
    ) -> Self:
        """Each argument is filters `(side, side, 2 * components)` and their harmonics."""
        distances = np.subtract.outer(*[np.arange(len(fine[0]))] * 2)
        derivative = (-1.0) ** distances / np.where(distances, distances, np.inf)  # Of a sinc.
        right, down = -derivative @ fine[0], np.tensordot(-derivative, fine[0], 1)
        return cls.of(
            [360.0],
            coarse=coarse[0],
            coarse_harmonics=coarse[1],
            fine=np.stack([fine[0], right, down], axis=2),
            fine_harmonics=fine[1],
        )

    def call(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """From grey images to `STARTS` poses for each pair."""
        side = self.fine.shape[0]

        def step(p: Tensor, q: Tensor, span: Tensor, angle: Tensor) -> Tensor:
            return self._step(view(x, p, span, side), view(y, q, span, side), angle)

        return improved(*self._search(x, y), step, REFINEMENTS, size_of(x), side)[:2]

    def _search(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The poses of the best matches on a grid."""
        side, canvas = ops.min(size_of(x)), self.coarse.shape[0] + 2 * REACH
        steps = np.arange(-REACH, REACH + 1, dtype="float32")
        places = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)

        def slide(images: Tensor) -> Tensor:
            small = view(images, ops.zeros((1, 2)), side * ops.ones((1, 2)), canvas)
            z = ops.conv(
                small[..., None], ops.expand_dims(self.coarse, 2), data_format="channels_last"
            )
            return _unit(ops.reshape(z, (-1, len(places), self.coarse.shape[-1])))

        # Equal places match if the turn is about them, and opposite ones if it is mostly a shift.
        a, b = slide(x), slide(y)
        products = ops.concatenate([cross(a, b), cross(a, ops.flip(b, axis=1))], axis=1)
        turns = ops.expand_dims(self.coarse_harmonics, 1) * ANGLES
        scores = ops.matmul(products, ops.concatenate([ops.cos(turns), ops.sin(turns)]))
        by_angle, peaks = ops.max(scores, axis=1), []
        for _ in range(STARTS):
            peaks.append(argmax(by_angle))
            by_angle = by_angle - 2 * ops.take(NEAR, peaks[-1], axis=0)
        chosen = ops.stack(peaks, axis=1)
        angle, columns = (
            ops.take(ANGLES, chosen),
            ops.take(np.eye(len(ANGLES), dtype="float32"), chosen, axis=0),
        )
        best = argmax(ops.matmul(columns, ops.swapaxes(scores, 1, 2)))
        p, q = (ops.take(np.vstack([places, sign * places]), best, axis=0) for sign in (1, -1))
        return angle, shift_between(p, q, angle) * (side / canvas)

    def offset(self, x: Tensor, y: Tensor, angle: Tensor) -> Tensor:
        """How many of their pixels two views seem to lie apart, once this angle is undone."""
        return ops.sqrt(power(self._step(x, y, angle)[:, 1:3]))[:, 0]

    def _step(self, x: Tensor, y: Tensor, angle: Tensor) -> Tensor:
        pixels, width = self.fine.shape[0] ** 2, self.fine.shape[-1]

        def respond(views: Tensor) -> Tensor:
            z = ops.matmul(ops.reshape(views, (-1, pixels)), ops.reshape(self.fine, (pixels, -1)))
            z = ops.reshape(z, (-1, 3, width))
            return z * ops.rsqrt(ops.sum(ops.square(z[:, :1]), axis=-1, keepdims=True) + TINY)

        return pose_step(respond(x), respond(y), self.fine_harmonics, angle)


def pose_step(a: Tensor, b: Tensor, harmonics: Tensor, angle: Tensor) -> Tensor:
    """The Gauss-Newton step in `(angle, right, down, contrast)` that makes two views agree.

    `a` and `b` are `(n, 3, 2 * components)`: responses, and their slopes to the right and down.
    """
    # In a nested loop, tf2onnx may forget the rank of whatever comes from a weight.
    turn, harmonics = ops.reshape(angle, (-1, 1, 1)), ops.reshape(harmonics, (-1,))
    b, cos, sin = turned_back(b, turn * harmonics), ops.cos(turn), ops.sin(turn)
    mean = (a[:, :1] + b[:, :1]) / 2
    # How a - b changes with the angle, and as p moves by half a step and q by the other half.
    right = (a[:, 1:2] + cos * b[:, 1:2] - sin * b[:, 2:]) / 2
    down = (a[:, 2:] + sin * b[:, 1:2] + cos * b[:, 2:]) / 2
    slopes = ops.concatenate([turning(mean, harmonics), right, down, mean], axis=1)
    normal, gradient = normal_equations(slopes, b[:, 0] - a[:, 0])
    return solve(normal + DAMPING, gradient)


def improved(
    angle: Tensor, shift: Tensor, step: Callable[..., Tensor], count: int, size: Tensor, side: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Poses after `count` steps, and the last change of angle.

    `step(p, q, span, angle)` is the `pose_step` of views of this `side`, in images of this `size`.
    """
    shape = (-1, shift.shape[1], 4)

    def advance(_: Tensor, state: Tensor) -> Tensor:
        angle = state[..., 0]
        p, q, span = windows(angle, state[..., 1:3], size)
        change = ops.reshape(step(p, q, span, angle), shape)
        move = ops.clip(change[..., 1:3], -2, 2) * span / (2 * side)
        turn = ops.clip(change[..., 0], -0.2, 0.2)
        shift = shift_between(p + move, q - _turned(move, angle), angle + turn)
        return ops.concatenate([(angle + turn)[..., None], shift, turn[..., None]], axis=-1)

    state = ops.concatenate([angle[..., None], shift, angle[..., None]], axis=-1)
    state = ops.reshape(ops.fori_loop(0, count, advance, state), shape)
    return state[..., 0], state[..., 1:3], state[..., 3]


def windows(angle: Tensor, shift: Tensor, size: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The matching points p and q nearest the centres, and the largest square about both."""
    limit = FARTHEST * ops.min(size)
    q = shift / 2 * (limit / ops.maximum(ops.sqrt(power(shift / 2) + TINY), limit))
    p = -_turned(q, -angle)
    room = size - 2 * ops.maximum(ops.abs(p), ops.abs(q))
    return p, q, ops.minimum(room, ops.flip(room, axis=-1))


def shift_between(p: Tensor, q: Tensor, angle: Tensor) -> Tensor:
    """The shift that takes p to q after this turn."""
    return q - _turned(p, angle)


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    """Counter-clockwise as displayed, where the second axis points down."""
    cos, sin, right, down = ops.cos(angle), ops.sin(angle), points[..., 0], points[..., 1]
    return ops.stack([cos * right + sin * down, cos * down - sin * right], axis=-1)


def _unit(z: Tensor) -> Tensor:
    return z * ops.rsqrt(ops.sum(ops.square(z), axis=-1, keepdims=True) + TINY)
