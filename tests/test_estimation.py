import subprocess
import sys

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from scipy import ndimage

import keras_gae
from keras_gae import calibrate, data, transforms
from keras_gae._internal.algebra import solve
from keras_gae.estimation import calibration
from keras_gae.estimation.background import has_plain_background, quieten
from keras_gae.estimation.fitted import wrap
from keras_gae.estimation.regression import CodeReadout, fit_regression, swapping_negates
from keras_gae.estimation.spectrum import SpectralReadout

pytestmark = pytest.mark.core
TURNS = transforms.Rotation()


def degrees_off(estimates, truth):
    return np.abs((estimates - truth + 180) % 360 - 180)


def trained(kind, epochs=3):
    keras.utils.set_random_seed(0)
    model = kind((16, 16), factors=96, mappings=16)
    images = np.tile(data.load("digits"), (30, 1, 1))
    model.fit(data.transformed_pairs(images, TURNS, batch_size=100), epochs=epochs, verbose=0)
    return model


@pytest.fixture(scope="module")
def model():
    return trained(keras_gae.TiedGatedAutoencoder)


@pytest.fixture(scope="module")
def labelled():
    return data.labelled_pairs(data.load("digits", count=256), TURNS)


@pytest.fixture(scope="module")
def unseen():
    return data.labelled_pairs(data.load("digits", "test", count=256), TURNS, seed=1)


@pytest.fixture(scope="module")
def estimator(model, labelled):
    return calibrate(model, *labelled, period=360)


def test_angles_are_read_from_the_spectrum(estimator, unseen):
    x, y, angles = unseen
    result = estimator.estimate(x, y)
    assert isinstance(estimator.readout, SpectralReadout)
    assert result["value"].shape == result["confidence"].shape == (256,)
    assert degrees_off(result["value"], angles).mean() < 0.5
    assert -180 <= result["value"].min() <= result["value"].max() < 180
    assert estimator.period == 360


@pytest.mark.long
def test_the_pooled_model_is_calibrated_too(labelled, unseen):
    estimator = calibrate(trained(keras_gae.GatedAutoencoder, epochs=10), *labelled, period=360)
    assert np.median(degrees_off(estimator.estimate(*unseen[:2])["value"], unseen[2])) < 1.5


def test_a_quarter_turn_left_is_plus_ninety_and_swapping_negates(estimator, unseen):
    x, y, _ = unseen
    quarter = estimator.estimate(x, np.rot90(x, axes=(1, 2)))["value"]
    np.testing.assert_allclose(quarter, 90, atol=0.5)
    forward, backward = estimator.estimate(x, y)["value"], estimator.estimate(y, x)["value"]
    assert degrees_off(forward, -backward).max() < 1e-3


def test_range_and_contrast_do_not_matter(estimator, unseen):
    x, y = (np.rint(view) for view in unseen[:2])
    expected = estimator.estimate(x, y)
    for a, b in [(x.astype("uint16") * 257, y.astype("uint16") * 257), (x * 1e-5, 3 * y - 40)]:
        result = estimator.estimate(a, b)
        assert degrees_off(result["value"], expected["value"]).max() < 0.01
        np.testing.assert_allclose(result["confidence"], expected["confidence"], atol=0.01)


def test_unrelated_images_and_a_disc_score_low(estimator, unseen):
    x, y, _ = unseen
    related, unrelated = (estimator.estimate(x, z)["confidence"] for z in (y, y[::-1]))
    assert np.mean(related[:, None] > unrelated) > 0.98
    assert np.median(related) > 0.9 > 0.2 > np.median(unrelated)
    radius = np.hypot(*(np.indices((16, 16)) - 7.5))
    discs = np.clip(np.linspace(3, 7, 256)[:, None, None] - radius, 0, 1)
    assert estimator.estimate(discs, discs)["confidence"].max() < 0.3


@pytest.mark.long
def test_answers_on_pairs_unlike_the_labels_are_right_or_not_confident(estimator, unseen):
    x, y, angles = unseen
    for shift in 1, 2:
        a, b = (np.roll(z, shift, axis=2) for z in (x, y))
        for result in estimator.estimate(a, b), estimator.estimate(x, b):
            wrong = degrees_off(result["value"], angles) > 10
            assert np.mean(wrong & (result["confidence"] >= 0.5)) <= 0.05 < np.mean(wrong)


