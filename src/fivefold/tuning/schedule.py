"""Decides which trial to run next, and how much time to give it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import median

import numpy as np

from fivefold.budget import Budget
from fivefold.kernels.threads import allowed
from fivefold.tuning.ensemble import EnsembleSelector
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.first_trials import FIRST_TRIALS
from fivefold.tuning.outcome import Outcome, Plan, Settings, results_of
from fivefold.tuning.plateau import Plateau
from fivefold.tuning.sampler import suggest
from fivefold.tuning.sizing import ROUNDING, sized

# A family's first trial that could fit less than this share of the rows is only a probe, and gets
# this share of its time limit.
_PROBE = 1 / 5
_LEAST_PATIENCE = 0.5  # core seconds added to twice a trial's expected time
_HOPELESS = 1.15  # against the family's best trial, on the first folds
# A family's share of the time is part earned by its weight in the blend, and part its priority.
_EARNED = 0.7
_FIXED = 0.3
_MAX_SHARE_PER_TRIAL = 0.45  # of a family's time, since several different trials blend better
_MAX_SHARE_OF_ONE_LONG_TRIAL = 0.9  # for many classes, or a family with no search space
_OPENING_SHARE = 0.1  # of the whole search, allowed to each of `FIRST_TRIALS`
_MOST_FAILURES = 3  # a family is dropped after this many if it has never succeeded
_LOST_PROGRESS = 2 / 3  # the share of its work that a timed-out trial did
_RECENT = 3  # their measured times correct a family's cost model
_DEEPER = 3
_WORTH_DEEPENING = 0.15
_DRAWS = 4  # if all are repeats, a family's search space counts as exhausted


def _key(settings: Settings) -> frozenset[tuple[str, object]]:
    return frozenset(({"log_target": False} | settings).items())


def _are_default(families: Mapping[str, BaseFamily]) -> bool:
    """Whether these are the default families, with or without the ones that hold training rows."""
    usual = {name: family for name, family in FAMILIES.items() if family.by_default}
    return families in (usual, {name: one for name, one in usual.items() if not one.holds_rows})


class Schedule:
    """Proposes one target's trials. After `FIRST_TRIALS` each family gets one trial, and then time
    goes to the families that the blend uses.

    A family first works through its portfolio. It then reruns its best trials with more effort
    while much more can be spent on them, and otherwise asks TPE for new settings.
    """

    def __init__(self, evaluator: TrialEvaluator, budget: Budget) -> None:
        self.evaluator, self.budget = evaluator, budget
        self.families = families = [
            family for family in evaluator.families.values() if family.supports(evaluator.stats)
        ]
        self.lost: list[Outcome] = []  # trials that ran out of time with no result
        priority = np.array([family.priority(evaluator.stats) for family in families])
        self.priority = dict(
            zip((f.name for f in families), priority / priority.sum(), strict=True)
        )
        self._plateau = Plateau(len(evaluator.once))
        self.learn([])

    def learn(self, outcomes: list[Outcome]) -> None:
        """Replace the known outcomes with these, and recompute the blend's weights."""
        self.outcomes, self.done = outcomes, results_of(outcomes)
        self.weights = (
            EnsembleSelector(outcomes, self.evaluator.scorer, True).weights()
            if self.done
            else np.zeros(0)
        )

    def _share(self, name: str) -> float:
        """Return the share of the search time that the family should get."""
        own = [
            w for (o, _), w in zip(self.done, self.weights, strict=True) if o.plan.family == name
        ]
        heard = {outcome.plan.family for outcome in self.outcomes}
        if name not in heard:
            return self.priority[name]
        # Weight won before all families have run is scaled by the priority of those that have.
        won = sum(own) * sum(self.priority[other] for other in sorted(heard))
        return _EARNED * won * self.priority[name] ** _FIXED + _FIXED * self.priority[name]

    def _slowness(self, name: str) -> float:
        """Return the ratio of the family's measured time to its estimated time."""
        if not self.budget.timed:
            return 1.0
        done = [o.seconds / o.plan.cost for o, _ in self.done if o.plan.family == name]
        lost = [
            o.seconds / o.plan.cost / _LOST_PROGRESS for o in self.lost if o.plan.family == name
        ]
        return median(done[-_RECENT:]) if done else max([self.budget.slowness, *lost])

    def propose(self, number: int, plans: list[Plan], total: float, reach: float) -> Plan | None:
        """Return the next trial after `plans`, or None if no worthwhile trial fits in the time.

        `total` is the time for the whole search, and `max_seconds` the limit for this trial. Both
        are in core seconds.
        """
        tried = {plan.family for plan in plans}
        if plans and (plan := self._opening(number, plans, total, reach)):
            return plan

        def claim(family: BaseFamily) -> tuple[float, float]:
            if family.instant and self.budget.timed and family.name not in tried:
                return -1, 0  # an instant family must not wait behind a slow one
            if not plans:  # a linear trial goes first, as the quickest way to have some model
                return family.name != "linear", -self._share(family.name)
            spent = sum(plan.cost for plan in plans if plan.family == family.name)
            share = self._share(family.name)
            return spent * self._slowness(family.name) / share, -share

        for family in sorted(self.families, key=claim):
            own = [plan for plan in plans if plan.family == family.name]
            if own and self._given_up(family):
                continue
            seconds = min(reach, self._most_for_a_trial(family) * self._share(family.name) * total)
            slowness = self._slowness(family.name)
            # The cost of a user's estimator is only a guess, so it limits only a timed search.
            allowance = seconds / slowness if self.budget.timed or family.minds_deadline else np.inf
            allowance = np.inf if family.instant else allowance
            if own:
                plan = self._next(family, number, own, allowance)
            else:
                plan = self._first(family, number, allowance, insist=not plans)
            if plan:
                expected = max(seconds, plan.cost * slowness)
                return replace(plan, patience=2 * expected + _LEAST_PATIENCE)
        if self.budget.timed and not self.done and np.isfinite(total):
            # With no model yet, an idle core is worse than a family that exceeds its share.
            return self.propose(number, plans, np.inf, reach / 2)
        return None

    def _opening(self, number: int, plans: list[Plan], total: float, reach: float) -> Plan | None:
        """Return the next of `FIRST_TRIALS` that fits in the time, or None.

        That list was learned for the default families, on tables that hardly ever had many classes.
        So it is not used for many classes, for families that the user chose, or for families with
        added settings.
        """
        stats, plain = self.evaluator.stats, {family.name: family for family in self.families}
        if not _are_default(self.evaluator.families) or stats.many_classes:
            return None
        tried = {(plan.family, _key(plan.settings)) for plan in plans}
        for name, place in FIRST_TRIALS if len(plans) <= len(FIRST_TRIALS) else ():
            portfolio = plain[name].portfolio(stats) if name in plain else []
            if place >= len(portfolio) or (name, _key(portfolio[place])) in tried:
                continue
            share = max(_OPENING_SHARE, self._most_for_a_trial(plain[name]) * self._share(name))
            seconds, slowness = min(reach, share * total), self._slowness(name)
            heard = any(outcome.plan.family == name for outcome, _ in self.done)
            effort, allowance = 1.0 if heard else plain[name].first_effort, seconds / slowness
            plan = sized(self.evaluator, plain[name], number, portfolio[place], allowance, effort)
            if plan and plan.rows >= stats.rows * _PROBE:
                return replace(plan, patience=2 * seconds + _LEAST_PATIENCE)
        return None

    def _most_for_a_trial(self, family: BaseFamily) -> float:
        """Return the largest share of the family's time that one trial may take."""
        several = (
            family.search_space(self.evaluator.stats) and not self.evaluator.stats.many_classes
        )
        return _MAX_SHARE_PER_TRIAL if several else _MAX_SHARE_OF_ONE_LONG_TRIAL

    def _given_up(self, family: BaseFamily) -> bool:
        """Whether the family gets no trial now, because it only fails or might overrun the budget.

        In a timed search, a family that cannot be interrupted waits until one of its trials has
        ended in time, and is dropped if any of them has timed out.
        """
        ended = [outcome for outcome in self.outcomes if outcome.plan.family == family.name]
        if len(ended) >= _MOST_FAILURES and all(outcome.error for outcome in ended):
            return True
        late = not ended or any(outcome.plan.family == family.name for outcome in self.lost)
        return late and self.budget.timed and not family.minds_deadline

    def _first(
        self, family: BaseFamily, number: int, allowance: float, insist: bool
    ) -> Plan | None:
        settings, effort = family.portfolio(self.evaluator.stats)[0], family.first_effort
        plan = sized(self.evaluator, family, number, settings, allowance, effort, insist)
        if plan and plan.rows < self.evaluator.stats.rows * _PROBE:
            return (
                sized(self.evaluator, family, number, settings, allowance * _PROBE, effort, insist)
                or plan
            )
        return plan

    def _next(
        self, family: BaseFamily, number: int, own: list[Plan], allowance: float
    ) -> Plan | None:
        """Plan a family's next trial: a rerun with more effort, or else untried settings."""
        stats, tried = self.evaluator.stats, {_key(plan.settings) for plan in own}
        fresh = [settings for settings in family.portfolio(stats) if _key(settings) not in tried]
        done = [(o.plan, r) for o, r in self.done if o.plan.family == family.name]
        best, result = min(done, key=lambda pair: pair[1].loss, default=(None, None))
        if best and (best.rows < stats.rows or not fresh):
            for earlier in [best] if fresh else [best, *self._members(family)]:
                if deeper := self._deepened(earlier, number, own, allowance):
                    return deeper
        settings = fresh[0] if fresh else self._suggested(family, number, tried)
        effort = 1.0 if done else family.first_effort
        plan = (
            None
            if settings is None
            else sized(self.evaluator, family, number, settings, allowance, effort)
        )
        if plan is None or best is None or result is None:
            return plan
        if plan.rows < best.rows or plan.effort < best.effort / 4:
            return None  # so small a trial could not improve on the family's best
        scorer, rows = self.evaluator.scorer[self.evaluator.first_rows], self.evaluator.first_rows
        loss = scorer.loss_of(result.predictions[rows])
        return replace(plan, bar=loss + (_HOPELESS - 1) * abs(loss))

    def _members(self, family: BaseFamily) -> Iterator[Plan]:
        """Yield the plans of the family's trials that have a large blend weight, heaviest first."""
        for position in np.argsort(-self.weights, kind="stable"):
            plan = self.done[position][0].plan
            if plan.family == family.name and self.weights[position] >= _WORTH_DEEPENING:
                yield plan

    def _deepened(self, plan: Plan, number: int, own: list[Plan], allowance: float) -> Plan | None:
        """Plan a rerun of the same settings, if it can be given much more time than any earlier
        run."""
        family = self.evaluator.families[plan.family]
        effort = min(max(1.0, _DEEPER * plan.effort), family.most_effort)
        deeper = sized(self.evaluator, family, number, plan.settings, allowance, effort)
        before = max(other.cost for other in own if _key(other.settings) == _key(plan.settings))
        # An uninterruptible family's first sample size was only a guess, so any increase will do.
        worth = 2 if family.minds_deadline else ROUNDING
        return deeper if deeper and deeper.cost > worth * before else None

    def refit_seconds(self, blend: bool) -> float:
        """Estimate the seconds to refit the blend's members on all the rows, if the search ended
        now."""
        pairs, cost = zip(self.done, self.weights, strict=True), self.evaluator.refit_cost
        each = [cost * outcome.seconds for (outcome, _), weight in pairs if weight > 0] or [0.0]
        return max(*each, sum(each) / allowed() if blend else 0)

    def levelled_off(self, seconds: float) -> bool:
        """Whether the blend's loss has stopped improving. Call this after each `update`."""
        scorer, pairs = self.evaluator.scorer, zip(self.weights, self.done, strict=True)
        parts = [weight * result.predictions for weight, (_, result) in pairs if weight]
        loss = scorer.loss_of(np.sum(parts, axis=0)) if parts else np.inf
        return self._plateau.reached(loss, len(self.outcomes), seconds)

    def _suggested(
        self, family: BaseFamily, number: int, tried: set[frozenset[tuple[str, object]]]
    ) -> Settings | None:
        """Return untried settings, or None if TPE and then a few random draws give only repeats."""
        past = [(o.plan.settings, r.loss) for o, r in self.done if o.plan.family == family.name]
        space = family.search_space(self.evaluator.stats)
        seeds = (
            np.random.default_rng([self.evaluator.seed, number])
            .integers(2**30, size=_DRAWS)
            .tolist()
        )
        for seed in seeds:
            settings = suggest(space, past if seed == seeds[0] else [], seed)
            if _key(settings) not in tried:
                return settings
        return None
