"""`fit` for a list of targets: one split and one search, then a finish for each target."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fivefold.arrays import Array
from fivefold.auto.affording import with_timed_metric
from fivefold.auto.families import check_families
from fivefold.auto.finishing import Finish, closing_deadline, sketch_for
from fivefold.auto.joint_roles import JointRoles, having, one_at_a_time, with_even_share
from fivefold.auto.joint_summary import joint_summary
from fivefold.auto.roles import Roles
from fivefold.auto.sealing import Sealed, check_variety, target_notices
from fivefold.auto.searching import opened, subject_of, time_to_keep
from fivefold.auto.several_model import SeveralModel
from fivefold.auto.summary import given_options
from fivefold.errors import InputError
from fivefold.folds import Fold, within
from fivefold.kernels.pacing import one_of, paced
from fivefold.metrics.names import resolve
from fivefold.options import Options
from fivefold.selection.dataset import Dataset, ScopedCache
from fivefold.tables import Reading
from fivefold.tables.rows import Rows
from fivefold.tasks import loss_and_metric as aims
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.journal import RecordedProblem
from fivefold.tuning.outcome import Outcome
from fivefold.tuning.search import Clock, Search
from fivefold.tuning.turns import JointEvaluator, Turns
from fivefold.tuning.warmup import machine_slowness


class Several:
    """Made from the rows and the folds that the targets have in common."""

    def __init__(self, joint: Sealed, evaluator: TrialEvaluator, options: Options) -> None:
        assert isinstance(joint.roles, JointRoles)
        self.joint, self.options = joint, options
        self.names = [roles.target.name for roles in joint.roles.each]
        limit = options.max_latency and options.max_latency / len(self.names)
        self.share = replace(with_even_share(options), max_latency=limit)
        self._subsets: dict[bytes, tuple[Rows, list[Fold]]] = {}
        each = [self._problem(roles, evaluator) for roles in joint.roles.each]
        self.sealed = [sealed for sealed, _ in each]
        slowness = 1.0 if options.trials else machine_slowness()
        self.evaluator = JointEvaluator.of([evaluator for _, evaluator in each])
        self.turns = Turns(self.evaluator, slowness)

    def _problem(self, roles: Roles, common: TrialEvaluator) -> tuple[Sealed, TrialEvaluator]:
        joint, task, name = self.joint, roles.task, roles.target.name
        train, known = having(roles, joint.train, "training")
        check_variety(train.targets.y, roles.target)
        rows, folds = self._subset(known, common)
        if not (folds := [f for f in folds if np.ptp(train.targets.y[f.train]) > 0]):
            raise InputError(f"Too few rows have a value of {name!r} to make folds. Leave it out.")
        test = joint.test and having(roles, joint.test, "test")[0]
        whole = joint.whole and having(roles, joint.whole, "training")[0]
        every = train.targets if test is None else train.targets.joined(test.targets)

        asked = None if self.options.metric is None else resolve(self.options.metric)
        asked = aims.metric_for(asked, task, roles.target)
        loss, metric = aims.loss_and_metric(self.options.loss, asked, task, train.targets, name)
        metric.check_targets(every.y, name)
        sealed_test = test if len(joint.test_rows) else None
        notices = [n for n in joint.notices if n.code != "missing_target" or name in n.columns]
        sealed = replace(
            joint,
            roles=roles,
            metric=metric,
            loss=loss,
            train=train,
            rows=rows,
            test=test,
            test_rows=joint.test_rows if sealed_test is None else sealed_test.positions,
            notices=notices + target_notices(roles, rows, train, sealed_test, every),
            whole=whole,
            sample=None,  # or the table would be read again for each target
            folds=joint.folds and folds,
        )
        data = Dataset(
            rows, train.targets, task.classes, tuple(folds), ScopedCache(common.data.cache, name)
        )
        evaluator = replace(
            common, data=data, task=task, design=train.design, metric=metric, loss=loss
        )
        check_families(dict(common.families), evaluator.stats, self.options.families is not None)
        return sealed, with_timed_metric(evaluator, self.share)

    def _subset(self, known: Array, common: TrialEvaluator) -> tuple[Rows, list[Fold]]:
        """Targets that the same rows have get the very same folds, and so share work on them."""
        if (key := known.tobytes()) not in self._subsets:
            rows = self.joint.rows if known.all() else self.joint.rows[known]
            self._subsets[key] = rows, within(common.data.folds, known)
        return self._subsets[key]

    def search(
        self, problem: RecordedProblem, clock: Clock, watch: Callable[[list[Outcome]], None]
    ) -> Search:
        options, turns, count = self.options, self.turns, len(self.names)

        def subject() -> dict[str, object]:
            each = [subject_of(sealed, options, self.evaluator.families) for sealed in self.sealed]
            lists = {name: [own[name] for own in each] for name in ("target", "positive", "data")}
            return each[0] | lists

        def watch_all(outcomes: list[Outcome]) -> None:
            """The targets' scores have no best in common, so only the rounds of trials show."""
            watch([replace(outcome, result=None) for outcome in outcomes[::count]])

        with opened(self.evaluator, subject, problem, options, clock) as (runner, journal):
            search = Search(turns, runner, clock, journal, watch_all)
            if options.trials is not None:
                search.for_count(options.trials * count)
                return search
            each = [(time_to_keep(s.evaluator, self.share), s) for s in turns.each]
            markup = max(markup for (_, markup), _ in each)
            search.for_time(lambda _: sum(reserve(own) for (reserve, _), own in each), markup)
            return search

    def model(
        self, search: Search, clock: Clock, weights: Sequence[Sequence[float]] | None = None
    ) -> SeveralModel:
        """Each target's closing steps get an even part of the time that is then left.

        `weights`, if given, are those of each target's trials in its blend.
        """
        parts, end = [], closing_deadline(clock).at
        for target, sealed in enumerate(self.sealed):
            later = 1 - 1 / (len(self.names) - target)
            for_later = 0.0 if math.isinf(end) else later * max(0, end - time.perf_counter())
            own = replace(clock, start=clock.start - for_later)
            finished, given = self.turns.part(search, target), weights and weights[target]
            with paced(closing_deadline(own)), one_of(len(self.names)):
                finish = Finish(sealed, finished, self._alone(sealed), own, given or None)
                parts.append(finish.model(sketched=False))
        for part in parts:
            part.summary["seconds"] = round(clock.elapsed(), 3)
        options = given_options(self.options)
        summary = joint_summary([part.summary for part in parts], options, self.joint)
        sketch = sketch_for(self.joint, summary)
        for part in parts:
            part._sketch = sketch
        return SeveralModel.of(parts, summary, self.joint.test_rows)

    def _alone(self, sealed: Sealed) -> Options:
        """The options of a fit of this target alone, to which the others are no features either."""
        name = sealed.roles.target.name
        own = one_at_a_time(self.share)[self.names.index(name)]
        drop = [*Reading.of(self.options).drop, *(other for other in self.names if other != name)]
        return replace(own, drop=drop)