@pytest.mark.long
@pytest.mark.parametrize("readout", [SpectralReadout, CodeReadout])
def test_an_object_that_hides_its_turn_is_not_confidently_at_rest(readout, monkeypatch):
    rng, waves = np.random.default_rng(0), np.arange(1, 9)[:, None]
    phases = waves * np.linspace(0, 2 * np.pi, 32, endpoint=False)
    keras.utils.set_random_seed(0)
    model = keras_gae.TiedGatedAutoencoder((32,), 16, 4)
    model.factor.kernels[0].assign(np.vstack([np.cos(phases), np.sin(phases)]).T)

    def pairs(faintest, boldest):
        """Marks that go round on a body, which looks the same from all sides."""
        turns, strengths = rng.choice(range(-40, 41, 20), 256), rng.uniform(faintest, boldest, 256)
        body, marks = phases + rng.uniform(0, 7, (2, 256, 8, 1))
        views = (
            np.cos(body) + (strengths * np.cos(marks - waves * angle[:, None, None]).T).T
            for angle in np.deg2rad([0 * turns, turns])
        )
        return *(np.sum(view / waves, axis=1) for view in views), turns

    fits, place = calibration._fits, int(readout is SpectralReadout)
    monkeypatch.setattr(calibration, "_fits", lambda *given: [fits(*given)[place]])
    estimator = calibrate(model, *pairs(1.5, 5), tolerance=10)
    assert isinstance(estimator.readout, readout)

    def wrong_and_sure(x, y, turns):
        result = keras.tree.map_structure(ops.convert_to_numpy, estimator([x, y]))
        return np.abs(result["value"] - turns) > 10, result["confidence"] >= 0.5

    wrong, sure = wrong_and_sure(*pairs(1.5, 5))
    assert sure[~wrong].mean() >= 0.9
    wrong, sure = wrong_and_sure(*pairs(0.1, 0.3))
    assert np.mean(wrong & sure) <= 0.05 < 0.5 < wrong.mean()
    assert sure[~wrong].mean() >= 0.9  # Those that really are at rest.


def test_the_expected_error_is_that_which_is_made(estimator, unseen):
    x, y, angles = unseen
    noise = np.random.default_rng(0).normal(0, 0.4 * x.std(), x.shape)
    for other in y, y + noise, np.roll(y, 2, axis=1), y[::-1]:
        result = estimator.estimate(x, other)
        assert 1 / 3 < result["error"].mean() / degrees_off(result["value"], angles).mean() < 3


@pytest.mark.long
def test_a_blank_frame_has_no_confidence_and_leaves_the_others_alone(estimator, unseen):
    x, y = unseen[0].copy(), unseen[1].copy()
    before = estimator.estimate(x, y)
    x[0], y[1], x[2], y[2] = 0, 200.1, 7, 7
    for key, after in estimator.estimate(x, y).items():
        # An answer that knows nothing is a quarter turn off on average.
        np.testing.assert_allclose(after[:3], 90 if key == "error" else 0, rtol=0.3)
        np.testing.assert_array_equal(after[3:], before[key][3:])


def test_the_code_for_a_value_turns_an_image_by_it(estimator, unseen):
    x = unseen[0]
    turned = estimator.autoencoder.transform(x, estimator.code_for(37))
    expected = ndimage.rotate(x, 37, axes=(1, 2), reshape=False, order=1)
    assert np.mean((turned - expected) ** 2) < 0.2 * np.mean((x - expected) ** 2)
    assert estimator.code_for(np.linspace(0, 90, 7)).shape == (7, 16)
    with pytest.raises(ValueError, match=r"Received: shape=\(2, 2\)"):
        estimator.code_for([[1, 2], [3, 4]])


def test_values_that_no_frequency_explains_are_regressed_on_the_code(model, labelled, unseen):
    def strange(angles):
        return np.column_stack([5 + np.cos(np.deg2rad(angles)), angles + 90, np.abs(angles)])

    estimator = calibrate(model, *labelled[:2], strange(labelled[2]), period=(None, 360, None))
    x, y, angles = unseen
    result = estimator.estimate(x, y)
    assert isinstance(estimator.readout, CodeReadout)
    assert (np.median(degrees_off(result["value"], strange(angles)), axis=0) < [0.05, 3, 3]).all()
    unrelated = estimator.estimate(x, y[::-1])["confidence"]
    assert np.mean(result["confidence"][:, None] > unrelated) > 0.9


def test_a_stray_code_gets_a_value_of_its_cluster_and_a_smooth_code_a_blend():
    rng = np.random.default_rng(0)
    centres, steps = rng.normal(size=(9, 8)), np.arange(200) % 9
    codes = centres[steps] + 0.05 * rng.standard_t(2, (200, 8))
    labels = np.where(np.arange(100) < 5, 8 - steps[:100], steps[:100])  # Some lie with others.
    values = fit_regression(codes[:100], labels[:, None], [None]).values(np.float32(codes[100:]))
    assert np.mean(np.abs(ops.convert_to_numpy(values)[:, 0] - steps[100:]) < 1e-4) > 0.95
    line = np.linspace(0, 1, 21, dtype="float32")[:, None]
    values = fit_regression(line[::2], line[::2], [None]).values(line[1::2])
    np.testing.assert_allclose(ops.convert_to_numpy(values), line[1::2], atol=0.01)


