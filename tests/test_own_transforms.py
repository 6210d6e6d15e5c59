import colorsys

import keras
import numpy as np
import pytest
from test_pairs import numbered

from keras_gae import data
from keras_gae.transforms import Compose, OneOf, Rotation, Transform

core = pytest.mark.core
NOISE = np.random.default_rng(0).integers(256, size=(9, 8, 8), dtype="uint8")


def brighten(images, rng):
    levels = rng.uniform(1, 50, len(images))
    images += levels[:, None, None]  # In place, which must not reach x.
    return images, levels


class Gain(Transform):
    identity = 1.0

    def apply(self, images, rng):
        gains = rng.uniform(2, 3, len(images))
        return images * gains[:, None, None], gains


@core
def test_a_function_gives_views_and_values():
    *views, levels = data.labelled_pairs(NOISE, brighten, views=3)
    expected = [NOISE + times * levels[:, None, None] for times in range(3)]
    np.testing.assert_allclose(views, expected, atol=1e-3)
    x, y, values = data.labelled_pairs(NOISE[:, 0], lambda vectors, rng: vectors[:, ::-1])
    np.testing.assert_equal((x, y, values), (NOISE[:, 0], NOISE[:, 0, ::-1], None))


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(("views", "partners"), [(2, False), (2, True), (3, True)])
@pytest.mark.parametrize("layer", [False, True])
def test_partners_and_views_get_the_same_change(layer, views, partners, streamed):
    import tensorflow as tf

    change = keras.layers.RandomBrightness((0.01, 0.3)) if layer else brighten
    source = tf.data.Dataset.from_tensor_slices(numbered(9)) if streamed else numbered(9)
    pairs, again = (data.transformed_pairs(source, change, 6, 0, views, partners) for _ in "ab")
    assert len(pairs) == 2
    epochs = [[data.render_pairs(batch) for batch in one] for one in (pairs, pairs, again)]
    np.testing.assert_equal(epochs[0], epochs[2])
    first, second = (np.concatenate(epoch, axis=1)[:, :, 0, 0] for epoch in epochs[:2])
    assert sorted(first[0]) == list(range(9))
    steps = np.diff(first, axis=0)
    np.testing.assert_allclose(steps, [steps[0]] * (views - 1), atol=1e-3)
    assert not np.allclose(steps, np.diff(second, axis=0), atol=1e-3)
    for batch in pairs:
        x, y, *_ = (view[:, 0, 0] for view in data.render_pairs(batch))
        groups = np.asarray(batch["group"]) if partners else np.arange(len(x))
        same = np.abs((y - x)[:, None] - (y - x)) < 1e-3
        np.testing.assert_array_equal(same, groups[:, None] == groups)
        assert len(set(groups)) == (-(-len(x) // 2) if partners else len(x))


@core
def test_a_keras_layer_turns_the_hue_of_partners_alike():
    colours = np.random.default_rng(0).integers(256, size=(6, 1, 1, 3), dtype="uint8")
    layers = keras.Sequential([keras.layers.RandomHue(0.5), keras.layers.Rescaling(1.0)])
    batch = next(iter(data.transformed_pairs(colours, layers, partners=True)))
    x, y = (
        np.array([colorsys.rgb_to_hsv(*rgb) for rgb in view[:, 0, 0]])
        for view in data.render_pairs(batch)
    )
    np.testing.assert_allclose(x[:, 1:], y[:, 1:], atol=1e-3)
    turns = (y[:, 0] - x[:, 0]) % 1
    np.testing.assert_allclose(turns[::2], turns[1::2], atol=1e-3)
    assert len(np.unique(turns.round(2))) == 3


@core
def test_own_parts_combine_with_warps():
    both = Compose(Gain(), Rotation(values=[90]), lambda images, rng: -images)
    x, y, values = data.labelled_pairs(NOISE, both)
    np.testing.assert_allclose(y, -values[:, :1, None] * np.rot90(x, axes=(1, 2)), atol=0.01)
    assert (values.shape, both.period) == ((9, 2), (None, 360))
    assert not np.allclose(x, NOISE, atol=1)
    x, y, values = data.labelled_pairs(NOISE, OneOf(Gain(), Rotation(values=[90])))
    assert set((values != (1, 0)).sum(axis=1)) == {1}
    assert set(values[:, 1]) == {0, 90}
    for before, after, (gain, angle) in zip(x, y, values, strict=True):
        np.testing.assert_allclose(after, gain * np.rot90(before, int(angle) // 90), atol=0.01)


@core
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda z, rng: z + np.random.default_rng().random(), {"partners": True}, "same change"),
        (lambda z, rng: z + np.random.default_rng().random(), {"views": 3}, "same change"),
        (lambda z, rng: (z, z[:, 0, 0]), {"partners": True}, "same change"),
        (lambda z, rng: z[0], {}, "for each of 9"),
        (lambda z, rng: (z, 1.0), {}, "for each of 9"),
        (lambda z, rng: z * np.nan, {}, "NaN"),
        (lambda z, rng: None, {}, "array of numbers"),
        (brighten, {"views": 1}, "two views"),
        (Transform(), {}, "`apply`"),
    ],
)
def test_bad_changes_are_refused(change, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        data.transformed_pairs(NOISE, change, **options)
