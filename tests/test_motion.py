"""The aligner's readings. Its graph takes seconds to trace, so they share the camera's."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage import data as photographs

from keras_gae import motion, plots, zoo
from keras_gae.motion.readings import Movement

HEIGHT, WIDTH = 150, 201
POINTS = np.arange(WIDTH) - (WIDTH - 1) / 2 + 1j * (np.arange(HEIGHT)[:, None] - (HEIGHT - 1) / 2)
GRAVEL, GRASS, CAMERA = photographs.gravel(), photographs.grass(), photographs.camera()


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


@pytest.fixture(scope="module")
def reading(camera):
    def load(name):
        model = zoo.load(name)
        return type(model)(model.coarse, camera.aligner)

    return load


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
    sure, blank, unrelated = result["confidence"]
    assert sure > 0.8 > 0.2 > unrelated >= blank == 0
    assert np.all(np.abs(camera.from_field(field)["value"][0] - truth) < [0.03, 0.001, 0.05, 0.05])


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


@given(poses)
def test_a_matrix_is_read_at_the_centre(pose):
    centre = 30 + 20j
    origin, right, down = (posed(z - centre, *pose) + centre for z in (0, 1, 1j))
    columns = np.array([right - origin, down - origin, origin])
    matrix = np.float32([[columns.real, columns.imag, [0, 0, 1]]])
    found = Movement.of(3 * matrix, np.float32([30, 20]), 10.0)
    values = np.hstack([np.ravel(z) for z in found[:4]])
    np.testing.assert_allclose(values, [*pose, 0], atol=1e-3)


def test_an_angle_is_right_to_a_hundredth_of_a_degree_about_any_centre_and_at_any_zoom(reading):
    moves = [(0.3, 1, 0, 0), (37.123, 1.1, 14, 0), (-179.5, 1, -20, 20), (0, 1, 0, 0)]
    x = np.vstack([read(CAMERA, posed(POINTS, *move)) for move in moves])
    result = reading("image-rotation").estimate(x, np.vstack([read(CAMERA)] * 3 + [read(GRASS)]))
    np.testing.assert_allclose(result["value"][:3], [0.3, 37.123, -179.5], atol=0.01)
    assert result["confidence"][:3].min() > 0.8 > 0.2 > result["confidence"][3]
    assert 0 < result["error"][:3].max() < 0.5 < result["error"][3]


def test_a_shift_bears_a_letterbox_and_a_slight_turn_but_not_a_large_one(reading):
    moves = [(0, 1, 7.3, -2.6), (1, 1.01, -3, 0.4), (20, 1, 1, 1)]
    x = np.vstack([read(GRAVEL, posed(POINTS, *move)) for move in moves])
    x, y = (np.where(abs(POINTS.imag) > 55, 0, 120 + 0.4 * z) for z in (x, read(GRAVEL)))
    result = reading("image-shift").estimate(x[..., None] * [1, 0.5, 0.2], y[0])
    np.testing.assert_allclose(result["value"][:2], [move[2:] for move in moves[:2]], atol=0.03)
    assert result["confidence"][:2].min() > 0.8 > 0.05 > result["confidence"][2]
    assert result["error"].shape == (3, 2)


@pytest.mark.parametrize("name", ["image-rotation", "image-shift"])
def test_the_zoos_readings_hold_its_aligner(name):
    held, own = zoo.load(name).aligner.get_weights(), zoo.load("image-alignment").get_weights()
    np.testing.assert_equal(held, own, "Run `python zoo/train.py readings`.")


def test_the_camera_aligns_with_its_own_flow_and_is_whole_when_saved(tmp_path, monkeypatch):
    flow = motion.MotionEstimator(factors=8, mappings=4)
    camera = motion.CameraEstimator(flow)
    np.testing.assert_equal(camera.aligner.network.get_weights(), flow.network.get_weights())
    camera.save(tmp_path / "camera.keras")
    monkeypatch.setattr("keras_gae._internal.pretrained.ROOT", tmp_path)
    loaded = keras.saving.load_model(tmp_path / "camera.keras")
    np.testing.assert_equal(loaded.get_weights(), camera.get_weights())


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="positive scales"):
        motion.camera_path([[0, 0, 0, 0]])
    with pytest.raises(ValueError, match="one image"):
        plots.motion(np.ones((8, 8)), np.ones((1, 8, 8, 2)))
