"""Quicker models than the chosen blend, from the same trials, and a model of how quick each is."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.crosses import CrossMeans
from fivefold.runtime.kernel import KernelExpansion
from fivefold.runtime.merging import Mergeable
from fivefold.runtime.predictors import Estimator, PeriodicNetwork, TreeEnsemble
from fivefold.runtime.text import NgramColumns, TextSummary
from fivefold.runtime.vectors import VectorColumns
from fivefold.runtime.wide import needs_derived
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.outcome import Outcome, Result, results_of

Members: TypeAlias = list[tuple[Outcome, Result, float]]

# One row's time is mostly that of its NumPy and SciPy calls. Seconds: for a bag's link; for a step
# of a learner that is called alone; for a block, or a kind of merged ones; for a block of text; and
# for the calendar parts and pairs.
_A_BAG, _A_STEP, _A_BLOCK, _A_TEXT, _DERIVED = 2.5e-5, 2.5e-5, 3.5e-5, 1e-3, 9e-5
_STEPS = {TreeEnsemble: 0, PeriodicNetwork: 3, KernelExpansion: 4}  # any other predictor is one
_AN_ESTIMATOR, _A_PART = 3e-4, 1e-4  # to call a user's estimator, and each of an ensemble's parts
_ALONE = 15  # times a row's arithmetic in a batch: alone, it has every weight fetched for itself
_UNBAGGED = 0.005  # of the loss: what one learner is taken to lose against the bag of its folds'
_MOST_ROWS = 40_000  # to compare on


@dataclass(frozen=True, eq=False)
class Choice:
    members: Members  # heaviest first
    bagged: bool  # if not, each member is one learner, refitted on all the training rows
    loss: float = np.nan  # out of fold

    @property
    def blend(self) -> Blend:
        """As slow as the model would be, with the last fold's learners in place of any refits."""
        bags = tuple(result.bag for _, result, _ in self.members)
        blend = Blend(bags, tuple(weight for *_, weight in self.members))
        return blend if self.bagged else blend.of_last_fold()

    @property
    def seconds(self) -> float:
        """Modelled, for one row that has been read."""
        bags, costs = self.blend.bags, []
        for bag, (_, result, _) in zip(bags, self.members, strict=True):
            arithmetic = result.answer_cost * len(bag.members) / len(result.bag.members)
            costs.append(_A_BAG + _calls(bag) + _ALONE * arithmetic)
        blocks = [block for bag in bags for block in bag.members[0].encoding.blocks]
        kinds = {type(block) for block in blocks if isinstance(block, Mergeable)}
        return sum(costs) + _A_BLOCK * len(kinds) + _DERIVED * any(map(needs_derived, blocks))


def _calls(bag: Bag) -> float:
    """Seconds for the parts of a bag that are not fused with others."""
    member = bag.members[0]
    steps = len(member.basis) + _STEPS.get(type(member.predictor), 1)
    blocks = sum(
        _A_TEXT if isinstance(block, NgramColumns | TextSummary | VectorColumns) else _A_BLOCK
        for block in member.encoding.blocks
        if not isinstance(block, Mergeable)
        or isinstance(block, CrossMeans)  # which shares only its axes
    )
    if isinstance(member.predictor, Estimator):
        parts = getattr(member.predictor.fitted.value, "estimators_", ())
        blocks += _AN_ESTIMATOR + _A_PART * len(parts)
    return len(bag.members) * (_A_STEP * steps + blocks)


def choices(found: SearchResult, outcomes: list[Outcome], may_bag: bool) -> list[Choice]:
    """The blend less one member after another, and each trial alone: the least loss first.

    The member that goes is the one that adds least to the loss for the time that it saves.
    """
    if not found.members:
        return []
    some = slice(None, None, -(-len(found.evaluator.held) // _MOST_ROWS))
    scorer, done = found.evaluator.scorer[some], results_of(outcomes)
    statistics = {result: scorer.statistic(result.predictions[some]) for _, result in done}

    def choice(members: Members) -> Choice:
        total = sum(weight for *_, weight in members)
        members = [(outcome, result, weight / total) for outcome, result, weight in members]
        mixed = np.asarray(sum(weight * statistics[result] for _, result, weight in members))
        return Choice(members, may_bag, float(scorer.loss(mixed)))

    def pruned(whole: Choice) -> Iterator[Choice]:
        while len(members := whole.members) > 1:
            yield whole
            less = [choice(members[:i] + members[i + 1 :]) for i in range(len(members))]
            prices = [(c.loss - whole.loss) / (whole.seconds - c.seconds) for c in less]
            whole = less[int(np.argmin(prices))]

    every = [*pruned(choice(found.members)), *(choice([(*trial, 1.0)]) for trial in done)]
    if may_bag:
        every += [Choice(c.members, False, c.loss + _UNBAGGED * abs(c.loss)) for c in every]
    return sorted(every, key=lambda one: one.loss)
