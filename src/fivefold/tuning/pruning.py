"""Builds faster alternatives to the chosen blend from its search, and estimates their latency."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fivefold.encoding.relevance import spaced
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

# The time to predict one row is mostly the overhead of NumPy and SciPy calls.
_A_BAG = 2.5e-5  # for the bag's link
_A_STEP = 2.5e-5  # for a step of a learner that is not fused with others
_A_BLOCK = 3.5e-5  # for one encoding block, or for all the merged blocks of one kind
_A_TEXT = 1e-3
_DERIVED = 9e-5  # for calendar parts and pairs of numbers
_STEPS = {TreeEnsemble: 0, PeriodicNetwork: 3, KernelExpansion: 4}  # others have 1
_AN_ESTIMATOR = 3e-4
_A_PART = 1e-4  # for each of the `estimators_` of a user's ensemble
_ALONE = 15  # against a row in a batch, since a lone row fetches every weight itself
_UNBAGGED = 0.005  # assumed relative loss of one learner against a bag of folds
_MOST_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Choice:
    members: Members  # heaviest first
    bagged: bool  # if not, each member is one learner, refitted on all the training rows
    loss: float = np.nan  # out of fold

    @property
    def blend(self) -> Blend:
        """A blend as slow as the final model would be. The last fold's learners stand in for
        refits."""
        bags = tuple(result.bag for _, result, _ in self.members)
        blend = Blend(bags, tuple(weight for *_, weight in self.members))
        return blend if self.bagged else blend.of_last_fold()

    @property
    def seconds(self) -> float:
        """The estimated seconds to predict one row that is already parsed."""
        bags, costs = self.blend.bags, []
        for bag, (_, result, _) in zip(bags, self.members, strict=True):
            arithmetic = result.answer_cost * len(bag.members) / len(result.bag.members)
            costs.append(_A_BAG + _calls(bag) + _ALONE * arithmetic)
        blocks = [block for bag in bags for block in bag.members[0].encoding.blocks]
        kinds = {type(block) for block in blocks if isinstance(block, Mergeable)}
        return sum(costs) + _A_BLOCK * len(kinds) + _DERIVED * any(map(needs_derived, blocks))


def _calls(bag: Bag) -> float:
    """Estimate the call overhead, in seconds, of a bag's parts that are not fused with others."""
    member = bag.members[0]
    steps = len(member.basis) + _STEPS.get(type(member.predictor), 1)
    blocks = sum(
        _A_TEXT if isinstance(block, NgramColumns | TextSummary | VectorColumns) else _A_BLOCK
        for block in member.encoding.blocks
        if not isinstance(block, Mergeable)
        or isinstance(block, CrossMeans)  # merging shares only a cross's axes
    )
    if isinstance(member.predictor, Estimator):
        parts = getattr(member.predictor.fitted.value, "estimators_", ())
        blocks += _AN_ESTIMATOR + _A_PART * len(parts)
    return len(bag.members) * (_A_STEP * steps + blocks)


def choices(found: SearchResult, outcomes: list[Outcome], may_bag: bool) -> list[Choice]:
    """Return the blend, ever smaller versions of it, and each single trial, sorted by loss.

    Each smaller version drops the member whose removal adds the least loss per second saved.
    """
    if not found.members:
        return []
    some = spaced(len(found.evaluator.held), _MOST_ROWS)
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
