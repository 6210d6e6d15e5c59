"""Pretrained models, which are installed with the package and load offline."""

import io
import os
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from keras_gae._internal import pretrained
from keras_gae._internal.atomic import replacing
from keras_gae._internal.pretrained import CARD, CHECKSUM, MODEL
from keras_gae._internal.saving import copy_model

__all__ = ["card", "load", "names", "save", "summary"]


def names() -> list[str]:
    """The names that `load` takes."""
    return pretrained.names()


def load(name: str) -> Any:
    """A pretrained model: an estimator if its name promises a unit, and else an autoencoder.

    Example:
        >>> from keras_gae import data
        >>> x = data.load("textures", size=100, count=1)
        >>> result = load("image-rotation").estimate(x, np.rot90(x, axes=(1, 2)))
        >>> round(result["value"][0])
        90
    """
    return pretrained.load(name)


def card(name: str) -> str:
    """The model's card, in Markdown: its recipe, data, measured figures and limits."""
    return (pretrained.folder_of(name) / CARD).read_text(encoding="utf-8")


def summary(name: str) -> str:
    """What the model is, in a line: the paragraph under the title of its card."""
    return " ".join(card(name).split("\n\n")[1].split())


def save(model: Any, folder: str | os.PathLike[str]) -> None:
    """Write a model and its checksum as the zoo keeps them, in about a sixth of the usual space.

    The result is an ordinary `.keras` file, without the state of the optimizer. The autoencoder's
    trainable weights are rounded to float16, so measure the model that you load back.
    """
    twin = copy_model(model)
    if model.compiled:
        twin.compile_from_config(model.get_compile_config())
    for weight in twin.trainable_weights:
        weight.assign(weight.numpy().astype("float16").astype(weight.dtype))
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(folder / MODEL) as draft, replacing(folder / CHECKSUM) as checksum:
        twin.save(draft)
        with zipfile.ZipFile(draft) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, _halved(content) if name.endswith(".h5") else content)
        checksum.write_text(f"{pretrained.checksum_of(draft)}  {MODEL}\n")


def _halved(content: bytes) -> bytes:
    """An HDF5 file, with each array in float16 that loses nothing by it."""
    result = io.BytesIO()
    with h5py.File(io.BytesIO(content)) as source, h5py.File(result, "w") as target:

        def copy(name: str, item: Any) -> None:
            if isinstance(item, h5py.Group):
                target.create_group(name)
            else:
                with np.errstate(over="ignore"):
                    half = item[()].astype("float16")
                exact = item.dtype == "float32" and np.array_equal(half, item[()])
                target[name] = half if exact else item[()]
            target[name].attrs.update(item.attrs)

        source.visititems(copy)
    return result.getvalue()
