import functools
from collections.abc import Sequence
from typing import Any, Self

import keras

from keras_gae._internal.checks import check_even
from keras_gae._internal.schedules import Ramp
from keras_gae.layers import GatedFactor
from keras_gae.layers.cir import CIR
from keras_gae.layers.real_product import RealProduct
from keras_gae.models import papers
from keras_gae.models.autoencoder import Autoencoder, as_shape
from keras_gae.models.options import Options
from keras_gae.optimizers import CosineAdam


@keras.saving.register_keras_serializable(package="keras_gae")
class GatedAutoencoder(Autoencoder):
    """A gated autoencoder with a filter bank for each image.

    The code is `m = σ(WP(Ux · Vy))`. With it, either image gives the other:
    `x̃ = Uᵀ(PᵀWᵀm · Vy)` and `ỹ = Vᵀ(PᵀWᵀm · Ux)`.

    Args:
        image_shape: `(height, width)`, `(height, width, channels)`, or `(length,)` for vectors.
        factors: Filters in each bank; an even number, if they are pooled.
        mappings: Length of the code.
        pool: Sum neighbouring factors (P). Without it, this is the classical gated autoencoder.
        y_shape: That of y, if it is of another kind than x. Then vectors are not normalised, the
            networks are x's, and a compiled loss is y's.
        encoder: As in `TiedGatedAutoencoder`.
        decoder: The same.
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
        y_shape: Sequence[int] | None = None,
        encoder: Any = None,
        decoder: Any = None,
        **options: Any,
    ) -> None:
        if pool:
            check_even(factors)
        shape = as_shape(image_shape, "image_shape")
        recipe, others = self.recipe.split(options)
        super().__init__(
            (shape, shape if y_shape is None else as_shape(y_shape, "y_shape")),
            functools.partial(GatedFactor, factors),
            functools.partial(RealProduct, pool),
            mappings,
            recipe,
            encoder=encoder,
            decoder=decoder,
            **others,
        )
        self.pool = bool(pool)
        self.compile(CosineAdam(0.004, shrink=0.03, beta_2=0.99, global_clipnorm=1.0))

    @classmethod
    def lattner_grachten(
        cls,
        image_shape: Sequence[int],
        factors: int = 512,
        mappings: int = 128,
        steps: int | None = None,
        **options: Any,
    ) -> Self:
        """The paper's GAE + CIR and its training, by SGD. `cir=None` gives its plain GAE.

        State the `steps`, the batches of all training, to reach the paper's results: the rate then
        starts high and decays over them. Without them it stays low and level.
        """
        published = papers.lattner_grachten(as_shape(image_shape, "image_shape"))
        model = cls(image_shape, factors, mappings, **(published | options))
        model.compile(papers.lattner_grachten_optimizer(steps))
        return model

    @classmethod
    def classical(
        cls, image_shape: Sequence[int], factors: int = 400, mappings: int = 40, **options: Any
    ) -> Self:
        """Droniou & Sigaud's baseline, CGA. `activation="softplus"` gives their CGA-softplus."""
        published = papers.classical(as_shape(image_shape, "image_shape"))
        model = cls(image_shape, factors, mappings, **(published | options))
        if "mapping_initializer" not in options:
            papers.start_gates(model.mapping)
        model.compile(papers.droniou_sigaud_optimizer())
        return model

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {"pool": self.pool}
        return config if self.shapes.alike else config | {"y_shape": self.y_shape}
