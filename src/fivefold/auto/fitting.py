"""`fit`: read, seal the test rows, search, open the test once."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np

from fivefold._version import __version__
from fivefold.auto import summary as parts
from fivefold.auto.model import Model
from fivefold.auto.options import Problem, Search, gather
from fivefold.auto.progress import Progress
from fivefold.auto.roles import Labelled
from fivefold.auto.sealing import Sealed, read_for, seal
from fivefold.auto.searching import EVIDENCE_SHARE, refits_on_training_rows, run_search, workbench
from fivefold.diagnosis import Study, gather_evidence
from fivefold.errors import InputError
from fivefold.kernels.threads import Deadline, limit, serial_blas, until
from fivefold.metrics.intervals import Answers
from fivefold.selection.dataset import Dataset
from fivefold.selection.folds import Design
from fivefold.tables import Reading, Table
from fivefold.tables.rows import Rows
from fivefold.tuning.blend import Blend
from fivefold.tuning.conformal import Conformal
from fivefold.tuning.finish import Found, conclude, constant_blend
from fivefold.tuning.outcome import results_of
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up


def fit(table: Any, target: Any = None, **options: Any) -> Model:
    """Find a model that predicts the column `target` of a file, or of a pandas or Polars frame.

    Reading: `header`, `separator`, `encoding`, `sheet`, `missing`, `date_format`, `kinds`, `drop`.
    Problem: `task`, `positive`, `weight`, `group`, `time`, `test_size` (0.2), `test`, `folds` (5),
    `seed` (0). Search: `metric`, `budget` (30 seconds), `trials`, `families`, `blend`,
    `refit_all`, `threads`, `journal`, `scheduler`. Each is described in docs/reference.md.

    Progress shows on a terminal. Warnings about the data are in the model's `summary`.
    """
    if target is None:
        raise InputError("Name the column to predict, as target.")
    reading, problem, search = gather(options | {"target": target}, Reading, Problem, Search)
    with Progress(search) as progress, limit(search.threads), serial_blas:
        return _fit(read_for(table, reading, problem), reading, problem, search, progress)


def _fit(
    table: Table, reading: Reading, problem: Problem, search: Search, progress: Progress
) -> Model:
    clock = Clock(math.inf if search.trials else search.budget, time.perf_counter())
    sealed = seal(table, problem, search.metric)
    del table
    bench = workbench(sealed, problem, search)
    with clock.paused(), progress.compiling():
        warm_up(bench.shape)

    run = run_search(bench, sealed, problem, search, clock, progress.watcher(sealed.metric, clock))
    budget = Search.budget if search.trials else search.budget
    found = conclude(bench, run.outcomes, search.blend, budget)
    blend = found.blend
    if refits_on_training_rows(bench, search):
        with until(Deadline(clock.start + 1.05 * clock.budget + 0.3)):
            blend = found.refitted()

    test_rows, odd = (None, []) if sealed.test is None else sealed.schema.rows(sealed.test.table)
    conformal = (
        None if bench.data.classes else Conformal.of(found.answers.y, found.answers.predictions)
    )
    study = _study(sealed, found, blend, test_rows, conformal)
    test = (
        parts.test_section(study.answers, study.constant, sealed.metric) if study.tested else None
    )
    spare = math.inf if search.trials else EVIDENCE_SHARE * budget
    spare = min(spare, 1.05 * clock.budget + 0.5 - clock.elapsed())  # the steps above may run late
    evidence = gather_evidence(study, Deadline(time.perf_counter() + spare))
    if search.refit_all and sealed.test is not None and test_rows is not None:
        blend = found.refitted(*_all_rows(sealed, sealed.test, test_rows))

    short = not search.trials and len(results_of(run.outcomes)) < min(2, len(search.family_names()))
    notices = sealed.notices + [
        n for n in odd if n.code not in {"unseen"} | {m.code for m in sealed.notices}
    ]
    notices += parts.search_notices(found, run.outcomes, run.interrupted, short)
    target, binary = sealed.roles.target, sealed.roles.target.task == "binary"
    summary = {
        "task": target.task,
        "task_reason": target.reason,
        "target": target.name,
        "metric": sealed.metric.name,
        "higher_is_better": sealed.metric.higher_is_better,
        "classes": target.classes,
        "positive": None
        if target.classes is None or not binary
        else target.classes[target.positive],
        "threshold": found.answers.threshold if binary else None,
        "table": sealed.table.name,
        "rows": sealed.rows_read,
        "training_rows": len(sealed.rows),
        "columns": {
            name: kind for name, kind in sealed.schema.kinds.items() if name != target.name
        },
        "folds": len(bench.data.folds),
        "test": test,
        "estimate": found.estimate,
        "trials": len(run.outcomes),
        "resumed_trials": run.resumed,
        "leaderboard": parts.leaderboard(found, run.outcomes),
        "winner": parts.winner(found),
        "refit_all": bool(search.refit_all),
        "importance": evidence.importance,
        "diagnosis": evidence.verdict,
        "warnings": [notice.as_dict() for notice in notices],
        "options": parts.given_options(reading, problem, search),
        "version": __version__,
        "seconds": round(clock.elapsed(), 3),
    }
    model = Model(
        parts.plain(summary),
        sealed.test_rows,
        sealed.table.layout,
        sealed.schema,
        sealed.roles,
        blend,
        conformal,
        evidence,
    )
    model._metric = sealed.metric
    return model


def _study(
    sealed: Sealed, found: Found, blend: Blend, test_rows: Rows | None, conformal: Conformal | None
) -> Study:
    """Open the test, and lay out all that the evidence is drawn from."""
    bench, test = found.bench, sealed.test
    answers, positions = found.answers, sealed.train.positions[bench.held]
    if test is not None and test_rows is not None:
        predictions, positions = blend.predict(test_rows), test.positions
        answers = replace(
            answers,
            y=test.y,
            predictions=predictions,
            weights=test.weights,
            clusters=test.design.clusters(),
        )
    guess = constant_blend(bench.data, bench.metric.name).predict(sealed.rows[:1])
    constant: Answers = replace(
        answers, predictions=np.repeat(guess, len(answers.y), axis=0), threshold=0.5
    )

    def leader_on(rows: int) -> tuple[Any, Any]:
        leader, used = found.leader_on(rows)
        return leader.predict, used

    last = bench.data.folds[-1]
    return Study(
        sealed.metric,
        sealed.rows,
        sealed.train.y,
        sealed.train.weights,
        blend.predict,
        last.train,
        last.held,
        found.blend.of_last_fold().predict,
        leader_on if found.members else None,
        found.members[0][0].seconds / len(bench.data.folds) if found.members else 0.0,
        answers,
        positions,
        test is not None,
        constant,
        conformal,
    )


def _all_rows(sealed: Sealed, test: Labelled, test_rows: Rows) -> tuple[Dataset, Design]:
    """The training and test rows together."""
    train = sealed.train

    def both(ours: Any, theirs: Any, otherwise: float) -> Any:
        if ours is None:
            return None
        return np.append(ours, np.full(len(test.y), otherwise) if theirs is None else theirs)

    y = np.append(train.y, test.y)
    units = np.append(train.design.units, test.design.units + train.design.units.max() + 1)
    design = Design(
        np.append(train.design.strata, test.design.strata),
        units,
        both(train.design.time, test.design.time, np.inf),
    )
    weights = both(train.weights, test.weights, 1.0)
    return Dataset(sealed.rows.joined(test_rows), y, weights, sealed.roles.class_count, ()), design
