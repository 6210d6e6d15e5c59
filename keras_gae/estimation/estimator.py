"""An autoencoder and a readout, as one model that gives values in the user's units."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_gae._internal import images
from keras_gae._internal.inference import Batched
from keras_gae._internal.saving import SavedSafely
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.background import quieten
from keras_gae.estimation.fitted import Reading
from keras_gae.estimation.inputs import as_pairs
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook, CodeReadout
from keras_gae.estimation.spectrum import SpectralReadout


class Calibrated(SavedSafely):
    """A readout and its judge: what every estimator from `calibrate` has."""

    readout: Any
    image_shape: Any
    y_shape: Any

    def __init__(
        self, value_shape: Sequence[int], judge: Judge | dict[str, Any], **kwargs: Any
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.value_shape = tuple(value_shape)
        self.judge = judge if isinstance(judge, Judge) else Judge(**judge)
        self._estimate = Batched(self, lambda x, y: self([x, y]))

    @property
    def period(self) -> float | tuple[float | None, ...] | None:
        """The period of the value, or of each of its columns. `None` if nothing is cyclic."""
        periods = tuple(self.readout.periods)
        return periods if self.value_shape and any(periods) else periods[0]

    def call(self, inputs: Sequence[Tensor]) -> dict[str, Tensor]:
        values, confidence, error = self._judged(*inputs)
        shape = (-1, *self.value_shape)
        value = ops.reshape(values[:, : len(self.readout.periods)], shape)
        return {"value": value, "confidence": confidence, "error": ops.reshape(error, shape)}

    def _judged(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The value's columns, followed by any that were measured on the way; confidence; error."""
        images.check_counts(x=x, y=y)
        x, y = ops.cast(x, "float32"), ops.cast(y, "float32")
        reading, valid = self._measure(x, y), self._valid(x, y)
        confidence, error = self.judge(reading.signs(), reading.certainty * valid)
        return reading.value * valid[:, None], confidence, error * self._ranges(x)

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        raise NotImplementedError

    def _valid(self, x: Tensor, y: Tensor) -> Tensor:
        """0 for each pair with a blank image."""
        return varies(x) * varies(y)

    def _ranges(self, x: Tensor) -> Tensor:
        """The unit of the judge's errors."""
        return self.readout.ranges()

    def estimate(self, x: Any, y: Any) -> dict[str, np.ndarray]:
        """Measure how each `x` was turned into its `y`.

        Each is a batch or a list of images, or one image: an array with any channels last, a path
        or a Pillow image. One image is compared with each of the other's.

        Returns:
            `"value"`, `(n,)` or `(n, d)`; its expected absolute `"error"`, in the same shape and
            units; and `"confidence"`, `(n,)` in [0, 1]. Trust an answer from 0.5 up. A pair with a
            blank image has value 0 and confidence 0.
        """
        return self._estimate(*as_pairs(x, y, self.image_shape, self.y_shape))

    def get_config(self) -> dict[str, Any]:
        own = {"value_shape": self.value_shape, "judge": dataclasses.asdict(self.judge)}
        return super().get_config() | own


@keras.saving.register_keras_serializable(package="keras_gae")
class Estimator(Calibrated):
    """Measures the transformation between two images. `calibrate` and `zoo.load` make these.

    Attributes:
        autoencoder: The estimator's own copy of the model. Calibrate again after training it.
        image_shape: That of the images that it takes, with `None` for an axis of any length.
        y_shape: That of y, which is the same unless x and y are of different kinds.
        value_shape: `()` if a value is a number, and `(d,)` if it is a vector.
    """

    def __init__(
        self,
        autoencoder: Any,
        readout: SpectralReadout | CodeReadout,
        codebook: Codebook,
        value_shape: Sequence[int],
        judge: Judge | dict[str, Any],
        plain_background: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(value_shape, judge, **kwargs)
        self.autoencoder, self.readout, self.codebook = autoencoder, readout, codebook
        self.image_shape, self.y_shape = autoencoder.image_shape, autoencoder.y_shape
        self.plain_background = plain_background
        self._codes = Batched(self, codebook.codes)
        self.built = True

    def _valid(self, x: Tensor, y: Tensor) -> Tensor:
        """0 for each pair with a blank image. Beside another kind of data, a vector is never so."""
        alike = self.autoencoder.shapes.alike
        valid = ops.ones_like(varies(x))
        for z in x, y:
            valid = valid * varies(z) if alike or len(z.shape) > 2 else valid
        return valid

    def _measure(self, x: Tensor, y: Tensor) -> Reading:
        if self.plain_background:
            x, y = quieten(x), quieten(y)
        return self.readout.measure(self.autoencoder, x, y)

    def code_for(self, values: Any) -> np.ndarray:
        """The code of a value, or of each of several: `(n, mappings)`, for `transform`."""
        shape = np.shape(values)
        if self.value_shape not in (shape, shape[1:]):
            raise ValueError(
                f"Give one value of shape {self.value_shape}, or a list of them. "
                f"Received: shape={shape}"
            )
        values = images.as_array(np.reshape(values, (-1, len(self.readout.periods))), "values")
        return self._codes(values.astype("float32"))

    def get_config(self) -> dict[str, Any]:
        parts = {name: getattr(self, name) for name in ("autoencoder", "readout", "codebook")}
        parts = keras.saving.serialize_keras_object(parts)
        if not self.autoencoder.optimizer.built:  # Loading would build it, and treble the size.
            del parts["autoencoder"]["compile_config"]
        return super().get_config() | parts | {"plain_background": self.plain_background}


def varies(x: Tensor) -> Tensor:
    """0 for each blank image, and 1 for the others."""
    axes = images.pixel_axes(x)[:2]
    spread = ops.max(x, axes) - ops.min(x, axes)
    return ops.cast((ops.max(spread, axis=-1) if len(spread.shape) > 1 else spread) > 0, "float32")
