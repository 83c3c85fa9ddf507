"""Predicting a time to an event. y is a duration, negated if the row is censored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import SplitDesign
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.metrics.survival import (
    LifeTable,
    absolute_durations,
    brier_times,
    concordance,
    integrated_brier_score,
    inverse_probability_weights,
)
from fivefold.options import Options
from fivefold.runtime.heads import DEFAULT_THRESHOLD, Head
from fivefold.runtime.links import ClassifierOutputForm
from fivefold.runtime.survival import (
    BaselineSurvival,
    HazardLink,
    SurvivalHead,
    SurvivalRecalibration,
)
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import ExtraOutputScores, HeldOutPredictions, PseudoRows, Task
from fivefold.tasks.survival import calibration, links, outcomes
from fivefold.tasks.survival.families import families_with_per_period_option
from fivefold.tasks.survival.leaks import survival_leak_notices
from fivefold.tasks.survival.performance import SurvivalPerformance, survival_performance
from fivefold.tasks.survival.target import DurationTarget

_MIN_TRAINING_EVENTS = 2
_SCORING_SECONDS_PER_ROW = 4e-5
_ROUND_MANTISSAS = np.array([1, 1.5, 2, 3, 4, 5, 6, 8])  # times a power of ten
_DISPLAY_HORIZON_SHARES = np.array([0.25, 0.5, 1.0])  # round times near these are displayed
_REPORTED_METRICS = (
    replace(concordance, kind="regression"),
    replace(metrics.brier, kind="regression"),
)


@dataclass(frozen=True, eq=False)
class Survival(Task):
    """The survival task. A prediction is a survival curve; see `runtime.survival`. A learner has
    one output, or one for each period of time."""

    baseline: BaselineSurvival = None  # type: ignore[assignment]  # set from the training rows
    later: bool = False  # whether held-out rows are later than the training rows

    name, kind = "survival", "regression"
    accepted_options, allows_several_targets = frozenset({"event", "positive"}), False
    standard_metrics = _REPORTED_METRICS
    default_metric, least_noisy_metric = _REPORTED_METRICS
    class_count, default_threshold, out_of_fold_dtype = 0, DEFAULT_THRESHOLD, np.float32

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        if options.event is None:
            raise InputError(
                "A time to an event needs the column that says whether it has happened. Name it "
                "as event."
            )
        return DurationTarget.read(table, name, cls.name, options.event, options.positive)

    @classmethod
    def from_options(cls, target: Target, options: Options) -> Task:
        return cls()

    def fit_to_training_rows(self, training: Targets, design: SplitDesign) -> Task:
        if (events := np.count_nonzero(training.y >= 0)) < _MIN_TRAINING_EVENTS:
            raise InputError(
                f"{'Only one' if events else 'None'} of the {len(training):,} training rows has "
                "had the event, which is too few to learn from. Give more rows with the event."
            )
        return Survival(links.fit_kaplan_meier_baseline(training), design.time is not None)

    @property
    def prediction_shape(self) -> tuple[int, ...]:
        return self.baseline.knots.shape

    @property
    def output_count(self) -> int:
        return 1

    def families_to_search(self, families: Mapping[str, Any]) -> Mapping[str, Any]:
        return (
            families_with_per_period_option(families) if self.baseline.periods.any() else families
        )

    def target_values_to_y(self, values: Array, target: Target) -> Array:
        return values

    def impute_censored(self, targets: Targets) -> Targets:
        return replace(targets, y=outcomes.impute_from_baseline(self.baseline, targets.y))

    def class_labels(self, target: Target) -> None:
        return None

    def strata(self, y: Array) -> Array:
        return (y >= 0).astype(np.intp)

    def target_notices(
        self,
        target: Target,
        rows: Rows,
        training: Targets,
        design: SplitDesign,
        test: Targets | None,
    ) -> list[Notice]:
        return survival_leak_notices(target.name, rows, training.y, design)

    def journal_settings(self, target: Target) -> dict[str, Any]:
        return {"event": target.source_columns[1]}

    def warmup_task_and_y(self, rows: int) -> tuple[Task, Array]:
        return _warmup_example(rows)

    def default_loss(self, metric: Metric) -> Any:
        return losses.Hazard()

    def search_metric(self, metric: Metric) -> Metric:
        return metrics.log_loss

    def likelihoods(self, y: Array, predictions: Array) -> Array:
        return outcomes.likelihoods(self.baseline, y, predictions)

    def to_custom_loss_input(self, predictions: Array) -> Array:
        return predictions

    def should_try_log_target(self, y: Array, loss: Any) -> bool:
        return False

    def constant_for_loss(self, targets: Targets, loss: Any) -> Array:
        """A score of zero, which the link turns into the baseline curve."""
        return np.zeros(())

    def make_link(
        self,
        targets: Targets,
        loss: Any,
        form: ClassifierOutputForm,
        logged: bool,
        rescaled: bool = True,
    ) -> HazardLink:
        """The hazard link. A learner whose `form` is logits or periods trains on the hazard loss;
        any other learns residuals."""
        return links.make_hazard_link(
            self.baseline, form in ("logits", "periods"), form == "periods"
        )

    def rescale_loss(self, loss: Any, targets: Targets) -> Any:
        return loss

    def learner_targets_and_class_count(
        self, link: HazardLink, targets: Targets
    ) -> tuple[Targets, int]:
        return links.hazard_or_martingale_targets(self.baseline, link, targets), 0

    def calibrate_link(
        self, link: HazardLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> HazardLink:
        return calibration.fit_link_hazards_and_slopes(self.baseline, link, outputs, targets, later)

    def fit_final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> SurvivalRecalibration | None:
        if not calibrate:
            return None
        return calibration.fit_blend_recalibration(self.baseline, predictions, targets, self.later)

    def choose_threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return DEFAULT_THRESHOLD

    def point_predictions(self, predictions: Array, threshold: float) -> Array:
        return self.baseline.expected_time(predictions)

    def fit_head(
        self, target: Target, rows: Rows, held: HeldOutPredictions, design: SplitDesign, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        assert isinstance(target, DurationTarget)
        horizon = LifeTable.from_outcomes(held.targets.y, held.targets.weight).last_scored_time
        times = _round_display_times(horizon or self.baseline.longest)
        described = {"event": target.event.name, "positive": target.event_label}
        return SurvivalHead(self.baseline, times), described | {"longest": self.baseline.longest}

    def estimate_head_seconds(self, rows: int) -> float:
        """The seconds to reserve for scoring, because every resample steps through time in order.
        The head itself is quick to fit."""
        return _SCORING_SECONDS_PER_ROW * rows

    def score_extra_outputs(
        self, head: Any, rows: Rows, held: HeldOutPredictions, training: Targets | None
    ) -> ExtraOutputScores:
        return ExtraOutputScores()

    def metrics_to_report(self, chosen: Metric | None) -> list[Metric]:
        by_name = {metric.name: metric for metric in self.standard_metrics}
        if chosen is not None and not (
            isinstance(chosen, BuiltinMetric) and chosen.name in by_name
        ):
            raise InputError(
                f"{chosen.name} cannot score rows whose event has not come yet. The metrics of a "
                "time to an event are concordance and brier."
            )
        return super().metrics_to_report(chosen and by_name[chosen.name])

    def score(
        self,
        metric: Metric,
        targets: Targets,
        predictions: Array,
        threshold: float = DEFAULT_THRESHOLD,
    ) -> Array:
        """The metric's value. `brier` and `log_loss` are the classification metrics, extended to
        survival curves."""
        y, weights = targets.y, targets.weights
        if metric.name == concordance.name:
            return super().score(metric, targets, predictions)
        if metric is metrics.log_loss:
            return -(weights @ np.log(self.likelihoods(y, predictions).clip(1e-12))) / weights.sum(
                -1
            )
        times = brier_times(y, weights)
        return integrated_brier_score(
            y, self.baseline.survival_at(predictions, times), weights, times
        )

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        return self.baseline.survival_at_knots

    def perfect_predictions(self, y: Array) -> Array:
        """Curves that drop to zero in the interval of each row's event. A censored row's curve
        stays at 1."""
        interval = self.baseline.interval_and_drop_share(
            links.baseline_steps_observed(self.baseline, y)
        )[0]
        return 1.0 * ((y < 0)[:, None] | (np.arange(*self.prediction_shape) < interval[:, None]))

    def residuals(self, y: Array, predictions: Array) -> Array:
        return self.point_predictions(predictions, DEFAULT_THRESHOLD) - outcomes.impute_censored(
            self.baseline, y, predictions
        )

    def row_errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return outcomes.absolute_errors(self.baseline, y, predictions)

    def varies_too_little_to_score(
        self, metric: Metric, y: Array, predictions: Array, threshold: float
    ) -> bool:
        return not (y >= 0).any()

    def bad_and_perfect_pseudo_rows(
        self, held: HeldOutPredictions
    ) -> tuple[PseudoRows, PseudoRows]:
        """Pseudo-rows of an early event and a long survivor, given the safest and the riskiest
        predicted curve. The bad rows have the curves the wrong way round, and the perfect rows the
        right way."""
        y, expected = held.targets.y, self.point_predictions(held.predictions, DEFAULT_THRESHOLD)
        early = np.quantile(y[y >= 0], 0.25, method="lower") if (y >= 0).any() else 0.0
        rows = Targets(np.array([early, -max(absolute_durations(y).max(), early, 1e-30)]))
        curves = held.predictions[[expected.argmax(), expected.argmin()]]
        halves = np.arange(2), np.full(2, 0.5)
        return PseudoRows(rows, curves, *halves), PseudoRows(rows, curves[::-1], *halves)

    def error_tail_heaviness(self, held: HeldOutPredictions) -> float:
        return 0.0

    def row_influences(self, held: HeldOutPredictions, *rivals: HeldOutPredictions) -> list[Array]:
        return [1.0 * (held.targets.y >= 0)]

    def rank_test_y_and_predictions(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        """The negated martingale residuals and the normal scores of the expected times. Their
        correlation is a log-rank test."""
        expected = self.point_predictions(held.predictions, DEFAULT_THRESHOLD)
        return -links.martingale_residuals(self.baseline, held.targets.y), normal_scores(expected)

    def score_notices(
        self,
        target: Target,
        metric: Metric,
        out_of_fold: HeldOutPredictions,
        test: HeldOutPredictions | None,
    ) -> list[Notice]:
        return []

    def overfit_y_predictions_and_weights(
        self, targets: Targets, predictions: Array
    ) -> tuple[Array, Array, Array]:
        """Whether each row survived to each quartile of the training rows' event times, beside the
        predicted probability.

        An outcome hidden by censoring is set to its prediction, and the known outcomes' errors are
        weighted up to compensate.
        """
        baseline, y = self.baseline, targets.y
        falls = (1 - baseline.survival[-1]) * np.array([0.25, 0.5, 0.75])
        times = baseline.times[np.searchsorted(1 - baseline.survival[1:], falls)]
        table = LifeTable.from_outcomes(y, targets.weight)
        probabilities = baseline.survival_at(predictions, times)
        later = absolute_durations(y)[:, None] > times
        censoring_weights = inverse_probability_weights(table.uncensored_probability)
        ended = ((y >= 0) * censoring_weights[table.row_time_indices])[:, None]
        weights = np.where(later, censoring_weights[table.count_times_until(times)], ended)
        return probabilities + weights * (later - probabilities), probabilities, targets.weights

    def mistake_severities_and_values(self, held: HeldOutPredictions) -> tuple[Array, Array]:
        y, expected = held.targets.y, self.point_predictions(held.predictions, DEFAULT_THRESHOLD)
        shortfall = absolute_durations(y).clip(max=self.baseline.longest) - expected
        return (np.where(y >= 0, abs(shortfall), shortfall.clip(0)),) * 2

    def summarise_performance(
        self, held: HeldOutPredictions, rows: Rows, head: Any, training: Targets
    ) -> SurvivalPerformance:
        return survival_performance(held, head)

    def audit_row_values(self, held: HeldOutPredictions) -> dict[str, Array]:
        y, curves = held.targets.y, held.predictions
        predicted = self.point_predictions(curves, DEFAULT_THRESHOLD)
        bias = self.residuals(y, curves)
        errors = self.row_errors(y, curves, DEFAULT_THRESHOLD)
        return {"predicted": predicted, "actual": predicted - bias, "bias": bias, "mae": errors}

    def report_sections_class(self) -> Any:
        from fivefold.tasks.survival.report_sections import SurvivalSections

        return SurvivalSections


@cache
def _warmup_example(rows: int) -> tuple[Task, Array]:
    y = np.where(np.arange(rows) % 4, 1.0, -1.0) * (1 + np.arange(rows) % 7)
    return Survival(links.fit_kaplan_meier_baseline(Targets(y))), y


def _round_display_times(horizon: float) -> tuple[float, ...]:
    """Up to three round times within the horizon, at which to display survival probabilities."""
    powers = 10.0 ** (np.floor(np.log10(horizon)) - np.array([[1], [0]]))
    options = (_ROUND_MANTISSAS * powers).ravel()
    chosen = options[np.searchsorted(options, _DISPLAY_HORIZON_SHARES * horizon, "right") - 1]
    return tuple(dict.fromkeys(float(f"{time:.2g}") for time in chosen))
