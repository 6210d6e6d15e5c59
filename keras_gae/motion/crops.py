"""What a step of the flow learns from: a few small crops, whatever the batch holds."""

from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends, images, randomness
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.inputs import check_frames
from keras_gae.models import inputs
from keras_gae.motion.objective import UNKNOWN

SIDE = 96
FEWEST, MOST = 4, 16  # Crops in a step. Frames no larger than a crop are not repeated.
REACH = SIDE / 6  # Of a known movement, y's crop follows whatever is beyond this.


def is_pair(x: Any) -> bool:
    return isinstance(x, list | tuple) and len(x) == 2 and not isinstance(x[0], dict | tuple)


def with_flow(data: Any) -> dict[str, Any]:
    """`inputs.by_name`, which also takes `([x, y], flow)`."""
    first, flow, weights = keras.utils.unpack_x_y_sample_weight(data)
    if is_pair(first) and flow is not None:
        return {"x": first[0], "y": first[1], "flow": flow, "sample_weight": weights}
    return inputs.by_name(data)


def cropped(batch: dict[str, Any], key: Tensor) -> dict[str, Any]:
    """The batch in the same form, cut down before anything is rendered or made float32."""
    batch = {name: z for name, z in batch.items() if z is not None}
    if "frames" in batch:
        frames = batch.pop("frames")
        batch |= {"x": frames[:, 0], "y": frames[:, 1]}
    pictures = {name: z for name, z in batch.items() if name in ("x", "y", "image")}
    flow = batch.get("flow")
    _check(pictures, flow)
    others = {name: z for name, z in batch.items() if name in ("warps", "sample_weight")}
    images.check_counts(**pictures, flow=flow, **others)

    first = next(iter(pictures.values()))
    rows = _rows(first, key)
    size = [min(known or SIDE, SIDE) for known in first.shape[1:3]]
    room = ops.relu(
        ops.cast(ops.stack(list(ops.shape(first)[1:3])), "float32") - ops.array(size, "float32")
    )
    chance = randomness.uniform(randomness.fold(key, 1), backends.row_numbers(rows), (2,))
    corners = dict.fromkeys(pictures, ops.floor(chance * (room + 1)))

    crops = {name: backends.take(z, rows) for name, z in others.items()}
    if flow is not None:
        flow = ops.cast(_cut(flow, rows, corners["x"], size), "float32")
        known = ops.all(ops.abs(flow) < UNKNOWN, axis=-1, keepdims=True)
        count = ops.sum(ops.cast(known, "float32"), axis=(1, 2))
        mean = ops.flip(ops.sum(ops.where(known, flow, 0.0), (1, 2)) / ops.maximum(count, 1.0), -1)
        beyond = ops.round(mean - ops.clip(mean, -REACH, REACH))
        corners["y"] = ops.minimum(ops.relu(corners["x"] + beyond), room)
        followed = ops.flip(corners["y"] - corners["x"], -1)
        crops["flow"] = ops.where(known, flow - followed[:, None, None], UNKNOWN)
    return crops | {name: _cut(z, rows, corners[name], size) for name, z in pictures.items()}


def _check(pictures: dict[str, Tensor], flow: Tensor | None) -> None:
    shapes = {name: tuple(z.shape) for name, z in pictures.items()}
    for name, shape in shapes.items():
        check_frames(tuple(n or (1 if i == 3 else SIDE) for i, n in enumerate(shape)), name)
    if len({shape[1:3] for shape in shapes.values()}) > 1:
        raise ValueError(f"x and y must have the same height and width. Received: {shapes}")
    if flow is not None and ("x" not in shapes or tuple(flow.shape[1:]) != (*shapes["x"][1:3], 2)):
        raise ValueError(
            "The flow must be (n, height, width, 2), beside x and y of that height and width. "
            f"Received: {shapes | {'flow': tuple(flow.shape)}}"
        )


def _rows(frames: Tensor, key: Tensor) -> Tensor:
    """The pairs to crop, spread evenly over the batch."""
    given = ops.shape(frames)[0]
    count = backends.minimum(given, MOST)
    if any(size is None or size > SIDE for size in frames.shape[1:3]):
        count = -backends.minimum(-count, -FEWEST)
    chance = randomness.uniform(key, ops.zeros((1,), "int32"))
    start = ops.cast(chance * ops.cast(given, "float32"), "int32")
    return (ops.arange(count, dtype="int32") * given + start) // count


def _cut(z: Tensor, rows: Tensor, corners: Tensor, size: list[int]) -> Tensor:
    """Windows of this size, with their `(top, left)` at `corners`."""
    (_, height, width, *channels), corners = ops.shape(z), ops.cast(corners, "int32")
    down, right = (
        ops.minimum(corners[:, axis, None] + ops.arange(size[axis], dtype="int32"), length - 1)
        for axis, length in enumerate((height, width))
    )
    lines = backends.take(ops.reshape(z, (-1, width, *channels)), rows[:, None] * height + down)
    starts = ops.reshape(ops.arange(ops.shape(rows)[0] * size[0], dtype="int32"), (-1, size[0], 1))
    return backends.take(ops.reshape(lines, (-1, *channels)), starts * width + right[:, None])
