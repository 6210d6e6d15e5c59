"""`keras-gae align`."""

import csv
import json

import numpy as np
import pytest
import tifffile
from PIL import Image
from roller import Roller, noise, rng, save_folder
from scipy import ndimage

from keras_gae import data, zoo
from keras_gae.cli import align, estimate
from keras_gae_launcher.__main__ import run

pytestmark = pytest.mark.usefixtures("rolling")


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
