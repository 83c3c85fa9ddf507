"""Sets up and runs every kind of search: for one target or several, a refit, or a forecast."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing

import numpy as np

from fivefold.budget import Budget
from fivefold.errors import InputError
from fivefold.fitting.families import check_families
from fivefold.fitting.lineage import Lineage
from fivefold.fitting.metric_timing import metric_reserve, with_timed_metric
from fivefold.fitting.progress import Progress
from fivefold.folds import Fold, within
from fivefold.problem.problem import Problem
from fivefold.selection.dataset import CACHE_BYTES, Cache, Dataset, ScopedCache
from fivefold.tables.rows import Rows
from fivefold.tuning.cluster import Cluster
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.journal import Journal
from fivefold.tuning.recency import with_recency
from fivefold.tuning.runners import Threads
from fivefold.tuning.schedule import Schedule
from fivefold.tuning.screening import with_screens
from fivefold.tuning.search import Search, SearchRecord
from fivefold.tuning.warmup import warm_up

# A cost model of the time to choose and score the blend after the search.
_CLOSING = 0.15
_A_HELD_ROW = 6e-6
_MOST_FOR_ROWS = 0.4  # caps the total over the held-out rows
_A_CELL = 4e-9
_A_PROBABILITY = 1.5e-7  # for each row and class of a multiclass target
# The largest share of the budget that is reserved for each step.
_MOST_CLOSING_SHARE = 0.2
_MOST_CLASSES_SHARE = 0.3
_MOST_HEAD_SHARE = 0.12
# The cache for a search on a sample holds a few times the sample's own bytes.
_LEAST_CACHE = 2**26
_CACHED_COPIES = 4


def search(
    problem: Problem,
    families: Mapping[str, BaseFamily],
    budget: Budget,
    progress: Progress,
    *,
    seed: int,
    named: bool = False,
    refits: int = 0,
    blend: bool = True,
    reserves: Mapping[str, float] | None = None,
    scheduler: object = None,
    journal: Callable[[], Journal] | None = None,
    lineages: Sequence[Lineage] = (),
    more: Callable[[Schedule], float] | None = None,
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
    evaluators = evaluators_for(problem, families, seed, named)
    searching, share = budget.without_overrun(), budget.divided(len(evaluators))
    if not lineages:
        evaluators = [with_timed_metric(evaluator, share) for evaluator in evaluators]
        with budget.watch.paused(), progress.compiling():
            warm_up(evaluators[0])
        each = [_closing_reserves(evaluator, share) for evaluator in evaluators]
        searching.reserves |= {name: sum(own[name] for own in each) for name in each[0]}
        searching.reserves |= reserves or {}
    with ExitStack() as stack:
        opened = stack.enter_context(closing(journal())) if journal else None
        runner = (
            Threads(evaluators) if scheduler is None else Cluster(evaluators, scheduler, budget)
        )
        stack.callback(runner.close)
        watch = progress.watcher([target.metric for target in problem.targets], budget)
        running = Search(evaluators, runner, searching, opened, watch)
        if lineages:
            pairs = enumerate(zip(lineages, evaluators, strict=True))
            count = len(lineages)
            running.replay([p for k, (own, e) in pairs for p in own.plans_for(e, k, count)])
        else:
            running.run(refits, blend, more)
        return running.records()


def evaluators_for(
    problem: Problem, families: Mapping[str, BaseFamily], seed: int, named: bool = False
) -> list[TrialEvaluator]:
    """Returns a trial evaluator for each target.

    Targets that are present in the same rows get the same fold objects, and so share work on them.
    """
    # With one fold, there is one copy of an encoding.
    capacity = CACHE_BYTES if len(problem.repeats[0]) > 1 else CACHE_BYTES // 2
    if problem.extends:  # the memory is for the training that follows
        capacity = min(capacity, max(_LEAST_CACHE, _CACHED_COPIES * problem.rows.values.nbytes))
    cache = Cache(capacity)
    screened, evaluators = with_screens(families, problem.rows, problem.derived), []
    subsets: dict[bytes, tuple[Rows, Sequence[Fold]]] = {
        np.ones(len(problem.rows), bool).tobytes(): (problem.rows, problem.folds)
    }
    for target in problem.targets:
        if (key := target.known.tobytes()) not in subsets:
            subsets[key] = problem.rows[target.known], within(problem.folds, target.known)
        (rows, folds), own = subsets[key], cache
        if len(problem.targets) > 1:
            own = ScopedCache(cache, target.name)
            if not (folds := [fold for fold in folds if np.ptp(target.training.y[fold.train])]):
                raise InputError(
                    f"Too few rows have a value of {target.name!r} to make folds. Leave it out."
                )
        evaluator = TrialEvaluator(
            Dataset(rows, target.training, target.task.classes, tuple(folds), own),
            target.task,
            target.design,
            target.metric,
            target.loss,
            with_recency(target.task.searched(screened), rows, target.design),
            seed,
            len(problem.repeats),
            problem.monotonic,
            problem.text_encoder,
        )
        check_families(families, evaluator.stats, named)
        evaluators.append(evaluator)
    return evaluators


def _closing_reserves(evaluator: TrialEvaluator, budget: Budget) -> dict[str, float]:
    """Returns the seconds that one target needs after its search, by step name."""
    data, task = evaluator.data, evaluator.task
    for_rows = min(_MOST_FOR_ROWS, _A_HELD_ROW * len(evaluator.held))
    modelled = {
        "blend": (_CLOSING + for_rows + _A_CELL * data.X.values.size, _MOST_CLOSING_SHARE),
        "classes": (_A_PROBABILITY * len(data.y) * (task.width - 1), _MOST_CLASSES_SHARE),
        "head": (task.head_seconds(len(evaluator.once)), _MOST_HEAD_SHARE),
    }
    return {"metric": metric_reserve(evaluator, budget)} | {
        name: min(seconds * budget.slowness, budget.share(most))
        for name, (seconds, most) in modelled.items()
    }
