"""Train `image-motion` on procedural scenes with known flow. It needs no download.

    python zoo/train_motion.py FOLDER [--epochs 140] [--filters learned|designed|random]
    python zoo/train_motion.py FOLDER --publish

The first writes FOLDER/network.npz: run it again to resume. JAX is the faster backend for it. The
second puts those weights into the zoo. On Linux, a step on a CPU takes half as long if freed memory
is kept: set `MALLOC_ARENA_MAX=1 MALLOC_MMAP_MAX_=0 MALLOC_TRIM_THRESHOLD_=4000000000`.
"""

import argparse
from pathlib import Path

import keras
import numpy as np

from keras_gae import motion, zoo

RATE, STEPS = 4e-3, 250  # Steps in an epoch.


def train(folder: Path, epochs: int, filters: str = "learned") -> motion.MotionEstimator:
    keras.utils.set_random_seed(0)
    model = motion.MotionEstimator()
    bank = model.network.factor
    if filters == "random":
        noise = np.random.default_rng(0).normal(0, 0.1, bank.kernels[0].shape)
        bank.kernels[0].assign(noise - noise.mean(axis=0))
    bank.trainable = filters == "learned"
    learn(model, motion.scene_pairs(4 * STEPS), epochs, RATE, folder / "small")
    # Only larger scenes have the deep pyramids and the wide blank areas of real frames.
    if epochs >= 5:
        large = motion.scene_pairs(STEPS, size=192, batch_size=1, seed=1)
        before = model.network.get_weights()
        learn(model, large, epochs // 5, RATE / 4, folder / "large")
        both = zip(before, model.network.get_weights(), strict=True)
        model.network.set_weights([(a + b) / 2 for a, b in both])  # It validates better than each.
    return model


def learn(model: motion.MotionEstimator, scenes, epochs: int, peak: float, folder: Path) -> None:
    """One stage of the training. It goes on from its backup, or is read if it is done."""
    if (done := folder / "network.npz").exists():
        model.network.set_weights(list(np.load(done).values()))
        return
    model.compile(
        keras.optimizers.Muon(
            peak,
            weight_decay=0.03,
            global_clipnorm=2.0,
            exclude_layers=["filters", "phase"],
            adam_lr_ratio=0.5,
            adam_beta_2=0.99,
        )
    )

    def rate(epoch: int) -> float:
        return peak * min(0.5 + epoch / 2, 1, (epochs - epoch - 0.5) / (0.8 * epochs))

    callbacks = [
        keras.callbacks.BackupAndRestore(folder / "backup"),
        keras.callbacks.LearningRateScheduler(rate),
    ]
    model.fit(scenes, epochs=epochs, callbacks=callbacks, verbose=2)
    np.savez(done, *model.network.get_weights())


def publish(weights: Path, epochs: int) -> None:
    """Replace the network of `image-motion`. Its `autoencoder` stays."""
    # More passes on the coarse levels than in training cost little, and find more large movements.
    model = motion.MotionEstimator(passes=(2, 5), companion=zoo.load("image-motion").autoencoder)
    model.network.set_weights(list(np.load(weights).values()))
    for counter in model.clock.step, model.clock.length:  # So `fit` gives it the gentler rate.
        counter.assign(epochs * STEPS)
    model.clock.seed.assign(0)
    zoo.save(model, Path(__file__).parent / "image-motion")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=140)
    parser.add_argument("--filters", choices=["learned", "designed", "random"], default="learned")
    parser.add_argument("--publish", action="store_true", help="do not train; replace the zoo's")
    options = parser.parse_args()
    weights = options.folder / "network.npz"
    if options.publish:
        publish(weights, options.epochs)
    else:
        model = train(options.folder, options.epochs, options.filters)
        np.savez(weights, *model.network.get_weights())
