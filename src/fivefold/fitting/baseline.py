"""The constant guess that a model must beat, and the test of whether the model beats it."""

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

_LEVEL = 0.8  # by chance alone, the lower end is above 0 one time in ten
# If the model beats the constant at this confidence on this few rows, the rest are not checked.
_GLANCE = 3000
_PLAIN = 0.999
# The rank statistic that pure noise exceeds about one time in thirty, for each number of trials.
# The values are from simulation. They exceed a normal distribution's, because folds share rows and
# the best trial is chosen.
_TRIALS = 2, 4, 16
_BEYOND_NOISE = 2.3, 2.8, 3.5


@dataclass(frozen=True, eq=False)
class Baseline:
    task: Task
    metric: Metric  # the metric that the fit optimises
    training: Targets

    @cached_property
    def _constant(self) -> Array:
        return self.task.best_constant(self.metric, self.training)

    def on(self, held: HeldOut, metric: Metric) -> HeldOut:
        """Returns the held-out rows with the best constant for `metric` as their predictions."""
        if metric is self.metric:
            return guessing(held, self._constant)
        return guessing(held, self.task.best_constant(metric, self.training))

    def reported(self) -> list[Metric]:
        """Returns the metrics to report, with the chosen metric first. Accuracy comes last if a
        constant guess gets nearly every row right."""
        chosen, *others = self.task.metrics(self.metric)
        if metrics.accuracy in others:
            totals = np.bincount(self.training.y, self.training.weight)
            if totals.max() >= LOPSIDED * totals.sum():
                others.sort(key=lambda metric: metric is metrics.accuracy)
        return [chosen, *others]

    def wrong_direction(self) -> bool:
        """Whether a user-defined metric scores perfect predictions worse than a constant."""
        own = not isinstance(self.metric, Builtin)
        return own and prefers_errors(self.task, self.metric, self.training, self._constant)

    def beaten_by(self, found: SearchResult) -> bool:
        """Whether the model beats the constant out of fold by more than chance and selection would.

        The gain is measured by the metric that guided the search: a user-defined metric, or else
        the least noisy proxy of the built-in one. The default proxy is also used if a user-defined
        metric is undefined for a constant. If a few rare, extreme or heavily weighted rows leave
        the gain uncertain, a rank test decides.
        """
        if not found.members:
            return False
        held, steering, luck = found.out_of_fold, found.evaluator.scorer.steering, found.optimism
        if found.estimate["value"] is None:
            held.check(self.metric)
        if steering is self.metric and (estimate := found.estimate["value"]) is not None:
            # This includes the optimism from choosing the threshold.
            luck = max(luck, steering.sign * (estimate - held.score(steering)))
        step = len(held.targets) // _GLANCE
        if step > 1 and self._lead(held[::step], steering, _PLAIN)[0] > luck:
            return True
        least, most = self._lead(held, steering, _LEVEL)
        if np.isnan(least):
            usual = self.task.steering(self.task.default_metric)
            (least, most), luck = self._lead(held, usual, _LEVEL), 0
        if least > luck:
            return True
        # Under a user-defined metric, such as profit, good ranks count only if that metric gains.
        hoped = most if isinstance(steering, Builtin) else (least + most) / 2 - luck
        needed = np.interp(found.ensemble.trials, _TRIALS, _BEYOND_NOISE)
        return bool(hoped > 0 and rank_agreement(held) > needed)

    def _lead(self, held: HeldOut, metric: Metric, level: float) -> tuple[float, float]:
        """Returns the confidence interval of the model's gain over the constant, or NaNs."""
        value, reach, *_ = paired_t(held, self.on(held, metric), metric, level)
        return -metric.sign * value - reach, -metric.sign * value + reach
