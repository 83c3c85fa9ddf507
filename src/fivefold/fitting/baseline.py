"""The constant guess that a model must beat, and the test of whether the model beats it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.diagnosis.phrases import IMBALANCED_MAJORITY_SHARE
from fivefold.metrics.metric import BuiltinMetric, Metric
from fivefold.scoring.baselines import metric_direction_seems_reversed, with_constant_predictions
from fivefold.scoring.paired import paired_t_interval
from fivefold.scoring.ranks import rank_agreement_statistic
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions, Task
from fivefold.tuning.search_result import SearchResult

_GAIN_CONFIDENCE_LEVEL = 0.8  # by chance alone, the lower end is above 0 one time in ten
# If the model beats the constant at this confidence on this few rows, the rest are not checked.
_QUICK_CHECK_ROWS = 3000
_QUICK_CHECK_CONFIDENCE = 0.999
# The rank statistic that pure noise exceeds about one time in thirty, for each number of trials.
# The values are from simulation. They exceed a normal distribution's, because folds share rows and
# the best trial is chosen.
_RANK_TEST_TRIAL_COUNTS = 2, 4, 16
_RANK_TEST_CRITICAL_VALUES = 2.3, 2.8, 3.5


@dataclass(frozen=True, eq=False)
class Baseline:
    task: Task
    metric: Metric  # the metric that the fit optimises
    training_targets: Targets

    @cached_property
    def _best_constant_guess(self) -> Array:
        return self.task.best_constant(self.metric, self.training_targets)

    def constant_predictions(self, held: HeldOutPredictions, metric: Metric) -> HeldOutPredictions:
        """Returns the held-out rows with the best constant for `metric` as their predictions."""
        if metric is self.metric:
            return with_constant_predictions(held, self._best_constant_guess)
        return with_constant_predictions(
            held, self.task.best_constant(metric, self.training_targets)
        )

    def metrics_to_report(self) -> list[Metric]:
        """Returns the metrics to report, with the chosen metric first. Accuracy comes last if a
        constant guess gets nearly every row right."""
        chosen, *others = self.task.metrics_to_report(self.metric)
        if metrics.accuracy in others:
            totals = np.bincount(self.training_targets.y, self.training_targets.weight)
            if totals.max() >= IMBALANCED_MAJORITY_SHARE * totals.sum():
                others.sort(key=lambda metric: metric is metrics.accuracy)
        return [chosen, *others]

    def is_metric_direction_wrong(self) -> bool:
        """Whether a user-defined metric scores perfect predictions worse than a constant."""
        user_defined = not isinstance(self.metric, BuiltinMetric)
        return user_defined and metric_direction_seems_reversed(
            self.task, self.metric, self.training_targets, self._best_constant_guess
        )

    def is_beaten_by(self, search_result: SearchResult) -> bool:
        """Whether the model beats the constant out of fold by more than chance and selection would.

        The gain is measured by the metric that guided the search: a user-defined metric, or else
        the least noisy proxy of the built-in one. The default proxy is also used if a user-defined
        metric is undefined for a constant. If a few rare, extreme or heavily weighted rows leave
        the gain uncertain, a rank test decides.
        """
        if not search_result.members:
            return False
        held = search_result.out_of_fold
        steering = search_result.evaluator.scorer.search_metric
        optimism = search_result.loss_optimism
        if search_result.score_and_interval["value"] is None:
            held.check_custom_metric(self.metric)
        if (
            steering is self.metric
            and (estimate := search_result.score_and_interval["value"]) is not None
        ):
            # This includes the optimism from choosing the threshold.
            optimism = max(optimism, steering.sign * (estimate - held.score(steering)))
        step = len(held.targets) // _QUICK_CHECK_ROWS
        if (
            step > 1
            and self._model_gain_interval(held[::step], steering, _QUICK_CHECK_CONFIDENCE)[0]
            > optimism
        ):
            return True
        least, most = self._model_gain_interval(held, steering, _GAIN_CONFIDENCE_LEVEL)
        if np.isnan(least):
            usual = self.task.search_metric(self.task.default_metric)
            least, most = self._model_gain_interval(held, usual, _GAIN_CONFIDENCE_LEVEL)
            optimism = 0
        if least > optimism:
            return True
        # Under a user-defined metric, such as profit, good ranks count only if that metric gains.
        plausible_gain = (
            most if isinstance(steering, BuiltinMetric) else (least + most) / 2 - optimism
        )
        needed = np.interp(
            search_result.ensemble.trials_considered,
            _RANK_TEST_TRIAL_COUNTS,
            _RANK_TEST_CRITICAL_VALUES,
        )
        return bool(plausible_gain > 0 and rank_agreement_statistic(held) > needed)

    def _model_gain_interval(
        self, held: HeldOutPredictions, metric: Metric, level: float
    ) -> tuple[float, float]:
        """Returns the confidence interval of the model's gain over the constant, or NaNs."""
        value, half_width, *_ = paired_t_interval(
            held, self.constant_predictions(held, metric), metric, level
        )
        return -metric.sign * value - half_width, -metric.sign * value + half_width
