"""Values in the user's units, read from optical flow."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal.images import as_grey
from keras_gae._internal.inference import Batched
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.estimator import Calibrated
from keras_gae.estimation.examiner import examine, tabled
from keras_gae.estimation.fitted import Periods, Reading
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.variations import Pairs
from keras_gae.motion.network import FlowNetwork
from keras_gae.motion.readout import MOST_PAIRS, FlowReadout
from keras_gae.motion.summary import SMALLEST, summarize

TOGETHER = 2**18 // SMALLEST**2  # Pairs in a batch, at most: each is enlarged and read both ways.


@keras.saving.register_keras_serializable(package="keras_gae")
class CalibratedFlow(Calibrated):
    """What `calibrate` makes of a `MotionEstimator`. Frames have the labelled ones' shape."""

    def __init__(
        self, sizes: dict[str, Any], image_shape: Sequence[int], readout: Any, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.network, self.readout = FlowNetwork(**sizes, name="network"), readout
        self.image_shape = self.y_shape = tuple(image_shape)
        self._estimate = _batched(self, lambda x, y: self([x, y]))
        self.built = True

    @classmethod
    def of(
        cls,
        network: FlowNetwork,
        labelled: Pairs,
        periods: Periods,
        tolerance: np.ndarray,
        value_shape: Sequence[int],
    ) -> Self:
        """Fit a readout to the summaries of these pairs, and a judge to its held-out errors."""
        image_shape = labelled.x.shape[1:]
        x, y, values = (z[:MOST_PAIRS] for z in labelled[:3])
        labelled = Pairs(as_grey(x), as_grey(y), values)
        summaries_of = _batched(network, functools.partial(summarize, network, image_shape[:2]))
        summaries = summaries_of(labelled.x, labelled.y)

        def fit(rows: np.ndarray) -> FlowReadout:
            return FlowReadout.fit(summaries[rows], labelled.values[rows], periods)

        def measurer(readout: FlowReadout) -> Any:
            return lambda x, y: tabled(readout(summaries_of(x, y)))

        _, trials = examine(measurer, [fit], labelled, tolerance, costly=True)
        readout = fit(np.arange(len(summaries)))
        ranges = ops.convert_to_numpy(readout.ranges())
        trials = trials._replace(errors=trials.errors / ranges)
        judge = Judge.fit(trials, tolerance / ranges, has_surplus=False)
        model = cls(network.sizes, image_shape, readout, value_shape=value_shape, judge=judge)
        model.network.set_weights(network.get_weights())
        return model

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        return self.readout(summarize(self.network, self.image_shape[:2], x, y))

    def get_config(self) -> dict[str, Any]:
        own = {"sizes": self.network.sizes, "image_shape": self.image_shape}
        readout = keras.saving.serialize_keras_object(self.readout)
        return super().get_config() | own | {"readout": readout}


def _batched(layer: keras.Layer, function: Any) -> Batched:
    return Batched(layer, function, any_size=True, convert=as_grey, most_rows=TOGETHER)
