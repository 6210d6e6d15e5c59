import os
import pickle
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import keras_gae
from keras_gae import data, transforms, zoo
from keras_gae._internal import backends, serving
from keras_gae._internal.endpoints import autoencoder_of

needs_tensorflow = pytest.mark.skipif(not backends.on_tensorflow(), reason="export needs it")
FORMATS = {"tf_saved_model": "", "litert": ".tflite", "onnx": ".onnx"}
SAVED = Path(__file__).parent / "saved"
LIVELY = {"filter_initializer": "lecun_normal"}  # The default's untrained outputs are all but flat.
# Exporting takes long. By default, two of the zoo's estimators go to a SavedModel and the aligner
# to ONNX. Its other formats are left to the tutorial on export, which converts `image-shift`.
CONVERTED = zoo.names() if os.environ.get("KERAS_GAE_TEST_ALL_EXPORTS") else []
EXPORTED = CONVERTED or [
    "mnist-rotation",
    "norb-turntable",
]


def run_exports(jobs, folder):
    """Run `{key: (path, endpoint, inputs)}` in one process that cannot import Keras."""
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    script = Path(__file__).with_name("run_exports.py")
    subprocess.run([sys.executable, script, folder / "jobs", folder / "results"], check=True)
    return pickle.loads((folder / "results").read_bytes())


def pictures(shape, count=5):
    """Three batches of uint8 images, of which the second is the first, slightly moved."""
    height, width, channels = (*shape, 1)[:3]
    size = (height or 53, width or 70)
    source = data.load("textures", size=size, count=count * (channels or 3))
    source = np.moveaxis(source.reshape(count, -1, *size), 1, -1)
    x, y, _ = data.labelled_pairs(source, transforms.Rotation(1, 4))
    return x.astype("uint8"), y.astype("uint8"), source[::-1].copy()


def cases(model, count=5):
    """`{endpoint: (inputs, what Python gives)}`."""
    autoencoder, estimates = autoencoder_of(model), {}
    if hasattr(model, "estimate"):
        x, y, _ = pictures(model.image_shape, count)
        estimates["estimate"] = {"x": x, "y": y}, model.estimate(x, y)
    if not hasattr(autoencoder, "encode"):
        return estimates
    a, b, c = pictures(autoencoder.image_shape, count)
    code = autoencoder.encode(a, b)
    return estimates | {
        "encode": ({"x": a, "y": b}, {"code": code}),
        "transform": ({"x": c, "code": code}, {"image": autoencoder.transform(c, code)}),
        "analogy": ({"a": a, "b": b, "c": c}, {"image": autoencoder.analogy(a, b, c)}),
    }


def assert_same(served, expected):
    assert isinstance(served, dict), served
    assert served.keys() == expected.keys()
    for name, values in expected.items():
        assert (served[name].dtype, served[name].shape) == (values.dtype, values.shape)
        # A model that does not normalise has codes in the thousands, and float32 has seven digits.
        tolerance = 1 if values.dtype == "uint8" else max(2e-3, 1e-5 * np.abs(values).max())
        share = 0.01 if name == "error" else 0  # It is an exponential, and only an expectation.
        np.testing.assert_allclose(served[name].astype("float64"), values, share, tolerance)


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = keras_gae.TiedGatedAutoencoder((12, 10), factors=16, mappings=4, **LIVELY)
    model.optimizer.build(model.trainable_variables)
    return model


