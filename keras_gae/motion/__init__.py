"""Movement between frames of any size: of each point, and of the camera."""

from keras_gae.motion.alignment import Aligner
from keras_gae.motion.camera import CameraEstimator, camera_path
from keras_gae.motion.flow import MotionEstimator
from keras_gae.motion.scenes import scene_pairs

__all__ = [
    "Aligner",
    "CameraEstimator",
    "MotionEstimator",
    "camera_path",
    "scene_pairs",
]