def test_swapped_pairs_are_labelled_only_if_swapping_negates_the_value():
    turns = np.random.default_rng(0).uniform(-1, 1, (100, 1))
    assert swapping_negates(turns, -turns, 80 * turns, [None])
    for values in np.abs(turns), 2**turns, turns + 0.1:
        assert not swapping_negates(turns, -turns, values, [None])


@pytest.mark.long
def test_the_spectrum_is_read_after_an_encoder(model, estimator, labelled, unseen):
    order = np.random.default_rng(0).permutation(256)
    shuffle = keras.layers.Dense(256, use_bias=False)
    encoder = keras.Sequential([keras.Input((16, 16)), keras.layers.Flatten(), shuffle])
    shuffle.set_weights([np.eye(256)[:, order]])
    other = keras_gae.TiedGatedAutoencoder((16, 16), 96, 16, encoder=encoder)
    other.factor.kernels[0].assign(model.factor.kernels[0].numpy()[order])
    values = calibrate(other, *labelled, period=360).estimate(*unseen[:2])["value"]
    assert degrees_off(values, estimator.estimate(*unseen[:2])["value"]).max() < 0.05


@pytest.mark.long
def test_x_and_y_may_be_of_different_kinds():
    x = data.load("digits", count=1)[0] + np.random.default_rng(0).normal(0, 1, (400, 16, 16))
    steps = np.arange(400) % 3
    y = np.float32([[0, 0], [1, 0], [1, 1]])[steps]  # A constant vector is not a blank image.
    model = keras_gae.GatedAutoencoder(
        (16, 16), 32, 8, y_shape=(2,), filter_initializer="lecun_normal"
    )
    result = calibrate(model, x[:200], y[:200], steps[:200] + 1).estimate(x[200:], y[200:])
    np.testing.assert_allclose(result["value"], steps[200:] + 1, atol=0.05)
    assert np.mean(result["confidence"] >= 0.5) > 0.9


def test_a_bounded_value_in_any_unit(model):
    images, tilt = data.load("digits", count=512), transforms.Rotation(-40, 40)
    x, y, angles = data.labelled_pairs(images, tilt)
    estimator = calibrate(model, x[:256], y[:256], np.deg2rad(angles[:256]))
    radians = estimator.estimate(x[256:], y[256:])["value"]
    assert estimator.period is None
    assert np.abs(np.rad2deg(radians) - angles[256:]).mean() < 0.6


def test_shifts_are_read_exactly_from_fourier_filters():
    rng, size = np.random.default_rng(0), 12
    down, right = np.indices((size, size)).reshape(2, -1)
    waves = np.array([(u, v) for u in range(1, 4) for v in range(-3, 4)]) * 2 * np.pi / size
    phases = waves @ [right, down]
    model = keras_gae.TiedGatedAutoencoder((size, size), 2 * len(waves), 4)
    model.factor.kernels[0].assign(np.vstack([np.cos(phases), np.sin(phases)]).T)
    shifts, starts = rng.uniform(-2, 2, (512, 2)), rng.uniform(0, 7, (512, len(waves), 1))
    x, y = (
        np.cos(phases + starts - (moved @ waves.T)[..., None]).sum(1).reshape(-1, size, size)
        for moved in (0 * shifts, shifts)
    )
    estimator = calibrate(model, x[:256], y[:256], shifts[:256])
    np.testing.assert_allclose(
        estimator.estimate(x[256:], y[256:])["value"], shifts[256:], atol=0.01
    )


@pytest.mark.long
def test_random_labels_earn_no_confidence(model, labelled, unseen):
    estimator = calibrate(model, *labelled[:2], labelled[2][::-1], period=360)
    assert np.median(estimator.estimate(*unseen[:2])["confidence"]) < 0.3


def test_the_fewest_pairs_and_a_constant_column_give_finite_answers(model, labelled):
    x, y, angles = (part[:5] for part in labelled)
    values = np.column_stack([angles, np.zeros(5)])
    result = calibrate(model, x, y, values, period=(360, None))([x, y])
    assert all(np.isfinite(ops.convert_to_numpy(z)).all() for z in result.values())
    np.testing.assert_allclose(ops.convert_to_numpy(result["value"])[:, 1], 0, atol=1e-6)


def test_the_model_is_copied(model, estimator):
    assert not {id(w) for w in model.weights} & {id(w) for w in estimator.weights}
    np.testing.assert_array_equal(model.filters, estimator.autoencoder.filters)


