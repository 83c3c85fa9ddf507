"""Predicting a number."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.checks.leaks import leak_notices
from fivefold.checks.repeated_keys import repeated_key_notices
from fivefold.checks.target_distances import RankDistance
from fivefold.checks.target_outliers import OutlierScreenedTarget
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.metric import Metric, ParametrisedMetric, reported_metrics
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, Head, RegressionHead
from fivefold.runtime.links import ClassifierOutputForm, NumberLink, RangeClip
from fivefold.scoring.baselines import (
    CONSTANT_GRID_SIZE,
    best_constant_on_grid,
    subsample_targets_by_rank,
)
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import ExtraOutputScores, HeldOutPredictions, PseudoRows, Task
from fivefold.tasks.custom_losses import CustomLossTask
from fivefold.tasks.numbers import error_tails, links
from fivefold.tasks.numbers.conformal import fit_conformal, prediction_clip_range
from fivefold.tasks.numbers.performance import NumberPerformance, number_performance

_LOSS_BY_METRIC = {
    metrics.mae: losses.Absolute(),
    metrics.mape: losses.Absolute(),
    metrics.poisson_deviance: losses.Poisson(),
    metrics.gamma_deviance: losses.Gamma(),
}
_LOSS_BY_PARAMETRISED_METRIC = {
    metrics.pinball.build_for_parameter: losses.Quantile,
    metrics.tweedie_deviance.build_for_parameter: losses.Tweedie,
}
_REPORTED_METRICS = reported_metrics("regression")
_EXTREME_PROBE_DISTANCE = 100  # in ranges of y: a user's loss must be higher there than at the mean
_WINSORISING_QUANTILES = 0.01, 0.99  # so that one row cannot decide the verdict


@dataclass(frozen=True)
class _LossAfterLoggingPredictions:
    """Wraps a loss that takes log predictions, so that it takes the predictions themselves."""

    function: Any

    def __call__(self, predictions: Any, y: Array) -> Any:
        return self.function(np.log(predictions), y)


@dataclass(frozen=True)
class Regression(CustomLossTask):
    name = kind = "regression"
    accepted_options = frozenset({"loss", "exposure", "monotonic"})
    allows_several_targets = True
    default_metric = metrics.rmse
    least_noisy_metric = metrics.mae
    standard_metrics = _REPORTED_METRICS
    out_of_fold_dtype = float
    class_count, prediction_shape, default_threshold = 0, (), DEFAULT_THRESHOLD

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        target = Target.for_regression(table, name, cls.name, reason)
        declared = table.layout.kinds.get(name) == "number"
        return target if declared else OutlierScreenedTarget.from_target(target, table)

    @classmethod
    def from_options(cls, target: Target, options: Options) -> Task:
        return cls()

    def target_values_to_y(self, values: Array, target: Target) -> Array:
        return values

    def class_labels(self, target: Target) -> None:
        return None

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), np.intp)

    def target_notices(
        self,
        target: Target,
        rows: Rows,
        training: Targets,
        design: SplitDesign,
        test: Targets | None,
    ) -> list[Notice]:
        y, difference = training.y, RankDistance()
        leaks = leak_notices(rows, y, design.strata, difference)
        return leaks + repeated_key_notices(rows, y, design, difference)

    def journal_settings(self, target: Target) -> dict[str, Any]:
        return {}

    def warmup_task_and_y(self, rows: int) -> tuple[Task, Array]:
        return Regression(), np.arange(rows) % 2

    def default_loss(self, metric: Metric) -> Any:
        if isinstance(metric, ParametrisedMetric):
            return _LOSS_BY_PARAMETRISED_METRIC[metric.build_for_parameter](metric.parameter_value)
        return next(
            (loss for known, loss in _LOSS_BY_METRIC.items() if known is metric), losses.Squared()
        )

    def search_metric(self, metric: Metric) -> Metric:
        return metrics.mse if metric in (metrics.rmse, metrics.r2) else metric

    def adapt_loss_and_detect_log_link(self, function: Any, y: Array) -> tuple[Any, bool]:
        """A loss that is undefined below zero, or whose `predict` is exp, gets a log link."""
        predict, steps = getattr(function, "predict", np.positive), np.array([-1.0, 0.5])
        if np.allclose(predict(steps), np.exp(steps)):
            return _LossAfterLoggingPredictions(function), True
        if not np.allclose(predict(steps), steps):
            raise ValueError("its predict must be the identity or exp.")
        negative = np.full(len(y), -1 - y.mean())
        return function, bool(y.min() >= 0 and not np.isfinite(function(negative, y)).all())

    def to_custom_loss_input(self, predictions: Array) -> Array:
        return predictions

    def probe_predictions(self, y: Array, log_link: bool) -> list[Array]:
        middle = np.full(len(y), y.mean())
        far = _EXTREME_PROBE_DISTANCE * (np.ptp(y) + abs(y.mean()))
        return [
            middle,
            middle / _EXTREME_PROBE_DISTANCE**2 if log_link else middle - far,
            middle + far,
        ]

    def synthetic_targets(self, values: Array) -> Array:
        return np.roll(values[:, 0], 3)

    def should_try_log_target(self, y: Array, loss: Any) -> bool:
        return links.should_try_log_target(y, loss)

    def constant_for_loss(self, targets: Targets, loss: Any) -> Array:
        return links.constant_for_loss(targets, loss)

    def make_link(
        self,
        targets: Targets,
        loss: Any,
        form: ClassifierOutputForm,
        logged: bool,
        rescaled: bool = True,
    ) -> NumberLink:
        return links.make_number_link(targets, loss, logged) if rescaled else NumberLink()

    def rescale_loss(self, loss: Any, targets: Targets) -> Any:
        if not hasattr(loss, "rescaled"):
            return loss
        link = self.make_link(targets, loss, "logits", logged=False)
        return loss.rescaled(link.centre, link.scale, link.transform_target(targets.y))

    def learner_targets_and_class_count(
        self, link: NumberLink, targets: Targets
    ) -> tuple[Targets, int]:
        return replace(targets, y=link.transform_target(targets.y)), 0

    def calibrate_link(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> NumberLink:
        return links.link_adjusted_to_minimise_loss(link, outputs, targets, loss, later)

    def fit_final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> RangeClip:
        return prediction_clip_range(training, targets.y - predictions)

    def choose_threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return DEFAULT_THRESHOLD

    def point_predictions(self, predictions: Array, threshold: float) -> Array:
        return predictions

    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        return RegressionHead(fit_conformal(rows, held.targets, held.predictions, design)), {}

    def estimate_head_seconds(self, rows: int) -> float:
        return 0.0

    def score_extra_outputs(
        self, head: Any, rows: Rows, held: HeldOutPredictions, training: Targets | None
    ) -> ExtraOutputScores:
        return ExtraOutputScores()

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        usual = self.constant_for_loss(training, self.default_loss(metric))
        if metric in self.standard_metrics:
            return usual
        some = subsample_targets_by_rank(training)
        grid = np.quantile(
            some.y / some.exposure, np.linspace(0, 1, CONSTANT_GRID_SIZE), method="nearest"
        )
        return best_constant_on_grid(self, metric, some, usual, np.unique(grid))

    def perfect_predictions(self, y: Array) -> Array:
        return y

    def row_errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return abs(predictions - y)

    def varies_too_little_to_score(
        self, metric: Metric, y: Array, predictions: Array, threshold: float
    ) -> bool:
        return not (np.ptp(y) and np.ptp(predictions))

    def bad_and_perfect_pseudo_rows(
        self, held: HeldOutPredictions
    ) -> tuple[PseudoRows, PseudoRows]:
        return error_tails.number_pseudo_rows(held)

    def error_tail_heaviness(self, held: HeldOutPredictions) -> float:
        return error_tails.tail_heaviness(held)

    def row_influences(self, held: HeldOutPredictions, *rivals: HeldOutPredictions) -> list[Array]:
        return list(map(error_tails.weighted_squared_errors, (held, *rivals)))

    def rank_test_y_and_predictions(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        y, exposure = held.targets.y, held.targets.exposure
        rates = normal_scores(held.predictions / exposure)
        if held.targets.offset is None:
            return normal_scores(y), rates
        return y - exposure * y.mean() / np.mean(exposure), rates  # or exposure would rank both

    def score_notices(
        self,
        target: Target,
        metric: Metric,
        out_of_fold: HeldOutPredictions,
        test: HeldOutPredictions | None,
    ) -> list[Notice]:
        return error_tails.uncertain_score_notices(out_of_fold, test, metric)

    def overfit_y_predictions_and_weights(
        self, targets: Targets, predictions: Array
    ) -> tuple[Array, Array, Array]:
        """The targets and predictions are winsorised and scaled to [0, 1], to limit the effect of
        outliers."""
        y = targets.y
        low, high = np.quantile(y, _WINSORISING_QUANTILES)
        low, high = (low, high) if low < high else (y.min(), y.max())
        truth, predictions = (
            (np.clip(values, low, high)[:, None] - low) / (high - low or 1)
            for values in (y, predictions.astype(float))
        )
        return truth, predictions, targets.weights

    def mistake_severities_and_values(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        errors = np.abs(held.predictions - held.targets.y)
        return errors, errors

    def summarise_performance(
        self, held: HeldOutPredictions, rows: Rows, head: Head, training: Targets
    ) -> NumberPerformance:
        return number_performance(held, rows, head, training)

    def audit_row_values(self, held: HeldOutPredictions) -> dict[str, Array]:
        y, predicted = held.targets.y, held.predictions
        return {
            "predicted": predicted,
            "actual": y,
            "bias": predicted - y,
            "mae": abs(predicted - y),
        }

    def report_sections_class(self) -> Any:
        from fivefold.tasks.numbers.report_sections import NumberSections

        return NumberSections
