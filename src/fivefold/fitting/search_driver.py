"""Sets up and runs every kind of search: for one target or several, a refit, or a forecast."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np

from fivefold.budget import Budget
from fivefold.errors import InputError
from fivefold.fitting.families import check_families
from fivefold.fitting.metric_timing import evaluator_with_metric_timing, metric_reserve_seconds
from fivefold.fitting.progress import Progress
from fivefold.fitting.refit_recipe import RefitRecipe
from fivefold.folds import Fold, restrict_folds_to_rows
from fivefold.problem.problem import Problem
from fivefold.selection.dataset import MAX_CACHE_BYTES, Cache, Dataset, ScopedCache
from fivefold.tables.rows import Rows
from fivefold.tuning.dask_runner import DaskRunner
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import Journal
from fivefold.tuning.recency import with_recency_settings
from fivefold.tuning.runners import ThreadRunner
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.screening import with_column_screening
from fivefold.tuning.search import Search, SearchRecord
from fivefold.tuning.warmup import warm_up

# A cost model of the time to choose and score the blend after the search.
_BLEND_FIXED_SECONDS = 0.15
_BLEND_SECONDS_PER_ROW = 6e-6
_BLEND_ROW_COST_CAP_SECONDS = 0.4  # caps the total over the held-out rows
_BLEND_SECONDS_PER_CELL = 4e-9
_SECONDS_PER_CLASS_PROBABILITY = 1.5e-7  # for each row and class of a multiclass target
# The largest share of the budget that is reserved for each step.
_MAX_BLEND_BUDGET_SHARE = 0.2
_MAX_MULTICLASS_BUDGET_SHARE = 0.3
_MAX_HEAD_BUDGET_SHARE = 0.12
# The cache for a search on a sample holds a few times the sample's own bytes.
_MIN_CACHE_BYTES = 2**26
_MAX_CACHED_DATA_COPIES = 4


def search(
    problem: Problem,
    families: Mapping[str, BaseFamily],
    budget: Budget,
    progress: Progress,
    *,
    seed: int,
    user_chose_families: bool = False,
    refits: int = 0,
    blend: bool = True,
    reserves: Mapping[str, float] | None = None,
    scheduler: object = None,
    journal: Callable[[], Journal] | None = None,
    recipes: Sequence[RefitRecipe] = (),
    extra_seconds: Callable[[Schedule], float] | None = None,
) -> list[SearchRecord]:
    """Runs the trials, and returns a record of them for each target.

    Args:
        user_chose_families: Whether the user listed the families, so that each must suit the task.
        refits: How many times the members will be trained again after the search, which leaves
            time for that.
        blend: Whether the model may have several members.
        reserves: Seconds to leave for the caller's own later steps, by name.
        journal: A function that opens the journal. It is called once the families are checked.
        recipes: For a refit, each target's trials, which are run in place of a search.
        extra_seconds: A function that says, given the results so far, how many of the reserved
            seconds the search may use after all.
    """
    evaluators = evaluator_for_each_target(problem, families, seed, user_chose_families)
    searching, share = budget.without_overrun(), budget.per_target(len(evaluators))
    if not recipes:
        evaluators = [evaluator_with_metric_timing(evaluator, share) for evaluator in evaluators]
        with budget.stopwatch.paused(), progress.announcing_compilation():
            warm_up(evaluators[0])
        each = [_post_search_seconds_by_step(evaluator, share) for evaluator in evaluators]
        searching.reserved_seconds_by_purpose |= {
            name: sum(own[name] for own in each) for name in each[0]
        }
        searching.reserved_seconds_by_purpose |= reserves or {}
    with ExitStack() as stack:
        opened = stack.enter_context(closing(journal())) if journal else None
        runner = (
            ThreadRunner(evaluators)
            if scheduler is None
            else DaskRunner(evaluators, scheduler, budget)
        )
        stack.callback(runner.close)
        watch = progress.trial_callback([target.metric for target in problem.targets], budget)
        running = Search(evaluators, runner, searching, opened, watch)
        if recipes:
            pairs = enumerate(zip(recipes, evaluators, strict=True))
            count = len(recipes)
            running.run_given_plans(
                [p for k, (own, e) in pairs for p in own.trial_plans_for(e, k, count)]
            )
        else:
            running.run(refits, blend, extra_seconds)
        return running.records_by_target()


def evaluator_for_each_target(
    problem: Problem,
    families: Mapping[str, BaseFamily],
    seed: int,
    user_chose_families: bool = False,
) -> list[TrialEvaluator]:
    """Returns a trial evaluator for each target.

    Targets that are present in the same rows get the same fold objects, and so share work on them.
    """
    # With one fold, there is one copy of an encoding.
    capacity = MAX_CACHE_BYTES if len(problem.repeated_folds[0]) > 1 else MAX_CACHE_BYTES // 2
    if problem.trains_beyond_sample:  # the memory is for the training that follows
        capacity = min(
            capacity, max(_MIN_CACHE_BYTES, _MAX_CACHED_DATA_COPIES * problem.rows.values.nbytes)
        )
    cache = Cache(capacity)
    screened = with_column_screening(families, problem.rows, problem.derived_column_positions)
    evaluators = []
    subsets: dict[bytes, tuple[Rows, Sequence[Fold]]] = {
        np.ones(len(problem.rows), bool).tobytes(): (problem.rows, problem.folds)
    }
    for target in problem.targets:
        if (key := target.labelled_mask.tobytes()) not in subsets:
            subsets[key] = (
                problem.rows[target.labelled_mask],
                restrict_folds_to_rows(problem.folds, target.labelled_mask),
            )
        (rows, folds), target_cache = subsets[key], cache
        if len(problem.targets) > 1:
            target_cache = ScopedCache(cache, target.name)
            if not (
                folds := [fold for fold in folds if np.ptp(target.training_targets.y[fold.train])]
            ):
                raise InputError(
                    f"Too few rows have a value of {target.name!r} to make folds. Leave it out."
                )
        evaluator = TrialEvaluator(
            Dataset(
                rows, target.training_targets, target.task.class_count, tuple(folds), target_cache
            ),
            target.task,
            target.split_design,
            target.metric,
            target.loss,
            with_recency_settings(
                target.task.families_to_search(screened), rows, target.split_design
            ),
            seed,
            len(problem.repeated_folds),
            problem.monotonic_directions,
            problem.text_encoder,
        )
        check_families(families, evaluator.stats, user_chose_families)
        evaluators.append(evaluator)
    return evaluators


def _post_search_seconds_by_step(evaluator: TrialEvaluator, budget: Budget) -> dict[str, float]:
    """Returns the seconds that one target needs after its search, by step name."""
    data, task = evaluator.data, evaluator.task
    for_rows = min(
        _BLEND_ROW_COST_CAP_SECONDS, _BLEND_SECONDS_PER_ROW * len(evaluator.held_out_row_indices)
    )
    modelled = {
        "blend": (
            _BLEND_FIXED_SECONDS + for_rows + _BLEND_SECONDS_PER_CELL * data.X.values.size,
            _MAX_BLEND_BUDGET_SHARE,
        ),
        "classes": (
            _SECONDS_PER_CLASS_PROBABILITY * len(data.y) * (task.prediction_width - 1),
            _MAX_MULTICLASS_BUDGET_SHARE,
        ),
        "head": (
            task.estimate_head_seconds(len(evaluator.first_position_of_each_row)),
            _MAX_HEAD_BUDGET_SHARE,
        ),
    }
    return {"metric": metric_reserve_seconds(evaluator, budget)} | {
        name: min(seconds * budget.machine_slowness, budget.share_in_seconds(most))
        for name, (seconds, most) in modelled.items()
    }
