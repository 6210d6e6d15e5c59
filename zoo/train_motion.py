"""Train `image-motion` on procedural scenes with known flow. It needs no download.

    python zoo/train_motion.py FOLDER [--epochs 140] [--filters learned|designed|random]

Run it again to resume. JAX is the faster backend for this.
"""

import argparse
from pathlib import Path

import keras
import numpy as np

from keras_gae import motion

RATE, PAIRS = 4e-3, 1000  # An epoch has 250 steps.


def train(folder: Path, epochs: int, filters: str = "learned") -> motion.MotionEstimator:
    keras.utils.set_random_seed(0)
    model = motion.MotionEstimator()
    bank = model.network.factor
    if filters == "random":
        noise = np.random.default_rng(0).normal(0, 0.1, bank.kernels[0].shape)
        bank.kernels[0].assign(noise - noise.mean(axis=0))
    bank.trainable = filters == "learned"
    model.compile(
        keras.optimizers.Muon(
            RATE,
            weight_decay=0.03,
            global_clipnorm=2.0,
            exclude_layers=["filters", "phase"],
            adam_lr_ratio=0.5,
            adam_beta_2=0.99,
        )
    )

    def rate(epoch: int) -> float:
        return RATE * min(0.5 + epoch / 2, 1, (epochs - epoch - 0.5) / (0.8 * epochs))

    callbacks = [
        keras.callbacks.BackupAndRestore(folder / "backup"),
        keras.callbacks.LearningRateScheduler(rate),
    ]
    model.fit(motion.scene_pairs(PAIRS), epochs=epochs, callbacks=callbacks, verbose=2)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=140)
    parser.add_argument("--filters", choices=["learned", "designed", "random"], default="learned")
    options = parser.parse_args()
    model = train(**vars(options))
    np.savez(options.folder / "network.npz", *model.network.get_weights())
