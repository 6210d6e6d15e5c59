from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from keras_gae._internal import backends, images
from keras_gae._internal.algebra import conjugate
from keras_gae._internal.checks import check_even
from keras_gae._internal.schedules import Ramp
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import ComplexCross
from keras_gae.layers.cir import CIR
from keras_gae.models import papers
from keras_gae.models.base import Batch, GatedModel
from keras_gae.models.options import Options
from keras_gae.optimizers import CosineAdam


@keras.saving.register_keras_serializable(package="keras_gae")
class TiedGatedAutoencoder(GatedModel):
    """A gated autoencoder with one bank of complex filters. The model to try first.

    `f = Uᵀy · conj(Uᵀx)` says by how much each filter's response turned, `m = σ(W₁f + b)` is the
    code, and `ỹ = U(W₂ᵀm · Uᵀx) + b` turns the responses again.

    Args:
        image_shape: `(height, width)`, `(height, width, channels)`, or `(length,)` for vectors.
        factors: Real filters, an even number: two make a complex one.
        mappings: Length of the code.
        code_factors: How many of the factors the code is read from; the others only redraw the
            image. By default a quarter, but 128 at least. These few learn the strongest patterns,
            which gives a cleaner code than all of them do.
        damping: See `layers.ComplexCross`. `None` leaves the products as they are.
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

    tied = True
    recipe = Options(
        cir=CIR(pull=0.5),
        masking=Ramp(0.2, 0.0, start=0.3, end=0.8),
        activation="sphere",
        hidden_units=(128,),
        tie_mapping=False,
        use_bias=True,
        filter_initializer=keras.initializers.VarianceScaling(0.003),
    )

    def __init__(
        self,
        image_shape: Sequence[int],
        factors: int = 512,
        mappings: int = 64,
        *,
        code_factors: int | None = None,
        damping: float | None = 0.1,
        **options: Any,
    ) -> None:
        check_even(factors)
        if code_factors is None:
            few = min(factors, max(128, factors // 8 * 2))
            code_factors = factors if options.get("tie_mapping") else few
        elif code_factors % 2 or not 0 < code_factors <= factors:
            raise ValueError(
                "`code_factors` must be an even number from 2 to `factors`. "
                f"Received: code_factors={code_factors}, factors={factors}"
            )
        super().__init__(image_shape, factors, mappings, code_factors, factors, **options)
        self.code_factors = int(code_factors)
        self.cross = ComplexCross(damping, dtype=self.dtype, name="cross")
        self.compile(CosineAdam(0.015, shrink=0.05, beta_2=0.99, global_clipnorm=1.0))

    @classmethod
    def droniou_sigaud(
        cls, image_shape: Sequence[int], factors: int = 400, mappings: int = 40, **options: Any
    ) -> Self:
        """The paper's model and training, as published. `options` override its settings."""
        published = papers.droniou_sigaud(image_shape)
        published |= {"code_factors": factors, "damping": None, "activation": "softplus"}
        model = cls(image_shape, factors, mappings, **(published | options))
        model.compile(papers.droniou_sigaud_optimizer())
        return model

    def _read(self, views: list[Tensor], training: bool = False) -> list[Tensor]:
        if self.code_factors == self.factors:
            return super()._read(views, training)
        return self.factor(views, leading=self.code_factors // 2, training=training)

    def _widen(self, view: Tensor, read: Tensor, training: bool) -> Tensor:
        return read if self.code_factors == self.factors else self.factor(view, training=training)

    def _alternate(self, gates: Tensor, batch: Batch) -> Tensor:
        """One bank serves both ways, so every other pair is turned round, and all go forward."""
        turned = (backends.row_numbers(gates) + self.clock.step) % 2 == 1

        def turn(pair: list[Tensor]) -> list[Tensor]:
            (x, y), which = pair[:2], images.per_row(turned, pair[0])
            return [ops.where(which, y, x), ops.where(which, x, y)]

        inputs, factors, targets = map(turn, batch[:3])
        batch = batch._replace(inputs=inputs, factors=factors, targets=targets)
        return 2 * self._one_way(turn([gates, conjugate(gates)])[0], batch, inverse=False)

    def _relate(self, fx: Tensor, fy: Tensor) -> Tensor:
        return self.cross([fx, fy])

    def _gate(self, factors: Tensor, gates: Tensor, inverse: bool) -> Tensor:
        return self.cross([factors, conjugate(gates) if inverse else gates], reverse=True)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        if config["format_version"] == 1:
            config = config | {"code_factors": config["factors"]}
        return super().from_config(config, custom_objects)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {
            "code_factors": self.code_factors,
            "damping": self.cross.damping,
        }
