import importlib.util

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_gae import data
from keras_gae.data.batches import Batches
from keras_gae.transforms import Rotation

core = pytest.mark.core


def numbered(*counts, image=(5, 6)):
    """Images that each show their own number."""
    numbers = np.arange(np.prod(counts), dtype="uint8").reshape(*counts, *[1] * len(image))
    return numbers * np.ones(image, "uint8")


def epoch(pairs):
    """All batches of one iteration, joined: (image, warps) or (x, y)."""
    batches = [keras.tree.flatten(batch) for batch in pairs]
    return [np.concatenate(column) for column in zip(*batches, strict=True)]


def numbers(x, y):
    return sorted(zip(*(v.reshape(len(v), -1)[:, 0].tolist() for v in (x, y)), strict=True))


def expected_numbers(lengths, steps, cyclic):
    return sorted(
        (sum(lengths[:clip]) + i, sum(lengths[:clip]) + (i + step) % length)
        for clip, length in enumerate(lengths)
        for i in range(length)
        for step in steps
        if cyclic or 0 <= i + step < length
    )


@pytest.fixture
def tf():
    import tensorflow

    return tensorflow


def check_epochs(source):
    """Each epoch has each image once; epochs and seeds differ; a seed repeats."""
    pairs, again, other = (data.transformed_pairs(source, Rotation(), 8, s) for s in (1, 1, 2))
    assert len(pairs) == 3
    first, second = epoch(pairs), epoch(pairs)
    for images, warps in (first, second):
        assert sorted(images[:, 0, 0]) == list(range(21))
        assert (images.dtype, warps.dtype, warps.shape) == ("uint8", "float32", (21, 2, 2, 3))
        assert len(np.unique(warps, axis=0)) == 21
    np.testing.assert_equal([epoch(again), epoch(again)], [first, second])
    for images, warps in (second, epoch(other)):
        assert not np.array_equal(images, first[0])
        assert not np.allclose(warps, first[1])
    assert set(next(iter(pairs))) == {"image", "warps"}


@core
def test_epochs_from_an_array():
    check_epochs(numbered(21))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"image": x}, lambda x: (x, range(21))])
def test_epochs_from_a_dataset(tf, wrap):
    source = keras.tree.map_structure(np.asarray, wrap(numbered(21)))
    check_epochs(tf.data.Dataset.from_tensor_slices(source))


def test_an_endless_dataset_is_streamed(tf):
    source = tf.data.Dataset.from_tensors(np.ones((2, 2), "float64")).repeat()
    batch = next(iter(data.transformed_pairs(source, Rotation(), 4, views=3)))
    np.testing.assert_allclose(data.render_pairs(batch), np.ones((3, 4, 2, 2)), atol=1e-6)


def test_the_array_stays_out_of_the_graph(tf):
    images = np.zeros((100, 8, 8), "uint8")
    pairs = data.transformed_pairs(images, Rotation())
    assert isinstance(pairs, tf.data.Dataset)
    images += 7
    assert (epoch(pairs)[0] == 7).all()


def test_the_same_batches_come_without_tensorflow(monkeypatch):
    with_tensorflow = data.transformed_pairs(numbered(21), Rotation(), 8)
    with monkeypatch.context() as patch:
        patch.setattr(importlib.util, "find_spec", lambda name: None)
        without = data.transformed_pairs(numbered(21), Rotation(), 8)
    assert isinstance(without, keras.utils.PyDataset)
    np.testing.assert_equal(epoch(without), epoch(with_tensorflow))
    np.testing.assert_equal(epoch(without[i] for i in range(3)), epoch(with_tensorflow))


@core
@given(st.integers(1, 50), st.integers(1, 60))
def test_batches_hold_each_example_once(count, batch_size):
    batches = Batches(count, lambda indices, rng: indices, batch_size, seed=0)
    assert sorted(np.concatenate(list(batches))) == list(range(count))
    assert [len(batch) for batch in batches][:-1] == [batch_size] * (len(batches) - 1)


@core
def test_rendering_in_parts_keeps_the_order(monkeypatch):
    monkeypatch.setattr("keras_gae._internal.rendering.RENDER_PIXELS", 200)
    images = numbered(5, image=(5, 6, 3)).astype("uint16") * 1000
    x, y, _ = data.labelled_pairs(images, Rotation())
    np.testing.assert_allclose([x, y], [images, images], rtol=1e-5)


@core
@given(
    st.lists(st.integers(4, 9), min_size=1, max_size=3),
    st.lists(st.integers(-3, 3), min_size=1, max_size=3),
    st.booleans(),
)
def test_sequence_pairs_never_span_two_sequences(lengths, steps, cyclic):
    clips = np.split(numbered(sum(lengths)), np.cumsum(lengths)[:-1])
    x, y, values = data.labelled_sequence_pairs(clips, steps, cyclic)
    assert numbers(x, y) == expected_numbers(lengths, steps, cyclic)
    length = np.repeat(lengths, lengths)[x[:, 0, 0]]
    assert ((x[:, 0, 0] + values - y[:, 0, 0]) % length == 0).all()


