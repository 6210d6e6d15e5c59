import numpy as np
import pytest

from keras_gae import data, zoo

# The mean and the deviation of the code, and the error of decoding with it, for `fixed_pair`.
PINNED = {
    "lattner-grachten-r20": (0.0012, 0.3204, 0.8599),
    "lattner-grachten-r1": (0.0332, 0.4549, 0.6592),
    "lattner-grachten-norb": (-0.0010, 0.1942, 1.8590),
    "lattner-grachten-r20-cir": (0.0251, 0.2894, 0.8846),
    "lattner-grachten-r1-cir": (-0.0034, 0.4312, 0.6913),
    "lattner-grachten-norb-cir": (-0.0029, 0.1981, 1.8549),
    "droniou-sigaud-dots": (0.7412, 0.9499, 5.4428),
    "norb-azimuth": (-0.1343, 0.4816, 12.2121),
}


def fixed_pair(shape):
    down, right = np.indices(shape)
    x = np.sin(down * right / 40) + np.cos(right / 2)
    return x[None], np.rot90(x)[None]


def fingerprint(name):
    model = zoo.load(name)
    model = getattr(model, "autoencoder", model)
    x, y = fixed_pair(model.image_shape)
    code = model.encode(x, y)
    return code.mean(), code.std(), model.reconstruction_error(x, y, code)[0]


@pytest.mark.core
@pytest.mark.parametrize("name", PINNED)
def test_each_name_gives_its_pinned_outputs(name):
    assert fingerprint(name) == pytest.approx(PINNED[name], rel=1e-3, abs=1e-4)


def test_norb_azimuth_measures_an_unseen_toy(real_data):
    views = np.load(real_data / "smallnorb" / "all_32.npz")["images"][:, 8, 0, :, 0]
    x = views.reshape(-1, 32, 32)
    estimator = zoo.load("norb-azimuth")
    for step in (-1, 0, 1):
        y = np.roll(views, -step, axis=1).reshape(x.shape)
        assert np.abs(estimator.estimate(x, y)["value"] - 20 * step).mean() < 0.5


def test_norb_turntable_measures_wide_turns_of_an_unseen_toy(real_data):
    views = np.load(real_data / "smallnorb" / "all_32.npz")["images"][:, 8, ::4, :, 3]
    x, y, steps = data.labelled_sequence_pairs(views.reshape(-1, 18, 32, 32), range(-4, 5), True)
    errors = np.abs(zoo.load("norb-turntable").estimate(x[::5], y[::5])["value"] - 20 * steps[::5])
    assert errors.mean() < 10
    assert np.median(errors) < 1
