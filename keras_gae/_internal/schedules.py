"""Values that change over the course of training."""

import dataclasses
from typing import Any

import keras
from keras import ops

from keras_gae._internal.tensors import Tensor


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
    def from_config(cls, config: dict[str, Any]) -> "Ramp":
        return cls(**config)


def as_ramp(value: float | Ramp) -> Ramp:
    """Read a plain number as a ramp that stays level."""
    return value if isinstance(value, Ramp) else Ramp(float(value), float(value))
