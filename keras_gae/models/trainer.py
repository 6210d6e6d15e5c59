"""`compile`, `fit`, `evaluate` and `predict` for a model of pairs that trains on schedules."""

import collections
import contextlib
import functools
import inspect
import math
import types
import warnings
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_gae._internal import backends
from keras_gae._internal.images import Shape, per_row, pixel_axes
from keras_gae._internal.tensors import Tensor
from keras_gae.models import feeding
from keras_gae.models.clock import Clock, Pacer
from keras_gae.models.grouping import steps_per_execution
from keras_gae.optimizers import CosineAdam


class PairTrainer(keras.Model):
    """Keras's own loops, with every input form brought to one and the schedules kept in step."""

    image_shape: Shape
    steps_per_execution: int

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.clock = Clock(name="clock")

    def _scheduled(self) -> dict[str, Tensor]:
        """The scheduled values of this step, by their names in the logs."""
        raise NotImplementedError

    def _begin_epoch(self) -> None:
        raise NotImplementedError

    def compile(self, optimizer: Any = None, **kwargs: Any) -> None:
        """As `keras.Model.compile`. The loss is the model's own; XLA is on unless turned off."""
        for name in ("loss", "loss_weights", "metrics", "weighted_metrics"):
            if kwargs.get(name) is not None:
                raise ValueError(
                    f"A gated autoencoder computes its own loss and has no targets, so it takes "
                    f"no `{name}`. Received: {name}={kwargs[name]!r}"
                )
        if kwargs.get("jit_compile", "auto") == "auto":
            kwargs["jit_compile"] = not kwargs.get("run_eagerly") and backends.replica_count() == 1
        self._may_group = "steps_per_execution" not in kwargs
        if optimizer is None:  # The same, started afresh: the trainable weights may have changed.
            optimizer = type(self.optimizer).from_config(self.optimizer.get_config())
        super().compile(optimizer, **kwargs)

    def get_compile_config(self) -> dict[str, Any]:
        config = super().get_compile_config() | {"optimizer_built": self.optimizer.built}
        if self._may_group:
            del config["steps_per_execution"]
        return config

    def compile_from_config(self, config: dict[str, Any]) -> None:
        config = keras.saving.deserialize_keras_object(config)
        built = config.pop("optimizer_built", True)
        self.compile(**config)
        if built:
            self.optimizer.build(self.trainable_variables)

    def plan_training(self, steps: int, resume: bool = False) -> None:
        """Say how many steps are about to run. `fit` does this; a loop of your own should too.

        What is left of the schedules is spread over them: all, for a fresh model. One that has
        finished keeps its final values, and gets a gentler learning rate.

        Args:
            steps: How many.
            resume: They belong to an interrupted run, which is to go on as it was planned.
        """
        progress = self.clock.plan(steps, resume)
        if isinstance(self.optimizer, CosineAdam):
            self.optimizer.plan(steps, resume, later=progress > 0.5)

    def _make_function(self, *args: Any, **kwargs: Any) -> Any:
        """A step for each layout of a batch: tracing one again, TensorFlow would blur the two."""
        make = functools.partial(super()._make_function, *args, **kwargs)
        if not backends.on_tensorflow():
            return make()
        steps: dict[Any, Any] = collections.defaultdict(make)
        return lambda data: steps[feeding.layout(getattr(data, "element_spec", ()))](data)

    def _purge_model_variables(self, *args: Any, **kwargs: Any) -> None:
        """On JAX, Keras empties the variables before a step. A refused batch would lose them."""

    def train_step(self, *args: Any) -> Any:
        *state, batch = args  # JAX passes its state first.
        views, weights = feeding.unpack(batch, self.image_shape)
        finite = ops.ones((ops.shape(views[0])[0],))
        if any(keras.backend.is_float_dtype(z.dtype) for z in feeding.pixels_of(batch)):
            # NaN in a stream would spoil the weights. Such pairs sit out, and the epoch fails.
            finite = math.prod(map(_is_finite, views))
            views = [_zero_unless(finite, view) for view in views]
        if weights is not None:
            finite = finite * _is_finite(weights[:, None])
        weights = finite if weights is None else _zero_unless(finite, weights)

        def advance() -> dict[str, Tensor]:
            logs = self._scheduled()
            self.clock.step.assign_add(1)
            self.clock.broken_pairs.assign_add(ops.cast(ops.sum(1 - finite), "int32"))
            return logs

        result = super().train_step(*state, (views, None, weights))
        return backends.after_train_step(self, result, advance)

    def test_step(self, *args: Any) -> Any:
        views, weights = feeding.unpack(args[-1], self.image_shape)
        return super().test_step(*args[:-1], (views, None, weights))

    def predict_step(self, *args: Any) -> Any:
        views, _ = feeding.unpack(feeding.first_pair(args[-1]), self.image_shape)
        return super().predict_step(*args[:-1], (views,))

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.fit`, on pairs: `x, y`, `[x, y]`, or any iterable of batches."""
        options = _named(super().fit, x, y, *args, **kwargs)
        steps = options.get("steps_per_epoch") or feeding.batch_count(x)
        fed = feeding.prepare(self.image_shape, x, y, options.get("sample_weight"), bool(steps))
        options["x"], options["y"], options["sample_weight"] = fed
        if isinstance(options["x"], types.GeneratorType):
            options["steps_per_epoch"] = steps
        if options.get("validation_data") is not None:
            options["validation_data"] = feeding.prepare_held_out(
                self.image_shape, options["validation_data"], options.get("validation_steps")
            )
        callbacks = options.get("callbacks") or []
        options["callbacks"] = [Pacer(), *keras.tree.flatten(callbacks)]
        grouping = self._may_group and self.jit_compile
        group = steps_per_execution(options) if grouping else self.steps_per_execution
        with _no_shuffle_warning(), self._steps_per_execution(group):
            return super().fit(**options)

    @contextlib.contextmanager
    def _steps_per_execution(self, steps: int) -> Iterator[None]:
        chosen, self.steps_per_execution = self.steps_per_execution, steps
        try:
            yield
        finally:
            self.steps_per_execution = chosen

    def evaluate(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.evaluate`: the loss with no masking and no CIR."""
        options = _named(super().evaluate, x, y, *args, **kwargs)
        if not options.get("_use_cached_eval_dataset"):  # `fit` has prepared its own.
            fed = feeding.prepare(self.image_shape, x, y, options.get("sample_weight"))
            options["x"], options["y"], options["sample_weight"] = fed
        return super().evaluate(**options)

    def predict(self, x: Any, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.predict`: the codes of `[x, y]`, or of batches of pairs."""
        x, y, _ = feeding.prepare(self.image_shape, x)
        # A callback may call this inside a `fit` that has grouped its steps.
        with self._steps_per_execution(1 if self._may_group else self.steps_per_execution):
            return super().predict(x if y is None else [x, y], *args, **kwargs)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As `keras.Model.train_on_batch`. The scheduled values come only with `return_dict`."""
        options = _named(super().train_on_batch, *args, **kwargs)
        logs = super().train_on_batch(**(options | {"return_dict": True}))
        return logs if options.get("return_dict") else logs["loss"]


def _is_finite(rows: Tensor) -> Tensor:
    total = ops.sum(ops.cast(rows, "float32") * 0.5**20, pixel_axes(rows))
    return ops.cast(ops.isfinite(total), "float32")


def _zero_unless(keep: Tensor, rows: Tensor) -> Tensor:
    return ops.where(per_row(keep, rows) > 0, ops.cast(rows, "float32"), 0.0)


def _named(method: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call, all by name."""
    arguments = inspect.signature(method).bind(*args, **kwargs).arguments
    extra = arguments.pop("kwargs", {})
    return arguments | extra


@contextlib.contextmanager
def _no_shuffle_warning() -> Iterator[None]:
    """Keras warns of its own default, `shuffle=True`, whenever the input is a stream."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`shuffle=True` was passed")
        yield
