"""`keras-gae demo`: what CIR changes, on built-in data."""

import itertools
from pathlib import Path

import keras
from scipy import ndimage

from keras_gae import TiedGatedAutoencoder, data, evaluation, plots, transforms
from keras_gae._internal.atomic import replacing
from keras_gae._internal.progress import bar
from keras_gae.cli.outputs import check_output
from keras_gae.cli.progress import TrainingBar

COPIES = 20  # There are few digits, so each makes this many pairs in an epoch.
METRICS = {
    "error": "rotation error, degrees",
    "mscre": "error with another pair's code (MSCRE)",
    "msre": "error with the pair's own code (MSRE)",
    "dbi": "overlap of the angles' codes (DBI)",
}


def run(output: Path | None, epochs: int, force: bool) -> None:
    names = (Path(f"analogies{f'-{n}' if n > 1 else ''}.png") for n in itertools.count(1))
    output = output or next(name for name in names if force or not name.exists())
    check_output(output, force, ".png", ".jpg", ".pdf", ".svg")

    train = data.load("digits", "train").repeat(COPIES, axis=0)
    test = data.load("digits", "test")
    whole_degrees = transforms.Rotation(values=range(360))
    reference = data.labelled_pairs(train, whole_degrees, seed=1)
    tested = data.labelled_pairs(test.repeat(COPIES, axis=0), whole_degrees, seed=2)
    scores = {}
    for name, options in {"without CIR": {"cir": None}, "with CIR": {}}.items():
        keras.utils.set_random_seed(0)
        model = TiedGatedAutoencoder(train.shape[1:], factors=256, mappings=16, **options)
        pairs = data.transformed_pairs(train, whole_degrees)
        with bar(f"Training {name}", total=epochs * len(pairs)) as steps:
            model.fit(pairs, epochs=epochs, verbose=0, callbacks=[TrainingBar(steps)])
        scores[name] = evaluation.evaluate(model, tested, reference)

    print(f"\nTrained with no labels; tested on {len(tested[0]):,} pairs of unseen digits.")
    print(f"{'Lower is better':40}", *(f"{name:>12}" for name in scores))
    for key, title in METRICS.items():
        print(f"{title:40}", *(f"{score[key]:12.3f}" for score in scores.values()))

    a, c, angles = test[:10], test[10:20], range(30, 330, 30)
    b, truth = (
        [ndimage.rotate(*one, reshape=False, order=1) for one in zip(images, angles, strict=True)]
        for images in (a, c)
    )
    with replacing(output) as draft:
        plots.analogies(model, a, b, c, truth).savefig(draft)
    print(f"\nWrote {output}: a is to b as c is to d.")
