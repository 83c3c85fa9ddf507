"""What to try next, and how much to spend on it."""

from collections import Counter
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

    def __init__(self, bench: Workbench, families: list[Family]) -> None:
        self.bench, self.families = bench, families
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
        if not any(outcome.plan.family == name for outcome in self.outcomes):
            return self.promise[name]
        return 0.7 * sum(own) * self.promise[name] ** 0.3 + 0.3 * self.promise[name]

    def _slowness(self, name: str, purse: Purse) -> float:
        """Measured over modelled time."""
        own = [o for o, _ in self.done if o.plan.family == name]
        return median(o.seconds / o.plan.cost for o in own[-3:]) if own and purse.timed else 1.0

    def propose(self, number: int, plans: list[Plan], purse: Purse) -> Plan | None:
        """The next trial after `plans`, or None if nothing worth running fits."""
        spent: Counter[str] = Counter()
        for plan in plans:
            spent[plan.family] += plan.cost * self._slowness(plan.family, purse)  # type: ignore[assignment]
        for family in sorted(self.families, key=lambda f: spent[f.name] / self._share(f.name)):
            own = [plan for plan in plans if plan.family == family.name]
            share = self._share(family.name) * (
                0.5 if own else 0.9 if self.bench.shape.classes > 5 else 0.5
            )
            allowance = min(purse.reach, share * purse.total) / self._slowness(family.name, purse)
            if plan := self._next(family, number, own, allowance, first=not plans):
                return plan
        return None

    def _next(
        self, family: Family, number: int, own: list[Plan], allowance: float, first: bool
    ) -> Plan | None:
        shape = self.bench.shape
        done = [(o.plan, r) for o, r in self.done if o.plan.family == family.name]
        tried = {_key(plan.settings) for plan in own}
        fresh = [s for s in family.portfolio(shape) if _key(s) not in tried]
        if not own:
            plan = self._sized(family, number, fresh[0], allowance, insist=first)
            if plan and plan.rows < shape.rows / 2:
                return (
                    self._sized(family, number, fresh[0], allowance * _PROBE, insist=first) or plan
                )
            return plan

        best, result = min(done, key=lambda pair: pair[1].loss, default=(None, None))
        if best and (grown := self._sized(family, number, best.settings, allowance)):
            same = [plan for plan in own if _key(plan.settings) == _key(best.settings)]
            if grown.cost > (2 if best.rows < shape.rows else 3) * max(
                plan.cost for plan in same
            ) and (best.rows < shape.rows or not fresh):
                return grown
        settings = fresh[0] if fresh else self._suggested(family, number, tried)
        plan = None if settings is None else self._sized(family, number, settings, allowance)
        if plan is None or best is None or result is None:
            return plan
        if plan.rows < best.rows / 2:
            return None  # it could not beat what the family already has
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
        insist: bool = False,
    ) -> Plan | None:
        """The most thorough trial of these settings that the allowance pays for."""
        shape, folds = self.bench.shape, len(self.bench.data.folds)
        effort, rows = 1.0, shape.rows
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
