"""Every form of input that `fit` takes, brought to one."""

import itertools
import math
import types
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_gae._internal import images, randomness
from keras_gae._internal.checks import is_dataset
from keras_gae._internal.images import Shape, as_array, check_counts, check_shape
from keras_gae._internal.rendering import render
from keras_gae._internal.tensors import Tensor

X, Y = 0, 1  # The sides of a pair, and their banks of filters.
Fed = tuple[Any, Any, Any]  # What Keras's loops take as `x`, `y` and `sample_weight`.
FORMS = (
    "Pass pairs as `x, y`, as `[x, y]`, or as batches of `(x, y)`, `(x, y, sample_weight)`, "
    '`{"x": ..., "y": ..., "group": ...}` or `{"image": ..., "warps": ...}`; '
    'and sequences as `{"frames": ...}`.'
)


class Shapes(NamedTuple):
    """Of one x and of one y."""

    x: Shape
    y: Shape

    @property
    def alike(self) -> bool:
        """Whether x and y are of one kind."""
        return self.x == self.y


class Batch(NamedTuple):
    """What a step works on."""

    views: list[Tensor]  # x, y and any later frames, in float32.
    weights: Tensor
    names: Tensor  # The same whenever a pair recurs, and 0 for a pair of no weight.
    groups: Tensor | None  # Pairs of one group are partners.
    warped: bool  # Whether the views were rendered here, each pair from an image of its own.
    flow: Tensor | None = None  # Where each pixel of x is known to have moved.


def by_name(data: Any) -> dict[str, Any]:
    """A batch of any form as a dict."""
    first, y, weights = keras.utils.unpack_x_y_sample_weight(data)
    if isinstance(first, list | tuple) and y is None and len(first) == 2:
        first, y = first
    if _is_array(first) and _is_array(y):
        return {"x": first, "y": y, "sample_weight": weights}
    forms = {"image", "warps"}, {"frames"}, {"x", "y"}
    if isinstance(first, dict) and y is None and any(keys <= set(first) for keys in forms):
        return {"sample_weight": weights, **first}
    found = keras.tree.map_structure(lambda z: getattr(z, "shape", z), data)
    raise ValueError(f"{FORMS} Received: a batch of shapes {found}")


def unpack(data: Any, shapes: Shapes, most_views: int | None = None) -> Batch:
    """At the door of the step: render a batch of any form, and check its shapes."""
    keyed = by_name(data)
    if warped := {"image", "warps"} <= set(keyed):
        check_shape(keyed["image"].shape, shapes.x, "image")
        warps = _views(keyed["warps"], (2, 3), "warps", most_views)
        views = render(keyed["image"], warps)
        given = [keyed["image"][:, ::4, ::4], warps]  # Enough to tell one pair from another.
    elif "frames" in keyed:
        given = views = _unstack(_views(keyed["frames"], None, "frames", most_views))
    else:
        given = views = [keyed["x"], keyed["y"]]
    weights, groups = keyed["sample_weight"], keyed.get("group")
    check_shape(views[0].shape, shapes.x, "x")
    check_shape(views[1].shape, shapes.y, "y")
    check_counts(x=views[0], y=views[1], sample_weight=weights, group=groups)
    if groups is not None and not (keras.backend.is_int_dtype(groups.dtype) and groups.ndim == 1):
        raise ValueError(
            f"`group` must hold one integer a pair. Received: {groups.dtype}, shape {groups.shape}"
        )
    names = randomness.fingerprint(given[:2])
    if weights is None:
        weights = ops.ones_like(names)
    weights = ops.reshape(ops.cast(weights, "float32"), (-1,))
    views = [ops.cast(z, "float32") for z in views]
    return Batch(views, weights, names * ops.sign(weights), groups, warped, keyed.get("flow"))


def without_broken(batch: Batch, data: Any, bounded: Sequence[int]) -> tuple[Batch, Tensor]:
    """Blank the pairs that would spoil the weights, give them no weight, and count them.

    They hold NaN or infinity, or a view whose place is in `bounded` is not within [0, 1].
    """
    given = [z for path, z in keras.tree.flatten_with_path(data) if "warps" not in path]
    floats = any(keras.backend.is_float_dtype(z.dtype) for z in given if z is not None)
    if not (floats or bounded):
        return batch, 0
    checks = [ops.isfinite(z) for z in (batch.weights[:, None], *batch.views)]
    checks += [ops.abs(batch.views[place] - 0.5) < 0.501 for place in bounded]
    sound = math.prod(ops.cast(ops.all(z, images.pixel_axes(z)), "int32") for z in checks)
    weights, names, *views = (
        ops.where(images.per_row(sound, z) > 0, z, 0.0)
        for z in (batch.weights, batch.names, *batch.views)
    )
    return batch._replace(views=views, weights=weights, names=names), ops.sum(1 - sound)


def _views(views: Tensor, each: Shape | None, name: str, most: int | None) -> Tensor:
    shape = tuple(views.shape)
    if most and len(shape) > 2 and shape[1] is None:  # TensorFlow forgets a size that has varied.
        return ops.stack([views[:, view] for view in range(most)], axis=1)
    if len(shape) < 3 or (shape[1] or 0) < 2 or each not in (None, shape[2:]):
        wanted = ", ".join(map(str, each or ["..."]))
        raise ValueError(
            f"`{name}` must be (n, views, {wanted}), with a fixed number of views, 2 or more. "
            f"Received: {shape=}"
        )
    return views[:, :most]


def _unstack(views: Tensor) -> list[Tensor]:
    return ops.unstack(views, views.shape[1], axis=1)


def prepare(
    shapes: Shapes, x: Any, y: Any = None, sample_weight: Any = None, repeat: bool = False
) -> Fed:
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
    x, y = as_arrays(shapes, x, y)
    check_counts(x=x, sample_weight=sample_weight)
    # One rank for grey.
    x, y = (z.reshape((*z.shape, 1)[: len(s) + 1]) for z, s in zip((x, y), shapes, strict=True))
    return x, y, sample_weight


def as_arrays(shapes: Shapes, x: Any, y: Any) -> list[Any]:
    """Two checked NumPy arrays."""
    if shapes.alike:
        return images.as_images(shapes.x, x=x, y=y)
    (x,), (y,) = images.as_images(shapes.x, x=x), images.as_images(shapes.y, y=y)
    check_counts(x=x, y=y)
    return [x, y]


def prepare_held_out(prepare: Callable[..., Fed], held_out: Any, steps: int | None) -> Fed:
    """`prepare` for `validation_data`, which may be a tuple and is read anew after each epoch."""
    parts = isinstance(held_out, tuple) or (isinstance(held_out, list) and not _is_stream(held_out))
    x, y, weights = keras.utils.unpack_x_y_sample_weight(tuple(held_out) if parts else (held_out,))
    fed, y, weights = prepare(x, y, weights)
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
