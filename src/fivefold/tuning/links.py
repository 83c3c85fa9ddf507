"""The form of the target that a candidate learns, and the way back to a prediction."""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
from scipy.special import expit

from fivefold.arrays import Array, Output

VOTE_FLOOR = 0.02  # the share of a vote that is spread over the classes, so that none is ruled out
_ROWS, _CELLS = 8000, 200_000  # enough outputs to fit two numbers


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _columns(scores: Array) -> Array:
    return np.stack([np.zeros_like(scores), scores], axis=1) if scores.ndim == 1 else scores


@dataclass(frozen=True, eq=False)
class ClassLink:
    """Probabilities are softmax(slope × scores + lean × log shares): calibration in two numbers.

    The scores are a learner's logits, the log of its votes or probabilities, or its least-squares
    fit to centred class indicators. Two classes have one score: the second's less the first's.
    """

    form: Literal["logits", "votes", "probabilities", "indicators"]
    shares: Array
    slope: float = 1.0
    lean: float = 0.0

    @property
    def output(self) -> Output:
        return "scores" if self.form in ("logits", "indicators") else "probabilities"

    @property
    def floor(self) -> float:
        return VOTE_FLOOR if self.form == "votes" else 1e-9

    def target(self, y: Array) -> tuple[Array, int]:
        """What the learner is given, and its count of classes."""
        if self.form != "indicators":
            return y, len(self.shares)
        return (y - 0.5 if len(self.shares) == 2 else np.eye(len(self.shares))[y]), 0

    def _log_odds(self, probabilities: Array) -> Array:
        if len(self.shares) > 2:
            return np.log(probabilities + self.floor * self.shares)
        no, yes = self.floor * self.shares
        return np.log(probabilities + yes) - np.log(np.maximum(1 - probabilities, 0) + no)

    def _terms(self, outputs: Array) -> tuple[Array, Array]:
        logs = np.log(self.shares)
        scores = outputs if self.output == "scores" else self._log_odds(outputs.astype(float))
        return scores, logs[1] - logs[0] if len(logs) == 2 else logs

    def __call__(self, outputs: Array) -> Array:
        scores, prior = self._terms(outputs)
        logits = self.slope * scores + self.lean * prior
        return expit(logits) if logits.ndim == 1 else _softmax(logits)

    def tuned(self, outputs: Array, y: Array, weights: Array | None) -> Self:
        """Fit the two numbers to out-of-fold outputs, by Newton's method on the log loss.

        A pull towards (1, 0), worth a few rows, keeps a small table from bending them far.
        """
        some = slice(None, None, max(-(-len(y) // _ROWS), -(-outputs.size // _CELLS)))
        scores, y = _columns(self._terms(outputs[some])[0]), y[some]
        weights = np.ones(len(y)) if weights is None else weights[some] / weights.mean()
        terms = np.stack(np.broadcast_arrays(scores, np.log(self.shares)))  # [2, rows, classes]
        terms = terms - terms[:, np.arange(len(y)), y, None]
        centre = np.array([5.0, 0] if self.form == "indicators" else [1.0, 0])
        pull = np.array([0.02, 1] if self.form == "indicators" else [8.0, 8])

        def state(at: Array) -> tuple[float, Array]:
            logits = at[0] * terms[0] + at[1] * terms[1]
            top = logits.max(axis=1, keepdims=True)
            odds = np.exp(logits - top)
            total = odds.sum(axis=1, keepdims=True)
            return weights @ (top + np.log(total))[:, 0] + pull @ (
                at - centre
            ) ** 2 / 2, odds / total

        at, reach = np.array([self.slope, self.lean]), 1.0
        loss, probabilities = state(at)
        for _ in range(20):
            weighted = terms * probabilities
            means = weighted.sum(axis=2)
            slope = means @ weights + pull * (at - centre)
            curvature = (weighted * weights[:, None]).reshape(2, -1) @ terms.reshape(2, -1).T
            step = np.linalg.solve(curvature - (means * weights) @ means.T + np.diag(pull), slope)
            if not reach * slope @ step > 1e-5 * loss:
                break
            tried = np.maximum(at - reach * step, [0.2, -np.inf])  # the ranking is never reversed
            if (new := state(tried))[0] < loss:
                at, (loss, probabilities), reach = tried, new, 1.0
            else:
                reach /= 4
        return replace(self, slope=float(at[0]), lean=float(at[1]))


@dataclass(frozen=True, eq=False)
class NumberLink:
    """The learner sees (y − centre) / scale, or the same of log(y + offset).

    Back from logs, exp gives a typical value; `factor` lifts it to the mean, if that is wanted.
    """

    form: Literal["plain", "counts", "log", "log_median"]
    centre: float
    scale: float
    offset: float = 0.0
    ceiling: float = np.inf  # on the log, so that exp stays finite
    factor: float = 1.0
    output: Output = "predictions"

    @classmethod
    def of(cls, form: Literal["plain", "counts", "log", "log_median"], y: Array) -> "NumberLink":
        if form == "counts":  # a Poisson loss needs zero to stay zero
            return cls(form, 0.0, float(y.mean()) or 1.0)
        if form == "plain":
            return cls(form, float(y.mean()), float(y.std()) or 1.0)
        offset = 0.0 if y.min() > 0 else float(np.quantile(y[y > 0], 0.1))
        logs = np.log(y + offset)
        return cls(
            form, float(logs.mean()), float(logs.std()) or 1.0, offset, float(logs.max() + 0.5)
        )

    @property
    def logged(self) -> bool:
        return self.form in ("log", "log_median")

    def target(self, y: Array) -> tuple[Array, int]:
        return ((np.log(y + self.offset) if self.logged else y) - self.centre) / self.scale, 0

    def __call__(self, outputs: Array) -> Array:
        values = outputs.astype(float) * self.scale + self.centre
        if not self.logged:
            return values
        return self.factor * np.exp(np.minimum(values, self.ceiling)) - self.offset

    def tuned(self, outputs: Array, y: Array, weights: Array | None) -> Self:
        if self.form != "log":
            return self
        wanted, given = (np.average(v, weights=weights) + self.offset for v in (y, self(outputs)))
        return replace(self, factor=float(self.factor * wanted / given))


Link: TypeAlias = ClassLink | NumberLink
