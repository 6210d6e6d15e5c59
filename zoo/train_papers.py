"""Train the papers' models and `norb-azimuth`, and write their entries and cards.

usage: python zoo/train_papers.py [NAME ...] [--keep] [--runs FOLDER] [--mnist PATH] [--norb PATH]

The runs are those of `keras-gae reproduce`; one that is already in FOLDER is not repeated.
"""

import argparse
import textwrap
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy import ndimage
from sklearn.neighbors import KNeighborsClassifier

from keras_gae import calibrate, data, zoo
from keras_gae._internal import pretrained
from keras_gae.experiments import RECIPES, objects
from keras_gae.experiments.lattner_grachten import METRICS, PUBLISHED
from keras_gae.experiments.markdown import table
from keras_gae.experiments.running import run, task_of
from keras_gae.experiments.task import Sources
from keras_gae.models import papers

RUNS = {
    **{f"lattner-grachten-{d}": f"{d}-paper-plain-0" for d in ("r20", "r1", "norb")},
    **{f"lattner-grachten-{d}-cir": f"{d}-paper-cir-0" for d in ("r20", "r1", "norb")},
    "droniou-sigaud-dots": "dots-mixed-tied-700-100",
    "norb-azimuth": "norb-extra-tied-cir-0",
}
SUBJECTS = {
    "r20": "28×28 MNIST digits turned by multiples of 20°",
    "r1": "28×28 MNIST digits turned by any whole degree",
    "norb": "32×32 smallNORB toys turned on their table by −20°, 0° or 20°",
}
MNIST = "MNIST's first 50,000 training images, by Y. LeCun, C. Cortes and C. Burges."
NORB = (
    "smallNORB, by Y. LeCun, F. J. Huang and L. Bottou (CVPR 2004): for research use, not to be "
    "sold. Toys 0–7 of each category train and toy 8 tests, in only 270 pairs. The images were a "
    "JPEG copy of the left camera, in which the poses of toys 4, 6, 7 and 8 are model-labelled, so "
    "the original files will give other figures."
)


def lattner_grachten(name: str, sources: Sources) -> dict[str, str]:
    recipe = RECIPES[RUNS[name]]
    scores = task_of(recipe, sources).measure(zoo.load(name))
    cir, toys = name.endswith("cir"), recipe.data == "norb"
    with_cir = "with" if cir else "without"
    published = {angles: PUBLISHED[recipe.data, angles][cir][-1] for angles in scores}
    return {
        name: f"Lattner & Grachten's model, {with_cir} CIR, on {SUBJECTS[recipe.data]}.",
        "Recipe": "`GatedAutoencoder.lattner_grachten`: the paper's model and training, by SGD and "
        "without labels."
        + (toys and cir)
        * " It departs from the paper in that λ rises to 0.05, not to 1.",
        "Data": NORB if toys else MNIST,
        "Figures": table(
            ["Test pairs", "MSRE", "MSCRE", "DBI", "Rotation error (°)", "Flips", "Published (°)"],
            [
                [angles, *(score[m] for m in (*METRICS, "flips")), published[angles]]
                for angles, score in scores.items()
            ],
        )
        + f"\n\nThe rotation error reads the codes with {'2,160' if toys else '50,000'} labels.",
        "Limits": "It is here to study the paper, whose training is far longer. It gives codes and "
        "analogies of images like its own, not degrees."
        + toys
        * " Its analogies are blurred, and hardly nearer the truth than the input. The error "
        "varies with the seed, and CIR must stay weak on these toys: see "
        "[the results](../../docs/results.md#when-cir-helps).",
    }


def droniou_sigaud(name: str, sources: Sources) -> dict[str, str]:
    task, model = task_of(RECIPES[RUNS[name]], sources), zoo.load(name)
    measured = task.measure(model)
    return {
        name: "Droniou & Sigaud's tied gated autoencoder, on 13×13 random dots that turn or shift.",
        "Recipe": "`TiedGatedAutoencoder.droniou_sigaud`: the paper's model and training, by SGD, "
        "with the summed learning rate of its 500 epochs.",
        "Data": "100,000 generated pairs, turned by up to 50° or shifted by up to 3 pixels.",
        "Figures": table(
            ["Test error, masked inputs", "Clean", "Clean, times 0.7", "Filters in complex pairs"],
            [[measured[key] for key in ("masked", "clean", "scaled", "paired")]],
        )
        + "\n\nA blank image has an error of 169.",
        "Limits": "It does not normalise: give it floats of zero mean and unit variance. As in "
        "the paper, it trained with 30% of the pixels set to zero and the rest not rescaled, so "
        "its reconstructions of clean images are far too strong: multiply those by 0.7 first. It "
        "never trained on `inverse=True`.",
    }


