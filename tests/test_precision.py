import numpy as np
import pytest
import skimage
from keras import ops

from keras_gae import data, transforms, zoo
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


@pytest.fixture
def tensor_float(monkeypatch):
    """Round the factors of each product to ten bits, as NVIDIA's GPUs do by default."""
    import tensorflow as tf

    def rounded(z):
        bits = tf.bitcast(ops.convert_to_tensor(z, "float32"), "int32")
        return tf.bitcast(tf.bitwise.bitwise_and(bits + 2**12, -(2**13)), "float32")

    matmul = ops.matmul
    monkeypatch.setattr(ops, "matmul", lambda a, b: matmul(rounded(a), rounded(b)))


@pytest.mark.slow
def test_a_gpus_short_products_do_not_move_a_matrix(tensor_float):
    photograph = skimage.data.camera()
    result = zoo.load("image-alignment").estimate(photograph, np.rot90(photograph)[7:, 30:])
    corners = np.array([[0, 511, 0, 511], [0, 0, 511, 511], [1, 1, 1, 1]])
    truth = np.array([[0, 1, -30], [-1, 0, 504], [0, 0, 1]])
    np.testing.assert_allclose(result["matrix"][0] @ corners, truth @ corners, atol=0.02)


@pytest.mark.parametrize("name", ["mnist-rotation", "image-rotation"])
def test_a_gpus_short_products_do_not_move_an_angle(name, request):
    x, y, _ = data.labelled_pairs(data.load("digits", size=28, count=16), transforms.Rotation())
    estimator = zoo.load(name)
    exact = estimator([x, y])["value"]
    request.getfixturevalue("tensor_float")
    np.testing.assert_allclose(estimator([x, y])["value"], exact, atol=0.005)
