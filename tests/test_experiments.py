import json
import re
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_gae.experiments import RECIPES, dots, objects, reproduce, write_report
from keras_gae.experiments.recipes import QUICK
from keras_gae.experiments.task import Sources

DOCS = Path(__file__).parents[1] / "docs"


def test_quick_runs_write_their_files_and_are_not_repeated(tmp_path):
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
    assert keras.saving.load_model(model).options.cir.exact

    model.unlink()
    assert reproduce(names, tmp_path, quick=True).read_text("utf-8") == page
    assert not model.exists()
    with pytest.raises(ValueError, match="other settings"):
        reproduce(names, tmp_path)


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
@pytest.mark.parametrize("recipe", ["norb-tied-cir-0", "norb-extra-tied-cir-0"])
def test_the_held_out_toy_is_never_trained_on(tmp_path, monkeypatch, recipe, split, toys):
    views = np.arange(9, dtype="uint8").reshape(9, 1, 1, 1, 1, 1) * np.ones(
        (2, 18, 1, 5, 5), "uint8"
    )
    np.savez(tmp_path / "norb.npz", images=np.stack([views] * 5))
    task = objects.toys(RECIPES[recipe], Sources(norb=tmp_path / "norb.npz", split=split))
    assert set(np.concatenate([np.ravel(batch) for batch in task.batches])) == set(range(toys))

    monkeypatch.setattr(objects, "evaluate", lambda model, *pairs: pairs)
    (x, _, degrees), (known, *_) = task.measure(None)["norb"]
    assert (len(x), set(x.flat), set(degrees), known.max()) == (270, {toys}, {-20, 0, 20}, toys - 1)


@pytest.mark.skipif(not DOCS.is_dir(), reason="needs the repository's docs")
def test_the_docs_are_made_from_a_full_run_of_every_recipe(tmp_path):
    shutil.copytree(DOCS / "results", tmp_path / "results")
    write_report(tmp_path / "results", tmp_path / "results.md")
    assert (tmp_path / "results.md").read_bytes() == (DOCS / "results.md").read_bytes()
    for name, recipe in RECIPES.items():
        settings = json.loads((DOCS / "results" / f"{name}.json").read_text())["settings"]
        planned = {key: value for key, value in vars(recipe).items() if key != "build"}
        assert settings == planned | {"quick": False, "split": "test"}
