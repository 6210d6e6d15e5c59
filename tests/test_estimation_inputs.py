import io

import numpy as np
import pytest
from PIL import Image

from keras_gae import data, zoo
from keras_gae._internal.images import as_array
from keras_gae.estimation.inputs import as_pairs

pytestmark = pytest.mark.core
ANY_SIZE = (None, None, None)
PIXELS = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype="uint8")


@pytest.mark.parametrize(
    ("image_shape", "given", "expected"),
    [
        ((12, 16), (12, 16), (1, 12, 16)),
        ((12, 16), (12, 16, 1), (1, 12, 16, 1)),
        ((12, 16), (1, 12, 16), (1, 12, 16)),
        ((12, 16, 3), (12, 16, 3), (1, 12, 16, 3)),
        ((9,), (9,), (1, 9)),
        ((9,), (9, 9), (9, 9)),
        (ANY_SIZE, (12, 16), (1, 12, 16)),
        (ANY_SIZE, (12, 16, 3), (1, 12, 16, 3)),
        (ANY_SIZE, (3, 12, 16), (3, 12, 16)),
    ],
)
def test_one_image_needs_no_batch_axis(image_shape, given, expected):
    x, y = as_pairs(np.ones(given), np.ones(given), image_shape)
    assert x.shape == y.shape == expected


@pytest.mark.parametrize("image_shape", [ANY_SIZE, (8, 8), (8, 8, 3)])
@pytest.mark.parametrize("kind", ["palette", "16-bit", "turned", "clear"])
def test_a_path_and_a_pillow_image_give_what_read_image_gives(kind, image_shape, tmp_path):
    image, exif, path = Image.fromarray(PIXELS), Image.Exif(), tmp_path / "image.png"
    exif[0x0112] = 6 if kind == "turned" else 1
    {
        "palette": image.quantize(16),
        "16-bit": Image.fromarray(PIXELS[..., 0].astype("uint16") * 200),
        "turned": image,
        "clear": Image.fromarray(PIXELS[..., :2]),
    }[kind].save(path, exif=exif)
    with Image.open(path) as fresh, Image.open(io.BytesIO(path.read_bytes())) as streamed:
        held = [path, str(path), fresh, streamed, streamed.copy()]
        x, y = as_pairs(held, path, image_shape)
    np.testing.assert_array_equal(x, 5 * [data.read_image(path, image_shape)])
    np.testing.assert_array_equal(y, x)


def test_a_list_may_mix_grey_and_colour_but_not_sizes():
    image = Image.fromarray(PIXELS)
    x, _ = as_pairs([image, image.convert("L")], image, ANY_SIZE)
    np.testing.assert_allclose(x[0], x[1], atol=0.51)
    with pytest.raises(ValueError, match="one size"):
        as_pairs([image, image.reduce(2)], image, ANY_SIZE)


def test_one_picture_is_measured_against_several():
    digit = Image.fromarray(data.load("digits", size=28, count=1)[0])
    result = zoo.load("mnist-rotation").estimate(digit, [digit.rotate(90), digit.rotate(-90)])
    np.testing.assert_allclose(result["value"], [90, -90], atol=0.2)


@pytest.mark.parametrize("image_shape", [ANY_SIZE, (12, 16, 3), (12, 16)])
def test_channels_first_is_named(image_shape):
    batch = np.ones((2, 3 if image_shape[2:] else 1, 12, 16))
    with pytest.raises(ValueError, match="channels-first"):
        as_pairs(batch, batch, image_shape)


def test_a_mask_is_never_dropped():
    masked = np.ma.masked_greater(PIXELS, 200)
    for held in masked, [masked, PIXELS], [[masked]]:
        with pytest.raises(ValueError, match="`x` is a masked array"):
            as_array(held, "x")
    np.testing.assert_array_equal(as_array(np.ma.array(PIXELS, mask=False), "x"), PIXELS)
