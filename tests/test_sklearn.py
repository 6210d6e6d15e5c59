import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import keras_gae
from keras_gae.sklearn import PairEncoder

pytestmark = [pytest.mark.core, pytest.mark.long]
SIGNALS = np.random.default_rng(0).normal(size=(600, 8)).astype("float32")
MOVES = np.arange(600) % 3 - 1
PAIRS = np.array([[row, np.roll(row, move)] for row, move in zip(SIGNALS, MOVES, strict=True)])


@pytest.fixture(scope="module")
def untrained():
    return keras_gae.TiedGatedAutoencoder((8,), factors=16, mappings=3)


@pytest.fixture(scope="module")
def fitted(untrained):
    return PairEncoder(untrained, epochs=2, batch_size=50).fit(np.tile(PAIRS, (15, 1, 1)))


def test_fit_trains_a_copy(untrained, fitted):
    assert (int(untrained.clock.step), int(fitted.model_.clock.step)) == (0, 2 * 180)
    with pytest.raises(NotFittedError):
        clone(fitted).transform(PAIRS)


def test_rows_may_be_stacked_or_flat(fitted):
    codes = fitted.model_.encode(PAIRS[:, 0], PAIRS[:, 1])
    for rows in (PAIRS, PAIRS.reshape(600, 16)):
        encoder = PairEncoder(fitted.model_)
        np.testing.assert_array_equal(encoder.fit_transform(rows), codes)
    assert encoder.get_feature_names_out().tolist() == [f"pairencoder{i}" for i in range(3)]


def test_a_search_finds_the_trained_model_and_can_be_pickled(untrained, fitted):
    pipeline = make_pipeline(PairEncoder(untrained, epochs=0), KNeighborsClassifier(1))
    search = GridSearchCV(pipeline, {"pairencoder__model": [untrained, fitted.model_]}, cv=2)
    search.fit(PAIRS[:60], MOVES[:60])
    assert search.best_index_ == 1
    assert pickle.loads(pickle.dumps(search.best_estimator_)).score(PAIRS, MOVES) > 0.95


def test_bad_input_is_refused(untrained):
    with pytest.raises(ValueError, match="untrained"):
        PairEncoder(untrained).fit(PAIRS)
    with pytest.raises(ValueError, match="must hold a pair"):
        PairEncoder(untrained, epochs=0).fit(SIGNALS)
    with pytest.raises(TypeError, match="autoencoder"):
        PairEncoder("mnist-rotation").fit(PAIRS)
