"""From the summary of a pair's flow to its value: a linear and a kernel regression in one."""

from typing import Any, NamedTuple, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import SMALLEST, Fitted, Periods, Reading
from keras_gae.estimation.regression import embed, scale_of, spans, unembed
from keras_gae.motion.summary import PART, PARTS, SWAP

MOST_PAIRS, MOST_COMPARED = 2000, 300  # To fit to, and to choose the settings on.
RIDGES = np.logspace(-4, 0, 9)


class Settings(NamedTuple):
    linear: tuple[float, ...]  # The gain of each of the summary's parts in the linear term,
    sharpness: tuple[float, ...]  # and in the kernel.
    swapping: int | None  # What swapping x and y multiplies the value by, if anything.


NONE, AFFINE = (0, 0, 0, 0), (1, 0, 1, 0)
TERMS: list[tuple[tuple[float, ...], tuple[float, ...]]] = [
    *((linear, NONE) for linear in (AFFINE, (1, 1, 1, 0), (1, 1, 1, 1))),
    *((linear, (gain, 0, 0, 0)) for linear in (NONE, AFFINE) for gain in (0.4, 1.2)),
    *((NONE, (gain, gain, 0, context)) for gain in (0.2, 0.5) for context in (0.16, 0.4)),
]
CHOICES = [Settings(*terms, swapping) for terms in TERMS for swapping in (None, -1, 1)]


@keras.saving.register_keras_serializable(package="keras_gae")
class FlowReadout(Fitted):
    centre: Tensor  # (k,): taken off a summary,
    spread: Tensor  # (k,): which is then divided by this.
    slopes: Tensor  # (k, 2d)
    intercept: Tensor  # (2d,)
    anchors: Tensor  # (anchors, k): labelled summaries, scaled and then squashed.
    sharpness: Tensor  # (k,)
    outputs: Tensor  # (anchors, 2d)
    origin: Tensor  # As for `embed`.
    unit: Tensor

    def call(self, summaries: Tensor) -> Reading:
        z = (summaries - self.centre) / self.spread
        squashed = ops.tanh(z)
        closeness = ops.exp(-_distances(squashed * self.sharpness, self.anchors * self.sharpness))
        points = ops.matmul(z, self.slopes) + ops.matmul(closeness, self.outputs) + self.intercept
        value = unembed(points, self.periods, self.origin, self.unit)

        sizes = [
            ops.matmul(z * z, np.array(name == PART, "float32")[:, None])[:, 0] for name in PARTS
        ]
        novelty = ops.min(_distances(squashed, ops.convert_to_tensor(self.anchors)), axis=1)
        trust = ops.mean(summaries[:, -PARTS["context"] // 2 : -1], axis=1) / 2
        others = [*(ops.log(one + SMALLEST) for one in (novelty, *sizes)), summaries[:, -1]]
        return Reading(value, ops.exp(-trust), ops.ones_like(trust), others)

    def ranges(self) -> Tensor:
        """Each column's period, or the span of its labels."""
        return self.unit * spans(self.periods)

    @classmethod
    def fit(cls, summaries: np.ndarray, values: np.ndarray, periods: Periods) -> Self:
        """With the settings and the ridge whose leave-one-out error is least."""
        summaries, values = summaries[:MOST_PAIRS].astype("float64"), values[:MOST_PAIRS]
        centre = np.where(SWAP > 0, summaries.mean(axis=0), 0)
        # Numbers that hardly vary beside the others of their part are noise, and stay small.
        spread = np.mean(np.abs(summaries - centre), axis=0)
        spread += [0.1 * spread[name == PART].max() + 1e-6 for name in PART]
        z, (origin, unit) = (summaries - centre) / spread, scale_of(values, periods)
        targets = {sign: embed(sign * values, periods, origin, unit, np) for sign in (1, -1)}

        few = z[:MOST_COMPARED], {sign: one[:MOST_COMPARED] for sign, one in targets.items()}
        errors = np.array([_solve(*few, settings, RIDGES)[0] for settings in CHOICES])
        best, ridge = np.unravel_index(errors.argmin(), errors.shape)
        (weights,) = _solve(z, targets, CHOICES[best], RIDGES[[ridge]])[1]
        both, (linear, sharpness) = np.vstack([z, z * SWAP]), _gains(CHOICES[best])
        return cls.of(
            periods,
            centre=centre,
            spread=spread,
            slopes=linear[:, None] ** 2 * both.T @ weights,
            intercept=weights.sum(axis=0),
            anchors=np.tanh(both),
            sharpness=sharpness,
            outputs=weights * sharpness.any(),
            origin=origin,
            unit=unit,
        )


def _gains(settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Of each number of a summary: in the linear term, and in the kernel. Parts weigh alike."""
    sizes = list(PARTS.values())
    linear, sharpness = (np.repeat(gains / np.sqrt(sizes), sizes) for gains in settings[:2])
    return linear, sharpness


def _solve(
    z: np.ndarray, targets: dict[int, np.ndarray], settings: Settings, ridges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each ridge: the leave-one-out error, and the weights of the pairs and of their swaps.

    A pair and its swap are left out together, by fitting the even and the odd part of the value.
    """
    linear, sharpness = _gains(settings)

    def kernel(other: np.ndarray) -> np.ndarray:
        distances = _distances(np.tanh(z) * sharpness, np.tanh(other) * sharpness, np)
        return 1 + (z * linear**2) @ other.T + np.exp(-distances) * sharpness.any()

    mirror = 0 if settings.swapping is None else 1
    own, swapped = kernel(z), kernel(z * SWAP)
    misses, weights = 0.0, 0.0
    for sign in {mirror, -mirror}:
        part = (targets[1] + sign * targets[settings.swapping or 1]) / (1 + mirror)
        strengths, axes = np.linalg.eigh(own + sign * swapped)
        inverses = 1 / (strengths + ridges[:, None])
        solved = axes @ (inverses[..., None] * (axes.T @ part))
        misses += solved / (inverses @ np.square(axes.T))[..., None]
        weights += np.concatenate([solved, sign * solved], axis=1)
    return np.linalg.norm(misses, axis=-1).mean(axis=1), np.asarray(weights)


def _distances(a: Tensor, b: Tensor, library: Any = ops) -> Tensor:
    """Squared, from each row of a to each of b."""
    lengths = library.sum(a * a, axis=1)[:, None] + library.sum(b * b, axis=1)
    return library.maximum(lengths - 2 * library.matmul(a, library.transpose(b)), 0.0)
