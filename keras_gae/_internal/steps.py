"""One step of training or testing, as each backend wants it written."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import keras

from keras_gae._internal.backends import on_tensorflow
from keras_gae._internal.tensors import Tensor

Objective = Callable[[], tuple[Tensor, dict[str, Tensor]]]  # Gives the loss and the logs.


class OneCall(keras.Layer):
    """Runs a function of a model's layers as one call, so that `model.losses` holds what it added.

    Keras forgets the losses of a layer whenever an outermost call reaches it.
    """

    def __init__(self, model: keras.Model) -> None:
        super().__init__(name="loss", dtype="float32")
        self.model, self.built = model, True

    def call(self, *, function: Callable[[], Tensor]) -> Tensor:
        return function()


def descend(model: keras.Model, objective: Objective, state: Any = None) -> Any:
    """Move the weights down the objective's gradient. Returns what `train_step` must."""
    optimizer, weights = model.optimizer, model.trainable_variables

    def scaled() -> tuple[Tensor, dict[str, Tensor]]:
        loss, logs = objective()
        return optimizer.scale_loss(loss), logs

    if on_tensorflow():
        import tensorflow as tf

        with tf.GradientTape() as tape:
            loss, logs = scaled()
        optimizer.apply(tape.gradient(loss, weights), weights)
        return logs
    import jax

    def stateless(trainable: list[Tensor]) -> Any:
        (loss, logs), after = _run_on(model, (trainable, *state[1:]), scaled)
        return loss, (logs, after[1], after[3])

    gradients, (logs, others, metrics) = jax.grad(stateless, has_aux=True)(state[0])
    trainable, moments = optimizer.stateless_apply(state[2], gradients, state[0])
    return logs, (trainable, others, moments, metrics)


def measure(model: keras.Model, objective: Objective, state: Any = None) -> Any:
    """Run the objective alone. Returns what `test_step` must."""
    if on_tensorflow():
        return objective()[1]
    (_, logs), state = _run_on(model, state, objective)
    return logs, state


def _run_on(model: keras.Model, state: Any, function: Callable[[], Any]) -> tuple[Any, Any]:
    """On JAX: the function's result with the variables at `state`, and the state that it leaves."""
    with keras.StatelessScope(_values(model, state), collect_losses=True) as scope:
        result = function()
    after = ([scope.get_current_value(v) for v in kind] for kind in _variables(model, state))
    return result, tuple(after)


def _variables(model: keras.Model, state: Sequence[Any]) -> list[list[keras.Variable]]:
    """Those of a JAX state: that of `predict` has two kinds, of `evaluate` three, of `fit` four."""
    kinds = [model.trainable_variables, model.non_trainable_variables]
    kinds += [model.optimizer.variables] if len(state) > 3 else []
    return [*kinds, model.metrics_variables][: len(state)]


def _values(model: keras.Model, state: Any) -> list[tuple[keras.Variable, Tensor]]:
    kinds = zip(_variables(model, state), state, strict=True)
    return [pair for kind in kinds for pair in zip(*kind, strict=True)]


def make_function(model: keras.Model, name: str, make: Callable[..., Any], force: bool) -> None:
    """Let Keras `make` the model's compiled step, the attribute `name`, and guard it.

    On TensorFlow each layout of a batch gets a step of its own: tracing one again would blur the
    two. On JAX, Keras empties the variables before a step, so a refused batch would lose them.
    """

    def new_step() -> Any:
        make(force=True)
        step = getattr(model, name)
        setattr(model, name, by_layout if on_tensorflow() else restoring)
        return step

    def by_layout(batches: Any) -> Any:
        specs = keras.tree.flatten(getattr(batches, "element_spec", ()))
        return steps[str([z.shape[1:] for z in specs if hasattr(z, "shape")])](batches)

    def restoring(state: Any, batches: Any) -> Any:
        try:
            return steps[""](state, batches)
        except Exception:
            for variable, value in _values(model, state):
                variable.assign(value)
            raise

    if force or getattr(model, name) is None:
        steps: dict[str, Any] = collections.defaultdict(new_step, {"": new_step()})
