"""`keras-gae flow`. A stand-in gives fields that are known exactly."""

import struct

import numpy as np
import pytest
from PIL import Image

from keras_gae import data, motion
from keras_gae.cli import flow
from keras_gae_launcher.__main__ import run


class Brightness:
    """To the right by y's brightness less x's, and a quarter of a pixel up at one point."""

    def estimate(self, x, y):
        field = np.stack([y - x, 0 * x], axis=-1)
        field[:, 1, 2, 1] = -0.25
        return {"value": field}


@pytest.fixture
def frames(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(motion, "MotionEstimator", Brightness)
    monkeypatch.setattr(flow, "load_model", {"image-motion": Brightness(), "other": None}.get)
    (tmp_path / "in").mkdir()
    for index, level in enumerate([0, 1, 5]):
        Image.new("L", (20, 10), level).save(tmp_path / f"in/{index:06}.png")


def read_flo(path):
    content = path.read_bytes()
    tag, width, height = struct.unpack_from("<fii", content)
    assert tag == 202021.25
    return np.reshape(struct.unpack(f"<{2 * width * height}f", content[12:]), (height, width, 2))


def corner(path):
    return data.read_image(path)[0, 0].tolist()


def test_a_sequence_shares_the_scale_of_its_fastest_pair(frames, tmp_path, capsys):
    assert run(["flow", "in", "-o", "out"]) == 0
    assert "a movement of 4 pixels" in capsys.readouterr().out
    assert len(list((tmp_path / "out").iterdir())) == 4
    field = read_flo(tmp_path / "out/000001.flo")
    assert (field.shape, field[1, 2].tolist()) == ((10, 20, 2), [4, -0.25])
    assert [corner(f"out/00000{i}.png") for i in (0, 1)] == [[255, 191, 191], [255, 0, 0]]
    assert run(["flow", "in", "-o", "out"]) == 1
    assert run(["flow", "in", "-o", "out", "--force", "--scale", "16"]) == 0
    assert corner("out/000001.png") == [255, 191, 191]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in -o in", "would replace in"),
        ("in/000000.png in/000001.png -o in/000001.flo", "would replace in/000001.png"),
        ("in -o in/000001.flo", "would replace in/000001.png"),
        ("stack.npy -o in", "would delete 00000"),
        ("in -o out.flo", "several pairs must be a folder"),
        ("in -o out.mp4", "a folder or a .flo file"),
        ("in/000000.png -o out.flo", "needs two images"),
        ("in -o out --model other", "must measure flow"),
    ],
)
def test_a_mistake_changes_nothing_even_with_force(frames, tmp_path, capsys, line, message):
    np.save("stack.npy", np.zeros((3, 8, 8)))
    before = sorted(tmp_path.rglob("*"))
    assert run(["flow", *line.split(), "--force"]) == 1
    assert message in capsys.readouterr().err
    assert sorted(tmp_path.rglob("*")) == before


def test_two_pictures_with_the_zoos_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene = data.load("dots", size=96, count=1)[0]
    Image.fromarray(scene[8:72, 8:88]).save("x.png")
    Image.fromarray(scene[7:71, 11:91]).save("y.png")
    assert run(["flow", "x.png", "y.png", "-o", "out.flo"]) == 0
    field = read_flo(tmp_path / "out.flo")
    np.testing.assert_allclose(np.median(field, axis=(0, 1)), [-3, 1], atol=0.2)
    assert data.read_image("out.png").shape == (64, 80, 3)
