"""Random geometric transformations, drawn in NumPy as warps for `rendering.render`."""

from abc import ABC, abstractmethod
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["Compose", "OneOf", "Rotation", "Scale", "Shift", "Transform"]


class Transform(ABC):
    """A distribution of transformations.

    Attributes:
        identity: The value that changes nothing: a number, or one for each dimension.
        period: 360 for angles and `None` for values that are not cyclic. A combination with a
            rotation in it has a tuple, with one of these for each dimension.
    """

    identity: float | tuple[float, ...]
    period: float | tuple[float | None, ...] | None = None

    def draw(
        self, rng: np.random.Generator, n: int, views: int = 2, partners: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw `n` transformations.

        The first view has a random pose of its own, so that all views are equally blurred by
        resampling. Each further view is the one before it, transformed. With `partners`, rows 0
        and 1 share a transformation, as do rows 2 and 3, and so on.

        Returns:
            The warps, float32 `(n, views, 2, 3)`, and the true values, `(n,)` or `(n, d)`.
        """
        if views < 2:
            raise ValueError(f"A pair needs at least two views. Received: views={views}")
        uses = 2 if partners else 1
        values = self._sample(rng, -(-n // uses)).repeat(uses, axis=0)[:n]
        step, warps = self._warp(values), [self._start(rng, values, (views - 1) / 2)]
        for _ in range(views - 1):
            warps.append(warps[-1] @ step)
        return np.stack([warp[:, :2] for warp in warps], axis=1, dtype="float32"), values

    @abstractmethod
    def _sample(self, rng: np.random.Generator, n: int) -> np.ndarray:
        """Draw `n` values."""

    @abstractmethod
    def _warp(self, values: np.ndarray) -> np.ndarray:
        """The `(n, 3, 3)` matrices that take a position in y to the position in x."""

    @abstractmethod
    def _start(self, rng: np.random.Generator, values: np.ndarray, back: float) -> np.ndarray:
        """The first view's matrices. `back` steps later, the views pass the source's own pose."""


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

    def __init__(self, *parts: Transform) -> None:
        if not parts or not all(isinstance(part, Transform) for part in parts):
            raise ValueError(f"Expected one or more transforms as arguments. Received: {parts}")
        self.parts = parts
        self.identity = tuple(np.hstack([part.identity for part in parts]).tolist())
        periods = np.hstack([np.full(np.shape(p.identity), p.period, object) for p in parts])
        self.period = tuple(periods) if periods.any() else None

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
