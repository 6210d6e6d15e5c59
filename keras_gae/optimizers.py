"""Optimizers that apply their schedule as a factor on `learning_rate`.

That stays a plain variable, so `ReduceLROnPlateau` and `LearningRateScheduler` work. `rate` is the
product, which our models log.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal.checks import check_positive
from keras_gae._internal.schedules import YOUNG_STEPS
from keras_gae._internal.tensors import Tensor

WARM_UP = 0.05  # Share of a cycle.
LATER_PEAK = 0.25  # Of the rate, in each cycle on a model that is already trained.
AFTER_CYCLE = 0.1  # Of the rate, in steps beyond the last cycle.


@keras.saving.register_keras_serializable(package="keras_gae")
class CosineAdam(keras.optimizers.Adam):
    """Adam whose rate warms up and then falls along a cosine.

    Our models give it one such cycle in each `fit`. In any other model, state its `steps`;
    without them the rate stays level, as Adam's does.

    Args:
        learning_rate: The peak rate.
        shrink: Decoupled weight decay that follows the schedule, as Keras's `weight_decay` cannot.
        steps: The batches in the first cycle.
        **kwargs: As `keras.optimizers.Adam`.
    """

    def __init__(
        self,
        learning_rate: float = 0.006,
        shrink: float = 0.0,
        steps: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.shrink, self.steps = shrink, steps
        # First update, last update, and whether the model was trained before.
        self._cycle = self.add_variable((3,), dtype="int", name="cycle")
        if steps is not None:
            check_positive(steps=steps)
            self._cycle.assign([0, self._updates(steps), 0])

    def _updates(self, steps: int) -> int:
        return max(steps // (self.gradient_accumulation_steps or 1), 1)

    def plan(self, steps: int, resume: bool, trained: bool) -> None:
        """Begin a cycle of `steps` batches, unless they belong to one that has room for them."""
        now, (start, end, later) = int(ops.convert_to_numpy(self.iterations)), self._cycle.numpy()
        stated = self.steps and now < self._updates(self.steps)
        if not (stated or (resume and now + self._updates(steps) <= end)):
            in_a_loop = not later and end - start < 4 * start  # No one cycle did the training.
            self._cycle.assign([now, now + self._updates(steps), int(trained and not in_a_loop)])

    @property
    def rate(self) -> Tensor:
        """The rate of the next update."""
        return self.learning_rate * self._factor()

    def _factor(self) -> Tensor:
        start, end, later = self._cycle[0], self._cycle[1], self._cycle[2]
        length = ops.cast(end - start, "float32")
        done = ops.cast(self.iterations - start, "float32") + 0.5
        progress = done / ops.maximum(length, 1.0)
        shape = ops.minimum(progress / WARM_UP, 1.0) * (1 + ops.cos(math.pi * progress)) / 2
        # The cycles of a loop fade slowly, since nobody knows how many will follow.
        peak = ops.clip(ops.rsqrt(ops.cast(start + 1, "float32") / YOUNG_STEPS), LATER_PEAK, 1.0)
        # Beyond a mere trial, or with no cycle at all, the learning is still to be done.
        trial = ops.logical_and(later < 1, end < (0 if self.steps else YOUNG_STEPS // 2))
        beyond = ops.where(trial, 1.0, AFTER_CYCLE)
        return ops.where(done < length, shape * ops.where(later > 0, LATER_PEAK, peak), beyond)

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        rate = ops.cast(learning_rate * self._factor(), variable.dtype)
        if self.shrink:
            self.assign_sub(variable, variable * (self.shrink * rate))
        super().update_step(gradient, variable, rate)

    def load_own_variables(self, store: Any) -> None:
        # A model brings a fresh optimizer, which `load_model(compile=False)` leaves unbuilt.
        if self.built or len(store.keys()) == len(self.variables):
            super().load_own_variables(store)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"shrink": self.shrink, "steps": self.steps}


@keras.saving.register_keras_serializable(package="keras_gae")
class StaircaseSGD(keras.optimizers.SGD):
    """Droniou & Sigaud's descent: the rate is divided by `max(1, floor(step / stair_steps))`.

    In a model with filter banks, everything else learns at a tenth of it, and the mean norm of a
    bank's filters takes only the share `norm_pace` of each change.
    """

    def __init__(
        self, *args: Any, stair_steps: int = 10_000, norm_pace: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self.stair_steps, self.norm_pace = stair_steps, norm_pace

    def build(self, variables: Sequence[keras.Variable]) -> None:
        self._has_filters = any(map(_is_bank, variables))
        super().build(variables)

    @property
    def rate(self) -> Tensor:
        """The rate of the next update."""
        return self.learning_rate / self._stair()

    def _stair(self) -> Tensor:
        return ops.cast(ops.maximum(self.iterations // self.stair_steps, 1), "float32")

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        share = 0.1 if self._has_filters and not _is_bank(variable) else 1.0
        before = _mean_norm(variable) if self.norm_pace != 1 and _is_bank(variable) else None
        super().update_step(gradient, variable, learning_rate * share / self._stair())
        if before is not None:
            undone = (1 - self.norm_pace) * (1 - before / _mean_norm(variable))
            self.assign_sub(variable, variable * undone)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"stair_steps": self.stair_steps, "norm_pace": self.norm_pace}


def _mean_norm(filters: Tensor) -> Tensor:
    return ops.mean(ops.sqrt(ops.sum(ops.square(filters), axis=0) + 1e-12))


def _is_bank(variable: Any) -> bool:
    return variable.name.rpartition("/")[2].startswith(("filters_u", "filters_v"))
