"""Every form of input that `fit` takes, brought to one."""

import itertools
import types
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import keras
from keras import ops

from keras_gae._internal.checks import is_dataset
from keras_gae._internal.images import Shape, as_array, as_images, check_counts, check_shape
from keras_gae._internal.rendering import render
from keras_gae._internal.tensors import Tensor

FORMS = (
    "Pass pairs as `x, y`, as `[x, y]`, or as batches of `(x, y)`, `(x, y, sample_weight)` "
    'or `{"image": ..., "warps": ...}`; and sequences as `{"frames": ...}`.'
)


def unpack(batch: Any, image_shape: Shape) -> tuple[list[Tensor], Tensor | None]:
    """Inside the step: turn a batch into x, y and any later frames, and the weights."""
    first, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
    if isinstance(first, dict) and y is None and {"image", "warps"} <= set(first):
        check_shape(first["image"].shape, image_shape, "image")
        _check_views(first["warps"].shape, (2, 3), "warps")
        views = _unstack(render(first["image"], first["warps"]))
    elif isinstance(first, dict) and y is None and "frames" in first:
        _check_views(first["frames"].shape, None, "frames")
        views = _unstack(first["frames"])
    elif isinstance(first, list | tuple) and y is None and len(first) == 2:
        views = list(first)
    elif _is_array(first) and _is_array(y):
        views = [first, y]
    else:
        shapes = keras.tree.map_structure(lambda z: getattr(z, "shape", z), batch)
        raise ValueError(f"{FORMS} Received: a batch of shapes {shapes}")
    if isinstance(first, dict):
        weights = first.get("sample_weight", weights)
    x, y, *_ = views
    check_shape(x.shape, image_shape, "x")
    check_shape(y.shape, image_shape, "y")
    check_counts(x=x, y=y, sample_weight=weights)
    views = [ops.cast(view, "float32") for view in views]
    return views, None if weights is None else ops.reshape(ops.cast(weights, "float32"), (-1,))


def _check_views(shape: Any, each: Shape | None, name: str) -> None:
    if len(shape) < 3 or (shape[1] or 0) < 2 or each not in (None, tuple(shape[2:])):
        wanted = ", ".join(map(str, each or ["..."]))
        raise ValueError(
            f"`{name}` must be (n, views, {wanted}), with a fixed number of views, 2 or more. "
            f"Received: shape={tuple(shape)}"
        )


def _unstack(views: Tensor) -> list[Tensor]:
    return ops.unstack(views, views.shape[1], axis=1)


def layout(specs: Any) -> str:
    """The shapes in the description of a batch, without the batch's length."""
    return str([z.shape[1:] for z in keras.tree.flatten(specs) if hasattr(z, "shape")])


def first_pair(batch: Any) -> Any:
    """The batch without the frames that follow y."""
    leaves = keras.tree.flatten_with_path(batch)
    kept = [
        ops.stack([z[:, 0], z[:, 1]], axis=1) if _holds_views(path) else z for path, z in leaves
    ]
    return keras.tree.pack_sequence_as(batch, kept)


def _holds_views(path: Sequence[Any]) -> bool:
    return "warps" in path or "frames" in path


def pixels_of(batch: Any) -> list[Tensor]:
    """The tensors of a batch, but for its warps."""
    leaves = keras.tree.flatten_with_path(batch)
    return [leaf for path, leaf in leaves if leaf is not None and "warps" not in path]


def prepare(
    image_shape: Shape, x: Any, y: Any = None, sample_weight: Any = None, repeat: bool = False
) -> tuple[Any, Any, Any]:
    """Before the loop: check what can be checked, and give Keras a form that it reads whole.

    With `repeat`, a stream whose end Keras cannot foresee begins again when it gets there.
    """
    if sample_weight is not None:
        sample_weight = as_array(sample_weight, "sample_weight").astype("float32")
        if sample_weight.size != len(sample_weight) or sample_weight.min() < 0:
            raise ValueError("`sample_weight` must hold one number, 0 or more, for each pair.")
    if y is None and isinstance(x, list | tuple) and len(x) == 2 and not _is_stream(x):
        x, y = x  # Keras would drop the weights of an input that has no `y`.
    if isinstance(x, dict) and y is None:
        x = x if sample_weight is None else x | {"sample_weight": sample_weight}
        arrays = {name: as_array(values, name) for name, values in x.items()}
        check_counts(**arrays)
        return arrays, None, None
    if y is None and _is_stream(x):
        return _as_stream(x, repeat), None, sample_weight
    if y is None or _is_stream(x):
        raise ValueError(f"{FORMS} Received: x={type(x).__name__}, y={type(y).__name__}")
    x, y = as_images(image_shape, x=x, y=y)
    check_counts(x=x, sample_weight=sample_weight)
    x, y = (z.reshape((*z.shape, 1)[: len(image_shape) + 1]) for z in (x, y))  # One rank for grey.
    return x, y, sample_weight


def prepare_held_out(image_shape: Shape, held_out: Any, steps: int | None) -> tuple[Any, Any, Any]:
    """`prepare` for `validation_data`, which may be a tuple and is read anew after each epoch."""
    parts = isinstance(held_out, tuple) or (isinstance(held_out, list) and not _is_stream(held_out))
    x, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(held_out) if parts else (held_out,))
    fed, y, weights = prepare(image_shape, x, y, weights)
    if isinstance(fed, types.GeneratorType):  # Keras cannot rewind one, so keep its batches.
        fed = _Listed(list(itertools.islice(fed, steps)))
    return fed, y, weights


def _is_array(x: Any) -> bool:
    return hasattr(x, "shape")


def _is_stream(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return not x or isinstance(x[0], dict | tuple)
    return isinstance(x, Iterable | keras.utils.PyDataset) and not _is_array(x)


def _as_stream(batches: Any, repeat: bool) -> Any:
    count = batch_count(batches)
    if count == 0:
        raise ValueError("The input is empty: it holds no data.")
    if repeat and count is None and is_dataset(batches) and hasattr(batches, "repeat"):
        return batches.repeat()
    if is_dataset(batches) or isinstance(batches, keras.utils.PyDataset):
        return batches
    if isinstance(batches, Sequence):
        return _Listed(batches)
    return _generate(batches, repeat)


def batch_count(batches: Any) -> int | None:
    """The length of a stream of batches, if it says."""
    if is_dataset(batches):
        count = int(batches.cardinality()) if callable(batches.cardinality) else -1
        return count if count >= 0 else None
    if isinstance(batches, keras.utils.PyDataset):
        return batches.num_batches
    return len(batches) if isinstance(batches, Sized) else None


class _Listed(keras.utils.PyDataset):
    def __init__(self, batches: Sequence[Any]) -> None:
        super().__init__()
        self._batches = batches

    def __len__(self) -> int:
        return len(self._batches)

    def __getitem__(self, index: int) -> Any:
        return self._batches[index]


def _generate(batches: Iterable[Any], repeat: bool) -> Iterator[tuple[Any, ...]]:
    while True:
        batch = None
        for batch in batches:
            yield tuple(batch) if isinstance(batch, list | tuple) else (batch,)
        if batch is None or not repeat:
            return
