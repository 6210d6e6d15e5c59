"""What partners add to the loss, against NumPy, and how their images are varied."""

import keras
import numpy as np
import pytest
from keras import ops
from reference import as_complex, as_real, standardize
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from test_models import SHAPE, images

from keras_gae import TiedGatedAutoencoder, data, transforms
from keras_gae.models import inputs, partners

pytestmark = [pytest.mark.core, pytest.mark.usefixtures("float32")]
GROUPS, PARTNER = np.array([5, 7, 5, -1, 4, 5, 7, 4], "int32"), [2, 6, 5, 3, 7, 0, 1, 4]
WEIGHTS = np.array([1, 2, 1, 1, 0, 1, 0.5, 1], "float32")
COUNTED = WEIGHTS * [1, 1, 1, 0, 0, 1, 1, 0]  # Pair 3 has no partner, and that of 7 no weight.


def added_by(option, batch):
    """A model, and what one unit of this option adds to its loss."""
    batch = batch | {"group": GROUPS, "sample_weight": WEIGHTS}
    batch, losses = keras.tree.map_structure(ops.convert_to_tensor, batch), []
    for weight in (0.0, 1.0):
        keras.utils.set_random_seed(0)
        options = {"partner_push": 0.0, "partner_match": 0.0, option: weight}
        model = TiedGatedAutoencoder(SHAPE, 8, 3, code_factors=6, cir=None, masking=0.0, **options)
        losses.append(float(model.compute_loss(batch)))
    return model, losses[1] - losses[0]


def test_the_rivals_of_recorded_pairs_are_the_crossed_pairs():
    x, y = images()
    model, added = added_by("partner_push", {"x": x, "y": y})
    codes, crossed = model.encode(x, y), model.encode(x, y[PARTNER])
    scores = [np.sum(codes * z, axis=1) / 0.2 for z in (codes[PARTNER], crossed, crossed[PARTNER])]
    assert added == pytest.approx(-np.mean(COUNTED * log_softmax(scores, axis=0)[0]), rel=1e-3)


def test_the_rivals_of_warped_pairs_are_the_other_groups():
    warps, _ = transforms.Shift(-1, 1).draw(np.random.default_rng(0), 8)
    batch = {"image": images()[0], "warps": warps}
    model, added = added_by("partner_push", batch)
    codes = model.encode(*data.render_pairs(batch))
    among = (GROUPS[:, None] != GROUPS) & (WEIGHTS > 0) | np.eye(8, dtype=bool)[PARTNER]
    chances = log_softmax(np.where(among, codes @ codes.T / 0.2, -np.inf), axis=1)
    assert added == pytest.approx(-np.mean(COUNTED * chances[range(8), PARTNER]), rel=1e-3)


def test_the_partners_gates_must_single_out_the_other_image():
    x, y = images()
    model, added = added_by("partner_match", {"x": x, "y": y})
    fx, fy = (as_complex(standardize(z) @ model.filters.reshape(8, -1).T)[:, :3] for z in (x, y))
    gates = model.mapping(model.encode(x, y)[PARTNER], reverse=True)
    gates = as_complex(ops.convert_to_numpy(gates))[:, :3]
    backward = np.arange(8) % 2 == 1
    gated = np.where(backward[:, None], gates.conj() * fy, gates * fx)
    scores = (1 - cdist(as_real(gated), as_real(np.vstack([fy, fx])), "cosine")) / 0.1
    chances = log_softmax(np.where(np.tile(WEIGHTS, 2) > 0, scores, -1e9), axis=1)
    expected = -np.mean(COUNTED * chances[range(8), np.arange(8) + 8 * backward])
    assert added == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("shape", [(16, 32), (16, 32, 3)])
def test_a_group_is_mirrored_inverted_and_shifted_alike(shape):
    pair = images(1, shape).astype("float32")
    x, y = pair.repeat(400, axis=1)
    batch = {"x": x, "y": y, "group": np.arange(400, dtype="int32") // 2}
    batch = inputs.unpack(
        keras.tree.map_structure(ops.convert_to_tensor, batch), inputs.Shapes(shape, shape)
    )
    varied = np.stack(partners.varied(batch, 1.0, 1).views, axis=1)
    np.testing.assert_array_equal(varied[::2], varied[1::2])
    np.testing.assert_array_equal(partners.varied(batch, 0.0, 1).views, (x, y))

    padded = np.pad(pair[:, 0], [(0, 0), (1, 1), (2, 2), (0, 0)][: len(shape) + 1], "edge")
    forms = [padded[:, i : i + 16, j : j + 32] for i in range(3) for j in range(5)]
    forms += [form[:, :, ::-1] for form in forms]
    forms += [form.min() + form.max() - form for form in forms]
    distances = cdist(varied.reshape(400, -1), np.reshape(forms, (60, -1)))
    assert distances.min(axis=1).max() < 1e-3
    assert len(set(distances.argmin(axis=1))) > 50


def test_vectors_cannot_be_varied():
    with pytest.raises(ValueError, match="is for images"):
        TiedGatedAutoencoder((8,), 8, 3, vary_partners=0.5)


def test_blank_images_and_a_last_batch_of_one_leave_the_weights_finite():
    model, (x, y) = TiedGatedAutoencoder((8, 8), 8, 3, encoder="conv"), images(5, (8, 8))
    x[:2] = y[:2] = 0
    model.compile("sgd", run_eagerly=keras.backend.backend() == "tensorflow")  # The quicker way.
    model.fit({"x": x, "y": y, "group": np.arange(5) // 2}, batch_size=4, shuffle=False, verbose=0)
    assert all(np.isfinite(weight).all() for weight in model.get_weights())