@core
@pytest.mark.parametrize("image", [(5, 6), (5, 6, 3)])
@pytest.mark.parametrize(("counts", "lengths"), [((7,), [7]), ((2, 7), [7, 7])])
def test_sequence_pairs_from_arrays(counts, lengths, image):
    x, y = epoch(data.sequence_pairs(numbered(*counts, image=image), (-1, 0, 1), True, 5))
    assert x.shape[1:] == image
    assert numbers(x, y) == expected_numbers(lengths, (-1, 0, 1), True)


@pytest.mark.parametrize(
    ("counts", "lengths", "cyclic"), [((7,), [7], False), ((2, 7), [7, 7], True)]
)
def test_sequence_pairs_from_a_dataset(tf, counts, lengths, cyclic):
    source = tf.data.Dataset.from_tensor_slices(numbered(*counts))
    pairs = data.sequence_pairs(source, (-2, 0, 1), cyclic, batch_size=5)
    expected = expected_numbers(lengths, (-2, 0, 1), cyclic)
    assert numbers(*epoch(pairs)) == expected
    assert len(pairs) == np.ceil(len(expected) / 5)


@core
@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: data.transformed_pairs([], Rotation()), "is empty"),
        (lambda: data.transformed_pairs(np.zeros((4, 9)), Rotation()), "height, width"),
        (lambda: data.transformed_pairs("mnist", Rotation()), "array of numbers"),
        (lambda: data.labelled_pairs(np.full((1, 5, 5), np.nan), Rotation()), "NaN"),
        (lambda: data.labelled_pairs(np.full((1, 5, 5), -1e30), Rotation()), "rescale"),
        (lambda: data.labelled_pairs(np.full((1, 5, 5), 1e-17), Rotation()), "rescale"),
        (lambda: data.transformed_pairs(numbered(2), Rotation(), 0), "batch_size"),
        (lambda: data.transformed_pairs(numbered(2), Rotation), "Expected a transform"),
        (lambda: data.sequence_pairs(numbered(1)), "too short"),
        (lambda: data.sequence_pairs([]), "is empty"),
        (lambda: data.sequence_pairs(numbered(4), steps=[0.5]), "integers"),
        (lambda: data.sequence_pairs(numbered(4), steps=[]), "integers"),
    ],
)
def test_bad_arrays_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_bad_datasets_are_refused(tf):
    frames = tf.data.Dataset.from_tensor_slices(numbered(3))
    for source, message in [
        (frames.take(0), "no images"),
        (frames.batch(2), "unbatch"),
        (frames.map(lambda frame: {"picture": frame}), "no key"),
    ]:
        with pytest.raises(ValueError, match=message):
            data.transformed_pairs(source, Rotation())
    with pytest.raises(ValueError, match="cyclic"):
        data.sequence_pairs(frames, cyclic=True)
    with pytest.raises(ValueError, match="too short"):
        data.sequence_pairs(frames, steps=[3])
    with pytest.raises(tf.errors.InvalidArgumentError, match="NaN"):
        epoch(data.transformed_pairs(frames.map(lambda x: x / 0), Rotation()))


def test_sequences_of_vectors(tf):
    rows = numbered(12, image=(16,))
    ragged, even = np.split(rows, [5]), rows.reshape(2, 6, 16)
    signature = tf.TensorSpec((None, 16), "uint8")
    for source, vectors, lengths in [
        (rows, False, [12]),
        (ragged, False, [5, 7]),
        (even, True, [6, 6]),
        (list(even), True, [6, 6]),
        (tf.data.Dataset.from_tensor_slices(rows), False, [12]),
        (tf.data.Dataset.from_tensor_slices(even), True, [6, 6]),
        (tf.data.Dataset.from_generator(lambda: ragged, output_signature=signature), False, [5, 7]),
    ]:
        x, y = epoch(data.sequence_pairs(source, vectors=vectors))
        assert x.shape[1:] == (16,)
        assert numbers(x, y) == expected_numbers(lengths, [1], False)


@pytest.mark.parametrize("count", [8, 9])
def test_large_batches_are_the_same_as_small_ones(count, monkeypatch):
    in_blocks = data.transformed_pairs(numbered(count), Rotation(), 4)
    monkeypatch.setattr("keras_gae.data.batches.BLOCK_BYTES", 1)
    singly = data.transformed_pairs(numbered(count), Rotation(), 4)
    assert singly.element_spec == in_blocks.element_spec
    np.testing.assert_equal([epoch(singly), epoch(singly)], [epoch(in_blocks), epoch(in_blocks)])
