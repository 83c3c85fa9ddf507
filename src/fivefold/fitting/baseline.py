"""The constant guess that a model must beat, and whether it does."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.diagnosis.phrases import LOPSIDED
from fivefold.metrics.metric import Builtin, Metric
from fivefold.scoring.baselines import guessing, prefers_errors
from fivefold.scoring.paired import paired_t
from fivefold.scoring.ranks import rank_agreement
from fivefold.targets import Targets
from fivefold.task import HeldOut, Task
from fivefold.tuning.finish import SearchResult

_LEVEL = 0.8  # of the interval of a lead: luck passes its lower end one time in ten
_GLANCE, _PLAIN = 3000, 0.999  # a lead this sure on so few rows spares a look at all of them
# The rank statistic that pure noise passes about one time in thirty, after a choice among so many
# trials. By simulation: folds share rows and the best is chosen, so it is wider than a normal.
_TRIALS, _BEYOND_NOISE = (2, 4, 16), (2.3, 2.8, 3.5)


@dataclass(frozen=True, eq=False)
class Baseline:
    task: Task
    metric: Metric  # the chosen one
    training: Targets

    @cached_property
    def _constant(self) -> Array:
        return self.task.best_constant(self.metric, self.training)

    def on(self, held: HeldOut, metric: Metric) -> HeldOut:
        """The rows as the best constant for this metric answers them."""
        if metric is self.metric:
            return guessing(held, self._constant)
        return guessing(held, self.task.best_constant(metric, self.training))

    def reported(self) -> list[Metric]:
        """The chosen metric first. Accuracy is last if a constant gets nearly every row right."""
        chosen, *others = self.task.metrics(self.metric)
        if metrics.accuracy in others:
            totals = np.bincount(self.training.y, self.training.weight)
            if totals.max() >= LOPSIDED * totals.sum():
                others.sort(key=lambda metric: metric is metrics.accuracy)
        return [chosen, *others]

    def wrong_direction(self) -> bool:
        own = not isinstance(self.metric, Builtin)
        return own and prefers_errors(self.task, self.metric, self.training, self._constant)

    def beaten_by(self, found: SearchResult) -> bool:
        """Whether the model's lead out of fold is more than luck and choosing would give.

        It is measured as the search was steered: by a user's own metric, or else by the built-in
        one's least noisy stand-in. That also serves if a constant leaves the user's undefined.
        Where a few rare, large or heavy rows leave the lead in doubt, the ranks decide.
        """
        if not found.members:
            return False
        held, steering, luck = found.out_of_fold, found.evaluator.scorer.steering, found.optimism
        if found.estimate["value"] is None:
            held.check(self.metric)
        if steering is self.metric and (estimate := found.estimate["value"]) is not None:
            luck = max(luck, steering.sign * (estimate - held.score(steering)))  # the threshold's
        step = len(held.targets) // _GLANCE
        if step > 1 and self._lead(held[::step], steering, _PLAIN)[0] > luck:
            return True
        least, most = self._lead(held, steering, _LEVEL)
        if np.isnan(least):
            usual = self.task.steering(self.task.default_metric)
            (least, most), luck = self._lead(held, usual, _LEVEL), 0
        if least > luck:
            return True
        # Good ranks are no use by a metric of the user's, such as profit, unless it gains too.
        hoped = most if isinstance(steering, Builtin) else (least + most) / 2 - luck
        needed = np.interp(found.ensemble.trials, _TRIALS, _BEYOND_NOISE)
        return bool(hoped > 0 and rank_agreement(held) > needed)

    def _lead(self, held: HeldOut, metric: Metric, level: float) -> tuple[float, float]:
        """The least and the most by which the model may be better; NaN if that is undefined."""
        value, reach, *_ = paired_t(held, self.on(held, metric), metric, level)
        return -metric.sign * value - reach, -metric.sign * value + reach
