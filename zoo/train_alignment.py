"""Make `image-alignment` from `image-motion`'s network and procedural pairs. It needs no download.

    python zoo/train_alignment.py [--pairs 4000] [--keep]

It trains the rotation filters, and then the confidence on what the aligner makes of posed pairs.
"""

import argparse
from pathlib import Path

import keras
import numpy as np
from keras import ops
from posed_pairs import error_of, posed_pairs
from scipy import ndimage

import keras_gae
from keras_gae import data, motion, transforms, zoo
from keras_gae.estimation.harmonics import fit_spectrum
from keras_gae.motion.alignment import KINDS
from keras_gae.motion.confidence import Signs
from keras_gae.motion.objective import misjudgement
from keras_gae.motion.search import PATCH

POINTS = np.tensordot([1j, 1], np.indices((PATCH, PATCH)) - (PATCH - 1) / 2, 1).ravel()
DISC = np.sin(np.pi / 2 * np.clip(5 - 10 * np.abs(POINTS) / PATCH, 0, 1)) ** 2
MASK = (np.eye(PATCH**2) - DISC / DISC.sum()) * DISC[:, None]  # Fades a patch into its mean.
TIE = 0.2  # With a lead below this, a rival fits as well.
RIGHT = 2.0  # The weight of a right answer: posed pairs fail far more often than photographs.
BETTER = Signs(1, -1, 1, -1, lead=1, votes=1, detail=0, step=-1, deviation=-1, moved=0, pixel=0)


def rotation_filters() -> np.ndarray:
    """Those of a tied model that has seen turned patches, without labels: `(factors, pixels)`."""
    textures = data.load("textures", size=PATCH, count=20_000).astype("float32")
    detail = textures - 0.8 * ndimage.gaussian_filter(textures, (0, 1.5, 1.5))
    patches = (detail.reshape(len(detail), -1) @ MASK.T).reshape(detail.shape).astype("float32")
    model = keras_gae.TiedGatedAutoencoder((PATCH, PATCH), factors=192, code_factors=192)
    model.fit(data.transformed_pairs(patches, transforms.Rotation()), epochs=25, verbose=2)
    return model.filters[0].reshape(model.factors, -1) @ MASK


def tolerant_mixtures(filters: np.ndarray, count: int) -> list[np.ndarray]:
    """The mixtures of one harmonic each that best bear a wrong centre, zoom and slant."""
    rng, scenes = np.random.default_rng(0), data.load("textures", "validation", size=48, count=2000)
    scenes = ndimage.gaussian_filter(scenes.astype("float32"), (0, 0.7, 0.7))
    angles, views = rng.uniform(-180, 180, 4 * len(scenes)), []
    for i, angle in enumerate(angles):
        size = rng.uniform(0.8, 1.6) * np.exp(2j * np.pi * rng.random())
        centre = rng.uniform(15.5, 31.5, 2) @ [1, 1j]
        for turn in 0, np.radians(angle):
            at = POINTS + 0.04 * complex(*rng.normal(size=2)) * POINTS.conj()
            at = at * np.exp(rng.uniform(-0.08, 0.08) + 1j * turn) + rng.uniform(-0.7, 0.7, 2) @ [
                1,
                1j,
            ]
            at = centre + size * at
            view = ndimage.map_coordinates(
                scenes[i // 4], [at.imag, at.real], order=1, mode="mirror"
            )
            view += rng.normal(0, 1.5, view.shape)
            views.append(view / (np.std(MASK @ view) + 1))
    responses = np.array(views) @ filters.T
    readout = fit_spectrum(responses[::2], responses[1::2], angles[:, None], [360.0], filters)
    mixed, signal, residual = (
        z.numpy() for z in (readout.filters, readout.signal, readout.residual)
    )
    harmonics = np.rint(np.rad2deg(ops.convert_to_numpy(readout.speeds())[:, 0]))
    order = np.argsort(-signal / residual)
    first = order[harmonics[order] == 1][0]
    odd, even = ([i for i in order if harmonics[i] % 2 == r and i != first] for r in (1, 0))
    best = [first, *odd[: count // 2 - 1], *even[: count // 2]]
    weights = np.sqrt(signal / (residual * (residual + 2 * signal)))
    mixed = (mixed.reshape(PATCH, PATCH, 2, -1) * weights)[..., best]
    return [mixed.reshape(PATCH, PATCH, 1, -1), harmonics[best]]


def examine(aligner: motion.Aligner, count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The signs of the aligner's answers to posed pairs, and their errors in pixels."""
    signs, errors, auto = [], [], np.int32(KINDS.index("auto"))
    for x, y, truth in posed_pairs(count, seed):
        a, b = (z[None].astype("float32") for z in (x, y))
        found = aligner._run(a, b, np.ones_like(a), auto)
        signs.append(found["signs"][0])
        errors.append(error_of(found["matrix"][0], truth, x.shape, y.shape))
    return np.array(signs), np.array(errors, "float32")


def fit_confidence(layer: keras.Layer, signs: np.ndarray, errors: np.ndarray) -> None:
    # Where a rival fits as well, a right answer is luck, and earns no trust.
    errors = np.where(Signs(*signs.T).lead < TIE, np.maximum(errors, 10), errors)
    logarithms = ops.convert_to_numpy(layer.logarithms(signs))
    layer.range.assign(np.percentile(logarithms, [0.5, 99.5], axis=0))

    # What is known of the signs' directions holds everywhere, also where there were few examples.
    better = np.float32(BETTER)[:, None]
    layer.hidden.kernel.constraint = lambda w: w + ops.relu(w * -better) * better
    layer.opinion.kernel.constraint = lambda w: (
        ops.relu(w * np.float32([1, -1])) * np.float32([1, -1])
    )

    def loss(error, opinion):
        misjudged, surprise = misjudgement(error, opinion[:, 1], opinion[:, 0])
        return (surprise + 0.1 * misjudged) * ops.where(error <= 1, RIGHT, 1.0)

    model = keras.Sequential([keras.Input(signs.shape[1:]), layer])
    rate = keras.optimizers.schedules.CosineDecay(0.01, 4000)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.1), loss, steps_per_execution=100)
    batches = np.random.default_rng(0).integers(len(signs), size=4000 * 256)
    model.fit(signs[batches], errors[batches], batch_size=256, shuffle=False, verbose=2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--pairs", type=int, default=4000)
    parser.add_argument("--keep", action="store_true", help="keep the rotation filters")
    arguments = parser.parse_args()
    keras.utils.set_random_seed(0)
    aligner = motion.Aligner()
    aligner.network.set_weights(zoo.load("image-motion").network.get_weights())
    if arguments.keep:
        aligner.search.set_weights(zoo.load("image-alignment").search.get_weights())
    else:
        aligner.search.set_weights(tolerant_mixtures(rotation_filters(), 24))
    fit_confidence(aligner.confidence, *examine(aligner, arguments.pairs))
    zoo.save(aligner, Path(__file__).parent / "image-alignment")
