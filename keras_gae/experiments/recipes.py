"""Every training run behind the results, by name."""

import dataclasses
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from keras_gae import CIR, GatedAutoencoder, Ramp, TiedGatedAutoencoder
from keras_gae.models import papers
from keras_gae.optimizers import CosineAdam, StaircaseSGD

FACTOR_COUNTS = {"tied": (50, 100, 200, 400, 700, 800), "cga": (50, 100, 200, 400, 800)}
DOTS_MODELS: dict[str, Callable[..., Any]] = {
    "tied": TiedGatedAutoencoder.droniou_sigaud,
    "cga": GatedAutoencoder.classical,
    "softplus": partial(GatedAutoencoder.classical, activation="softplus"),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What to train on, the model for an image shape, and for how long."""

    data: str
    build: Callable[..., Any]
    epochs: int
    batch_size: int
    seed: int = 0
    split: str = "test"  # The held-out part that scores it.


def _paper(data: str, epochs: int, factors: int) -> Recipe:
    """Lattner & Grachten's model on MNIST, whose epoch has 200 batches."""
    build = partial(GatedAutoencoder.lattner_grachten, factors=factors, steps=200 * epochs)
    return Recipe(data, build, epochs, 250)


def _changed(recipe: Recipe, **options: Any) -> Recipe:
    return dataclasses.replace(recipe, build=partial(recipe.build, **options))


def _compiled(recipe: Recipe, optimizer: Callable[[], Any]) -> Recipe:
    def build(*args: Any, **options: Any) -> Any:
        model = recipe.build(*args, **options)
        model.compile(optimizer())
        return model

    return dataclasses.replace(recipe, build=build)


def _runs(
    recipes: dict[str, Recipe], seeds: int = 1, sides: tuple[str, ...] = ("cir", "plain")
) -> dict[str, Recipe]:
    """Each recipe with its CIR and without, on each seed."""
    return {
        f"{name}-{side}-{seed}": dataclasses.replace(
            recipe if side == "cir" else _changed(recipe, cir=None), seed=seed
        )
        for name, recipe in recipes.items()
        for side in sides
        for seed in range(seeds)
    }


def _tried(recipes: dict[str, Recipe], seeds: int = 1, side: str = "cir") -> dict[str, Recipe]:
    """The runs on validation data that stand behind a choice."""
    named = {f"tried-{n}": dataclasses.replace(r, split="validation") for n, r in recipes.items()}
    return _runs(named, seeds, (side,))


def _digits() -> dict[str, Recipe]:
    """Table 1 on MNIST: the paper's model, its architecture as we train it, and our default."""
    # With more factors or epochs on r20, the angles between its 18 suffer.
    wide_code = {"mappings": 256, "code_regularizer": keras.regularizers.L1(1.2)}
    few_angles = {f"r20-{n}": _changed(_paper("r20", n, 256), **wide_code) for n in (10, 20)}
    all_angles = {f"r1-{n}": _paper("r1", n, factors=512) for n in (40, 80, 160)}
    recipes = _runs({"r20-paper": few_angles["r20-10"]})
    recipes |= _runs({"r1-paper": all_angles["r1-80"]}, seeds=3)
    for data in ("r20", "r1"):
        for name, model in [("pooled", GatedAutoencoder), ("tied", TiedGatedAutoencoder)]:
            recipes |= _runs({f"{data}-{name}": Recipe(data, model, 20, 250)}, seeds=3)
    return recipes | _tried(few_angles | all_angles)


def _toys() -> dict[str, Recipe]:
    """NORB has three transformations, so a pair has many true neighbours."""

    def in_stairs(weight: float, batches: int = 1) -> CIR:
        stairs: dict[str, Any] = {"end": 0.5, "stairs": 4}
        k = Ramp(20 * batches, 45 * batches, **stairs)
        return CIR(Ramp(0.0, weight, **stairs), k, pool_size=144 * batches)

    published = partial(
        GatedAutoencoder.lattner_grachten,
        factors=192,
        mappings=768,
        cir=in_stairs(0.05),
        filter_initializer=keras.initializers.RandomNormal(stddev=0.003),
        mapping_initializer=keras.initializers.RandomNormal(stddev=0.3),
        mapping_regularizer=keras.regularizers.L2(0.5),
        code_regularizer=keras.regularizers.L1(0.1),
        factor_regularizer=keras.regularizers.L1(0.23),
    )

    def lasting(epochs: int) -> Recipe:
        descent = partial(papers.lattner_grachten_optimizer, steps=15 * epochs, peak=0.05)
        return _compiled(Recipe("norb", published, epochs, 144), descent)

    short, paper = lasting(100), lasting(300)
    whole_set = _changed(short, cir=in_stairs(0.05, batches=15))
    penalised = _changed(short, code_regularizer=keras.regularizers.L1(0.3))
    pooled = partial(
        GatedAutoencoder, mappings=16, cir=CIR(Ramp(0.0, 0.9, end=0.7), Ramp(1, 30, end=0.7))
    )
    tied = partial(TiedGatedAutoencoder, factors=256, mappings=4)
    many_views = partial(
        tied, cir=CIR(Ramp(0.0, 1.0, start=0.2, end=0.6), Ramp(5, 60, start=0.2, end=0.7), pull=0.5)
    )
    few_views = partial(
        tied,
        cir=CIR(Ramp(0.0, 1.0, start=0.1, end=0.5), Ramp(5, 80, start=0.1, end=0.7), pull=0.5),
        masking=Ramp(0.5, 0.0, start=0.5, end=0.9),
    )
    ours = {
        "norb-pooled": Recipe("norb", pooled, 125, 270),
        "norb-tied": Recipe("norb", few_views, 100, 270),
        "norb-extra-tied": Recipe("norb-extra", many_views, 3, 270),
    }
    told = dataclasses.replace(_changed(paper, partner_pull=0.0), data="norb-told")
    return (
        _runs({"norb-paper": paper}, seeds=3)
        | _runs({"norb-strong-paper": _changed(paper, cir=in_stairs(1.0))}, 3, ("cir",))
        | _runs({"norb-told-paper": told}, sides=("plain",))
        | _tried({f"norb-{n}": lasting(n) for n in (100, 300, 900)} | {"norb-whole": whole_set}, 3)
        | _tried({"norb-100": short, "norb-penalised": penalised}, 3, "plain")
        | _runs(ours, seeds=3)
        | _runs({"norb-moved-tied": Recipe("norb-moved", few_views, 6, 270)}, 3, sides=("cir",))
    )


def _controls() -> dict[str, Recipe]:
    """Short runs of equal size, each of which changes one thing."""
    paper = _paper("r1-alone", 6, factors=256)

    def like_paper(build: Callable[..., Any]) -> Recipe:
        return dataclasses.replace(paper, build=partial(build, factors=256))

    optimizer = partial(CosineAdam, 0.004, shrink=0.03, beta_2=0.99, global_clipnorm=1.0)
    adam = _compiled(paper, optimizer)
    pooled = like_paper(GatedAutoencoder)
    default = like_paper(TiedGatedAutoencoder)
    tied = _compiled(_changed(default, **vars(GatedAutoencoder.recipe)), optimizer)
    sphere = _changed(tied, activation="sphere")
    steps = {
        "step-paper": paper,
        "step-adam": adam,
        "step-annealed": _changed(adam, masking=GatedAutoencoder.recipe.masking),
        "step-pooled": pooled,
        "step-tied": _changed(tied, damping=None),
        "step-normalised": tied,
        "step-sphere": sphere,
        "step-mapping": _changed(sphere, hidden_units=(128,), tie_mapping=False, use_bias=True),
        "step-hidden": _changed(default, cir=CIR()),
    }
    wide = _changed(paper, cir=CIR(Ramp(0.0, 1.0), Ramp(1, 10), pool_size=10_000))
    few_angles = dataclasses.replace(pooled, data="r20-alone")
    with_cir = _runs({"step-pull": default, "pool-10000": wide}, sides=("cir",))
    return _runs(steps | {"r20-early": few_angles}) | with_cir


def _dots_run(data: str, model: str, factors: int, mappings: int, epochs: int = 60) -> Recipe:
    """Short of the paper's 500 epochs, the rate stays at its start until the last ten.

    In 60 epochs it then has the sum of the paper's, and ends where that does.
    """

    def build(shape: tuple[int, ...], **options: Any) -> Any:
        built = DOTS_MODELS[model](shape, factors, mappings, **options)
        settings = built.optimizer.get_config()
        if epochs != 500:
            held = {"warmup_target": 0.005, "warmup_steps": 1000 * (epochs - 10)}
            rate = keras.optimizers.schedules.CosineDecay(0.005, 10_000, 1 / 49, **held)
            settings |= {"learning_rate": rate, "stair_steps": 1000 * epochs}
        built.compile(StaircaseSGD.from_config(settings), steps_per_execution=100)
        return built

    return Recipe(f"dots-{data}", build, epochs, 100)


def _dots() -> dict[str, Recipe]:
    """Droniou & Sigaud's three experiments."""
    runs = [("rotations", "tied", 400, 40)]
    runs += [("eleven", model, 400, mappings) for model in DOTS_MODELS for mappings in (40, 5)]
    for model, counts in FACTOR_COUNTS.items():
        runs += [("mixed", model, factors, 100) for factors in counts]
        runs += [("mixed", model, factors, 40) for factors in (100, 400)]
    recipes = {"-".join(map(str, ["dots", *run])): _dots_run(*run) for run in runs}
    for model, seed in itertools.product(DOTS_MODELS, (1, 2)):
        eleven = recipes[f"dots-eleven-{model}-400-40"]
        recipes[f"dots-seed{seed}-{model}-400-40"] = dataclasses.replace(eleven, seed=seed)
    largest = recipes["dots-mixed-tied-800-100"]
    return recipes | {
        "dots-mixed-tied-800-100": dataclasses.replace(largest, seed=1),  # Seed 0 diverges.
        "dots-full-cga-100-100": _dots_run("mixed", "cga", 100, 100, epochs=500),
    }


RECIPES = _digits() | _toys() | _controls() | _dots()
QUICK = (
    "r20-paper-cir-0",
    "r20-paper-plain-0",
    "norb-tied-cir-0",
    "dots-rotations-tied-400-40",
    "dots-eleven-cga-400-5",
    "dots-mixed-tied-50-100",
)
