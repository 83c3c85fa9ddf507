"""Turns windows of the past into a search problem (rows, targets, folds) that fits the budget."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.folds import Fold, SplitDesign, with_inner_folds
from fivefold.kernels.threads import allowed_threads
from fivefold.problem.problem import Problem, ProblemTarget
from fivefold.runtime.blend import Blend
from fivefold.selection.dataset import Dataset
from fivefold.series.framing import WindowFraming
from fivefold.series.origins import (
    BACKTEST_FOLD_COUNT,
    backtest_origin_steps_from_end,
    sample_origins,
)
from fivefold.series.scores import scaled_error_by_group
from fivefold.series.snapshot import SeriesSample, Snapshot
from fivefold.series.windows import WindowRows
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.tasks.numbers.forecasting import ForecastDeviationRegression
from fivefold.tuning.search_result import SearchResult

# The core seconds that building a window takes: a fixed cost, and costs for each of its steps.
_BUILD_SECONDS_PER_WINDOW = 5e-5
_BUILD_SECONDS_PER_STEP = 1.6e-6
_BUILD_SECONDS_PER_KNOWN_CELL = 2e-7
_BUDGET_SHARE_FOR_WINDOWS = 0.1  # for building one set of windows
_MAX_USEFUL_CORES = 3  # a quarter of the work of building windows holds the GIL
_ROWS_PER_BUDGET_SECOND = 2000  # that the learners can get through
_MAX_TRAINING_ROWS = 400_000
# These two caps keep any one row from dominating a fit.
_STANDARDISED_TARGET_CLIP = 15.0
_MAX_WEIGHT_OVER_MEDIAN = 10.0
# A row's weight is multiplied by this power of the share of its series that is past.
_RECENCY_WEIGHT_EXPONENT = 3
_T_SQUARED_AT_HALF_SHRINKAGE = 4.0
_MAX_SHARE_OF_BLEND_KEPT = 0.9
_METRIC_BY_ERROR_EXPONENT = {1: metrics.mae, 2: metrics.rmse}


@dataclass(frozen=True)
class WindowCounts:
    """The numbers of windows and of rows that fit within a budget."""

    windows: int
    rows: int

    @classmethod
    def for_budget(cls, snapshot: Snapshot, budget: Budget) -> "WindowCounts":
        speed = (
            min(allowed_threads(), _MAX_USEFUL_CORES) / budget.machine_slowness
            if budget.is_timed
            else 1.0
        )
        framing = snapshot.framing
        steps = min(framing.lookback_steps, snapshot.past_lengths.max()) + framing.horizon
        each = (
            _BUILD_SECONDS_PER_WINDOW
            + steps * (_BUILD_SECONDS_PER_STEP + _BUILD_SECONDS_PER_KNOWN_CELL * len(framing.known))
        ) / speed
        rows = min(_MAX_TRAINING_ROWS, _ROWS_PER_BUDGET_SECOND * budget.seconds)
        return cls(
            int(np.ceil(_BUDGET_SHARE_FOR_WINDOWS * budget.seconds / each)), int(np.ceil(rows))
        )

    def max_backtest_series_count(self, horizon: int) -> int:
        return max(1, min(self.windows // 2, self.rows // horizon) // BACKTEST_FOLD_COUNT)


def sample_series_indices(snapshot: Snapshot, count: int, seed: int) -> Array:
    """Returns the sorted numbers of at most `count` random series that have a past."""
    order = np.random.default_rng(seed).permutation(len(snapshot.past_lengths))
    return np.sort(order[snapshot.past_lengths[order] > 0][:count])


@dataclass(frozen=True, eq=False)
class TrainingWindows:
    """The rows to train on: those with an actual value and a past that is not constant."""

    framing: WindowFraming
    series_sample: SeriesSample  # `windows.series_indices` points into this sample
    windows: WindowRows
    origin_steps_from_end: Array  # for each row
    backtest_steps_from_end: Array  # the held-out origins' steps from the end, farthest first

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, counts: WindowCounts, metric: str, seed: int
    ) -> "TrainingWindows | None":
        framing, horizon = snapshot.framing, snapshot.framing.horizon
        sample = snapshot.select_cleaned_series(
            sample_series_indices(snapshot, counts.max_backtest_series_count(horizon), seed)
        )
        panel, rng = sample.panel, np.random.default_rng(seed)
        max_origins = max(
            BACKTEST_FOLD_COUNT,
            counts.max_backtest_series_count(horizon) * BACKTEST_FOLD_COUNT // len(panel),
        )
        backtest = backtest_origin_steps_from_end(panel.lengths, framing, max_origins)
        chosen = sample_origins(panel, horizon, backtest, counts.windows, counts.rows, rng)
        if not len(chosen.series_indices):
            return None
        windows = WindowRows.from_origins(
            framing,
            panel,
            sample.peers,
            chosen.series_indices,
            chosen.origins,
            chosen.wanted_step_mask,
        )
        windows = windows[
            ~np.isnan(windows.actual)
            & (windows.expected_error > 0)
            & (windows.naive_error_scale > 0)
        ]
        if metric == "mae":
            windows = replace(windows, naive_error_scale=np.ones(len(windows)))
        distance = panel.lengths[windows.series_indices] - windows.origin
        return cls(framing, sample, windows, distance, backtest) if len(windows) else None

    @cached_property
    def resampling_design(self) -> SplitDesign:
        """The resampling design, which keeps the rows of one window together."""
        starts = (np.diff(self.windows.series_indices) != 0) | (np.diff(self.windows.origin) != 0)
        return SplitDesign(np.zeros(len(self.windows), np.intp), np.append(0, np.cumsum(starts)))

    def _folds(self, seed: int) -> tuple[Fold, ...]:
        """Each fold holds out some origins, and trains on the values that precede all of them."""
        folds, rng = [], np.random.default_rng(seed)
        for origins in np.array_split(
            self.backtest_steps_from_end,
            min(BACKTEST_FOLD_COUNT, len(self.backtest_steps_from_end)),
        ):
            train = np.flatnonzero(
                self.origin_steps_from_end - self.windows.step_ahead > origins.max()
            )
            held_out = np.flatnonzero(np.isin(self.origin_steps_from_end, origins))
            if len(train) > 1 and len(held_out):
                folds.append(with_inner_folds(Fold(train, held_out), self.resampling_design, rng))
        return tuple(folds)

    def dataset(self) -> Dataset:
        """Returns the features, the standardised targets and the row weights.

        The weights turn standardised errors into the scaled errors that are reported. Later origins
        weigh more, as they are more like the origin of the final forecast.
        """
        windows = self.windows
        weight = (windows.expected_error / windows.naive_error_scale) ** self.framing.power
        weight = np.minimum(weight / np.median(weight), _MAX_WEIGHT_OVER_MEDIAN)
        weight *= (
            windows.origin / (windows.origin + self.origin_steps_from_end)
        ) ** _RECENCY_WEIGHT_EXPONENT
        y = windows.standardised_residuals(windows.actual).clip(
            -_STANDARDISED_TARGET_CLIP, _STANDARDISED_TARGET_CLIP
        )
        return Dataset(
            windows.features_as_learner_input(self.framing.known), Targets(y, weight), 0, ()
        )

    def search_problem(self, seed: int) -> Problem | None:
        """Returns the search problem, or None if the series are too short for any fold."""
        if not (folds := self._folds(seed)):
            return None
        data = self.dataset()
        task = ForecastDeviationRegression()
        every = np.ones(len(self.windows), bool)
        metric = _METRIC_BY_ERROR_EXPONENT[self.framing.power]
        target = ProblemTarget(
            "", task, metric, task.default_loss(metric), every, data.targets, self.resampling_design
        )
        return Problem(rows=data.X, targets=(target,), repeated_folds=(folds,))

    def effective_window_count(self, rows: Array) -> float:
        """Returns how many independent windows these held-out rows count as, given overlaps."""
        apart = (np.ptp(self.backtest_steps_from_end) / self.framing.horizon + 1) / len(
            self.backtest_steps_from_end
        )
        return len(np.unique(self.resampling_design.unit_ids[rows])) * min(1.0, float(apart))

    def blend_shrinkage_factor(self, result: SearchResult) -> float:
        """Returns the share of the blend's correction to the classical forecast that is kept.

        The share is 0.9 t² / (t² + 4). Here t is the t statistic of the blend's gain over the
        held-out windows, less the optimism that comes from choosing the blend.
        """
        held_out = result.evaluator.held_out_row_indices
        windows = self.windows[held_out]
        units = self.resampling_design.unit_ids[held_out]
        power = self.framing.power
        base, blend = (
            scaled_error_by_group(
                units,
                windows.to_series_units(standardised) - windows.actual,
                windows.naive_error_scale,
                power,
            )
            for standardised in (np.zeros(len(held_out)), result.out_of_fold.predictions)
        )
        gains, count = base - blend, self.effective_window_count(held_out)
        loss = result.evaluator.scorer.loss_of_predictions(result.out_of_fold.predictions)
        gain = gains.mean() - blend.mean() * result.loss_optimism / (loss or 1.0) / power
        if gain <= 0 or count <= 1:
            return 0.0
        evidence = (count - 1) * gain**2
        return float(
            _MAX_SHARE_OF_BLEND_KEPT
            * evidence
            / (evidence + _T_SQUARED_AT_HALF_SHRINKAGE * gains.var())
        )


def shrink_blend_weights(blend: Blend, factor: float) -> Blend:
    """Multiplies the blend's weights by `factor`, and drops what predicting does not need."""
    bags = tuple(
        replace(bag, members=tuple(replace(m, estimator=Deferred()) for m in bag.members))
        for bag in blend.bags
    )
    return Blend(bags, tuple(factor * weight for weight in blend.weights))
