"""Predicting a time to an event. y is a duration, negated if the row is censored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from fivefold import losses, metrics
from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.folds import Design
from fivefold.metrics.metric import Builtin, Metric
from fivefold.metrics.survival import (
    LifeTable,
    brier_times,
    concordance,
    durations,
    inverse,
    mean_brier,
)
from fivefold.options import Options
from fivefold.runtime.heads import EVEN, Head
from fivefold.runtime.links import ClassForm
from fivefold.runtime.survival import Baseline, HazardLink, Recalibrated, SurvivalHead
from fivefold.scoring.ranks import normal_scores
from fivefold.tables import Table, Target
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeadScores, HeldOut, PseudoRows, Task
from fivefold.tasks.survival import calibration, links, outcomes
from fivefold.tasks.survival.families import with_periods
from fivefold.tasks.survival.notices import survival_notices
from fivefold.tasks.survival.performance import SurvivalPerformance, survival_performance
from fivefold.tasks.survival.target import DurationTarget

_FEWEST_EVENTS = 2
_A_HELD_ROW = 4e-5
_ROUND = np.array([1, 1.5, 2, 3, 4, 5, 6, 8])  # times a power of ten
_SHOWN = np.array([0.25, 0.5, 1.0])  # round times near these are displayed
_REPORTED_METRICS = (
    replace(concordance, kind="regression"),
    replace(metrics.brier, kind="regression"),
)


@dataclass(frozen=True, eq=False)
class Survival(Task):
    """The survival task. A prediction is a survival curve; see `runtime.survival`. A learner has
    one output, or one for each period of time."""

    baseline: Baseline = None  # type: ignore[assignment]  # set from the training rows
    later: bool = False  # whether held-out rows are later than the training rows

    name, kind = "survival", "regression"
    options, joins = frozenset({"event", "positive"}), False
    reported = _REPORTED_METRICS
    default_metric, steady_metric = _REPORTED_METRICS
    classes, usual_threshold, precision = 0, EVEN, np.float32

    @classmethod
    def read_target(cls, table: Table, name: str, options: Options, reason: str) -> Target:
        if options.event is None:
            raise InputError(
                "A time to an event needs the column that says whether it has happened. Name it "
                "as event."
            )
        return DurationTarget.read(table, name, cls.name, options.event, options.positive)

    @classmethod
    def of(cls, target: Target, options: Options) -> Task:
        return cls()

    def for_training(self, training: Targets, design: Design) -> Task:
        if (events := np.count_nonzero(training.y >= 0)) < _FEWEST_EVENTS:
            raise InputError(
                f"{'Only one' if events else 'None'} of the {len(training):,} training rows has "
                "had the event, which is too few to learn from. Give more rows with the event."
            )
        return Survival(links.baseline_of(training), design.time is not None)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self.baseline.knots.shape

    @property
    def outputs(self) -> int:
        return 1

    def searched(self, families: Mapping[str, Any]) -> Mapping[str, Any]:
        return with_periods(families) if self.baseline.periods.any() else families

    def coded(self, values: Array, target: Target) -> Array:
        return values

    def completed(self, targets: Targets) -> Targets:
        return replace(targets, y=outcomes.completed_by_baseline(self.baseline, targets.y))

    def labels(self, target: Target) -> None:
        return None

    def strata(self, y: Array) -> Array:
        return (y >= 0).astype(np.intp)

    def target_notices(
        self, target: Target, rows: Rows, training: Targets, design: Design, test: Targets | None
    ) -> list[Notice]:
        return survival_notices(target.name, rows, training.y, design)

    def journal_subject(self, target: Target) -> dict[str, Any]:
        return {"event": target.columns[1]}

    def example(self, rows: int) -> tuple[Task, Array]:
        return _example(rows)

    def default_loss(self, metric: Metric) -> Any:
        return losses.Hazard()

    def steering(self, metric: Metric) -> Metric:
        return metrics.log_loss

    def likelihoods(self, y: Array, predictions: Array) -> Array:
        return outcomes.likelihoods(self.baseline, y, predictions)

    def loss_input(self, predictions: Array) -> Array:
        return predictions

    def skewed(self, y: Array, loss: Any) -> bool:
        return False

    def constant(self, targets: Targets, loss: Any) -> Array:
        """A score of zero, which the link turns into the baseline curve."""
        return np.zeros(())

    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> HazardLink:
        """The hazard link. A learner whose `form` is logits or periods trains on the hazard loss;
        any other learns residuals."""
        return links.link_for(self.baseline, form in ("logits", "periods"), form == "periods")

    def standardised(self, loss: Any, targets: Targets) -> Any:
        return loss

    def linked(self, link: HazardLink, targets: Targets) -> tuple[Targets, int]:
        return links.learned(self.baseline, link, targets), 0

    def calibrated(
        self, link: HazardLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> HazardLink:
        return calibration.calibrated(self.baseline, link, outputs, targets, later)

    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> Recalibrated | None:
        if not calibrate:
            return None
        return calibration.recalibrated(self.baseline, predictions, targets, self.later)

    def threshold(self, metric: Metric, targets: Targets, predictions: Array) -> float:
        return EVEN

    def decide(self, predictions: Array, threshold: float) -> Array:
        return self.baseline.expected(predictions)

    def head(
        self, target: Target, rows: Rows, held: HeldOut, design: Design, seed: int
    ) -> tuple[Head, dict[str, Any]]:
        assert isinstance(target, DurationTarget)
        horizon = LifeTable.of(held.targets.y, held.targets.weight).horizon
        times = _round_times(horizon or self.baseline.longest)
        described = {"event": target.event.name, "positive": target.label}
        return SurvivalHead(self.baseline, times), described | {"longest": self.baseline.longest}

    def head_seconds(self, rows: int) -> float:
        """The seconds to reserve for scoring, because every resample steps through time in order.
        The head itself is quick to fit."""
        return _A_HELD_ROW * rows

    def head_scores(
        self, head: Any, rows: Rows, held: HeldOut, training: Targets | None
    ) -> HeadScores:
        return HeadScores()

    def metrics(self, chosen: Metric | None) -> list[Metric]:
        own = {metric.name: metric for metric in self.reported}
        if chosen is not None and not (isinstance(chosen, Builtin) and chosen.name in own):
            raise InputError(
                f"{chosen.name} cannot score rows whose event has not come yet. The metrics of a "
                "time to an event are concordance and brier."
            )
        return super().metrics(chosen and own[chosen.name])

    def score(
        self, metric: Metric, targets: Targets, predictions: Array, threshold: float = EVEN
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
        return mean_brier(y, self.baseline.at(predictions, times), weights, times)

    def best_constant(self, metric: Metric, training: Targets) -> Array:
        return self.baseline.curve

    def perfect(self, y: Array) -> Array:
        """Curves that drop to zero in the interval of each row's event. A censored row's curve
        stays at 1."""
        interval = self.baseline.place(links.steps_watched(self.baseline, y))[0]
        return 1.0 * ((y < 0)[:, None] | (np.arange(*self.row_shape) < interval[:, None]))

    def residuals(self, y: Array, predictions: Array) -> Array:
        return self.decide(predictions, EVEN) - outcomes.completed(self.baseline, y, predictions)

    def errors(self, y: Array, predictions: Array, threshold: float) -> Array:
        return outcomes.misses(self.baseline, y, predictions)

    def degenerate(self, metric: Metric, y: Array, predictions: Array, threshold: float) -> bool:
        return not (y >= 0).any()

    def pseudo_rows(self, held: HeldOut) -> tuple[PseudoRows, PseudoRows]:
        """Pseudo-rows of an early event and a long survivor, given the safest and the riskiest
        predicted curve. The bad rows have the curves the wrong way round, and the perfect rows the
        right way."""
        y, expected = held.targets.y, self.decide(held.predictions, EVEN)
        early = np.quantile(y[y >= 0], 0.25, method="lower") if (y >= 0).any() else 0.0
        rows = Targets(np.array([early, -max(durations(y).max(), early, 1e-30)]))
        curves = held.predictions[[expected.argmax(), expected.argmin()]]
        halves = np.arange(2), np.full(2, 0.5)
        return PseudoRows(rows, curves, *halves), PseudoRows(rows, curves[::-1], *halves)

    def heaviness(self, held: HeldOut) -> float:
        return 0.0

    def influences(self, held: HeldOut, *rivals: HeldOut) -> list[Array]:
        return [1.0 * (held.targets.y >= 0)]

    def rank_pair(self, held: HeldOut) -> tuple[Array, Array]:
        """The negated martingale residuals and the normal scores of the expected times. Their
        correlation is a log-rank test."""
        expected = self.decide(held.predictions, EVEN)
        return -links.residuals(self.baseline, held.targets.y), normal_scores(expected)

    def score_notices(
        self, target: Target, metric: Metric, out_of_fold: HeldOut, test: HeldOut | None
    ) -> list[Notice]:
        return []

    def skill_terms(self, targets: Targets, predictions: Array) -> tuple[Array, Array, Array]:
        """Whether each row survived to each quartile of the training rows' event times, beside the
        predicted probability.

        An outcome hidden by censoring is set to its prediction, and the known outcomes' errors are
        weighted up to compensate.
        """
        baseline, y = self.baseline, targets.y
        falls = (1 - baseline.survival[-1]) * np.array([0.25, 0.5, 0.75])
        times = baseline.times[np.searchsorted(1 - baseline.survival[1:], falls)]
        table, chances = LifeTable.of(y, targets.weight), baseline.at(predictions, times)
        later, stands_for = durations(y)[:, None] > times, inverse(table.watched)
        ended = ((y >= 0) * stands_for[table.places])[:, None]
        weights = np.where(later, stands_for[table.passed(times)], ended)
        return chances + weights * (later - chances), chances, targets.weights

    def mistakes(self, held: HeldOut) -> tuple[Array, Array]:
        y, expected = held.targets.y, self.decide(held.predictions, EVEN)
        shortfall = durations(y).clip(max=self.baseline.longest) - expected
        return (np.where(y >= 0, abs(shortfall), shortfall.clip(0)),) * 2

    def performance(
        self, held: HeldOut, rows: Rows, head: Any, training: Targets
    ) -> SurvivalPerformance:
        return survival_performance(held, head)

    def audit_terms(self, held: HeldOut) -> dict[str, Array]:
        y, curves = held.targets.y, held.predictions
        predicted, bias = self.decide(curves, EVEN), self.residuals(y, curves)
        errors = self.errors(y, curves, EVEN)
        return {"predicted": predicted, "actual": predicted - bias, "bias": bias, "mae": errors}

    def sections(self) -> Any:
        from fivefold.tasks.survival.sections import SurvivalSections

        return SurvivalSections


@cache
def _example(rows: int) -> tuple[Task, Array]:
    y = np.where(np.arange(rows) % 4, 1.0, -1.0) * (1 + np.arange(rows) % 7)
    return Survival(links.baseline_of(Targets(y))), y


def _round_times(horizon: float) -> tuple[float, ...]:
    """Up to three round times within the horizon, at which to display survival probabilities."""
    powers = 10.0 ** (np.floor(np.log10(horizon)) - np.array([[1], [0]]))
    options = (_ROUND * powers).ravel()
    chosen = options[np.searchsorted(options, _SHOWN * horizon, "right") - 1]
    return tuple(dict.fromkeys(float(f"{time:.2g}") for time in chosen))
