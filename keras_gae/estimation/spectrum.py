"""Reading a value from the angles by which the filters' responses turn."""

from typing import Any

import keras
from keras import ops

from keras_gae._internal.algebra import TINY, cross, power, product, solve
from keras_gae._internal.backends import argmax, take
from keras_gae._internal.tensors import Tensor
from keras_gae.estimation.fitted import TOLERANCE, Fitted, Reading, signs_of_change, wrap

NEWTON_STEPS = 3
USUAL_RESIDUALS = 8.0  # Up to this multiple, a residual is that of resampling, not white noise.
TEMPERATURE = 4.0  # The components' errors are not independent, as their likelihood assumes.
FAINT = 0.03  # Below this share of the usual information, a pair has nothing to measure.


@keras.saving.register_keras_serializable(package="keras_gae")
class SpectralReadout(Fitted):
    """The value v that maximises `Σ w Re(b · conj(a) · exp(-i ω·v))`.

    `a` and `b` are complex components of x and y: mixtures of the filters that turn at one
    frequency ω. The weights w make this the log-likelihood of v, at the pair's own level of noise.
    """

    filters: Tensor  # (pixels, 2 * components): the mixtures' real parts, then imaginary parts.
    mixing: Tensor  # In place of those after an encoder: (factors, 2 * components).
    signal: Tensor  # (components,): variance, in units of that which white pixel noise gives.
    residual: Tensor  # (components,): the variance that does not turn as it should.
    floor: Tensor  # (components,): the same, raised or lowered to make the least error.
    pooling: Tensor  # (components, frequencies): 1 where a component has that frequency.
    frequencies: Tensor  # (frequencies, d): radians for each unit of the value.
    grid: Tensor  # (points, d): where the search starts.
    tolerance: Tensor  # (d,)

    def measure(self, autoencoder: Any, x: Tensor, y: Tensor) -> Reading:
        reading = self(self.components(autoencoder, x), self.components(autoencoder, y))
        change = signs_of_change(autoencoder, x, y, reading.value / self.ranges())
        return reading._replace(others=[*reading.others, *change])

    def ranges(self) -> Tensor:
        """Each column's period, or the span of its labels."""
        return self.tolerance / TOLERANCE

    def components(self, autoencoder: Any, images: Tensor) -> Tensor:
        if hasattr(self, "mixing"):
            return ops.matmul(autoencoder.project(images), self.mixing)
        pixels = ops.reshape(autoencoder.normalize(images), (-1, self.filters.shape[0]))
        return ops.matmul(pixels, self.filters)

    def strongest(self, autoencoder: Any, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Those components' filters as images, their speeds, and their weights on clean pairs."""
        if hasattr(self, "mixing"):
            filters = ops.matmul(autoencoder.factor.kernels[0], self.mixing)
        else:
            filters = ops.convert_to_tensor(self.filters)
        total = self.signal.shape[0]
        best = ops.top_k(ops.convert_to_tensor(self.signal), min(count, total))[1]
        filters = ops.transpose(take(filters, ops.concatenate([best, best + total]), axis=1))
        rest = (take(z, best) for z in (self.speeds(), self._weights_at(self.floor)))
        return ops.reshape(filters, (-1, *autoencoder.image_shape[:2])), *rest

    def weigh(self, a: Tensor, b: Tensor) -> Tensor:
        """Each component's weight. Whatever v is, only noise makes `|a|` and `|b|` differ."""
        excess = ops.square(ops.sqrt(power(a) + TINY) - ops.sqrt(power(b) + TINY))
        excess = excess - USUAL_RESIDUALS * self.residual
        trust = 1 / ops.square(self.residual + ops.mean(self.residual))
        level = ops.relu(ops.sum(excess * trust, axis=-1, keepdims=True) / ops.sum(trust))
        return self._weights_at(self.floor + level)

    def _weights_at(self, noise: Tensor) -> Tensor:
        return 2 * self.signal / (noise * (noise + 2 * self.signal))

    def speeds(self) -> Tensor:
        """Each component's frequency: `(components, d)`."""
        return product(self.pooling, self.frequencies)

    def _phases(self, values: Tensor) -> tuple[Tensor, Tensor]:
        """The cosine and sine of the angle by which each value turns each frequency."""
        angles = product(values, ops.transpose(self.frequencies))
        return ops.cos(angles), ops.sin(angles)

    def call(self, a: Tensor, b: Tensor) -> Reading:
        weights = self.weigh(a, b)
        real, imaginary = (
            ops.matmul(weights * z, self.pooling) for z in ops.split(cross(a, b), 2, 1)
        )
        waves = ops.transpose(ops.concatenate(self._phases(self.grid), axis=-1))
        scores = ops.matmul(ops.concatenate([real, imaginary], axis=-1), waves)
        value = ops.take(self.grid, argmax(scores), axis=0)

        strength = ops.sqrt(real * real + imaginary * imaginary + TINY)
        frequencies = ops.convert_to_tensor(self.frequencies)
        information = ops.einsum(
            "nf,fij->nij", strength, frequencies[:, None] * frequencies[..., None]
        )
        for _ in range(NEWTON_STEPS):
            cos, sin = self._phases(value)
            step = solve(information, ops.matmul(imaginary * cos - real * sin, frequencies))
            value = value + ops.minimum(ops.maximum(step, -self.tolerance), self.tolerance)

        agreement = ops.sum(real * cos + imaginary * sin, axis=-1)
        energy_a, energy_b = (ops.sum(weights * power(z), axis=-1) for z in (a, b))
        mismatch = ops.relu(1 - agreement * ops.rsqrt(energy_a * energy_b + TINY))
        certainty = self._share_near(value, scores) * self._texture(strength, weights)
        # Noise, which shows in the weakest components, does less harm than other mismatch.
        weakness = 1 / (self.signal + self.residual)
        noise = ops.log(ops.mean((power(a) + power(b)) * weakness, axis=-1) + TINY)
        return Reading(wrap(value, self.periods), mismatch, certainty, [noise])

    def _share_near(self, value: Tensor, scores: Tensor) -> Tensor:
        """The probability that the truth lies within the tolerance of `value`."""
        distance = ops.abs(wrap(self.grid - value[:, None], self.periods)) / self.tolerance
        near = ops.cast(ops.max(distance, axis=-1) <= 1, "float32")
        return ops.sum(ops.softmax(scores / TEMPERATURE) * near, axis=-1)

    def _texture(self, strength: Tensor, weights: Tensor) -> Tensor:
        """Near 0 for an image, such as a disc, that the transformation leaves much as it is."""
        speeds = ops.sum(ops.square(self.frequencies), axis=-1)
        usual = ops.sum(ops.matmul(weights * self.signal, self.pooling) * speeds, axis=-1)
        share = ops.sum(strength * speeds, axis=-1) / (FAINT * usual + TINY)
        return 1 - 1 / (1 + share * share)
