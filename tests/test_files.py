"""Images, folders, video and arrays."""

import itertools
import struct
import tracemalloc
import zlib

import av
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from reference import blob

import keras_gae
from keras_gae import data, transforms
from keras_gae.data.files import datasets
from keras_gae.data.files.conforming import conform

pytestmark = pytest.mark.core

rng = np.random.default_rng(0)
NOISE = rng.integers(256, size=(24, 32, 3), dtype="uint8")


def test_an_8_bit_image_is_read_exactly(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    np.testing.assert_array_equal(data.read_image(tmp_path / "a.png"), NOISE)
    grey = np.asarray(Image.fromarray(NOISE).convert("L"))
    np.testing.assert_allclose(data.read_image(tmp_path / "a.png", (24, 32)), grey, atol=0.51)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("channels", [(), (3,)])
@pytest.mark.parametrize(("order", "compression"), [("<", None), (">", None), (">", "zlib")])
def test_16_bit_files_keep_every_bit(tmp_path, bits, channels, order, compression):
    pages = rng.integers(2**bits, size=(2, 9, 7, *channels), dtype="uint16")
    kind = "rgb" if channels else "minisblack"
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, pages, byteorder=order, compression=compression, photometric=kind)
    (pair,) = data.read_pairs(path)
    np.testing.assert_allclose(np.stack([pair.x, pair.y]) * 257, pages, atol=0.01)


def test_float_files_keep_their_values_and_refuse_nan(tmp_path):
    image = rng.normal(0, 1e4, (9, 7)).astype("float32")
    tifffile.imwrite(tmp_path / "a.tif", image)
    np.testing.assert_array_equal(data.read_image(tmp_path / "a.tif"), image)
    tifffile.imwrite(tmp_path / "b.tif", image * np.nan)
    with pytest.raises(ValueError, match=r"NaN.*b\.tif"):
        data.read_image(tmp_path / "b.tif")


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_clear_background_is_visible(tmp_path, ink):
    image = np.full((8, 8, 4), ink, "uint8")
    image[..., 3] = 255 * np.eye(8)
    Image.fromarray(image).save(tmp_path / "a.png")
    expected = np.where(np.eye(8), ink, 127.5)
    np.testing.assert_allclose(data.read_image(tmp_path / "a.png", (8, 8)), expected, atol=1e-3)


def test_pngsuite_agrees_with_ffmpeg(real_data):
    paths = sorted((real_data / "images/pngsuite").glob("*.png"))
    assert len(paths) == 161
    for path in paths:
        # FFmpeg cannot convert one interlaced pixel; that file's twin shows the same.
        with av.open(path.with_name(path.name.replace("s01i", "s01n"))) as file:
            frame = next(file.decode(video=0))
        deep = frame.format.components[0].bits > 8
        rgba = frame.to_ndarray(format="rgba64le" if deep else "rgba") / (257 if deep else 1)
        expected = 127.5 + (rgba[..., :3] - 127.5) * rgba[..., 3:] / 255
        image = data.read_image(path, expected.shape)
        # Only grey with alpha is cut to 8 bits.
        tolerance = 1.5 if "4a16" in path.name else 0.05
        if path.name == "tbbn0g04.png":  # FFmpeg ignores the clear colour of 4-bit grey: white.
            expected[expected == 255] = 127.5
        np.testing.assert_allclose(image, expected, atol=tolerance, err_msg=path.name)


def test_every_exif_orientation_comes_out_upright(real_data):
    images = [data.read_image(path, (40, 60)) for path in real_data.glob("images/exif/*.jpg")]
    assert len(images) == 8
    assert np.abs(np.array(images) - images[0]).mean(axis=(1, 2)).max() < 2


@given(*[st.integers(40, 150)] * 4, st.sampled_from([None, (32, 32), (24, 36), (30, 20, 3)]))
def test_views_of_any_size_and_aspect_are_aligned(h1, w1, h2, w2, shape):
    x, y = conform([blob(h1, w1), blob(h2, w2)], shape)
    assert x.shape == y.shape == (shape or x.shape)
    assert shape or min(x.shape) == min(h1, w1)
    np.testing.assert_allclose(x, y, atol=4)


@pytest.mark.parametrize(
    ("shape", "expected"),
    [((None, None), ()), ((None, None, 1), (1,)), ((None, None, None), (3,))],
)
def test_free_axes_keep_their_length(shape, expected):
    assert conform([NOISE.astype("float32")], shape)[0].shape == (24, 32, *expected)


@given(st.integers(9, 99), st.integers(9, 99), st.tuples(*[st.integers(0, 255)] * 3))
def test_a_blank_image_stays_exactly_blank(height, width, colour):
    assert np.ptp(conform([np.full((height, width, 3), colour, "float32")], (16, 16))[0]) == 0


