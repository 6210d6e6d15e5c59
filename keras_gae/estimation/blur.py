"""Reading a turn between two views that are not equally sharp."""

from typing import Self

import keras
import numpy as np
from keras import ops

from keras_gae._internal import algebra
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import Reading, wrap
from keras_gae.estimation.harmonics import as_complex
from keras_gae.estimation.spectrum import SpectralReadout

ALIKE = 3.0, 1.0  # Components within this many harmonics, and this log of signal, share a level.


@keras.saving.register_keras_serializable(package="keras_gae")
class BlurReadout(SpectralReadout):
    """A spectral readout of degrees that also fits a difference of blur and of contrast.

    Resampling blurs a turned copy. Blur mixes the components of a harmonic, and so turns each a
    little. What the fit leaves over then shows how far each kind of component can be trusted.
    """

    blurring: Tensor  # (2 * components, 2 * components): the change that blur makes.
    likeness: Tensor  # (components, components): each column averages components that are alike.

    @classmethod
    def extending(cls, readout: SpectralReadout, sharp: np.ndarray, blurred: np.ndarray) -> Self:
        """From a readout, and the components of some images before and after a slight blur."""
        arrays = {weight.name: weight.numpy() for weight in readout.weights}
        before, change = as_complex(sharp), as_complex(blurred - sharp)
        blur = np.zeros((before.shape[1],) * 2, complex)
        for own in arrays["pooling"].T > 0:
            blur[np.ix_(own, own)] = np.linalg.lstsq(before[:, own], change[:, own])[0]
        harmonics = np.degrees(arrays["pooling"] @ arrays["frequencies"][:, 0])
        kinds = np.column_stack([harmonics, np.log(arrays["signal"])]) / ALIKE
        likeness = np.exp(-0.5 * np.square(kinds[:, None] - kinds).sum(axis=-1))
        likeness[likeness < 1e-3] = 0
        return cls.of(
            readout.periods,
            **arrays,
            blurring=np.block([[blur.real, blur.imag], [-blur.imag, blur.real]]),
            likeness=likeness / likeness.sum(axis=0),
        )

    def call(self, a: Tensor, b: Tensor) -> Reading:
        reading, weights = super().call(a, b), self.weigh(a, b)
        speeds = self.speeds()[:, 0]
        b = algebra.turned_back(b, reading.value * speeds)
        mean, residual = (a + b) / 2, b - a
        slopes = [algebra.turning(mean, speeds), mean, ops.matmul(mean, self.blurring)]
        slopes = ops.stack(slopes, axis=1)

        def fit(weights: Tensor) -> Tensor:
            both = algebra.scaled(slopes, weights[:, None]), algebra.scaled(residual, weights)
            return algebra.solve(*algebra.normal_equations(*both))

        left = residual - ops.sum(fit(weights)[..., None] * slopes, axis=1)
        level = ops.matmul(algebra.power(left) / self.residual, self.likeness) + 1e-6
        step = fit(self._weights_at(level * self.floor))[:, :1]
        step = ops.minimum(ops.maximum(step, -self.tolerance), self.tolerance)
        return reading._replace(value=wrap(reading.value + step, self.periods))
