"""The keyword arguments that every gated autoencoder takes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from keras_gae._internal.schedules import Ramp, as_ramp
from keras_gae.layers.cir import CIR

CHOICES = {"directions": ("alternate", "both", "forward"), "pixel_reduction": ("mean", "sum")}


@dataclasses.dataclass(frozen=True)
class Options:
    """Keyword arguments of every autoencoder. Each model's `recipe` holds its defaults.

    Args:
        cir: A `CIR` layer, of which the model takes a copy; or `None` to train without it.
        partner_pull: This times the squared distance between partners' codes joins the loss.
        masking: The share of input pixels set to zero in training: a number, or a `Ramp`.
        rescale_masked: Scale the other pixels up to make good the loss, as dropout does.
        directions: `"both"` is the symmetric loss: y from x, and x from y. `"alternate"` trains on
            one of the two for each pair, which costs less and is the same in expectation.
            `"forward"` is y from x only.
        loss_mask: A weight for each pixel's squared error, in the shape of an image.
        pixel_reduction: Whether the loss is the `"mean"` or the `"sum"` over the pixels.
        normalize: Bring each image to zero mean and unit variance first.
        activation: The code's activation: any of Keras's, or `"sphere"` for codes of length one.
        hidden_units: Widths of hidden layers between the factors and the code.
        tie_mapping: Use the same mapping weights up and down.
        use_bias: Give the mapping and the reconstruction biases.
        filter_initializer: Keras initializer of the filter banks.
        filter_regularizer: Keras regularizer of each bank, such as `regularizers.FilterPenalty`.
        filter_constraint: Keras constraint on each bank, such as `MaxNorm`.
        mapping_initializer: Keras initializer of the mapping weights.
        mapping_regularizer: Keras regularizer of the mapping weights.
        mapping_constraint: Keras constraint on the mapping weights.
        code_regularizer: Keras regularizer of each pair's code. `L1` makes codes sparse.
        factor_regularizer: The same for the products of its factors.
    """

    cir: CIR | None = dataclasses.field(default_factory=CIR)
    partner_pull: float = 0.1
    masking: float | Ramp = 0.0
    rescale_masked: bool = True
    directions: str = "alternate"
    loss_mask: Any = None
    pixel_reduction: str = "mean"
    normalize: bool = True
    activation: Any = "sigmoid"
    hidden_units: Sequence[int] = ()
    tie_mapping: bool = True
    use_bias: bool = False
    filter_initializer: Any = "lecun_normal"
    filter_regularizer: Any = None
    filter_constraint: Any = None
    mapping_initializer: Any = "lecun_normal"
    mapping_regularizer: Any = None
    mapping_constraint: Any = None
    code_regularizer: Any = None
    factor_regularizer: Any = None

    def __post_init__(self) -> None:
        if not isinstance(self.cir, CIR | None):
            raise TypeError(f"`cir` must be a `keras_gae.CIR` or None. Received: cir={self.cir!r}")
        if not self.partner_pull >= 0:
            raise ValueError(f"`partner_pull` must not be negative. Received: {self.partner_pull}")
        masking = as_ramp(self.masking)
        if not (0 <= masking.initial < 1 and 0 <= masking.final < 1):
            raise ValueError(f"`masking` must lie in [0, 1). Received: masking={self.masking}")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"`{name}` must be one of {choices}. Received: {name}={value!r}")

    def split(self, keywords: dict[str, Any]) -> tuple["Options", dict[str, Any]]:
        """These options with the `keywords` that name one, and the other keywords."""
        chosen = {name: value for name, value in keywords.items() if name in vars(self)}
        others = {name: value for name, value in keywords.items() if name not in chosen}
        return dataclasses.replace(self, **chosen), others
