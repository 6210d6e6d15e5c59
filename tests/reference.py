"""The papers' equations in NumPy, against which the layers and models are tested."""

import numpy as np
from scipy.special import expit


def standardize(images):
    flat = images.reshape(len(images), -1).astype("float64")
    return (flat - flat.mean(1, keepdims=True)) / flat.std(1, keepdims=True)


def as_complex(z):
    real, imaginary = np.split(z, 2, axis=-1)
    return real + 1j * imaginary


def as_real(z):
    return np.concatenate([z.real, z.imag], axis=-1)


def pooling_matrix(factors):
    return np.kron(np.eye(factors // 2), [1, 1])


def gelu(z):
    return z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) / 2


def weights_of(layer):
    return {weight.name: weight.numpy().astype("float64") for weight in layer.weights}


class LattnerGrachten:
    """Eq. 1, 3, 4 and 5, with a model's weights."""

    def __init__(self, model):
        self.u, self.v = weights_of(model.factor).values()
        self.w = weights_of(model.mapping)["kernel_0"]
        self.p = pooling_matrix(model.factors) if model.pool else np.eye(model.factors)

    def products(self, x, y):
        return (standardize(x) @ self.u * (standardize(y) @ self.v)) @ self.p.T

    def codes(self, x, y):
        return expit(self.products(x, y) @ self.w)

    def residuals(self, x, y, codes):
        x, y, gates = standardize(x), standardize(y), codes @ self.w.T @ self.p
        return (gates * (x @ self.u)) @ self.v.T - y, (gates * (y @ self.v)) @ self.u.T - x

    def errors(self, x, y, codes):
        return sum(np.mean(residual**2, axis=1) for residual in self.residuals(x, y, codes))


def blob(height, width, right=0.2, down=-0.1):
    """A round spot, placed and sized in units of the shorter side."""
    rows, columns = np.indices((height, width))
    side = min(height, width)
    dx, dy = (columns - (width - 1) / 2) / side - right, (rows - (height - 1) / 2) / side - down
    return (255 * np.exp(-(dx**2 + dy**2) / 0.02)).astype("float32")
