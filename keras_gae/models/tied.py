import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras

from keras_gae._internal.checks import check_even
from keras_gae._internal.schedules import Ramp
from keras_gae.layers import ComplexCross, GatedFactor
from keras_gae.layers.cir import CIR
from keras_gae.models import encoders, papers
from keras_gae.models.autoencoder import Autoencoder, as_shape
from keras_gae.models.options import Options
from keras_gae.optimizers import CosineAdam


@keras.saving.register_keras_serializable(package="keras_gae")
class TiedGatedAutoencoder(Autoencoder):
    """A gated autoencoder with one bank of complex filters. The model to try first.

    `f = Uᵀy · conj(Uᵀx)` says by how much each filter's response turned, `m = σ(W₁f + b)` is the
    code, and `ỹ = U(W₂ᵀm · Uᵀx) + b` turns the responses again.

    Args:
        image_shape: `(height, width)`, `(height, width, channels)`, or `(length,)` for vectors.
        factors: Real filters, an even number: two make a complex one. By default 512.
        mappings: Length of the code. By default 64.
        code_factors: How many of the factors the code is read from; the others only redraw the
            image. By default a quarter, but 128 at least. These few learn the strongest patterns,
            which gives a cleaner code than all of them do.
        damping: See `layers.ComplexCross`. `None` leaves the products as they are.
        encoder: A Keras layer or model between the normalised images and the filters; or
            `"conv"`, which builds a convolutional encoder and its decoder. Its defaults are 256
            factors, all read, a code of 8, and the options in `conv_recipe`.
        decoder: One that draws an image from a tensor in the shape of the encoder's output. By
            default it is linear.
        **options: See `Options`.

    Example:
        >>> from keras_gae import data, transforms
        >>> images = data.load("digits")
        >>> model = TiedGatedAutoencoder((16, 16), factors=64, mappings=8)
        >>> pairs = data.transformed_pairs(images, transforms.Rotation())
        >>> history = model.fit(pairs, epochs=2, verbose=0)
        >>> model.encode(images[:5], images[5:10]).shape
        (5, 8)

    Reference: Droniou & Sigaud 2013, "Gated Autoencoders with Tied Input Weights", Eq. 6–9.
    """

    recipe = Options(
        cir=CIR(pull=0.5),
        masking=Ramp(0.2, 0.0, start=0.3, end=0.8),
        activation="sphere",
        hidden_units=(128,),
        tie_mapping=False,
        use_bias=True,
        filter_initializer=keras.initializers.VarianceScaling(0.003),
        partner_push=0.3,
        partner_match=0.3,
    )
    conv_recipe = dataclasses.replace(
        recipe,
        cir=CIR(Ramp(0.0, 0.9, start=0.6, end=0.8), k=4, pull=0.2),
        masking=0.0,
        filter_initializer=keras.initializers.VarianceScaling(0.09),
        partner_push=1.0,
        vary_partners=Ramp(0.0, 1.0, start=0.2, end=0.6),  # Sooner, far turns stay confused.
    )

    def __init__(
        self,
        image_shape: Sequence[int],
        factors: int | None = None,
        mappings: int | None = None,
        *,
        code_factors: int | None = None,
        damping: float | None = 0.1,
        encoder: Any = None,
        decoder: Any = None,
        **options: Any,
    ) -> None:
        conv = encoder == encoders.CONV
        factors = (256 if conv else 512) if factors is None else factors
        mappings = (8 if conv else 64) if mappings is None else mappings
        check_even(factors)
        if code_factors is None:
            few = min(factors, max(128, factors // 8 * 2))
            code_factors = factors if conv or options.get("tie_mapping") else few
        elif code_factors % 2 or not 0 < code_factors <= factors:
            raise ValueError(
                "`code_factors` must be an even number from 2 to `factors`. "
                f"Received: code_factors={code_factors}, factors={factors}"
            )
        if "y_shape" in options:
            raise ValueError("Tied filters read x and y alike: `GatedAutoencoder` takes `y_shape`.")
        shape, bank = self._filters(image_shape, factors)
        recipe, others = (self.conv_recipe if conv else self.recipe).split(options)
        product = functools.partial(ComplexCross, damping)
        super().__init__(
            (shape, shape),
            bank,
            product,
            mappings,
            recipe,
            int(code_factors),
            encoder,
            decoder,
            **others,
        )
        rate = 0.015 if encoder is None else 0.004
        self.compile(CosineAdam(rate, shrink=0.05, beta_2=0.99, global_clipnorm=1.0))

    @classmethod
    def droniou_sigaud(
        cls, image_shape: Sequence[int], factors: int = 400, mappings: int = 40, **options: Any
    ) -> Self:
        """The paper's model and training, as published. `options` override its settings."""
        published = papers.droniou_sigaud(image_shape)
        published |= {"code_factors": factors, "damping": None, "activation": "softplus"}
        model = cls(image_shape, factors, mappings, **(published | options))
        if "mapping_initializer" not in options:
            papers.start_gates(model.mapping)
        model.compile(papers.droniou_sigaud_optimizer())
        return model

    def _filters(self, image_shape: Any, factors: int) -> tuple[Any, Callable[..., GatedFactor]]:
        """The shape of an image, and what makes the bank."""
        return as_shape(image_shape, "image_shape"), functools.partial(GatedFactor, factors, True)

    def get_config(self) -> dict[str, Any]:
        own = {"code_factors": self.code_factors, "damping": self.product.damping}
        return super().get_config() | own
