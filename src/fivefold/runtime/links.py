"""Links, which map a learner's raw outputs back to predictions.

A learner may be trained on a transformed target, such as a standardised or logged one. The link
undoes that transform and calibrates the result.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Protocol, TypeAlias

import numpy as np

from fivefold.arrays import Array, OutputKind
from fivefold.storage import stored

ClassifierOutputForm: TypeAlias = Literal[
    "logits", "votes", "probabilities", "indicators", "periods"
]

VOTE_SMOOTHING = 0.02  # this share of a vote is spread over the classes, so none is ruled out
_PROBABILITY_SMOOTHING = 1e-9  # just enough to keep the log of a probability finite
_MAX_EXPONENT = 700.0  # exp of this is still finite
# A target value that has no log is put this many standard deviations below the mean log.
_LOG_FLOOR_DEVIATIONS = 4


FinalLink: TypeAlias = Callable[[Array], Array]  # a blend's last step


class Link(Protocol):
    @property
    def learner_output_kind(self) -> OutputKind:
        """The kind of output that this link takes from its learners."""

    @property
    def form(self) -> Hashable:
        """A key that is equal for two links if their learners are trained on the same form of the
        target."""

    def __call__(self, outputs: Array) -> Array:
        """Returns the predictions for the learners' outputs."""


def _sigmoid(scores: Array) -> Array:
    return 1 / (1 + np.exp(np.minimum(-scores, _MAX_EXPONENT, dtype=float)))


def _softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@stored("ClassLink", "form shares slope intercept")
@dataclass(frozen=True, eq=False)
class ClassLink:
    """Turns a classifier's outputs into calibrated probabilities: softmax(slope × scores +
    intercept × log shares).

    The scores are the learner's logits, the log of its votes or probabilities, or its least-squares
    fit to centred class indicators. Two classes have one score: the second class's minus the
    first's.
    """

    form: ClassifierOutputForm  # what the learner outputs
    shares: Array  # each class's share of the training rows
    slope: float = 1.0
    intercept: float = 0.0

    @property
    def learner_output_kind(self) -> OutputKind:
        return "scores" if self.form in ("logits", "indicators") else "probabilities"

    @property
    def smoothing_share(self) -> float:
        return VOTE_SMOOTHING if self.form == "votes" else _PROBABILITY_SMOOTHING

    @cached_property
    def log_prior(self) -> Array:
        """The log of each class's share of the training rows, shaped like one row of scores."""
        logs = np.log(self.shares)
        return logs[1] - logs[0] if len(logs) == 2 else logs

    def uncalibrated_scores(self, outputs: Array) -> Array:
        if self.learner_output_kind == "scores":
            return outputs
        p, floors = outputs.astype(float), self.smoothing_share * self.shares
        if p.ndim == 2:
            return np.log(p + floors)
        return np.log(p + floors[1]) - np.log(np.maximum(1 - p, 0) + floors[0])

    def __call__(self, outputs: Array) -> Array:
        logits = self.slope * self.uncalibrated_scores(outputs) + self.intercept * self.log_prior
        return _sigmoid(logits) if logits.ndim == 1 else _softmax(logits)


@stored("NumberLink", "centre scale logged shift ceiling factor")
@dataclass(frozen=True, eq=False)
class NumberLink:
    """Maps a regressor's output back to the target's scale.

    The learner is trained on (y − centre) / scale, with log(y + shift) in place of y if `logged`.
    When predicting, `factor` and `shift` move the result to where the loss is least. For example,
    exp of the mean log underestimates the mean.
    """

    centre: float = 0.0
    scale: float = 1.0
    logged: bool = False
    shift: float = 0.0
    ceiling: float = np.inf  # caps the predicted log, so that exp stays finite
    factor: float = 1.0

    @property
    def learner_output_kind(self) -> OutputKind:
        return "predictions"

    @property
    def form(self) -> tuple[float, float, bool]:
        return self.centre, self.scale, self.logged

    def transform_target(self, y: Array) -> Array:
        """Returns y in the form that the learner is trained on."""
        if self.logged:  # a refit may add rows whose y is too low to have a log
            y = y + self.shift
            y = np.log(np.where(y > 0, y, np.exp(self.centre - _LOG_FLOOR_DEVIATIONS * self.scale)))
        return (y - self.centre) / self.scale

    def __call__(self, outputs: Array) -> Array:
        values = outputs.astype(float) * self.scale + self.centre
        values = np.exp(np.minimum(values, self.ceiling)) if self.logged else values
        return self.factor * values - self.shift


@stored("Clipped", "low high")
@dataclass(frozen=True)
class RangeClip:
    """Clips predictions to the target's possible range."""

    low: float
    high: float

    def __call__(self, predictions: Array) -> Array:
        return np.clip(predictions, self.low, self.high)


@stored("Smoothed", "link doubt")
@dataclass(frozen=True, eq=False)
class UniformSmoothingClassLink:
    """Calibrates probabilities, then mixes them with the uniform distribution over the classes."""

    link: ClassLink
    doubt: float  # the weight of the uniform distribution

    def __call__(self, predictions: Array) -> Array:
        return (1 - self.doubt) * self.link(predictions) + self.doubt / len(self.link.shares)
