"""Run each tutorial, and check what its text says of its results."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import jupytext
import numpy as np
import pytest

TUTORIALS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.py"))
CLAIMS = {
    "cir_in_your_model": lambda t: (
        t.errors["with CIR"] < min(t.errors["without"], t.mismatched) / 2
    ),
    "clusters": lambda t: t.clusters.n_clusters == 6 and t.agreement >= 0.98 > t.by_pixels,
    "export_and_serve": lambda t: np.allclose(
        [t.result["value"], t.on_litert, t.on_onnx], (3, 1), atol=0.2
    ),
    "first_model": lambda t: (
        t.scores["with CIR"]["mscre"] < 1.2 * t.scores["with CIR"]["msre"]
        and t.scores["with CIR"]["dbi"] < t.scores["without"]["dbi"] / 2
    ),
    "layers_and_pipelines": lambda t: min(t.supervised, t.few_labels) > 0.95,
    "motion": lambda t: (
        np.allclose(t.field[95, 85], (5, 0), atol=0.3)
        and t.after < 0.95 * t.before
        and t.confident > 0.8
        and t.strain_error < 0.3
    ),
    "music": lambda t: t.exact > 0.99 and t.f1 > 0.98,
    "own_frames": lambda t: t.error < 1.5,
    "pretrained": lambda t: t.after < 0.7 * t.before and t.error < 1,
    "sequences": lambda t: t.errors["sequences"][-1] < min(t.errors["pairs"][-1], 0.5),
    "signals": lambda t: t.error < 0.1 and t.related > 0.7 and t.unrelated < 0.2,
    "turntable": lambda t: t.error < t.chance / 4,
}


@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_opens_as_a_notebook(path):
    title, *cells = jupytext.read(path).cells
    assert (title.cell_type, title.source[:2]) == ("markdown", "# ")
    assert {cell.cell_type for cell in cells} == {"code", "markdown"}


@pytest.mark.slow
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs_and_its_text_is_true(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = SimpleNamespace(**runpy.run_path(str(path), run_name="__main__"))
    assert any(tmp_path.iterdir())
    assert CLAIMS[path.stem](results)
