"""The `Metric` class, and the registry of built-in metrics by name."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from fivefold.arrays import Array, OutputKind
from fivefold.errors import InputError, unknown_name_error

MetricKind = Literal["classification", "regression", "survival"]


class UndefinedMetricError(InputError):
    """Raised when a user-defined metric or loss is not finite. Unlike a failed trial, this error
    ends the search."""


@dataclass(frozen=True)
class Metric:
    """A metric for scoring predictions: `function(y_true, y_predicted)` returns one number.

    `needs` says what a classifier passes to the function: "predictions" (labels), "probabilities"
    or "scores". With two classes, probabilities and scores are one column, for the positive class.
    If rows have weights, they are passed as `sample_weight`; if the function has no such parameter,
    rows are repeated in proportion to their weights. If `higher_is_better` is not given, `fit`
    finds the direction by scoring perfect predictions, and everything else assumes that higher is
    better.
    """

    function: Callable[..., Any]
    _: KW_ONLY
    higher_is_better: bool | None = None
    needs: OutputKind = "predictions"
    name: str = ""
    vectorised: ClassVar[bool] = False  # whether one call scores many candidates or resamples

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise InputError(f"A metric needs a function, not {self.function!r}.")
        if self.needs not in ("predictions", "probabilities", "scores"):
            raise unknown_name_error(
                "output", self.needs, ["predictions", "probabilities", "scores"]
            )
        if not self.name:
            name = getattr(self.function, "__name__", "<lambda>")
            object.__setattr__(self, "name", "custom" if name == "<lambda>" else name)

    @property
    def sign(self) -> int:
        """The factor, 1 or −1, that turns a score into a loss, for which lower is better."""
        return -1 if self.higher_is_better or self.higher_is_better is None else 1

    @property
    def tuning_proxy(self) -> "Metric":
        """The metric that training and tuning optimise in place of this one. Most metrics are their
        own proxy."""
        return self

    @property
    def min_resamples(self) -> int:
        """The fewest bootstrap resamples to score, however short the time. Forty resamples estimate
        a standard error to within 11%, and five to within 35%."""
        return 40 if self.vectorised else 5

    def check_targets(self, y: Array, name: str) -> None:
        """Raises `InputError` if the metric is undefined on the values y of the target `name`.

        A user-defined metric is tried on plausible, imperfect predictions, since it may well be
        undefined for perfect or constant ones.
        """
        classes = (
            len(self.function.classes) if isinstance(self.function, _LabelDecodingFunction) else 0
        )
        if len(np.unique(y)) < max(2, classes):
            return
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            try:
                score = float(
                    self.score(y, self._synthesise_noisy_predictions(y, classes), None, classes)
                )
            except Exception as error:  # the user's code may raise anything
                cause = f"{type(error).__name__}: {error}"
                raise InputError(f"The metric {self.name} fails on {name}: {cause}") from error
        if not np.isfinite(score):
            raise self.undefined_error(score, f"plausible predictions of {name}")

    def _synthesise_noisy_predictions(self, y: Array, classes: int) -> Array:
        """Returns synthetic predictions of y that are neither all right nor all wrong for any
        class. Predicted numbers stay within the range of y."""
        if not classes:
            return 0.6 * y + 0.2 * np.roll(y, 1, axis=0) + 0.2 * y.mean(axis=0)
        order, predicted = np.argsort(y, kind="stable"), y.copy()
        predicted[order[1::3]] = (y[order[1::3]] + 1) % classes
        if self.needs == "predictions":
            return predicted
        probabilities = 0.6 * np.eye(classes)[predicted] + 0.4 / classes
        return probabilities[:, 1] if classes == 2 else probabilities

    def undefined_error(self, score: float, given: str) -> InputError:
        return UndefinedMetricError(
            f"The metric {self.name} gives {score} for {given}, so no model can be chosen by it. "
            "Make it a finite number for any predictions: look for a division by zero, or the log "
            "or root of a negative number."
        )

    def clip_score_to_range(self, score: float) -> float:
        """Clips a score to the range of values that the metric can take."""
        return score

    def for_classes(self, classes: Array | None) -> "Metric":
        """Returns this metric adapted to a y of indices into `classes`. The user's function still
        receives the original labels."""
        if classes is None:
            return self
        return replace(self, function=_LabelDecodingFunction(self.function, classes, self.needs))

    def score(self, y: Array, predictions: Array, weights: Array | None, classes: int) -> Array:
        """Returns one score for each index along the leading axes of `predictions` (candidates) or
        of `weights` (resamples).

        `classes` is the number of classes, or zero for regression.
        """
        prediction_axes = y.ndim + (classes > 2 and self.needs != "predictions")
        shape = predictions.shape[predictions.ndim - prediction_axes :]
        candidates = predictions.shape[: predictions.ndim - prediction_axes]
        lead = np.broadcast_shapes(candidates, () if weights is None else weights.shape[:-1])
        predictions = np.broadcast_to(predictions, lead + shape)
        if weights is not None:
            weights = np.broadcast_to(weights, (*lead, len(y)))
        scores = np.empty(lead)
        for at in np.ndindex(lead):
            scores[at] = _call_user_metric(
                self.function, y, predictions[at], None if weights is None else weights[at]
            )
        return scores


def _call_user_metric(
    function: Callable[..., Any], y: Array, predictions: Array, weights: Array | None
) -> Any:
    if isinstance(function, _LabelDecodingFunction):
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
class _LabelDecodingFunction:
    function: Callable[..., Any]
    classes: Array
    needs: OutputKind

    def __call__(self, y: Array, predictions: Array) -> Any:
        return _call_user_metric(self, y, predictions, None)


class TargetDomain(NamedTuple):
    """The target values on which a metric is defined."""

    contains: Callable[[Array], Array]
    # Describes the other values in an error message, such as "below zero".
    excluded_description: str


# A higher-is-better score lies between 0 and 1, except that these metrics can go below 0.
_METRIC_NAMES_UNBOUNDED_BELOW = (
    "r2 explained_variance d2_absolute_error_score d2_brier_score d2_log_loss_score"
)
_MIN_SCORES = {"mcc": -1.0} | dict.fromkeys(_METRIC_NAMES_UNBOUNDED_BELOW.split(), -np.inf)


@dataclass(frozen=True)
class BuiltinMetric(Metric):
    """A built-in metric, whose `function(y, predictions, weights, classes)` scores many candidates
    or resamples at once."""

    higher_is_better: bool = field(default=True, kw_only=True)
    kind: MetricKind = "regression"
    reported: bool = True  # whether reports show this metric beside the chosen one
    domain: TargetDomain | None = None
    vectorised: ClassVar[bool] = True

    def __reduce__(self) -> tuple[Any, ...]:
        return _builtin_by_name, (self.name,)

    def check_targets(self, y: Array, name: str) -> None:
        if self.domain is not None and (count := np.count_nonzero(~self.domain.contains(y))):
            raise InputError(
                f"{self.name} is undefined for values {self.domain.excluded_description}, which "
                f"{name} has in {count:,} of {y.size:,} rows. Choose another metric, such as mae."
            )

    def clip_score_to_range(self, score: float) -> float:
        if not self.higher_is_better:
            return max(score, 0.0)
        return min(max(score, _MIN_SCORES.get(self.name, 0.0)), 1.0)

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
        """Scores predictions of y. To score several candidates, stack their predictions on a first
        axis."""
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
        elif predictions.shape[-1] != (len(labels) if len(labels) > 2 else len(y)):
            raise InputError(
                f"y has {len(labels)} classes in {len(y):,} rows, which does not match predictions "
                f"of shape {predictions.shape}. Give one column for each class that y holds."
            )
        return self.score(np.searchsorted(labels, y), predictions, weights, max(2, len(labels)))[()]


@dataclass(frozen=True)
class ParametrisedMetric(BuiltinMetric):
    """A built-in metric with one numeric parameter: a quantile level, or a Tweedie power."""

    parameter_value: float = 0.0
    # Builds this metric for another value of the parameter.
    build_for_parameter: Callable[[float], "ParametrisedMetric"] = field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.build_for_parameter, (self.parameter_value,)

    def at(self, parameter: float) -> "ParametrisedMetric":
        """Returns the same metric at another level or power. The new metric's name ends with that
        number, unless it is the default."""
        return self.build_for_parameter(float(parameter))


BUILTIN_METRICS: dict[str, BuiltinMetric] = {}


def _builtin_by_name(name: str) -> BuiltinMetric:
    return BUILTIN_METRICS[name]


def builtin(
    kind: MetricKind,
    higher_is_better: bool,
    needs: OutputKind = "predictions",
    reported: bool = True,
    domain: TargetDomain | None = None,
) -> Callable[[Callable[..., Array]], BuiltinMetric]:
    """Returns a decorator that registers a function as a built-in metric, under the function's
    name."""

    def register(function: Callable[..., Array]) -> BuiltinMetric:
        metric = BuiltinMetric(
            function, kind, reported, domain, higher_is_better=higher_is_better, needs=needs
        )
        BUILTIN_METRICS[metric.name] = metric
        return metric

    return register


def mean(values: Array, weights: Array | None) -> Array:
    """Returns the weighted mean over the last axis."""
    if weights is None:
        return values.mean(axis=-1, dtype=float)
    return np.einsum("...i,...i->...", values, weights) / weights.sum(axis=-1)


def reported_metrics(kind: str) -> tuple[Metric, ...]:
    """Returns the metrics of this kind that reports show beside the chosen metric."""
    return tuple(
        metric for metric in BUILTIN_METRICS.values() if metric.kind == kind and metric.reported
    )
