import dataclasses
import json
import re
import shutil
from functools import partial
from itertools import product
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_gae import CIR, GatedAutoencoder, TiedGatedAutoencoder
from keras_gae.experiments import RECIPES, dots, objects, reproduce, write_report
from keras_gae.experiments.fingerprint import fingerprint
from keras_gae.experiments.recipes import QUICK
from keras_gae.experiments.running import fingerprint_of
from keras_gae.experiments.task import Sources
from keras_gae.optimizers import StaircaseSGD

DOCS = Path(__file__).parents[1] / "docs"


def test_quick_runs_write_their_files_and_are_not_repeated(tmp_path, monkeypatch):
    names = ["r20-paper-cir-0", "dots-rotations-*"]
    page = reproduce(names, tmp_path, quick=True).read_text("utf-8")
    result = json.loads((tmp_path / "r20-paper-cir-0.json").read_text())
    assert list(result["measured"]) == ["r20", "r20/10", "r1"]
    assert f"{result['measured']['r1']['msre']:#.3g}" in page
    assert "quick runs" in page
    assert "Inner products of ±θ correlate" in page
    links = re.findall(r"!\[.*?\]\((.*?)\)", page)
    assert len(links) == 3
    assert all((tmp_path / link).is_file() for link in links)
    model = tmp_path / "r20-paper-cir-0.keras"
    assert keras.saving.load_model(model).options.masking == 0.5

    model.unlink()
    assert reproduce(names, tmp_path, quick=True).read_text("utf-8") == page
    assert not model.exists()
    with pytest.raises(ValueError, match="other settings"):
        reproduce(names, tmp_path)
    recipe = RECIPES[names[0]]
    changed = dataclasses.replace(recipe, build=partial(recipe.build, masking=0.4))
    monkeypatch.setitem(RECIPES, names[0], changed)
    with pytest.raises(ValueError, match="another model"):
        reproduce(names, tmp_path, quick=True)


def test_a_fingerprint_follows_the_settings_and_nothing_else():
    def made(optimizer=None, **options):
        model = TiedGatedAutoencoder((8, 8), factors=8, mappings=2, **options)
        if optimizer:
            model.compile(optimizer)
        return fingerprint(model)

    assert made() == made(name="other")
    rates = (made(keras.optimizers.SGD(rate)) for rate in (0.1, 0.2))
    ramps = (made(cir=cir) for cir in (None, CIR(0.5, 2), CIR(0.5, 3)))
    assert len({made(), made(normalize=False), *rates, *ramps}) == 7


def test_bad_requests_are_refused_before_anything_is_written(tmp_path):
    with pytest.raises(ValueError, match="No recipe"):
        reproduce(["r1-*", "r2"], tmp_path / "out")
    with pytest.raises(FileNotFoundError, match="absent"):
        reproduce(out=tmp_path / "out", norb=tmp_path / "absent.npz")
    assert not (tmp_path / "out").exists()
    assert set(QUICK) <= set(RECIPES)


def test_dots_keep_the_covered_pixels_and_redraw_the_rest():
    rng = np.random.default_rng(0)
    x, y = dots.pairs(dots.rotations(np.array([90, 0])), 4, rng)
    np.testing.assert_allclose(y[::2], np.rot90(x[::2], axes=(1, 2)), atol=1e-5)
    np.testing.assert_allclose(y[1::2], x[1::2], atol=1e-5)

    x, y = dots.pairs([dots.shifts()[dots.SHIFTS.index((0, 3))]], 2000, rng)
    np.testing.assert_array_equal(y[..., 3:], x[..., :-3])
    assert y[..., :3].std() == pytest.approx(1, abs=0.02)
    assert abs(np.mean(y[..., :3] * x[..., -3:])) < 0.02


@pytest.mark.parametrize(("split", "toys"), [("validation", 7), ("test", 8)])
@pytest.mark.parametrize("recipe", [f"norb{kind}-tied-cir-0" for kind in ("", "-moved", "-extra")])
def test_the_held_out_toy_is_never_trained_on(tmp_path, monkeypatch, recipe, split, toys):
    views = np.arange(9, dtype="uint8").reshape(9, 1, 1, 1, 1, 1) * np.ones(
        (2, 18, 1, 5, 5), "uint8"
    )
    np.savez(tmp_path / "norb.npz", images=np.stack([views] * 5))
    task = objects.toys(RECIPES[recipe], Sources(norb=tmp_path / "norb.npz", split=split))
    assert set(np.concatenate([np.ravel(batch) for batch in task.batches])) == set(range(toys))

    monkeypatch.setattr(objects, "_scores", lambda model, *pairs: pairs)
    (x, _, degrees), (known, *_) = task.measure(None)["norb"]
    assert (len(x), set(x.flat), set(degrees), known.max()) == (270, {toys}, {-20, 0, 20}, toys - 1)


