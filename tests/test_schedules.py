"""However a run is cut up, the ramps and the rate follow it, and the model learns."""

import keras
import numpy as np
import pytest
from test_training import QUIET, X, Y, small

from keras_gae import CIR, Ramp, TiedGatedAutoencoder, calibrate, data, transforms
from keras_gae.optimizers import CosineAdam, StaircaseSGD

pytestmark = pytest.mark.core


def cosine(steps):
    progress = (np.arange(steps) + 0.5) / steps
    return np.minimum(progress / 0.05, 1) * (1 + np.cos(np.pi * progress)) / 2


def logs(model, epochs, **options):
    """An epoch is one step."""
    return model.fit(X, Y, batch_size=24, epochs=epochs, **QUIET, **options).history


def test_schedules_span_the_first_fit_and_stay_once_the_model_is_trained():
    model = small(cir=CIR(weight=Ramp(0, 1), k=Ramp(1, 4, stairs=3)), masking=Ramp(0.5, 0.1))
    history = logs(model, 4)
    assert history["cir_lambda"] == pytest.approx([0, 1 / 3, 2 / 3, 1], abs=1e-6)
    assert history["cir_k"] == [1, 2, 3, 4]
    assert history["masking"] == pytest.approx(np.linspace(0.5, 0.1, 4))
    assert history["rate"] == pytest.approx(0.015 * cosine(4), rel=1e-4)

    assert logs(model, 17)["cir_lambda"] == pytest.approx(np.arange(4, 21) / 20)  # After a trial.

    model.clock.step.assign(1000)
    later = logs(model, 5)
    assert (set(later["cir_lambda"]), set(later["cir_k"])) == ({1}, {4})
    assert later["masking"] == pytest.approx([0.1] * 5)
    assert later["rate"] == pytest.approx(0.015 / 4 * cosine(5), rel=1e-4)


def test_in_a_loop_of_short_fits_the_ramps_wait_and_the_rate_fades_slowly():
    model = small(cir=CIR(weight=Ramp(0, 1)))
    logs(model, 2)
    unplanned = model.train_on_batch(X, Y, return_dict=True)
    assert [unplanned["cir_lambda"], unplanned["rate"]] == pytest.approx([2 / 999, 0.015], rel=1e-3)
    model.plan_training(2)
    history = logs(model, 2)
    assert history["cir_lambda"] == pytest.approx([3 / 999, 4 / 999], rel=1e-3)
    assert history["rate"] == pytest.approx(0.015 * cosine(2), rel=1e-4)
    model.clock.step.assign(3999)
    model.optimizer.iterations.assign(3999)
    assert logs(model, 2)["rate"] == pytest.approx(0.015 / 2 * cosine(2), rel=1e-4)


def test_a_stated_plan_spans_many_fits_and_a_saved_file(tmp_path):
    model = small(cir=CIR(Ramp(0, 1)))
    model.plan_training(6)
    parts = [logs(model, 1), logs(model, 2)]
    model.save(tmp_path / "half.keras")
    parts.append(logs(keras.saving.load_model(tmp_path / "half.keras"), 3))
    weights, rates = (np.hstack([part[name] for part in parts]) for name in ("cir_lambda", "rate"))
    np.testing.assert_allclose(weights, np.linspace(0, 1, 6), atol=1e-6)
    np.testing.assert_allclose(rates, 0.015 * cosine(6), rtol=1e-4)


def test_the_cosine_ends_with_the_fit_under_loss_scaling_and_accumulation():
    model = small(cir=None)
    inner = CosineAdam(0.01, gradient_accumulation_steps=2)
    model.compile(keras.optimizers.LossScaleOptimizer(inner, initial_scale=8.0))
    assert logs(model, 8)["rate"] == pytest.approx(0.01 * cosine(4).repeat(2), rel=1e-4)


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda: CosineAdam(0.01), np.full(6, 0.01)),
        (lambda: CosineAdam(0.01, steps=6), 0.01 * cosine(6)),
        (lambda: StaircaseSGD(0.01, stair_steps=2), 0.01 / np.array([1, 1, 1, 1, 2, 2])),
    ],
)
def test_the_optimizers_move_any_model_at_their_rate(make, rates):
    model, seen = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, use_bias=False)]), []
    model.compile(make(), lambda _, output: output)  # The gradient is always 1.
    for _ in range(7):
        seen.append(model.get_weights()[0].item())
        model.train_on_batch(np.ones((1, 1)), np.ones((1, 1)))
    np.testing.assert_allclose(-np.diff(seen), rates, atol=1e-6)


@pytest.mark.slow
def test_a_trial_and_then_a_loop_of_short_fits_learn_to_measure_angles():
    digits, turns = np.resize(data.load("digits"), (10_000, 16, 16)), transforms.Rotation()
    model, pairs = TiedGatedAutoencoder((16, 16), 128, 16), data.transformed_pairs(digits, turns)
    model.fit(pairs, steps_per_epoch=2, verbose=0)
    for _ in range(20):
        model.fit(pairs, verbose=0)
    estimator = calibrate(model, *data.labelled_pairs(digits[:200], turns), period=360)
    x, y, angles = data.labelled_pairs(data.load("digits", "test"), turns, seed=1)
    assert np.abs((estimator.estimate(x, y)["value"] - angles + 180) % 360 - 180).mean() < 0.5
