"""What aligning keeps of each kind of file. A stand-in with a known answer does the aligning."""

import csv
import itertools
import json
import tracemalloc
from fractions import Fraction

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

from keras_gae import data, zoo
from keras_gae.cli import align, estimate
from keras_gae.data.files import containers, stored_tiff
from keras_gae.motion import warping
from keras_gae.motion.files import align_files
from keras_gae_launcher.__main__ import run

rng = np.random.default_rng(0)


class Roller:
    """Rolls the i-th frame that it follows by 2i pixels to the left, and doubts a blank one."""

    def follow(self, frames, reference, transform, mask):
        self.reference, self.transform, self.mask = reference, transform, mask
        numbered = enumerate(frames)
        while batch := list(itertools.islice(numbered, 2)):
            for index, frame in batch:
                yield {
                    "frames": roll(frame, reference.shape, 2 * index),
                    "matrix": np.array([[1, 0, 2 * index], [0, 1, 0], [1e-7, 0, 1]]),
                    "confidence": 0.75 * frame.any(),
                    "error": 0.25,
                }


def roll(frame, size, pixels):
    return np.roll(frame[: size[0], : size[1]], -pixels, axis=1)


@pytest.fixture(autouse=True)
def _rolling(monkeypatch):
    def aligned(frame, result, size):
        if result["error"] != 0.25:  # It is not the stand-in's.
            return real(frame, result, size)
        return roll(frame, size, int(result["matrix"][0, 2]) * (result["confidence"] >= 0.5))

    real = warping.aligned
    monkeypatch.setattr(warping, "aligned", aligned)


def rolled(frames, axis=1):
    return np.stack([np.roll(frame, -2 * i, axis) for i, frame in enumerate(frames)])


def noise(shape, dtype="uint8"):
    return rng.integers(2 if dtype == "bool" else 30000, size=shape).astype(dtype)


def save_folder(folder, frames):
    folder.mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(folder / f"{index}.png")
    return folder


@pytest.fixture(autouse=True)
def _same_noise_in_any_order():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


@pytest.mark.parametrize(
    ("suffix", "channels", "dtype"),
    [
        *((".png", c, d) for c in ((), (2,), (3,), (4,)) for d in ("uint8", "uint16")),
        (".tif", (4,), "uint16"),
        (".tif", (), "float32"),
        (".jp2", (3,), "uint16"),
        (".webp", (4,), "uint8"),
        (".bmp", (3,), "uint8"),
    ],
)
def test_pictures_keep_their_names_depth_and_channels(tmp_path, suffix, channels, dtype):
    frames, names = noise((3, 10, 12, *channels), dtype), [f"f{i}{suffix}" for i in (1, 2, 10)]
    (tmp_path / "in").mkdir()
    for name, frame in zip(names, frames, strict=True):
        if suffix == ".tif":
            tifffile.imwrite(tmp_path / "in" / name, frame)
        else:
            imagecodecs.imwrite(tmp_path / "in" / name, frame)
    frames = np.stack([imagecodecs.imread(tmp_path / "in" / name) for name in names])
    align_files(Roller(), tmp_path / "in", tmp_path / "out")
    written = np.stack([imagecodecs.imread(tmp_path / "out" / name) for name in names])
    np.testing.assert_array_equal(written, rolled(frames), strict=True)


def test_a_mixed_folder_is_upright_at_the_references_size(tmp_path):
    (source := tmp_path / "in").mkdir()
    scene = Image.fromarray(noise((3, 4, 3))).resize((48, 32), Image.Resampling.BICUBIC)
    exif = Image.Exif()
    exif.update({274: 6, 272: "Camera"})
    scene.transpose(Image.Transpose.ROTATE_90).save(source / "0.jpg", exif=exif, quality=98)
    scene.quantize(16).save(source / "1.png", transparency=0)
    scene.convert("1").crop((0, 0, 40, 30)).save(source / "2.pbm")
    scene.quantize(16).save(source / "3.gif")
    deep = noise((30, 40, 3), ">u2")
    (source / "4.ppm").write_bytes(b"P6 40 30 65535\n" + deep.tobytes())
    Image.fromarray(deep[..., 0].astype("uint16")).save(source / "5.pgm")
    align_files(Roller(), source, tmp_path / "out", reference=2)
    for index, name in enumerate(["0.jpg", "1.png", "2.pbm", "3.gif", "4.ppm", "5.pgm"]):
        expected = np.roll(data.read_image(source / name)[:30, :40], -2 * abs(index - 2), axis=1)
        assert abs(data.read_image(tmp_path / "out" / name) - expected).mean() < (index == 0) + 0.5
    assert (tmp_path / "out/4.ppm").read_bytes().endswith(np.roll(deep, -4, axis=1).tobytes())
    with (
        Image.open(tmp_path / "out/0.jpg") as photograph,
        Image.open(tmp_path / "out/2.pbm") as bits,
    ):
        assert ImageOps.exif_transpose(photograph).size == (40, 30)
        assert (photograph.getexif()[272], bits.mode) == ("Camera", "1")


