"""What a metric is, and the list of those known by name."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from fivefold.arrays import Array, Output
from fivefold.errors import InputError, unknown

Kind = Literal["classification", "regression", "survival"]


class Undefined(InputError):
    """A user's metric or loss is not finite. Unlike the failure of a trial, it ends the search."""


@dataclass(frozen=True)
class Metric:
    """A measure of predictions: `function(y_true, y_predicted)` gives one number.

    `needs` says what a classifier hands to it: "predictions" (labels), "probabilities" or
    "scores"; with two classes the last two are one column, for the positive class. If rows have
    weights and the function takes `sample_weight`, it gets them; if it takes none, rows are
    repeated in proportion. Without `higher_is_better`, `fit` finds the direction by scoring perfect
    answers; elsewhere higher is better.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    higher_is_better: bool | None = None
    needs: Output = "predictions"
    name: str = ""
    vectorised: ClassVar[bool] = False  # whether one call scores many candidates or resamples

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A metric needs a function, not {self.function!r}.")
        if self.needs not in ("predictions", "probabilities", "scores"):
            raise unknown("output", self.needs, ["predictions", "probabilities", "scores"])
        if not self.name:
            name = getattr(self.function, "__name__", "<lambda>")
            object.__setattr__(self, "name", "custom" if name == "<lambda>" else name)

    @property
    def sign(self) -> int:
        """Multiply a score by this to get a loss: lower is then better."""
        return -1 if self.higher_is_better or self.higher_is_better is None else 1

    @property
    def proxy(self) -> "Metric":
        """The metric that the search trains for and steers by, to be best at this one."""
        return self

    @property
    def fewest_draws(self) -> int:
        """Of resamples, however short the time. Forty know a spread to 11%, and five to 35%."""
        return 40 if self.vectorised else 5

    def check_targets(self, y: Array, name: str) -> None:
        """Refuse values of the target `name` on which the metric is undefined.

        A user's is tried on fair answers. It may well be undefined for perfect or constant ones.
        """
        classes = len(self.function.classes) if isinstance(self.function, _Labelled) else 0
        if len(np.unique(y)) < max(2, classes):
            return
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                score = float(self.score(y, self._fair_answers(y, classes), None, classes))
            except Exception as error:  # the user's code may raise anything
                cause = f"{type(error).__name__}: {error}"
                raise InputError(f"The metric {self.name} fails on {name}: {cause}") from error
        if not np.isfinite(score):
            raise self.undefined(score, f"fair predictions of {name}")

    def _fair_answers(self, y: Array, classes: int) -> Array:
        """Neither all right nor all wrong, for any class; and numbers within the range of y."""
        if not classes:
            return 0.6 * y + 0.2 * np.roll(y, 1, axis=0) + 0.2 * y.mean(axis=0)
        order, calls = np.argsort(y, kind="stable"), y.copy()
        calls[order[1::3]] = (y[order[1::3]] + 1) % classes
        if self.needs == "predictions":
            return calls
        probabilities = 0.6 * np.eye(classes)[calls] + 0.4 / classes
        return probabilities[:, 1] if classes == 2 else probabilities

    def undefined(self, score: float, given: str) -> InputError:
        return Undefined(
            f"The metric {self.name} gives {score} for {given}, so no model can be chosen by it. "
            "Make it a finite number for any predictions: look for a division by zero, or the log "
            "or root of a negative number."
        )

    def bounded(self, score: float) -> float:
        """The nearest score that is possible."""
        return score

    def for_classes(self, classes: Array | None) -> "Metric":
        """This metric for a y of indices into `classes`; the function still sees the labels."""
        if classes is None:
            return self
        return replace(self, function=_Labelled(self.function, classes, self.needs))

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        """Scores for any leading axes of `predictions` (candidates) or of `weights` (resamples).

        `classes` is their count, and zero for regression.
        """
        own_axes = y.ndim + (classes > 2 and self.needs != "predictions")
        shape = predictions.shape[predictions.ndim - own_axes :]
        candidates = predictions.shape[: predictions.ndim - own_axes]
        lead = np.broadcast_shapes(candidates, () if weights is None else weights.shape[:-1])
        predictions = np.broadcast_to(predictions, lead + shape)
        if weights is not None:
            weights = np.broadcast_to(weights, (*lead, len(y)))
        scores = np.empty(lead)
        for at in np.ndindex(lead):
            scores[at] = _call(
                self.function, y, predictions[at], None if weights is None else weights[at]
            )
        return scores


def _call(function: Callable[..., Any], y: Array, predictions: Array, weights: Array | None) -> Any:
    if isinstance(function, _Labelled):
        labels = function.classes
        predictions = labels[predictions] if function.needs == "predictions" else predictions
        function, y = function.function, labels[y]
    if weights is None:
        return function(y, predictions)
    if "sample_weight" in inspect.signature(function).parameters:
        return function(y, predictions, sample_weight=weights)
    # Repeat each row in proportion to its weight, by systematic sampling.
    total = np.cumsum(weights)
    rows = np.searchsorted(total, (np.arange(len(y)) + 0.5) * total[-1] / len(y))
    return function(y[rows], predictions[rows])


@dataclass(frozen=True, eq=False)
class _Labelled:
    function: Callable[..., Any]
    classes: Array
    needs: Output

    def __call__(self, y: Array, predictions: Array) -> Any:
        return _call(self, y, predictions, None)


class Domain(NamedTuple):
    """The targets on which a metric is defined."""

    holds: Callable[[Array], Array]
    outside: str  # what the others are


# The least of scores that run up to 1, where it is not 0.
_SHARES_EXPLAINED = "r2 explained_variance d2_absolute_error_score d2_brier_score d2_log_loss_score"
_LEAST = {"mcc": -1.0} | dict.fromkeys(_SHARES_EXPLAINED.split(), -np.inf)


@dataclass(frozen=True)
class Builtin(Metric):
    """A metric whose `function(y, predictions, weights, classes)` scores many at once."""

    higher_is_better: bool = field(default=True, kw_only=True)
    kind: Kind = "regression"
    reported: bool = True  # whether it is shown beside the chosen metric
    domain: Domain | None = None
    vectorised: ClassVar[bool] = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _registered, (self.name,)

    def check_targets(self, y: Array, name: str) -> None:
        if self.domain is not None and (count := np.count_nonzero(~self.domain.holds(y))):
            raise InputError(
                f"{self.name} is undefined for values {self.domain.outside}, which {name} has in "
                f"{count:,} of {y.size:,} rows. Choose another metric, such as mae."
            )

    def bounded(self, score: float) -> float:
        if not self.higher_is_better:
            return max(score, 0.0)
        return min(max(score, _LEAST.get(self.name, 0.0)), 1.0)

    def for_classes(self, classes: Array | None) -> Metric:
        if self.kind != ("regression" if classes is None else "classification"):
            other = "numbers" if classes is None else "classes"
            raise InputError(f"{self.name} is a metric for {self.kind}, but this predicts {other}.")
        return self

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):  # an undefined score is NaN
            if y.ndim == 1:
                return np.asarray(self.function(y, predictions, weights, classes), float)
            outputs = range(y.shape[1])
            return np.mean(
                [self.score(y[:, j], predictions[..., j], weights, 0) for j in outputs], 0
            )

    def __call__(self, y: Any, predictions: Any, sample_weight: Any = None) -> Any:
        """Score predictions of y. Stack several candidates' on a first axis to score them all."""
        y, predictions = np.asarray(y), np.asarray(predictions)
        weights = None if sample_weight is None else np.asarray(sample_weight, float)
        if self.kind != "classification":
            return self.score(y.astype(float), predictions, weights, 0)[()]
        labels = np.union1d(y, predictions) if self.needs == "predictions" else np.unique(y)
        if len(labels) == 1 and labels[0] in (0, 1):
            labels = np.arange(2)
        if self.needs == "predictions":
            predictions = np.searchsorted(labels, predictions)
        elif len(labels) == 2 and predictions.shape[-2:] == (len(y), 2) and len(y) != 2:
            predictions = predictions[..., 1]
        return self.score(np.searchsorted(labels, y), predictions, weights, max(2, len(labels)))[()]


