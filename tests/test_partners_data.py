import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_pairs import expected_numbers, numbered, numbers

from keras_gae import data
from keras_gae.data.partners import partner_order
from keras_gae.transforms import Compose, Rotation, Scale, Shift

core = pytest.mark.core


def batches_of(pairs):
    return [{key: np.asarray(z) for key, z in batch.items()} for batch in pairs]


def alone(groups):
    """How many pairs of a batch have no partner in it."""
    return int(((groups[:, None] == groups).sum(axis=1) == 1).sum())


def stream(items, shape):
    import tensorflow as tf

    signature = tf.TensorSpec(shape, "uint8")
    return tf.data.Dataset.from_generator(lambda: iter(items), output_signature=signature)


@core
@settings(max_examples=200)
@given(st.lists(st.integers(-2, 9), min_size=1, max_size=80), st.integers(1, 20))
def test_any_groups_give_each_pair_once_and_few_are_parted(groups, batch_size):
    groups = np.array(groups)
    order = partner_order(groups, batch_size, np.random.default_rng(0))
    assert sorted(order) == list(range(len(groups)))
    has_partner = (groups >= 0) & ((groups[:, None] == groups).sum(axis=1) > 1)
    for rows in np.split(order, range(batch_size, len(order), batch_size)):
        assert alone(groups[rows[has_partner[rows]]]) <= 2


@core
@pytest.mark.parametrize(
    ("sizes", "batch_size", "most"),
    [([2], 50, 0), ([17, 18, 1], 50, 0), ([5], 50, 0), ([7, 9], 25, 0), ([2], 25, 1), ([3], 50, 2)],
)
def test_partners_meet_wherever_the_sizes_allow(sizes, batch_size, most):
    sizes = np.tile(sizes, 300)
    groups = np.arange(len(sizes)).repeat(sizes)
    order = partner_order(groups, batch_size, np.random.default_rng(0))
    for rows in np.split(order, range(batch_size, len(order), batch_size)):
        assert alone(groups[rows][sizes[groups[rows]] > 1]) <= most
        assert len(rows) < batch_size or np.ptp(groups[rows]) > len(sizes) / 3


@core
def test_own_groups_take_any_labels_and_new_partners_each_epoch():
    labels = ["a", ("b", 1), -1, None, float("nan")] * 8
    x, y = numbered(40), np.arange(40.0)[:, None] * np.ones(3)
    pairs, met = data.grouped_pairs(x, y, labels, batch_size=2), []
    for _ in range(2):
        batches = batches_of(pairs)
        rows = np.array([batch["x"][:, 0, 0] for batch in batches])
        groups = np.array([batch["group"] for batch in batches])
        np.testing.assert_array_equal(rows, [batch["y"][:, 0] for batch in batches])
        np.testing.assert_array_equal(groups, np.where(rows % 5 < 3, rows % 5, np.int32(-1)))
        assert sorted(rows.flat) == list(range(40))
        assert groups.dtype == "int32"
        assert (groups[:, 0] == groups[:, 1]).all()
        met.append({frozenset(two) for two in rows[groups[:, 0] >= 0].tolist()})
    assert met[0] != met[1]


@core
@pytest.mark.parametrize(("groups", "message"), [([0], "same number"), ([{}] * 3, "hashable")])
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        data.grouped_pairs(numbered(3), numbered(3), groups)


@pytest.mark.parametrize("form", ["list", "sequences", "frames"])
def test_steady_partners_share_a_recording_and_a_step(form, monkeypatch):
    monkeypatch.setattr("keras_gae.data.streams.SHUFFLE_ELEMENTS", 30)
    lengths, steps = [91] if form == "frames" else [11, 20, 17, 14, 13, 16], (-2, 0, 1)
    clips = np.split(numbered(sum(lengths)), np.cumsum(lengths)[:-1])
    source = {
        "list": clips,
        "sequences": stream(clips, (None, 5, 6)),
        "frames": stream(clips[0], (5, 6)),
    }[form]
    batches = batches_of(data.sequence_pairs(source, steps, batch_size=10, steady=True))
    x, y = (np.concatenate([batch[key] for batch in batches]) for key in "xy")
    assert numbers(x, y) == expected_numbers(lengths, steps, False)
    assert {len(batch["x"]) for batch in batches[:-1]} == {10}
    assert sum(alone(batch["group"]) for batch in batches) <= (form != "list") * len(x) / 20
    for batch in batches:
        first, second = (batch[key][:, 0, 0].astype(int) for key in "xy")
        truth = 10 * np.arange(len(lengths)).repeat(lengths)[first] + second - first
        groups = batch["group"]
        np.testing.assert_array_equal(groups[:, None] == groups, truth[:, None] == truth)


@pytest.mark.parametrize("streamed", [False, True])
def test_partners_share_a_warp_but_not_a_pose(streamed):
    images, moves = numbered(21), Compose(Rotation(), Shift(), Scale())
    source = stream(images, (5, 6)) if streamed else images
    batches = batches_of(data.transformed_pairs(source, moves, 8, partners=True))
    assert sorted(np.concatenate([b["image"][:, 0, 0] for b in batches])) == list(range(21))
    assert [alone(batch["group"]) for batch in batches] == [0, 0, 1]
    for batch in batches:
        warps, groups = batch["warps"], batch["group"]
        square = np.concatenate([warps, np.tile([0, 0, 1], (len(warps), 2, 1, 1))], axis=2)
        steps = np.linalg.solve(square[:, 0], square[:, 1])
        same = np.abs(steps[:, None] - steps).max(axis=(2, 3)) < 1e-4
        np.testing.assert_array_equal(same, groups[:, None] == groups)
        assert len(np.unique(warps[:, 0], axis=0)) == len(warps)
    assert data.render_pairs(batches[0])[1].shape == (8, 5, 6)