LUT = np.arange(256, dtype="uint16") * np.array([[257], [0], [100]], "uint16")
SCALED = {"resolution": (2.5, 4), "metadata": {"axes": "TZCYX", "unit": "um", "finterval": 0.5}}
COMPOSITE = {"axes": "TCYX", "mode": "composite", "LUTs": [(LUT >> 8).astype("uint8")] * 2}
OME = {"axes": "TCYX", "PhysicalSizeX": 0.3, "Channel": {"Name": ["DAPI", "GFP"]}}


@pytest.mark.parametrize("most_bytes", [stored_tiff.MOST_BYTES, 100])
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((5, 10, 12), "int16", {"metadata": {"axes": "TYX", "note": "kept"}}),
        ((5, 10, 12), "float64", {"metadata": None, "compression": "lzw", "byteorder": ">"}),
        ((5, 10, 12), "bool", {}),
        ((5, 10, 12, 4), "uint16", {"photometric": "rgb", "extrasamples": ["unassalpha"]}),
        ((5, 3, 10, 12), "uint8", {"photometric": "rgb", "compression": "zlib"}),
        ((5, 10, 12, 3), "uint8", {"metadata": {"axes": "TYXC"}}),
        ((5, 2, 2, 10, 12), "uint16", {"imagej": True, **SCALED}),
        ((5, 10, 12), "uint8", {"imagej": True, "colormap": LUT, "metadata": {"axes": "ZYX"}}),
        ((5, 10, 12), "uint8", {"imagej": True, "metadata": {"Labels": [*"abcde"], "axes": "TYX"}}),
        ((5, 10, 12), "uint16", {"imagej": True, "colormap": LUT, "metadata": {"axes": "TYX"}}),
        ((5, 10, 12, 3), "uint8", {"imagej": True, "metadata": {"axes": "TYXS"}}),
        ((5, 2, 10, 12), "float32", {"imagej": True, "metadata": COMPOSITE}),
        ((5, 2, 10, 12), "uint16", {"ome": True, "metadata": OME}),
    ],
)
@pytest.mark.filterwarnings("ignore:Of the axes")
def test_a_stack_keeps_its_layout(tmp_path, monkeypatch, shape, dtype, options, most_bytes):
    monkeypatch.setattr(stored_tiff, "MOST_BYTES", most_bytes)
    frames = noise(shape, dtype)
    planar = {"planarconfig": "separate"} if shape[1] == 3 else {}
    tifffile.imwrite(tmp_path / "in.tif", frames, **options, **planar)
    align_files(Roller(), tmp_path / "in.tif", tmp_path / "out.tif")

    def facts(file):
        page, axes = file.pages[0], file.series[0].axes
        meaning = page.photometric, page.extrasamples, page.resolution, np.sum(page.colormap)
        return axes, *meaning, file.imagej_metadata, file.is_ome

    with (
        tifffile.TiffFile(tmp_path / "in.tif") as old,
        tifffile.TiffFile(tmp_path / "out.tif") as new,
    ):
        np.testing.assert_array_equal(
            new.asarray(), rolled(frames, shape.index(12) - 1), strict=True
        )
        np.testing.assert_equal(facts(new), facts(old))
        assert (old.shaped_metadata or [{}])[0].items() <= (new.shaped_metadata or [{}])[0].items()
        assert new.is_bigtiff == (most_bytes == 100 and not old.is_imagej)
        assert (len(new.pages) == 1) == (most_bytes == 100 and old.is_imagej)
        if old.is_ome:
            assert all(word in new.ome_metadata for word in ('SizeX="0.3"', "DAPI", "GFP"))


@pytest.mark.parametrize("kind", ["turned", "palette", "time last", "appended"])
def test_an_unusual_stack_shows_the_same(tmp_path, kind):
    frames, source = noise((5, 12, 14)), tmp_path / "in.tif"
    if kind == "appended":
        for frame in frames:
            tifffile.imwrite(source, frame, append=True)
    else:
        options = {
            "turned": {"extratags": [(274, "H", 1, 6, False)]},
            "palette": {"colormap": LUT},
            "time last": {"metadata": {"axes": "YXT"}},
        }
        tifffile.imwrite(source, frames, **options[kind])
    align_files(Roller(), source, tmp_path / "out.tif")
    old, new = ([one.x for one in data.read_pairs(p)] for p in (source, tmp_path / "out.tif"))
    np.testing.assert_array_equal(new, rolled(old))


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


