"""Pairs taken from ordered frames: video, views of an object on a turntable, or vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_gae._internal.checks import check_positive, is_dataset
from keras_gae._internal.images import as_pixels
from keras_gae.data.batches import Batches, gather
from keras_gae.data.files.conforming import MOST_CHANNELS
from keras_gae.data.pairing import FramePairs, Pairing


def sequence_pairs(
    sequences: Any,
    steps: Sequence[int] = (1,),
    cyclic: bool = False,
    batch_size: int = 250,
    seed: int = 0,
    steady: bool = False,
    vectors: bool = False,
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
        steady: Whether each sequence moves at one rate. Its pairs of one step are then partners:
            they come together, in batches of `{"x", "y", "group"}`.
        vectors: Read `(n, frames, features)` as sequences of vectors, not as grey images. One such
            sequence, or several whose lengths differ, is read so without being told.

    Returns:
        A `tf.data.Dataset` of `(x, y)`, shuffled afresh each time it is iterated. Without
        TensorFlow, a `keras.utils.PyDataset` of the same. No pair spans two sequences.

    Example:
        >>> turntables = np.zeros((5, 18, 32, 32), "uint8")
        >>> len(sequence_pairs(turntables, steps=(-1, 0, 1), cyclic=True, batch_size=27))
        10
    """
    check_positive(batch_size=batch_size)
    pairing = Pairing(steps, cyclic, steady)
    if is_dataset(sequences):
        from keras_gae.data import streams

        source = streams.images_of(sequences)
        shape = source.element_spec.shape
        of_frames = shape.rank is None or _is_frame(tuple(shape), vectors)
        if cyclic and of_frames:
            raise ValueError(
                "A stream of single frames cannot be cyclic: pass a Dataset of whole sequences. "
                f"Received: elements of shape {shape}"
            )
        return streams.paired(source, of_frames, pairing, batch_size, seed)
    frames, pairs = _index(sequences, pairing, vectors)

    def make(indices: np.ndarray, rng: np.random.Generator) -> Any:
        return pairs.batch(frames, indices)

    return Batches(len(pairs.first), make, batch_size, seed, pairs.groups).to_dataset()


def labelled_sequence_pairs(
    sequences: Any, steps: Sequence[int] = (1,), cyclic: bool = False, vectors: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All the pairs of `sequence_pairs` from arrays, as `(x, y, steps)`, for evaluation.

    Example:
        >>> x, y, steps = labelled_sequence_pairs(np.zeros((3, 8, 8)), steps=(-1, 2))
        >>> steps.tolist()
        [-1, -1, 2]
    """
    frames, pairs = _index(sequences, Pairing(steps, cyclic), vectors)
    return gather(frames, pairs.first), gather(frames, pairs.second), pairs.steps


def _index(sequences: Any, pairing: Pairing, vectors: bool) -> tuple[np.ndarray, FramePairs]:
    """All frames in one checked array, and the pairs among them."""
    frames, lengths = _join(sequences, vectors)
    frames = as_pixels(frames, "sequences")
    if frames.ndim not in ((2,) if vectors else (2, 3, 4)):
        raise ValueError(
            "A frame must be a vector or, without `vectors=True`, (height, width[, channels]). "
            f"Received: frames of shape {frames.shape[1:]}"
        )
    pairs = pairing.pairs(lengths)
    if not len(pairs.first):
        raise ValueError(
            "The sequences are too short for a pair. "
            f"Received: {max(lengths)} frames, steps={pairing.steps}"
        )
    return frames, pairs


def _join(sequences: Any, vectors: bool) -> tuple[np.ndarray, list[int]]:
    """The frames of one sequence or of several, end to end, and each sequence's length."""
    if isinstance(sequences, list | tuple) and sequences:
        shapes = {np.shape(item) for item in sequences}
        if len(shapes) > 1 and (
            len({shape[1:] for shape in shapes}) > 1 or min(map(len, shapes)) < 2
        ):
            raise ValueError(
                "All frames, whether images or vectors, must have one shape. "
                f"Received: items of shapes {sorted(shapes)[:4]}"
            )
        if len(shapes) > 1 or not _is_frame(shapes.pop(), vectors):
            return np.concatenate(sequences), [len(clip) for clip in sequences]
    frames = np.asarray(sequences)
    if _is_frame(frames.shape[1:], vectors):
        return frames, list(frames.shape[:1])
    return frames.reshape(-1, *frames.shape[2:]), [frames.shape[1]] * len(frames)


def _is_frame(shape: tuple[int | None, ...], vectors: bool) -> bool:
    """Whether `shape` is that of one frame, not of a sequence. `None` is a length that varies."""
    if len(shape) < 2 or vectors:
        return len(shape) < 2
    if len(shape) == 2:
        return shape[0] is not None
    return len(shape) == 3 and (shape[-1] or 0) <= MOST_CHANNELS
