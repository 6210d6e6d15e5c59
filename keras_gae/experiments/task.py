"""What a run needs to know of its data."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class Sources:
    """Where the data comes from."""

    quick: bool = False
    mnist: str | Path | None = None
    norb: str | Path | None = None


@dataclasses.dataclass(frozen=True)
class Task:
    """Training data, and how to measure and draw the model that it gives."""

    image_shape: tuple[int, ...]
    batches: Any  # Or `[x, y]`, which Keras cuts into small batches faster.
    measure: Callable[[Any], dict[str, Any]]
    draw: Callable[[Any], Any]
    track: Callable[[Any], dict[str, float]] | None = None  # Measured after each epoch.
