"""Where training stands in its schedules."""

import random
from typing import Any

import keras
from keras import ops

from keras_gae._internal import randomness
from keras_gae._internal.tensors import Tensor

MOST_STEPS = 2**30  # The counters are int32.
UNPLANNED_STEPS = 4000  # The length of the schedules in a loop that never states its own.


class Clock(keras.Layer):
    """Where training stands. These are weights, so checkpoints and saved models keep them."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.step = self._counter("step", 0)
        self.length = self._counter("length", UNPLANNED_STEPS)
        self.seed = self._counter("seed", random.getrandbits(31))
        self.broken_pairs = self._counter("broken_pairs", 0, aggregation="sum")
        self.built = True

    def _counter(self, name: str, value: int, aggregation: str = "only_first_replica") -> Any:
        start = keras.initializers.Constant(value)
        return self.add_weight(
            (), start, "int32", trainable=False, aggregation=aggregation, name=name
        )

    @property
    def progress(self) -> Tensor:
        """From 0 at the first step to 1 at the last, and 1 ever after."""
        left = ops.cast(ops.maximum(self.length - 1 - self.step, 0), "float32")
        return 1 - left / ops.cast(ops.maximum(self.length - 1, 1), "float32")

    def plan(self, steps: int, resume: bool) -> float:
        """Let the schedules end after `steps` more. Returns the share of them that has passed."""
        step, length = int(self.step.numpy()), int(self.length.numpy())
        progress = step / length
        if progress < 1 and not (resume and 0 < step <= length - steps):
            # Counted anew, so that the progress stays where it is and never runs backwards.
            step = min(round(steps * step / (length - step)), MOST_STEPS)
            self.step.assign(step)
            self.length.assign(step + steps)
        return progress

    def key(self, stream: int) -> Tensor:
        """A random key that belongs to this step and this use."""
        return randomness.fold(randomness.fold(self.seed, self.step), stream)


class Pacer(keras.callbacks.Callback):
    """Plans the schedules at the first epoch, by when `BackupAndRestore` has done its part."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._planned = False

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model._begin_epoch()
        self.model.clock.broken_pairs.assign(0)
        if self._planned:
            return
        self._planned = True
        if self.params["steps"]:
            steps = (self.params["epochs"] - epoch) * self.params["steps"]
            self.model.plan_training(steps, resume=epoch > 0)
        elif self.model.clock.step.numpy() == 0:
            raise ValueError(
                "The schedules are spread over the first `fit`, but the length of this input is "
                "unknown. Pass `steps_per_epoch`."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if count := int(self.model.clock.broken_pairs.numpy()):
            raise ValueError(
                f"{count} pairs of epoch {epoch + 1} hold NaN or infinite values. "
                "They were left out, and the model's weights are unharmed."
            )
