"""Networks of one's own around the filters, two kinds of data, and a compiled loss."""

import keras
import numpy as np
import pytest
from keras import layers
from reference import LattnerGrachten, standardize, weights_of
from scipy.special import expit, xlogy
from test_models import SHAPE, images, loss_of, paper_gae

from keras_gae import GatedAutoencoder, TiedGatedAutoencoder
from keras_gae._internal.saving import copy_model

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("float32")]
X, Y = images()


def dense(units, activation=None):
    return keras.Sequential([layers.Flatten(), layers.Dense(units, activation, use_bias=False)])


def test_the_networks_stand_before_the_filters_and_after_them():
    encoder, decoder = dense(5, "tanh"), dense(24)
    model = paper_gae(encoder=encoder, decoder=decoder, pool=False, directions="both")
    paper, (e,), (d,) = LattnerGrachten(model), encoder.get_weights(), decoder.get_weights()
    x, y = standardize(X), standardize(Y)
    fx, fy = np.tanh(x @ e) @ paper.u, np.tanh(y @ e) @ paper.v
    codes = expit(fx * fy @ paper.w)
    gates = codes @ paper.w.T
    errors = ((gates * fx) @ paper.v.T @ d - y) ** 2 + ((gates * fy) @ paper.u.T @ d - x) ** 2
    np.testing.assert_allclose(model.encode(X, Y), codes, atol=1e-5)
    assert loss_of(model, X, Y) == pytest.approx(errors.mean(), rel=1e-4)
    assert (model.encoder, model.filters.shape) == (encoder, (2, 8, 5))


def test_an_encoder_with_state_trains_and_is_saved(tmp_path):
    norm = layers.BatchNormalization()
    parts = [layers.Conv2D(2, 3, activity_regularizer=keras.regularizers.L2(1e3)), norm]
    model = TiedGatedAutoencoder(
        SHAPE, 8, 3, encoder=keras.Sequential([*parts, layers.Dropout(0.2)])
    )
    before = [weight.numpy() for weight in (*model.trainable_weights, norm.moving_variance)]
    assert model.fit(X, Y, epochs=2, verbose=0).history["loss"][0] > 100
    for old, new in zip(before, (*model.trainable_weights, norm.moving_variance), strict=True):
        assert not np.array_equal(old, new.numpy()), new.path
    model.save(tmp_path / "own.keras")
    loaded = keras.saving.load_model(tmp_path / "own.keras")
    np.testing.assert_array_equal(loaded.analogy(X, Y, Y), model.analogy(X, Y, Y))


def test_a_model_with_unregistered_layers_can_be_copied():
    class Cube(keras.Layer):
        def call(self, x):
            return x**3

    model = paper_gae(encoder=keras.Sequential([Cube(), layers.Lambda(lambda x: x + 1)]))
    np.testing.assert_array_equal(copy_model(model)([X, Y]), model([X, Y]))


@pytest.mark.parametrize("shape", [(9, 14), (32, 32, 3)])
@pytest.mark.long
def test_conv_suits_any_shape(shape):
    model, (x, y) = TiedGatedAutoencoder(shape, 8, 3, encoder="conv"), images(2, shape)
    twin = copy_model(model)
    assert twin.decode(x, twin([x, y])).shape == x.shape
    np.testing.assert_array_equal(twin([x, y]), model([x, y]))


def test_x_and_y_of_different_kinds(tmp_path):
    y = np.random.default_rng(0).normal(size=(8, 2)).astype("float32")
    model = paper_gae(y_shape=(2,), pool=False)
    paper = LattnerGrachten(model)
    fx, fy = standardize(X) @ paper.u, y @ paper.v
    codes = expit(fx * fy @ paper.w)
    redrawn_x, redrawn_y = (codes @ paper.w.T * f @ b.T for f, b in [(fy, paper.u), (fx, paper.v)])
    np.testing.assert_allclose(model.transform(X, model.encode(X, y)), redrawn_y, atol=1e-4)
    np.testing.assert_allclose(model.transform(y, codes, True).reshape(8, -1), redrawn_x, atol=1e-4)
    error = np.mean((redrawn_y - y) ** 2) + np.mean((redrawn_x - standardize(X)) ** 2)
    assert model.evaluate(X, y, verbose=0) == pytest.approx(error, rel=1e-4)
    model.fit(X, y, batch_size=3, epochs=9, verbose=0)
    model.save(tmp_path / "kinds.keras")
    assert (
        keras.saving.load_model(tmp_path / "kinds.keras").reconstruction_error(X, y).mean() < error
    )


