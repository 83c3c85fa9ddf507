"""A metric of the user's may be slow. What a budget keeps back for it, and whether it can steer."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fivefold.budget import Budget, Stopwatch
from fivefold.errors import Notice
from fivefold.tuning.evaluator import TrialEvaluator

_STEERING_CALLS = 2500  # of a metric, that the least search steered by it makes
# Calls of the metric that the closing steps would like, and need; and the most of the budget that
# is kept back for each.
_LIKED, _NEEDED = (2000, 0.15), (50, 0.7)
_MOST_TIMED = 0.1  # of the budget; a first call that takes longer is not made again


def with_timed_metric(evaluator: TrialEvaluator, budget: Budget) -> TrialEvaluator:
    """Times a call of a metric that is not our own, and says whether the search can steer by it."""
    if not budget.timed or evaluator.metric.vectorised:
        return evaluator
    scorer = evaluator.scorer
    guess = scorer.task.constant(scorer.targets, evaluator.loss)
    guesses = np.full((len(scorer.targets), *np.shape(guess)), guess)

    def call() -> float:
        watch = Stopwatch()
        # It may well be undefined for a constant; if it fails on real answers, a trial says so.
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            scorer.score(guesses)
        return watch.elapsed()

    if (seconds := call()) < budget.share(_MOST_TIMED):  # the first call may import or compile
        seconds = min(seconds, call())
    slow = _STEERING_CALLS * seconds > budget.seconds
    return replace(evaluator, metric_seconds=seconds, slow_metric=slow)


def metric_reserve(evaluator: TrialEvaluator, budget: Budget) -> float:
    """The seconds to keep back for the closing steps' calls of the metric."""
    seconds = evaluator.metric_seconds
    return max(min(calls * seconds, budget.share(share)) for calls, share in (_LIKED, _NEEDED))


def slow_metric_notices(evaluator: TrialEvaluator) -> list[Notice]:
    metric, steering = evaluator.metric, evaluator.scorer.steering
    if not evaluator.slow_metric or metric.proxy is not metric:
        return []
    message = (
        f"A call of {metric.name} takes {1000 * evaluator.metric_seconds:.3g} ms, too long to "
        f"steer by within the budget, so {steering.name} chose the model. It is still scored "
        f"by {metric.name}. To steer by it, give trials, or a budget above "
        f"{_STEERING_CALLS * evaluator.metric_seconds:,.0f} s."
    )
    return [Notice("slow_metric", message)]