@dataclass(frozen=True)
class Adjustable(Builtin):
    """One of a series of metrics that differ by a number: a quantile's level, or a power."""

    parameter: float = 0.0
    series: Callable[[float], "Adjustable"] = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.series, (self.parameter,)

    def at(self, parameter: float) -> "Adjustable":
        """The same metric at another level or power, which its name then ends with."""
        return self.series(float(parameter))


BUILTIN: dict[str, Builtin] = {}


def _registered(name: str) -> Builtin:
    return BUILTIN[name]


def builtin(
    kind: Kind,
    higher_is_better: bool,
    needs: Output = "predictions",
    reported: bool = True,
    domain: Domain | None = None,
) -> Callable[[Callable[..., Array]], Builtin]:
    """Make a function a metric, known by the function's name."""

    def register(function: Callable[..., Array]) -> Builtin:
        metric = Builtin(
            function, kind, reported, domain, higher_is_better=higher_is_better, needs=needs
        )
        BUILTIN[metric.name] = metric
        return metric

    return register


def mean(values: Array, weights: Array | None) -> Array:
    """The weighted mean over the last axis."""
    if weights is None:
        return values.mean(axis=-1, dtype=float)
    return np.einsum("...i,...i->...", values, weights) / weights.sum(axis=-1)


def reported(kind: str) -> tuple[Metric, ...]:
    """The metrics of this kind that are shown beside the chosen one."""
    return tuple(metric for metric in BUILTIN.values() if metric.kind == kind and metric.reported)
