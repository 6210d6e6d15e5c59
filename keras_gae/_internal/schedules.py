"""Values that change over the course of training."""

import dataclasses
import random
from typing import Any

import keras
from keras import ops

from keras_gae._internal import randomness
from keras_gae._internal.tensors import Tensor

MOST_STEPS = 2**30  # The counters are int32 on JAX.
UNPLANNED_STEPS = 4000  # The length of the schedules in a loop that never states its own.
# Until a model has had this many steps, its codes may still mean nothing. CIR at full strength
# would then draw them all to one point, for good.
YOUNG_STEPS = 1000


@keras.saving.register_keras_serializable(package="keras_gae")
@dataclasses.dataclass(frozen=True)
class Ramp:
    """A value that moves from `initial` to `final` as training progresses from 0 to 1.

    Args:
        initial: The value until `start`.
        final: The value from `end` on, and in all later training.
        start: The share of training after which the value begins to move.
        end: The share of training at which it arrives.
        stairs: Move in this many equal jumps, the last at `end`. `None` moves linearly.

    Example:
        >>> float(Ramp(0, 1, end=0.5)(0.25)), float(Ramp(0, 1, stairs=4)(0.6))
        (0.5, 0.5)
    """

    initial: float
    final: float
    start: float = 0.0
    end: float = 1.0
    stairs: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end <= 1 or (self.stairs is not None and self.stairs < 1):
            raise ValueError(
                f"A ramp needs 0 <= start < end <= 1 and at least one stair. Received: {self}"
            )

    def __call__(self, progress: Tensor) -> Tensor:
        progress = ops.convert_to_tensor(progress, "float32")
        share = ops.clip((progress - self.start) / (self.end - self.start), 0.0, 1.0)
        if self.stairs:
            share = ops.floor(share * self.stairs + 1e-5) / self.stairs
        return self.initial * (1 - share) + self.final * share

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Ramp:
        return cls(**config)


def as_ramp(value: float | Ramp) -> Ramp:
    """Read a plain number as a ramp that stays level."""
    return value if isinstance(value, Ramp) else Ramp(float(value), float(value))


class Clock(keras.Layer):
    """Where training stands. These are weights, so checkpoints and saved models keep them."""

    def __init__(self, steps: int | None = None, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step = self._counter("step", 0)
        self.length = self._counter("length", steps or UNPLANNED_STEPS)
        self.seed = self._counter("seed", random.getrandbits(31) if seed is None else seed)
        self.broken_pairs = self._counter("broken_pairs", 0, aggregation="sum")
        self.built = True

    def _counter(self, name: str, value: int, aggregation: str = "only_first_replica") -> Any:
        # "int" is int64 on TensorFlow, which keeps int32 on the host, out of a GPU step's reach.
        start = keras.initializers.Constant(value)
        return self.add_weight(
            (), start, "int", trainable=False, aggregation=aggregation, name=name
        )

    def progress(self, length: int | None = None) -> Tensor:
        """From 0 at the first step to 1 at the last of `length`, or of the plan; 1 ever after.

        Only a young model that outruns its plan goes back, as if it had planned its whole youth.
        """
        if length is None:
            length = ops.where(self.step < self.length, self.length.value, YOUNG_STEPS)
        last = ops.cast(length, self.step.dtype) - 1
        left = ops.cast(ops.maximum(last - self.step, 0), "float32")
        return 1 - left / ops.cast(ops.maximum(last, 1), "float32")

    def key(self, stream: int) -> Tensor:
        """A random key that belongs to this step and this use."""
        return randomness.fold(randomness.fold(self.seed, self.step), stream)

    def plan(self, steps: int, resume: bool) -> float:
        """Lay the schedules out for `steps` more. Returns the share of them that has passed.

        Args:
            steps: How many are about to run.
            resume: They belong to the run that was planned before, if that has room for them.
        """
        step, length = int(self.step.numpy()), int(self.length.numpy())
        if resume and step + steps <= length:
            return step / length
        if step < YOUNG_STEPS:
            dwarfs_the_past = steps >= 4 * step  # A first fit, or one after a short trial.
            length = step + steps if dwarfs_the_past else max(step + steps, YOUNG_STEPS)
        elif step < length:  # Counted anew, so that the progress stays where it is.
            step = min(round(steps * step / (length - step)), MOST_STEPS)
            length = step + steps
        self.step.assign(step)
        self.length.assign(length)
        return step / length
