"""What `fit` needs of a model of pairs: its steps, its inputs and the place in its schedules."""

import contextlib
import inspect
import types
import warnings
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends, precision, steps
from keras_gae._internal.saving import SavedSafely, nested_layers
from keras_gae._internal.schedules import Clock
from keras_gae._internal.tensors import Tensor
from keras_gae.models import inputs, speed
from keras_gae.optimizers import CosineAdam

FED = "x", "y", "sample_weight"


class PairModel(SavedSafely):
    """Keras's own loops around a `compute_loss` that takes a `Batch`."""

    shapes: inputs.Shapes
    steps_per_execution: int

    def __init__(self, planned_until: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clock = Clock(name="clock", dtype="float32")
        self._planned_until = planned_until  # The last step that `plan_training` was told of.
        self._given = types.SimpleNamespace(metrics={})  # Where Keras does not track them again.

    def train_step(self, *args: Any) -> Any:
        *state, data = args  # JAX passes its state first.

        def objective() -> tuple[Tensor, dict[str, Tensor]]:
            loss, logs = self._loss_and_logs(data, training=True)
            logs |= self.scheduled() | {"rate": self._rate()}
            self.clock.step.assign_add(1)
            return loss, logs

        with precision.training_step(self.jit_compile):
            return steps.descend(self, objective, *state)

    def test_step(self, *args: Any) -> Any:
        *state, data = args
        return steps.measure(self, lambda: self._loss_and_logs(data, training=False), *state)

    def predict_step(self, *args: Any) -> Any:
        *state, data = args
        return super().predict_step(*state, (inputs.unpack(data, self.shapes, 2).views,))

    @property
    def _bounded(self) -> tuple[int, ...]:
        """The sides of a pair that must lie in [0, 1]."""
        return ()

    def _loss_and_logs(self, data: Any, training: bool) -> tuple[Tensor, dict[str, Tensor]]:
        batch, broken = inputs.without_broken(inputs.unpack(data, self.shapes), data, self._bounded)
        self.clock.broken_pairs.assign_add(ops.cast(broken, self.clock.step.dtype))
        loss = self.compute_loss(batch, training=training)
        mean = next(metric for metric in self.metrics if metric.name == "loss")
        mean.update_state(loss * backends.replica_count(), ops.shape(batch.weights)[0])
        return loss, self.get_metrics_result()

    def scheduled(self) -> dict[str, Tensor]:
        """The scheduled values of the next step, by their names in the logs."""
        return {}

    def begin_epoch(self) -> None:
        self.clock.broken_pairs.assign(0)

    def refuse_broken_pairs(self, source: str) -> None:
        """Raise an error for the pairs that the steps have left out."""
        if count := int(self.clock.broken_pairs.numpy()):
            bounded = self._bounded
            also = ", or values outside [0, 1], which cross-entropy cannot take" if bounded else ""
            raise ValueError(
                f"{count} pairs of {source} hold NaN or infinite values{also}. "
                "They were left out, and the model's weights are unharmed."
            )

    def _inner_optimizer(self) -> keras.Optimizer:
        return getattr(self.optimizer, "inner_optimizer", self.optimizer)

    def _rate(self) -> Tensor:
        optimizer = self._inner_optimizer()
        return ops.convert_to_tensor(getattr(optimizer, "rate", optimizer.learning_rate))

    def plan_training(self, steps: int, resume: bool = False) -> None:
        """Say how many steps are about to run, in a loop of your own or in several `fit` calls.

        What is left of the schedules is spread over them: all, for a fresh model. One that has
        finished them, in 1,000 steps or more, keeps its final values and gets a gentler rate.

        Args:
            steps: How many.
            resume: They belong to an interrupted run, which is to go on as it was planned.
        """
        self._plan(steps, resume and bool(self.clock.step.numpy()))
        self._planned_until = int(self.clock.step.numpy()) + steps

    def plan_fit(self, steps: int | None, resume: bool) -> None:
        """Plan the steps of one `fit`, unless they are part of a stated plan."""
        done = int(self.clock.step.numpy())
        if steps:
            self._plan(steps, (resume and done > 0) or done + steps <= self._planned_until)
        elif not (done or self._planned_until):
            raise ValueError(
                "The schedules are spread over the first `fit`, but the length of this input is "
                "unknown. Pass `steps_per_epoch`."
            )

    def _plan(self, steps: int, resume: bool) -> None:
        progress = self.clock.plan(steps, resume)
        if isinstance(optimizer := self._inner_optimizer(), CosineAdam):
            optimizer.plan(steps, resume, trained=progress > 0.5)

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`, with no `loss`. The optimizer and the metrics stay."""
        if kwargs.get("loss_weights") is not None:
            raise ValueError("A gated autoencoder has one loss, so it takes no `loss_weights`.")
        if kwargs.get("jit_compile", "auto") == "auto":
            kwargs["jit_compile"] = not kwargs.get("run_eagerly") and not backends.has_replicas()
        self._chooses_execution = "steps_per_execution" not in kwargs
        if optimizer is None:  # The same, started afresh: the trainable weights may have changed.
            optimizer = type(self.optimizer).from_config(self.optimizer.get_config())
        given = {name: kwargs.pop(name, None) for name in ("metrics", "weighted_metrics")}
        self._given.metrics |= {name: value for name, value in given.items() if value is not None}
        super().compile(optimizer, **self._given.metrics, **kwargs)
        if self._given.metrics:  # Keras would build them on the codes.
            blank = ops.zeros((1, *(size or 1 for size in self.shapes[1])))
            self.compute_metrics(None, blank, blank)
            self.reset_metrics()

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config() | {"optimizer_built": self.optimizer.built}
        if self._chooses_execution:
            del config["steps_per_execution"]
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        built = config.pop("optimizer_built", True)
        self.compile(**config)
        if built:
            self.optimizer.build(self.trainable_variables)

    def get_config(self) -> dict[str, Any]:
        planned = {"planned_until": self._planned_until} if self._planned_until else {}
        return super().get_config() | planned

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.fit`, on pairs: `x, y`, `[x, y]`, or any iterable of batches."""
        options = named_arguments(super().fit, x, y, *args, **kwargs)
        if isinstance(x, dict) and "group" in x and options.get("shuffle", True):
            raise ValueError(
                "Partners must share a batch, and shuffling these rows would part them. "
                "Pass `data.grouped_pairs(x, y, groups)`, with None or NaN for no partner."
            )
        count = options.get("steps_per_epoch") or inputs.batch_count(x)
        options |= zip(
            FED, self._prepare(x, y, options.get("sample_weight"), bool(count)), strict=True
        )
        if isinstance(options["x"], types.GeneratorType):
            options["steps_per_epoch"] = count
        if options.get("validation_data") is not None:
            options["validation_data"] = inputs.prepare_held_out(
                self._prepare, options["validation_data"], options.get("validation_steps")
            )
        options["callbacks"] = [Pacer(), *keras.tree.flatten(options.get("callbacks") or [])]
        with self._executing(speed.steps_per_execution(options)), warnings.catch_warnings():
            # Keras warns of its own default, `shuffle=True`, whenever the input is a stream.
            warnings.filterwarnings("ignore", "`shuffle=True` was passed")
            return super().fit(**options)

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss with no masking, no partners and no CIR."""
        options = named_arguments(super().evaluate, x, y, *args, **kwargs)
        if isinstance(options.get("callbacks"), keras.callbacks.CallbackList) and any(
            isinstance(callback, Pacer) for callback in options["callbacks"].callbacks
        ):  # `fit` validates, on what it has prepared.
            return super().evaluate(**options)
        options |= zip(FED, self._prepare(x, y, options.get("sample_weight")), strict=True)
        before = self.clock.broken_pairs.numpy()  # A callback may evaluate within an epoch.
        self.clock.broken_pairs.assign(0)
        with self._executing(1):
            result = super().evaluate(**options)
        self.refuse_broken_pairs("this input")
        self.clock.broken_pairs.assign(before)
        return result

    def _prepare(self, x: Any, y: Any, sample_weight: Any, repeat: bool = False) -> inputs.Fed:
        return inputs.prepare(self.shapes, x, y, sample_weight, repeat)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.predict`: the codes of `[x, y]`, or of batches of pairs."""
        x, y, _ = inputs.prepare(self.shapes, x)
        with self._executing(1):
            return super().predict(x if y is None else [x, y], *args, **kwargs)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.train_on_batch`. The scheduled values come only with `return_dict`."""
        options = named_arguments(super().train_on_batch, *args, **kwargs)
        logs = super().train_on_batch(**(options | {"return_dict": True}))
        if options.get("return_dict"):
            return logs
        return (
            [logs[name] for name in self.get_metrics_result()]
            if self._given.metrics
            else logs["loss"]
        )

    @contextlib.contextmanager
    def _executing(self, count: int) -> Iterator[None]:
        """Run this many steps a call, unless `compile` was told a number."""
        before = self.steps_per_execution
        if self._chooses_execution and self.jit_compile:
            self.steps_per_execution = count
        try:
            yield
        finally:
            self.steps_per_execution = before

    def make_train_function(self, force: bool = False) -> None:
        # TensorFlow traces a step twice if it has to make the optimizer's variables there.
        alone = backends.on_tensorflow() and self.distribute_strategy.num_replicas_in_sync == 1
        if alone and not self.optimizer.built and all(one.built for one in nested_layers(self)):
            with self.distribute_strategy.scope():
                self.optimizer.build(self.trainable_variables)
        steps.make_function(self, "train_function", super().make_train_function, force)

    def make_test_function(self, force: bool = False) -> None:
        steps.make_function(self, "test_function", super().make_test_function, force)

    def make_predict_function(self, force: bool = False) -> None:
        steps.make_function(self, "predict_function", super().make_predict_function, force)


class Pacer(keras.callbacks.Callback):
    """Plans the schedules at the first epoch, by when `BackupAndRestore` has done its part."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._planned = False
        if self.params["verbose"]:
            print(f"Training on the {backends.device_name()}")

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.model.begin_epoch()
        if not self._planned:
            self._planned, count = True, self.params["steps"]
            self.model.plan_fit(count and count * (self.params["epochs"] - epoch), epoch > 0)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        validated = " or of `validation_data`" if "val_loss" in (logs or {}) else ""
        self.model.refuse_broken_pairs(f"epoch {epoch + 1}{validated}")


def named_arguments(method: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call, all by name."""
    arguments = inspect.signature(method).bind(*args, **kwargs).arguments
    extra = arguments.pop("kwargs", {})
    return arguments | extra
