"""What the compiled step holds, and that several devices compute what one does."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from keras_gae import TiedGatedAutoencoder, data, transforms
from keras_gae._internal import backends
from keras_gae._internal.inference import Batched

# Plain descent moves each weight along its gradient, so equal weights mean equal gradients.
TWO_DEVICES = """
import contextlib, keras, numpy as np
from keras_gae import CIR, GatedAutoencoder, TiedGatedAutoencoder, transforms
from keras_gae._internal import precision

precision.bfloat16_pays = lambda: False
if keras.backend.backend() == "tensorflow":
    import tensorflow as tf
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    distribution = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
else:
    assert len(keras.distribution.list_devices()) == 2
    distribution = keras.distribution.DataParallel()

rng = np.random.default_rng(0)
warps, _ = transforms.Rotation().draw(rng, 28)
pairs = {"image": rng.integers(0, 256, (28, 5, 5), dtype="uint8"), "warps": warps}
pairs["group"] = np.arange(28) % 9  # Partners lie on different devices.
for model_class in (TiedGatedAutoencoder, GatedAutoencoder):
    results = []
    for devices in (contextlib.nullcontext(), distribution.scope()):
        with devices:
            keras.utils.set_random_seed(0)
            adds_losses = keras.layers.Dense(5, kernel_regularizer="l2", activity_regularizer="l2")
            model = model_class(
                (5, 5), 8, 3, cir=CIR(0.8, k=2, pool_size=24, pull=0.5),
                filter_initializer="lecun_normal", mapping_regularizer="l2",
                encoder=adds_losses if model_class is GatedAutoencoder else None,
            )
            model.compile(keras.optimizers.SGD(0.1))
            logs = model.fit(pairs, batch_size=14, validation_data=pairs, shuffle=False, verbose=0)
        results.append([logs.history["loss"], logs.history["val_loss"], *model.trainable_weights])
    for one, two in zip(*results):
        np.testing.assert_allclose(np.array(one), np.array(two), rtol=1e-4, atol=3e-5)

x, results = rng.normal(size=(28, 3)).astype("float32"), []
for devices in (contextlib.nullcontext(), distribution.scope()):
    with devices:
        keras.utils.set_random_seed(0)
        own = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3), CIR(0.8, 2, pull=0.5)])
        own.compile(keras.optimizers.SGD(0.1), "mse")
        logs = own.fit(x, x, batch_size=14, shuffle=False, verbose=0)
    results.append([*logs.history["loss"], *own.get_weights()[0].flat])
np.testing.assert_allclose(*results, rtol=1e-4, atol=1e-5)

if keras.backend.backend() == "tensorflow":  # To XLA, a second device is as apart as a GPU.
    with tf.device("CPU:1"):
        model = TiedGatedAutoencoder((5, 5), 8, 3)
        model.fit(pairs, batch_size=14, shuffle=False, verbose=0)
    variables = model.variables + model.optimizer.variables
    assert model.jit_compile and model.clock.step.numpy() == 2
    assert all(v.dtype != "int32" and v.value.device.endswith("CPU:1") for v in variables)
"""


@pytest.mark.core
def test_two_devices_give_the_loss_and_gradients_of_one_and_the_second_can_train_alone():
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    environment = os.environ | (flags if keras.backend.backend() == "jax" else {})
    subprocess.run([sys.executable, "-c", TWO_DEVICES], env=environment, check=True)


def test_rendering_and_the_search_lie_inside_the_compiled_step():
    import tensorflow as tf

    model = TiedGatedAutoencoder((6, 6), 8, 3)
    pairs = data.transformed_pairs(np.zeros((8, 6, 6), "uint8"), transforms.Rotation(), 4)
    crossing = {name: spec.dtype for name, spec in pairs.element_spec.items()}
    assert crossing == {"image": tf.uint8, "warps": tf.float32}

    model.optimizer.build(model.trainable_variables)
    step = tf.function(model.train_step, jit_compile=model.jit_compile)
    graph = step.get_concrete_function(pairs.element_spec).graph
    assert {"TopKV2", "GatherV2", "Floor"} <= {op.type for op in graph.get_operations()}
    assert "u8[4,6,6]" in step.experimental_get_compiler_ir(next(iter(pairs)))("hlo")


@pytest.mark.core
def test_batches_of_any_length_are_compiled_for_six_at_most():
    traced = []

    def double(rows):
        traced.append(rows.shape[0])
        return 2 * rows

    run = Batched(keras.Layer(), double)
    for count in [*range(1, 70), 300, 1025, 2500]:
        rows = np.arange(count)[:, None]
        np.testing.assert_array_equal(run(rows), 2 * rows)
    assert sorted(traced) == [1, 4, 16, 64, 256, 1024]


def test_training_leaves_the_global_policy_and_inference_in_float32():
    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        model = TiedGatedAutoencoder((8, 8), 8, 3, normalize=False, encoder="conv")
        parts = [*model.encoder.layers, *model.decoder.layers, model.factor]
        assert {layer.compute_dtype for layer in parts} == {"float32"}
        x, y = 255 * np.random.default_rng(0).normal(size=(2, 8, 8, 8))
        assert np.isfinite(model.fit(x, y, verbose=0).history["loss"][0])
        assert keras.mixed_precision.global_policy().name == "mixed_float16"
        assert model.encode(x, y).dtype == np.float32
    finally:
        keras.mixed_precision.set_global_policy("float32")


@pytest.mark.slow
def test_two_worker_processes_train_one_model():
    example = Path(__file__).parents[1] / "examples" / "two_workers.py"
    run = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    first, second = map(json.loads, run.stdout.splitlines())
    assert first["weights"] == second["weights"]
    assert first["after"] < 0.8 * first["before"]


@pytest.mark.core
def test_a_model_trains_in_the_mixed_precision_that_it_is_given():
    model = TiedGatedAutoencoder((16,), 16, 3, dtype="mixed_float16", cir=None)
    x = 1e6 * np.random.default_rng(0).normal(size=(64, 16))
    first, *_, last = model.fit(x, x, epochs=40, verbose=0).history["loss"]
    assert last < 0.7 * first
    assert isinstance(model.optimizer, keras.optimizers.LossScaleOptimizer)
    assert type(model).from_config(model.get_config()).factor.compute_dtype == "float16"


def test_other_backends_are_refused_by_name(monkeypatch):
    monkeypatch.setattr(keras.backend, "backend", lambda: "torch")
    with pytest.raises(ImportError, match=r"tensorflow or jax.*backend=torch"):
        runpy.run_path(backends.__file__)
