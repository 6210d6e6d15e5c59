import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from keras_gae.data import labelled_pairs, render_pairs
from keras_gae.transforms import Compose, OneOf, Rotation, Scale, Shift

pytestmark = pytest.mark.core

CENTRE = np.array([22.0, 20.0])
DOWN, RIGHT = np.indices((45, 41)) - CENTRE[:, None, None]
BLOBS = np.exp(-((DOWN - 4) ** 2 + RIGHT**2) / 18) + np.exp(-(DOWN**2 + (RIGHT + 5) ** 2) / 14) / 2
LINEAR = {"order": 1, "mode": "nearest"}


def rotate(image, angle):
    return ndimage.rotate(image, angle, reshape=False, **LINEAR)


def shift(image, right, down):
    return ndimage.shift(image, (down, right), **LINEAR)


def scale(image, factor):
    return ndimage.affine_transform(image, np.eye(2) / factor, CENTRE - CENTRE / factor, **LINEAR)


@pytest.mark.parametrize(
    ("transform", "by_scipy"),
    [
        (Rotation(), rotate),
        (Shift(), shift),
        (Scale(), scale),
        (Compose(Rotation(), Shift()), lambda x, a, r, d: shift(rotate(x, a), r, d)),
        (Compose(Shift(), Scale()), lambda x, r, d, f: scale(shift(x, r, d), f)),
        (
            OneOf(Scale(), Compose(Rotation(), Shift())),
            lambda x, f, a, r, d: shift(rotate(scale(x, f), a), r, d),
        ),
    ],
)
def test_each_view_is_the_last_one_transformed_as_scipy_does(transform, by_scipy):
    *views, values = labelled_pairs(np.stack([BLOBS] * 6), transform, views=3)
    for before, after in [views[:2], views[1:]]:
        for x, y, value in zip(before, after, values, strict=True):
            np.testing.assert_allclose(by_scipy(x, *np.atleast_1d(value)), y, atol=0.08)
            assert y.max() > 0.8


@given(st.integers(0, 2**32), st.integers(2, 9), st.integers(2, 9))
def test_rendering_is_scipys_bilinear_interpolation(seed, height, width):
    rng = np.random.default_rng(seed)
    image = rng.random((height, width))
    warps, _ = Compose(Rotation(), Scale(), Shift()).draw(rng, 1)
    centre = (np.array(image.shape) - 1) / 2
    views = render_pairs({"image": image[None], "warps": warps})
    for view, warp in zip(views, warps[0], strict=True):
        matrix, offset = warp[::-1, 1::-1], warp[::-1, 2]
        expected = ndimage.affine_transform(
            image, matrix, centre + offset - matrix @ centre, **LINEAR
        )
        np.testing.assert_allclose(view[0], expected, atol=1e-4)


def test_ninety_degrees_is_numpys_rot90():
    images = np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype="uint8")
    x, y, angles = labelled_pairs(images, Rotation(values=[90]))
    np.testing.assert_allclose(y, np.rot90(x, axes=(1, 2)), atol=1e-2)
    assert angles.tolist() == [90] * 3


@pytest.mark.parametrize(
    "transform", [Rotation(values=[0, 45]), Shift(values=[(0, 0), (1, 1)]), Scale(values=[1, 1.1])]
)
def test_blur_does_not_give_the_value_away(transform):
    noise = np.random.default_rng(0).standard_normal((600, 16, 16))
    x, y, values = labelled_pairs(noise, transform)
    values = values.reshape(600, -1)[:, 0]
    left = [view[values == v, 3:-3, 3:-3].var() for view in (x, y) for v in np.unique(values)]
    # Bilinear resampling at a random phase leaves about (2/3)² of white noise's variance.
    assert np.ptp(left) < 0.03
    assert np.mean(left) == pytest.approx(4 / 9, abs=0.05)


@given(st.floats(-1000, 1000), st.floats(0, 1000))
def test_angles_are_reported_in_the_half_open_circle(low, width):
    _, angles = Rotation(low, low + width).draw(np.random.default_rng(0), 50)
    assert ((angles >= -180) & (angles < 180)).all()
    assert ((angles - low + 1e-6) % 360 <= width + 2e-6).all()


def test_values_cover_the_list_or_the_range():
    rng = np.random.default_rng(0)
    assert set(Rotation(values=[180, 20]).draw(rng, 99)[1]) == {-180, 20}
    assert len(np.unique(Shift(values=[-1, 0, 1]).draw(rng, 200)[1], axis=0)) == 9
    factors = Scale(0.5, 2).draw(rng, 4000)[1]
    np.testing.assert_allclose(np.quantile(factors, [0, 0.5, 1]), [0.5, 1, 2], atol=0.03)
    mixed = OneOf(Rotation(), Shift()).draw(rng, 200)[1]
    assert ((mixed[:, 0] == 0) != (mixed[:, 1] == 0)).all()


def test_periods():
    assert (Rotation().period, Shift().period, Compose(Shift(), Scale()).period) == (
        360,
        None,
        None,
    )
    assert OneOf(Scale(), Compose(Shift(), Rotation())).period == (None, None, None, 360)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Rotation(10, -10),
        lambda: Rotation(0, np.inf),
        lambda: Rotation(30),
        lambda: Shift(high=2),
        lambda: Rotation(values=[]),
        lambda: Rotation(values=90),
        lambda: Rotation(values=[np.nan]),
        lambda: Rotation([0, 90]),
        lambda: Shift(values=[(1, 2, 3)]),
        lambda: Scale(0, 2),
        lambda: Scale(values=[-1]),
        lambda: Compose(),
        lambda: OneOf([Rotation()]),
        lambda: Rotation().draw(np.random.default_rng(0), 3, views=1),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(ValueError, match="Received"):
        make()
