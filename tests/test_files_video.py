"""Reading video."""

from fractions import Fraction

import av
import numpy as np
import pytest
from reference import blob

from keras_gae import data

pytestmark = pytest.mark.core

rng = np.random.default_rng(0)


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
