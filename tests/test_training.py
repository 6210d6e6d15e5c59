"""`fit` and its companions: input forms, schedules, callbacks, resuming, and that it learns."""

import re

import keras
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist

from keras_gae import GatedAutoencoder, TiedGatedAutoencoder, data, transforms

pytestmark = pytest.mark.core
SHAPE = (5, 5)
X, Y = np.random.default_rng(0).integers(0, 256, (2, 24, *SHAPE), dtype="uint8")
WEIGHTS = np.linspace(0, 2, 24, dtype="float32")
QUIET = {"verbose": 0, "shuffle": False}


def small(seed=0, **options):
    keras.utils.set_random_seed(seed)
    return TiedGatedAutoencoder(SHAPE, 8, 3, **({"hidden_units": (4,)} | options))


def batches(*arrays):
    return [tuple(a[i : i + 8] for a in arrays) for i in range(0, 24, 8)]


class Listed(keras.utils.PyDataset):
    def __init__(self, items):
        super().__init__()
        self.items = items

    def __len__(self):
        return len(self.items)

    def __getitem__(self, index):
        return self.items[index]


class Reiterable:
    def __init__(self, items):
        self.items = items

    def __len__(self):
        return len(self.items)

    def __iter__(self):
        return iter(self.items)


def dataset(arrays):
    return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices(arrays).batch(8)


def learnt(model):
    return np.concatenate([w.numpy().ravel() for w in model.trainable_weights])


@pytest.fixture(scope="module")
def compiled_once():
    model = small()
    model.optimizer.build(model.trainable_variables)
    variables = model.variables + model.optimizer.variables
    return model, variables, [v.numpy() for v in variables]


@pytest.fixture
def fresh(compiled_once):
    """Gives one and the same model in its first state, so that its steps compile only once."""
    model, variables, values = compiled_once

    def reset():
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        model._initial_epoch = None
        return model

    return reset


