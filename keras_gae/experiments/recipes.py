"""Every training run behind the results, by name."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

import keras

from keras_gae import CIR, GatedAutoencoder, Ramp, TiedGatedAutoencoder
from keras_gae.models import papers
from keras_gae.optimizers import CosineAdam, StaircaseSGD

FACTOR_COUNTS = (50, 100, 200, 400, 700, 800)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What to train on, the model for an image shape, and for how long."""

    data: str
    build: Callable[..., Any]
    epochs: int
    batch_size: int
    seed: int = 0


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


def _digits() -> dict[str, Recipe]:
    """Table 1 on MNIST: the paper's model, its architecture as we train it, and our default."""
    recipes: dict[str, Recipe] = {}
    # With more factors or epochs on r20, the angles between its 18 suffer.
    for data, factors, seeds in [("r20", 256, 1), ("r1", 512, 3)]:
        recipes |= _runs({f"{data}-paper": _paper(data, 20, factors=factors)}, seeds)
        for name, model in [("pooled", GatedAutoencoder), ("tied", TiedGatedAutoencoder)]:
            recipes |= _runs({f"{data}-{name}": Recipe(data, model, 20, 250)}, seeds=3)
    return recipes


def _toys() -> dict[str, Recipe]:
    """NORB has three transformations, so a pair has many true neighbours."""
    stairs: dict[str, Any] = {"start": 0.5, "end": 0.95, "stairs": 4}
    published = partial(
        GatedAutoencoder.lattner_grachten,
        factors=256,
        mappings=256,
        cir=CIR(Ramp(0.0, 1.0, **stairs), Ramp(1, 10, **stairs), pool_size=2160),
        code_regularizer=keras.regularizers.L1(0.3),
    )
    descent = partial(papers.lattner_grachten_optimizer, steps=8 * 200, peak=0.08)
    paper = _compiled(Recipe("norb", published, 200, 270), descent)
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
        _runs({"norb-paper": paper})
        | _runs({"norb-told-paper": told}, sides=("plain",))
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
    steps = {
        "step-paper": paper,
        "step-adam": adam,
        "step-annealed": _changed(adam, masking=GatedAutoencoder.recipe.masking),
        "step-pooled": pooled,
        "step-tied": _changed(tied, damping=None),
        "step-normalised": tied,
        "step-sphere": _changed(tied, activation="sphere"),
        "step-hidden": _changed(default, cir=CIR()),
    }
    wide = _changed(paper, cir=CIR(Ramp(0.0, 1.0), Ramp(1, 10), pool_size=10_000))
    few_angles = dataclasses.replace(pooled, data="r20-alone")
    with_cir = _runs({"step-pull": default, "pool-10000": wide}, sides=("cir",))
    return _runs(steps | {"r20-early": few_angles}) | with_cir


def _dots() -> dict[str, Recipe]:
    """Droniou & Sigaud's three experiments."""
    models: dict[str, Callable[..., Any]] = {
        "tied": TiedGatedAutoencoder.droniou_sigaud,
        "cga": GatedAutoencoder.classical,
        "softplus": partial(GatedAutoencoder.classical, activation="softplus"),
    }
    runs = [("rotations", "tied", 400, 40)]
    runs += [("eleven", model, 400, mappings) for model in models for mappings in (40, 5)]
    runs += [("mixed", model, f, 100) for model in models for f in FACTOR_COUNTS]
    runs += [("mixed", model, factors, 40) for factors in (100, 400) for model in ("tied", "cga")]
    return {
        f"dots-{data}-{model}-{f}-{m}": Recipe(
            f"dots-{data}", partial(models[model], factors=f, mappings=m), 30, 100
        )
        for data, model, f, m in runs
    }


def _as_memisevic(shape: tuple[int, ...], tied: bool, factors: int) -> Any:
    """A model of Droniou & Sigaud's with the three habits of Memisevic's code that ours lack.

    The gates' weights start positive, the filters' norm is a running average, and CGA learns both
    directions. The rate sums to that of the paper's 500 epochs in 20, and ends where theirs does.
    """
    if tied:
        model: Any = TiedGatedAutoencoder.droniou_sigaud(shape, factors, 100)
    else:
        halved = papers.gaussian(shape) / 2
        model = GatedAutoencoder.classical(shape, factors, 100, directions="both", loss_mask=halved)
    (gates,) = model.mapping.reverse_kernels
    gates.assign(keras.ops.exp(keras.random.uniform(gates.shape, -3.0, -2.0)))
    rate = keras.optimizers.schedules.CosineDecay(
        0.015, 3500, alpha=1 / 147, warmup_target=0.015, warmup_steps=16_500
    )
    model.compile(StaircaseSGD(rate, momentum=0.9, stair_steps=20_000, norm_pace=0.05))
    return model


def _dots_controls() -> dict[str, Recipe]:
    return {
        f"dots-memisevic-{model}-{factors}-100": Recipe(
            "dots-mixed", partial(_as_memisevic, tied=model == "tied", factors=factors), 20, 100
        )
        for model, factors in [("tied", 100), ("tied", 700), ("cga", 100), ("cga", 800)]
    }


RECIPES = _digits() | _toys() | _controls() | _dots() | _dots_controls()
QUICK = (
    "r20-paper-cir-0",
    "r20-paper-plain-0",
    "norb-tied-cir-0",
    "dots-rotations-tied-400-40",
    "dots-eleven-cga-400-5",
    "dots-mixed-tied-50-100",
)
