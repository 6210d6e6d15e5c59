"""Pairs taken from ordered frames: video, or views of an object on a turntable."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from keras_gae._internal.checks import check_positive, is_dataset
from keras_gae.data.batches import Batches, gather, image_array
from keras_gae.data.files.pixels import MOST_CHANNELS


def sequence_pairs(
    sequences: Any,
    steps: Sequence[int] = (1,),
    cyclic: bool = False,
    batch_size: int = 250,
    seed: int = 0,
) -> Any:
    """Unlabelled pairs for `model.fit`: every frame with the frame each of `steps` later.

    Args:
        sequences: One sequence `(frames, height, width[, channels])`; several, as an array or as
            a list whose lengths may differ; or a `tf.data.Dataset` of frames or of sequences,
            which is streamed. A last axis of at most 4 is taken to be the channels.
        steps: How many frames y comes after x. A step may be zero or negative.
        cyclic: Whether a sequence's first frame follows its last.
        batch_size: Pairs in a batch. The last batch of an epoch may hold fewer.
        seed: Fixes the order of every epoch.

    Returns:
        A `tf.data.Dataset` of `(x, y)`, shuffled afresh each time it is iterated. Without
        TensorFlow, a `keras.utils.PyDataset` of the same. No pair spans two sequences.

    Example:
        >>> turntables = np.zeros((5, 18, 32, 32), "uint8")
        >>> len(sequence_pairs(turntables, steps=(-1, 0, 1), cyclic=True, batch_size=27))
        10
    """
    check_positive(batch_size=batch_size)
    _check_steps(steps)
    if is_dataset(sequences):
        from keras_gae.data import streams

        source = streams.images_of(sequences)
        shape = source.element_spec.shape
        of_frames = shape.rank is None or _is_image(tuple(shape))
        if cyclic and of_frames:
            raise ValueError(
                "A stream of single frames cannot be cyclic: pass a Dataset of whole sequences. "
                f"Received: elements of shape {shape}"
            )
        indices = partial(_frame_numbers, steps=steps, cyclic=cyclic)
        return streams.paired(source, of_frames, indices, max(map(abs, steps)), batch_size, seed)
    frames, first, second, _ = _index(sequences, steps, cyclic)

    def make(indices: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return gather(frames, first[indices]), gather(frames, second[indices])

    return Batches(len(first), make, batch_size, seed).to_dataset()


def labelled_sequence_pairs(
    sequences: Any, steps: Sequence[int] = (1,), cyclic: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the pairs of `sequence_pairs` from arrays, as `(x, y, steps)`, for evaluation.

    Example:
        >>> x, y, steps = labelled_sequence_pairs(np.zeros((3, 8, 8)), steps=(-1, 2))
        >>> steps.tolist()
        [-1, -1, 2]
    """
    _check_steps(steps)
    frames, first, second, values = _index(sequences, steps, cyclic)
    return gather(frames, first), gather(frames, second), values


def _check_steps(steps: Sequence[int]) -> None:
    if np.ndim(steps) != 1 or np.asarray(steps).dtype.kind != "i":
        raise ValueError(f"`steps` must list one or more integers. Received: {steps=}")


def _is_image(shape: tuple[int | None, ...]) -> bool:
    return len(shape) < 3 or (len(shape) == 3 and (shape[-1] or 0) <= MOST_CHANNELS)


def _starts_and_steps(length: int, steps: Sequence[int], cyclic: bool) -> np.ndarray:
    step, start = np.reshape(np.meshgrid(steps, np.arange(length), indexing="ij"), (2, -1))
    return np.stack([start, step])[:, cyclic | ((start + step >= 0) & (start + step < length))]


def _frame_numbers(length: int, steps: Sequence[int], cyclic: bool) -> np.ndarray:
    start, step = _starts_and_steps(length, steps, cyclic)
    return np.stack([start, (start + step) % length])


def _index(sequences: Any, steps: Sequence[int], cyclic: bool) -> tuple[np.ndarray, ...]:
    """All frames in one array; each pair's first and second frame in it; each pair's step."""
    if isinstance(sequences, list | tuple) and sequences and not _is_image(np.shape(sequences[0])):
        lengths, frames = [len(clip) for clip in sequences], np.concatenate(sequences)
    elif _is_image((frames := np.asarray(sequences)).shape[1:]):
        lengths = list(frames.shape[:1])
    else:
        lengths, frames = [frames.shape[1]] * len(frames), frames.reshape(-1, *frames.shape[2:])
    frames = image_array(frames)
    offsets = np.cumsum([0, *lengths[:-1]])
    first, second = np.hstack(
        [o + _frame_numbers(n, steps, cyclic) for o, n in zip(offsets, lengths, strict=True)]
    )
    if not len(first):
        raise ValueError(
            f"The sequences are too short for a pair. Received: {max(lengths)} frames, {steps=}"
        )
    values = np.hstack([_starts_and_steps(n, steps, cyclic)[1] for n in lengths])
    return frames, first, second, values