def test_a_compiled_loss_and_metrics_compare_images_with_their_reconstructions():
    model = paper_gae(directions="both")
    model.compile(metrics=[keras.metrics.MeanAbsoluteError()])
    model.compile(loss="mae", metrics=[keras.metrics.MeanSquaredError()])
    model.compile("sgd")  # It keeps them.
    paper = LattnerGrachten(model)
    residuals = np.array(paper.residuals(X, Y, paper.codes(X, Y)))
    expected = [2 * np.abs(residuals).mean(), np.square(residuals).mean()]
    assert model.evaluate(X, Y, verbose=0) == pytest.approx(expected, rel=1e-4)
    assert model.train_on_batch(X, Y) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("loss", "decoder"),
    [
        ("binary_crossentropy", None),
        (keras.losses.BinaryCrossentropy(from_logits=True), None),
        (keras.losses.BinaryCrossentropy(), layers.Activation("sigmoid")),
    ],
)
def test_cross_entropy_takes_the_bits_as_they_are_and_gives_probabilities(loss, decoder, tmp_path):
    x, y = (images() > 128).astype("float32")
    model = paper_gae(directions="forward", decoder=decoder)
    model.compile(loss=loss)
    model.save(tmp_path / "bits.keras")
    paper = LattnerGrachten(model)
    codes = paper.codes(x, y)
    p = expit(paper.residuals(x, y, codes)[0] + standardize(y)).reshape(y.shape)
    loaded = keras.saving.load_model(tmp_path / "bits.keras")
    assert loss_of(loaded, x, y) == pytest.approx(-np.mean(xlogy(y, p) + xlogy(1 - y, 1 - p)), 1e-4)
    np.testing.assert_allclose(copy_model(model).transform(x, codes), p, atol=1e-4)


def test_cross_entropy_refuses_pixels_beyond_one():
    model = paper_gae()
    model.compile(loss="binary_crossentropy")
    before = weights_of(model.mapping)["kernel_0"]
    with pytest.raises(ValueError, match=r"`x` must lie in \[0, 1\]"):
        model.evaluate(X, Y)
    with pytest.raises(ValueError, match=r"8 pairs .* outside \[0, 1\]"):
        model.fit([(X, Y)], verbose=0)
    np.testing.assert_allclose(weights_of(model.mapping)["kernel_0"], before, atol=1e-3)

    bits = [(np.float32(X > 0), np.float32(Y > 0))]
    with pytest.raises(ValueError, match=r"`x` must lie in \[0, 1\]"):
        model.fit(bits, validation_data=(X, Y))
    with pytest.raises(ValueError, match=r"8 pairs .* `validation_data` .* outside \[0, 1\]"):
        model.fit(bits, validation_data=[(X, Y)], verbose=0)
    with pytest.raises(ValueError, match=r"8 pairs of this input .* outside \[0, 1\]"):
        model.evaluate([(X, Y)], verbose=0)
    assert np.isfinite(model.evaluate(bits, verbose=0))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: paper_gae(encoder="resnet"), "Keras layer or model.*'resnet'"),
        (lambda: paper_gae(decoder="conv"), "for the encoder or for both"),
        (lambda: paper_gae(encoder=dense(5), decoder=dense(7)), r"\(5,\), into an image, \(4, 6\)"),
        (lambda: paper_gae(encoder=layers.Conv3D(1, 1)), r"must take a batch of shape \(4, 6\)"),
        (lambda: TiedGatedAutoencoder(SHAPE, y_shape=(3,)), "`GatedAutoencoder` takes `y_shape`"),
        (lambda: GatedAutoencoder(SHAPE, y_shape=3), "y_shape=3"),
    ],
)
def test_parts_that_do_not_fit_are_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
