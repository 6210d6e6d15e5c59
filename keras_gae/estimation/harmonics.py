"""Fitting a spectral readout: which filters turn at which frequency, and how cleanly."""

from collections.abc import Sequence

import numpy as np

from keras_gae.estimation.fitted import TOLERANCE, Periods, extent
from keras_gae.estimation.spectrum import SpectralReadout

# By the number of columns: frequencies tried and values searched along each, and the step between
# those frequencies, as the turn in radians that it adds at the largest value.
LATTICES = {1: (513, 240, 0.25), 2: (65, 40, 0.6)}
MOST_HARMONIC = 64
EMPHASIS_PRIOR = 3.0  # The precision of the prior on the logarithm of a weight's correction.
MOST_PAIRS = 4000  # Enough to tell each filter's frequency.
NOISE = 0.02
MARGIN = 0.1  # The search goes this share of the labels' span beyond them.


def fit_spectrum(
    fx: np.ndarray,
    fy: np.ndarray,
    values: np.ndarray,
    periods: Periods,
    filters: np.ndarray,
    noise: float = NOISE,
    on_pixels: bool = True,
) -> SpectralReadout:
    """Mix the filters of each frequency into components whose errors are independent.

    Args:
        fx: The filters' responses to x, `(n, factors)`.
        fy: Those to y.
        values: `(n, d)`.
        periods: One for each column of `values`.
        filters: `(factors, pixels)`.
        noise: The variance of white noise that the mixtures allow for, beyond what the pairs show.
        on_pixels: Whether the filters read pixels, and not an encoder's output.
    """
    frequencies, groups = np.unique(
        _find_frequencies(fx, fy, values, periods), axis=0, return_inverse=True
    )
    bounded = np.array([not period for period in periods])
    parts = []
    for group, frequency in enumerate(frequencies):
        members = np.tile(groups.ravel() == group, 2)
        a, b, own = fx[:, members], fy[:, members], filters[members].astype("float64")
        gram = own @ own.T
        gram += (1e-4 * gram.diagonal().mean() + 1e-12) * np.eye(len(gram))
        for _ in range(3 if bounded.any() and frequency.any() else 0):
            best = _components(a, b, values @ frequency, gram, noise)[0][:, 0]
            frequency += bounded * _frequency_error(a @ best, b @ best, values, frequency)
        vectors, strong, weak = _components(a, b, values @ frequency, gram, noise)
        kept = len(gram) // 2  # The other half are their conjugates.
        columns = np.zeros((len(members), kept), complex)
        columns[members] = vectors[:, :kept]
        parts.append((columns, strong[:kept], weak[:kept], np.full(kept, group)))
    columns, signal, residual, owner = map(np.hstack, zip(*parts, strict=True))
    clarity = signal / residual
    useful = clarity >= min(1.0, np.median(clarity))
    used, owners = np.unique(owner[useful], return_inverse=True)
    columns, signal, residual = columns[:, useful], signal[useful], residual[useful]
    mixing = np.hstack([columns.real, columns.imag]).astype("float32")
    turns = as_complex(fy @ mixing) * as_complex(fx @ mixing).conj()
    turns *= signal / (residual * (residual + 2 * signal))
    return SpectralReadout.of(
        periods,
        **({"filters": filters.T @ mixing} if on_pixels else {"mixing": mixing}),
        signal=signal,
        residual=residual,
        floor=residual / _emphasis(turns, frequencies[used[owners]], values, periods),
        pooling=np.eye(len(used))[owners],
        frequencies=frequencies[used],
        grid=_search_grid(values, periods),
        tolerance=TOLERANCE * extent(values, periods),
    )


