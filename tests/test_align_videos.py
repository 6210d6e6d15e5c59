"""What aligning keeps of a video."""

from fractions import Fraction

import av
import numpy as np
import pytest
from roller import Roller, noise, rng, rolled
from scipy import ndimage

from keras_gae import data
from keras_gae.data.files import containers
from keras_gae.motion.files import align_files

pytestmark = pytest.mark.usefixtures("rolling")


def save_video(path, codec, layout, size=(64, 48), times=range(0, 240, 40), sound=None, **settings):
    """Smooth colours, and the times in milliseconds."""
    scene = ndimage.gaussian_filter(rng.normal(size=(*size[::-1], 4)), (6, 6, 0), mode="wrap")
    scene = (32768 + 16000 * scene / abs(scene).max()).astype("uint16")
    with av.open(path, "w") as file:
        track = file.add_stream(
            codec, 25, {"x265-params": "log-level=none"} if "265" in codec else {}
        )
        track.set_display_rotation(settings.pop("rotation", 0))
        context = track.codec_context
        context.width, context.height, context.pix_fmt = *size, layout
        context.time_base = Fraction(1, 1000 if path.suffix in (".mp4", ".mkv") else 25)
        for name, value in settings.items():
            setattr(context, name, value)
        audio = sound and file.add_stream(sound, 48000, layout="mono")
        for time in times:
            frame = av.VideoFrame.from_ndarray(scene, "rgba64le").reformat(format=layout)
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            file.mux(track.encode(frame))
        file.mux(track.encode())
        if audio:
            wave = av.AudioFrame.from_ndarray(noise((1, 12000), "int16"), layout="mono")
            wave.sample_rate, wave.pts = 48000, 0
            file.mux(audio.encode(wave) + audio.encode())
    return path


def decode(path, decoder=None):
    with av.open(path) as file:
        if not decoder:
            return list(file.decode(video=0))
        context = av.CodecContext.create(decoder, "r")
        return [frame for packet in file.demux(video=0) for frame in context.decode(packet)]


def samples(frames):
    """The stored numbers, not converted to other colours, on the scale of 8 bits."""
    name = frames[0].format.name
    full = (
        "rgba64le" if frames[0].format.is_rgb else "gray16le" if "gray" in name else "yuva444p16le"
    )
    same = {"src_color_range": 1, "dst_color_range": 1}
    return [frame.to_ndarray(format=full, channel_last=True, **same) / 257 for frame in frames]


HD = {"colorspace": 1, "color_primaries": 1, "color_trc": 1}
HDR = {"colorspace": 9, "color_primaries": 9, "color_trc": 18, "color_range": 1}


@pytest.mark.parametrize(
    ("suffix", "codec", "layout", "settings", "loss"),
    [
        (".mp4", "libx264", "yuv420p", HD | {"color_range": 1}, 0.8),
        (".mp4", "libx264", "yuv420p", HD | {"color_range": 2}, 0.8),
        (".mp4", "libx264", "yuv420p10le", HDR, 0.8),
        (".mp4", "libx264", "yuv444p", {"size": (63, 47)}, 0.8),
        (".mov", "libx265", "yuv420p10le", HDR, 0.8),
        (".mov", "prores_ks", "yuv422p10le", HD, 0.8),
        (".mov", "png", "rgba", {}, 0),
        (".mkv", "ffv1", "gray16le", {}, 0),
        (".mkv", "ffv1", "gray10le", {"color_range": 2}, 0),
        (".avi", "ffv1", "gray", {}, 0),
        (".avi", "mjpeg", "yuvj422p", {}, 0.8),
        (".webm", "libvpx-vp9", "yuva420p", {"size": (63, 47)}, 1.2),
    ],
)
def test_a_video_keeps_its_pixels_format(tmp_path, suffix, codec, layout, settings, loss):
    source = save_video(tmp_path / f"in{suffix}", codec, layout, **settings)
    align_files(Roller(), source, tmp_path / f"out{suffix}")
    decoder = codec if suffix == ".webm" else None
    old, new = decode(source, decoder), decode(tmp_path / f"out{suffix}", decoder)
    for fact in ("width", "height", "colorspace", "color_range", "color_primaries", "color_trc"):
        assert getattr(new[0], fact) == getattr(old[0], fact), fact
    assert new[0].format.name == old[0].format.name
    difference = samples(new) - rolled(samples(old))
    assert abs(difference).mean() <= loss
    assert abs(difference.mean(axis=(0, 1, 2))).max() <= 0.75 * loss


def sound_of(path):
    with av.open(path) as file:
        return [(p.pts * p.time_base, bytes(p)) for p in file.demux(audio=0) if p.size]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_phones_video_is_upright_with_its_times_and_sound(tmp_path, suffix):
    times = [0, 33, 70, 100, 190, 223]
    source = tmp_path / f"in{suffix}"
    save_video(source, "libx264", "yuv420p", times=times, sound="aac", rotation=-90)
    align_files(aligner := Roller(), source, output := tmp_path / f"out{suffix}")
    assert aligner.reference.shape == (64, 48, 3)
    assert [frame.time for frame in decode(output)] == [frame.time for frame in decode(source)]
    assert sound_of(output) == sound_of(source)
    old, new = ([pair.x for pair in data.read_pairs(path)] for path in (source, output))
    assert abs(new - rolled(old)).mean() < 2


@pytest.mark.parametrize("suffix", containers.SUFFIXES)
def test_any_container_is_written_at_the_same_rate(tmp_path, suffix):
    source = save_video(tmp_path / "in.mp4", "mpeg4", "yuv420p")
    align_files(Roller(), source, output := tmp_path / f"out{suffix}")
    np.testing.assert_allclose(np.diff([frame.time for frame in decode(output)]), [0.04] * 5)
    assert abs(samples(decode(output)) - rolled(samples(decode(source)))).mean() < 1


def test_an_avi_with_reordered_frames_stays_steady(tmp_path):
    source = save_video(tmp_path / "in.avi", "libx264", "yuv420p", max_b_frames=3)
    align_files(Roller(), source, tmp_path / "out.avi")
    with av.open(tmp_path / "out.avi") as file:
        assert [packet.dts for packet in file.demux() if packet.size] == [*range(6)]


def test_wide_pixels_are_aligned_as_shown_and_stored_as_before(tmp_path):
    source = save_video(tmp_path / "in.mp4", "libx264", "yuv420p", sample_aspect_ratio=Fraction(2))
    align_files(aligner := Roller(), source, tmp_path / "out.mp4")
    assert (aligner.reference.shape[1], decode(tmp_path / "out.mp4")[0].width) == (128, 64)
    assert data.read_image(tmp_path / "out.mp4").shape == (48, 128, 3)


def test_what_a_container_cannot_hold_is_refused(tmp_path):
    deep = save_video(tmp_path / "deep.mkv", "ffv1", "gray16le")
    with pytest.raises(ValueError, match=r"cannot hold these pixels: write an \.mkv"):
        align_files(Roller(), deep, tmp_path / "out.webm")
    loud = save_video(tmp_path / "loud.mp4", "mpeg4", "yuv420p", sound="aac")
    with pytest.raises(ValueError, match="aac"):
        align_files(Roller(), loud, tmp_path / "out.webm")
    assert sorted(tmp_path.iterdir()) == [deep, loud]
