"""What aligning keeps of a folder of pictures."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from roller import Roller, noise, rolled

from keras_gae import data
from keras_gae.motion.files import align_files

pytestmark = pytest.mark.usefixtures("rolling")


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
