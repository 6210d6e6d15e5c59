"""Finding a point of x and its image in y, about which the turn can then be measured."""

from typing import Self

import keras
import numpy as np
from keras import ops

from keras_gae.backends import argmax
from keras_gae.estimation.fitted import Fitted
from keras_gae.estimation.resampling import size_of, view
from keras_gae.estimation.spectrum import TINY, power, solve
from keras_gae.tensors import Tensor

REACH = 4  # The coarse filters slide this many of their pixels each way.
ANGLES = np.linspace(-np.pi, np.pi, 48, endpoint=False, dtype="float32")
NEAR = (np.cos(ANGLES[:, None] - ANGLES) > 0.9).astype("float32")  # These belong to one peak.
REFINEMENTS = 3
FARTHEST = 0.25  # Of the shorter side.
STARTS = 3
DAMPING = 1e-4 * np.eye(3, dtype="float32")


@keras.saving.register_keras_serializable(package="keras_gae")
class Centring(Fitted):
    """Slides rotation filters over both images, then refines the best matches by Gauss-Newton.

    It gives two answers for each pair, as a nearly symmetric object also fits half a turn away,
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
        """From grey images to matching points of each: `(n, 2, 2)`, `(right, down)` last."""
        angle, shift = self._search(x, y)
        for _ in range(REFINEMENTS):
            angle, shift = self._refine(x, y, angle, shift)
        return _points(angle, shift, size_of(x))

    def _search(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The angles, and the shifts after them, of the best matches on a grid."""
        side, canvas = ops.min(size_of(x)), self.coarse.shape[0] + 2 * REACH
        steps = np.arange(-REACH, REACH + 1, dtype="float32")
        places = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)

        def slide(images: Tensor) -> Tensor:
            small = view(images, ops.zeros((1, 2)), side * ops.ones((1, 2)), canvas)
            z = ops.conv(small[..., None], ops.expand_dims(self.coarse, 2))
            return _unit(ops.reshape(z, (-1, len(places), self.coarse.shape[-1])))

        # Equal places match if the turn is about them, and opposite ones if it is mostly a shift.
        a, b = slide(x), slide(y)
        products = ops.concatenate([_cross(a, b), _cross(a, ops.flip(b, axis=1))], axis=1)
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
        return angle, (q - _turned(p, angle)) * (side / canvas)

    def _refine(self, x: Tensor, y: Tensor, angle: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        p, q = _points(angle, shift, size_of(x))
        size, span = self.fine.shape[0], common_span(p, q, size_of(x))
        step = solve(*self._linearise(view(x, p, span, size), view(y, q, span, size), angle))
        step = ops.reshape(step, (-1, STARTS, 3))
        move = ops.clip(step[..., 1:], -2, 2) * span / (2 * size)
        p, q = p + move, q - _turned(move, angle)
        angle = angle + ops.clip(step[..., 0], -0.2, 0.2)
        return angle, q - _turned(p, angle)

    def bias(self, x: Tensor, y: Tensor, angle: Tensor) -> Tensor:
        """By how much the angle between two views would change if their centres were set free."""
        normal, gradient = self._linearise(x, y, angle)
        return solve(normal, gradient)[:, 0] - gradient[:, 0] / normal[:, 0, 0]

    def _linearise(self, x: Tensor, y: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
        """The normal equations of two views for a change of `(angle, right, down)`."""
        pixels, width = self.fine.shape[0] ** 2, self.fine.shape[-1]

        def respond(views: Tensor) -> Tensor:
            z = ops.matmul(ops.reshape(views, (-1, pixels)), ops.reshape(self.fine, (pixels, -1)))
            z = ops.reshape(z, (-1, 3, width))
            return z * ops.rsqrt(ops.sum(ops.square(z[:, :1]), axis=-1, keepdims=True) + TINY)

        turn = ops.reshape(angle, (-1, 1, 1))
        phases = turn * self.fine_harmonics
        a = respond(x)
        b = _cross(ops.concatenate([ops.cos(phases), ops.sin(phases)], axis=-1), respond(y))
        real, imaginary = ops.split((a[:, :1] + b[:, :1]) / 2, 2, axis=-1)
        cos, sin = ops.cos(turn), ops.sin(turn)
        # How a - b changes with the angle, and as p moves by half a step and q by the other half.
        slopes = ops.concatenate(
            [
                ops.concatenate([-imaginary * self.fine_harmonics, real * self.fine_harmonics], -1),
                (a[:, 1:2] + cos * b[:, 1:2] - sin * b[:, 2:]) / 2,
                (a[:, 2:] + sin * b[:, 1:2] + cos * b[:, 2:]) / 2,
            ],
            axis=1,
        )
        normal = ops.sum(slopes[:, None] * slopes[:, :, None], axis=-1) + DAMPING
        return normal, ops.sum(slopes * (b[:, :1] - a[:, :1]), axis=-1)


def common_span(p: Tensor, q: Tensor, size: Tensor) -> Tensor:
    """The sides of the largest square that fits in the images about both points."""
    room = size - 2 * ops.maximum(ops.abs(p), ops.abs(q))
    return ops.minimum(room, ops.flip(room, axis=-1))


def _points(angle: Tensor, shift: Tensor, size: Tensor) -> tuple[Tensor, Tensor]:
    """Of all the points that this turn and shift match, the two nearest the centres."""
    limit = FARTHEST * ops.min(size)
    q = shift / 2 * (limit / ops.maximum(ops.sqrt(power(shift / 2) + TINY), limit))
    return -_turned(q, -angle), q


def _turned(points: Tensor, angle: Tensor) -> Tensor:
    """Counter-clockwise as displayed, where the second axis points down."""
    cos, sin, right, down = ops.cos(angle), ops.sin(angle), points[..., 0], points[..., 1]
    return ops.stack([cos * right + sin * down, cos * down - sin * right], axis=-1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    """`b · conj(a)`, in halves."""
    (p, q), (r, s) = ops.split(a, 2, axis=-1), ops.split(b, 2, axis=-1)
    return ops.concatenate([p * r + q * s, p * s - q * r], axis=-1)


def _unit(z: Tensor) -> Tensor:
    return z * ops.rsqrt(ops.sum(ops.square(z), axis=-1, keepdims=True) + TINY)
