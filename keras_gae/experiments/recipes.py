"""Every training run behind the results, by name."""

import dataclasses
from collections.abc import Callable
from functools import partial
from typing import Any

from keras_gae import CIR, GatedAutoencoder, Ramp, TiedGatedAutoencoder

FACTOR_COUNTS = (50, 100, 200, 400, 700, 800)
SEEDS = (0, 1, 2)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What to train on, the model for an image shape, and for how long."""

    data: str
    build: Callable[..., Any]
    epochs: int
    batch_size: int
    seed: int = 0


def _table_1() -> dict[str, Recipe]:
    """Lattner & Grachten's models as published, their architecture as we train it, and ours."""
    published = partial(GatedAutoencoder.lattner_grachten, factors=512)
    with_cir = {}
    for data in ("r20", "r1"):
        with_cir[f"{data}-paper"] = Recipe(data, published, 25, 250)
        with_cir[f"{data}-pooled"] = Recipe(data, GatedAutoencoder, 20, 250)
        with_cir[f"{data}-tied"] = Recipe(data, TiedGatedAutoencoder, 20, 250)

    # NORB has three transformations, so a pair has many true neighbours and a short code will do.
    stepwise = CIR(
        Ramp(0.0, 1.0, end=0.8, stairs=4),
        Ramp(1, 10, end=0.8, stairs=4),
        exact=True,
        pool_size=2000,
    )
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
    with_cir["norb-paper"] = Recipe("norb", partial(published, cir=stepwise), 150, 270)
    with_cir["norb-pooled"] = Recipe("norb", pooled, 125, 270)
    with_cir["norb-tied"] = Recipe("norb", few_views, 100, 270)
    with_cir["norb-extra-tied"] = Recipe("norb-extra", many_views, 3, 270)

    recipes = {}
    for name, recipe in with_cir.items():
        for side, options in [("cir", {}), ("plain", {"cir": None})]:
            build = partial(recipe.build, **options)
            for seed in SEEDS[:1] if name.endswith("paper") else SEEDS:
                recipes[f"{name}-{side}-{seed}"] = dataclasses.replace(
                    recipe, build=build, seed=seed
                )
    return recipes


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


RECIPES = _table_1() | _dots()
QUICK = (
    "r20-paper-cir-0",
    "r20-paper-plain-0",
    "norb-tied-cir-0",
    "dots-rotations-tied-400-40",
    "dots-eleven-cga-400-5",
    "dots-mixed-tied-50-100",
)
