import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from reference import LattnerGrachten
from scipy.spatial.distance import cdist
from test_models import images, loss_of, paper_gae

from keras_gae import CIR, Ramp

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("float32")]


def ranked(codes):
    """Each row's others, nearest first."""
    return np.argsort(cdist(codes, codes) + np.diag(np.full(len(codes), np.inf)), axis=1)[:, :-1]


def draw(codes, k, usable=None, key=0, most=5):
    names = (1 + np.arange(len(codes), dtype="float32")) * (True if usable is None else usable)
    rows = ops.arange(len(codes), dtype="int32")
    codes, names = ops.convert_to_tensor(codes, "float32"), ops.convert_to_tensor(names)
    return ops.convert_to_numpy(CIR(k=most).neighbours(codes, names, rows, float(k), key))


@given(st.integers(0, 2**31), st.integers(1, 5))
def test_a_neighbour_is_one_of_the_k_nearest_others(seed, k):
    codes = np.random.default_rng(seed).normal(size=(20, 3))
    chosen = draw(codes, k, key=seed % 1000)
    assert (ranked(codes)[:, :k] == chosen[:, None]).any(axis=1).all()


def test_each_of_the_k_is_equally_likely():
    codes = np.random.default_rng(0).normal(size=(1500, 3))
    ranks = np.argmax(ranked(codes) == draw(codes, 3)[:, None], axis=1)
    np.testing.assert_allclose(np.bincount(ranks) / 1500, [1 / 3] * 3, atol=0.04)


def test_a_pair_is_not_its_own_neighbour_even_among_equal_codes():
    assert (draw(np.ones((8, 2)), 5) != np.arange(8)).all()


def test_with_too_few_usable_pairs_the_draw_is_among_those():
    codes = np.arange(8.0)[:, None]
    assert list(draw(codes, 5, np.isin(range(8), [0, 7]))[[0, 7]]) == [7, 0]
    assert draw(codes, 5, np.arange(8) == 0)[0] == 0


def test_the_exact_form_is_equation_10_and_the_sampled_form_its_expectation():
    x, y = images(12)
    exact, sampled = (
        paper_gae(cir=CIR(0.4, k=1, exact=form, pool_size=2), directions="both")
        for form in (True, False)
    )
    exact.mapping.kernels[0].assign(3 * exact.mapping.kernels[0].numpy())
    sampled.set_weights(exact.get_weights())
    paper = LattnerGrachten(exact)
    codes = paper.codes(x, y)
    own, crossed = paper.errors(x, y, codes), paper.errors(x, y, codes[ranked(codes)[:, 0]])
    assert loss_of(exact, x, y) == pytest.approx(np.mean(0.6 * own + 0.4 * crossed), rel=0.01)

    # Weigh the pairs that a swap harms, so that the differences do not cancel.
    weights = np.where(crossed > own, 1, 1e-3).astype("float32")
    loss, losses = loss_of(exact, x, y, weights), []
    for step in range(100):
        sampled.clock.step.assign(step)
        losses.append(loss_of(sampled, x, y, weights))
    standard_error = np.std(losses) / 10
    assert abs(np.mean(losses) - loss) < 3.5 * standard_error < loss - np.mean(weights * own)


def test_the_pull_adds_the_distance_to_the_neighbours_code():
    (x, y), weights = images(12), np.arange(12, dtype="float32")
    plain, pulled = (paper_gae(cir=CIR(0.4, k=1, pool_size=2, pull=pull)) for pull in (0, 3))
    pulled.set_weights(plain.get_weights())
    codes = LattnerGrachten(plain).codes(x, y)
    distances = np.linalg.norm(codes - codes[ranked(codes)[:, 0]], axis=1)
    added = loss_of(pulled, x, y, weights) - loss_of(plain, x, y, weights)
    assert added == pytest.approx(3 * 0.4 * np.mean(weights * distances), rel=1e-3)


def test_a_small_batch_finds_neighbours_in_earlier_batches():
    model = paper_gae(cir=CIR(1.0, k=1, pool_size=12), directions="both")
    paper, (x, y) = LattnerGrachten(model), images(12)
    codes = paper.codes(x, y)
    nearest = ranked(codes)[-2:, 0]
    assert (nearest < 10).any()
    losses = [loss_of(model, x[i : i + 2], y[i : i + 2]) for i in range(0, 12, 2)]
    expected = paper.errors(x[-2:], y[-2:], codes[nearest]).mean()
    assert losses[-1] == pytest.approx(expected, rel=0.01)


def test_a_pair_that_recurs_is_not_its_own_neighbour():
    model = paper_gae(cir=CIR(1.0, k=1), directions="both")
    paper, (x, y) = LattnerGrachten(model), images(6)
    codes = paper.codes(x, y)
    expected = paper.errors(x, y, codes[ranked(codes)[:, 0]]).mean()
    twice = [np.concatenate([view, view]) for view in (x, y)]
    for pair in (twice, (x, y)):  # In its own batch, and then among the recent pairs.
        assert loss_of(model, *pair) == pytest.approx(expected, rel=0.003)


def test_a_lone_pair_is_decoded_with_its_own_code():
    model = paper_gae(cir=CIR(1.0, k=3), directions="both")
    x, y = images(1)
    assert loss_of(model, x, y) == pytest.approx(model.reconstruction_error(x, y)[0], rel=0.02)


@given(st.floats(0, 1))
def test_ramps(progress):
    expected = np.interp(progress, [0.2, 0.7], [3, 1])
    assert float(Ramp(3, 1, start=0.2, end=0.7)(progress)) == pytest.approx(expected, abs=1e-5)
    assert float(Ramp(0, 4, stairs=4)(progress)) == pytest.approx(int(progress * 4 + 1e-5))
