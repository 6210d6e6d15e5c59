import functools
import gzip
import shutil

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from PIL import Image
from scipy import ndimage

import keras_gae
from keras_gae import data, transforms, zoo
from keras_gae._internal import pretrained
from keras_gae._internal.images import grey as to_grey
from keras_gae.estimation import thumbnails

pytestmark = pytest.mark.core
load = functools.cache(zoo.load)
SIDE, COUNT = 40, 64  # One shape for all, so that each model compiles once.


def degrees_off(estimates, truth):
    return np.abs((estimates - truth + 180) % 360 - 180)


def scenes(size=SIDE):
    return data.load("textures", "test", size=size, count=COUNT).astype("float32")


def turned(images, off_centre=0.0):
    rng = np.random.default_rng(0)
    angles = rng.uniform(-180, 180, len(images))
    centres = SIDE * (0.5 + rng.uniform(-off_centre, off_centre, (len(images), 2)))
    views = [
        Image.fromarray(image).rotate(angle, Image.Resampling.BICUBIC, center=tuple(centre))
        for image, angle, centre in zip(images, angles, centres, strict=True)
    ]
    return np.array(views), angles


def test_every_model_has_a_card_and_they_fit_the_budget():
    assert {"image-rotation", "image-shift", "mnist-rotation"} <= set(zoo.names())
    for name in zoo.names():
        assert zoo.card(name).startswith(f"# {name}\n\n")
        assert zoo.summary(name).endswith(".")
    assert sum(path.stat().st_size for path in pretrained.ROOT.glob("*/*")) < 30e6


@pytest.mark.parametrize("name", ["image-rotations", "../zoo/image-rotation", "", None])
def test_an_unknown_name_lists_the_known_ones(name):
    with pytest.raises(ValueError, match=r"holds .*image-shift"):
        zoo.load(name)


def test_truncated_weights_are_a_checksum_error_that_names_the_file(tmp_path, monkeypatch):
    path = (
        shutil.copytree(pretrained.ROOT / "image-shift", tmp_path / "image-shift") / "model.keras"
    )
    path.write_bytes(path.read_bytes()[:-100])
    monkeypatch.setattr(pretrained, "ROOT", tmp_path)
    with pytest.raises(ValueError, match="checksum") as error:
        zoo.load("image-shift")
    assert str(path) in str(error.value)


def test_saving_rounds_to_float16_and_leaves_the_model_alone(tmp_path):
    model = keras_gae.TiedGatedAutoencoder((16, 16), 256, 8)
    before = model.filters
    zoo.save(model, tmp_path)
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(loaded.filters, before.astype("float16"))
    np.testing.assert_array_equal(model.filters, before)
    count = sum(np.prod(weight.shape) for weight in model.trainable_weights)
    assert (tmp_path / "model.keras").stat().st_size < 2.2 * count


@pytest.mark.parametrize(
    ("name", "values", "confidences"),
    [
        ("image-rotation", [36.9992, 36.6823], [0.9987, 0.9979]),
        ("image-shift", [[-1.9999, 1.2996], [-1.9752, 1.2687]], [0.9989, 0.9702]),
        ("mnist-rotation", [37.0083, 36.7922], [0.9993, 0.9713]),
    ],
)
def test_outputs_are_pinned(name, values, confidences):
    down, right = np.indices((28, 28)) - 13.5
    x = np.exp(-(down**2 + right**2) / 50) * (
        np.sin(right + 1) + np.cos(0.6 * down + right / 3 + 1)
    )
    moved = ndimage.shift(x, (1.3, -2)) if "shift" in name else ndimage.rotate(x, 37, reshape=False)
    result = load(name)([np.array([x, x]), np.array([moved, moved + np.sin(down * right) / 5])])
    np.testing.assert_allclose(ops.convert_to_numpy(result["value"]), values, atol=2e-3)
    np.testing.assert_allclose(ops.convert_to_numpy(result["confidence"]), confidences, atol=2e-3)