# Warps that give the image itself, and the image turned by a quarter.
TURNS = np.tile(np.float32([[[1, 0, 0], [0, 1, 0]], [[0, -1, 0], [1, 0, 0]]]), (24, 1, 1, 1))
TURNED = np.rot90(X, axes=(1, 2))
FORMS = {
    "list": lambda: [X, TURNED],
    "tuple": lambda: (X, TURNED),
    "Dataset": lambda: dataset((X, TURNED)),
    "nested Dataset": lambda: dataset(((X, TURNED),)),
    "PyDataset": lambda: Listed(batches(X, TURNED)),
    "named batches": lambda: [{"x": x, "y": y} for x, y in batches(X, TURNED)],
    "list of batches": lambda: batches(X, TURNED),
    "iterable of warps": lambda: Reiterable(
        [{"image": x, "warps": w} for x, w in batches(X, TURNS)]
    ),
    "arrays of warps": lambda: {"image": X, "warps": TURNS},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_input_form_gives_the_same_result(fresh, form):
    def run(*inputs, held_out):
        model = fresh()
        size = {"batch_size": 8} if form in ("list", "tuple") or len(inputs) == 2 else {}
        size = {"batch_size": 8} if isinstance(inputs[0], dict) else size
        history = model.fit(*inputs, validation_data=held_out, epochs=2, **size, **QUIET).history
        return model, history, size

    model, expected, _ = run(X, TURNED, held_out=(X, TURNED))
    weights = learnt(model)
    model, history, size = run(FORMS[form](), held_out=FORMS[form]())
    np.testing.assert_allclose(learnt(model), weights, atol=1e-4)
    np.testing.assert_allclose(history["val_loss"], expected["val_loss"], rtol=1e-4)
    loss = model.evaluate(FORMS[form](), verbose=0, **size)
    assert loss == pytest.approx(model.reconstruction_error(X, TURNED).mean(), rel=1e-4)
    codes = model.predict(FORMS[form](), verbose=0, **size)
    np.testing.assert_allclose(codes, model.encode(X, TURNED), atol=1e-4)


def test_validation_split_holds_out_the_last_pairs(fresh):
    model = fresh()
    history = model.fit([X, Y], batch_size=8, validation_split=1 / 3, **QUIET).history
    held_out = model.reconstruction_error(X[16:], Y[16:]).mean()
    assert history["val_loss"] == pytest.approx([held_out], rel=1e-4)


def test_sample_weights_count_in_every_form(fresh):
    model = fresh()
    expected = np.mean(WEIGHTS * model.reconstruction_error(X, Y))
    options = {"sample_weight": WEIGHTS, "batch_size": 8, "verbose": 0}
    assert model.evaluate((X, Y), **options) == pytest.approx(expected, rel=1e-4)
    assert model.evaluate(batches(X, Y, WEIGHTS), verbose=0) == pytest.approx(expected, rel=1e-4)

    # A pair of weight 0 has no say, not even as a neighbour.
    model.fit((X, Y), shuffle=False, **options)
    weights = learnt(model)
    fresh().fit((X, np.concatenate([Y[5:6], Y[1:]])), shuffle=False, **options)
    np.testing.assert_allclose(learnt(model), weights, atol=1e-6)


def test_a_stream_of_unknown_length_fills_every_epoch(fresh):
    stream, model = dataset((X, Y)).filter(lambda x, y: True), fresh()
    with pytest.raises(ValueError, match="steps_per_epoch"):
        model.fit(stream, **QUIET)
    model.fit(stream, steps_per_epoch=3, epochs=3, **QUIET)
    assert model.optimizer.iterations.numpy() == 9


@pytest.mark.parametrize("done", [1, 3600])
def test_an_unfinished_schedule_ends_with_the_next_fit_and_never_runs_backwards(fresh, done):
    model = fresh()
    model.clock.step.assign(done)  # Of 4,000.
    before = float(model.scheduled()["cir_lambda"])
    weights = model.fit(X, Y, batch_size=8, epochs=4, **QUIET).history["cir_lambda"]
    assert [before, *weights] == sorted([before, *weights])
    assert weights[-1] == pytest.approx(0.9)


@pytest.mark.long
def test_unfreezing_and_saving_a_frozen_layer(tmp_path):
    model = small()
    model.factor.trainable, filters = False, model.filters
    assert np.isfinite(float(model.train_on_batch(X, Y)))
    model.save(tmp_path / "frozen.keras")
    loaded = keras.saving.load_model(tmp_path / "frozen.keras")
    assert (loaded.factor.trainable, loaded.optimizer.iterations.numpy()) == (False, 1)
    np.testing.assert_array_equal(loaded.filters, filters)
    loaded.factor.trainable = True
    loaded.compile(run_eagerly=True)
    loaded.train_on_batch(X, Y)
    assert not np.array_equal(loaded.filters, filters)


def test_a_callback_predicts_every_row_while_steps_are_grouped(fresh):
    model, x, counts = fresh(), np.tile(X, (20, 1, 1)), []

    def predict(*_):
        counts.append(len(model.predict([x[..., None], x], batch_size=8, verbose=0)))

    predict()
    model.fit(
        x,
        x,
        batch_size=8,
        callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=predict)],
        **QUIET,
    )
    assert counts == [480, 480]


def test_evaluate_reads_its_steps_inside_a_callback_as_outside(fresh):
    model, x, losses = fresh(), np.tile(X, (20, 1, 1)), []

    def score(*_):
        losses.append(model.evaluate(x, x[::-1], batch_size=8, steps=2, verbose=0))

    watch = keras.callbacks.LambdaCallback(on_epoch_end=score)
    model.fit(x, x, batch_size=8, callbacks=[watch], **QUIET)
    assert losses == pytest.approx([model.reconstruction_error(x, x[::-1])[:16].mean()], rel=1e-4)


