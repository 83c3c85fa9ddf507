"""The form of the target that a candidate learns, and the way back to a prediction."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, TypeAlias

import numpy as np

from fivefold.arrays import Array, Output
from fivefold.storage import stored

ClassForm: TypeAlias = Literal["logits", "votes", "probabilities", "indicators", "periods"]

VOTE_FLOOR = 0.02  # the share of a vote that is spread over the classes, so that none is ruled out
_FLOOR = 1e-9  # the same for probabilities: only enough to keep their logs finite
_LARGEST_EXPONENT = 700.0  # of which exp is still finite
_LOWEST = 4  # deviations below the mean log, where a value that has no log is put


FinalLink: TypeAlias = Callable[[Array], Array]  # a blend's last step


class Link(Protocol):
    @property
    def output(self) -> Output:
        """What the learners behind it are asked for."""

    @property
    def form(self) -> Hashable:
        """Equal for links behind which learners see the same target."""

    def __call__(self, outputs: Array) -> Array:
        """The predictions."""


def _sigmoid(scores: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-scores, _LARGEST_EXPONENT, dtype=float)))


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@stored("ClassLink", "form shares slope intercept")
@dataclass(frozen=True, eq=False)
class ClassLink:
    """Probabilities are softmax(slope × scores + intercept × log shares): a calibration.

    The scores are a learner's logits, the log of its votes or probabilities, or its least-squares
    fit to centred class indicators. Two classes have one score: the second's less the first's.
    """

    form: ClassForm
    shares: Array
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def output(self) -> Output:
        return "scores" if self.form in ("logits", "indicators") else "probabilities"

    @property
    def floor(self) -> float:
        return VOTE_FLOOR if self.form == "votes" else _FLOOR

    @cached_property
    def prior(self) -> Array:
        """The log of the classes' shares, shaped like a row of scores."""
        logs = np.log(self.shares)
        return logs[1] - logs[0] if len(logs) == 2 else logs

    def scores(self, outputs: Array) -> Array:
        if self.output == "scores":
            return outputs
        p, floors = outputs.astype(float), self.floor * self.shares
        if p.ndim == 2:
            return np.log(p + floors)
        return np.log(p + floors[1]) - np.log(np.maximum(1 - p, 0) + floors[0])

    def __call__(self, outputs: Array) -> Array:
        logits = self.slope * self.scores(outputs) + self.intercept * self.prior
        return _sigmoid(logits) if logits.ndim == 1 else _softmax(logits)


@stored("NumberLink", "centre scale logged shift ceiling factor")
@dataclass(frozen=True, eq=False)
class NumberLink:
    """The learner sees (y − centre) / scale or, if `logged`, the same of log(y + shift).

    On the way back, `factor` and `shift` move the prediction to where the loss is least: the exp of
    a mean log, for one, falls short of the mean.
    """

    centre: float = 0.0
    scale: float = 1.0
    logged: bool = False
    shift: float = 0.0
    ceiling: float = np.inf  # on the log, so that exp stays finite
    factor: float = 1.0

    @property
    def output(self) -> Output:
        return "predictions"

    @property
    def form(self) -> tuple[float, float, bool]:
        return self.centre, self.scale, self.logged

    def inverse(self, y: Array) -> Array:
        if self.logged:  # rows that a refit adds may lie below all that the link was made for
            y = y + self.shift
            y = np.log(np.where(y > 0, y, np.exp(self.centre - _LOWEST * self.scale)))
        return (y - self.centre) / self.scale

    def __call__(self, outputs: Array) -> Array:
        values = outputs.astype(float) * self.scale + self.centre
        values = np.exp(np.minimum(values, self.ceiling)) if self.logged else values
        return self.factor * values - self.shift


@stored("Clipped", "low high")
@dataclass(frozen=True)
class Clipped:
    """Keeps numbers inside the target's possible range."""

    low: float
    high: float

    def __call__(self, predictions: Array) -> Array:
        return np.clip(predictions, self.low, self.high)


@stored("Smoothed", "link doubt")
@dataclass(frozen=True, eq=False)
class Smoothed:
    """Calibrated probabilities, of which the share `doubt` is spread evenly over the classes."""

    link: ClassLink
    doubt: float

    def __call__(self, predictions: Array) -> Array:
        return (1 - self.doubt) * self.link(predictions) + self.doubt / len(self.link.shares)
