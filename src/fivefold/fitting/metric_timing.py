"""Times a user-defined metric, which may be slow.

The timing decides how much of the budget is reserved for scoring, and whether the search can use
that metric to rank its candidates.
"""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import Notice
from fivefold.tuning.evaluator import TrialEvaluator

_MIN_METRIC_CALLS_PER_SEARCH = 2500  # even the shortest search calls its metric this often
# Each pair is a number of metric calls in the finishing steps, and the largest share of the budget
# that is reserved for those calls.
_WANTED_CALLS_AND_MAX_SHARE = 2000, 0.15
_NEEDED_CALLS_AND_MAX_SHARE = 50, 0.7
_MAX_TIMING_BUDGET_SHARE = 0.1  # a first call that takes more of the budget is not repeated


def evaluator_with_metric_timing(evaluator: TrialEvaluator, budget: Budget) -> TrialEvaluator:
    """Times one call of a metric that is not built in. Returns the evaluator with that time, and
    with whether the metric is too slow to rank candidates by."""
    if not budget.is_timed or evaluator.metric.vectorised:
        return evaluator
    scorer = evaluator.scorer
    guess = scorer.task.constant_for_loss(scorer.targets, evaluator.loss)
    guesses = np.full((len(scorer.targets), *np.shape(guess)), guess)

    def call() -> float:
        watch = Stopwatch()
        # The metric may be undefined for a constant. A trial reports any failure on real outputs.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            scorer.score(guesses)
        return watch.elapsed()

    # The first call may import or compile, so a second call is timed too.
    if (seconds := call()) < budget.share_in_seconds(_MAX_TIMING_BUDGET_SHARE):
        seconds = min(seconds, call())
    slow = _MIN_METRIC_CALLS_PER_SEARCH * seconds > budget.seconds
    return replace(evaluator, seconds_per_metric_call=seconds, has_slow_metric=slow)


def metric_reserve_seconds(evaluator: TrialEvaluator, budget: Budget) -> float:
    """Returns the seconds to reserve for calls of the metric after the search."""
    seconds = evaluator.seconds_per_metric_call
    return max(
        min(calls * seconds, budget.share_in_seconds(share))
        for calls, share in (_WANTED_CALLS_AND_MAX_SHARE, _NEEDED_CALLS_AND_MAX_SHARE)
    )


def slow_metric_notices(evaluator: TrialEvaluator) -> list[Notice]:
    metric, steering = evaluator.metric, evaluator.scorer.search_metric
    if not evaluator.has_slow_metric or metric.tuning_proxy is not metric:
        return []
    message = (
        f"A call of {metric.name} takes {1000 * evaluator.seconds_per_metric_call:.3g} ms, too "
        f"long to guide the search within the budget, so {steering.name} chose the model. It is "
        f"still scored by {metric.name}. To search by your metric, give trials, or a budget above "
        f"{_MIN_METRIC_CALLS_PER_SEARCH * evaluator.seconds_per_metric_call:,.0f} s."
    )
    return [Notice("slow_metric", message)]
