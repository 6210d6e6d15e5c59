"""Each shape compiles for seconds, so these tests share one, and look at one pair at a time."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data as photographs

from keras_gae import ConvolutionalGatedAutoencoder, motion, plots, zoo
from keras_gae.motion import planes
from keras_gae.motion.phases import PhaseReader

HEIGHT, WIDTH = 150, 201
POINTS = np.arange(WIDTH) - (WIDTH - 1) / 2 + 1j * (np.arange(HEIGHT)[:, None] - (HEIGHT - 1) / 2)
GRAVEL, GRASS, CAMERA = photographs.gravel(), photographs.grass(), photographs.camera()
rng = np.random.default_rng(0)


def read(image, points=POINTS):
    """A frame of a photograph, at complex positions right + i · down from its centre."""
    places = [points.imag + 255.5, points.real + 255.5]
    return ndimage.map_coordinates(image, places, output="float32", mode="mirror")[None]


def posed(points, degrees, scale, right, down):
    return points * scale * np.exp(-1j * np.radians(degrees)) + complex(right, down)


@pytest.fixture(scope="module")
def estimator():
    return zoo.load("image-motion")


@pytest.fixture(scope="module")
def camera(estimator):
    return motion.CameraEstimator(estimator)


def test_the_camera_ignores_an_object_that_the_field_follows(estimator, camera):
    truth, inside = (2.0, 1.02, -4.0, 3.0), abs(POINTS - 30) < 50
    x = np.where(inside, read(GRASS, POINTS + 5), read(GRAVEL, posed(POINTS, *truth)))
    y = np.where(abs(POINTS - 35) < 50, read(GRASS), read(GRAVEL))
    field = estimator.estimate(x, y)
    np.testing.assert_allclose(field["value"][0, 75, 130], [5, 0], atol=0.1)

    # In colour, and with a blank and an unrelated pair beside it.
    x, y = np.vstack([x, 0 * x, read(CAMERA)]), np.vstack([y] * 3)
    result = camera.estimate(*(np.stack([z] * 3, -1) for z in (x, y)))
    assert np.all(np.abs(result["value"][0] - truth) < [0.03, 0.001, 0.05, 0.05])
    assert result["value"][1].tolist() == [0, 1, 0, 0]
    assert (
        result["confidence"][0]
        > 0.8
        > 0.1
        > result["confidence"][2]
        >= result["confidence"][1]
        == 0
    )


poses = st.tuples(st.floats(-170, 170), st.floats(0.5, 2), st.floats(-50, 50), st.floats(-50, 50))


@given(pose=poses)
def test_the_camera_takes_the_pose_of_the_larger_part(camera, pose):
    field = np.where(POINTS.real < 20, posed(POINTS, *pose) - POINTS, 180 + 180j)[None]
    value = np.stack([field.real, field.imag], axis=-1)
    result = camera.from_field({"value": value, "confidence": np.ones(field.shape)})
    np.testing.assert_allclose(result["value"][0], pose, atol=0.05, rtol=1e-3)


@given(st.lists(poses, min_size=1, max_size=5))
def test_the_path_takes_a_point_where_the_steps_do(steps):
    point = 3 + 4j
    for step, total in zip(steps, motion.camera_path(steps), strict=True):
        point = posed(point, *step)
        assert posed(3 + 4j, *total) == pytest.approx(point, abs=1e-6)


def test_a_step_without_confidence_does_not_enter_the_path():
    steps = np.array([[0.0, 1, 5, 0], [170, 0, 40, 40], [0, 1, 0, 2]])
    result = {"value": steps, "confidence": [0.9, 0.49, 0.5]}
    for path in motion.camera_path(result), motion.camera_path(*result.values()):
        np.testing.assert_allclose(path, [[0, 1, 5, 0], [0, 1, 5, 0], [0, 1, 5, 2]])
    assert steps[1, 0] == 170
    with pytest.raises(ValueError, match=r"`confidence` \(n,\)"):
        motion.camera_path(steps, [1, 1])


@given(st.integers(1, 6), st.integers(1, 6))
def test_resampling_agrees_with_scipy(height, width):
    z, places = rng.random((1, height, width), "float32"), rng.uniform(-2, 8, (2, 1, 3, 3))
    expected = ndimage.map_coordinates(z[0], places[::-1], order=1, mode="nearest")
    np.testing.assert_allclose(planes.sample(z, *places.astype("float32")), expected, atol=1e-5)
    expected = ndimage.zoom(z, (1, 4, 4), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(planes.enlarge(z, 4, 4 * height, 4 * width), expected, atol=1e-5)


def test_a_filters_frequency_is_read_from_its_weights():
    model = ConvolutionalGatedAutoencoder(factors=2, mappings=2)
    down, right = np.indices((8, 8)).reshape(2, -1)
    model.factor.kernels[0].assign(
        np.stack([f(0.9 * right - 0.4 * down) for f in (np.cos, np.sin)], 1)
    )
    np.testing.assert_allclose(PhaseReader(model).frequencies(), [[0.9], [-0.4]], atol=1e-5)


def test_an_angle_is_refined_to_a_hundredth_of_a_degree_wherever_the_centre_is():
    refined = zoo.load("image-rotation")
    with pytest.raises(TypeError, match="RotationEstimator"):
        motion.RefinedRotation(refined, refined.sliding)
    angles, pivots = np.array([0.3, 37.123, -179.5, 0]), [0, 14, -10 + 10j, 0]
    turned = (posed(POINTS - p, -a, 1, 0, 0) + p for a, p in zip(angles, pivots, strict=True))
    y = np.vstack([read(CAMERA, points) for points in turned])
    x = np.vstack([read(CAMERA)] * 3 + [read(GRASS)])
    result = refined.estimate(x, y)
    np.testing.assert_allclose(result["value"][:3], angles[:3], atol=0.01)
    assert result["confidence"][:3].min() > 0.8 > 0.05 > result["confidence"][3]


def test_an_estimator_is_the_same_after_loading(estimator, tmp_path):
    motion.CameraEstimator(estimator).save(tmp_path / "camera.keras")
    loaded = keras.saving.load_model(tmp_path / "camera.keras")
    assert isinstance(loaded.motion, motion.MotionEstimator)
    np.testing.assert_array_equal(loaded.autoencoder.filters, estimator.autoencoder.filters)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="positive scales"):
        motion.camera_path([[0, 0, 0, 0]])
    with pytest.raises(ValueError, match="one image"):
        plots.motion(np.ones((8, 8)), np.ones((1, 8, 8, 2)))
