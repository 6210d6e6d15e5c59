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
from reference import as_complex, as_real
from scipy.optimize import approx_fprime
from scipy.special import expit

from keras_gae import CIR, GatedAutoencoder, TiedGatedAutoencoder
from keras_gae.experiments import RECIPES, dots, objects, reproduce, write_report
from keras_gae.experiments.fingerprint import fingerprint
from keras_gae.experiments.recipes import QUICK
from keras_gae.experiments.running import fingerprint_of
from keras_gae.experiments.task import Sources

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
    with pytest.raises(ValueError, match=r"other settings.*'epochs': 2, 'quick': True"):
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
    task = objects.toys(
        dataclasses.replace(RECIPES[recipe], split=split), Sources(norb=tmp_path / "norb.npz")
    )
    assert set(np.concatenate([np.ravel(batch) for batch in task.batches])) == set(range(toys))

    monkeypatch.setattr(objects, "_scores", lambda model, *pairs: {"pairs": pairs})
    (x, _, degrees), (known, *_) = task.measure(None)["norb"]["pairs"]
    assert (len(x), set(x.flat), set(degrees), known.max()) == (270, {toys}, {-20, 0, 20}, toys - 1)


def test_a_file_of_digits_gives_up_the_end_of_its_training_set_to_validate(tmp_path):
    np.savez(tmp_path / "mnist.npz", train=np.arange(12), test=[20])
    for split, wanted in {"validation": [range(10), [10, 11]], "test": [range(12), [20]]}.items():
        found = objects._digit_images(Sources(mnist=tmp_path / "mnist.npz"), split)
        assert list(map(list, found)) == list(map(list, wanted))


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


def dots_loss(weights, x, y, mask):
    """Droniou & Sigaud's Eq. 6–9, or Memisevic's untied model, on pixels in rows."""
    u, up, down, bias = (weights[n] for n in ("filters_u", "kernel_0", "reverse_0", "bias_0"))
    if (v := weights.get("filters_v")) is None:
        fx, fy = as_complex(x @ u), as_complex(y @ u)
        gates = as_complex(np.logaddexp(0, as_real(fy * fx.conj()) @ up + bias) @ down)
        return np.mean((as_real(gates * fx) @ u.T + weights["bias_u"] - y) ** 2 @ mask)
    gates = expit((x @ u * (y @ v)) @ up + bias) @ down
    forward = (gates * (x @ u)) @ v.T + weights["bias_v"] - y
    backward = (gates * (y @ v)) @ u.T + weights["bias_u"] - x
    return np.mean((forward**2 + backward**2) / 2 @ mask)


@pytest.mark.parametrize("make", [TiedGatedAutoencoder.droniou_sigaud, GatedAutoencoder.classical])
def test_training_on_dots_follows_numpy_step_by_step(make, float32):
    start = keras.initializers.RandomNormal(stddev=0.3)
    model = make((5,), 4, 2, masking=0.0, filter_initializer=start)
    x, y = np.random.default_rng(0).normal(size=(2, 8, 5))
    mask = np.exp(-((np.arange(-2, 3) / (5 / 3)) ** 2) / 2)
    for bank in model.factor.kernels:
        bank.assign(bank.constraint(bank))
    first = {w.name: w.numpy().astype("float64") for w in model.trainable_weights}
    assert np.all(abs(np.log(first["reverse_0"]) + 2.5) <= 0.5)

    weights, velocity = dict(first), dict.fromkeys(first, 0.0)

    def slope(name):
        def loss(flat):
            changed = {name: flat.reshape(first[name].shape)}
            return dots_loss(weights | changed, x, y, mask / mask.mean())

        return approx_fprime(weights[name].ravel(), loss).reshape(first[name].shape)

    for _ in range(20):
        model.train_on_batch(x, y)
        for name, gradient in {name: slope(name) for name in weights}.items():
            is_bank = name.startswith("filters")
            velocity[name] = 0.9 * velocity[name] - (0.005 if is_bank else 0.0005) * gradient
            old, new = weights[name], weights[name] + velocity[name]
            if is_bank:
                spread = 0.95 * old.std(axis=0).mean() + 0.05 * new.std(axis=0).mean()
                new = (new - new.mean(axis=0)) * spread / new.std(axis=0)
            weights[name] = new
    for weight in model.trainable_weights:
        moved, expected = (z - first[weight.name] for z in (weight.numpy(), weights[weight.name]))
        assert np.linalg.norm(moved - expected) < 0.02 * np.linalg.norm(expected), weight.name


def test_sixty_epochs_on_dots_have_the_summed_rate_of_the_papers_500():
    paper = 0.005 / np.maximum(1, np.arange(500) // 10)

    def rates(name):
        optimizer = RECIPES[name].build(dots.SHAPE).optimizer
        for epoch in range(RECIPES[name].epochs):
            optimizer.iterations.assign(1000 * epoch + 500)
            yield float(optimizer.rate)

    assert list(rates("dots-full-cga-100-100")) == pytest.approx(paper)
    short = list(rates("dots-mixed-cga-100-100"))
    assert (max(short), sum(short)) == pytest.approx((paper.max(), paper.sum()), rel=0.01)


@pytest.mark.skipif(not DOCS.is_dir(), reason="needs the repository's docs")
def test_the_docs_are_made_from_a_full_run_of_todays_recipes(tmp_path):
    shutil.copytree(DOCS / "results", tmp_path / "results")
    write_report(tmp_path / "results", tmp_path / "results.md")
    assert (tmp_path / "results.md").read_bytes() == (DOCS / "results.md").read_bytes()
    fingerprints = {}  # Seeds share theirs, and building a model is slow.
    for name, recipe in RECIPES.items():
        result = json.loads((DOCS / "results" / f"{name}.json").read_text())
        planned = {key: value for key, value in vars(recipe).items() if key != "build"}
        assert result["settings"] == planned | {"quick": False}
        if (group := re.sub(r"(cir|plain)-\d$", r"\1", name)) not in fingerprints:
            fingerprints[group] = fingerprint_of(recipe)
        assert result["fingerprint"] == fingerprints[group], name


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
