import keras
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


def drawn(layer, codes):
    """The row that each one is replaced by."""
    output = ops.convert_to_numpy(layer(ops.array(codes, "float32"), training=True))
    distances = cdist(output, codes)
    assert distances.min(axis=1).max() < 1e-3
    return distances.argmin(axis=1)


@given(st.integers(0, 2**31 - 1), st.sampled_from([1, 3, 9]), st.sampled_from([2, 70]))
def test_a_neighbour_is_one_of_the_k_nearest_others(seed, k, count):
    codes = np.random.default_rng(seed).normal(size=(count, 3)) + 100
    chosen = drawn(CIR(1.0, k, seed=seed), codes)
    assert (ranked(codes)[:, :k] == chosen[:, None]).any(axis=1).all()


def test_rows_are_swapped_with_probability_weight_for_any_of_the_k_and_afresh_each_time():
    codes, layer = np.random.default_rng(0).normal(size=(2000, 3)), CIR(0.6, k=3)
    first, second = drawn(layer, codes), drawn(layer, codes)
    ranks = np.argmax(np.c_[np.arange(2000), ranked(codes)] == first[:, None], axis=1)
    np.testing.assert_allclose(np.bincount(ranks) / 2000, [0.4, 0.2, 0.2, 0.2], atol=0.03)
    assert np.mean(first == second) == pytest.approx(0.4**2 + 3 * 0.2**2, abs=0.03)


def test_outside_training_and_on_a_lone_row_it_is_the_identity():
    codes, layer = ops.array([[0.0], [1.0]]), CIR(1.0, k=2, pull=1.0)
    np.testing.assert_array_equal(layer(codes), codes)
    assert not layer.losses
    np.testing.assert_array_equal(layer(codes[1:], training=True), codes[1:])


def test_each_position_of_a_map_is_a_row():
    codes = np.random.default_rng(0).normal(size=(24, 3)).astype("float32")
    output = CIR(1.0, k=1)(codes.reshape(2, 3, 4, 3), training=True)
    np.testing.assert_array_equal(output, codes[ranked(codes)[:, 0]].reshape(2, 3, 4, 3))


def test_padding_is_nobodys_neighbour_and_stays_padding():
    codes = keras.layers.Masking()(ops.array([[[0.5], [0.0]], [[5.0], [6.0]]]))
    assert np.ravel(CIR(1.0, k=1)(codes, training=True)).tolist() == [5, 0, 6, 5]


def own_model(layer):
    codes = keras.layers.Dense(1, use_bias=False, kernel_initializer="ones")
    model = keras.Sequential([keras.Input((1,)), codes, layer])
    model.compile(keras.optimizers.SGD(1e-3), "mse", jit_compile=True)
    return model


def test_in_any_model_gradients_flow_into_the_neighbour_and_the_pull_joins_the_loss():
    x, neighbours, targets = np.float32([[0, 1, 5], [1, 0, 1], [2, 0, 3]])[..., None]
    model, pull = own_model(CIR(1.0, k=1, pull=0.5)), 0.5 * np.mean(abs(x - neighbours))
    loss = model.train_on_batch(x, targets)
    assert loss == pytest.approx(np.mean((neighbours - targets) ** 2) + pull, rel=1e-4)
    slope = np.mean(2 * (neighbours - targets) * neighbours) + pull
    assert model.get_weights()[0].item() == pytest.approx(1 - 1e-3 * slope, abs=1e-6)


def test_in_any_model_the_ramps_run_over_steps_and_survive_saving(tmp_path):
    x = np.arange(2001, dtype="float32")[:, None]  # A swap adds 1 to the squared error.
    model = own_model(CIR(Ramp(0, 1), k=1, steps=5))
    model.optimizer.learning_rate = 0.0
    losses = model.fit(x, x, batch_size=2001, epochs=3, verbose=0).history["loss"]
    model.save(tmp_path / "own.keras")
    loaded = keras.saving.load_model(tmp_path / "own.keras")
    losses += loaded.fit(x, x, batch_size=2001, epochs=3, verbose=0).history["loss"]
    np.testing.assert_allclose(losses, [0, 0.25, 0.5, 0.75, 1, 1], atol=0.04)


def test_the_exact_form_is_refused_outside_our_models():
    with pytest.raises(ValueError, match="decodes twice"):
        CIR(exact=True)(ops.ones((3, 2)))


def test_models_take_copies_of_one_layer_and_follow_its_steps():
    cir = CIR(Ramp(0, 1), steps=11)
    first, second = paper_gae(cir=cir), paper_gae(cir=cir)
    first.clock.step.assign(5)
    assert [float(m.scheduled()["cir_lambda"]) for m in (first, second)] == [0.5, 0]
    assert isinstance(first.cir, CIR)
    assert first.cir in first.layers


@pytest.mark.parametrize("cir", [None, CIR(1.0, k=1, pool_size=2)])
def test_a_pair_is_decoded_with_its_partners_code(cir):
    model, (x, y) = paper_gae(cir=cir, directions="both", partner_pull=3.0), images(8)
    groups, partner = np.array([5, 7, 5, -1, -1, 5, 7, 2]), [2, 6, 5, 3, 4, 0, 1, 7]
    paper = LattnerGrachten(model)
    codes = paper.codes(x, y)
    used = (codes[ranked(codes)[:, 0]] if cir else codes)[partner]
    expected = paper.errors(x, y, used) + 3 * np.sum((codes - codes[partner]) ** 2, axis=1)
    batch = keras.tree.map_structure(ops.convert_to_tensor, {"x": x, "y": y, "group": groups})
    assert float(model.compute_loss(batch)) == pytest.approx(expected.mean(), rel=1e-4)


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


@pytest.mark.parametrize("scale", [1.0, 1e-6])
def test_a_pair_that_recurs_is_not_its_own_neighbour(scale):
    model = paper_gae(cir=CIR(1.0, k=1), directions="both")
    paper, (x, y) = LattnerGrachten(model), images(6) * scale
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