@pytest.mark.long
def test_mnist_rotation_on_real_digits(real_data):
    with gzip.open(real_data / "mnist" / "t10k-images-idx3-ubyte.gz") as file:
        digits = np.frombuffer(file.read(), "uint8", offset=16).reshape(-1, 28, 28)[:1024]
    x, y, angles = data.labelled_pairs(digits, transforms.Rotation())
    estimate, rng = load("mnist-rotation").estimate, np.random.default_rng(0)
    assert degrees_off(estimate(x, y)["value"], angles).mean() < 0.05
    noisy = (z + z.std(axis=(1, 2), keepdims=True) * rng.normal(size=z.shape) for z in (x, y))
    assert np.median(degrees_off(estimate(*noisy)["value"], angles)) < 0.8
    result = estimate(*np.roll([x, y], 1, axis=3))  # The turn is now about another point.
    assert (
        np.mean((result["confidence"] >= 0.5) & (degrees_off(result["value"], angles) > 10)) < 0.05
    )


@pytest.mark.long
def test_norb_azimuth_doubts_turns_beyond_its_range(real_data):
    toys = np.load(real_data / "smallnorb" / "all_32.npz")["images"][:, 8, :, :, 0]
    x, y, steps = data.labelled_sequence_pairs(np.vstack(toys), range(-1, 5), cyclic=True)
    x, y, steps = (z[::5] for z in (x, y, steps))
    result = load("norb-azimuth").estimate(x, y)
    sure, known = result["confidence"] >= 0.5, steps < 2
    assert np.abs(result["value"] - 20 * steps)[known].mean() < 0.3
    assert sure[known].mean() > 0.9
    assert sure[~known].mean() < 0.05


@pytest.mark.parametrize("off_centre", [0, 0.07])
@pytest.mark.long
def test_image_rotation_is_right_about_any_centre(off_centre):
    x, (y, angles) = scenes(), turned(scenes(), off_centre)
    forward, backward = (load("image-rotation").estimate(*pair) for pair in [(x, y), (y, x)])
    errors = degrees_off(forward["value"], angles)
    assert np.median(errors) < 0.05
    assert errors[forward["confidence"] > 0.5].max() < 2
    assert np.mean(forward["confidence"] > 0.5) > 0.9
    assert np.median(degrees_off(forward["value"], -backward["value"])) < 1e-3


@pytest.mark.long
def test_image_rotation_measures_blurred_images():
    x = ndimage.gaussian_filter(scenes(), (0, 3, 3))
    result = load("image-rotation").estimate(x, np.rot90(x, axes=(1, 2)))
    np.testing.assert_allclose(result["value"], 90, atol=0.1)
    assert np.median(result["confidence"]) > 0.8


@pytest.mark.long
def test_image_rotation_tells_a_smooth_images_turn_from_its_shift():
    x = ndimage.gaussian_filter(scenes(), (0, 4, 4))
    y, angles = turned(x, off_centre=0.07)
    errors = degrees_off(load("image-rotation").estimate(x, y)["value"], angles)
    assert np.quantile(errors, 0.9) < 0.1


@pytest.mark.long
def test_image_rotation_allows_for_a_blurred_copy():
    x = scenes()
    y = ndimage.gaussian_filter(np.rot90(x, axes=(1, 2)), (0, 0.6, 0.6))
    values = load("image-rotation").estimate(x, y)["value"]
    assert degrees_off(values, 90).mean() < 0.015


@pytest.mark.long
def test_image_shift_answers_zero_where_nothing_matches():
    x, y = np.random.default_rng(0).normal(size=(2, COUNT, SIDE, SIDE))
    shifts = load("image-shift").estimate(x, y)["value"]
    assert np.mean(shifts == 0) > 0.7


@pytest.mark.long
def test_image_shift_measures_blurred_images():
    large = ndimage.gaussian_filter(scenes(SIDE + 20), (0, 3, 3))
    x, y = large[:, 10:-10, 10:-10], large[:, 12:-8, 7:-13]
    result = load("image-shift").estimate(x, y)
    assert np.median(np.abs(result["value"] - [3, -2])) < 0.02
    assert np.median(result["confidence"]) > 0.8


