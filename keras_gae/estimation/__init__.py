"""From codes to units: degrees, pixels, or whatever a few labelled pairs are measured in."""

from keras_gae.estimation.any_size import RotationEstimator, ShiftEstimator
from keras_gae.estimation.calibration import calibrate
from keras_gae.estimation.estimator import Estimator

__all__ = ["Estimator", "RotationEstimator", "ShiftEstimator", "calibrate"]
