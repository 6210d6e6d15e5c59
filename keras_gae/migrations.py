"""All that opens a file of an older format. See docs/development.md for the formats."""

from typing import Any

from keras_gae._internal import saving
from keras_gae.models.tied import TiedGatedAutoencoder

Config = dict[str, Any]


def read_all_factors(cls: type, version: int, config: Config) -> Config:
    """In format 1, a tied model read its code from all its factors."""
    if version < 2 and issubclass(cls, TiedGatedAutoencoder):
        return config | {"code_factors": config["factors"]}
    return config


def register() -> None:
    saving.MIGRATIONS[:] = [read_all_factors]
