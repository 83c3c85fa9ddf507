"""Searches for the best blend of forecasting models, scored on the backtest."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.fitting.finishing import post_search_budget
from fivefold.fitting.progress import Progress
from fivefold.fitting.search_driver import search
from fivefold.forecasting.journalling import open_journal
from fivefold.forecasting.pretrained_weight import PretrainedBacktest
from fivefold.forecasting.sealing import SealedSeries
from fivefold.forecasting.training_windows import (
    TrainingWindows,
    WindowCounts,
    sample_series,
    shrink_weights,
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
_WINDOW_TIME_MARGIN = 1.3
_MAX_TIME_SHARE_FOR_WINDOWS = 0.6
_BUDGET_SHARE_FOR_BANDS = 0.02


@dataclass(frozen=True, eq=False)
class SearchChoice:
    """The blend that the search chose, and its results in the backtest."""

    search: SearchRecord
    search_result: SearchResult
    training_windows: TrainingWindows
    shrinkage: float  # the share of the blend's correction to the classical forecast that is kept
    window_building_seconds: float
    pretrained_backtest: PretrainedBacktest | None

    @property
    def held_out_rows(self) -> Array:
        return self.search_result.evaluator.held_out_rows

    @property
    def out_of_fold_predictions(self) -> Array:
        return self.shrinkage * self.search_result.out_of_fold.predictions

    def paired_with_pretrained(self) -> list[tuple[WindowRows, Array, Array]]:
        """Returns the backtest's rows with both models' forecasts, for `fit_pretrained_weights`."""
        if self.pretrained_backtest is None:
            return []
        rows, blended = self.pretrained_backtest.rows, np.zeros(len(self.training_windows.windows))
        blended[self.held_out_rows] = self.out_of_fold_predictions
        return [
            (self.training_windows.windows[rows], blended[rows], self.pretrained_backtest.forecasts)
        ]

    def refit_blend(self, budget: Budget, training: TrainingWindows | None = None) -> Blend | None:
        """Refits the blend on `training`, or else on all the windows that it was chosen on."""
        if not self.shrinkage:
            return None
        data, design = (training.dataset(), training.design) if training else (None, None)
        with post_search_budget(budget).enforced():
            return shrink_weights(self.search_result.refitted_blend(data, design), self.shrinkage)


@dataclass(frozen=True, eq=False)
class ForecastRun:
    """The inputs and the budget of one call of `forecast`."""

    sealed: SealedSeries
    options: ForecastOptions
    budget: Budget
    window_counts: WindowCounts
    pretrained_model: Chronos | None

    def search_for_blend(
        self, families: dict[str, BaseFamily], progress: Progress
    ) -> SearchChoice | None:
        """Runs the search and returns its choice, or None if there is nothing to backtest on."""
        sealed, options, budget, watch = self.sealed, self.options, self.budget, Stopwatch()
        training = TrainingWindows.of(
            sealed.training_snapshot, self.window_counts, sealed.metric, options.seed
        )
        seconds = watch.elapsed()
        if training is None or (backtest := training.problem(options.seed)) is None:
            return None
        held_out, pretrained = np.concatenate([fold.held for fold in backtest.folds]), None
        if self.pretrained_model:
            pretrained = PretrainedBacktest.run(
                self.pretrained_model, training, held_out, budget, options.seed
            )
        # The test needs one window per series, and the refit after it as many as the search had.
        tested = len(self.series_to_test(pretrained)) * sealed.has_test
        later = sealed.has_test + min(2, 2 * tested / len(np.unique(training.design.unit_ids)))
        for_windows = min(
            _WINDOW_TIME_MARGIN * later * seconds,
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
        with post_search_budget(budget).pacing():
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

    def series_to_test(self, pretrained: PretrainedBacktest | None) -> Array:
        limit = self.window_counts.windows
        limit = pretrained.max_test_series(self.budget, limit) if pretrained else limit
        return sample_series(self.sealed.training_snapshot, limit, self.options.seed)
