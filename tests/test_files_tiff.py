"""TIFF files, against the arrays that were written and against Pillow."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from keras_gae import data

pytestmark = pytest.mark.core

rng = np.random.default_rng(0)
FRAMES = rng.integers(256, size=(5, 12, 16), dtype="uint8")
COLOUR = rng.integers(256, size=(12, 16, 3), dtype="uint8")
GREY = {"photometric": "minisblack"}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def frames(path):
    pairs = list(data.read_pairs(path))
    return np.array([pairs[0].x, *(pair.y for pair in pairs)])


@pytest.mark.parametrize("dtype", ["i1", "u2", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("options", [{}, {"byteorder": ">", "compression": "lzw", "bigtiff": True}])
def test_every_number_keeps_its_value(path, dtype, planar, options):
    image = rng.normal(size=COLOUR.shape).astype(dtype)
    if dtype[0] != "f":
        image = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, COLOUR.shape, dtype)
    stored, layout = (np.moveaxis(image, 2, 0), "separate") if planar else (image, "contig")
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=layout, **options)
    expected = image / 257 if dtype == "u2" else image.astype("float32")
    np.testing.assert_allclose(data.read_image(path), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("mode", "compression"),
    [
        *((mode, "tiff_lzw") for mode in ("1", "L", "P", "LA", "RGBA", "CMYK", "LAB")),
        *((mode, "jpeg") for mode in ("L", "RGB", "YCbCr")),
        *(("1", fax) for fax in ("group3", "group4")),
        ("RGB", "packbits"),
        ("YCbCr", "raw"),
    ],
)
def test_colour_spaces_and_codecs_agree_with_pillow(path, mode, compression):
    picture = Image.fromarray(COLOUR).convert(mode)
    if mode in ("LA", "RGBA"):
        picture.putalpha(Image.fromarray(FRAMES[0]))
    picture.save(path, compression=compression)
    if compression == "jpeg":
        with Image.open(path) as saved:
            picture = saved.copy()
    rgba = np.asarray(
        picture.convert("RGB" if mode == "LAB" else picture.mode).convert("RGBA"), float
    )
    expected = 127.5 + (rgba[..., :3] - 127.5) * rgba[..., 3:] / 255
    np.testing.assert_allclose(data.read_image(path, expected.shape), expected, atol=1.01)


def test_white_may_be_zero(path):
    tifffile.imwrite(path, FRAMES[0], photometric="miniswhite")
    np.testing.assert_array_equal(data.read_image(path), 255 - FRAMES[0])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation(path, orientation):
    tifffile.imwrite(path, COLOUR, extratags=[(274, "H", 1, orientation)])
    picture = Image.fromarray(COLOUR)
    picture.getexif()[274] = orientation
    np.testing.assert_array_equal(data.read_image(path), ImageOps.exif_transpose(picture))


STACKS = [
    {},
    {"metadata": None},
    {"metadata": None, "compression": "zlib"},
    {"truncate": True},
    {"ome": True, "metadata": {"axes": "TYX"}, "tile": (16, 16)},
    {"imagej": True, "metadata": {"axes": "ZYX"}},
    {"imagej": True, "metadata": {"axes": "TYX"}, "truncate": True, "byteorder": ">"},
]


@pytest.mark.parametrize("options", STACKS)
@pytest.mark.filterwarnings("error")
def test_a_stack_gives_all_its_frames_or_an_error(path, options):
    tifffile.imwrite(path, FRAMES * np.uint16(257), **GREY, **options)
    np.testing.assert_array_equal(frames(path), FRAMES)
    whole = path.read_bytes()
    for length in range(5, len(whole), 61):
        path.write_bytes(whole[:length])
        try:
            outcome = np.array_equal(frames(path), FRAMES)
        except ValueError as error:
            outcome = str(error).startswith("Cannot read") and "a.tif" in str(error)
        assert outcome, length


@pytest.mark.parametrize("metadata", [{}, None])
def test_appended_pages_are_frames_and_thumbnails_are_not(path, metadata):
    for index, frame in enumerate(FRAMES):
        compression = "zlib" if index % 2 else None
        tifffile.imwrite(path, frame, append=True, metadata=metadata, compression=compression)
        tifffile.imwrite(path, frame[::4, ::4], append=True, metadata=metadata, subfiletype=1)
    np.testing.assert_array_equal(frames(path), FRAMES)


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        ("TCYX", {"imagej": True}),
        ("TZYX", {"imagej": True, "truncate": True}),
        ("ZCYX", {"imagej": True}),
        ("CTYX", {"ome": True}),
        ("ZTYX", {"ome": True, "compression": "zlib"}),
        ("CYXT", {}),
    ],
)
def test_a_hyperstack_gives_a_frame_for_each_moment_and_says_so(path, axes, options):
    time = "T" if "T" in axes else "Z"
    (other,) = set(axes) - {time, "Y", "X"}
    stack = np.einsum(f"{other}{time}YX->{axes}", np.stack([FRAMES, FRAMES // 2]))
    tifffile.imwrite(path, stack, metadata={"axes": axes}, **GREY, **options)
    with pytest.warns(UserWarning, match=rf"{axes} of .*a\.tif, {time} is taken as time"):
        np.testing.assert_allclose(frames(path), FRAMES / 2 + FRAMES // 2 / 2)


def test_channels_alone_are_one_image_unless_they_are_many(path):
    tifffile.imwrite(path, np.moveaxis(COLOUR, 2, 0), imagej=True, metadata={"axes": "CYX"})
    np.testing.assert_array_equal(data.read_image(path), COLOUR)
    tifffile.imwrite(path, FRAMES, imagej=True)
    with pytest.warns(UserWarning, match="C is taken as time"):
        np.testing.assert_array_equal(frames(path), FRAMES)


def test_what_could_be_read_in_several_ways_is_refused(path):
    tifffile.imwrite(path, np.stack([FRAMES] * 2), **GREY)
    with pytest.raises(ValueError, match=r"axes QQYX.*could be time.*a\.tif"):
        frames(path)
    with tifffile.TiffWriter(path, ome=True) as file:
        for _ in range(2):
            file.write(FRAMES, metadata={"axes": "TYX"})
    with pytest.raises(ValueError, match="holds 2 series"):
        frames(path)
    tifffile.imwrite(path, FRAMES, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(path, FRAMES[0], append="force", metadata=None)
    with pytest.raises(ValueError, match="only 5 of 6 pages"):
        frames(path)


def test_stacks_in_a_folder_are_not_shortened_in_silence(tmp_path):
    for index in range(2):
        tifffile.imwrite(tmp_path / f"{index}.tif", FRAMES[index::3], **GREY)
    with pytest.warns(UserWarning, match="only the first frame"):
        np.testing.assert_array_equal(frames(tmp_path), FRAMES[:2])


def test_microscope_stacks(real_data):
    for path in (real_data / "microscopy").glob("*.tif"):
        stored = tifffile.imread(path)
        expected = stored / 257 if stored.dtype == "uint16" else stored
        np.testing.assert_allclose(frames(path), expected, rtol=1e-6)
