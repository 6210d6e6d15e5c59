import json
import os
import subprocess
import sys
import zipfile

import keras
import numpy as np
import pytest

from keras_gae import CIR, GatedAutoencoder, Ramp, TiedGatedAutoencoder
from keras_gae._internal.atomic import replacing

pytestmark = pytest.mark.core
SHAPE = (4, 5)
X, Y = np.random.default_rng(0).integers(0, 256, (2, 8, *SHAPE), dtype="uint8")

LOAD = """
import sys, keras, numpy as np, keras_gae
x, y = np.load("pairs.npy")
for name in sys.argv[1:]:
    model = keras.saving.load_model(f"{name}.keras")
    np.savez(name, codes=model.encode(x, y), loss=model.evaluate(x, y, verbose=0))
    model.fit(x, y, verbose=0, shuffle=False)
    np.savez(f"{name}-trained", *model.factor.get_weights())
"""


@pytest.mark.slow
def test_models_load_in_a_fresh_process_and_train_on(tmp_path):
    cir = CIR(Ramp(0.1, 0.6, stairs=2), k=3, exact=True)
    models = {
        "tied": TiedGatedAutoencoder(SHAPE, 6, 2, cir=cir, loss_mask=X[0] / 255),
        "paper": GatedAutoencoder.lattner_grachten(SHAPE, 6, 2),
    }
    np.save(tmp_path / "pairs.npy", [X, Y])
    for name, model in models.items():
        model.fit(X, Y, verbose=0, shuffle=False)
        model.save(tmp_path / f"{name}.keras")
    subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", LOAD, *models], cwd=tmp_path, check=True
    )

    for name, model in models.items():
        loaded = np.load(tmp_path / f"{name}.npz")
        np.testing.assert_allclose(loaded["codes"], model.encode(X, Y), atol=1e-6)
        assert loaded["loss"] == pytest.approx(model.evaluate(X, Y, verbose=0))
        model.fit(X, Y, verbose=0, shuffle=False)
        banks = list(np.load(tmp_path / f"{name}-trained.npz").values())
        assert len(banks) == (2 if name == "paper" else 1 + model.factor.use_bias)
        for bank, expected in zip(banks, model.factor.get_weights(), strict=True):
            np.testing.assert_allclose(bank, expected, atol=1e-5)


@pytest.mark.parametrize(
    "make", [GatedAutoencoder.classical, TiedGatedAutoencoder.droniou_sigaud, GatedAutoencoder]
)
def test_every_setting_survives_saving(make, tmp_path):
    model = make(SHAPE, 6, 2)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert json.dumps(loaded.get_config()) == json.dumps(model.get_config())
    assert loaded.optimizer.get_config() == model.optimizer.get_config()
    np.testing.assert_array_equal(loaded.encode(X, Y), model.encode(X, Y))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    model, path = TiedGatedAutoencoder(SHAPE, 6, 2), tmp_path / "model.keras"
    model.save(path)
    before = path.read_bytes()

    def disk_full(*args, **kwargs):
        raise OSError("No space left on device")

    monkeypatch.setattr(zipfile.ZipFile, "open", disk_full)
    with pytest.raises(OSError, match="No space"):
        model.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_folder_is_replaced_whole(tmp_path):
    for name in ("first", "second"):
        with replacing(tmp_path / "folder") as draft:
            draft.mkdir()
            (draft / name).touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["folder", "second"]


def test_a_private_file_stays_private_and_a_pipe_stays_a_pipe(tmp_path):
    (tmp_path / "private").touch(0o600)
    with replacing(tmp_path / "private") as draft:
        draft.write_text("new")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FileExistsError, match="pipe"), replacing(tmp_path / "pipe") as draft:
        draft.touch()


def test_a_newer_format_is_refused():
    config = TiedGatedAutoencoder(SHAPE, 6, 2).get_config() | {"format_version": 99}
    with pytest.raises(ValueError, match="newer keras-gae, in format 99"):
        TiedGatedAutoencoder.from_config(config)
