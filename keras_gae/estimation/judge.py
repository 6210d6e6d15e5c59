"""From the signs that a reading shows to its confidence and its expected error."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from keras import ops

from keras_gae._internal.tensors import Tensor

SURE = 0.5  # The confidence from which an answer is trusted.
GATES = 2  # Ways of failing: a pair may fit badly, or fit many values.
RIDGE = 1e-4
# What a wrong answer costs against a right one, among varied pairs. The labelled pairs then set
# the threshold, at one of these multiples of it.
COST, STRICTNESS = 4.0, np.geomspace(0.25, 6, 40)
KEPT = 0.97  # Of the right answers on labelled pairs, this share stays confident,
MISSED = 0.02  # unless more than this share of the confident answers there would be wrong.
SURPLUS = 2.0  # Confidence is halved at this multiple of the labelled pairs' highest usual surplus.
RARITY = 0.1  # For the expected error, all variations weigh this share of the labelled pairs.


class Trials(NamedTuple):
    """Readings of pairs that the readout was not fitted to."""

    signs: np.ndarray  # (n, k)
    certainty: np.ndarray  # (n,)
    errors: np.ndarray  # (n, d), as shares of each column's range.
    labelled: np.ndarray  # (n,): whether the pair is as it was given, and not a variation.
    lucky: np.ndarray  # (n,): whether a right answer would be no reason for trust.


@dataclasses.dataclass(frozen=True)
class Judge:
    """Small regressions on a reading's signs, each with its intercept last."""

    gates: Any  # (k + 1, gates): their sigmoids multiply the reading's certainty.
    odds: Any  # (2,): from the log-odds of confidence to the true ones of a right answer.
    growth: Any  # (k + 1,): the logarithm of the error of a right answer,
    slight: Any  # (d,): which is multiplied by this for each column.
    gross: Any  # (d,): the mean error of a wrong answer.

    def __call__(self, signs: Sequence[Tensor], certainty: Tensor) -> tuple[Tensor, Tensor]:
        """The confidence, `(n,)`, and the error as a share of each column's range, `(n, d)`."""
        gates, odds, growth, slight, gross = (
            np.array(z, "float32") for z in dataclasses.astuple(self)
        )
        known = ops.stack(signs[: len(growth) - 1], axis=1)
        confidence = ops.prod(ops.sigmoid(ops.matmul(known, gates[:-1]) + gates[-1]), axis=1)
        confidence = confidence * certainty
        right = ops.sign(confidence) * ops.sigmoid(log_odds(confidence, 1e-6) * odds[0] + odds[1])
        wrong = 1 - right[:, None]
        size = ops.exp(ops.minimum(ops.matmul(known, growth[:-1, None]) + growth[-1], 0.0))
        return confidence, (1 - wrong) * ops.minimum(size * slight, gross) + wrong * gross

    @classmethod
    def stated(cls, mismatch_limit: float, columns: int) -> Self:
        """Unfitted: confidence is halved at this mismatch, and the error grows as its root."""
        gates = [[-4], [4 * np.log(mismatch_limit)]]
        return cls._of(gates, [1.5, 0], [0.5, 0], columns * [0.01], columns * [0.25])

    @classmethod
    def fit(cls, trials: Trials, tolerance: np.ndarray, has_surplus: bool) -> Self:
        """`has_surplus` says whether the signs end with those of `fitted.signs_of_change`."""
        signs, certainty, errors, labelled, lucky = trials
        right = np.max(errors / tolerance, axis=1) <= 1
        shares = np.where(labelled, 1 / labelled.sum(), 1 / (~labelled).sum())
        costs = np.where(labelled, 1, np.where(right, ~lucky, COST))
        gates = _fit_gates(signs, certainty, right, shares * costs, min(GATES, signs.shape[1]))
        gates = _with_threshold(gates, signs[labelled], certainty[labelled], right[labelled])
        if has_surplus and (right & labelled).any():
            gates = np.column_stack([gates, _surplus_gate(signs[right & labelled])])

        weights = shares * np.where(labelled, 1, RARITY)
        scores = log_odds(_confidence(gates, signs) * certainty, 1e-6, np)
        odds = _fit_gates(scores[:, None], 1.0, right, weights, 1)[:, 0]
        growth, slight = _fit_growth(signs[right], errors[right], weights[right])
        gross = tolerance if right.all() else np.average(errors, 0, weights * ~right)
        return cls._of(gates, odds, growth, slight, gross)

    @classmethod
    def _of(cls, *arrays: Any) -> Self:
        return cls(*(np.asarray(array, "float64").tolist() for array in arrays))