def test_a_fresh_process_loads_it(estimator, unseen, tmp_path):
    estimator.save(tmp_path / "estimator.keras")
    np.save(tmp_path / "pairs.npy", unseen[:2])
    script = (
        "import keras, keras_gae, numpy as np, sys, warnings; warnings.simplefilter('error');"
        "model = keras.saving.load_model(sys.argv[1] + '/estimator.keras');"
        "np.savez(sys.argv[1] + '/out', **model(list(np.load(sys.argv[1] + '/pairs.npy'))))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
    for key, expected in estimator.estimate(*unseen[:2]).items():
        np.testing.assert_allclose(np.load(tmp_path / "out.npz")[key], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("values", "period", "message"),
    [
        (np.zeros(256), None, "two different values"),
        (np.arange(255), None, "same number of rows"),
        (np.full(256, np.nan), None, "NaN"),
        (np.zeros((256, 2, 2)), None, r"\(n,\) or \(n, d\)"),
        (np.arange(256), 0, "positive"),
        (np.arange(256), "360", "positive"),
        (np.arange(256), (360, None), "each of the 1 columns"),
    ],
)
def test_bad_labels_are_refused(model, labelled, values, period, message):
    with pytest.raises(ValueError, match=message):
        calibrate(model, *labelled[:2], values, period)


def test_other_mistakes_are_named(model, estimator, labelled):
    with pytest.raises(ValueError, match="at least 5 pairs"):
        calibrate(model, *(part[:4] for part in labelled))
    for tolerance in 0, "1", (1, 2), np.nan:
        with pytest.raises(ValueError, match="`tolerance` must be a positive number"):
            calibrate(model, *labelled, tolerance=tolerance)
    with pytest.raises(ValueError, match="blank"):
        calibrate(model, 0 * labelled[0], *labelled[1:])
    with pytest.raises(TypeError, match="autoencoder"):
        calibrate(estimator, *labelled)
    with pytest.raises(TypeError, match="MotionEstimator"):
        calibrate(keras_gae.ConvolutionalGatedAutoencoder((None, None)), *labelled)
    with pytest.raises(ValueError, match=r"\(n, 16, 16\)"):
        estimator.estimate(labelled[0][:, 1:], labelled[1][:, 1:])


def test_only_noise_on_a_plain_background_is_quietened():
    objects = np.pad(data.load("digits", count=50), [(0, 0), (4, 4), (4, 4)]).astype("float32")
    assert has_plain_background(objects)
    assert not has_plain_background(data.load("textures", count=50))
    np.testing.assert_allclose(ops.convert_to_numpy(quieten(objects)), objects, atol=1e-3)
    noise = np.random.default_rng(0).normal(0, 50, objects.shape).astype("float32")
    left = ops.convert_to_numpy(quieten(objects + noise)) - objects
    assert left.std() < 0.6 * noise.std()


@given(st.floats(-1e4, 1e4), st.floats(0.5, 400))
def test_wrapping_moves_by_whole_periods(value, period):
    wrapped, kept = wrap(np.array([value, value]), [period, None], np)
    assert kept == value
    assert abs(wrapped) <= period / 2 + 1e-3
    assert abs((value - wrapped) / period - round((value - wrapped) / period)) < 1e-2


def test_rounding_does_not_wrap_out_of_range():
    edges = np.nextafter(np.float32([[180], [-180]]), np.float32(-1000))
    wrapped = ops.convert_to_numpy(wrap(ops.convert_to_tensor(edges), [360]))
    assert -180 <= wrapped.min() <= wrapped.max() < 180


@given(st.integers(1, 4), st.integers(0, 1000))
def test_solve_agrees_with_numpy(size, seed):
    rng = np.random.default_rng(seed)
    roots, vectors = rng.normal(size=(3, size, 9)), rng.normal(size=(3, size))
    matrices = roots @ roots.swapaxes(1, 2) + np.eye(size)
    result = solve(*(ops.convert_to_tensor(z, "float32") for z in (matrices, vectors)))
    expected = np.linalg.solve(matrices, vectors[..., None])[..., 0]
    np.testing.assert_allclose(ops.convert_to_numpy(result), expected, atol=2e-3)


def test_values_that_are_mostly_zero_are_not_taken_to_change_sign():
    moves = np.random.default_rng(0).choice([0, 0, 0, 0, 0, 0, 1, -1, 2, -2], (100, 1)) * 1.0
    assert swapping_negates(moves, -moves, moves, [None])
    assert not swapping_negates(moves, -moves, np.abs(moves), [None])
    assert not swapping_negates(
        moves, -moves, np.eye(3)[np.abs(moves[:, 0]).astype(int)], 3 * [None]
    )
