"""Codes inside a scikit-learn `Pipeline`."""

import copy
import math
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from keras_gae.data import grouped_pairs

__all__ = ["PairEncoder"]


class PairEncoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer from pairs to their codes.

    A row of `X` is a pair: `np.stack([x, y], axis=1)`, or x and y flattened and side by side.

    Args:
        model: An autoencoder. It is never changed.
        epochs: How long `fit` trains a copy of the model on `X`, without labels. By default the
            model is used as it is, and must have been trained. With 0, it need not have been.
        batch_size: Pairs in a batch of that training.

    Attributes:
        model_: The model that gives the codes.

    Example:
        >>> from keras_gae import TiedGatedAutoencoder
        >>> encoder = PairEncoder(TiedGatedAutoencoder((8, 8), factors=8, mappings=3), epochs=0)
        >>> encoder.fit_transform(np.zeros((5, 2, 8, 8))).shape
        (5, 3)
    """

    def __init__(self, model: Any, epochs: int | None = None, batch_size: int = 250) -> None:
        self.model, self.epochs, self.batch_size = model, epochs, batch_size

    def fit(self, X: Any, y: Any = None, partners: Iterable[Hashable] | None = None) -> Self:
        """Train a copy, if `epochs` asks. `partners` are as the groups of `data.grouped_pairs`."""
        if not hasattr(self.model, "image_shape") or not hasattr(self.model, "encode"):
            raise TypeError(f"`model` must be an autoencoder. Received: {self.model!r}")
        first, second = self._split(X, reset=True)
        if self.epochs is None and not int(self.model.clock.step):
            raise ValueError("The model is untrained: fit it first, or give `epochs`.")
        if partners is not None and not self.epochs:
            raise ValueError("`partners` are for training: give `epochs`.")
        model = copy.deepcopy(self.model) if self.epochs else self.model
        if self.epochs and partners is None:
            model.fit(first, second, batch_size=self.batch_size, epochs=self.epochs, verbose=0)
        elif partners is not None:
            pairs = grouped_pairs(first, second, partners, self.batch_size)
            model.fit(pairs, epochs=self.epochs, verbose=0)
        self.model_, self._n_features_out = model, _rows(model, first[:1], second[:1]).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The codes, `(n, mappings)`."""
        check_is_fitted(self)
        return _rows(self.model_, *self._split(X, reset=False))

    def __sklearn_clone__(self) -> Self:
        # Nothing changes the model, so clones share it, and what it has compiled.
        without_model = copy.copy(self).set_params(model=None)
        return BaseEstimator.__sklearn_clone__(without_model).set_params(model=self.model)

    def _split(self, X: Any, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        X = validate_data(self, X, reset=reset, allow_nd=True)
        if X.ndim > 2 and X.shape[1] == 2:
            return X[:, 0], X[:, 1]
        shapes = self.model.image_shape, self.model.y_shape
        sizes = [0 if None in shape else math.prod(shape) for shape in shapes]
        if X.shape[1:] != (sum(sizes),):
            raise ValueError(
                f"A row of `X` must hold a pair of shapes {shapes}: stacked, or flattened and side "
                f"by side. Received: X.shape={X.shape}"
            )
        return X[:, : sizes[0]].reshape(-1, *shapes[0]), X[:, sizes[0] :].reshape(-1, *shapes[1])


def _rows(model: Any, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Codes as a table, also from a model that gives one for each place."""
    return model.encode(x, y).reshape(len(x), -1)
