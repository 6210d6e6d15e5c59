"""Files of each format version, which every release must open whole. Never write them again."""

from pathlib import Path

import keras
import numpy as np
import pytest

import keras_gae

FOLDER = Path(__file__).parent / "saved"
EXPECTED = np.load(FOLDER / "expected.npz")
X, Y = EXPECTED["x"], EXPECTED["y"]
CLASSES = {
    "tied": keras_gae.TiedGatedAutoencoder,
    "tied-2": keras_gae.TiedGatedAutoencoder,
    "gated": keras_gae.GatedAutoencoder,
    "convolutional": keras_gae.ConvolutionalGatedAutoencoder,
    "spectral-estimator": keras_gae.Estimator,
    "spectral-estimator-2": keras_gae.Estimator,
    "code-estimator": keras_gae.Estimator,
    "shift-estimator": keras_gae.estimation.ShiftEstimator,
    "rotation-estimator": keras_gae.motion.RefinedRotation,  # Around a RotationEstimator.
    "rotation-estimator-2": keras_gae.motion.RefinedRotation,  # With a BlurReadout.
    "camera-estimator": keras_gae.motion.CameraEstimator,  # Around a MotionEstimator.
}


@pytest.mark.core
@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize("name", CLASSES)
def test_it_opens_with_every_weight_and_gives_the_same_result(name):
    model = keras.saving.load_model(FOLDER / f"{name}.keras")
    assert type(model) is CLASSES[name]
    sums = [np.abs(weight).sum(dtype="float64") for weight in model.get_weights()]
    np.testing.assert_allclose(sums, EXPECTED[f"{name}-weights"], rtol=1e-6)
    if hasattr(model, "analogy"):
        assert model.optimizer.iterations.numpy() == model.clock.step.numpy() > 0
        result = model.analogy(X, Y, X.astype("float32"))
        np.testing.assert_allclose(result, EXPECTED[name], atol=0.01)
    elif name in EXPECTED:
        np.testing.assert_allclose(model.estimate(X, Y)["value"], EXPECTED[name], atol=0.01)


def test_the_any_size_estimators_of_format_1_still_measure():
    scenes = keras_gae.data.load("textures", size=34, count=1)
    x = scenes[:, :32, 2:]
    shift = keras.saving.load_model(FOLDER / "shift-estimator.keras")
    np.testing.assert_allclose(shift.estimate(x, scenes[:, :32, :32])["value"], [[2, 0]], atol=0.05)
    rotation = keras.saving.load_model(FOLDER / "rotation-estimator.keras").coarse
    assert rotation.estimate(x, np.rot90(x, axes=(1, 2)))["value"] == pytest.approx(90, abs=0.1)
