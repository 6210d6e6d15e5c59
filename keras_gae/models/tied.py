from collections.abc import Sequence
from typing import Any, Self

import keras

from keras_gae.checks import check_even
from keras_gae.layers import ComplexCross
from keras_gae.layers.complex_cross import conjugate
from keras_gae.models import papers
from keras_gae.models.base import GatedModel
from keras_gae.models.options import Options
from keras_gae.optimizers import CosineAdam
from keras_gae.schedules import Ramp
from keras_gae.tensors import Tensor


@keras.saving.register_keras_serializable(package="keras_gae")
class TiedGatedAutoencoder(GatedModel):
    """A gated autoencoder with one bank of complex filters. The model to try first.

    `f = Uᵀy · conj(Uᵀx)` says by how much each filter's response turned, `m = σ(W₁f + b)` is the
    code, and `ỹ = U(W₂ᵀm · Uᵀx) + b` turns the responses again.

    Args:
        image_shape: `(height, width)`, `(height, width, channels)`, or `(length,)` for vectors.
        factors: Real filters, an even number: two make a complex one.
        mappings: Length of the code.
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
        damping: float | None = 0.3,
        **options: Any,
    ) -> None:
        check_even(factors)
        super().__init__(image_shape, factors, mappings, products=factors, **options)
        self.cross = ComplexCross(damping, dtype=self.dtype, name="cross")
        self.compile(CosineAdam(0.006, shrink=0.1, beta_2=0.99, global_clipnorm=1.0))

    @classmethod
    def droniou_sigaud(
        cls, image_shape: Sequence[int], factors: int = 400, mappings: int = 40, **options: Any
    ) -> Self:
        """The paper's model and training, as published. `options` override its settings."""
        published = papers.droniou_sigaud(image_shape)
        published |= {"damping": None, "activation": "softplus"}
        model = cls(image_shape, factors, mappings, **(published | options))
        model.compile(papers.droniou_sigaud_optimizer())
        return model

    def _relate(self, fx: Tensor, fy: Tensor) -> Tensor:
        return self.cross([fx, fy])

    def _gate(self, factors: Tensor, gates: Tensor, inverse: bool) -> Tensor:
        return self.cross([factors, conjugate(gates) if inverse else gates], reverse=True)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"damping": self.cross.damping}
