"""Extrapolates the learning curve of a sampled table, to split the budget between searching and
training on all rows, and to say what a longer budget would gain.

The loss is modelled as a + b / √rows.
"""

from contextlib import suppress

import numpy as np

from fivefold.budget import Budget, Expired
from fivefold.errors import Notice
from fivefold.kernels.threads import allowed_threads
from fivefold.problem.problem import TableProblem
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.search_result import SearchResult

_SAMPLE_SEARCH_BUDGET_SHARE = 0.2
_MAX_EXTRA_SEARCH_BUDGET_SHARE = 0.25  # of the budget, given to the search if the curve is flat
_FLAT_CURVE_MAX_GAIN = 0.02  # the curve is nearly flat if all the rows would save less of the loss
_TRAINING_TIME_SAFETY_FACTOR = 4  # training on all rows keeps this many times its estimated time
_NEARLY_ALL_ROWS_SHARE = 0.999


def extrapolated_loss_reduction(
    rows: tuple[float, float, float], smaller_loss: float, loss: float
) -> float:
    """Given the losses at the first two row counts, returns the share of the loss that training on
    the third count would save."""
    steps = np.diff(np.array(rows, float) ** -0.5)
    return float((smaller_loss - loss) * steps[1] / min(steps[0], -1e-12) / (abs(loss) or 1))


def all_rows_reserve_seconds(problem: TableProblem, budget: Budget, other_reserves: float) -> float:
    """Returns the seconds that a search on a sample must leave for training on all the rows.
    `other_reserves` is the seconds already reserved for other steps."""
    return (
        max(0.0, (1 - _SAMPLE_SEARCH_BUDGET_SHARE) * budget.seconds - other_reserves)
        * problem.trains_beyond_sample
    )


def extra_search_seconds(problem: TableProblem, budget: Budget, schedule: Schedule) -> float:
    """Returns how many of the seconds reserved for training on all rows go back to the search.

    The flatter the learning curve, the more go back. The slope is found by refitting the best trial
    on a quarter of its rows.
    """
    if not schedule.completed_trials:
        return 0.0
    evaluator = schedule.evaluator
    outcome, result = min(schedule.completed_trials, key=lambda d: d[1].loss)
    rows, fold = min(outcome.plan.rows, evaluator.stats.max_train_rows), evaluator.data.folds[-1]
    needed = (
        _TRAINING_TIME_SAFETY_FACTOR
        * outcome.seconds
        / allowed_threads()
        * problem.rows_read
        / rows
    )
    spare = min(_MAX_EXTRA_SEARCH_BUDGET_SHARE * budget.seconds, budget.seconds_left() - needed)
    if spare <= outcome.seconds or not evaluator.families[outcome.plan.family].is_interruptible:
        return 0.0
    with suppress(Expired, ValueError), budget.child(spare / 2).enforced():
        bag = evaluator.refit_best_candidate(
            outcome.plan, result, evaluator.subsampled_fold(fold, rows // 4)
        )
        held = evaluator.data.X[fold.held]
        loss = evaluator.scorer.loss_of_predictions(held.scale_by_exposure(bag.predict(held, {})))
        expected_gain = extrapolated_loss_reduction(
            (rows // 4, rows, problem.rows_read), loss, result.loss
        )
        return float(spare * np.clip(1 - expected_gain / _FLAT_CURVE_MAX_GAIN, 0, 1))
    return 0.0


def unused_rows_notices(
    problem: TableProblem,
    search_result: SearchResult,
    outcomes: list[Outcome],
    available: float,
    budget: Budget,
) -> list[Notice]:
    """Warns if the model learned from only some of the `available` training rows, and says why."""
    if problem.sample is None or problem.roles.subject:
        return []
    searched = f"a random {len(problem.rows):,} of {problem.rows_read:,} rows"
    tried = [outcome for outcome in outcomes if outcome.origin]
    used = [outcome for outcome, *_ in search_result.members if outcome.origin]
    if not problem.trains_beyond_sample:
        message = (
            f"Of {problem.rows_read:,} rows, a random {len(problem.sample.positions):,} were "
            f"loaded, and the search learned from {len(problem.rows):,} of those. To load more, "
            "give max_rows."
        )
    elif not tried:
        message = f"The model learned from {searched}. A longer budget may use more rows."
    elif not used:
        most = max(outcome.plan.rows for outcome in tried)
        message = f"The model learned from {searched}, as training on {most:,} did no better."
    elif (
        fullest := max(used, key=lambda one: one.plan.rows)
    ).plan.rows < _NEARLY_ALL_ROWS_SHARE * available:
        message = _unused_rows_message(fullest, search_result, available, budget)
    else:
        return []
    return [Notice("sampled", message)]


def _unused_rows_message(
    outcome: Outcome, search_result: SearchResult, available: float, budget: Budget
) -> str:
    origin, reached, evaluator = outcome.origin, outcome.plan.rows, search_result.evaluator
    assert outcome.result and origin and origin.result
    rows = min(origin.plan.rows, evaluator.stats.max_train_rows), reached, available
    saved = extrapolated_loss_reduction(rows, origin.result.loss, outcome.result.loss)
    worth = f"up to about {min(saved, 0.99):.1%}" if saved >= 0.001 else "under 0.1%"
    longer = (
        f"a budget of about {budget.seconds * available / reached:,.0f} s, and " * budget.is_timed
    )
    return (
        f"The model learned from {reached:,} of about {available:,.0f} training rows. By its "
        f"learning curve, all of them would lower its {evaluator.scorer.search_metric.name} by "
        f"{worth}. That needs {longer}the memory for them."
    )
