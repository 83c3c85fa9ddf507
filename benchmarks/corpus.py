"""Out-of-fold and test predictions, with CPU times, for many trials on many tables.

A trial is run once and kept in a folder. After that any blend of trials is replayed in a moment.
"""

import hashlib
import json
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from fivefold.budget import Budget
from fivefold.fitting.search_driver import evaluator_for_each_target
from fivefold.kernels.threads import limit_threads
from fivefold.options import Options
from fivefold.problem.folding import with_folds
from fivefold.problem.sealing import build_sealed_problem, read_table_for_fit
from fivefold.runtime.blend import Blend
from fivefold.scoring.scorer import Scorer
from fivefold.tuning.ensemble import greedy_blend_weights
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.trial_sizing import plan_within_time
from fivefold.tuning.warmup import warm_up

_PATIENCE = 6  # times its modelled cost, which a trial may take on a slow core


@dataclass(frozen=True, eq=False)
class Trial:
    family: str
    settings: dict
    seconds: float
    out_of_fold: np.ndarray
    test: np.ndarray


class CpuBudget(Budget):
    """Cuts a trial short at the same point, whatever else is running."""

    def seconds_left(self):
        return self.deadline - time.process_time()


class Corpus:
    """The trials of one table."""

    def __init__(self, table, folder):
        options = Options(table.train, table.target, task=table.task, test=table.test, budget=10)
        problem = with_folds(
            build_sealed_problem(read_table_for_fit(options), options),
            options,
            Budget.for_fit(10, None),
            JournalHead(),
        )
        [target] = problem.targets
        self.name, self.folder = table.name, Path(folder) / table.name
        self.evaluator = evaluator_for_each_target(problem, FAMILIES, options.seed)[0]
        self.rows = problem.schema.to_rows(target.test.table)[0]
        self.judge = Scorer(target.task, target.metric, target.test.targets)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.error = cache(self.error)

    def trial(self, family, settings, seconds):
        """The most thorough one that so many modelled core seconds pay for; None if none."""
        key = json.dumps([family, settings, seconds], sort_keys=True).encode()
        digest = hashlib.sha256(key).hexdigest()
        path = self.folder / f"{family}-{digest[:12]}.npz"
        if not path.exists():
            number = int(digest[:6], 16)  # which seeds it
            plan = plan_within_time(self.evaluator, FAMILIES[family], number, settings, seconds)
            np.savez(path, **self._run(plan, seconds) if plan else {})
        with np.load(path) as kept:
            if not kept.files:
                return None
            return Trial(family, settings, float(kept["seconds"]), kept["held"], kept["test"])

    def _run(self, plan, allowance):
        with limit_threads(1):
            warm_up(self.evaluator)
            start = time.process_time()
            outcome = self.evaluator.run(plan, CpuBudget(deadline=start + _PATIENCE * allowance))
            seconds = time.process_time() - start
            if outcome.error:
                raise RuntimeError(f"{self.name}: {plan} failed with {outcome.error}")
            if outcome.result is None:
                return {}
            test = Blend((outcome.result.bag,)).predict(self.rows)
        return {"seconds": seconds, "held": outcome.result.predictions, "test": test}

    def portfolios(self, seconds):
        """Each default family's portfolio, by the family's name and the place in it."""
        stats = self.evaluator.stats
        trials = {
            (name, place): self.trial(name, settings, seconds)
            for name, family in FAMILIES.items()
            if family.by_default and family.supports(stats)
            for place, settings in enumerate(family.portfolio(stats))
        }
        return {key: trial for key, trial in trials.items() if trial}

    def error(self, trials):
        """The test error of the blend of a frozen set of trials: RMSE, or log loss."""
        scorer, trials = self.evaluator.scorer, sorted(trials, key=lambda trial: trial.seconds)
        weights = greedy_blend_weights(
            scorer, np.stack([scorer.reduce_predictions_for_loss(t.out_of_fold) for t in trials])
        )
        held, test = (
            np.tensordot(weights, [getattr(trial, part) for trial in trials], 1)
            for part in ("out_of_fold", "test")
        )
        last_step = scorer.task.fit_final_link(
            held, scorer.targets, self.evaluator.data.targets, True
        )
        loss = self.judge.loss_of_predictions(last_step(test))
        return loss if scorer.task.class_count else np.sqrt(loss)
