"""Notes and the progress of training, which go to standard error."""

import sys
from typing import Any

import keras
from tqdm import tqdm


def note(text: str) -> None:
    print(text, file=sys.stderr)


class TrainingBar(keras.callbacks.Callback):
    """Move one bar through all the epochs of `fit`."""

    def __init__(self, steps: tqdm) -> None:
        super().__init__()
        self.steps, self.epoch = steps, 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        per_epoch = self.params["steps"]
        self.steps.set_postfix(loss=f"{logs['loss']:.3f}", refresh=False)
        self.steps.update(self.epoch * per_epoch + min(batch + 1, per_epoch) - self.steps.n)