def test_resizing_keeps_circles_round_and_is_antialiased():
    np.testing.assert_allclose(conform([blob(200, 500)], (40, 40))[0], blob(40, 40), atol=2)
    stripes = np.tile(np.float32([0, 255]), (300, 150))
    assert conform([stripes], (31, 31))[0][1:-1, 1:-1].std() < 1


def test_resizing_stays_within_the_range_of_the_image():
    squares = np.kron(rng.integers(2, size=(8, 8)), np.full((12, 12), 255)).astype("float32")
    (image,) = conform([squares], (28, 28))
    assert (image.min(), image.max()) == (0, 255)


@pytest.mark.parametrize("name", ["1.HEIC", "1.cr3", "1.jxl"])
def test_a_photograph_that_cannot_be_read_is_named_unless_it_has_a_twin(tmp_path, name):
    for index in (0, 2):
        Image.fromarray(NOISE).save(tmp_path / f"{index}.jpg")
    (tmp_path / name).write_bytes(b"not decoded")
    (tmp_path / "list.csv").write_text(f"x,y\n{name},{name}\n0.jpg,2.jpg\n")
    for source in (tmp_path, tmp_path / "list.csv"):
        with pytest.raises(ValueError, match=name):
            list(data.read_pairs(source))
    Image.fromarray(NOISE).save(tmp_path / "1.JPG")
    assert [pair.names[1] for pair in data.read_pairs(tmp_path)] == ["1.JPG", "2.jpg"]


