"""The network of optical flow: one pass that improves a field, run from coarse to fine.

A field is `(2, n, rows, columns)`: how far each cell of 4 × 4 pixels moves right and down, in the
pixels of its level.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.algebra import channel_sum, power
from keras_gae._internal.checks import check_even, check_positive
from keras_gae._internal.resampling import edged, enlarge, flat_index, grid, sample, within
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import ComplexCross, SlidingFactor
from keras_gae.motion import cells, initializers
from keras_gae.motion.cells import CELL, around, as_channels, as_planes
from keras_gae.motion.pyramid import LEVELS, Pyramid, halve

RING = np.array([(i, j) for j in (-1, 0, 1) for i in (-1, 0, 1) if i or j], "float32")
# A cell may take over the movement of these cells, itself first, or take one of these steps.
NEIGHBOURS = np.concatenate([np.zeros((1, 2), "float32"), RING, 3 * RING])
STEPS = np.array([(4, 0), (-4, 0), (0, 4), (0, -4)], "float32")
CANDIDATES = len(NEIGHBOURS) + len(STEPS) + 2  # And the best match anywhere, and no movement.
TOLD = slice(1, -len(STEPS))  # Those whose distance from a cell's own the mapping is told.
MEMORY, LOOKS = 16, 16  # Numbers that a cell keeps from pass to pass, and that describe its looks.
COARSEST = 32  # The most pixels along a side of the coarsest level.
SEARCHED = 2**14  # The most pixels of the level on which all positions are matched with all.
FLOOR = 1e-4  # A power of the filters' responses that is lost in any frame's noise.


class Level(NamedTuple):
    """What the passes on one level share."""

    y: Tensor
    factors: Tensor  # x's.
    strength: Tensor  # Their power.
    contrast: Tensor  # The root of its mean.
    context: Tensor  # What the mapping makes of x alone.
    edges: Tensor  # How much each cell's shade differs from its neighbours'.
    looks: tuple[Tensor, Tensor]  # Of x's cells, and of every second pixel of y.
    match: Tensor  # A field of the best matches anywhere.


class State(NamedTuple):
    """What a pass takes and gives."""

    field: Tensor
    memory: Tensor
    code: Tensor
    contrast: Tensor


class FlowNetwork(keras.Layer):
    """warp y → sliding filters → products → mapping → a better field."""

    def __init__(self, factors: int, mappings: int, passes: Sequence[int], **kwargs: Any) -> None:
        super().__init__(dtype="float32", **kwargs)
        check_positive(factors=factors, mappings=mappings)
        check_even(factors)
        if np.shape(passes) != (2,):
            raise ValueError(f"`passes` must be two numbers. Received: {passes=}")
        check_positive(passes=min(passes))
        self.factors, self.mappings, self.passes = factors, mappings, tuple(map(int, passes))

        def dense(name: str, inputs: int, units: int, gain: float = 1.0) -> keras.Layer:
            start = keras.initializers.VarianceScaling(gain**2)
            layer = keras.layers.Dense(units, kernel_initializer=start, name=name, dtype="float32")
            layer.build((None, inputs))
            return layer

        self.factor = SlidingFactor(factors, tied=True, name="factor", dtype="float32")
        self.describe = SlidingFactor(LOOKS, stride=2, tied=True, name="describe", dtype="float32")
        for bank in self.factor, self.describe:
            bank.build((None, None, None))
        self.product = ComplexCross(name="product", dtype="float32")
        evidence = factors + 2 + CANDIDATES + 2 * (len(NEIGHBOURS) + 1) + MEMORY
        self.context = dense("context", factors + factors // 2, 2 * mappings, 0.5)
        self.read = dense("read", evidence, 2 * mappings)
        self.spread = [
            self.add_weight((9 * mappings, mappings), "lecun_normal", name=f"spread_{reach}")
            for reach in (1, 2)
        ]
        self.spread_bias = self.add_weight((2, 1, mappings), "zeros", name="spread_bias")
        self.phase = dense("phase", factors, 2)
        self.decide = dense("decide", mappings, 7 + CANDIDATES + MEMORY, 0.1)
        self.detail = dense("detail", mappings + 2 * CELL**2, 64)
        self.finish = dense("finish", 64, CELL**2 * 11 + 1, 0.2)
        waves, slopes = initializers.waves(factors // 2)
        self.factor.kernels[0].assign(waves)
        self.phase.kernel.assign(slopes)
        self.describe.kernels[0].assign(initializers.cosines(LOOKS))
        self.finish.bias.assign(
            np.pad(initializers.interpolation(NEIGHBOURS[:9]), (0, 2 * CELL**2 + 1))
        )
        self.built = True

    @property
    def sizes(self) -> dict[str, Any]:
        """The arguments that make a network like this one."""
        return {"factors": self.factors, "mappings": self.mappings, "passes": self.passes}

    def call(
        self, frames: Tensor, watch: Callable[[int, Tensor], None] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each pixel's flow, the logarithm of its expected error, and the log odds of being right.

        Args:
            frames: All of x and then all of y, of one contrast: `(2n, height, width)`.
            watch: Is shown the number of the level and the field after each pass.
        """
        _, height, width = ops.shape(frames)
        results = self.pixels(cells.whole(frames), self.coarse_to_fine(frames, self.passes, watch))
        flow, log_error, odds = (z[:, :height, :width] for z in results)
        return flow, log_error, odds

    def coarse_to_fine(
        self, frames: Tensor, passes: Sequence[int], watch: Callable[..., None] | None = None
    ) -> State:
        """The state after the last pass. Where all sizes are known, numbers of passes unroll."""
        _, height, width = ops.shape(frames)
        finer = range(LEVELS - 1)
        top = _count((height > COARSEST << i) | (width > COARSEST << i) for i in finer)
        searched = 1 + _count(height * width > SEARCHED << 2 * i for i in finer[1:])
        pyramid = None if isinstance(top, int) else Pyramid.of(frames)

        def level_at(index: Tensor) -> Tensor:
            if pyramid is None:
                return cells.whole(backends.repeat(index, lambda _, z: halve(z), frames))
            return cells.whole(pyramid.level(index))

        match = ops.stop_gradient(self.best_matches(level_at(searched)))

        def descend(done: Tensor, state: State) -> State:
            index = top - done
            z, zoom = level_at(index), ops.power(2.0, ops.cast(searched - index, "float32"))
            level = self.level(z, zoom * cells.nearest(match, z, zoom, axis=2))
            _, rows, columns = ops.shape(level.contrast)
            field = 2 * enlarge(ops.stop_gradient(state.field), 2)[..., :rows, :columns]
            memory = cells.nearest(state.memory, z, 2.0, axis=1)
            state = State(field, memory, level.context[..., : self.mappings], level.contrast)

            def improve(_: Tensor, state: State) -> State:
                state = self.improve(level, state)
                if watch:
                    watch(index, state.field)
                return state

            finest, coarser = passes
            count = finest + (coarser - finest) * _count([index > 0])
            return backends.repeat(count, improve, state)

        zero = ops.zeros_like(ops.split(level_at(top), 2)[0][:, ::CELL, ::CELL])
        memory, code = (
            ops.zeros((*ops.shape(zero), n), "float32") for n in (MEMORY, self.mappings)
        )
        start = State(ops.stack([zero, zero]), memory, code, zero)
        return backends.repeat(top + 1, descend, start)

    def looks(self, frames: Tensor) -> Tensor:
        """A unit vector for every second pixel. Every second of those is a cell's centre."""
        z = self.describe(edged(frames, 3, 5))[:, 2:-2, 2:-2]
        z = z + 0.05 * np.eye(LOOKS, dtype="float32")[0]  # So that blank patches look alike.
        return z * ops.rsqrt(channel_sum(z * z) + 1e-6)

    def best_matches(self, frames: Tensor) -> Tensor:
        """The field that takes each of x's cells, with those around it, to its best match in y."""
        z = ops.pad(self.looks(frames), [(0, 0), (2, 2), (2, 2), (0, 0)])
        parts = [z[:, 2:-2, 2:-2], z[:, :-4, :-4], z[:, :-4, 4:], z[:, 4:, :-4], z[:, 4:, 4:]]
        x, y = ops.split(ops.concatenate(parts, axis=-1), 2)
        x = x[:, ::2, ::2]
        count, rows, columns, depth = ops.shape(x)
        a, b = (ops.reshape(z, (count, -1, depth)) for z in (x, y))
        # Of equal matches, as in a pattern, the nearest wins.
        (p, q), scores = (_places(x, 0.02), _places(y, 0.01)), ops.matmul(a, ops.swapaxes(b, 1, 2))
        nearness = ops.matmul(2 * p, ops.transpose(q)) - ops.sum(q * q, axis=1)
        best = backends.argmax(scores + nearness)
        best, width = ops.reshape(best, (count, rows, columns)), ops.shape(y)[2]
        found = (ops.cast(z, "float32") for z in (best % width, best // width))
        return ops.stack([2 * z - CELL * at for z, at in zip(found, grid(best), strict=True)])

    def level(self, frames: Tensor, match: Tensor) -> Level:
        """`frames` holds all of x and then all of y, in whole cells."""
        (x, y), (x_looks, y_looks) = ops.split(frames, 2), ops.split(self.looks(frames), 2)
        factors = self._project(x)
        strength = power(factors)
        contrast = ops.sqrt(channel_sum(strength) / strength.shape[-1] + FLOOR)
        alone = ops.concatenate([factors / contrast, ops.log(strength + FLOOR) / 4 + 1], axis=-1)
        shades, contrast = ops.mean(cells.from_pixels(x), axis=0), contrast[..., 0]
        edges = ops.abs(_compress((around(shades, NEIGHBOURS) - shades) / contrast))
        looks = x_looks[:, ::2, ::2], ops.stop_gradient(y_looks)
        return Level(y, factors, strength, contrast, self.context(alone), edges, looks, match)

    def improve(self, level: Level, state: State) -> State:
        """One pass: a step by the products, and then a choice among candidates."""
        field = ops.stop_gradient(state.field)
        products, brighter = self._compare(level, field)
        candidates = _candidates(field, level.match)
        likeness, inside = _match(level, candidates)
        gaps = _compress(candidates - field[:, None])
        planes = [brighter[None], inside[None], 2 * likeness - 1, *ops.unstack(gaps[:, TOLD], 2)]
        evidence = [2 * products, as_channels(ops.concatenate(planes)), state.memory]
        code = self._map(ops.concatenate(evidence, axis=-1), level.context)

        decision, memory = ops.split(self.decide(code), [7 + CANDIDATES], axis=-1)
        step, trust, weights, choice = ops.split(as_planes(decision), [2, 3, 7])
        gain, by_looks, by_gap, by_edge = ops.unstack(ops.softplus(2 * weights), 4)
        field = field + step / 2 + 1.44 * gain * as_planes(self.phase(products))
        kinship = 2 * around(trust[0], NEIGHBOURS) - by_edge * level.edges
        others = (CANDIDATES - len(NEIGHBOURS)) * [2 * trust - 4]
        logits = 2 * choice + 8 * by_looks * likeness - by_gap * ops.sum(ops.abs(gaps), axis=0)
        field = _mix(logits + ops.concatenate([kinship, *others]), _candidates(field, level.match))
        return State(field, ops.tanh(memory), code, level.contrast)

    def pixels(self, frames: Tensor, state: State) -> tuple[Tensor, Tensor, Tensor]:
        """`call`'s results. A pixel mixes the movements of nine cells, by learned shares."""
        x, y = ops.split(frames, 2)
        x, y = (
            cells.from_pixels(x),
            cells.from_pixels(self._warp(y, ops.stop_gradient(state.field))),
        )
        shades, near = ops.mean(x, axis=0), NEIGHBOURS[:9]
        seen = _compress(ops.concatenate([x - shades, y - x]) / state.contrast)
        hidden = ops.relu(self.detail(ops.concatenate([state.code, as_channels(seen)], axis=-1)))
        choice, log_error, odds, by_shade = ops.split(
            as_planes(self.finish(hidden)), [9 * CELL**2, 10 * CELL**2, 11 * CELL**2]
        )
        scale = 2 * ops.softplus(2 * by_shade) / state.contrast
        unlike = ops.abs(x * scale - (around(shades, near) * scale)[:, None])
        logits = ops.reshape(choice, (9, *ops.shape(x))) - unlike
        flow = _mix(logits, around(state.field, near)[:, :, None])
        flow = ops.stack([cells.to_pixels(z) for z in ops.unstack(flow, 2)], axis=-1)
        return flow, 2 * cells.to_pixels(log_error), 4 * cells.to_pixels(odds)

    def _project(self, images: Tensor) -> Tensor:
        return self.factor(edged(images, CELL, CELL))[:, 1:-1, 1:-1]

    def _warp(self, y: Tensor, field: Tensor) -> Tensor:
        (right, down), moves = grid(y), enlarge(field, CELL)
        return sample(y, right + moves[0], down + moves[1])

    def _compare(self, level: Level, field: Tensor) -> tuple[Tensor, Tensor]:
        """The normalised products of x and the warped y, and how much stronger y responds."""
        factors = self._project(self._warp(level.y, field))
        strength, own = power(factors), ops.expand_dims(level.contrast, -1) ** 2
        mean = channel_sum(strength) / strength.shape[-1] + FLOOR
        scale = 2 / (level.strength + strength + (0.2 * (own + mean) + 1.6 * FLOOR))
        products = self.product([level.factors, factors])
        return products * ops.concatenate([scale, scale], axis=-1), ops.log(mean / own)[..., 0] / 2

    def _map(self, evidence: Tensor, context: Tensor) -> Tensor:
        value, gate = ops.split(self.read(evidence) + context, 2, axis=-1)
        code = value * ops.sigmoid(gate)
        for i, kernel in enumerate(self.spread):
            kernel = ops.reshape(kernel, (3, 3, self.mappings, self.mappings))
            near = ops.conv(code, kernel, 1, "same", "channels_last", dilation_rate=i + 1)
            code = code + ops.relu(near + self.spread_bias[i, 0])
        return code


def _places(z: Tensor, step: float) -> Tensor:
    """`(right, down)` of each position of `(n, rows, columns, channels)`, row after row."""
    _, rows, columns, _ = ops.shape(z)
    index = ops.arange(rows * columns, dtype="int32")
    return step * ops.cast(ops.stack([index % columns, index // columns], axis=1), "float32")


def _candidates(field: Tensor, match: Tensor) -> Tensor:
    """The movements that a cell may choose from: `(2, CANDIDATES, n, rows, columns)`."""
    steps = field[:, None] + STEPS.T[..., None, None, None]
    return ops.concatenate(
        [around(field, NEIGHBOURS), match[:, None], ops.zeros_like(match)[:, None], steps], 1
    )


def _match(level: Level, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """How much a cell looks like the place that each candidate takes it to, and if that is in y."""
    x, y = level.looks
    *shape, depth = ops.shape(y)
    right, down = (candidates[i] * 0.5 + (2 * at + 0.5) for i, at in enumerate(grid(candidates)))
    index = flat_index(shape, within(right, shape[2]), within(down, shape[1]))
    likeness = channel_sum(backends.take(ops.reshape(y, (-1, depth)), index) * x)[..., 0]
    height, width = (ops.cast(size, "float32") for size in shape[1:])
    room = ops.minimum(
        ops.minimum(right[0], width - right[0]), ops.minimum(down[0], height - down[0])
    )
    return likeness, ops.clip(room / 2, -1.0, 1.0)


def _mix(logits: Tensor, movements: Tensor) -> Tensor:
    """The means of `(2, k, ...)` movements, by the softmax of `(k, ...)` logits."""
    shares = ops.exp(ops.maximum(logits - ops.stop_gradient(ops.max(logits, axis=0)), -30.0))
    sums = [ops.sum(shares * z, axis=0) for z in ops.unstack(movements, 2)]
    return ops.stack(sums) / ops.sum(shares, axis=0)


def _compress(z: Tensor) -> Tensor:
    """Tenths and hundreds on one scale."""
    return ops.sign(z) * ops.log(1 + 4 * ops.abs(z)) * 0.5


def _count(conditions: Iterable[Tensor]) -> Tensor:
    """How many hold: a Python number where sizes are known."""
    return sum(c if isinstance(c, bool) else ops.cast(c, "int32") for c in conditions)
