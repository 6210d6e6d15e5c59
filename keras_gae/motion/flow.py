"""Optical flow as a Keras model."""

import types
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_gae._internal.tensors import Tensor
from keras_gae.models.inputs import Batch, Shapes
from keras_gae.models.training import PairModel
from keras_gae.motion import objective
from keras_gae.motion.base import standard_frames
from keras_gae.motion.network import FlowNetwork


@keras.saving.register_keras_serializable(package="keras_gae")
class MotionEstimator(PairModel):
    image_shape = y_shape = (None, None, None)

    def __init__(
        self, factors: int = 32, mappings: int = 48, passes: Sequence[int] = (2, 3), **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.network = FlowNetwork(factors, mappings, passes, name="network")
        self.shapes = Shapes((None, None), (None, None))
        self.pixel_loss = types.SimpleNamespace(bounded=(), check=lambda _: None, compiled=None)
        self.built = True

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        flow, log_error, odds = self.network(standard_frames(inputs))
        return {"value": flow, "confidence": ops.sigmoid(odds), "error": ops.exp(log_error)}

    def compute_loss(self, batch: Batch, training: bool = True) -> Tensor:
        return ops.mean(
            objective.supervised(self.network, standard_frames(batch.views[:2]), batch.flow)
        )