@pytest.mark.long
def test_the_shift_readout_is_right_and_down_in_the_images_own_pixels():
    large = data.load("textures", "test", size=(100, 160), count=8).astype("float32")
    shifts = np.random.default_rng(0).uniform(-9, 9, (8, 2))
    moved = np.array([ndimage.shift(z, s[::-1]) for z, s in zip(large, shifts, strict=True)])
    x, y = (z[:, 10:-10, 10:-10, None] * [1, 0.5, 0.2] for z in (large, moved))
    result = load("image-shift").coarse.estimate(x, y)
    np.testing.assert_allclose(result["value"], shifts, atol=0.03)
    assert result["confidence"].min() > 0.8


@pytest.mark.parametrize("name", ["image-rotation", "image-shift"])
def test_what_cannot_be_measured_scores_low(name):
    x, y = scenes(), scenes()[::-1].copy()
    x[0], y[1] = 0, 255
    down, right = np.indices((SIDE, SIDE)) - (SIDE - 1) / 2
    disc, stripes = np.clip(12 - np.hypot(down, right), 0, 1), np.sin(right + down / 3)
    x[2] = y[2] = disc if name == "image-rotation" else stripes
    result = load(name).estimate(x, y)
    assert np.isfinite(result["value"]).all()
    np.testing.assert_array_equal(result["confidence"][:2], 0)
    assert result["confidence"][2] < 0.3
    assert np.quantile(result["confidence"], 0.9) < 0.1


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ((30,), (30,), "height, width"),
        ((2, 3, 30, 30), (2, 3, 30, 30), "channels-first"),
        ((1, 30, 30, 5), (1, 30, 30, 5), "4 channels"),
        ((1, 30, 30), (1, 30, 31), "same height and width"),
        ((1, 30, 30), (2, 30, 30), "same number"),
    ],
)
def test_wrong_shapes_are_named(x, y, message):
    with pytest.raises(ValueError, match=message):
        load("image-shift").estimate(np.ones(x), np.ones(y))


def test_pixels_too_large_to_normalise_are_refused():
    with pytest.raises(ValueError, match="rescale"):
        load("image-shift").estimate(*np.full((2, 1, 32, 32), 1e20))


@pytest.mark.long
def test_a_zoo_model_can_be_fine_tuned_and_saved_again(tmp_path):
    estimator = zoo.load("image-shift")
    x, y, _ = data.labelled_pairs(data.load("digits", size=32, count=COUNT), transforms.Shift())
    losses = estimator.autoencoder.fit(x, y, batch_size=COUNT, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < 0.8 * losses[0]
    estimator.save(tmp_path / "tuned.keras")
    loaded = keras.saving.load_model(tmp_path / "tuned.keras")
    np.testing.assert_array_equal(loaded.autoencoder.filters, estimator.autoencoder.filters)


@given(st.integers(40, 90), st.integers(40, 90), st.floats(-5, 5), st.floats(8, 20))
def test_a_view_of_a_ramp_shows_where_it_was_taken(height, width, offset, span):
    down, right = np.indices((height, width)) - (np.array([[[height]], [[width]]]) - 1) / 2
    centre, spans = np.array([[[offset, -offset], [span, span]]], "float32").swapaxes(0, 1)
    views = thumbnails.view(np.array([right + 2 * down], "float32"), centre, spans, 8)
    steps = (np.arange(8) - 3.5) * span / 8
    expected = offset + steps + 2 * (steps[:, None] - offset)
    np.testing.assert_allclose(ops.convert_to_numpy(views)[0], expected, atol=0.02)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_grey_agrees_with_pillow(mode):
    pixels = np.random.default_rng(0).integers(256, size=(9, 9, 4), dtype="uint8")
    image = Image.fromarray(pixels).convert(mode)
    grey = ops.convert_to_numpy(to_grey(np.atleast_3d(image)[None]))
    np.testing.assert_allclose(grey[0], image.convert("L"), atol=0.51)
