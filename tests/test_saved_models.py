"""Files of each format version, which every release must open whole. Never write them again."""

from pathlib import Path

import keras
import numpy as np
import pytest
from scipy import ndimage

import keras_gae
from keras_gae import zoo
from keras_gae.motion.calibrated import CalibratedFlow
from keras_gae.motion.readings import RotationReading, ShiftReading

FOLDER = Path(__file__).parent / "saved"
EXPECTED = {key: z for path in FOLDER.glob("expected*.npz") for key, z in np.load(path).items()}
X, Y = EXPECTED["x"], EXPECTED["y"]
CLASSES = {
    "tied": keras_gae.TiedGatedAutoencoder,
    "tied-2": keras_gae.TiedGatedAutoencoder,
    "encoder-3": keras_gae.TiedGatedAutoencoder,  # With a gain, and a stated plan.
    "cross-entropy-3": keras_gae.GatedAutoencoder,
    "gated": keras_gae.GatedAutoencoder,
    "convolutional": keras_gae.ConvolutionalGatedAutoencoder,
    "spectral-estimator": keras_gae.Estimator,
    "spectral-estimator-2": keras_gae.Estimator,
    "spectral-estimator-3": keras_gae.Estimator,
    "median-estimator-3": keras_gae.Estimator,
    "code-estimator": keras_gae.Estimator,
    "shift-estimator": keras_gae.estimation.ShiftEstimator,
    "rotation-estimator": RotationReading,
    "rotation-estimator-2": RotationReading,  # Format 1, with a BlurReadout.
    "refined-rotation-2": RotationReading,
    "motion-estimator-4": keras_gae.motion.MotionEstimator,
    "calibrated-flow-4": CalibratedFlow,
    "rotation-reading-4": RotationReading,
    "shift-reading-4": ShiftReading,
}
# Estimators of any size are checked against a known movement: (degrees, right, down), its value.
MOVEMENTS = {
    "shift-estimator": ((0, 2.5, -1.25), [2.5, -1.25]),
    "rotation-estimator": ((37, 1, 0), 37),
    "rotation-estimator-2": ((-112, 0, 1), -112),
    "refined-rotation-2": ((37, 1, 0), 37),
}
LONG = {
    *MOVEMENTS,
    "motion-estimator-4",
    "calibrated-flow-4",
    "rotation-reading-4",
    "shift-reading-4",
}


def sums_of(model):
    return [np.abs(weight).sum(dtype="float64") for weight in model.get_weights()]


def called(model, x, y):
    """As `estimate`, without the time that compiling takes."""
    return {key: np.asarray(z) for key, z in model([x, y]).items()}


def moved(degrees, right, down):
    x = keras_gae.data.load("textures", size=72, count=1)[0].astype("float32")
    y = ndimage.shift(ndimage.rotate(x, degrees, reshape=False), (down, right))
    return x[12:-12, 12:-12], y[12:-12, 12:-12]


@pytest.mark.core
@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n in LONG)) for n in CLASSES]
)
def test_it_opens_with_every_weight_and_gives_the_same_result(name):
    model = keras.saving.load_model(FOLDER / f"{name}.keras")
    assert type(model) is CLASSES[name]
    found, expected = sums_of(model), EXPECTED[f"{name}-weights"]
    if hasattr(model, "sliding"):  # It gains the aligner, and sheds the search's four arrays.
        assert sums_of(model.aligner) == sums_of(zoo.load("image-alignment"))
        found = sums_of(model.coarse) + sums_of(model.sliding)
        expected = np.delete(expected, len(model.coarse.weights) + np.arange(4))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    if hasattr(model, "analogy"):
        assert model.optimizer.iterations.numpy() == model.clock.step.numpy() > 0
        result = model.analogy(X, Y, X.astype("float32"))
        np.testing.assert_allclose(result, EXPECTED[name], atol=0.01)
    elif name in MOVEMENTS:
        movement, value = MOVEMENTS[name]
        result = called(model, *(z[None] for z in moved(*movement)))
        slack = 0.15 if name == "refined-rotation-2" else 0.05  # Its filters are barely trained.
        np.testing.assert_allclose(result["value"], [value], atol=slack)
        assert result["confidence"] > 0.5
        assert np.all((result["error"] > 0) & (result["error"] < 1))
    else:
        result = called(model, X, Y) if "reading" in name else model.estimate(X, Y)
        np.testing.assert_allclose(result["value"], EXPECTED[name], atol=0.01)
        np.testing.assert_allclose(result["confidence"], EXPECTED[f"{name}-confidence"], atol=0.002)
        assert result["error"].shape == result["value"].shape[:3]
        if f"{name}-error" in EXPECTED:
            np.testing.assert_allclose(result["error"], EXPECTED[f"{name}-error"], rtol=0.02)


@pytest.mark.core
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ["camera-estimator", "motion-estimator-3"])
def test_a_motion_estimator_with_no_network_keeps_its_autoencoder_and_gets_the_zoos(name, tmp_path):
    with pytest.warns(UserWarning, match="zoo's `image-motion` now answers"):
        old = keras.saving.load_model(FOLDER / f"{name}.keras")
    old.save(tmp_path / "again.keras")
    for model in old, keras.saving.load_model(tmp_path / "again.keras"):
        np.testing.assert_allclose(
            sums_of(model.autoencoder), EXPECTED[f"{name}-weights"], rtol=1e-6
        )
        weights = getattr(model, "motion", model).network.get_weights()
        np.testing.assert_equal(weights, zoo.load("image-motion").network.get_weights())
        if name == "camera-estimator":
            assert sums_of(model.aligner) == sums_of(zoo.load("image-alignment"))


@pytest.mark.core
def test_a_camera_opens_with_its_own_aligner():
    model = keras.saving.load_model(FOLDER / "camera-estimator-4.keras")
    np.testing.assert_allclose(sums_of(model), EXPECTED["camera-estimator-4-weights"], rtol=1e-6)


def test_such_an_estimator_answers_in_the_same_units():
    with pytest.warns(UserWarning, match="image-motion"):
        model = keras.saving.load_model(FOLDER / "motion-estimator-3.keras")
    x = keras_gae.data.load("dots", size=48, count=1)
    result = model.estimate(x, np.roll(x, (-1, 2), axis=(1, 2)))
    np.testing.assert_allclose(np.median(result["value"], axis=(0, 1, 2)), [2, -1], atol=0.05)
    assert result["confidence"].mean() > 0.9


@pytest.mark.core
def test_cir_in_another_model_opens_at_the_end_of_its_ramp():
    model = keras.saving.load_model(FOLDER / "cir-3.keras")
    assert np.ravel(model(np.float32([[0], [1], [5]]), training=True)).tolist() == [1, 0, 1]
