"""For a split in time order: the score and bias of each held-out period, and a warning if the
latest period is worse."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.metrics import r2
from fivefold.metrics.metric import Metric
from fivefold.problem.problem import TableTarget
from fivefold.scoring.intervals import score_intervals
from fivefold.scoring.paired import is_clearly_worse
from fivefold.summary import PeriodScore, ScoreInterval, TestScores
from fivefold.tables import dates
from fivefold.task import HeldOutPredictions
from fivefold.tuning.search_result import SearchResult

# The last period's bias earns a warning only if it exceeds both of these.
_MIN_BIAS_STANDARD_ERRORS = 3
_MIN_BIAS_SHARE_OF_RMSE = 0.5  # as a share of the earlier periods' root mean square error
_MIN_ROWS_IN_LAST_PERIOD = 20
_MAX_INHERITED_PERIODS = 6
PeriodEndAndScores: TypeAlias = tuple[float, dict[str, float]]  # the end time, and scores by metric


@dataclass(frozen=True, eq=False)
class HeldOutPeriod:
    held_out: HeldOutPredictions
    times: Array
    is_test: bool

    @cached_property
    def signed_errors(self) -> Array:
        """Each row's prediction minus its actual value. With many classes, the errors are those of
        the most biased class."""
        held = self.held_out
        errors = held.task.residuals(held.targets.y, held.predictions)
        errors = errors.reshape(len(errors), -1)
        return errors[:, np.abs(held.targets.weights @ errors).argmax()]

    @cached_property
    def bias(self) -> float:
        return float(np.average(self.signed_errors, weights=self.held_out.targets.weights))


class HeldOutPeriods:
    """The held-out periods in time order: one for each fold, and then the test."""

    def __init__(
        self, target: TableTarget, search_result: SearchResult, test: HeldOutPredictions | None
    ) -> None:
        self.target, self.search_result, self.periods = target, search_result, list[HeldOutPeriod]()
        if (time := target.split_design.time) is None:
            return
        ends = np.cumsum([len(fold.held) for fold in search_result.evaluator.data.folds])
        for fold, end in zip(search_result.evaluator.data.folds, ends, strict=True):
            held = search_result.out_of_fold[end - len(fold.held) : end]
            self.periods.append(HeldOutPeriod(held, time[fold.held], False))
        self.periods.sort(key=lambda period: period.times.min())
        if test is not None and target.test and target.test.split_design.time is not None:
            self.periods.append(HeldOutPeriod(test, target.test.split_design.time, True))

    def format_time(self, time: float) -> str | float:
        """Returns a time as the summary shows it: an ISO date, or a number as the table has it."""
        assert self.target.roles.time is not None
        column = self.target.train.table.frame[self.target.roles.time]
        return dates.to_iso_date_or_number(time, column.dtype.is_temporal())

    def last_training_time(self, with_test: bool) -> str | float | None:
        sides = [self.target.train, *[self.target.test, self.target.all_rows_for_refit] * with_test]
        times = [
            side.split_design.time.max()
            for side in sides
            if side and side.split_design.time is not None
        ]
        return self.format_time(max(times)) if times else None

    def summary(self) -> list[PeriodScore]:
        return [
            {
                "start": self.format_time(period.times.min()),
                "end": self.format_time(period.times.max()),
                "rows": len(period.times),
                "score": period.held_out.score(self.target.metric),
                "bias": period.bias,
                "test": period.is_test,
            }
            for period in self.periods
        ]

    def inherited_and_own_period_scores(
        self, metrics: list[Metric], earlier: Sequence[PeriodEndAndScores]
    ) -> list[PeriodEndAndScores]:
        """Returns each period's scores. A refit holds out few periods, so the old model's `earlier`
        periods are included if they came before these."""
        own = [
            (float(period.times.max()), {one.name: period.held_out.score(one) for one in metrics})
            for period in self.periods
        ]
        before = [one for one in earlier if own and one[0] < own[0][0]]
        return [*before[-_MAX_INHERITED_PERIODS:], *own]

    def degradation_notices(self, test_score: ScoreInterval | None) -> list[Notice]:
        """Warns if the last period is the worst, and clearly worse than the periods before it."""
        if (
            len(self.periods) < 2
            or len(self.periods[-1].times) < _MIN_ROWS_IN_LAST_PERIOD
            or not self.search_result.members
        ):
            return []
        (*earlier, last), metric = self.periods, self.target.metric
        score = (
            test_score if last.is_test else score_intervals(last.held_out, [metric])[metric.name]
        )
        signs = [
            *_worse_score_phrases(earlier, last, metric, score),
            *_worse_bias_phrases(earlier, last),
        ]
        if not signs:
            return []
        message = (
            f"The model is getting worse over time: from {self.format_time(last.times.min())} on, "
            f"{', and '.join(signs)}. Fit it again as new rows arrive, and look for what changed."
        )
        return [Notice("getting_worse", message, (str(self.target.roles.time),))]


def widen_test_intervals(
    test: TestScores, metrics: list[Metric], periods: list[PeriodEndAndScores]
) -> TestScores:
    """Widens the test's intervals to allow for the variation between periods.

    A test is one period, and the next period may differ as much as past ones have. So the worse end
    of each interval is at least two standard deviations of the periods' scores from the test score.
    """
    scores = dict(test["scores"])
    for metric in metrics:
        each = np.array([own.get(metric.name, np.nan) for _, own in periods])
        score, end = scores[metric.name], "low" if metric.higher_is_better else "high"
        if score["value"] is None or len(each := each[np.isfinite(each)]) < 2:
            continue
        bound = score["value"] + metric.sign * 2 * each.std(ddof=1)
        bound = max(bound, 0) if each.min() >= 0 and metric is not r2 else bound
        scores[metric.name] = score | {
            end: metric.sign * max(metric.sign * bound, metric.sign * score[end])
        }
    return test | {"scores": scores}


def _worse_score_phrases(
    earlier: list[HeldOutPeriod], last: HeldOutPeriod, metric: Metric, score: ScoreInterval | None
) -> list[str]:
    scores = np.array([period.held_out.score(metric) for period in earlier])
    if not len(scores := scores[np.isfinite(scores)]) or not score or score["value"] is None:
        return []
    worst = metric.sign * score["value"] > max(metric.sign * scores)
    if not (worst and is_clearly_worse(last.held_out, metric, score, scores.mean())):
        return []
    return [f"its {metric.name} is {score['value']:.3g}, against {scores.mean():.3g} before"]


def _worse_bias_phrases(earlier: list[HeldOutPeriod], last: HeldOutPeriod) -> list[str]:
    weights = last.held_out.targets.weights / last.held_out.targets.weights.sum()
    sums = np.bincount(last.held_out.cluster_ids, weights * (last.signed_errors - last.bias))
    usual = np.sqrt(np.mean(np.concatenate([period.signed_errors for period in earlier]) ** 2))
    thresholds = (
        _MIN_BIAS_STANDARD_ERRORS * np.linalg.norm(sums),
        _MIN_BIAS_SHARE_OF_RMSE * usual,
        *(abs(one.bias) for one in earlier),
    )
    if len(sums) < 2 or abs(last.bias) <= max(thresholds):
        return []
    way = "high" if last.bias > 0 else "low"
    return [f"its predictions are too {way} by {abs(last.bias):.3g} on average"]
