"""Optimizers that apply their schedule as a factor on `learning_rate`.

The rate itself stays a plain variable, so `ReduceLROnPlateau` and `LearningRateScheduler` work.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor

WARM_UP = 0.05  # Share of a cycle.
LATER_PEAK = 0.25  # Of the rate, in each cycle on a model that is already trained.
UNPLANNED = 0.1  # Of the rate, where no cycle is under way.


@keras.saving.register_keras_serializable(package="keras_gae")
class CosineAdam(keras.optimizers.Adam):
    """Adam whose rate warms up and then falls along a cosine, once in each `fit`.

    Args:
        learning_rate: The peak rate.
        shrink: Decoupled weight decay that follows the schedule, as Keras's `weight_decay` cannot.
        **kwargs: As `keras.optimizers.Adam`.
    """

    def __init__(self, learning_rate: float = 0.006, shrink: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.shrink = shrink
        # First step, last step, and whether the model was trained before.
        self._cycle = self.add_variable((3,), dtype="int32", name="cycle")

    def plan(self, steps: int, resume: bool, later: bool) -> None:
        """Begin a cycle of `steps`, unless they resume one that has room for them."""
        now = int(ops.convert_to_numpy(self.iterations))
        if not (resume and now + steps <= ops.convert_to_numpy(self._cycle)[1]):
            self._cycle.assign(np.array((now, now + steps, later), "int32"))

    def _factor(self) -> Tensor:
        start, end, later = self._cycle[0], self._cycle[1], self._cycle[2]
        length = ops.cast(end - start, "float32")
        done = ops.cast(ops.cast(self.iterations, "int32") - start, "float32") + 0.5
        progress = done / ops.maximum(length, 1.0)
        shape = ops.minimum(progress / WARM_UP, 1.0) * (1 + ops.cos(math.pi * progress)) / 2
        return ops.where(done < length, shape * ops.where(later > 0, LATER_PEAK, 1.0), UNPLANNED)

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        rate = learning_rate * self._factor()
        if self.shrink:
            self.assign_sub(variable, variable * (self.shrink * rate))
        super().update_step(gradient, variable, rate)

    def load_own_variables(self, store: Any) -> None:
        # A model brings a fresh optimizer, which `load_model(compile=False)` leaves unbuilt.
        if self.built or len(store.keys()) == len(self.variables):
            super().load_own_variables(store)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"shrink": self.shrink}


@keras.saving.register_keras_serializable(package="keras_gae")
class StaircaseSGD(keras.optimizers.SGD):
    """Droniou & Sigaud's descent: the rate is divided by `max(1, floor(step / stair_steps))`.

    Everything but the filters learns at a tenth of it.
    """

    def __init__(self, *args: Any, stair_steps: int = 10_000, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.stair_steps = stair_steps

    def update_step(self, gradient: Tensor, variable: Tensor, learning_rate: Tensor) -> None:
        stair = ops.cast(ops.maximum(self.iterations // self.stair_steps, 1), "float32")
        share = 1.0 if "filters" in variable.name else 0.1
        super().update_step(gradient, variable, learning_rate * share / stair)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"stair_steps": self.stair_steps}
