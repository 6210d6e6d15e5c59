"""Running several steps in one call, which saves time in Python."""

from typing import Any

import keras
import numpy as np

from keras_gae._internal import backends
from keras_gae.models import inputs

RUN = 10


def steps_per_execution(options: dict[str, Any]) -> int:
    """For these arguments of `fit`: a run of steps, if nothing can tell the difference."""
    limits = [options.get(name) or 0 for name in ("steps_per_epoch", "validation_steps")]
    held_out, *_ = options.get("validation_data") or [None]
    unnoticed = (
        not any(limit % RUN for limit in limits)  # Keras would run on to the end of it.
        and not any(map(_watches_batches, options["callbacks"]))
        and _steps_in(options) >= 5 * RUN
        and not any(map(_hides_shapes, [options["x"], held_out]))
    )
    # JAX runs ahead of Python by itself.
    return RUN if unnoticed and backends.on_tensorflow() else 1


def _watches_batches(callback: keras.callbacks.Callback) -> bool:
    hooks = [name for name in vars(keras.callbacks.Callback) if "batch_" in name]
    return any(
        getattr(getattr(callback, name), "__func__", None)
        is not getattr(keras.callbacks.Callback, name)
        for name in hooks
    )


def _hides_shapes(batches: Any) -> bool:
    """A run is traced on a Dataset's description, and one step on its real tensors."""
    specs = keras.tree.flatten(getattr(batches, "element_spec", ()))
    return not all(z.shape[1:].is_fully_defined() for z in specs if hasattr(z, "shape"))


def _steps_in(options: dict[str, Any]) -> int:
    """Roughly how many steps an epoch has."""
    x = keras.tree.flatten(options["x"])[0]
    if isinstance(x, np.ndarray):
        return options.get("steps_per_epoch") or len(x) // (options.get("batch_size") or 32)
    return options.get("steps_per_epoch") or inputs.batch_count(x) or 0