def test_memory_does_not_grow_with_the_frames(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", shape=(100, 512, 512), dtype="uint8")
    tracemalloc.start()
    align_files(Roller(), tmp_path / "in.tif", tmp_path / "out.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 512 * 512


@pytest.fixture
def aligner(tmp_path, monkeypatch):
    """The stand-in as the command's model, in a folder with sources and other people's files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(align, "load_model", lambda name: roller if "align" in name else object())
    frames = noise((4, 10, 12)) * np.uint8([1, 1, 0, 1])[:, None, None]
    save_folder(tmp_path / "in", frames)
    save_folder(tmp_path / "others", noise((5, 8, 8)))
    (save_folder(tmp_path / "broken", frames) / "3.png").write_bytes(b"\x89PNG")
    (tmp_path / "link").symlink_to("in")
    (tmp_path / "labels.csv").write_text("frame,label\n")
    tifffile.imwrite(tmp_path / "in.tif", frames, photometric="minisblack")
    Image.fromarray(np.eye(10, 12, dtype="uint8")).save(tmp_path / "mask.png")
    return (roller := Roller())


def test_the_command_writes_the_table_and_counts_the_failures(aligner, tmp_path, capsys):
    options = "--reference -1 --transform rigid --mask mask.png"
    line = ["align", "in", "-o", "out.v1", *options.split()]
    assert run(line) == 0
    out, err = capsys.readouterr()
    assert "1 of 4 frames could not be aligned, and are left unmoved: 2" in out
    assert "4/4" in err
    np.testing.assert_array_equal(aligner.reference, data.read_image("in/3.png"))
    np.testing.assert_array_equal(aligner.mask, np.eye(10, 12, dtype=bool), strict=True)
    assert aligner.transform == "rigid"
    rows = list(csv.DictReader((tmp_path / "out.v1.csv").read_text().splitlines()))
    assert [(row["name"], row["aligned"]) for row in rows[1:3]] == [("1.png", "1"), ("2.png", "0")]
    numbers = [float(rows[0][key]) for key in ("frame", "confidence", "error", "m02", "m20")]
    assert numbers == [0, 0.75, 0.25, 6, 1e-7]
    assert (run(line), run([*line, "--force"])) == (1, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in -o in", "would replace in, an input"),
        ("in -o link", "would replace in, an input"),
        ("in -o .", "would replace in, an input"),
        ("in.tif -o in.tif", "would replace in.tif"),
        ("in -o broken --mask broken/0.png", "would replace broken/0.png"),
        ("in -o others", "would delete 4.png"),
        ("in.tif -o labels.tif", "labels.csv, which holds something else"),
        ("in -o out.mp4", "of a folder is a folder"),
        ("in.tif -o out", "must end in one of .tif"),
        ("in -o none/out", "no folder none"),
        ("mask.png -o out.png", "a folder of pictures, a TIFF stack or a video"),
        ("in -o out --reference 4", "are 0 to 3"),
        ("in -o out --reference -5", "are 0 to 3"),
        ("in -o out --mask others/0.png", "the reference's size, 12×10"),
        ("in -o out --mask in/2.png", "white where pixels count"),
        ("in -o out --model image-shift", "must be an aligner"),
        ("broken -o in", "damaged"),
    ],
)
def test_a_mistake_changes_nothing_even_with_force(aligner, tmp_path, capsys, line, message):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = contents()
    assert run(["align", *line.split(), "--force"]) == 1
    assert message in capsys.readouterr().err
    assert contents() == before


@pytest.mark.filterwarnings("ignore:Of the axes")
def test_the_zoos_aligner_follows_a_hyperstack_out_of_its_reference(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    real = zoo.load("image-alignment")
    for command in (align, estimate):
        monkeypatch.setattr(command, "load_model", lambda name: real)
    scene = ndimage.gaussian_filter(rng.normal(2000, 900, (96, 256)), 1.5).astype("uint16")
    frames = np.stack([scene[:, left : left + 96] for left in range(0, 160, 32)])
    gains = np.uint16([[0, 1], [2, 3], [1, 1]])[..., None, None]  # The first plane is blank.
    stack = frames[:, None, None] * gains
    tifffile.imwrite("in.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    assert run(["align", "in.tif", "-o", "out.tif", "--reference", "3", "--transform=shift"]) == 0
    assert "0 of 5 frames could not" in capsys.readouterr().out
    table = np.genfromtxt("out.csv", delimiter=",", names=True)
    np.testing.assert_allclose(table["m02"], [96, 64, 32, 0, -32], atol=0.05)
    written = tifffile.imread("out.tif")
    np.testing.assert_allclose(written[2, ..., 2:-2, 2:60], stack[3, ..., 2:-2, 2:60], rtol=0.01)

    in_memory = real.align("in.tif", 3, "shift")
    np.testing.assert_array_equal(np.moveaxis(in_memory["frames"], 3, 1).ravel(), written.ravel())
    from_arrays = real.align(stack.mean(axis=(1, 2)), 3, "shift")
    np.testing.assert_allclose(in_memory["matrix"], from_arrays["matrix"], atol=1e-3)

    Image.fromarray(frames[0]).save("x.png")
    Image.fromarray(frames[0, 10:, 20:]).save("y.png")
    assert run(["estimate", "image-alignment", "x.png", "y.png", "--json"]) == 0
    matrix = json.loads(capsys.readouterr().out)["matrix"]
    np.testing.assert_allclose(matrix, [[1, 0, -20], [0, 1, -10], [0, 0, 1]], atol=0.05)
    assert run(["estimate", "image-alignment", "x.png", "y.png", "--csv"]) == 0
    assert "matrix_9,confidence,error" in capsys.readouterr().out
