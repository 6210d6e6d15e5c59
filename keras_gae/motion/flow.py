"""Optical flow as a Keras model."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import backends, randomness
from keras_gae._internal.images import as_grey, grey
from keras_gae._internal.inference import Batched
from keras_gae._internal.saving import copy_model
from keras_gae._internal.tensors import Tensor
from keras_gae.models import inputs
from keras_gae.models.training import PairModel, named_arguments
from keras_gae.motion import crops, objective, tiles
from keras_gae.motion.calibrated import CalibratedFlow
from keras_gae.motion.frames import ANY_FRAME, as_frames, standard_frames
from keras_gae.motion.network import FlowNetwork
from keras_gae.optimizers import CosineAdam

RATE = 1e-3  # A model that is already trained gets a quarter of it.


@keras.saving.register_keras_serializable(package="keras_gae")
class MotionEstimator(PairModel):
    """Optical flow: how far each point of x has moved in y, for frames of any size.

    A small mapping reads the gated products of sliding filters and improves the field, from coarse
    to fine. A new one is untrained: `zoo.load("image-motion")` is ready to use or to `fit`.

    Args:
        factors: Real filters, an even number: two make a complex one.
        mappings: Length of the code of each cell of 4 × 4 pixels.
        passes: How often the mapping improves the field: on the finest level, and on each other.
        companion: An autoencoder to keep a copy of as `autoencoder`, and to save and export with
            this model. It plays no part in the flow, and `fit` leaves it alone.

    Example:
        >>> from keras_gae import data, zoo
        >>> x = data.load("dots", size=64, count=1)
        >>> field = zoo.load("image-motion").estimate(x, np.roll(x, (1, 3), axis=(1, 2)))["value"]
        >>> field[0, 32, 32].round().tolist()
        [3.0, 1.0]
    """

    image_shape = y_shape = ANY_FRAME
    shapes = inputs.Shapes(ANY_FRAME, ANY_FRAME)

    def __init__(
        self,
        factors: int = 32,
        mappings: int = 48,
        passes: Sequence[int] = (2, 3),
        *,
        companion: Any = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(given := kwargs.get("autoencoder", factors), keras.Layer):
            raise TypeError(
                "A `MotionEstimator` learns its own filters and mapping, and is no longer made of "
                'an autoencoder. Use `flow = zoo.load("image-motion")`, and `flow.fit(x, y)` to '
                f"adapt it to your frames. Received: {type(given).__name__}"
            )
        super().__init__(dtype="float32", autocast=False, **kwargs)
        self.network = FlowNetwork(factors, mappings, passes, name="network")
        if companion is not None:
            self.autoencoder = copy_model(companion)
        self._estimate = Batched(self, lambda x, y: self([x, y]), any_size=True, convert=as_grey)
        self.built = True
        self.compile(CosineAdam(RATE, beta_2=0.99, global_clipnorm=1.0))

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        frames = standard_frames(inputs)
        flow, log_error, odds = self.network(frames)
        # A blank frame shows no movement, and its points could have gone anywhere.
        x_peak, y_peak = ops.split(ops.max(frames, axis=(1, 2), keepdims=True), 2)
        seen = ops.cast(x_peak * y_peak > 0, "float32")
        anywhere = ops.cast(sum(ops.shape(frames)[1:]), "float32") / 8
        return {
            "value": flow * seen[..., None],
            "confidence": ops.sigmoid(odds) * seen,
            "error": ops.exp(log_error) * seen + anywhere * (1 - seen),
        }

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """The flow from x to y: arrays, paths or Pillow images, as for `Estimator.estimate`.

        Returns:
            `"value"`, `(n, height, width, 2)`: `(right, down)` in pixels. `"error"`,
            `(n, height, width)`: its expected error in pixels. `"confidence"`, in that shape: the
            probability that the error is at most 1 pixel, which is 0 for a blank frame.
        """
        x, y = as_frames(x, y)
        if x.shape[1] * x.shape[2] > tiles.WHOLE:
            return tiles.estimate(self._estimate, x, y)
        return self._estimate(x, y)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> dict[str, np.ndarray]:
        """`estimate` for arrays `[x, y]` or batches of pairs, in batches of its own size."""
        fed, y, _ = self._prepare(x, None, None)
        batches = [(fed, y)] if y is not None or isinstance(fed, dict) else fed
        listeners = keras.callbacks.CallbackList(callbacks, model=self, verbose=0, steps=steps)
        listeners.on_predict_begin()
        results = []
        for index, data in enumerate(itertools.islice(batches, steps)):
            listeners.on_predict_batch_begin(index)
            named = crops.with_flow(data)
            views = [named.get(name) for name in "xy"]
            if views[0] is None:
                views = inputs.unpack(named, self.shapes, 2).views
            results.append(self.estimate(*views))
            listeners.on_predict_batch_end(index, {"outputs": results[-1]})
        listeners.on_predict_end()
        return {key: np.concatenate([one[key] for one in results]) for key in results[0]}

    def _calibrated(self, *args: Any) -> CalibratedFlow:
        """For `calibrate`."""
        return CalibratedFlow.of(self.network, *args)

    # Training.

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        """The error against a batch's known flow, or else how badly its flow redraws x from y."""
        batch = x
        if not isinstance(x, inputs.Batch):
            batch = inputs.unpack(crops.with_flow((x, y, sample_weight)), self.shapes)
        (x, y), added = map(grey, batch.views[:2]), 0.0
        if batch.flow is not None:
            losses, _ = objective.supervised(self.network, standard_frames([x, y]), batch.flow)
        elif training:
            key = self.clock.key(randomness.SCENES)
            losses, added = objective.rehearsing(self.network, x, y, key)
        else:
            frames = standard_frames([x, y])
            losses = objective.unsupervised(frames, self.network(frames))
        return (ops.mean(batch.weights * losses) + added) / backends.replica_count()

    def _loss_and_logs(self, data: Any, training: bool) -> tuple[Tensor, dict[str, Tensor]]:
        # Outside training the crops are the same every time, so that losses can be compared.
        key = self.clock.key(randomness.CROP) if training else 0
        return super()._loss_and_logs(crops.cropped(crops.with_flow(data), key), training)

    def _prepare(self, x: Any, y: Any, sample_weight: Any, repeat: bool = False) -> inputs.Fed:
        if crops.is_pair(x) and np.ndim(x[0]) > 2 and y is not None:
            x, y = {"x": x[0], "y": x[1], "flow": y}, None
        if isinstance(x, dict) and "flow" in x:  # NaN would be refused, as it is in pixels.
            x = x | {"flow": objective.with_unknown_marked(x["flow"])}
        return super()._prepare(x, y, sample_weight, repeat)

    def fit(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.fit`: on pairs in any form, or on known flow as `fit([x, y], flow)`.

        A batch may also be `{"x": ..., "y": ..., "flow": ...}`. NaN marks unknown flow. A step
        learns from random crops of 96 × 96 pixels: 4 by default, and 16 at most.
        """
        return super().fit(**_in_small_batches(super().fit, *args, **kwargs))

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss of `fit`, on crops that are the same every time."""
        return super().evaluate(**_in_small_batches(super().evaluate, *args, **kwargs))

    def compile(self, optimizer: Any = None, loss: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`, with no `loss` or `metrics`. The optimizer may be left out.

        TensorFlow's XLA is off unless turned on: it takes longer to compile than most fits take.
        """
        for name, value in (kwargs | {"loss": loss}).items():
            if name in ("loss", "loss_weights", "metrics", "weighted_metrics") and value:
                raise ValueError(
                    "A `MotionEstimator` has its own loss, which also teaches it its error and "
                    f"confidence, and it logs no other. Received: {name}={value!r}"
                )
        self._chooses_xla = kwargs.get("jit_compile", "auto") == "auto"
        if self._chooses_xla and backends.on_tensorflow():
            kwargs["jit_compile"] = False
        super().compile(optimizer, **kwargs)
        if hasattr(self, "autoencoder"):  # Keras has taken away its record of the loss.
            self.autoencoder.compile()

    def get_compile_config(self) -> dict[str, Any]:
        # The backend that loads the model chooses for itself.
        return super().get_compile_config() | ({"jit_compile": "auto"} if self._chooses_xla else {})

    @property
    def trainable_variables(self) -> list[keras.Variable]:
        return self.network.trainable_variables

    def get_config(self) -> dict[str, Any]:
        own = self.network.sizes
        if hasattr(self, "autoencoder"):
            own["companion"] = keras.saving.serialize_keras_object(self.autoencoder)
            own["companion"].pop("compile_config", None)
        return super().get_config() | own


def _in_small_batches(method: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    options = named_arguments(method, *args, **kwargs)
    return options | {"batch_size": options.get("batch_size") or crops.FEWEST}