def _find_frequencies(
    fx: np.ndarray, fy: np.ndarray, values: np.ndarray, periods: Periods
) -> np.ndarray:
    """The frequency that best explains each complex filter's turns: `(factors / 2, d)`."""
    count, _, step = LATTICES[len(periods)]
    axes = []
    for period, largest in zip(periods, np.abs(values).max(axis=0), strict=True):
        most = min(count // 2, MOST_HARMONIC) if period else count // 2
        unit = 2 * np.pi / period if period else step / (largest or 1)
        axes.append(np.arange(-most, most + 1) * unit)
    lattice = _mesh(axes)
    turns = as_complex(fy[:MOST_PAIRS]) * as_complex(fx[:MOST_PAIRS]).conj()
    turns /= np.abs(turns) + 0.3 * np.abs(turns).mean(axis=0) + 1e-12
    angles = (lattice @ values[:MOST_PAIRS].T).astype("float32")
    agreement = np.cos(angles) @ turns.real + np.sin(angles) @ turns.imag
    # Evenly spaced labels cannot tell a frequency from its aliases. The slowest is the likeliest.
    speed = np.linalg.norm(lattice / lattice.max(axis=0), axis=1, keepdims=True)
    best = lattice[np.argmax(agreement * (1 - 0.01 * speed), axis=0)]
    # A filter that turns backwards is the conjugate of one that turns forwards.
    return best * np.sign(np.where(best[:, :1], best[:, :1], best[:, -1:]))


def _components(
    a: np.ndarray, b: np.ndarray, angles: np.ndarray, gram: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Complex mixtures of real responses, best first, with their signal and residual variance."""
    from scipy.linalg import eigh

    undone = b * np.exp(-1j * angles)[:, None]
    common, errors = (z.conj().T @ z / (2 * len(a)) for z in (undone + a, undone - a))
    vectors = eigh(common, errors + noise * gram)[1][:, ::-1]
    gain, common, errors = (
        np.sum(vectors.conj() * (m @ vectors), 0).real for m in (gram, common, errors)
    )
    signal = np.maximum((common - errors) / (2 * gain), 1e-6)
    return vectors / np.sqrt(gain), signal, errors / gain + noise / 40


def _emphasis(
    turns: np.ndarray, frequencies: np.ndarray, values: np.ndarray, periods: Periods
) -> np.ndarray:
    """A factor for each component's weight that lowers the mean error, by Gauss-Newton steps.

    The likelihood takes errors at different frequencies for independent. Those of resampling are
    not, and can be played off against each other.
    """
    left = turns * np.exp(-1j * values @ frequencies.T)
    speeds = frequencies * extent(values, periods)
    squares = speeds[:, :, None] * speeds[:, None]
    logs = np.zeros(len(speeds))
    for _ in range(5):
        weighted = left * np.exp(logs)
        inverse = np.linalg.pinv(np.tensordot(np.abs(weighted), squares, 1), hermitian=True)
        errors = (inverse @ (weighted.imag @ speeds)[..., None])[..., 0]
        sizes = np.linalg.norm(errors, axis=1, keepdims=True) + 1e-12
        robust = (sizes + np.median(sizes)) ** -0.5
        pulls = robust * (weighted.imag - np.abs(weighted) * (errors @ speeds.T))
        slopes = (inverse @ speeds.T * pulls[:, None]).reshape(-1, len(logs))
        errors = (errors * robust).ravel()
        prior = EMPHASIS_PRIOR * np.mean(errors**2) + 1e-30
        normal = slopes.T @ slopes + 4 * prior * np.eye(len(logs))
        logs -= np.clip(np.linalg.solve(normal, slopes.T @ errors + prior * logs), -1, 1)
    return np.exp(logs - logs.mean())


def _frequency_error(
    a: np.ndarray, b: np.ndarray, values: np.ndarray, frequency: np.ndarray
) -> np.ndarray:
    """The slope of the turn that `frequency` leaves over, by weighted least squares."""
    left = b * a.conj() * np.exp(-1j * values @ frequency)
    return np.linalg.lstsq((values.T * np.abs(left)) @ values, values.T @ left.imag)[0]


def _search_grid(values: np.ndarray, periods: Periods) -> np.ndarray:
    count = LATTICES[len(periods)][1]
    margins = MARGIN * np.ptp(values, axis=0)
    bounds = zip(periods, values.min(axis=0) - margins, values.max(axis=0) + margins, strict=True)
    return _mesh(
        [
            period * (np.arange(count) / count - 0.5) if period else np.linspace(low, high, count)
            for period, low, high in bounds
        ]
    )


def _mesh(axes: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def as_complex(halves: np.ndarray) -> np.ndarray:
    real, imaginary = np.split(halves, 2, axis=-1)
    return real + 1j * imaginary