def log_odds(probability: Tensor, least: float, library: Any = ops) -> Tensor:
    yes, no = (library.log(library.maximum(p, least)) for p in (probability, 1 - probability))
    return yes - no


def _confidence(gates: np.ndarray, signs: np.ndarray) -> np.ndarray:
    from scipy.special import expit

    return expit(signs @ gates[:-1] + gates[-1]).prod(axis=1)


def _fit_gates(
    signs: np.ndarray, certainty: Any, right: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """Weighted maximum likelihood for the probability of `right`, as a product of sigmoids."""
    from scipy.optimize import minimize
    from scipy.special import expit, log_expit

    mean, scale = signs.mean(axis=0), signs.std(axis=0) + 1e-3
    terms = np.column_stack([(signs - mean) / scale, np.ones(len(signs))])
    weights = weights / weights.sum()

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        gates = flat.reshape(-1, count)
        logits, slopes = terms @ gates, np.vstack([gates[:-1], np.zeros(count)])
        log_right = log_expit(logits).sum(axis=1) + np.log(np.clip(certainty, 1e-6, 1 - 1e-9))
        wrong = -np.expm1(log_right)
        value = RIDGE * np.sum(slopes**2) - weights @ np.where(right, log_right, np.log(wrong))
        pull = weights * np.where(right, -1, (1 - wrong) / wrong)
        return value, (terms.T @ (pull[:, None] * expit(-logits)) + 2 * RIDGE * slopes).ravel()

    # The first gate starts on the mismatch, and the second on the next sign.
    start = np.vstack([np.eye(len(mean), count) * [-1, 1][-count:], np.full(count, 3)])
    gates = minimize(loss, start.ravel(), jac=True, method="L-BFGS-B").x.reshape(-1, count)
    return np.vstack([gates[:-1] / scale[:, None], gates[-1] - (mean / scale) @ gates[:-1]])


def _with_threshold(
    gates: np.ndarray, signs: np.ndarray, certainty: np.ndarray, right: np.ndarray
) -> np.ndarray:
    """Move the gates so that 0.5 is as strict a threshold as these labelled pairs allow or need."""
    intercepts = (np.arange(len(gates)) == len(gates) - 1)[:, None]
    choices = [gates - shift * intercepts for shift in np.log(STRICTNESS)]
    sure = np.array([_confidence(one, signs) * certainty >= SURE for one in choices])
    allowed = np.sum(np.sum(sure & right, axis=1) >= KEPT * right.sum()) - 1
    # The gates were fitted to these very mistakes, so allow for one more that they would miss.
    missed = np.sum(sure & ~right, axis=1) + (not right.all())
    needed = np.sum(np.cumprod(missed > MISSED * sure.sum(axis=1)))
    return choices[min(max(allowed, needed), len(choices) - 1)]


def _surplus_gate(signs: np.ndarray) -> np.ndarray:
    """A gate that shuts where the last sign is well beyond its values here.

    It is stated and not fitted: the labelled pairs may hold nothing that hides its turn.
    """
    limit = np.quantile(signs[:, -1], KEPT) + np.log(SURPLUS)
    return np.append(np.zeros(signs.shape[1] - 1), [-2, 2 * limit])


def _fit_growth(
    signs: np.ndarray, errors: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A gamma regression of the errors' size, and each column's multiple of it."""
    from sklearn.linear_model import GammaRegressor

    if not len(signs):
        return np.zeros(signs.shape[1] + 1), np.zeros(errors.shape[1])
    sizes = errors.mean(axis=1) + 1e-6
    model = GammaRegressor(alpha=0.01, max_iter=1000).fit(signs, sizes, weights)
    return np.append(model.coef_, model.intercept_), weights @ errors / (weights @ sizes)
