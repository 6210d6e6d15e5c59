"""Files of each format version, which every release must open whole. Never write them again."""

from pathlib import Path

import keras
import numpy as np
import pytest
from scipy import ndimage

import keras_gae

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
    "rotation-estimator": keras_gae.motion.RefinedRotation,  # Around a RotationEstimator.
    "rotation-estimator-2": keras_gae.motion.RefinedRotation,  # Format 1, with a BlurReadout.
    "refined-rotation-2": keras_gae.motion.RefinedRotation,
    "camera-estimator": keras_gae.motion.CameraEstimator,  # Around a MotionEstimator.
}
# Estimators of any size are checked against a known movement: (degrees, right, down), its value.
MOVEMENTS = {
    "shift-estimator": ((0, 2.5, -1.25), [2.5, -1.25]),
    "rotation-estimator": ((37, 1, 0), 37),
    "rotation-estimator-2": ((-112, 0, 1), -112),
    "refined-rotation-2": ((37, 1, 0), 37),
    "camera-estimator": ((2, 1.5, -1), [2, 1, 1.5, -1]),
}


def moved(degrees, right, down):
    x = keras_gae.data.load("textures", size=96, count=1)[0].astype("float32")
    y = ndimage.shift(ndimage.rotate(x, degrees, reshape=False), (down, right))
    return x[16:-16, 16:-16], y[16:-16, 16:-16]


@pytest.mark.core
@pytest.mark.filterwarnings("error:Skipping variable loading")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.long] * (n in MOVEMENTS)) for n in CLASSES]
)
def test_it_opens_with_every_weight_and_gives_the_same_result(name):
    model = keras.saving.load_model(FOLDER / f"{name}.keras")
    assert type(model) is CLASSES[name]
    sums = [np.abs(weight).sum(dtype="float64") for weight in model.get_weights()]
    np.testing.assert_allclose(sums, EXPECTED[f"{name}-weights"], rtol=1e-6)
    if hasattr(model, "analogy"):
        assert model.optimizer.iterations.numpy() == model.clock.step.numpy() > 0
        result = model.analogy(X, Y, X.astype("float32"))
        np.testing.assert_allclose(result, EXPECTED[name], atol=0.01)
    elif name in MOVEMENTS:
        movement, value = MOVEMENTS[name]
        result = model.estimate(*moved(*movement))
        slack = 0.35 if name == "camera-estimator" else 0.05  # Its filters are barely trained.
        np.testing.assert_allclose(result["value"], [value], atol=slack)
        assert result["confidence"] > 0.5
        if name != "camera-estimator":
            assert np.all((result["error"] > 0) & (result["error"] < 1))
    else:
        result = model.estimate(X, Y)
        np.testing.assert_allclose(result["value"], EXPECTED[name], atol=0.01)
        np.testing.assert_allclose(result["confidence"], EXPECTED[f"{name}-confidence"], atol=0.002)
        assert result["error"].shape == result["value"].shape
        if f"{name}-error" in EXPECTED:
            np.testing.assert_allclose(result["error"], EXPECTED[f"{name}-error"], rtol=0.02)


@pytest.mark.core
def test_cir_in_another_model_opens_at_the_end_of_its_ramp():
    model = keras.saving.load_model(FOLDER / "cir-3.keras")
    assert np.ravel(model(np.float32([[0], [1], [5]]), training=True)).tolist() == [1, 0, 1]
