import keras
import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

import keras_gae
from keras_gae import data, transforms

pytestmark = pytest.mark.core
CLIPS = np.random.default_rng(0).integers(256, size=(6, 4, 5, 5), dtype="uint8")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return keras_gae.GatedAutoencoder((5, 5), 8, 3, filter_initializer="lecun_normal")


@pytest.mark.parametrize("views", [2, 4])
def test_the_loss_feeds_each_prediction_back_in(model, views):
    equations = reference.LattnerGrachten(model)
    x, y, *later = CLIPS[:, :views].swapaxes(0, 1)
    codes = equations.codes(x, y)
    gates = codes @ equations.w.T @ equations.p
    frame, expected = reference.standardize(y), equations.errors(x, y, codes).mean()
    for target in later:
        low, high, mean, scale = (
            f(frame, 1, keepdims=True) for f in (np.min, np.max, np.mean, np.std)
        )
        moved = (gates * (reference.standardize(frame) @ equations.u)) @ equations.v.T
        frame = np.clip(moved * scale + mean, low, high)
        expected += np.mean((frame - reference.standardize(target)) ** 2) / len(later)
    loss = model.evaluate({"frames": CLIPS[:, :views]}, verbose=0)
    assert loss == pytest.approx(expected, rel=1e-4)


def test_warps_and_frames_are_the_same_sequences(model):
    warps, _ = transforms.Rotation().draw(np.random.default_rng(0), 6, views=4)
    batch = {"image": CLIPS[:, 0], "warps": warps}
    frames = {"frames": np.stack(data.render_pairs(batch), axis=1)}
    losses = [
        model.compute_loss(one, training=False)
        for one in keras.tree.map_structure(ops.array, [batch, frames])
    ]
    np.testing.assert_allclose(*losses, rtol=1e-5)


@pytest.mark.parametrize("views", [2, 4])
def test_a_sequences_code_is_that_of_its_first_pair(model, views):
    codes = model.predict({"frames": CLIPS[:, :views]}, verbose=0)
    np.testing.assert_allclose(codes, model.encode(CLIPS[:, 0], CLIPS[:, 1]), atol=1e-5)


@given(steps=st.integers(1, 5), scale=st.floats(0.01, 100), channel=st.booleans())
def test_extrapolation_is_the_same_transformation_again(model, steps, scale, channel):
    x, y = (CLIPS[:, :2, ..., None] if channel else CLIPS[:, :2]).swapaxes(0, 1) * scale
    frames, codes = model.extrapolate(x, y, steps), model.encode(x, y)
    assert (frames.shape, frames.dtype) == ((6, steps, *y.shape[1:]), y.dtype)
    for frame in frames.swapaxes(0, 1):
        np.testing.assert_allclose(frame, model.transform(y, codes), atol=1e-2 * scale)
        y = frame


def test_integer_frames_are_rounded_once(model):
    x, y = CLIPS[:, 0], CLIPS[:, 1]
    frames, exact = model.extrapolate(x, y, 6), model.extrapolate(x / 1, y / 1, 6)
    assert frames.dtype == "uint8"
    np.testing.assert_allclose(frames, exact, atol=0.51)


@pytest.mark.long
def test_a_model_trained_on_sequences_continues_them():
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    signals, moves = rng.normal(size=(2100, 12)), rng.integers(-2, 3, 2100)
    clips = np.array(
        [[np.roll(s, t * m) for t in range(10)] for s, m in zip(signals, moves, strict=True)]
    )
    model = keras_gae.TiedGatedAutoencoder((12,), factors=24, mappings=4)
    clips[100] = 0  # A blank clip must not spoil the weights.
    model.fit({"frames": clips[100:, :4]}, batch_size=100, epochs=40, verbose=0)
    predicted = model.extrapolate(clips[:100, 0], clips[:100, 1], steps=8)
    error, repeated = (
        np.mean((z - clips[:100, 9]) ** 2) for z in (predicted[:, -1], clips[:100, 1])
    )
    assert error < repeated / 10


def test_sliding_filters_take_sequences_too():
    model = keras_gae.ConvolutionalGatedAutoencoder(factors=4, mappings=2)
    views = list(ops.array(CLIPS.swapaxes(0, 1), "float32"))
    clips = {"frames": ops.stack(views, axis=1)}
    on_pairs, on_clips = (model.compute_loss(z, training=False) for z in (views[:2], clips))
    assert 0 < on_pairs < on_clips < 2 * on_pairs
    assert model.extrapolate(CLIPS[:, 0], CLIPS[:, 1], 3).shape == (6, 3, 5, 5)


@pytest.mark.parametrize("steps", [0, -1, 2.5])
def test_steps_must_be_a_positive_integer(model, steps):
    with pytest.raises(ValueError, match="`steps` must be a positive integer"):
        model.extrapolate(CLIPS[:, 0], CLIPS[:, 1], steps)


@pytest.mark.parametrize(
    ("frames", "message"), [(CLIPS[:, :1], "2 or more"), (CLIPS[:, 0], r"shape \(n, 5, 5\)")]
)
def test_frames_that_are_no_sequences_are_refused(model, frames, message):
    with pytest.raises(ValueError, match=message):
        model.fit({"frames": frames}, verbose=0)