def test_a_batch_that_is_refused_loses_no_weight(fresh):
    model = fresh()
    weights = learnt(model)
    for run in (model.fit, model.evaluate, model.predict):
        with pytest.raises(ValueError, match="must be a batch of shape"):
            run([(X, Y[:, :2])], verbose=0)
        np.testing.assert_array_equal(learnt(model), weights)


def test_fit_says_which_device_trains(fresh, capsys):
    fresh().fit(X, Y, batch_size=8, shuffle=False)
    assert re.match("Training on the [CGT]PU", capsys.readouterr().out)


def test_a_long_dataset_may_hide_its_shapes(fresh):
    tf = pytest.importorskip("tensorflow")
    pairs = (
        dataset((X, Y))
        .repeat(20)
        .map(lambda x, y: tf.numpy_function(lambda *z: z, [x, y], (tf.uint8,) * 2))
    )
    assert np.isfinite(fresh().fit(pairs.map(lambda x, y: (x, y)), **QUIET).history["loss"][0])


def test_the_validation_loss_depends_on_no_schedule(fresh):
    model = fresh()
    losses = set()
    for step in (0, 2000, 5000):
        model.clock.step.assign(step)
        losses.add(model.evaluate(X, Y, batch_size=8, verbose=0))
    assert len(losses) == 1


def test_another_optimizer_keeps_its_rate_and_the_rest_stays():
    model = small(filter_constraint=keras.constraints.MaxNorm(1e-3))
    model.compile(optimizer=keras.optimizers.SGD(1.0, global_clipnorm=1e-2))
    before = model.mapping.get_weights()
    history = model.fit(X, Y, batch_size=24, **QUIET).history
    moved = [np.sum((a - b) ** 2) for a, b in zip(before, model.mapping.get_weights(), strict=True)]
    assert 0 < np.sqrt(sum(moved)) <= 1e-2
    assert np.linalg.norm(model.factor.get_weights()[0], axis=0).max() <= 1.001e-3
    assert model.jit_compile
    assert "cir_lambda" in history


@pytest.mark.long
def test_standard_callbacks(fresh, tmp_path):
    model = fresh()
    rate = float(model.optimizer.learning_rate.numpy())
    callbacks = [
        keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=1, min_delta=9),
        keras.callbacks.EarlyStopping(patience=2, min_delta=9, restore_best_weights=True),
        keras.callbacks.ModelCheckpoint(tmp_path / "in" / "best.keras", save_best_only=True),
        keras.callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    options = {"batch_size": 8, "epochs": 9, "validation_data": (X, Y), **QUIET}
    history = model.fit(X, Y, callbacks=callbacks, **options).history
    assert history["learning_rate"] == pytest.approx([rate, rate, rate / 2])
    best = keras.saving.load_model(tmp_path / "in" / "best.keras")
    assert best.reconstruction_error(X, Y).mean() == pytest.approx(min(history["val_loss"]), 1e-4)
    assert "cir_lambda" in (tmp_path / "log.csv").read_text()


