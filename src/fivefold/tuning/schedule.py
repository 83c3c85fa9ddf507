"""What to try next, and how much to spend on it."""

from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from fivefold.tuning.choice import Chooser
from fivefold.tuning.family import Family, Settings
from fivefold.tuning.outcome import Outcome, Plan, results_of
from fivefold.tuning.sampler import suggest
from fivefold.tuning.trial import Workbench

_FEWEST_ROWS = 200
_PROBE = 1 / 5  # of its allowance: what a first trial gets if it cannot afford all the rows
_LEAST_PATIENCE = 0.5  # core seconds
_HOPELESS = 1.15  # times the loss of the family's best


@dataclass(frozen=True)
class Purse:
    """Core seconds: for the whole search, and the most that a trial starting now can get."""

    total: float
    reach: float
    timed: bool  # whether measured times may correct the families' cost models


def _key(settings: Settings) -> frozenset[tuple[str, object]]:
    return frozenset(({"log_target": False} | settings).items())


class Schedule:
    """Each family first gets one trial. After that, time goes to those that the blend uses.

    A family works through its portfolio, then asks TPE. A trial too dear for its allowance runs
    with less effort, then on a sample; the family's best is run again once it can afford more.
    """

    def __init__(self, bench: Workbench, families: list[Family], slowness: float = 1.0) -> None:
        self.bench, self.families, self.slowness = bench, families, slowness
        self.lost: list[Outcome] = []  # trials that ran out of time with nothing to show
        promise = np.array([family.promise(bench.shape) for family in families])
        self.promise = dict(zip((f.name for f in families), promise / promise.sum(), strict=True))
        self.learn([])

    def learn(self, outcomes: list[Outcome]) -> None:
        """Take these as all that is known."""
        self.outcomes, self.done = outcomes, results_of(outcomes)
        self.weights = (
            Chooser(outcomes, self.bench.judge, True).weights() if self.done else np.zeros(0)
        )

    def _share(self, name: str) -> float:
        """The part of the time that the family deserves."""
        own = [
            w for (o, _), w in zip(self.done, self.weights, strict=True) if o.plan.family == name
        ]
        heard = {outcome.plan.family for outcome in self.outcomes}
        if name not in heard:
            return self.promise[name]
        # Weight won against only some of the families counts for their part of the whole.
        won = sum(own) * sum(self.promise[other] for other in sorted(heard))
        return 0.7 * won * self.promise[name] ** 0.3 + 0.3 * self.promise[name]

    def _slowness(self, name: str, purse: Purse) -> float:
        """Measured over modelled time. A lost trial is taken to have been two thirds done."""
        if not purse.timed:
            return 1.0
        done = [o.seconds / o.plan.cost for o, _ in self.done if o.plan.family == name]
        lost = [1.5 * o.seconds / o.plan.cost for o in self.lost if o.plan.family == name]
        return median(done[-3:]) if done else max([self.slowness, *lost])

    def propose(self, number: int, plans: list[Plan], purse: Purse) -> Plan | None:
        """The next trial after `plans`, or None if nothing worth running fits."""

        def claim(family: Family) -> tuple[float, float]:
            if not plans:  # the very first trial is the quickest way to have some model
                return family.name != "linear", -self._share(family.name)
            spent = sum(plan.cost for plan in plans if plan.family == family.name)
            share = self._share(family.name)
            return spent * self._slowness(family.name, purse) / share, -share

        for family in sorted(self.families, key=claim):
            own = [plan for plan in plans if plan.family == family.name]
            # Many classes need one long fit. Otherwise several different ones blend better.
            bite = 0.9 if self.bench.shape.classes > 5 else 0.45
            seconds = min(purse.reach, bite * self._share(family.name) * purse.total)
            slowness = self._slowness(family.name, purse)
            allowance = seconds / slowness
            if own:
                plan = self._next(family, number, own, allowance)
            else:
                plan = self._first(family, number, allowance, insist=not plans)
            if plan:
                expected = max(seconds, plan.cost * slowness)
                return replace(plan, patience=2 * expected + _LEAST_PATIENCE)
        if purse.timed and not self.done and np.isfinite(purse.total):
            # With no model yet, an idle core is worse than a family that exceeds its share.
            return self.propose(number, plans, Purse(np.inf, purse.reach / 2, timed=True))
        return None

    def _first(self, family: Family, number: int, allowance: float, insist: bool) -> Plan | None:
        settings, effort = family.portfolio(self.bench.shape)[0], family.first_effort
        plan = self._sized(family, number, settings, allowance, effort, insist)
        if plan and plan.rows < self.bench.shape.rows / 5:
            return self._sized(family, number, settings, allowance * _PROBE, effort, insist) or plan
        return plan

    def _next(self, family: Family, number: int, own: list[Plan], allowance: float) -> Plan | None:
        shape, tried = self.bench.shape, {_key(plan.settings) for plan in own}
        fresh = [settings for settings in family.portfolio(shape) if _key(settings) not in tried]
        done = [(o.plan, r) for o, r in self.done if o.plan.family == family.name]
        best, result = min(done, key=lambda pair: pair[1].loss, default=(None, None))
        if best and (best.rows < shape.rows or not fresh):
            grown = self._sized(family, number, best.settings, allowance)
            before = max(plan.cost for plan in own if _key(plan.settings) == _key(best.settings))
            if grown and grown.cost > 2 * before:
                return grown
        settings = fresh[0] if fresh else self._suggested(family, number, tried)
        effort = 1.0 if done else family.first_effort
        plan = (
            None if settings is None else self._sized(family, number, settings, allowance, effort)
        )
        if plan is None or best is None or result is None:
            return plan
        if plan.rows < best.rows or plan.effort < best.effort / 4:
            return None  # it could not add to what the family already has
        judge, rows = self.bench.judge[self.bench.first_rows], self.bench.first_rows
        loss = float(judge.loss(judge.essence(result.predictions[rows])))
        return replace(plan, bar=loss + (_HOPELESS - 1) * abs(loss))

    def _suggested(
        self, family: Family, number: int, tried: set[frozenset[tuple[str, object]]]
    ) -> Settings | None:
        """Settings not tried yet; None if TPE and then a random draw both repeat themselves."""
        past = [(o.plan.settings, r.loss) for o, r in self.done if o.plan.family == family.name]
        space = family.space(self.bench.shape)
        seeds = np.random.default_rng([self.bench.seed, number]).integers(2**30, size=4).tolist()
        for seed in seeds:
            settings = suggest(space, past if seed == seeds[0] else [], seed)
            if _key(settings) not in tried:
                return settings
        return None

    def _sized(
        self,
        family: Family,
        number: int,
        settings: Settings,
        allowance: float,
        effort: float = 1.0,
        insist: bool = False,
    ) -> Plan | None:
        """The most thorough trial of these settings that the allowance pays for."""
        shape, folds = self.bench.shape, len(self.bench.data.folds)
        rows = shape.rows
        while True:
            cost = folds * family.cost(settings, replace(shape, rows=rows), effort)
            smallest = effort <= family.least_effort * 1.01 and rows < 2 * _FEWEST_ROWS
            if cost <= allowance or (smallest and insist and np.isfinite(cost)):
                return Plan(number, family.name, settings, effort, rows, float(cost))
            if smallest:
                return None
            if effort > family.least_effort * 1.01:
                effort /= 2**0.25
            else:
                rows //= 2
