"""The command line. Commands run in this process, unless the process is what is tested."""

import csv
import io
import json
import os
import re
import subprocess
import sys
import time

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import keras_gae
from keras_gae import data, zoo
from keras_gae._internal import tables
from keras_gae.cli import checkpoints, demo, labels, train
from keras_gae.estimation import Estimator
from keras_gae.estimation.judge import Judge
from keras_gae.estimation.regression import Codebook, CodeReadout
from keras_gae.transforms import Scale, Shift
from keras_gae_launcher.__main__ import run

COMMAND = [sys.executable, "-m", "keras_gae_launcher"]
NOISY = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
SHAPE, STEP = (12, 12), 30


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve frames of a turning texture, and a model trained on them."""
    folder = tmp_path_factory.mktemp("cli")
    (folder / "frames").mkdir()
    texture = data.load("textures", size=96, count=1)[0]
    for index in range(12):
        frame = ndimage.rotate(texture, index * STEP, reshape=False)[24:-24, 16:-16]
        Image.fromarray(frame).save(folder / f"frames/{index}.png")
    options = ["--transform", "rotation", "--size", "12", "--epochs", "2", "--steps", "100"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(labels, "MOST", 200)
        assert run(["train", f"{folder}/frames", "-o", f"{folder}/model.keras", *options]) == 0
    return folder


@pytest.fixture
def cli(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def cli(line):
        capsys.readouterr()
        assert run(line.split()) == 0, capsys.readouterr().err
        return capsys.readouterr().out

    return cli


@pytest.fixture(scope="module")
def estimator(folder):
    return keras.saving.load_model(folder / "model.keras")


def frame(folder, index):
    return data.read_image(folder / f"frames/{index}.png", SHAPE)[None]


def test_help_imports_no_library():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "train", "--help"], capture_output=True
    )
    assert b"--transform" in result.stdout
    assert b"numpy" not in result.stderr


def test_two_images_give_the_librarys_number_and_no_noise(folder, estimator):
    files = [folder / name for name in ("model.keras", "frames/0.png", "frames/3.png")]
    result = subprocess.run(
        [*COMMAND, "estimate", *files, "--json"], capture_output=True, env=NOISY
    )
    assert (result.returncode, result.stderr) == (0, b"")
    answer = json.loads(result.stdout)
    for name, expected in estimator.estimate(frame(folder, 0), frame(folder, 3)).items():
        assert answer[name] == pytest.approx(expected[0], abs=1e-4)
    assert answer["value"] == pytest.approx(90, abs=2)


def test_a_folder_gives_a_row_for_each_step_with_the_total(cli, folder):
    assert cli("estimate model.keras frames -o steps.csv") == ""
    rows = list(csv.DictReader(io.StringIO((folder / "steps.csv").read_text())))
    assert [row["y"] for row in rows] == [f"{index}.png" for index in range(1, 12)]
    values = [float(row["value"]) for row in rows]
    np.testing.assert_allclose(values, STEP, atol=3)
    np.testing.assert_allclose([float(row["total"]) for row in rows], np.cumsum(values), rtol=1e-5)


def test_a_blank_or_unrelated_frame_leaves_the_total_alone(cli, folder):
    Image.new("RGB", (70, 50), (9, 99, 199)).save(folder / "blank.png")
    Image.fromarray(data.load("dots", size=12, count=1)[0]).save(folder / "dots.png")
    line = "estimate model.keras frames/0.png frames/1.png dots.png blank.png --json"
    step, cut, blank = json.loads(cli(line))
    assert 0 == blank["confidence"] < cut["confidence"] < 0.5
    assert cut["total"] == blank["total"] == step["value"]
    assert step["error"] < cut["error"] <= 180
    assert step["error"] < blank["error"] <= 180


def test_an_any_size_model_gets_images_at_their_own_size(cli, folder):
    x = data.load("textures", size=90, count=1)[0]
    pair = x[5:75, 5:85], x[3:73, 8:88]
    for name, image in zip("xy", pair, strict=True):
        Image.fromarray(image).save(folder / f"{name}.png")
    answer = json.loads(cli("estimate image-shift x.png y.png --json"))["value"]
    expected = zoo.load("image-shift").estimate(pair[0][None], pair[1][None])["value"][0]
    np.testing.assert_allclose(answer, expected, atol=1e-3)
    np.testing.assert_allclose(answer, [-3, 2], atol=0.3)


def test_the_motion_model_gives_the_camera_path(cli, folder):
    scene = data.load("dots", size=160, count=1)[0]
    np.save(folder / "pan.npy", [scene[20:116, 20 + 2 * i : 148 + 2 * i] for i in range(4)])
    *_, last = csv.DictReader(io.StringIO(cli("estimate image-motion pan.npy --csv")))
    totals = [float(last[f"total_{name}"]) for name in ("degrees", "scale", "right", "down")]
    np.testing.assert_allclose(totals, [0, 1, -6, 0], atol=0.3)


@pytest.mark.slow
def test_a_killed_training_resumes_and_gives_codes(cli, folder):
    line = "train frames -o codes.keras --size 12 --epochs 6 --steps 20"
    command = [*COMMAND, *line.split()]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, env=NOISY) as process:
        while not any(folder.glob("codes.keras.unfinished/*.keras")) and process.poll() is None:
            time.sleep(0.01)
        process.kill()
        messages = process.stderr.read().decode().splitlines()
    assert all(message.startswith("Training on the") for message in messages if message)
    (checkpoint,) = folder.glob("codes.keras.unfinished/*.keras")
    marked = keras.saving.load_model(checkpoint)
    assert 0 < marked.clock.step.numpy() < 120
    marked.name = "resumed"
    marked.save(checkpoint)

    cli(line)
    model = keras.saving.load_model(folder / "codes.keras")
    assert (model.name, model.clock.step.numpy()) == ("resumed", 120)
    assert not checkpoint.parent.exists()
    answer = json.loads(cli("estimate codes.keras frames/0.png frames/1.png --json"))
    code = model.encode(frame(folder, 0), frame(folder, 1))[0]
    np.testing.assert_allclose(answer["code"], code, atol=1e-5)


@pytest.fixture
def fitted(monkeypatch):
    """What each `train` would fit. It leaves an untrained model as its checkpoint."""
    calls = []

    def fit(checkpoint, shape, pairs, *settings):
        calls.append((checkpoint, next(pairs.as_numpy_iterator()), settings[-1]))
        checkpoint.parent.mkdir(exist_ok=True)
        checkpoint.touch()
        raise KeyboardInterrupt

    monkeypatch.setattr(train, "_fit", fit)
    return calls


def test_only_the_same_run_resumes_or_is_removed(tmp_path, fitted):
    frames = np.random.default_rng(0).random((300, 8, 8))
    line = ["train", f"{tmp_path}/a.npy", "-o", f"{tmp_path}/m.keras", "--size", "8"]
    for change, options in [(0, []), (0, []), (0, ["--gaps", "2"]), (1, [])]:
        frames[280, 3, 3] += change
        np.save(tmp_path / "a.npy", frames)
        assert run([*line, *options]) == 130
    first, again, *others = (checkpoint for checkpoint, *_ in fitted)
    assert first == again
    checkpoints.remove(first)
    assert sorted(first.parent.iterdir()) == sorted(others)


def test_partners_share_a_transformation(tmp_path, fitted):
    frames = np.arange(20.0)[:, None, None] + np.eye(8)
    np.save(tmp_path / "a.npy", frames)
    np.savez(tmp_path / "a.npz", x=frames[:4], y=frames[[1, 3, 3, 5]], groups=[7, 9, 7, 9])
    for options in (
        "a.npy --transform rotation --partners --encoder conv",
        "a.npy --steady",
        "a.npy --steady --gaps -1 3",
        "a.npz",
    ):
        assert run(f"train {tmp_path}/{options} -o {tmp_path}/m.keras --size 8".split()) == 130
    (_, warped, encoder), *others = fitted
    assert encoder == "conv"
    np.testing.assert_array_equal(warped["group"][::2], warped["group"][1::2])
    turns = warped["warps"][:, 1, :, :2] @ np.linalg.inv(warped["warps"][:, 0, :, :2])
    np.testing.assert_allclose(turns[::2], turns[1::2], atol=1e-5)
    for (_, batch, _), expected in zip(others, [range(-4, 5), (-1, 3), (1, 2)], strict=True):
        gaps = (batch["y"] - batch["x"])[:, 0, 1]
        assert set(gaps) == set(expected)
        np.testing.assert_array_equal(gaps == gaps[0], batch["group"] == batch["group"][0])


def test_a_run_stopped_after_its_last_epoch_trains_no_more(folder):
    model = keras_gae.TiedGatedAutoencoder(SHAPE, factors=8, mappings=2)
    model.clock.step.assign(6)
    model.save(folder / "done.keras")
    pairs = data.file_pairs(folder / "frames", SHAPE).repeat()
    resumed = train._fit(folder / "done.keras", SHAPE, pairs, epochs=2, steps=3, seed=0)
    np.testing.assert_array_equal(resumed.filters, model.filters)


def test_listed_values_calibrate(folder, estimator):
    rows = [f"frames/1.png;frames/{i}.png;{(i - 1) * STEP},0" for i in range(12)] * 3
    (folder / "pairs.csv").write_text("\n".join(["x;y;Angle", *rows, "frames/0.png;frames/1.png;"]))
    known = labels.listed(folder / "pairs.csv", SHAPE, None)
    assert (len(known.values), known.period) == (36, 360)
    assert labels.listed(folder / "pairs.csv", SHAPE, 0).period is None
    (folder / "two.csv").write_text("\n".join(["x;y;dx;yaw", *(f"{r};{len(r)}" for r in rows)]))
    assert labels.listed(folder / "two.csv", SHAPE, 180).period == (None, 180)
    calibrated, _ = labels.calibrated(estimator.autoencoder, known)
    value = calibrated.estimate(frame(folder, 1), frame(folder, 11))["value"]
    assert value == pytest.approx([-60], abs=3)


def test_scales_are_labelled_so_that_they_add_up(folder):
    frames = data.frame_dataset(folder / "frames", SHAPE)
    assert set(labels.rendered(frames, Scale(values=[0.5, 4]), 0).values) == {-1, 2}


def test_learned_shifts_are_in_the_pixels_of_any_image_even_if_regression_wins(folder, monkeypatch):
    def by_regression(model, x, y, shifts, period):
        codes = model.encode(x, y)
        parts = (kind.fit(codes, shifts, [None, None]) for kind in (CodeReadout, Codebook))
        return Estimator(model, *parts, (2,), Judge.stated(0.5, columns=2), False)

    monkeypatch.setattr(labels, "MOST", 300)
    monkeypatch.setattr(keras_gae, "calibrate", by_regression)
    model = zoo.load("image-shift").autoencoder
    frames = data.frame_dataset(folder / "frames", model.image_shape)
    estimator, _ = labels.calibrated(model, labels.rendered(frames, Shift(), 0))
    scene = data.load("textures", size=200, count=1)
    value = estimator.estimate(scene[:, 20:140, 20:180], scene[:, 25:145, 10:170])["value"]
    np.testing.assert_allclose(value, [[10, -5]], atol=0.5)


def test_analogy(cli, folder, estimator):
    cli("analogy model.keras frames/0.png frames/2.png frames/5.png")
    expected = estimator.autoencoder.analogy(*(frame(folder, index) for index in (0, 2, 5)))[0]
    np.testing.assert_allclose(Image.open(folder / "analogy.png"), expected.clip(0, 255), atol=0.51)


def test_export(cli, folder):
    import tensorflow as tf

    assert "uint8 (n, 12, 12, 1)" in cli("export model.keras served")
    x = frame(folder, 0).round().clip(0, 255).astype("uint8")[..., None]
    served = tf.saved_model.load(folder / "served")
    result = served.signatures["estimate"](x=x, y=np.rot90(x, axes=(1, 2)))
    assert result["value"].numpy() == pytest.approx([90], abs=2)
    assert run(["export", "model.keras", "served"]) == 1


def test_zoo_and_reproduce_list_what_they_have(cli):
    assert [line.split()[0] for line in cli("zoo").splitlines()] == zoo.names()
    assert cli("zoo image-rotation").startswith("# image-rotation")
    assert "r20" in cli("reproduce --list")
    assert cli("reproduce --list r20-paper-*").split() == ["r20-paper-cir-0", "r20-paper-plain-0"]


@pytest.mark.slow
def test_demo_keeps_an_earlier_picture(cli, folder, monkeypatch):
    monkeypatch.setattr(demo, "COPIES", 1)
    (folder / "analogies.png").write_text("mine")
    (row,) = (line for line in cli("demo --epochs 1").splitlines() if "degrees" in line)
    assert all(0 < float(error) < 180 for error in row.split()[-2:])
    assert (folder / "analogies.png").read_text() == "mine"
    assert Image.open(folder / "analogies-2.png").width > 500


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train frames", "--force replaces it. Received: model.keras"),
        ("train frames -o m.h5", "must end in .keras"),
        ("train frames -o none/m.keras", "no folder none"),
        ("train none -o m.keras", "No such file or folder. Received: none"),
        ("train frames/0.png -o m.keras", "needs two images"),
        ("train frames -o m.keras --period 360", "--period needs"),
        ("train blank.npy -o m.keras", "blank.*Received: blank.npy"),
        ("train blank.npy -o m.keras --transform rotation", "blank.*Received: blank.npy"),
        ("train blank.npz -o m.keras", "0 have values and no blank image"),
        ("train frames -o m.keras --partners", "needs --transform"),
        ("train frames -o m.keras --steady --gaps 1", "two gaps or more"),
        ("train blank.npz -o m.keras --steady", "list of pairs blank.npz"),
        ("estimate image-rotaton frames", "one of .*image-rotation"),
        ("estimate cut.keras frames", "cut short. Received: cut.keras"),
        ("estimate model.keras frames/0.png cut.keras -o out.csv", "damaged.*cut.keras"),
        ("estimate model.keras frames -o out.xlsx", "must end in .csv or .json"),
        ("export model.keras frames --force", "would delete files"),
        ("zoo none", "The zoo holds"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(cli, folder, capsys, line, message):
    (folder / "cut.keras").write_bytes((folder / "model.keras").read_bytes()[:9000])
    blank = np.arange(12)[:, None, None, None] + np.zeros((8, 8, 3))
    np.save(folder / "blank.npy", blank)
    np.savez(folder / "blank.npz", x=blank, y=blank, values=range(12))
    before = sorted(folder.rglob("*"))
    assert run(line.split()) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), sorted(folder.rglob("*"))) == ("", 1, before)
    assert re.match(f"keras-gae: error: .*{message}", err)


def test_tables():
    rows = [tables.flat({"x": "=1+1.png", "value": [-0.0001, 2.5]}, ())]
    files = io.StringIO(), io.StringIO()
    tables.write_csv(rows, files[0])
    tables.write_table(rows, files[1])
    assert files[0].getvalue() == "x,value_1,value_2\n'=1+1.png,-0.0001,2.5\n"
    assert files[1].getvalue().split() == ["x", "value_1", "value_2", "=1+1.png", "0.000", "2.500"]


@given(st.text('a,"\r\n\x1b ', min_size=1))
def test_any_file_name_stays_in_its_row(name):
    files = io.StringIO(), io.StringIO()
    tables.write_csv([{"x": name, "value": 1}], files[0])
    tables.write_table([{"x": name, "value": 1}], files[1])
    assert list(csv.reader(io.StringIO(files[0].getvalue(), ""))) == [["x", "value"], [name, "1"]]
    assert len(files[1].getvalue().splitlines()) == 2
