"""The models that commands read."""

import zipfile
from pathlib import Path
from typing import Any

import keras

from keras_gae import zoo
from keras_gae._internal.endpoints import autoencoder_of


def load_model(name: str) -> Any:
    """An autoencoder or an estimator, from the zoo or from a file."""
    if name in zoo.names():
        return zoo.load(name)
    path = Path(name)
    if not path.exists():
        raise FileNotFoundError(
            f"MODEL must be a .keras file or one of {', '.join(zoo.names())}. Received: {name}"
        )
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise ValueError(f"This is not a .keras file, or it is cut short. Received: {name}")
    try:
        model = keras.saving.load_model(path.absolute())
    except (TypeError, KeyError, ValueError, OSError, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(f"Cannot load the model: {cause} Received: {name}") from error
    if not (hasattr(model, "estimate") or hasattr(autoencoder_of(model), "analogy")):
        raise ValueError(f"This file holds no model of keras-gae. Received: {name}")
    return model
