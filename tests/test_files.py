"""Images, folders, video and arrays."""

import itertools
import struct
import tracemalloc
import zlib
from fractions import Fraction

import av
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import keras_gae
from keras_gae import data, transforms
from keras_gae.data.files import datasets
from keras_gae.data.files.pixels import conform

pytestmark = pytest.mark.core

rng = np.random.default_rng(0)
NOISE = rng.integers(256, size=(24, 32, 3), dtype="uint8")


def blob(height, width, right=0.2, down=-0.1):
    """A round spot, placed and sized in units of the shorter side."""
    rows, columns = np.indices((height, width))
    side = min(height, width)
    dx, dy = (columns - (width - 1) / 2) / side - right, (rows - (height - 1) / 2) / side - down
    return (255 * np.exp(-(dx**2 + dy**2) / 0.02)).astype("float32")


def write_video(path, frames, codec="libx264", pixels="yuv444p", aspect=1, turn=None):
    with av.open(path, "w") as file:
        stream = file.add_stream(codec, rate=10, options={"crf": "4"} if "264" in codec else {})
        stream.codec_context.height, stream.codec_context.width = frames[0].shape
        stream.codec_context.pix_fmt = pixels
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        if turn:
            stream.set_display_rotation(**turn)
        for frame in frames:
            kind = "gray" if frame.dtype == "uint8" else "gray16le"
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), kind)))
        file.mux(stream.encode())
    return path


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


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("hflip", [False, True])
def test_a_video_is_turned_as_a_player_would(tmp_path, degrees, hflip):
    stored = blob(48, 64).astype("uint8")
    path = write_video(tmp_path / "a.mp4", [stored] * 3, turn={"degrees": degrees, "hflip": hflip})
    pairs = list(data.read_pairs(path))
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if hflip else 1]
    assert [pair.names[1] for pair in pairs] == ["a.mp4[1]", "a.mp4[2]"]
    np.testing.assert_allclose(pairs[1].y[..., 0], expected, atol=6)


def test_non_square_video_pixels_are_made_square(tmp_path):
    squeezed = blob(48, 96).reshape(48, 48, 2).mean(axis=2).astype("uint8")
    path = write_video(tmp_path / "a.mp4", [squeezed] * 2, aspect=2)
    np.testing.assert_allclose(data.read_image(path)[..., 0], blob(48, 96), atol=6)


def test_deep_video_keeps_every_bit(tmp_path):
    frames = rng.integers(1024, size=(2, 16, 16), dtype="uint16")
    path = write_video(tmp_path / "a.mkv", frames, "ffv1", "gray16le")
    np.testing.assert_allclose(next(data.read_pairs(path)).y * 257, frames[1], atol=0.01)


def test_a_damaged_video_is_named(tmp_path):
    path = write_video(tmp_path / "a.mp4", rng.integers(256, size=(20, 48, 64), dtype="uint8"))
    content = path.read_bytes()
    middle = len(content) // 2
    for damaged in (content[:middle], content[:middle] + bytes(9000) + content[middle + 9000 :]):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"Cannot read.*a\.mp4"):
            list(data.read_pairs(path))


CONTAINERS = [
    ("a.mp4", "mpeg4", {"movflags": "faststart"}),
    ("a.mp4", "mpeg4", {"movflags": "frag_keyframe+empty_moov", "frag_duration": "100000"}),
    ("a.mkv", "mpeg4", {}),
    ("a.mkv", "mpeg4", {"live": "1"}),
    ("a.webm", "libvpx", {}),
    ("a.avi", "mpeg4", {}),
    ("a.ts", "mpeg2video", {}),
    ("a.m2ts", "mpeg2video", {}),
    ("a.wmv", "wmv2", {}),
    ("a.flv", "flv", {}),
    ("a.ogv", "libvpx", {}),
    ("a.mxf", "mpeg2video", {}),
    ("a.y4m", "rawvideo", {}),
]


def write_tracks(path, *tracks, options=None):
    """Each track is a codec and a number of frames of noise. Returns the file's content."""
    with av.open(path, "w", container_options=options or {}) as file:
        file.metadata["title"] = "cafe"
        streams = [file.add_stream(codec, 25, width=64, height=48) for codec, _ in tracks]
        for stream, (_, count) in zip(streams, tracks, strict=True):
            for image in rng.integers(256, size=(count, 48, 64), dtype="uint8"):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(image, "gray")))
            file.mux(stream.encode())
    return path.read_bytes()


def count_frames(path, content):
    path.write_bytes(content)
    return 1 + sum(1 for _ in data.read_pairs(path))


@pytest.mark.parametrize(("name", "codec", "options"), CONTAINERS)
def test_a_cut_or_joined_video_is_named(tmp_path, name, codec, options):
    path = tmp_path / name
    whole = write_tracks(path, (codec, 20), options=options)
    assert count_frames(path, whole) == 20
    cuts = (whole[: len(whole) * percent // 100 | 1] for percent in range(30, 90, 7))
    for content in (*cuts, whole + whole):
        with pytest.raises(ValueError, match=f"Cannot read.*{name}"):
            count_frames(path, content)


@pytest.mark.parametrize("options", [{}, {"mpegts_pmt_start_pid": "4000"}])
def test_an_appended_programme_is_not_passed_over(tmp_path, options):
    path, options = tmp_path / "a.ts", {"mpegts_start_pid": "300", **options}
    parts = [write_tracks(path, ("mpeg2video", 9), options=one) for one in ({}, options)]
    with pytest.raises(ValueError, match="joined"):
        count_frames(path, b"".join(parts))


def test_covers_notes_and_badly_encoded_titles_are_passed_over(tmp_path):
    path = tmp_path / "a.mkv"
    assert count_frames(path, write_tracks(path, ("mpeg4", 1), ("mpeg4", 9))) == 9
    path = tmp_path / "a.mp4"
    content = write_tracks(path, ("mpeg4", 9)).replace(b"cafe", "café".encode("latin-1"))
    assert count_frames(path, content + b"A camera's own note") == 9


def test_a_playlist_named_as_a_video_opens_no_other_file(tmp_path):
    write_video(tmp_path / "other.mp4", [blob(48, 64).astype("uint8")] * 2)
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(ValueError, match=r"a\.mp4"):
        data.read_image(tmp_path / "a.mp4")


def test_a_real_video(real_data):
    assert sum(1 for _ in data.read_pairs(real_data / "video/cup.mp4", (8, 8))) == 216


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
