"""Random transformations: warps that the model's device renders, and any change of your own."""

import inspect
from collections.abc import Callable
from functools import reduce
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_gae._internal.images import as_pixels
from keras_gae._internal.rendering import render_views

__all__ = ["Compose", "OneOf", "Rotation", "Scale", "Shift", "Transform"]


class Transform:
    """A distribution of transformations. For one of your own, override `apply`.

    Wherever a transform is taken, so is a function like `apply`, or a Keras layer.

    Attributes:
        identity: The value that changes nothing: a number, or one for each dimension.
        period: 360 for angles and `None` for values that are not cyclic. A combination with a
            rotation in it has a tuple, with one of these for each dimension.

    Example:
        >>> class Brighten(Transform):
        ...     identity = 0.0
        ...
        ...     def apply(self, images, rng):
        ...         levels = rng.uniform(0, 50, len(images))
        ...         return images + levels[:, None, None], levels
        >>> both = Compose(Rotation(), Brighten())
        >>> both.apply(np.zeros((5, 8, 8)), np.random.default_rng(0))[1].shape
        (5, 2)
    """

    identity: float | tuple[float, ...] = ()
    period: float | tuple[float | None, ...] | None = None

    def __repr__(self) -> str:
        return type(self).__name__

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> Any:
        """Change each of a batch of images at random.

        Args:
            images: float32, in the range in which they were given.
            rng: The source of all chance. Partners and further views get the same change by being
                given the same random numbers.

        Returns:
            The changed images, or those and the true values, `(n,)` or `(n, d)`.
        """
        values = self._sample(rng, len(images))
        return render_views(images, self._warp(values)[:, None, :2])[0], values

    @property
    def _is_warp(self) -> bool:
        """Whether `draw` describes it whole, so that the model's device can render it."""
        return type(self).apply is Transform.apply

    def draw(
        self, rng: np.random.Generator, n: int, views: int = 2, partners: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw `n` transformations as warps. One with an `apply` of its own has none.

        The first view has a random pose of its own, so that all views are equally blurred by
        resampling. Each further view is the one before it, transformed. With `partners`, rows 0
        and 1 share a transformation, as do rows 2 and 3, and so on.

        Returns:
            The warps, float32 `(n, views, 2, 3)`, and the true values, `(n,)` or `(n, d)`.
        """
        check_views(views)
        uses = 2 if partners else 1
        values = self._sample(rng, -(-n // uses)).repeat(uses, axis=0)[:n]
        step, warps = self._warp(values), [self._start(rng, values, (views - 1) / 2)]
        for _ in range(views - 1):
            warps.append(warps[-1] @ step)
        return np.stack([warp[:, :2] for warp in warps], axis=1, dtype="float32"), values

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Draw `n` values."""
        raise TypeError(f"{self!r} draws no warps: a transform of your own works by `apply`.")

    def _warp(self, values: np.ndarray) -> np.ndarray:
        """The `(n, 3, 3)` matrices that take a position in y to the position in x."""
        raise NotImplementedError

    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        """The first view's matrices. `back` steps later, the views pass the source's own pose."""
        raise NotImplementedError

    def _posed(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The first view for `apply`: a warp gives it a random pose, as in `draw`."""
        if not self._is_warp:
            return images
        start = self._start(rng, self._sample(rng, len(images)), back=0)
        return render_views(images, start[:, None, :2])[0]


class _Function(Transform):
    """A function like `Transform.apply`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __repr__(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> Any:
        return self.function(images, rng)


class _Layer(_Function):
    """A Keras layer, run as in training, with seeds that come from `rng`."""

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> Any:
        layer: keras.Layer = self.function
        grey = images.ndim == 3  # Keras would take such a batch for a single image.
        images = images[..., None] if grey else images
        if not layer.built:
            layer(images)
        weights = {id(weight) for weight in layer.weights}
        seeds = [variable for variable in layer.variables if id(variable) not in weights]
        with keras.StatelessScope([(s, rng.integers(2**30, size=s.shape)) for s in seeds]):
            changed = keras.ops.convert_to_numpy(layer(images, training=True))
        return changed[..., 0] if grey and changed.shape[3:] == (1,) else changed


def as_transform(transform: Any) -> Transform:
    """A `Transform` for one of those, a function or a Keras layer."""
    if isinstance(transform, Transform):
        return transform
    if isinstance(transform, type) or not callable(transform):
        raise TypeError(
            "Expected a transform such as `Rotation()`, a function of `(images, rng)` or a Keras "
            f"layer. Received: {transform!r}"
        )
    if isinstance(transform, keras.Layer):
        return _Layer(transform)
    try:
        inspect.signature(transform).bind("images", "rng")
    except TypeError as error:
        raise TypeError(f"A function must take `(images, rng)`. Received: {transform!r}") from error
    return _Function(transform)


def apply_checked(
    transform: Transform, images: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """`transform.apply` on a copy: float32 images, and their values or `None`."""
    result = transform.apply(images.astype("float32"), rng)
    changed, values = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
    changed = as_pixels(changed, f"{transform!r}(images)").astype("float32", copy=False)
    values = None if values is None else np.asarray(values)
    if any(z.shape[:1] != images.shape[:1] for z in (changed, values) if z is not None):
        raise ValueError(
            f"{transform!r} must give an image, and any value, for each of {len(images)} images. "
            f"Received: shapes {changed.shape} and {getattr(values, 'shape', None)}"
        )
    return changed, values


def check_views(views: int) -> None:
    if views < 2:
        raise ValueError(f"A pair needs at least two views. Received: views={views}")


class _Uniform(Transform):
    """A transformation whose values come from a range or a list."""

    _usual: tuple[float, float]

    def __init__(
        self, low: float | None = None, high: float | None = None, values: ArrayLike | None = None
    ) -> None:
        if low is None and high is None:
            low, high = self._usual
        # One number alone could mean either end, or both.
        if low is None or high is None or np.ndim(low) or not -np.inf < low <= high < np.inf:
            raise ValueError(
                f"Give both ends of a finite range, as in {type(self).__name__}{self._usual}, "
                f"or `values=`. Received: {low=}, {high=}"
            )
        self.low, self.high = low, high
        self.values = None if values is None else np.array(values, "float64")
        if self.values is not None and not (
            self.values.ndim
            and self.values.size
            and self.values.shape[1:] in ((), np.shape(self.identity))
            and np.isfinite(self.values).all()
        ):
            raise ValueError(
                f"`values` must list one or more finite values like {self.identity}. "
                f"Received: {values=}"
            )

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        shape = (n, *np.shape(self.identity))
        if self.values is None:
            return rng.uniform(self.low, self.high, shape)
        return self.values[
            rng.integers(len(self.values), size=shape if self.values.ndim < 2 else n)
        ]


class Rotation(_Uniform):
    """Rotation about the centre, in degrees counter-clockwise, reported in [-180, 180).

    The first view is turned by an angle from the whole circle, whatever the range.

    Args:
        low, high: The least and the greatest angle. By default, the whole circle.
        values: Angles to choose among, in place of the range.

    Example:
        >>> warps, angles = Rotation(values=[270]).draw(np.random.default_rng(0), 3)
        >>> warps.shape, angles.tolist()
        ((3, 2, 2, 3), [-90.0, -90.0, -90.0])
    """

    identity = 0.0
    period = 360
    _usual = (-180, 180)

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        angles = super()._sample(rng, n)
        return angles - 360 * np.floor((angles + 180) / 360)

    def _warp(self, values: np.ndarray) -> np.ndarray:
        radians = np.deg2rad(values)
        return _similarity(len(values), np.cos(radians), np.sin(radians))

    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        return self._warp(rng.uniform(-180, 180, len(values)))


class Shift(_Uniform):
    """Shift by `(right, down)` pixels.

    Args:
        low, high: The least and the greatest shift along each axis. By default, -3 and 3.
        values: In place of the range: `(right, down)` pairs, or numbers for each axis alone.

    Example:
        >>> Shift(values=[(2, -1)]).draw(np.random.default_rng(0), 1)[1].tolist()
        [[2.0, -1.0]]
    """

    identity = (0.0, 0.0)
    _usual = (-3, 3)

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return _similarity(len(values), offset=-values)

    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        return self._warp(rng.uniform(-0.5, 0.5, values.shape) - back * values)


class Scale(_Uniform):
    """Scaling about the centre, by a factor: above 1, y is larger than x.

    Args:
        low, high: The least and the greatest factor. By default, 0.8 and 1.25, which are equally
            likely: the factor's logarithm is uniform.
        values: Factors to choose among, in place of the range.

    Example:
        >>> Scale(values=[2]).draw(np.random.default_rng(0), 1)[1].tolist()
        [2.0]
    """

    identity = 1.0
    _usual = (0.8, 1.25)

    def __init__(
        self, low: float | None = None, high: float | None = None, values: ArrayLike | None = None
    ) -> None:
        super().__init__(low, high, values)
        least = self.low if self.values is None else self.values.min()
        if least <= 0:
            raise ValueError(f"A scale factor must be positive. Received: {least}")

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        if self.values is None:
            return self.low * (self.high / self.low) ** rng.random(n)
        return super()._sample(rng, n)

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return _similarity(len(values), 1 / values)

    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        n = len(values)
        return _similarity(n, values**back, offset=rng.uniform(-0.5, 0.5, (n, 2)))


class Compose(Transform):
    """Several transformations, one after the other. Their values stand side by side.

    Example:
        >>> both = Compose(Rotation(values=[90]), Shift(values=[(1, 0)]))
        >>> both.draw(np.random.default_rng(0), 1)[1].tolist(), both.period
        ([[90.0, 1.0, 0.0]], (360, None, None))
    """

    def __init__(self, *parts: Transform | Callable[..., Any]) -> None:
        if not parts or not all(isinstance(part, Transform) or callable(part) for part in parts):
            raise ValueError(f"Expected one or more transforms as arguments. Received: {parts}")
        self.parts = tuple(map(as_transform, parts))
        self.identity = tuple(np.hstack([part.identity for part in self.parts]).tolist())
        periods = np.hstack([np.full(np.shape(p.identity), p.period, object) for p in self.parts])
        self.period = tuple(periods) if periods.any() else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.parts))})"

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> Any:
        columns = []
        for part in self.parts:
            images, values = apply_checked(part, images, rng)
            columns += [] if values is None else [values]
        return images, np.column_stack(columns) if columns else None

    @property
    def _is_warp(self) -> bool:
        return all(part._is_warp for part in self.parts)

    def _posed(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return reduce(lambda posed, part: part._posed(posed, rng), self.parts, images)

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        return np.column_stack([part._sample(rng, n) for part in self.parts])

    def _split(self, values: np.ndarray) -> list[tuple[Transform, np.ndarray]]:
        ends = np.cumsum([np.size(part.identity) for part in self.parts])
        return [
            (part, columns if np.ndim(part.identity) else columns[:, 0])
            for part, columns in zip(self.parts, np.split(values, ends[:-1], axis=1), strict=True)
        ]

    def _warp(self, values: np.ndarray) -> np.ndarray:
        return reduce(np.matmul, (part._warp(own) for part, own in self._split(values)))

    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        return reduce(np.matmul, (part._start(rng, own, back) for part, own in self._split(values)))


class OneOf(Compose):
    """One of several transformations for each pair. The others' values are their identities.

    Example:
        >>> either = OneOf(Rotation(values=[90]), Scale(values=[2]))
        >>> np.unique(either.draw(np.random.default_rng(0), 20)[1], axis=0).tolist()
        [[0.0, 2.0], [90.0, 1.0]]
    """

    def apply(self, images: np.ndarray, rng: np.random.Generator) -> Any:
        chosen = rng.integers(len(self.parts), size=len(images))
        result, columns = np.empty(images.shape, "float32"), []
        for number, part in enumerate(self.parts):
            changed, values = apply_checked(part, images, rng)
            result[chosen == number] = changed[chosen == number]
            if values is not None:
                own = (chosen == number)[:, None]
                columns.append(np.where(own, values.reshape(len(own), -1), part.identity or 0))
        return result, np.hstack(columns) if columns else None

    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        owner = np.repeat(range(len(self.parts)), [np.size(part.identity) for part in self.parts])
        chosen = rng.integers(len(self.parts), size=(n, 1))
        return np.where(owner == chosen, super()._sample(rng, n), self.identity)


def _similarity(
    n: int, cos: ArrayLike = 1, sin: ArrayLike = 0, offset: ArrayLike = 0
) -> np.ndarray:
    matrices = np.zeros((n, 3, 3))
    matrices[:, 0, 0] = matrices[:, 1, 1] = cos
    matrices[:, 1, 0], matrices[:, 0, 1] = sin, np.negative(sin)
    matrices[:, :2, 2], matrices[:, 2, 2] = offset, 1
    return matrices
