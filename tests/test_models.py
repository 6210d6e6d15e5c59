"""The models against the papers' equations, and their calls on arrays."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from reference import LattnerGrachten, as_complex, as_real, standardize, weights_of
from scipy.spatial.distance import cdist

from keras_gae import CIR, GatedAutoencoder, Ramp, TiedGatedAutoencoder

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("float32")]
MODELS = [GatedAutoencoder, TiedGatedAutoencoder]
SHAPE = (4, 6)


def images(count=8, shape=SHAPE, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (2, count, *shape), dtype="uint8")


def paper_gae(**options):
    plain = {"activation": "sigmoid", "filter_initializer": "lecun_normal", "cir": None}
    return GatedAutoencoder(SHAPE, 8, 3, **(plain | {"masking": 0.0} | options))


def loss_of(model, x, y, weights=None, training=True):
    pair = [ops.convert_to_tensor(view, "float32") for view in (x, y)]
    return float(model.compute_loss(pair, sample_weight=weights, training=training))


@pytest.fixture(scope="module")
def tied():
    return TiedGatedAutoencoder(SHAPE, 8, 3)


@pytest.mark.parametrize("pool", [True, False])
def test_lattner_grachten_equations(pool):
    model, (x, y) = paper_gae(pool=pool, directions="both"), images()
    paper = LattnerGrachten(model)
    codes = paper.codes(x, y)
    np.testing.assert_allclose(model.encode(x, y), codes, atol=1e-5)
    errors = paper.errors(x, y, codes)
    np.testing.assert_allclose(model.reconstruction_error(x, y), errors, rtol=1e-4)
    assert loss_of(model, x, y, training=False) == pytest.approx(errors.mean(), rel=1e-4)
    assert loss_of(model, x, y) == pytest.approx(errors.mean(), rel=0.02)


@pytest.mark.parametrize("read", [3, 2])
def test_droniou_sigaud_equations(read):
    model = TiedGatedAutoencoder.droniou_sigaud((5,), 6, 3, code_factors=2 * read)
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(size=weight.shape).astype("float32"))
    x, y = rng.normal(size=(2, 4, 5))
    u, output_bias = weights_of(model.factor).values()
    w1, w2, bias = weights_of(model.mapping).values()
    f = as_complex(y @ u) * np.conj(as_complex(x @ u))
    m = np.logaddexp(0, as_real(f[:, :read]) @ w1 + bias)
    r = as_real(as_complex(m @ w2) * as_complex(x @ u)) @ u.T + output_bias
    np.testing.assert_allclose(model.encode(x, y), m, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(model.transform(x, m), r, rtol=1e-3, atol=1e-3)
    back = as_real(np.conj(as_complex(m @ w2)) * as_complex(y @ u)) @ u.T + output_bias
    np.testing.assert_allclose(model.transform(y, m, inverse=True), back, rtol=1e-3, atol=1e-3)
    error = np.sum(model.options.loss_mask * (y - r) ** 2, axis=1).mean()
    assert loss_of(model, x, y, training=False) == pytest.approx(error, rel=1e-3)


def test_directions_mask_and_weights_enter_the_loss():
    x, y = images()
    mask, weights = np.random.default_rng(0).random(SHAPE), np.arange(8, dtype="float32")
    for directions, rows in [("forward", (1, 0)), ("alternate", ([2, 0] * 4, [0, 2] * 4))]:
        model = paper_gae(directions=directions, loss_mask=mask)
        paper = LattnerGrachten(model)
        residuals = paper.residuals(x, y, paper.codes(x, y))
        errors = np.mean(mask.ravel() * np.square(residuals), axis=2)
        expected = np.mean(weights * (rows[0] * errors[0] + rows[1] * errors[1]))
        assert loss_of(model, x, y, weights) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("count", [1, 5])
@pytest.mark.parametrize("code_factors", [8, 4, None])
def test_each_pair_is_decoded_one_way_and_in_the_next_step_the_other(code_factors, count):
    (x, y), weights = images(count), np.arange(1, count + 1, dtype="float32")
    plain = {"cir": None, "masking": 0.0, "filter_initializer": "lecun_normal"}
    model = paper_gae()
    if code_factors:
        model = TiedGatedAutoencoder(SHAPE, 8, 3, code_factors=code_factors, **plain)
    losses = []
    for step in range(2):
        model.clock.step.assign(step)
        losses.append(loss_of(model, x, y, weights))
    assert losses[0] != losses[1]
    both_ways = np.mean(weights * model.reconstruction_error(x, y))
    assert np.mean(losses) == pytest.approx(both_ways, rel=1e-4)


def test_penalties_enter_the_loss():
    l1, l2 = keras.regularizers.L1, keras.regularizers.L2
    model = paper_gae(
        code_regularizer=l1(2.0),
        factor_regularizer=l1(3.0),
        filter_regularizer=l2(0.5),
        mapping_regularizer=l2(0.25),
    )
    paper, (x, y) = LattnerGrachten(model), images()
    codes = paper.codes(x, y)
    per_pair = paper.errors(x, y, codes) + 2 * codes.sum(1) + 3 * abs(paper.products(x, y)).sum(1)
    decay = 0.5 * np.sum(paper.u**2 + paper.v**2) + 0.25 * np.sum(paper.w**2)
    assert loss_of(model, x, y, training=False) == pytest.approx(per_pair.mean() + decay, rel=1e-4)


@pytest.mark.parametrize(("rescale", "kept"), [(True, 1 / 0.7), (False, 1.0)])
def test_masking_drops_its_share_afresh_in_each_step(rescale, kept):
    model = paper_gae(masking=0.3, rescale_masked=rescale)
    masks = []
    for step, stream in [(0, 0), (0, 1), (1, 0)]:
        model.clock.step.assign(step)
        masks.append(np.ravel(model._mask(ops.ones((2000, *SHAPE)), stream)))
    np.testing.assert_allclose(np.unique(masks), [0, kept], rtol=1e-6)
    np.testing.assert_allclose(np.mean(np.equal(masks, 0), axis=1), 0.3, atol=0.01)
    masks.append(np.roll(masks[0], 1))
    np.testing.assert_allclose(np.corrcoef(masks), np.eye(4), atol=0.02)


@pytest.mark.parametrize("shape", [(9,), (3, 5), (5, 3, 3)])
@pytest.mark.parametrize("model_class", MODELS)
@pytest.mark.long
def test_vectors_grey_and_colour(model_class, shape):
    model, (x, y) = model_class(shape, 6, 2), images(3, shape)
    codes = model.encode(x, y)
    assert codes.shape == (3, 2)
    np.testing.assert_allclose(ops.convert_to_numpy(model([x, y])), codes, atol=1e-5)
    result = model.analogy(x, y, y)
    assert (result.shape, result.dtype) == (y.shape, np.uint8)
    assert model.filters.shape[1:] == (6, *shape)


@given(st.floats(1e-6, 1e6), st.floats(-10, 10))
def test_contrast_changes_no_code_and_is_given_back(tied, gain, offset):
    x, y = images()
    codes, scaled = tied.encode(x, y), (x + offset) * gain
    np.testing.assert_allclose(tied.encode(scaled, y), codes, atol=1e-3)
    result = tied.transform(scaled, codes)
    assert result.dtype == np.float64
    np.testing.assert_allclose(result / gain - offset, tied.transform(x, codes), atol=0.51)


def test_images_come_back_as_they_came(tied):
    x, y = images(1100)  # More than one batch.
    codes = tied.encode(x, y)
    np.testing.assert_allclose(tied.encode(x[-3:, ..., None], y[-3:]), codes[-3:], atol=1e-5)
    result = tied.transform(x[..., None].astype("uint16") * 257, codes)
    assert (result.shape, result.dtype) == ((1100, *SHAPE, 1), np.uint16)
    np.testing.assert_allclose(result[..., 0] / 257, tied.transform(x, codes), atol=0.51)
    one_for_all = tied.analogy(ops.convert_to_tensor(x[:1]), y[:1], x[:3])
    np.testing.assert_array_equal(one_for_all, tied.transform(x[:3], codes[[0, 0, 0]]))


def test_a_blank_image_stays_blank_and_spoils_nothing(tied):
    x, y = images().astype("float32")
    codes = tied.encode(x, y)
    x[0], y[0] = 0.3, 0.0
    assert np.isfinite(tied.encode(x, y)).all()
    np.testing.assert_array_equal(tied.encode(x, y)[1:], codes[1:])
    np.testing.assert_array_equal(tied.transform(x, codes)[0], x[0])


def test_projections_are_the_filters_responses(tied):
    x, _ = images()
    for model in (tied, paper_gae()):
        expected = standardize(x) @ model.filters[-1].reshape(8, -1).T
        projected = model.project(ops.convert_to_tensor(x), bank=1)
        np.testing.assert_allclose(ops.convert_to_numpy(projected), expected, atol=1e-4)


X, Y = images().astype("float32")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.fit(X, Y[:5]), r"len\(x\)=8, len\(y\)=5"),
        (lambda m: m.fit(X, Y, sample_weight=np.ones(3)), r"len\(sample_weight\)=3"),
        (lambda m: m.fit(X, Y.swapaxes(1, 2)), r"\(n, 4, 6\).*\(8, 6, 4\)"),
        (lambda m: m.fit([(X, Y[:, :2])], verbose=0), r"\(n, 4, 6\)"),
        (lambda m: m.fit(X, np.where(Y[5, 0, 0] == Y, np.nan, Y)), "`y` holds NaN"),
        (lambda m: m.fit(X, Y, validation_data=(X, Y * np.nan)), "NaN"),
        (lambda m: m.fit(X[:0], Y[:0]), "no data"),
        (lambda m: m.fit([]), "no data"),
        (lambda m: m.fit(X), "Pass pairs as"),
        (lambda m: m.fit((pair for pair in [(X, Y)]), verbose=0), "steps_per_epoch"),
        (lambda m: m.compile(loss_weights=[2]), "no `loss_weights`"),
        (lambda m: m.fit({"x": X, "y": Y, "group": np.arange(8)}), "grouped_pairs"),
        (lambda m: m.fit([{"x": X, "y": Y, "group": X[:, 0, 0]}], verbose=0), "one integer a pair"),
        (lambda m: m.save("model.h5"), r"\.keras file"),
        (lambda m: m.encode(X[0], Y[0]), "must be a batch"),
        (lambda m: m.transform(X, np.ones((8, 4))), "length 3"),
        (lambda m: m.transform(X, np.ones((2, 3))), r"images \(8\)"),
        (lambda m: TiedGatedAutoencoder(SHAPE, factors=7), "even.*factors=7"),
        (lambda m: GatedAutoencoder(SHAPE, factors=7), "even.*factors=7"),
        (lambda m: GatedAutoencoder((4, 0)), "image_shape"),
        (lambda m: GatedAutoencoder(SHAPE, directions="up"), "directions='up'"),
        (lambda m: GatedAutoencoder(SHAPE, activation="nope"), "nope"),
        (lambda m: GatedAutoencoder(SHAPE, maskng=0.1), "maskng"),
        (lambda m: GatedAutoencoder(SHAPE, masking=1.0), "masking=1.0"),
        (lambda m: GatedAutoencoder(SHAPE, loss_mask=np.ones(3)), "loss_mask"),
        (lambda m: CIR(weight=Ramp(0, 2)), "weight"),
        (lambda m: CIR(k=0), "k=0"),
        (lambda m: CIR(pull=-1), "pull=-1"),
        (lambda m: TiedGatedAutoencoder(SHAPE, 8, code_factors=10), "code_factors=10"),
        (lambda m: TiedGatedAutoencoder(SHAPE, 8, code_factors=4, tie_mapping=True), "4 factors"),
    ],
)
def test_bad_input_is_named_before_any_training(tied, call, message):
    with pytest.raises(ValueError, match=message):
        call(tied)
    assert tied.optimizer.iterations.numpy() == 0


@pytest.mark.long
def test_without_normalising_a_gain_is_learnt_and_undone():
    x = np.random.default_rng(0).normal(size=(2000, 3, 3)).astype("float32")
    y = 3 * np.rot90(x, axes=(1, 2))
    model = TiedGatedAutoencoder((3, 3), 32, 4, normalize=False, masking=0.0)
    model.fit(x, y, batch_size=50, epochs=10, verbose=0)
    codes = model.encode(x, y)
    np.testing.assert_allclose(model.transform(x, codes), y, atol=0.3)
    np.testing.assert_allclose(model.transform(y, codes, inverse=True), x, atol=0.1)


@pytest.mark.parametrize("cir", [None, CIR(1.0, k=1)])
def test_an_overridden_call_gives_the_codes_of_training(cir):
    class Doubled(GatedAutoencoder):
        def call(self, inputs):
            return 2 * super().call(inputs)

    model = Doubled(
        SHAPE, 8, 3, cir=cir, masking=0, directions="both", filter_initializer="he_normal"
    )
    paper, (x, y) = LattnerGrachten(model), images()
    codes = 2 * paper.codes(x, y)
    used = codes[np.argsort(cdist(codes, codes))[:, 1]] if cir else codes
    assert loss_of(model, x, y) == pytest.approx(paper.errors(x, y, used).mean(), rel=1e-4)


def test_a_functional_model_that_decodes_keeps_one_set_of_weights(tied, tmp_path):
    a, b = keras.Input(SHAPE), keras.Input(SHAPE)
    outputs = [tied.decode(b, tied([a, b]), inverse=True), tied.project(a)]
    keras.Model([a, b], outputs).save(tmp_path / "outer.keras")
    loaded = keras.saving.load_model(tmp_path / "outer.keras")
    assert len(loaded.weights) == len(tied.weights)
    expected = tied.transform(Y, tied.encode(X, Y), inverse=True)
    np.testing.assert_allclose(loaded([X, Y])[0], expected, atol=0.01)
