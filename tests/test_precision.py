import numpy as np
import pytest

from keras_gae._internal import precision


@pytest.mark.parametrize(("xla", "exact"), [(True, False), (True, True), (False, False)])
@pytest.mark.parametrize("transpose", [False, True])
def test_short_products_and_their_gradients_match_numpy(transpose, xla, exact, monkeypatch):
    import tensorflow as tf

    monkeypatch.setattr(precision, "bfloat16_pays", lambda: True)
    rng = np.random.default_rng(0)
    a, b, upstream = (rng.normal(size=s).astype("float32") for s in [(4, 7), (7, 5), (4, 5)])
    inputs = tf.Variable(a), tf.Variable(b.T if transpose else b)

    def step():
        with tf.GradientTape() as tape, precision.training_step(xla):
            product = precision.matmul(inputs[0] * 1, inputs[1], True, transpose, exact)
        return product, *tape.gradient(product, inputs, tf.constant(upstream))

    product, da, db = tf.function(step, jit_compile=xla)()
    assert (1e-4 < np.abs(product - a @ b).max() < 0.05) == (xla and not exact)
    np.testing.assert_allclose(product, a @ b, atol=0.05)
    np.testing.assert_allclose(da, upstream @ b.T, atol=0.05)
    np.testing.assert_allclose(np.transpose(db) if transpose else db, a.T @ upstream, atol=0.05)