@pytest.fixture(scope="module")
def served(model, tmp_path_factory):
    """What each export answers and what it should, by (model, format, endpoint)."""
    folder = tmp_path_factory.mktemp("exports")
    jobs, expected = {}, {}

    def add(key, path, endpoint, inputs, outputs):
        jobs[key], expected[key] = (str(path), endpoint, inputs), outputs

    models = {"tied": model, "colour": keras_gae.GatedAutoencoder((6, 8, 3), 16, 4, **LIVELY)}
    models["median"] = keras.saving.load_model(SAVED / "median-estimator-3.keras")
    formats = dict.fromkeys([*models, *CONVERTED], FORMATS)
    models["flow"] = keras.saving.load_model(SAVED / "motion-estimator-4.keras")
    formats["flow"] = ["tf_saved_model", "litert"]  # ONNX takes most of a minute.
    models["aligner"], formats["aligner"] = zoo.load("image-alignment"), ["onnx"]
    if CONVERTED:
        models["calibrated"] = keras.saving.load_model(SAVED / "calibrated-flow-4.keras")
        formats["calibrated"] = FORMATS
    for name, one in (models | {name: zoo.load(name) for name in EXPORTED}).items():
        wanted = cases(one)
        default = next(iter(wanted))
        for format in formats.get(name, ["tf_saved_model"]):
            path = folder / f"{name}{FORMATS[format]}"
            one.export(path, format=format, verbose=False)
            for endpoint in [default] if format == "onnx" else wanted:
                add((name, format, endpoint), path, endpoint, *wanted[endpoint])
        if (folder / name).exists():
            key = name, "tf_saved_model", "default"
            add(key, folder / name, "serving_default", *wanted[default])

    a, b, c = pictures(model.image_shape)
    tied, analogy = folder / "tied", {"image": model.analogy(a[:1], b[:1], c)}
    add("serve", tied, "serve", {"x": a, "y": b}, model.encode(a, b))
    add("one for all", tied, "analogy", {"a": a[:1], "b": b[:1], "c": c}, analogy)
    add("blank", tied, "encode", {"x": a * 0, "y": b}, {"code": model.encode(a * 0, b)})
    add("colour", tied, "encode", {"x": a.repeat(3, -1), "y": b.repeat(3, -1)}, None)
    add("sideways", tied, "encode", {"x": a.swapaxes(1, 2), "y": b.swapaxes(1, 2)}, None)

    many = np.resize(c, (20_001, *c.shape[1:]))  # Three parts, of which the last is shorter.
    in_parts = {"image": model.analogy(a[:1], b[:1], many)}
    add("in parts", tied, "analogy", {"a": a[:1], "b": b[:1], "c": many}, in_parts)
    add("uneven", tied, "encode", {"x": many, "y": many[:-2]}, None)

    model.export(folder / "analogy.onnx", "onnx", False, endpoint="analogy")
    add("chosen", folder / "analogy.onnx", "", {"a": a[:1], "b": b[:1], "c": c}, analogy)

    spec = keras.InputSpec("float32", (None, 12, 10))
    model.export(folder / "floats", verbose=False, input_signature=[[spec, spec]])
    floats = dict(zip("abc", (z[..., 0] / np.float32(255) for z in (a, b, c)), strict=True))
    add("floats", folder / "floats", "analogy", floats, {"image": model.analogy(**floats)})

    vectors = keras_gae.TiedGatedAutoencoder((9,), factors=8, mappings=2, **LIVELY)
    vectors.export(folder / "vectors", verbose=False)
    x, y = np.random.default_rng(0).normal(size=(2, 5, 9)).astype("float32")
    add("vectors", folder / "vectors", "encode", {"x": x, "y": y}, {"code": vectors.encode(x, y)})

    mixed = keras_gae.GatedAutoencoder((12, 10), 8, 2, y_shape=(9,), encoder="conv", **LIVELY)
    mixed.export(folder / "kinds", verbose=False)
    drawn = {"image": mixed.analogy(a, y, c)}
    add("two kinds", folder / "kinds", "analogy", {"a": a, "b": y, "c": c}, drawn)
    return {key: (result, expected[key]) for key, result in run_exports(jobs, folder).items()}


@needs_tensorflow
@pytest.mark.parametrize("format", FORMATS)
def test_every_endpoint_matches_python_without_keras(served, format, subtests):
    keys = [key for key in served if key[1] == format]
    assert keys
    for key in keys:
        with subtests.test(key=key):
            assert_same(*served[key])


@needs_tensorflow
@pytest.mark.parametrize(
    "case", ["one for all", "in parts", "blank", "chosen", "floats", "vectors", "two kinds"]
)
def test_other_inputs_match_python(served, case):
    assert_same(*served[case])


@needs_tensorflow
def test_serve_is_the_models_own_call(served):
    np.testing.assert_allclose(*served["serve"], atol=1e-5)


