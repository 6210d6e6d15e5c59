"""Balancing each position's evidence of movement against that of its neighbours."""

from typing import Any

from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.motion import planes
from keras_gae.motion.phases import Evidence

SWEEPS, STEP, MOMENTUM = 12, 0.8, 0.85
EDGE = 0.11  # Neighbours that differ by more pixels than this hold each other less,
JUMP = 0.6  # and a difference of more than this is an object's outline, not a slope.
TREND = 0.9  # The share of the surrounding slope that costs nothing.


def relax(field: Tensor, evidence: Evidence, stiffness: float) -> Tensor:
    """Improve a field, `(2, n, rows, columns)`, by Jacobi's method with momentum.

    Where the evidence is weak, as in the sky or along an edge, the neighbours decide.
    """
    steps = [other - field for other in planes.neighbours(field)]
    gaps = [ops.sum(ops.square(step), axis=0) for step in steps]
    ties = [stiffness * ops.rsqrt(1 + gap / EDGE**2) for gap in gaps]

    # Ties to the neighbours alone would flatten a turn or a zoom, so they allow for the slope.
    slopes = ops.concatenate([steps[i] / (1 + gaps[i] / JUMP**2) for i in (1, 3)])
    slopes = planes.enlarge(planes.blur(planes.shrink(slopes, 4)), 4, *ops.shape(field)[2:])
    across = ops.pad((ties[1] * slopes[:2])[..., :-1], [(0, 0), (0, 0), (0, 0), (1, 1)])
    along = ops.pad((ties[3] * slopes[2:])[..., :-1, :], [(0, 0), (0, 0), (1, 1), (0, 0)])
    bend = across[..., 1:] - across[..., :-1] + along[..., 1:, :] - along[..., :-1, :]

    xx, xy, yy, x, y = evidence
    pull = ops.stack([x + xx * field[0] + xy * field[1], y + xy * field[0] + yy * field[1]])
    pull = pull - TREND * bend
    xx, yy = xx + sum(ties), yy + sum(ties)
    inverse = 1 / (xx * yy - xy * xy)
    diagonal, off_diagonal = ops.stack([yy, xx]) * inverse, -xy * inverse

    def sweep(_: Tensor, state: Any) -> Any:
        now, before = state
        force = pull + sum(t * other for t, other in zip(ties, planes.neighbours(now), strict=True))
        balanced = diagonal * force + off_diagonal * force[::-1]
        return now + STEP * (balanced - now) + MOMENTUM * (now - before), now

    return ops.fori_loop(0, SWEEPS, sweep, (field, field))[0]
