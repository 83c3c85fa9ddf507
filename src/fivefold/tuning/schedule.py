"""Decides which trial to run next, and how much time to give it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import median

import numpy as np

from fivefold.budget import Budget
from fivefold.kernels.threads import allowed_threads
from fivefold.tuning.ensemble import EnsembleSelector
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.first_trials import OPENING_FAMILY_AND_INDEX_PAIRS
from fivefold.tuning.outcome import Outcome, Settings, TrialPlan, completed_trials
from fivefold.tuning.plateau import Plateau
from fivefold.tuning.sampler import suggest_settings
from fivefold.tuning.trial_sizing import MAX_RATIO_TREATED_AS_EQUAL, plan_within_time

# A family's first trial that could fit less than this share of the rows is only a probe, and gets
# this share of its time limit.
_PROBE_ROW_AND_TIME_SHARE = 1 / 5
_TIMEOUT_MARGIN_SECONDS = 0.5  # core seconds added to twice a trial's expected time
_ABANDON_LOSS_RATIO = 1.15  # against the family's best trial, on the first folds
# A family's share of the time is part earned by its weight in the blend, and part its priority.
_TIME_FRACTION_DUE_TO_BLEND_WEIGHT = 0.7
_TIME_FRACTION_DUE_TO_PRIORITY = 0.3  # also the exponent by which priority tempers the first part
# of a family's time, since several different trials blend better
_MAX_FAMILY_SHARE_PER_TRIAL = 0.45
_MAX_FAMILY_TIME_SHARE_LONG_TRIAL = 0.9  # for many classes, or a family with no search space
_MIN_OPENING_TRIAL_SHARE = 0.1  # of the whole search, allowed to each opening trial
_FAILURES_TO_DROP_FAMILY = 3  # a family is dropped after this many if it has never succeeded
_ASSUMED_PROGRESS_AT_TIMEOUT = 2 / 3  # the share of its work that a timed-out trial did
_RECENT_TRIALS_FOR_TIMING = 3  # their measured times correct a family's cost model
_RERUN_EFFORT_FACTOR = 3
_MIN_BLEND_WEIGHT_TO_RERUN = 0.15
_MAX_SETTINGS_DRAWS = 4  # if all are repeats, a family's search space counts as exhausted


def _settings_key(settings: Settings) -> frozenset[tuple[str, object]]:
    return frozenset(({"log_target": False} | settings).items())


def _are_default_families(families: Mapping[str, BaseFamily]) -> bool:
    """Whether these are the default families, with or without the ones that hold training rows."""
    usual = {name: family for name, family in FAMILIES.items() if family.by_default}
    return families in (usual, {name: one for name, one in usual.items() if not one.holds_rows})


class Schedule:
    """Proposes one target's trials. After the opening trials of `first_trials.py`, each family gets
    one trial, and then time goes to the families that the blend uses.

    A family first works through its portfolio. It then reruns its best trials with more effort
    while much more can be spent on them, and otherwise asks TPE for new settings.
    """

    def __init__(self, evaluator: TrialEvaluator, budget: Budget) -> None:
        self.evaluator, self.budget = evaluator, budget
        self.families = families = [
            family for family in evaluator.families.values() if family.supports(evaluator.stats)
        ]
        self.timed_out_outcomes: list[Outcome] = []  # trials that ran out of time with no result
        priority = np.array([family.time_share_priority(evaluator.stats) for family in families])
        self.family_priorities = dict(
            zip((f.name for f in families), priority / priority.sum(), strict=True)
        )
        self._plateau = Plateau(len(evaluator.first_position_of_each_row))
        self.update_outcomes([])

    def update_outcomes(self, outcomes: list[Outcome]) -> None:
        """Replace the known outcomes with these, and recompute the blend's weights."""
        self.outcomes, self.completed_trials = outcomes, completed_trials(outcomes)
        self.blend_weights = (
            EnsembleSelector(outcomes, self.evaluator.scorer, True).fit_blend_weights()
            if self.completed_trials
            else np.zeros(0)
        )

    def _family_time_share(self, name: str) -> float:
        """Return the share of the search time that the family should get."""
        weights = [
            w
            for (o, _), w in zip(self.completed_trials, self.blend_weights, strict=True)
            if o.plan.family == name
        ]
        reported = {outcome.plan.family for outcome in self.outcomes}
        if name not in reported:
            return self.family_priorities[name]
        # Weight won before all families have run is scaled by the priority of those that have.
        won = sum(weights) * sum(self.family_priorities[other] for other in sorted(reported))
        return (
            _TIME_FRACTION_DUE_TO_BLEND_WEIGHT
            * won
            * self.family_priorities[name] ** _TIME_FRACTION_DUE_TO_PRIORITY
            + _TIME_FRACTION_DUE_TO_PRIORITY * self.family_priorities[name]
        )

    def _family_slowness(self, name: str) -> float:
        """Return the ratio of the family's measured time to its estimated time."""
        if not self.budget.is_timed:
            return 1.0
        done = [o.seconds / o.plan.cost for o, _ in self.completed_trials if o.plan.family == name]
        timed_out = [
            o.seconds / o.plan.cost / _ASSUMED_PROGRESS_AT_TIMEOUT
            for o in self.timed_out_outcomes
            if o.plan.family == name
        ]
        return (
            median(done[-_RECENT_TRIALS_FOR_TIMING:])
            if done
            else max([self.budget.machine_slowness, *timed_out])
        )

    def propose(
        self, number: int, plans: list[TrialPlan], total: float, max_seconds: float
    ) -> TrialPlan | None:
        """Return the next trial after `plans`, or None if no worthwhile trial fits in the time.

        `total` is the time for the whole search, and `max_seconds` the limit for this trial. Both
        are in core seconds.
        """
        tried = {plan.family for plan in plans}
        if plans and (plan := self._plan_next_from_opening_list(number, plans, total, max_seconds)):
            return plan

        def queue_order(family: BaseFamily) -> tuple[float, float]:
            if family.is_instant and self.budget.is_timed and family.name not in tried:
                return -1, 0  # an instant family must not wait behind a slow one
            if not plans:  # a linear trial goes first, as the quickest way to have some model
                return family.name != "linear", -self._family_time_share(family.name)
            spent = sum(plan.cost for plan in plans if plan.family == family.name)
            share = self._family_time_share(family.name)
            return spent * self._family_slowness(family.name) / share, -share

        for family in sorted(self.families, key=queue_order):
            family_plans = [plan for plan in plans if plan.family == family.name]
            if family_plans and self._is_family_suspended(family):
                continue
            seconds = min(
                max_seconds,
                self._max_family_share_per_trial(family)
                * self._family_time_share(family.name)
                * total,
            )
            slowness = self._family_slowness(family.name)
            # The cost of a user's estimator is only a guess, so it limits only a timed search.
            max_cost = (
                seconds / slowness if self.budget.is_timed or family.is_interruptible else np.inf
            )
            max_cost = np.inf if family.is_instant else max_cost
            if family_plans:
                plan = self._plan_next_of_family(family, number, family_plans, max_cost)
            else:
                plan = self._plan_first_of_family(family, number, max_cost, required=not plans)
            if plan:
                expected = max(seconds, plan.cost * slowness)
                return replace(plan, patience=2 * expected + _TIMEOUT_MARGIN_SECONDS)
        if self.budget.is_timed and not self.completed_trials and np.isfinite(total):
            # With no model yet, an idle core is worse than a family that exceeds its share.
            return self.propose(number, plans, np.inf, max_seconds / 2)
        return None

    def _plan_next_from_opening_list(
        self, number: int, plans: list[TrialPlan], total: float, max_seconds: float
    ) -> TrialPlan | None:
        """Return the next of `OPENING_FAMILY_AND_INDEX_PAIRS` that fits in the time, or None.

        That list was learned for the default families, on tables that hardly ever had many classes.
        So it is not used for many classes, for families that the user chose, or for families with
        added settings.
        """
        stats, by_name = self.evaluator.stats, {family.name: family for family in self.families}
        if not _are_default_families(self.evaluator.families) or stats.has_many_classes:
            return None
        tried = {(plan.family, _settings_key(plan.settings)) for plan in plans}
        for name, place in (
            OPENING_FAMILY_AND_INDEX_PAIRS
            if len(plans) <= len(OPENING_FAMILY_AND_INDEX_PAIRS)
            else ()
        ):
            portfolio = by_name[name].portfolio(stats) if name in by_name else []
            if place >= len(portfolio) or (name, _settings_key(portfolio[place])) in tried:
                continue
            share = max(
                _MIN_OPENING_TRIAL_SHARE,
                self._max_family_share_per_trial(by_name[name]) * self._family_time_share(name),
            )
            seconds, slowness = min(max_seconds, share * total), self._family_slowness(name)
            has_result = any(outcome.plan.family == name for outcome, _ in self.completed_trials)
            effort = 1.0 if has_result else by_name[name].first_trial_effort
            max_cost = seconds / slowness
            plan = plan_within_time(
                self.evaluator, by_name[name], number, portfolio[place], max_cost, effort
            )
            if plan and plan.rows >= stats.max_train_rows * _PROBE_ROW_AND_TIME_SHARE:
                return replace(plan, patience=2 * seconds + _TIMEOUT_MARGIN_SECONDS)
        return None

    def _max_family_share_per_trial(self, family: BaseFamily) -> float:
        """Return the largest share of the family's time that one trial may take."""
        several = (
            family.search_space(self.evaluator.stats) and not self.evaluator.stats.has_many_classes
        )
        return _MAX_FAMILY_SHARE_PER_TRIAL if several else _MAX_FAMILY_TIME_SHARE_LONG_TRIAL

    def _is_family_suspended(self, family: BaseFamily) -> bool:
        """Whether the family gets no trial now, because it only fails or might overrun the budget.

        In a timed search, a family that cannot be interrupted waits until one of its trials has
        ended in time, and is dropped if any of them has timed out.
        """
        ended = [outcome for outcome in self.outcomes if outcome.plan.family == family.name]
        if len(ended) >= _FAILURES_TO_DROP_FAMILY and all(outcome.error for outcome in ended):
            return True
        late = not ended or any(
            outcome.plan.family == family.name for outcome in self.timed_out_outcomes
        )
        return late and self.budget.is_timed and not family.is_interruptible

    def _plan_first_of_family(
        self, family: BaseFamily, number: int, max_cost: float, required: bool
    ) -> TrialPlan | None:
        settings, effort = family.portfolio(self.evaluator.stats)[0], family.first_trial_effort
        plan = plan_within_time(
            self.evaluator, family, number, settings, max_cost, effort, required
        )
        if plan and plan.rows < self.evaluator.stats.max_train_rows * _PROBE_ROW_AND_TIME_SHARE:
            return (
                plan_within_time(
                    self.evaluator,
                    family,
                    number,
                    settings,
                    max_cost * _PROBE_ROW_AND_TIME_SHARE,
                    effort,
                    required,
                )
                or plan
            )
        return plan

    def _plan_next_of_family(
        self, family: BaseFamily, number: int, family_plans: list[TrialPlan], max_cost: float
    ) -> TrialPlan | None:
        """Plan a family's next trial: a rerun with more effort, or else untried settings."""
        stats, tried = self.evaluator.stats, {_settings_key(plan.settings) for plan in family_plans}
        untried = [
            settings for settings in family.portfolio(stats) if _settings_key(settings) not in tried
        ]
        done = [(o.plan, r) for o, r in self.completed_trials if o.plan.family == family.name]
        best, result = min(done, key=lambda pair: pair[1].loss, default=(None, None))
        if best and (best.rows < stats.max_train_rows or not untried):
            for earlier in [best] if untried else [best, *self._heavily_weighted_plans(family)]:
                if deeper := self._plan_higher_effort_rerun(
                    earlier, number, family_plans, max_cost
                ):
                    return deeper
        settings = untried[0] if untried else self._suggest_settings(family, number, tried)
        effort = 1.0 if done else family.first_trial_effort
        plan = (
            None
            if settings is None
            else plan_within_time(self.evaluator, family, number, settings, max_cost, effort)
        )
        if plan is None or best is None or result is None:
            return plan
        if plan.rows < best.rows or plan.effort < best.effort / 4:
            return None  # so small a trial could not improve on the family's best
        scorer = self.evaluator.scorer[self.evaluator.first_folds_slice]
        rows = self.evaluator.first_folds_slice
        loss = scorer.loss_of_predictions(result.predictions[rows])
        return replace(plan, bar=loss + (_ABANDON_LOSS_RATIO - 1) * abs(loss))

    def _heavily_weighted_plans(self, family: BaseFamily) -> Iterator[TrialPlan]:
        """Yield the plans of the family's trials that have a large blend weight, heaviest first."""
        for position in np.argsort(-self.blend_weights, kind="stable"):
            plan = self.completed_trials[position][0].plan
            if (
                plan.family == family.name
                and self.blend_weights[position] >= _MIN_BLEND_WEIGHT_TO_RERUN
            ):
                yield plan

    def _plan_higher_effort_rerun(
        self, plan: TrialPlan, number: int, family_plans: list[TrialPlan], max_cost: float
    ) -> TrialPlan | None:
        """Plan a rerun of the same settings, if it can be given much more time than any earlier
        run."""
        family = self.evaluator.families[plan.family]
        effort = min(max(1.0, _RERUN_EFFORT_FACTOR * plan.effort), family.max_effort)
        deeper = plan_within_time(self.evaluator, family, number, plan.settings, max_cost, effort)
        before = max(
            other.cost
            for other in family_plans
            if _settings_key(other.settings) == _settings_key(plan.settings)
        )
        # An uninterruptible family's first sample size was only a guess, so any increase will do.
        min_ratio = 2 if family.is_interruptible else MAX_RATIO_TREATED_AS_EQUAL
        return deeper if deeper and deeper.cost > min_ratio * before else None

    def refit_seconds(self, blend: bool) -> float:
        """Estimate the seconds to refit the blend's members on all the rows, if the search ended
        now."""
        pairs = zip(self.completed_trials, self.blend_weights, strict=True)
        cost = self.evaluator.refit_time_ratio
        each = [cost * outcome.seconds for (outcome, _), weight in pairs if weight > 0] or [0.0]
        return max(*each, sum(each) / allowed_threads() if blend else 0)

    def has_plateaued(self, seconds: float) -> bool:
        """Whether the blend's loss has stopped improving. Call this after `update_outcomes`."""
        scorer = self.evaluator.scorer
        pairs = zip(self.blend_weights, self.completed_trials, strict=True)
        parts = [weight * result.predictions for weight, (_, result) in pairs if weight]
        loss = scorer.loss_of_predictions(np.sum(parts, axis=0)) if parts else np.inf
        return self._plateau.update_and_check_if_reached(loss, len(self.outcomes), seconds)

    def _suggest_settings(
        self, family: BaseFamily, number: int, tried: set[frozenset[tuple[str, object]]]
    ) -> Settings | None:
        """Return untried settings, or None if TPE and then a few random draws give only repeats."""
        past = [
            (o.plan.settings, r.loss)
            for o, r in self.completed_trials
            if o.plan.family == family.name
        ]
        space = family.search_space(self.evaluator.stats)
        seeds = (
            np.random.default_rng([self.evaluator.seed, number])
            .integers(2**30, size=_MAX_SETTINGS_DRAWS)
            .tolist()
        )
        for seed in seeds:
            settings = suggest_settings(space, past if seed == seeds[0] else [], seed)
            if _settings_key(settings) not in tried:
                return settings
        return None
