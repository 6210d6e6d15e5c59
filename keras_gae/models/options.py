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
        partner_push: The weight of telling the partner's code from its rivals'. Those are the
            crossed pairs, one partner's x with the other's y; or, in a batch of images and warps,
            whose partners show unrelated things, the other groups.
        partner_match: The weight of finding y among the batch's images, by the factors of x under
            the partner's gates.
        vary_partners: The share of groups whose images are mirrored, inverted and shifted at
            random, all of a group alike: a number, or a `Ramp`. Images that come with warps are
            varied enough, and stay as they are.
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
    partner_push: float = 0.0
    partner_match: float = 0.0
    vary_partners: float | Ramp = 0.0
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
        for name in ("partner_pull", "partner_push", "partner_match"):
            if not (weight := getattr(self, name)) >= 0:
                raise ValueError(f"`{name}` must not be negative. Received: {name}={weight}")
        masking = as_ramp(self.masking)
        if not (0 <= masking.initial < 1 and 0 <= masking.final < 1):
            raise ValueError(f"`masking` must lie in [0, 1). Received: masking={self.masking}")
        varied = as_ramp(self.vary_partners)
        if not (0 <= varied.initial <= 1 and 0 <= varied.final <= 1):
            raise ValueError(f"`vary_partners` must lie in [0, 1]. Received: {self.vary_partners}")
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"`{name}` must be one of {choices}. Received: {name}={value!r}")

    def split(self, keywords: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
        """These options with the `keywords` that name one, and the other keywords."""
        chosen = {name: value for name, value in keywords.items() if name in vars(self)}
        others = {name: value for name, value in keywords.items() if name not in chosen}
        return dataclasses.replace(self, **chosen), others
