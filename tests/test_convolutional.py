import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from numpy.lib.stride_tricks import sliding_window_view

from keras_gae import ConvolutionalGatedAutoencoder, data, transforms
from keras_gae.layers import SlidingFactor

pytestmark = pytest.mark.core
rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = ConvolutionalGatedAutoencoder(factors=48, mappings=4)
    pairs = data.transformed_pairs(
        data.load("dots", size=22, count=4000), transforms.Shift(-1.5, 1.5), 8
    )
    model.fit(pairs, epochs=2, verbose=0)
    return model


@given(st.sampled_from([(5, 9), (8, 8)]), st.sampled_from([(8, 4), (3, 1), (2, 2)]), st.booleans())
def test_the_layer_filters_centred_patches_and_its_reverse_is_the_transpose(shape, sides, colour):
    (size, stride), channels = sides, (3,) if colour else ()
    layer, x = SlidingFactor(6, size, stride, tied=True), rng.normal(size=(2, *shape, *channels))
    factors = ops.convert_to_numpy(layer(x.astype("float32")))

    margin = (size - stride) // 2
    padding = [(0, 0), *((margin, margin + -side % stride) for side in shape), (0, 0)]
    padded = np.pad(x.reshape(2, *shape, -1), padding)
    patches = sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]
    kernel = layer.kernels[0].numpy().reshape(size, size, -1, 6)
    np.testing.assert_allclose(factors, np.einsum("nrcdij,ijdf->nrcf", patches, kernel), atol=1e-4)

    back = ops.convert_to_numpy(layer(factors, reverse=True))[:, : shape[0], : shape[1]]
    assert np.sum(back * x) == pytest.approx(np.sum(factors**2), rel=1e-4)


@pytest.mark.long
def test_it_learns_to_copy_a_different_movement_in_each_half_of_a_larger_frame(model):
    a, c = data.load("dots", "test", size=(41, 63), count=2)[:, None]

    def moved(z):
        return np.where(np.arange(63) < 32, np.roll(z, 1, axis=1), np.roll(z, -1, axis=2))

    d = model.analogy(a, moved(a), c)
    assert model.encode(a, moved(a)).shape == (1, 11, 16, 4)
    assert (d.shape, d.dtype) == (c.shape, c.dtype)
    for half in (np.s_[..., :30], np.s_[..., 34:]):
        assert np.corrcoef(d[half].ravel(), moved(c)[half].ravel())[0, 1] > 0.5
        assert abs(np.corrcoef(d[half].ravel(), c[half].ravel())[0, 1]) < 0.3

    code = model.encode(a, moved(a))[0, 5, 3]
    everywhere = np.broadcast_to(code, (11, 16, 4))
    np.testing.assert_allclose(model.transform(c, code), model.transform(c, everywhere), atol=1)


@pytest.mark.long
def test_it_is_the_same_after_loading(model, tmp_path):
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    pair = list(rng.normal(size=(2, 1, 13, 18)).astype("float32"))
    np.testing.assert_array_equal(loaded(pair), model(pair))
    assert loaded.filters.shape == (1, 48, 8, 8)


@pytest.mark.long
def test_the_loss_is_the_mean_over_pixels_at_any_size(model):
    x, y = rng.normal(size=(2, 1, 16, 24)).astype("float32")
    loss = model.compute_loss((ops.array(x), ops.array(y)), training=False)
    assert float(loss) == pytest.approx(model.reconstruction_error(x, y)[0], rel=1e-3)


@pytest.mark.long
def test_it_trains_on_colour_frames_whose_positions_are_too_many_to_compare_all_with_all():
    model = ConvolutionalGatedAutoencoder((None, None, 3), 4, 2, size=2, stride=2, hidden_units=())
    x = rng.integers(256, size=(2, 600, 600, 3), dtype="uint8")  # 180,000² distances are 130 GB.
    assert np.isfinite(model.fit(x, x[::-1], verbose=0).history["loss"][0])


@pytest.mark.long
def test_the_published_recipe_slides_too():
    model = ConvolutionalGatedAutoencoder.droniou_sigaud((None, None), 8, 2)
    x = rng.normal(size=(4, 14, 14))
    first, *_, last = model.fit(x + 1, x + 1, epochs=9, verbose=0).history["loss"]
    assert last < first


@pytest.mark.long
def test_bad_input_is_named(model):
    x = np.ones((1, 14, 14))
    with pytest.raises(ValueError, match="same height and width"):
        model.encode(x, np.ones((1, 15, 15)))
    with pytest.raises(ValueError, match="must be a batch of shape"):
        model.encode(*np.ones((2, 1, 14, 14, 3)))
    with pytest.raises(ValueError, match=r"maps of codes of shape \(4, 4, 4\)"):
        model.transform(x, np.ones((1, 5, 5, 4)))
    with pytest.raises(ValueError, match="plus an even number"):
        ConvolutionalGatedAutoencoder(size=7)
    with pytest.raises(ValueError, match="image_shape"):
        ConvolutionalGatedAutoencoder((16,))