def test_a_folder_is_read_in_natural_order_without_strays(tmp_path):
    names = ["f.png", "f1.PNG", "F2.bmp", "f03.tif", "f10.png"]
    for level, name in enumerate(names):
        Image.new("L", (8 + level, 8 + level), level).save(tmp_path / name)
    for stray in ("._f1.png", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("no image")
    (tmp_path / "old.png").mkdir()
    pairs = list(data.read_pairs(tmp_path))
    assert [pair.names for pair in pairs] == list(itertools.pairwise(names))
    assert [round(pair.y.mean()) for pair in pairs] == [1, 2, 3, 4]
    assert {pair.x.shape for pair in pairs} == {(8, 8)}


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".gif", ".bmp", ".webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.6])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_damaged_file_midway_is_named(tmp_path, suffix, kept):
    for index in range(4):
        Image.fromarray(NOISE).save(tmp_path / f"{index}{suffix}")
    damaged = tmp_path / f"2{suffix}"
    damaged.write_bytes(damaged.read_bytes()[: int(kept * damaged.stat().st_size)])
    pairs = data.read_pairs(tmp_path)
    next(pairs)
    with pytest.raises(ValueError, match=f"Cannot read.*2{suffix}"):
        next(pairs)


@pytest.mark.parametrize("side", [8200, 10_000, 100_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, side):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    content = bytearray((tmp_path / "huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "huge.png").write_bytes(content)
    with pytest.raises(ValueError, match=r"67,108,864 pixels.*huge\.png"):
        data.read_image(tmp_path / "huge.png")


def test_missing_and_empty_sources_are_named(tmp_path):
    for name in ("a.png", "a.mp4", "a.npz", "a.csv", "folder"):
        with pytest.raises(FileNotFoundError, match=name):
            list(data.read_pairs(tmp_path / name))
    with pytest.raises(ValueError, match="holds no images"):
        list(data.read_pairs(tmp_path))
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with pytest.raises(ValueError, match="needs two images"):
        list(data.read_pairs(tmp_path))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(4, 6, 5), (4, 6, 5, 1), (4, 6, 5, 3)])
def test_arrays(tmp_path, order, shape):
    frames = np.asarray(rng.normal(size=shape), ">f8", order=order)
    np.save(tmp_path / "a.npy", frames)
    np.savez_compressed(tmp_path / "a.npz", x=frames, y=np.arange(4))
    for name in ("a.npy", "a.npz"):
        read = [pair.y for pair in data.read_pairs(tmp_path / name, shape[1:])]
        np.testing.assert_allclose(read, frames[1:], rtol=1e-6)


def test_an_array_with_a_short_last_axis_is_one_image(tmp_path):
    np.save(tmp_path / "grey.npy", NOISE[..., :1])
    np.testing.assert_array_equal(data.read_image(tmp_path / "grey.npy"), NOISE[..., 0])
    np.save(tmp_path / "rgba.npy", np.zeros((8, 8, 4)))
    with pytest.raises(ValueError, match=r"not \(8, 8, 4\)"):
        data.read_image(tmp_path / "rgba.npy")


@pytest.mark.parametrize("shape", [None, (16, 16)])
def test_a_pair_is_the_same_in_a_sequence_as_alone(tmp_path, shape):
    paths = [tmp_path / f"{index}.npy" for index in range(7)]
    for path, width in zip(paths, [32, 32, 32, 24, 32, 32, 32], strict=True):
        np.save(path, rng.random((24, width)))
    for index, pair in enumerate(data.read_pairs(paths, shape)):
        np.testing.assert_equal(pair[:2], next(data.read_pairs(paths[index:], shape))[:2])
        pair.x[:] = pair.y[:] = 0  # The next pair does not share this one's memory.


def test_an_npz_file_of_pairs(tmp_path):
    x, y = rng.integers(256, size=(2, 3, 6, 5), dtype="uint8")
    np.savez(tmp_path / "a.npz", x=x, y=y, values=[5, np.nan, 7])
    pairs = list(data.read_pairs(tmp_path / "a.npz"))
    assert [pair.values for pair in pairs] == [{"value": 5}, {}, {"value": 7}]
    np.testing.assert_array_equal([pair[:2] for pair in pairs], np.stack([x, y], axis=1))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": np.array([{}, {}])}, "real numbers"),
        ({"a": np.zeros((4, 3, 8, 8))}, r"not \(4, 3, 8, 8\)"),
        ({"a": np.zeros((0, 8, 8))}, "no images"),
        ({"a": np.zeros((2, 8, 8)), "b": np.zeros(2)}, r"holds \['a', 'b'\]"),
        ({"x": np.zeros((2, 8, 8)), "y": np.zeros((3, 8, 8))}, "differ in length"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(ValueError, match=message + r".*bad\.npz"):
        list(data.read_pairs(tmp_path / "bad.npz"))


def test_training_data_is_complete_and_streamed(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "CHUNK_BYTES", 2**17)
    path, count = tmp_path / "a.npz", 1001
    np.savez(path, np.arange(count, dtype="float32")[:, None, None] + np.zeros((64, 64), "float32"))
    pytest.importorskip("tensorflow")  # Its import is not to be counted below.

    tracemalloc.start()
    frames, pairs = data.frame_dataset(path, (64, 64)), data.file_pairs(path, (64, 64), 10)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4
    assert [frame[0, 0] for frame in frames.as_numpy_iterator()] == list(range(count))
    assert len(data.transformed_pairs(frames, transforms.Rotation(), 100)) == 11
    x, y = np.hstack([np.array(batch)[..., 0, 0] for batch in pairs])
    assert sorted(x) == list(range(count - 1)) != list(x)
    np.testing.assert_array_equal(y, x + 1)


@pytest.mark.parametrize("name", ["a.npz", "a.csv"])
def test_listed_groups_make_partners_that_share_a_batch(tmp_path, name):
    groups = [7, 3, np.nan, 5, 7, 5, np.nan, 3]
    images = np.arange(8.0)[:, None, None] + np.zeros((8, 8))
    np.savez(tmp_path / "a.npz", x=images, y=images, groups=groups)
    for index, image in enumerate(images):
        np.save(tmp_path / f"{index}.npy", image)
    rows = (f"{index}.npy,{index}.npy,{group}" for index, group in enumerate(groups))
    (tmp_path / "a.csv").write_text("\n".join(["x,y,Group ID", *rows]))
    pairs = list(data.read_pairs(tmp_path / name))
    assert {len(pair) for pair in pairs} == {4}
    np.testing.assert_array_equal([float(pair.group or "nan") for pair in pairs], groups)
    batches = data.file_pairs(tmp_path / name, (8, 8), batch_size=2)
    found = {(*np.sort(one["x"][:, 0, 0]), *np.array(one["group"])) for one in batches}
    assert found == {(0, 4, 0, 0), (1, 7, 1, 1), (3, 5, 2, 2), (2, 6, -1, -1)}


def test_a_full_disk_is_named_and_spares_the_old_file(tmp_path):
    resource = pytest.importorskip("resource")
    np.save(tmp_path / "a.npy", np.zeros((40, 16, 16)))
    model = keras_gae.TiedGatedAutoencoder((16, 16), factors=32, mappings=2)
    (tmp_path / "m.keras").write_text("old")
    writes = {
        r"m\.keras$": lambda: model.save(tmp_path / "m.keras"),
        "TMPDIR": lambda: data.file_pairs(tmp_path / "a.npy", (16, 16)),
    }
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for place, write in writes.items():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        try:
            with pytest.raises(OSError, match=f"cannot write .*{place}"):
                write()
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "m.keras"]
    assert (tmp_path / "m.keras").read_text() == "old"


def test_two_stacks_are_not_taken_for_two_images(tmp_path):
    paths = [tmp_path / name for name in ("x.npy", "y.npy")]
    for path in paths:
        np.save(path, np.zeros((5, 8, 8), "uint8"))
    with pytest.raises(ValueError, match=r"x\.npy, which holds several"):
        list(data.read_pairs(paths))
