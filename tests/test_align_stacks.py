"""What aligning keeps of a TIFF stack."""

import tracemalloc

import numpy as np
import pytest
import tifffile
from roller import Roller, noise, rolled

from keras_gae import data
from keras_gae.data.files import stored_tiff
from keras_gae.motion.files import align_files

pytestmark = pytest.mark.usefixtures("rolling")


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


def test_memory_does_not_grow_with_the_frames(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", shape=(100, 512, 512), dtype="uint8")
    tracemalloc.start()
    align_files(Roller(), tmp_path / "in.tif", tmp_path / "out.tif")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25 * 512 * 512
