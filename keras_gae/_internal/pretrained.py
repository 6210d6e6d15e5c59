"""Finding and checking the files of the pretrained models."""

import hashlib
from pathlib import Path
from typing import Any

import keras

MODEL, CHECKSUM, CARD = "model.keras", "model.keras.sha256", "README.md"

# An installed package holds the repository's `zoo` folder; in a clone it lies beside the package.
_INSTALLED = Path(__file__).parents[1] / "pretrained"
ROOT = _INSTALLED if _INSTALLED.is_dir() else Path(__file__).parents[2] / "zoo"


def names() -> list[str]:
    return sorted(path.parent.name for path in ROOT.glob(f"*/{CHECKSUM}"))


def load(name: str) -> Any:
    folder = folder_of(name)
    path, expected = folder / MODEL, (folder / CHECKSUM).read_text().partition(" ")[0]
    if (found := checksum_of(path)) != expected:
        raise ValueError(
            f"{path} is damaged: its checksum should be {expected}. Install keras-gae again. "
            f"Received: {found}"
        )
    return keras.saving.load_model(path)


def folder_of(name: str) -> Path:
    if name not in names():
        raise ValueError(f"The zoo holds {', '.join(names())}. Received: name={name!r}")
    return ROOT / name


def checksum_of(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
