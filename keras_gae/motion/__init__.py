"""Movement between frames of any size: of each point, and of the camera."""

from keras_gae.motion.camera import CameraEstimator, camera_path
from keras_gae.motion.field import MotionEstimator
from keras_gae.motion.refinement import RefinedRotation

__all__ = ["CameraEstimator", "MotionEstimator", "RefinedRotation", "camera_path"]
