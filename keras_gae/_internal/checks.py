"""Checks of arguments that layers, models and data share."""

import sys
from typing import Any


def check_positive(**sizes: Any) -> None:
    for name, size in sizes.items():
        if not hasattr(size, "__index__") or size < 1:
            raise ValueError(f"`{name}` must be a positive integer. Received: {name}={size!r}")


def check_even(factors: int) -> None:
    if factors % 2:
        raise ValueError(
            f"Factors come in pairs, so their number must be even. Received: factors={factors}"
        )


def is_dataset(source: Any) -> bool:
    """Whether `source` is a tf.data set, distributed or not, without importing TensorFlow."""
    tf = sys.modules.get("tensorflow")
    return bool(tf and isinstance(source, tf.data.Dataset | tf.distribute.DistributedDataset))
