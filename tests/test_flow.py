"""JAX compiles for each shape, so the core tests share one. Training is on tiny frames."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import data as photographs

import keras_gae
from keras_gae import data, motion, transforms, zoo
from keras_gae._internal import backends
from keras_gae._internal.images import as_grey
from keras_gae.motion import crops, objective, summary, tiles
from keras_gae.motion.readout import FlowReadout

GRAVEL, GRASS, CAMERA = photographs.gravel(), photographs.grass(), photographs.camera()
INNER = np.s_[20:-20, 20:-20]
rng = np.random.default_rng(0)


def grid(height, width):
    return np.arange(width) - (width - 1) / 2 + 1j * (np.arange(height)[:, None] - (height - 1) / 2)


POINTS = grid(90, 121)


def read(image, points=POINTS):
    """A frame of a photograph, at complex positions right + i · down from its centre."""
    places = [points.imag + 255.5, points.real + 255.5]
    return ndimage.map_coordinates(image, places, output="float32", mode="mirror")[None]


@pytest.fixture(scope="module")
def model():
    return zoo.load("image-motion")


@pytest.fixture(scope="module")
def flow(model):
    def measure(x, y):
        result = model.estimate(x, y)
        return result["value"][0] @ [1, 1j], result["confidence"][0], result["error"][0]

    return measure


def tiny(**options):
    model = motion.MotionEstimator(8, 4, (1, 1), **options)
    model.compile(run_eagerly=True)
    return model


# Measuring.


@pytest.mark.core
@pytest.mark.parametrize(
    "truth",
    [0 * POINTS + 0.4 - 0.7j, 0 * POINTS - 17 + 9j, 2 * np.sin(POINTS.imag / 30) + 0.03j * POINTS],
    ids=["a fraction of a pixel", "far beyond a filter", "waves and a turn"],
)
def test_the_field_says_where_each_point_of_x_went(flow, truth):
    field, confidence, error = flow(read(GRAVEL, POINTS + truth), read(GRAVEL))
    assert np.abs(field - truth)[INNER].mean() < 0.12
    assert 0.9 < confidence[INNER].mean() <= confidence.max() <= 1
    assert 0 < error.min() < np.median(error[INNER]) < 0.3


def test_hot_pixels_and_stripes_make_no_movement_up(flow):
    x, y = read(CAMERA, POINTS + 2) + 100, read(CAMERA) + 100
    y[0, [5, 40, 80], [9, 70, 20]] = 65535
    assert np.median(np.abs(flow(x, y)[0] - 2)) < 0.1
    stripes = np.sin(POINTS.real / 3)[None]
    assert np.abs(flow(stripes, stripes)[0].real).mean() < 0.3


@pytest.mark.core
def test_the_outputs_are_pinned(flow):
    x = read(CAMERA, POINTS * 1.02) + 9 * np.sin(POINTS.real * POINTS.imag)
    means = [np.abs(z).mean() for z in flow(x, read(CAMERA))]
    np.testing.assert_allclose(means, [0.7084, 0.9858, 0.1703], rtol=5e-3)


@pytest.mark.core
def test_what_cannot_be_measured_has_no_confidence(flow):
    _, confidence, error = flow(read(GRAVEL), read(GRASS))
    assert confidence.mean() < 0.2
    assert error.mean() > 2
    blank = np.full((1, *POINTS.shape, 3), 7.3)
    for pair in (read(GRAVEL), blank), (blank, read(GRAVEL)), (blank, blank):
        field, confidence, error = flow(*pair)
        assert not field.any()
        assert not confidence.any()
        assert 10 < error.min() <= error.max() < 100


def test_brightness_contrast_and_range_do_not_matter(flow):
    x, y = read(CAMERA, POINTS + 2), read(CAMERA)
    assert np.abs(flow(x * 257, y * 1e-3 + 1)[0] - flow(x, y)[0]).mean() < 0.005


def test_noise_and_blur_are_borne(flow):
    x, y = (read(GRAVEL, POINTS + d) + rng.normal(0, 10, POINTS.shape) for d in (1.5j, 0))
    assert np.abs(flow(x, y)[0] - 1.5j).mean() < 0.2
    blurred = ndimage.gaussian_filter(GRAVEL.astype(float), 3)
    assert np.abs(flow(read(blurred, POINTS + 3), read(blurred))[0] - 3)[INNER].mean() < 0.2


@pytest.mark.skipif(not backends.on_tensorflow(), reason="JAX has no graph for all sizes")
def test_one_graph_serves_every_size_count_dtype_and_channel(model, flow, monkeypatch):
    flow(read(GRAVEL), read(GRAVEL))
    monkeypatch.setattr(type(model.network), "call", None)  # Tracing again would fail.
    for shape, dtype in [((3, 8, 9), "uint16"), ((1, 8, 300, 3), "f8"), ((2, 70, 33, 4), "u1")]:
        x = rng.integers(256, size=shape).astype(dtype)
        result = model.predict([x, x])
        assert result["value"].shape == (*shape[:3], 2)
        assert np.abs(result["value"]).mean() < 0.2
    alone = model.predict([(x[:1], x[:1]), (x[1:], x[1:])])
    np.testing.assert_allclose(alone["error"], result["error"], rtol=1e-3)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA"])
def test_grey_agrees_with_pillow(mode):
    picture = Image.fromarray(photographs.astronaut()[:20, :30]).convert(mode)
    np.testing.assert_allclose(as_grey(np.array(picture)[None])[0], picture.convert("L"), atol=0.51)


def test_tiles_follow_a_movement_larger_than_their_overlap_without_seams(model, monkeypatch):
    for name, size in {"WHOLE": 2**14, "COARSE": 2**14, "SIDE": 128, "OVERLAP": 24}.items():
        monkeypatch.setattr(tiles, name, size)
    sizes, measure = [], model._estimate
    monkeypatch.setattr(model, "_estimate", lambda x, y: sizes.append(x.size) or measure(x, y))
    points = grid(200, 310)
    truth = 36 - 8j + 0.02j * points
    x, y = read(GRAVEL, points + truth), read(GRAVEL, points)
    result = model.estimate(np.vstack([x, 0 * x]), y[0])
    miss = np.abs(result["value"][0] @ [1, 1j] - truth)[16:-4, 4:-44]
    assert max(sizes) < 1.02 * 2**14
    assert miss.mean() < 0.15
    assert max(miss.mean(axis=0).max(), miss.mean(axis=1).max()) < 0.3
    assert result["confidence"][0, 16:, :-44].mean() > 0.9
    assert not result["value"][1].any()
    assert not result["confidence"][1].any()


@given(st.integers(8, 70_000))
def test_tiles_cover_an_axis_and_overlap(length):
    spans, weights = tiles._spans(length), np.zeros(length)
    for span, taper in spans:
        weights[span] += taper
        assert len(taper) == len(spans[0][1]) <= tiles.SIDE
    assert weights.min() > 0.1


def test_bad_input_is_named(model):
    with pytest.raises(ValueError, match="same height and width"):
        model.estimate(np.ones((1, 16, 16)), np.ones((1, 16, 17)))
    with pytest.raises(ValueError, match="67,108,864 pixels"):
        model.estimate(*[np.broadcast_to(np.uint8(0), (1, 9000, 9000))] * 2)
    with pytest.raises(TypeError, match=r'zoo.load\("image-motion"\)'):
        motion.MotionEstimator(model.autoencoder)
    with pytest.raises(TypeError, match="Received: ConvolutionalGatedAutoencoder"):
        motion.MotionEstimator(autoencoder=model.autoencoder)
    for option in {"loss": "mse"}, {"metrics": ["mae"]}:
        with pytest.raises(ValueError, match="its own loss"):
            model.compile(**option)
    x, untrained = np.ones((2, 16, 16)), tiny()
    with pytest.raises(ValueError, match=r"flow must be \(n, height, width, 2\)"):
        untrained.fit([x, x], np.ones((2, 16, 16)), verbose=0)
    with pytest.raises(ValueError, match="channels-first"):
        untrained.fit(*np.ones((2, 2, 3, 16, 16)), verbose=0)
    with pytest.raises(ValueError, match="NaN"):
        untrained.fit([x * np.nan, x], np.ones((2, 16, 16, 2)), verbose=0)


@pytest.mark.core
def test_the_zoos_model_is_ready_to_train_on_either_backend(model):
    assert model.jit_compile is not backends.on_tensorflow()
    assert model.clock.progress() == 1  # Which earns it the gentler rate.


# Training. The tutorial shows that an unlabelled `fit` lowers the zoo's error.


@given(
    count=st.sampled_from([1, 5, 40]),
    height=st.sampled_from([20, 96, 300]),
    right=st.integers(-70, 70),
    key=st.integers(0, 99),
)
def test_a_crop_keeps_its_flow_true(count, height, right, key):
    """Each pixel holds its own place in the batch."""
    y = np.arange(count * height * 200, dtype="int32").reshape(count, height, 200)
    truth = np.broadcast_to(np.float32([right, 0]), (*y.shape, 2)).copy()
    truth[:, ::7] = np.nan
    batch = {"x": y + right, "y": y, "flow": truth, "sample_weight": np.arange(count)}
    x, y, truth, weights = map(np.asarray, map(crops.cropped(batch, key).get, batch))
    assert x.shape == y.shape == (np.clip(count, 4, 16), min(height, 96), 96)
    known = truth[..., 0] < objective.UNKNOWN
    assert np.array_equal(known, y // 200 % height % 7 > 0)
    assert np.array_equal((x - y)[known], truth[known, 0])
    assert np.array_equal(weights, y[:, 0, 0] // (height * 200))
    assert len(set(weights)) == min(count, 16)
    room = y[:, 0, 0] % 200 % 104 > 0
    assert np.all(np.abs(truth[room, :, :, 0][known[room]]) <= crops.REACH)


def test_the_unlabelled_loss_is_least_at_the_true_flow():
    points = grid(40, 40)
    frames = np.vstack([read(GRAVEL, points + 1.3 - 0.6j), 0.8 * read(GRAVEL, points) + 9]) / 30

    def loss(flow):
        field = np.broadcast_to(np.float32(flow), (1, 40, 40, 2))
        return float(objective.unsupervised(frames, (field, None, 0 * frames[:1]))[0])

    steps = [(0.1, 0), (-0.1, 0), (0, 0.1), (0, -0.1)]
    assert loss((1.3, -0.6)) < min(loss(np.add((1.3, -0.6), step)) for step in steps)


@pytest.mark.core
@pytest.mark.long
def test_an_untrained_model_learns_known_flow_and_leaves_its_companion_alone(model, tmp_path):
    trained = motion.MotionEstimator(8, 4, (1, 1), companion=model.autoencoder)
    x, y = (read(GRAVEL, grid(64, 16) + d).reshape(4, 16, 16) for d in (1, 0))
    truth = np.where(rng.random((4, 16, 16, 1)) < 0.3, np.nan, [1, 0])
    trained.compile(keras_gae.optimizers.CosineAdam(0.003, shrink=0.1))
    losses = trained.fit([x, y], truth, epochs=30, verbose=0).history["loss"]
    assert losses[-1] < 0.7 * losses[0]
    np.testing.assert_array_equal(trained.autoencoder.filters, model.autoencoder.filters)
    assert trained.autoencoder.metrics_names == ["loss"]  # It can still be fitted on its own.

    trained.save(tmp_path / "flow.keras")
    loaded = keras.saving.load_model(tmp_path / "flow.keras")
    np.testing.assert_equal(loaded.get_weights(), trained.get_weights())
    assert loaded.optimizer.iterations.numpy() == 30


def test_every_input_form_is_taken():
    model, x = tiny(), data.load("textures", size=12, count=2)
    y, truth = np.roll(x, 1, axis=2), np.ones((2, 12, 12, 2), "float32")
    colour = [np.stack([z] * 3, -1) for z in (x, y)]
    unlabelled = [(x, y), colour, [[{"frames": np.stack([x, y], 1)}]]]
    labelled = [([x, y], truth), [[((x, y), truth)]], [{"x": x, "y": y, "flow": truth}]]
    for forms in unlabelled, labelled:
        losses = [model.evaluate(*form, verbose=0) for form in forms]
        np.testing.assert_allclose(losses, losses[0], rtol=1e-3)
    halved = model.evaluate([x, y], truth, sample_weight=np.array([0.5, 0.5]), verbose=0)
    assert halved == pytest.approx(losses[0] / 2, rel=1e-3)

    before = model.network.get_weights()
    pairs = data.transformed_pairs(colour[0], transforms.Shift(-1, 1))
    history = model.fit(pairs, validation_data=([x, y], truth * np.nan), verbose=0).history
    assert history["loss"][0] > history["val_loss"][0] == 0
    assert all(np.isfinite(z).all() for z in model.network.get_weights())
    assert not np.array_equal(model.network.get_weights()[0], before[0])


# Reading values. The tutorial calibrates the zoo's model.


def test_a_summary_holds_the_affine_movement_despite_an_object():
    points = grid(64, 64) / 32
    forward = np.where(abs(points - 0.5) < 0.25, 30, (1 + 2j) * points + 3 - 1j)
    field = np.float32([np.stack([z.real, z.imag], -1) for z in (forward, -forward)])
    x = read(GRAVEL, grid(32, 32))
    row = summary.summarize(lambda _: (field, 0 * field[..., 0], field), (32, 32), x, x)[0]
    np.testing.assert_allclose(row[:6] / 2, [1, -2, 3, 2, 1, -1], atol=0.1)
    np.testing.assert_allclose(np.asarray(row)[summary.PART == "leftover"], 0, atol=1e-3)


@pytest.mark.parametrize(
    ("value", "period", "slack"),
    [
        (lambda z: 5 + 2 * z[:, 0] - z[:, 4], None, 0.02),
        (lambda z: np.abs(z[:, 0]), None, 0.15),
        (lambda z: np.degrees(np.arctan2(z[:, 1], z[:, 0])), 360.0, 12),
    ],
    ids=["linear", "even", "cyclic"],
)
def test_a_readout_finds_a_value_in_the_summaries(value, period, slack):
    z = np.random.default_rng(0).normal(size=(200, len(summary.PART))) * 1e-3
    z[:, [0, 1, 4]] *= 1e3
    readout = FlowReadout.fit(z[:100], value(z)[:100, None], [period])
    misses = np.asarray(readout(z[100:].astype("float32")).value)[:, 0] - value(z)[100:]
    assert np.abs((misses + 180) % 360 - 180).mean() < slack