def labelled_toys(sources: Sources) -> tuple[np.ndarray, ...]:
    """4,000 pairs of the training toys, at all elevations and lightings."""
    views = objects.toy_split(sources)[0]
    turntables = views.reshape(-1, *views.shape[-3:])
    x, y, steps = data.labelled_sequence_pairs(turntables, objects.NORB_STEPS, cyclic=True)
    rows = np.random.default_rng(0).permutation(len(x))[:4000]
    return x[rows], y[rows], objects.NORB_DEGREES * steps[rows]


def sideways_flow(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    x, y = (ndimage.gaussian_filter(z.astype(float), (0, 1, 1)) for z in (x, y))
    slopes = np.gradient(x + y, axis=2)
    pull, weight = ((slopes * z).reshape(-1, 4, 8, 4, 8).sum((2, 4)) for z in (x - y, slopes))
    return (pull / (weight + weight.mean((1, 2), keepdims=True))).reshape(len(x), -1)


def norb_azimuth(name: str, sources: Sources) -> dict[str, str]:
    known, (x, y, degrees) = (
        labelled_toys(sources),
        objects.toy_pairs(objects.toy_split(sources)[1]),
    )
    keras.utils.set_random_seed(0)
    untrained = calibrate(RECIPES[RUNS[name]].build(x.shape[1:]), *known)

    neighbours = KNeighborsClassifier().fit(sideways_flow(*known[:2]), known[2])
    answers = {
        f"`{name}`": zoo.load(name).estimate(x, y)["value"],
        "The same readout, untrained": untrained.estimate(x, y)["value"],
        "Designed: Lucas-Kanade flow in 4 × 4 blocks, 5 neighbours": neighbours.predict(
            sideways_flow(x, y)
        ),
    }

    def row(title: str, values: np.ndarray) -> list[Any]:
        errors = np.abs(values - degrees, dtype=float)
        return [title, float(errors.mean()), float(np.median(errors)), int((errors > 10).sum())]

    return {
        name: f"The change of azimuth, in degrees, between two views of {SUBJECTS['norb']}.",
        "Recipe": "`TiedGatedAutoencoder`, on all elevations and lightings of the training toys "
        "and their mirror images, then calibrated on 4,000 labelled pairs of them.",
        "Data": NORB,
        "Figures": table(
            ["`estimate`", "Mean error (°)", "Median (°)", "Test pairs off by more than 10°"],
            map(row, answers, answers.values(), strict=True),
        ),
        "Limits": "It knows three steps, and toys on a plain ground. It does not measure other "
        "angles, but its confidence falls there: see [the figures](../../docs/estimation.md"
        "#how-honest-it-is). The table above is for elevation 30° and lighting 0. Positive is the "
        "way in which smallNORB's azimuth label rises.",
    }


def publish(name: str, runs: Path, sources: Sources, keep: bool) -> None:
    recipe = RECIPES[RUNS[name]]
    if keep:
        model = zoo.load(name)
        model = getattr(model, "autoencoder", model)
    else:
        run(RUNS[name], recipe, sources, runs)
        model = keras.saving.load_model(runs / f"{RUNS[name]}.keras")
    if name == "norb-azimuth":
        model = calibrate(model, *labelled_toys(sources))
    elif name.startswith("lattner"):  # More training must not begin again at the highest rate.
        model.compile(papers.lattner_grachten_optimizer())
    else:
        model.compile(papers.droniou_sigaud_optimizer())
    zoo.save(model, pretrained.ROOT / name)
    write_card(name, sources)


def write_card(name: str, sources: Sources) -> None:
    model, recipe = zoo.load(name), RECIPES[RUNS[name]]
    model = getattr(model, "autoencoder", model)
    describe = {"lattner": lattner_grachten, "droniou": droniou_sigaud, "norb": norb_azimuth}
    parts = describe[name.partition("-")[0]](name, sources)
    parts["Recipe"] += (
        f" {model.factors} factors, a code of {model.mappings}, {recipe.epochs} epochs: the run "
        f"`{RUNS[name]}` of `keras-gae reproduce`."
    )
    parts["Retrain"] = f"```sh\npython zoo/train_papers.py {name}\n```"
    fill = textwrap.TextWrapper(100, break_on_hyphens=False).fill
    card = "\n".join(
        f"## {title}\n\n{text if text.count(chr(10)) else fill(text)}\n"
        for title, text in parts.items()
    )
    (pretrained.ROOT / name / pretrained.CARD).write_text(card.removeprefix("#"), "utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(RUNS))
    parser.add_argument("--keep", action="store_true", help="keep the zoo's autoencoder")
    parser.add_argument("--runs", type=Path, default=Path("results"))
    parser.add_argument("--mnist")
    parser.add_argument("--norb")
    arguments = parser.parse_args()
    arguments.runs.mkdir(parents=True, exist_ok=True)
    sources = Sources(mnist=arguments.mnist, norb=arguments.norb)
    for name in arguments.names:
        publish(name, arguments.runs, sources, arguments.keep)
