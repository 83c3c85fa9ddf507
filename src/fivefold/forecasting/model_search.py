"""Searches for the best blend of forecasting models, scored on the backtest."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.fitting.progress import Progress
from fivefold.fitting.search_driver import search
from fivefold.fitting.target_finishing import post_search_budget
from fivefold.forecasting.journalling import open_journal
from fivefold.forecasting.pretrained_weight import PretrainedBacktest
from fivefold.forecasting.sealing import SealedSeries
from fivefold.forecasting.training_windows import (
    TrainingWindows,
    WindowCounts,
    sample_series_indices,
    shrink_blend_weights,
)
from fivefold.runtime.blend import Blend
from fivefold.series.chronos import Chronos
from fivefold.series.options import ForecastOptions
from fivefold.series.windows import WindowRows
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.search_result import SearchResult, choose_final_blend

# Time is reserved for the windows still to be built: their estimate times a margin, up to a share
# of the time left.
_WINDOW_BUILD_TIME_SAFETY_FACTOR = 1.3
_MAX_TIME_SHARE_FOR_WINDOWS = 0.6
_BUDGET_SHARE_FOR_BANDS = 0.02


@dataclass(frozen=True, eq=False)
class SearchChoice:
    """The blend that the search chose, and its results in the backtest."""

    search_record: SearchRecord
    search_result: SearchResult
    training_windows: TrainingWindows
    # The share of the blend's correction to the classical forecast that is kept.
    blend_shrinkage_factor: float
    window_building_seconds: float
    pretrained_backtest: PretrainedBacktest | None

    @property
    def held_out_row_indices(self) -> Array:
        return self.search_result.evaluator.held_out_row_indices

    @property
    def out_of_fold_predictions(self) -> Array:
        return self.blend_shrinkage_factor * self.search_result.out_of_fold.predictions

    def blend_and_pretrained_forecasts(self) -> list[tuple[WindowRows, Array, Array]]:
        """Returns the backtest's rows with both models' forecasts, for `fit_pretrained_weights`."""
        if self.pretrained_backtest is None:
            return []
        rows = self.pretrained_backtest.row_indices
        blended = np.zeros(len(self.training_windows.windows))
        blended[self.held_out_row_indices] = self.out_of_fold_predictions
        return [
            (self.training_windows.windows[rows], blended[rows], self.pretrained_backtest.forecasts)
        ]

    def refit_blend(self, budget: Budget, training: TrainingWindows | None = None) -> Blend | None:
        """Refits the blend on `training`, or else on all the windows that it was chosen on."""
        if not self.blend_shrinkage_factor:
            return None
        data, design = (
            (training.dataset(), training.resampling_design) if training else (None, None)
        )
        with post_search_budget(budget).enforced():
            return shrink_blend_weights(
                self.search_result.refitted_blend(data, design), self.blend_shrinkage_factor
            )


@dataclass(frozen=True, eq=False)
class ForecastRun:
    """The inputs and the budget of one call of `forecast`."""

    sealed_series: SealedSeries
    options: ForecastOptions
    budget: Budget
    window_counts: WindowCounts
    pretrained_model: Chronos | None

    def search_for_blend(
        self, families: dict[str, BaseFamily], progress: Progress
    ) -> SearchChoice | None:
        """Runs the search and returns its choice, or None if there is nothing to backtest on."""
        sealed, options, budget, watch = self.sealed_series, self.options, self.budget, Stopwatch()
        training = TrainingWindows.from_snapshot(
            sealed.training_snapshot, self.window_counts, sealed.metric_name, options.seed
        )
        seconds = watch.elapsed()
        if training is None or (backtest := training.search_problem(options.seed)) is None:
            return None
        held_out, pretrained = np.concatenate([fold.held for fold in backtest.folds]), None
        if self.pretrained_model:
            pretrained = PretrainedBacktest.run(
                self.pretrained_model, training, held_out, budget, options.seed
            )
        # The test needs one window per series, and the refit after it as many as the search had.
        tested = len(self.sample_test_series_indices(pretrained)) * sealed.has_test
        later = sealed.has_test + min(
            2, 2 * tested / len(np.unique(training.resampling_design.unit_ids))
        )
        for_windows = min(
            _WINDOW_BUILD_TIME_SAFETY_FACTOR * later * seconds,
            _MAX_TIME_SHARE_FOR_WINDOWS * budget.without_overrun().seconds_left(),
        )
        journal = partial(
            open_journal, sealed, backtest, astuple(self.window_counts), options, families
        )
        [record] = search(
            backtest,
            families,
            budget,
            progress,
            seed=options.seed,
            user_chose_families=options.families is not None,
            refits=1 + sealed.has_test,
            reserves={
                "windows": for_windows,
                "bands": _BUDGET_SHARE_FOR_BANDS * budget.seconds,
                "pretrained": pretrained.estimate_seconds(tested) if pretrained else 0.0,
            },
            scheduler=options.scheduler,
            journal=None if options.journal is None else journal,
        )
        with post_search_budget(budget).pacing_loops():
            result = choose_final_blend(
                record.schedule.evaluator, record.outcomes, True, budget.seconds
            )
        result.evaluator.data.cache.clear()  # later steps do not use the folds' encodings
        shrinkage = (
            training.blend_shrinkage_factor(result)
            if result.members and options.families is None
            else 1.0
        )
        return SearchChoice(
            record, result, training, shrinkage * bool(result.members), seconds, pretrained
        )

    def sample_test_series_indices(self, pretrained: PretrainedBacktest | None) -> Array:
        limit = self.window_counts.windows
        limit = pretrained.max_test_series_count(self.budget, limit) if pretrained else limit
        return sample_series_indices(self.sealed_series.training_snapshot, limit, self.options.seed)
