from collections.abc import Sequence
from typing import Any, Self

import keras
from keras import ops

from keras_gae._internal.checks import check_even
from keras_gae._internal.schedules import Ramp
from keras_gae._internal.tensors import Tensor
from keras_gae.layers import PairPool
from keras_gae.layers.cir import CIR
from keras_gae.models import papers
from keras_gae.models.base import GatedModel
from keras_gae.models.options import Options
from keras_gae.optimizers import CosineAdam


@keras.saving.register_keras_serializable(package="keras_gae")
class GatedAutoencoder(GatedModel):
    """A gated autoencoder with a filter bank for each image.

    The code is `m = σ(WP(Ux · Vy))`. With it, either image gives the other:
    `x̃ = Uᵀ(PᵀWᵀm · Vy)` and `ỹ = Vᵀ(PᵀWᵀm · Ux)`.

    Args:
        image_shape: `(height, width)`, `(height, width, channels)`, or `(length,)` for vectors.
        factors: Filters in each bank; an even number, if they are pooled.
        mappings: Length of the code.
        pool: Sum neighbouring factors (P). Without it, this is the classical gated autoencoder.
        **options: See `Options`.

    Example:
        >>> import numpy as np
        >>> x = np.random.default_rng(0).normal(size=(100, 16))
        >>> model = GatedAutoencoder((16,), factors=32, mappings=4)
        >>> history = model.fit(x, np.roll(x, 1, axis=1), batch_size=50, verbose=0)
        >>> model.analogy(x[:1], x[1:2], x).shape
        (100, 16)

    Reference: Lattner & Grachten 2017, "Improving Content-Invariance in Gated Autoencoders for 2D
    and 3D Object Rotation", Eq. 1–5.
    """

    tied = False
    recipe = Options(
        cir=CIR(weight=Ramp(0.0, 0.9, start=0.1, end=0.7)),
        masking=Ramp(0.2, 0.0, start=0.2, end=0.7),
        filter_initializer=keras.initializers.VarianceScaling(0.1),
    )

    def __init__(
        self,
        image_shape: Sequence[int],
        factors: int = 512,
        mappings: int = 64,
        *,
        pool: bool = True,
        **options: Any,
    ) -> None:
        if pool:
            check_even(factors)
        pooled = factors // (2 if pool else 1)
        super().__init__(image_shape, factors, mappings, pooled, pooled, **options)
        self.pool = PairPool(dtype=self.dtype, name="pool") if pool else None
        self.compile(CosineAdam(0.004, shrink=0.03, beta_2=0.99, global_clipnorm=1.0))

    @classmethod
    def lattner_grachten(
        cls, image_shape: Sequence[int], factors: int = 1024, mappings: int = 64, **options: Any
    ) -> Self:
        """The paper's GAE + CIR and its training, as published. `cir=None` gives its plain GAE."""
        model = cls(image_shape, factors, mappings, **(papers.lattner_grachten() | options))
        model.compile(papers.lattner_grachten_optimizer())
        return model

    @classmethod
    def classical(
        cls, image_shape: Sequence[int], factors: int = 400, mappings: int = 40, **options: Any
    ) -> Self:
        """Droniou & Sigaud's baseline, CGA. `activation="softplus"` gives their CGA-softplus."""
        published = papers.droniou_sigaud(image_shape)
        published |= {"pool": False, "activation": "sigmoid"}
        model = cls(image_shape, factors, mappings, **(published | options))
        model.compile(papers.droniou_sigaud_optimizer())
        return model

    def _relate(self, fx: Tensor, fy: Tensor) -> Tensor:
        return self.pool(fx * fy) if self.pool else fx * fy

    def _gate(self, factors: Tensor, gates: Tensor, inverse: bool) -> Tensor:
        return factors * (self.pool(gates, reverse=True) if self.pool else gates)

    def _in_halves(self, factors: Tensor) -> Tensor:
        return ops.concatenate([factors[..., 0::2], factors[..., 1::2]], axis=-1)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"pool": self.pool is not None}
