import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from reference import as_complex, as_real, gelu, pooling_matrix, weights_of

from keras_gae import CIR, regularizers
from keras_gae.layers import ComplexCross, GatedFactor, Mapping, PairPool

pytestmark = pytest.mark.core
seeds = st.integers(0, 2**31)


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def assert_close(actual, expected):
    np.testing.assert_allclose(ops.convert_to_numpy(actual), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("shape", [(7,), (3, 5), (3, 4, 2)])
def test_gated_factor_projects_and_transposes(shape, tied):
    layer = GatedFactor(6, tied=tied, use_bias=True)
    x, y = normal(0, 2, 4, *shape)
    fx, fy = layer([x, y])
    for bias in layer.biases:
        bias.assign(normal(1, *bias.shape))
    w = weights_of(layer)
    u, v = w["filters_u"], w["filters_u" if tied else "filters_v"]
    assert len(w) == (2 if tied else 4)
    assert tied or not np.allclose(u, v)
    assert_close(fx, x.reshape(4, -1) @ u)
    assert_close(fy, y.reshape(4, -1) @ v)
    back, _ = layer([fy, fx], reverse=True)
    assert_close(back, (y.reshape(4, -1) @ v @ u.T + w["bias_u"]).reshape(x.shape))


@given(seeds, st.sampled_from([1, 4]))
def test_pair_pool_is_the_papers_matrix(seed, pairs):
    p, z = pooling_matrix(2 * pairs), normal(seed, 3, 2 * pairs)
    assert_close(PairPool()(z), z @ p.T)
    assert_close(PairPool()(z[:, :pairs], reverse=True), z[:, :pairs] @ p)


@given(seeds)
def test_complex_cross_is_complex_arithmetic(seed):
    a, b = normal(seed, 2, 3, 8)
    product = as_complex(b) * np.conj(as_complex(a))
    assert_close(ComplexCross()([a, b]), as_real(product))
    assert_close(ComplexCross()([a, b], reverse=True), as_real(as_complex(a) * as_complex(b)))
    size = np.abs(product)
    damped = product / (size + 0.3 * size.mean(1, keepdims=True))
    assert_close(ComplexCross(damping=0.3)([a, b]), as_real(damped))


def test_the_identity_spectrum_changes_nothing():
    factors = np.arange(1.0, 7.0)[None]
    assert_close(
        ComplexCross()([factors, as_real(np.ones((1, 3), complex))], reverse=True), factors
    )


def test_tied_mapping_uses_the_transpose():
    layer, z = Mapping(3, "tanh", hidden_units=[5]), normal(0, 4, 6)
    code = layer(z)
    first, second = weights_of(layer).values()
    expected = np.tanh(gelu(z @ first) @ second)
    assert_close(code, expected)
    assert_close(layer(code, reverse=True), gelu(expected @ second.T) @ first.T)


def test_separate_mapping_with_biases_on_the_sphere():
    layer, z = Mapping(3, "sphere", [5], tied=False, use_bias=True), normal(0, 4, 6)
    layer.build(z.shape)
    layer.set_weights([normal(i, *w.shape) for i, w in enumerate(layer.weights)])
    w = weights_of(layer)
    code = gelu(z @ w["kernel_0"] + w["bias_0"]) @ w["kernel_1"] + w["bias_1"]
    code /= np.linalg.norm(code, axis=1, keepdims=True)
    assert_close(layer(z), code)
    gates = gelu(4 * code @ w["reverse_0"] + w["reverse_bias_0"]) @ w["reverse_1"]
    assert_close(layer(code, reverse=True), gates)


def test_the_layers_make_a_functional_model_that_saves(tmp_path):
    x, y = keras.Input((4, 3)), keras.Input((4, 3))
    factor = GatedFactor(8, tied=True, kernel_constraint=keras.constraints.MaxNorm(1))
    cross, pool, mapping = ComplexCross(0.5), PairPool(), Mapping(2, "sphere", [5], tied=False)
    fx, fy = factor([x, y])
    code = mapping(pool(cross([fx, fy])))
    gates = pool(mapping(code, reverse=True), reverse=True)
    model = keras.Model([x, y], factor(cross([fx, gates], reverse=True), reverse=True))
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    inputs = list(normal(0, 2, 5, 4, 3))
    assert_close(loaded(inputs), ops.convert_to_numpy(model(inputs)))
    assert loaded.layers[2].kernel_constraint.max_value == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: PairPool()(normal(0, 2, 7)), "even.*factors=7"),
        (lambda: ComplexCross()(list(normal(0, 2, 2, 7))), "even.*factors=7"),
        (lambda: GatedFactor(0), "positive.*factors=0"),
        (lambda: GatedFactor(4, tied=True)([normal(0, 2, 3), normal(0, 2, 4)]), "one shape"),
        (lambda: Mapping(4)(normal(0, 2, 4), reverse=True), "before calling it in reverse"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(seeds)
def test_filter_penalty_and_constraint(seed):
    bank = normal(seed, 9, 4)
    norms, means = np.linalg.norm(bank, axis=0), bank.mean(0)
    expected = 2 * 4 * norms.var() + 3 * np.sum(means**2) + 5 * np.sum(bank**2)
    assert_close(regularizers.FilterPenalty(norm=2, mean=3, l2=5)(bank), expected)
    constrained = ops.convert_to_numpy(regularizers.CommonNorm()(bank))
    assert_close(constrained.mean(0), 0)
    assert_close(np.linalg.norm(constrained, axis=0), np.linalg.norm(bank - means, axis=0).mean())


@pytest.mark.parametrize("scale", [1e-3, 1, 255])
@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_gives_the_codes_of_float32(policy, scale):
    pair, codes = list(scale * np.random.default_rng(0).random((2, 8, 9, 9), "float32")), []
    for dtype in ("float32", policy):
        keras.utils.set_random_seed(0)
        factors = GatedFactor(32, tied=True, dtype=dtype)(pair)
        code = Mapping(4, "sphere", dtype=dtype)(ComplexCross(0.3, dtype=dtype)(factors))
        codes.append(ops.cast(CIR(0.0, pull=1.0, dtype=dtype)(code, training=True), "float32"))
    np.testing.assert_allclose(*codes, atol=0.05)
