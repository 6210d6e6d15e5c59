"""The papers' settings. Where a paper names a measure but gives no figure, the figure is ours."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_gae._internal.checks import check_positive
from keras_gae._internal.schedules import Ramp
from keras_gae.layers.cir import CIR
from keras_gae.optimizers import StaircaseSGD
from keras_gae.regularizers import CommonNorm, FilterPenalty


def lattner_grachten(image_shape: Sequence[int]) -> dict[str, Any]:
    """Their section 4.2. The swaps and the directions are drawn, which gives Eq. 10 on average."""
    return {
        "cir": CIR(weight=Ramp(0.0, 1.0), k=Ramp(1, 10), pool_size=2000),
        "masking": 0.5,
        "directions": "alternate",
        "pixel_reduction": "sum",
        # W serves both ways, which drives a bounded code to its limits. There a sigmoid is flat.
        "activation": "softsign",
        "hidden_units": (),
        "tie_mapping": True,
        "use_bias": False,
        "filter_initializer": keras.initializers.RandomNormal(stddev=0.01),
        "filter_regularizer": FilterPenalty(norm=0.1, mean=10.0, l2=1e-3),
        "filter_constraint": keras.constraints.MaxNorm(2.0),
        "mapping_initializer": "lecun_normal",
        "mapping_regularizer": keras.regularizers.L2(1e-3),
        "code_regularizer": keras.regularizers.L1(math.prod(image_shape) / 500),  # As the error.
        "factor_regularizer": keras.regularizers.L1(0.05),
    }


def lattner_grachten_optimizer(steps: int | None = None, peak: float = 0.3) -> keras.Optimizer:
    """SGD with clipped gradients. Only a rate that will decay can afford to be high."""
    rate: Any = peak / 10
    if steps is not None:
        check_positive(steps=steps)
        warm_up = steps // 30
        rate = keras.optimizers.schedules.CosineDecay(
            0.0, steps - warm_up, alpha=0.001, warmup_target=peak, warmup_steps=warm_up
        )
    return keras.optimizers.SGD(rate, momentum=0.9, nesterov=True, clipnorm=1.0)


def droniou_sigaud(image_shape: Sequence[int]) -> dict[str, Any]:
    """Their table 1 and section 4.1, with the defaults of Memisevic's code, which they keep."""
    return {
        "cir": None,
        "masking": 0.3,
        "rescale_masked": False,
        "directions": "forward",
        "loss_mask": None if None in image_shape else gaussian(image_shape[:2]),
        "pixel_reduction": "sum",
        "normalize": False,
        "hidden_units": (),
        "tie_mapping": False,
        "use_bias": True,
        "filter_initializer": keras.initializers.RandomNormal(stddev=0.01),
        "filter_constraint": CommonNorm(),
        "mapping_initializer": keras.initializers.RandomUniform(-0.01, 0.01),
    }


def classical(image_shape: Sequence[int]) -> dict[str, Any]:
    """Their baseline, which is that code itself. Its loss is the mean of the two directions."""
    changes = {"pool": False, "activation": "sigmoid", "directions": "both"}
    return droniou_sigaud(image_shape) | changes | {"loss_mask": gaussian(image_shape[:2]) / 2}


def start_gates(mapping: Any) -> None:
    """As in that code, the weights from the code to the gates start between e⁻³ and e⁻²."""
    for gates in mapping.reverse_kernels[-1:]:
        gates.assign(keras.ops.exp(keras.random.uniform(gates.shape, -3.0, -2.0)))


def droniou_sigaud_optimizer() -> keras.Optimizer:
    """A stair is ten of their epochs: 100,000 pairs in batches of 100."""
    return StaircaseSGD(0.005, momentum=0.9, stair_steps=10_000, norm_pace=0.05)


def gaussian(shape: Sequence[int]) -> np.ndarray:
    """Of a deviation of a third of the size. Its mean is 1, so that the loss keeps its scale."""
    offsets = np.meshgrid(*((np.arange(n) - (n - 1) / 2) / (n / 3) for n in shape), indexing="ij")
    weights = np.exp(-np.sum(np.square(offsets), axis=0) / 2)
    return (weights / weights.mean()).astype("float32")
