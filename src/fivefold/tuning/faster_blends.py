"""Builds faster alternatives to the chosen blend from its search, and estimates their latency."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fivefold.encoding.relevance import evenly_spaced_slice
from fivefold.runtime.blend import Bag, Blend
from fivefold.runtime.block_merging import Mergeable
from fivefold.runtime.crosses import CrossTargetEncoding
from fivefold.runtime.kernel_machine import KernelExpansion
from fivefold.runtime.merged_encodings import uses_derived_features
from fivefold.runtime.predictors import PeriodicNetwork, TreeEnsemble, UserEstimatorPredictor
from fivefold.runtime.text import DenseTextFeatures, NgramColumns
from fivefold.runtime.text_embeddings import EmbeddingColumns
from fivefold.tuning.outcome import Outcome, TrialResult, completed_trials
from fivefold.tuning.search_result import SearchResult

WeightedTrials: TypeAlias = list[tuple[Outcome, TrialResult, float]]

# The time to predict one row is mostly the overhead of NumPy and SciPy calls.
_SECONDS_PER_BAG = 2.5e-5  # for the bag's link
_SECONDS_PER_UNFUSED_STEP = 2.5e-5  # for a step of a learner that is not fused with others
# for one encoding block, or for all the merged blocks of one kind
_SECONDS_PER_ENCODING_BLOCK = 3.5e-5
_SECONDS_PER_TEXT_BLOCK = 1e-3
_SECONDS_IF_ANY_DERIVED_FEATURES = 9e-5  # for calendar parts and pairs of numbers
# Any other predictor has 1.
_UNFUSED_STEPS_BY_PREDICTOR = {TreeEnsemble: 0, PeriodicNetwork: 3, KernelExpansion: 4}
_SECONDS_PER_USER_ESTIMATOR = 3e-4
_SECONDS_PER_SUB_ESTIMATOR = 1e-4  # for each of the `estimators_` of a user's ensemble
_SINGLE_ROW_SLOWDOWN = 15  # against a row in a batch, since a lone row fetches every weight itself
_UNBAGGED_LOSS_PENALTY = 0.005  # assumed relative loss of one learner against a bag of folds
_MAX_COMPARISON_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class BlendOption:
    members: WeightedTrials  # heaviest first
    is_bagged: bool  # if not, each member is one learner, refitted on all the training rows
    loss: float = np.nan  # out of fold

    @property
    def stand_in_blend(self) -> Blend:
        """A blend as slow as the final model would be. The last fold's learners stand in for
        refits."""
        bags = tuple(result.bag for _, result, _ in self.members)
        blend = Blend(bags, tuple(weight for *_, weight in self.members))
        return blend if self.is_bagged else blend.with_last_fold_only()

    @property
    def latency_seconds(self) -> float:
        """The estimated seconds to predict one row that is already parsed."""
        bags, costs = self.stand_in_blend.bags, []
        for bag, (_, result, _) in zip(bags, self.members, strict=True):
            arithmetic = result.answer_cost * len(bag.members) / len(result.bag.members)
            costs.append(
                _SECONDS_PER_BAG + _call_overhead_seconds(bag) + _SINGLE_ROW_SLOWDOWN * arithmetic
            )
        blocks = [block for bag in bags for block in bag.members[0].encoding.blocks]
        kinds = {type(block) for block in blocks if isinstance(block, Mergeable)}
        return (
            sum(costs)
            + _SECONDS_PER_ENCODING_BLOCK * len(kinds)
            + _SECONDS_IF_ANY_DERIVED_FEATURES * any(map(uses_derived_features, blocks))
        )


def _call_overhead_seconds(bag: Bag) -> float:
    """Estimate the call overhead, in seconds, of a bag's parts that are not fused with others."""
    member = bag.members[0]
    steps = len(member.basis) + _UNFUSED_STEPS_BY_PREDICTOR.get(type(member.predictor), 1)
    blocks = sum(
        _SECONDS_PER_TEXT_BLOCK
        if isinstance(block, NgramColumns | DenseTextFeatures | EmbeddingColumns)
        else _SECONDS_PER_ENCODING_BLOCK
        for block in member.encoding.blocks
        if not isinstance(block, Mergeable)
        or isinstance(block, CrossTargetEncoding)  # merging shares only a cross's axes
    )
    if isinstance(member.predictor, UserEstimatorPredictor):
        parts = getattr(member.predictor.fitted.value, "estimators_", ())
        blocks += _SECONDS_PER_USER_ESTIMATOR + _SECONDS_PER_SUB_ESTIMATOR * len(parts)
    return len(bag.members) * (_SECONDS_PER_UNFUSED_STEP * steps + blocks)


def blend_options(
    chosen: SearchResult, outcomes: list[Outcome], may_bag: bool
) -> list[BlendOption]:
    """Return the blend, ever smaller versions of it, and each single trial, sorted by loss.

    Each smaller version drops the member whose removal adds the least loss per second saved.
    """
    if not chosen.members:
        return []
    some = evenly_spaced_slice(len(chosen.evaluator.held_out_row_indices), _MAX_COMPARISON_ROWS)
    scorer, done = chosen.evaluator.scorer[some], completed_trials(outcomes)
    loss_inputs = {
        result: scorer.reduce_predictions_for_loss(result.predictions[some]) for _, result in done
    }

    def choice(members: WeightedTrials) -> BlendOption:
        total = sum(weight for *_, weight in members)
        members = [(outcome, result, weight / total) for outcome, result, weight in members]
        mixed = np.asarray(sum(weight * loss_inputs[result] for _, result, weight in members))
        return BlendOption(members, may_bag, float(scorer.loss_of_reduced_predictions(mixed)))

    def pruned(whole: BlendOption) -> Iterator[BlendOption]:
        while len(members := whole.members) > 1:
            yield whole
            less = [choice(members[:i] + members[i + 1 :]) for i in range(len(members))]
            prices = [
                (c.loss - whole.loss) / (whole.latency_seconds - c.latency_seconds) for c in less
            ]
            whole = less[int(np.argmin(prices))]

    every = [*pruned(choice(chosen.members)), *(choice([(*trial, 1.0)]) for trial in done)]
    if may_bag:
        every += [
            BlendOption(c.members, False, c.loss + _UNBAGGED_LOSS_PENALTY * abs(c.loss))
            for c in every
        ]
    return sorted(every, key=lambda one: one.loss)