def test_moved_toys_are_whole_turntables_shifted_and_mirrored():
    turntable = np.zeros((1, 3, 8, 8), "uint8")
    turntable[0, :, 3, 2] = 1, 2, 3
    copies, frames, down, right = np.nonzero(moved := objects._moved(turntable))
    assert moved.shape == (18, 3, 8, 8)
    np.testing.assert_array_equal(moved[copies, frames, down, right], frames + 1)
    assert len(set(zip(copies, down, right, strict=True))) == 18
    assert set(zip(down, right, strict=True)) == set(product((1, 3, 5), range(1, 7)))


def test_the_error_on_dots_is_the_models_own_loss():
    model = TiedGatedAutoencoder.droniou_sigaud(dots.SHAPE, 8, 2, filter_initializer="he_normal")
    x, y = dots.pairs(dots.shifts(), 49, np.random.default_rng(0))
    loss = float(model.compute_loss((x, y), training=False))
    assert dots._error(model, x, y, 1.0) == pytest.approx(loss, rel=1e-4)


def test_the_papers_rate_is_high_only_if_it_will_decay():
    level = GatedAutoencoder.lattner_grachten((4,), 2, 1).optimizer
    assert float(level.learning_rate) == pytest.approx(0.03)
    planned = GatedAutoencoder.lattner_grachten((4,), 2, 1, steps=300).optimizer
    for step, rate in [(5, 0.15), (10, 0.3), (155, 0.15), (300, 0.0003), (900, 0.0003)]:
        planned.iterations.assign(step)
        assert float(planned.learning_rate) == pytest.approx(rate, rel=0.01)
    with pytest.raises(ValueError, match="steps"):
        GatedAutoencoder.lattner_grachten((4,), 2, 1, steps=0)


def test_the_filters_mean_norm_takes_a_share_of_each_change():
    bank = keras.Variable([[3.0, 0.0], [4.0, 1.0]], name="filters_u")
    StaircaseSGD(1.0, norm_pace=0.25).apply([-keras.ops.convert_to_tensor(bank)], [bank])
    np.testing.assert_allclose(bank.numpy(), 1.25 * np.array([[3, 0], [4, 1]]), rtol=1e-6)


@pytest.mark.skipif(not DOCS.is_dir(), reason="needs the repository's docs")
def test_the_docs_are_made_from_a_full_run_of_todays_recipes(tmp_path):
    shutil.copytree(DOCS / "results", tmp_path / "results")
    write_report(tmp_path / "results", tmp_path / "results.md")
    assert (tmp_path / "results.md").read_bytes() == (DOCS / "results.md").read_bytes()
    for name, recipe in RECIPES.items():
        result = json.loads((DOCS / "results" / f"{name}.json").read_text())
        planned = {key: value for key, value in vars(recipe).items() if key != "build"}
        assert result["settings"] == planned | {"quick": False, "split": "test"}
        assert result["fingerprint"] == fingerprint_of(recipe), name


def test_the_report_gives_the_means_and_verdicts_of_known_figures(tmp_path):
    settings = {"epochs": 1, "batch_size": 1, "quick": False}
    errors = {"paper-plain-0": 2, "paper-cir-0": 8, "tied-cir-0": 0.01, "tied-cir-1": 0.05}
    for name, error in errors.items():
        msre = 0.125 if "cir" in name else 0.5
        scores = {"msre": msre, "mscre": 1, "dbi": 1, "error": error, "flips": 0}
        result = {"settings": settings, "factors": 8, "mappings": 2, "backend": "jax"}
        result["measured"] = dict.fromkeys(["r20", "r20/10", "r1"], scores)
        (tmp_path / f"r20-{name}.json").write_text(json.dumps(result))
    write_report(tmp_path, tmp_path / "page.md")
    page = (tmp_path / "page.md").read_text("utf-8")
    assert "| `paper` | 0.500 / 0.125 | 1.00 / 1.00 | 1.00 / 1.00 | 2.00 / 8.00 |" in page
    assert re.search(r"CIR lowers the MSRE .*\| 0\.25 to 0\.25, 3 of 3.*\| Reproduced", page)
    assert re.search(r"rotation error .*\| 4\.00 to 4\.00, 0 of 3.*Not reproduced", page)
    # 8 over the paper's 0.054, 0.128 and 0.920; then the mean of two seeds.
    assert re.search(r"on MNIST .*\| 148\.15, 62\.50, 8\.70 \| \*\*Not reproduced", page)
    assert re.search(r"`tied` .*\| – / 0\.0300 \|", page)
