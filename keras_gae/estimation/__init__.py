"""From codes to units: degrees, pixels, or whatever a few labelled pairs are measured in."""

from keras_gae.estimation.calibration import calibrate
from keras_gae.estimation.estimator import Estimator
from keras_gae.estimation.rotation import RotationEstimator
from keras_gae.estimation.shift import ShiftEstimator

__all__ = ["Estimator", "RotationEstimator", "ShiftEstimator", "calibrate"]
