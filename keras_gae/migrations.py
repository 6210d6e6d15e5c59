"""All that opens a file of an older format. See docs/development.md for the formats."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_gae import zoo
from keras_gae._internal import saving
from keras_gae.estimation import Estimator, RotationEstimator
from keras_gae.estimation.judge import Judge, log_odds
from keras_gae.models.tied import TiedGatedAutoencoder
from keras_gae.motion import MotionEstimator
from keras_gae.motion.readings import AlignerReading, RotationReading

Config = dict[str, Any]
_lender = functools.cache(zoo.load)  # Its models are only read.


def read_all_factors(cls: type, version: int, config: Config) -> Config:
    """In format 1, a tied model read its code from all its factors."""
    if version < 2 and issubclass(cls, TiedGatedAutoencoder):
        return config | {"code_factors": config["factors"]}
    return config


def state_the_judge(cls: type, version: int, config: Config) -> Config:
    """Before format 3, an estimator's confidence was a formula of two numbers."""
    if version >= 3 or not issubclass(cls, Estimator):
        return config
    config, readout = dict(config), config["readout"]
    limit, reliability = config.pop("mismatch_limit"), config.pop("reliability")
    judge = Judge.stated(limit, len(readout["config"]["periods"]))
    # Further gates: a constant one and, for a regression, one on its second sign.
    ceiling = float(log_odds(reliability, 1e-9, np))
    gates: list[list[float]] = [[-4, 0], [4 * math.log(limit), ceiling]]
    judge = dataclasses.replace(judge, gates=gates)
    if readout["class_name"] == "CodeReadout":
        gates = [[*gates[0], 0], [0, 0, 1], [*gates[1], 0]]
        judge = dataclasses.replace(judge, gates=gates, growth=[0.5, 0, 0])
    return config | {"judge": dataclasses.asdict(judge)}


def keep_the_autoencoder(cls: type, version: int, config: Config) -> Config:
    """Before format 4, a `MotionEstimator` was an autoencoder and a solver with no weights."""
    if version >= 4 or not issubclass(cls, MotionEstimator):
        return config
    passes = _lender("image-motion").network.passes
    return {"name": config["name"], "passes": passes, "companion": config["autoencoder"]}


def lend_the_zoos_network(model: Any, version: int) -> None:
    """Such a model now answers as `image-motion` does."""
    if version >= 4 or not isinstance(model, MotionEstimator):
        return
    warnings.warn(
        "This `MotionEstimator` was saved by an earlier keras-gae. Its `autoencoder` is whole, but "
        "the learned mapping of the zoo's `image-motion` now answers, in the same units. "
        "Save it again to keep that mapping and end this warning.",
        stacklevel=2,
    )
    pretrained = _lender("image-motion")
    for name in ("network", "clock"):
        getattr(model, name).set_weights(getattr(pretrained, name).get_weights())
        _keep_unless_stored(getattr(model, name))


def drop_the_centring(cls: type, version: int, config: Config) -> Config:
    """Before format 4, a `RotationEstimator` sought the centre with mixtures of its own."""
    if version >= 4 or not issubclass(cls, RotationEstimator):
        return config
    return {key: value for key, value in config.items() if key != "centring"}


def add_an_aligner(cls: type, version: int, config: Config) -> Config:
    """Before format 4, a `RefinedRotation` refined the angle with its `sliding` filters."""
    if version >= 4 or not issubclass(cls, RotationReading):
        return config
    return config | {"aligner": keras.saving.serialize_keras_object(_lender("image-alignment"))}


def lend_the_zoos_aligner(model: Any, version: int) -> None:
    """Such a file has no weights for an aligner, and nor has that of a `CameraEstimator`."""
    if version < 4 and isinstance(model, AlignerReading):
        model.aligner.set_weights(_lender("image-alignment").get_weights())
        _keep_unless_stored(model.aligner)


def _keep_unless_stored(part: Any) -> None:
    for layer in saving.nested_layers(part):
        layer.load_own_variables = functools.partial(_load_if_stored, layer.load_own_variables)


def _load_if_stored(load: Callable[[Any], None], store: Any) -> None:
    if len(store.keys()):
        load(store)


def register() -> None:
    saving.MIGRATIONS[:] = [read_all_factors, state_the_judge, keep_the_autoencoder]
    saving.MIGRATIONS += [drop_the_centring, add_an_aligner]
    saving.COMPLETIONS[:] = [lend_the_zoos_network, lend_the_zoos_aligner]
    keras.saving.get_custom_objects()["keras_gae>RefinedRotation"] = RotationReading