@needs_tensorflow
@pytest.mark.parametrize("case", ["colour", "sideways"])
def test_a_served_model_refuses_another_shape(served, case):
    assert "not compatible with expected shape [?,12,10,1]" in served[case][0]


@needs_tensorflow
def test_a_served_model_refuses_inputs_of_different_lengths(served):
    assert "needs n rows, or one for all" in served["uneven"][0]


@needs_tensorflow
@pytest.mark.slow
def test_saved_model_cli_runs_the_export(model, tmp_path):
    x, y, _ = pictures(model.image_shape)
    np.savez(tmp_path / "pair.npz", x=x, y=y)
    model.export(tmp_path / "model", verbose=False)
    command = (
        "run --dir model --tag_set serve --signature_def serving_default "
        "--inputs x=pair.npz[x];y=pair.npz[y] --outdir out"
    )
    program = Path(sys.executable).with_name("saved_model_cli")
    subprocess.run([program, *command.split()], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out/code.npy"), model.encode(x, y), atol=1e-5)


@needs_tensorflow
def test_an_export_holds_the_weights_and_no_training_state(model, tmp_path, capsys):
    import tensorflow as tf

    model.export(tmp_path / "model")
    assert "encode, transform, analogy, serve" in capsys.readouterr().out
    stored = tf.train.list_variables(str(tmp_path / "model/variables/variables"))
    shapes = [tuple(shape) for name, shape in stored if "OBJECT_GRAPH" not in name]
    assert sorted(shapes) == sorted(tuple(v.shape) for v in model.trainable_variables)


@needs_tensorflow
def test_an_export_replaces_the_last_one_only_once_it_is_whole(model, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def fail(trackable, path, **kwargs):
        Path(path).mkdir()
        Path(path, "saved_model.pb").write_text("half")
        raise OSError("disk full")

    keras_gae.GatedAutoencoder((4, 4), 4, 2).export(tmp_path, verbose=False)
    before = contents()
    with monkeypatch.context() as patch:
        patch.setattr("tensorflow.saved_model.save", fail)
        with pytest.raises(OSError, match="disk full"):
            model.export(tmp_path)
    assert contents() == before
    model.export(tmp_path, verbose=False)
    assert contents().keys() == before.keys()
    assert contents() != before


@needs_tensorflow
@given(
    ours=st.sets(st.sampled_from(["saved_model.pb", "variables/variables.index"])),
    theirs=st.sampled_from(["a.txt", ".git/HEAD", "assets/logo.png", "variables/a.csv", "1/a.pb"]),
)
def test_a_folder_with_anything_else_in_it_is_left_alone(model, tmp_path_factory, ours, theirs):
    folder = tmp_path_factory.mktemp("work")
    for name in [*ours, theirs]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(name)
    assert not serving.is_saved_model(folder)
    with pytest.raises(FileExistsError, match="not an export"):
        model.export(folder)
    assert (folder / theirs).read_text() == theirs


@needs_tensorflow
def test_a_file_is_not_taken_for_a_folder(model, tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(FileExistsError, match="not an export"):
        model.export(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "mine"


@needs_tensorflow
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m", {"format": "torch"}, "`format` must be one of"),
        ("m.keras", {"format": "onnx"}, "writes a .onnx file"),
        ("m.onnx", {}, "writes a folder"),
        ("m.onnx", {"format": "onnx", "endpoint": "estimate"}, "`endpoint` must be one of"),
        ("m.tflite", {"format": "litert", "optimisations": []}, "no such option"),
        ("m", {"input_signature": [keras.InputSpec("uint8", (None, 12, 10))]}, "two specs"),
    ],
)
def test_mistakes_are_named_and_write_nothing(model, tmp_path, name, options, message):
    with pytest.raises(ValueError, match=message):
        model.export(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.core
def test_export_on_another_backend_says_what_to_do(model, tmp_path, monkeypatch):
    monkeypatch.setattr(backends, "on_tensorflow", lambda: False)
    with pytest.raises(ValueError, match="KERAS_BACKEND=tensorflow"):
        model.export(tmp_path / "model")
