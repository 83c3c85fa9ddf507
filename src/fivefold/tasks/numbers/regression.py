"""Predicting a number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.checks.differences import RankDifference
from fivefold.checks.far_values import ScreenedTarget
from fivefold.checks.keys import repeated_key
from fivefold.checks.leaks import leak_notices
from fivefold.errors import Notice
from fivefold.folds import Design
from fivefold.metrics.metric import Adjustable, Metric, reported
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, Head, NumberHead
from fivefold.runtime.links import ClassForm, Clipped, NumberLink
from fivefold.scoring.baselines import GRID, best_on_grid, thinned
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeadScores, HeldOut, PseudoRows, Task
from fivefold.tasks.numbers import links, tails
from fivefold.tasks.numbers.conformal import conformal_of, possible_range
from fivefold.tasks.numbers.performance import NumberPerformance, number_performance
from fivefold.tasks.own_losses import TakesOwnLoss

_LOSSES = {
    metrics.mae: losses.Absolute(),
    metrics.mape: losses.Absolute(),
    metrics.poisson_deviance: losses.Poisson(),
    metrics.gamma_deviance: losses.Gamma(),
}
_ADJUSTABLE = {
    metrics.pinball.series: losses.Quantile,
    metrics.tweedie_deviance.series: losses.Tweedie,
}
_REPORTED_METRICS = reported("regression")
_FAR = 100  # in ranges of y: a user's loss must be higher there than at the mean
_TRIMMED = 0.01, 0.99  # so that one row cannot decide the verdict


@dataclass(frozen=True)
class _OfLogs:
    """Wraps a loss that takes log predictions, so that it takes the predictions themselves."""

    function: Any

    def __call__(self, predictions: Any, y: Array) -> Any:
        return self.function(np.log(predictions), y)


@dataclass(frozen=True)
class Regression(TakesOwnLoss):
    name = kind = "regression"
    options = frozenset({"loss", "exposure", "monotonic"})
    joins = True
    default_metric = metrics.rmse
    steady_metric = metrics.mae
    reported = _REPORTED_METRICS
    precision = float
    classes, row_shape, usual_threshold = 0, (), EVEN

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        target = Target.of_numbers(table, name, cls.name, reason)
        declared = table.layout.kinds.get(name) == "number"
        return target if declared else ScreenedTarget.of(target, table)

    @classmethod
    def of(cls, target: Target, options: Options) -> Task:
        return cls()

    def coded(self, values: Array, target: Target) -> Array:
        return values

    def labels(self, target: Target) -> None:
        return None

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)

    def target_notices(
        self, target: Target, rows: Rows, training: Targets, design: Design, test: Targets | None
    ) -> list[Notice]:
        y, difference = training.y, RankDifference()
        leaks = leak_notices(rows, y, design.strata, difference)
        return leaks + repeated_key(rows, y, design, difference)

    def journal_subject(self, target: Target) -> dict[str, Any]:
        return {}

    def example(self, rows: int) -> tuple[Task, Array]:
        return Regression(), np.arange(rows) % 2

    def default_loss(self, metric: Metric) -> Any:
        if isinstance(metric, Adjustable):
            return _ADJUSTABLE[metric.series](metric.parameter)
        return next((loss for known, loss in _LOSSES.items() if known is metric), losses.Squared())

    def steering(self, metric: Metric) -> Metric:
        return metrics.mse if metric in (metrics.rmse, metrics.r2) else metric

    def linked_loss(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A loss that is undefined below zero, or whose `predict` is exp, gets a log link."""
        predict, steps = getattr(function, "predict", np.positive), np.array([-1.0, 0.5])
        if np.allclose(predict(steps), np.exp(steps)):
            return _OfLogs(function), True
        if not np.allclose(predict(steps), steps):
            raise ValueError("its predict must be the identity or exp.")
        negative = np.full(len(y), -1 - y.mean())
        return function, bool(y.min() >= 0 and not np.isfinite(function(negative, y)).all())

    def loss_input(self, predictions: Array) -> Array:
        return predictions

    def guesses(self, y: Array, log_link: bool) -> list[Array]:
        middle, far = np.full(len(y), y.mean()), _FAR * (np.ptp(y) + abs(y.mean()))
        return [middle, middle / _FAR**2 if log_link else middle - far, middle + far]

    def probe(self, values: Array) -> Array:
        return np.roll(values[:, 0], 3)

    def skewed(self, y: Array, loss: Any) -> bool:
        return links.skewed(y, loss)

    def constant(self, targets: Targets, loss: Any) -> Array:
        return links.constant(targets, loss)

    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> NumberLink:
        return links.link_for(targets, loss, logged) if rescaled else NumberLink()

    def standardised(self, loss: Any, targets: Targets) -> Any:
        if not hasattr(loss, "rescaled"):
            return loss
        link = self.link(targets, loss, "logits", logged=False)
        return loss.rescaled(link.centre, link.scale, link.inverse(targets.y))

    def linked(self, link: NumberLink, targets: Targets) -> tuple[Targets, int]:
        return replace(targets, y=link.inverse(targets.y)), 0

    def calibrated(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> NumberLink:
        return links.calibrated(link, outputs, targets, loss, later)

    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> Clipped:
        return possible_range(training, targets.y - predictions)

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return EVEN

    def decide(self, predictions: Array, threshold: float) -> Array:
        return predictions

    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        return NumberHead(conformal_of(rows, held.targets, held.predictions, design)), {}

    def head_seconds(self, rows: int) -> float:
        return 0.0

    def head_scores(
        self, head: Any, rows: Rows, held: HeldOut, training: Targets | None
    ) -> HeadScores:
        return HeadScores()

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        usual = self.constant(training, self.default_loss(metric))
        if metric in self.reported:
            return usual
        some = thinned(training)
        grid = np.quantile(some.y / some.exposure, np.linspace(0, 1, GRID), method="nearest")
        return best_on_grid(self, metric, some, usual, np.unique(grid))

    def perfect(self, y: Array) -> Array:
        return y

    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return abs(predictions - y)

    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        return not (np.ptp(y) and np.ptp(predictions))

    def pseudo_rows(self, held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
        return tails.number_pseudo_rows(held)

    def heaviness(self, held: HeldOut) -> float:
        return tails.heaviness(held)

    def influences(self, held: HeldOut, *rivals: HeldOut) -> list[Array]:
        return list(map(tails.squared_errors, (held, *rivals)))

    def rank_pair(self, held: HeldOut) -> tuple[Array, Array]:
        y, exposure = held.targets.y, held.targets.exposure
        rates = normal_scores(held.predictions / exposure)
        if held.targets.offset is None:
            return normal_scores(y), rates
        return y - exposure * y.mean() / np.mean(exposure), rates  # or exposure would rank both

    def score_notices(
        self, target: Target, metric: Metric, out_of_fold: HeldOut, test: HeldOut | None
    ) -> list[Notice]:
        return tails.uncertain_score(out_of_fold, test, metric)

    def skill_terms(self, targets: Targets, predictions: Array) -> tuple[Array, Array, Array]:
        """The targets and predictions are winsorised and scaled to [0, 1], to limit the effect of
        outliers."""
        y = targets.y
        low, high = np.quantile(y, _TRIMMED)
        low, high = (low, high) if low < high else (y.min(), y.max())
        truth, predictions = (
            (np.clip(values, low, high)[:, None] - low) / (high - low or 1)
            for values in (y, predictions.astype(float))
        )
        return truth, predictions, targets.weights

    def mistakes(self, held: HeldOut) -> tuple[Array, Array]:
        errors = np.abs(held.predictions - held.targets.y)
        return errors, errors

    def performance(
        self, held: HeldOut, rows: Rows, head: Head, training: Targets
    ) -> NumberPerformance:
        return number_performance(held, rows, head, training)

    def audit_terms(self, held: HeldOut) -> dict[str, Array]:
        y, predicted = held.targets.y, held.predictions
        return {
            "predicted": predicted,
            "actual": y,
            "bias": predicted - y,
            "mae": abs(predicted - y),
        }

    def sections(self) -> Any:
        from fivefold.tasks.numbers.sections import NumberSections

        return NumberSections