class Crash(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt


def test_a_resumed_run_ends_where_an_unbroken_one_does(fresh, tmp_path):
    options = {"batch_size": 8, "epochs": 4, **QUIET}
    model = fresh()
    model.fit(X, Y, **options)
    unbroken = learnt(model)

    backup = keras.callbacks.BackupAndRestore(tmp_path / "backup")
    with pytest.raises(KeyboardInterrupt):
        fresh().fit(X, Y, callbacks=[backup, Crash()], **options)
    model.save(tmp_path / "half.keras")

    loaded = keras.saving.load_model(tmp_path / "half.keras")
    loaded.fit(X, Y, initial_epoch=2, **options)
    np.testing.assert_array_equal(learnt(loaded), unbroken)
    restarted = small(seed=1)
    restarted.fit(X, Y, callbacks=[backup], **options)
    np.testing.assert_array_equal(learnt(restarted), unbroken)


@pytest.mark.long
def test_the_same_seed_gives_the_same_weights():
    def run(seed):
        model = small(seed)
        model.fit(X, Y, batch_size=12, epochs=2, verbose=0)
        return learnt(model)

    np.testing.assert_array_equal(run(3), run(3))
    assert not np.array_equal(learnt(small(3)), learnt(small(4)))


@pytest.mark.parametrize("model_class", [GatedAutoencoder, TiedGatedAutoencoder])
@pytest.mark.long
def test_blank_images_and_a_last_batch_of_one_give_no_nan(model_class):
    model = model_class(SHAPE, 8, 3)
    x = np.concatenate([np.zeros_like(X[:12]), X[:13]])
    history = model.fit(x, x, batch_size=12, epochs=3, **QUIET).history
    assert np.isfinite(history["loss"]).all()
    assert np.isfinite(learnt(model)).all()


def test_nan_in_a_stream_is_reported_and_spoils_nothing(fresh):
    y = Y.astype("float32")
    y[[3, 20], 0, 0] = np.nan, np.inf
    model = fresh()
    with pytest.raises(ValueError, match="3 pairs of epoch 1 hold NaN"):
        model.fit(batches(X, y, np.where(np.arange(24) == 9, np.nan, WEIGHTS)), epochs=2, **QUIET)
    assert np.isfinite(learnt(model)).all()


@pytest.mark.long
def test_a_callback_that_watches_batches_sees_each_one(fresh):
    x, seen = np.tile(X, (20, 1, 1)), []
    model = fresh()
    model.fit(x, x, batch_size=8, **QUIET)
    grouped = learnt(model)
    watcher = keras.callbacks.LambdaCallback(on_train_batch_end=lambda i, logs: seen.append(i))
    fresh().fit(x, x, batch_size=8, callbacks=[watcher], **QUIET)
    assert seen == list(range(60))
    np.testing.assert_array_equal(learnt(model), grouped)


@pytest.mark.parametrize(
    ("model_class", "batch_size"), [(TiedGatedAutoencoder, 32), (GatedAutoencoder, 250)]
)
@pytest.mark.long
def test_it_learns_analogies_that_scipy_confirms(model_class, batch_size):
    keras.utils.set_random_seed(0)
    shape = (12, 12)
    down, right = np.indices(shape) - 5.5
    window = np.exp(-((down**2 + right**2) ** 2) / 600)
    noise = np.random.default_rng(0).normal(size=(8100, *shape))
    images = (ndimage.gaussian_filter(noise, (0, 1, 1)) * window).astype("float32")
    pairs = data.transformed_pairs(images[100:], transforms.Rotation(), batch_size)
    model = model_class(shape, 96, 16)
    model.fit(pairs, epochs=batch_size // 8 + 2, verbose=0)

    a, c = images[:50], images[50:100]
    b, d = (ndimage.rotate(z, 65, axes=(1, 2), reshape=False, order=1) for z in (a, c))
    assert np.mean((model.analogy(a, b, c) - d) ** 2) < 0.2 * np.mean((c - d) ** 2)
    undone = model.transform(d, model.encode(a, b), inverse=True)
    assert np.mean((undone - c) ** 2) < 0.2 * np.mean((c - d) ** 2)


@pytest.mark.long
def test_without_normalising_faint_signals_are_learnt():
    rng = np.random.default_rng(0)
    x, moves = 1e-3 * rng.normal(size=(3000, 16)), rng.integers(-3, 4, 3000)
    y = np.take_along_axis(x, (np.arange(16) - moves[:, None]) % 16, axis=1)
    model = TiedGatedAutoencoder((16,), 32, 8, normalize=False)
    model.fit(x, y, batch_size=100, epochs=30, verbose=0)
    codes = model.encode(x[:400], y[:400])
    nearest = cdist(codes[:200], codes[200:]).argmin(axis=1)
    assert np.mean(moves[200 + nearest] == moves[:200]) > 0.95
