"""Searches for the best blend of forecasting models, scored on the backtest."""

from dataclasses import astuple, dataclass
from functools import partial

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.fitting.finishing import closing
from fivefold.fitting.progress import Progress
from fivefold.fitting.searching import search
from fivefold.forecasting.recording import journal_for
from fivefold.forecasting.sealing import SealedSeries
from fivefold.forecasting.weighing import PretrainedBacktest
from fivefold.forecasting.windows import TrainingWindows, WindowCounts, shrink_weights, some_series
from fivefold.runtime.blend import Blend
from fivefold.series.chronos import Chronos
from fivefold.series.options import ForecastOptions
from fivefold.series.windows import Windows
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.finish import SearchResult, conclude
from fivefold.tuning.search import SearchRecord

# Time is reserved for the windows still to be built: their estimate times a margin, up to a share
# of the time left.
_MARGIN = 1.3
_MOST_FOR_WINDOWS = 0.6
_BANDS_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Choice:
    """The blend that the search chose, and its results in the backtest."""

    search: SearchRecord
    found: SearchResult
    training: TrainingWindows
    shrinkage: float  # the share of the blend's correction to the classical forecast that is kept
    seconds: float
    pretrained: PretrainedBacktest | None

    @property
    def held(self) -> Array:
        return self.found.evaluator.held

    @property
    def predictions(self) -> Array:
        return self.shrinkage * self.found.out_of_fold.predictions

    def beside_pretrained(self) -> list[tuple[Windows, Array, Array]]:
        """Returns the backtest's rows with both models' forecasts, for `fit_pretrained_weights`."""
        if self.pretrained is None:
            return []
        rows, ours = self.pretrained.rows, np.zeros(len(self.training.windows))
        ours[self.held] = self.predictions
        return [(self.training.windows[rows], ours[rows], self.pretrained.forecasts)]

    def trained(self, budget: Budget, training: TrainingWindows | None = None) -> Blend | None:
        """Refits the blend on `training`, or else on all the windows that it was chosen on."""
        if not self.shrinkage:
            return None
        data, design = (training.dataset(), training.design) if training else (None, None)
        with closing(budget).enforced():
            return shrink_weights(self.found.refitted(data, design), self.shrinkage)


@dataclass(frozen=True, eq=False)
class Run:
    """The inputs and the budget of one call of `forecast`."""

    sealed: SealedSeries
    options: ForecastOptions
    budget: Budget
    counts: WindowCounts
    model: Chronos | None

    def choose(self, families: dict[str, BaseFamily], progress: Progress) -> Choice | None:
        """Runs the search and returns its choice, or None if there is nothing to backtest on."""
        sealed, options, budget, watch = self.sealed, self.options, self.budget, Stopwatch()
        training = TrainingWindows.of(sealed.train, self.counts, sealed.metric, options.seed)
        seconds = watch.elapsed()
        if training is None or (backtest := training.problem(options.seed)) is None:
            return None
        held, slow = np.concatenate([fold.held for fold in backtest.folds]), None
        if self.model:
            slow = PretrainedBacktest.of(self.model, training, held, budget, options.seed)
        # The test needs one window per series, and the refit after it as many as the search had.
        tested = len(self.tested_series(slow)) * sealed.tested
        later = sealed.tested + min(2, 2 * tested / len(np.unique(training.design.units)))
        for_windows = min(
            _MARGIN * later * seconds, _MOST_FOR_WINDOWS * budget.without_overrun().left()
        )
        journal = partial(journal_for, sealed, backtest, astuple(self.counts), options, families)
        [record] = search(
            backtest,
            families,
            budget,
            progress,
            seed=options.seed,
            named=options.families is not None,
            refits=1 + sealed.tested,
            reserves={
                "windows": for_windows,
                "bands": _BANDS_SHARE * budget.seconds,
                "pretrained": slow.seconds_for(tested) if slow else 0.0,
            },
            scheduler=options.scheduler,
            journal=None if options.journal is None else journal,
        )
        with closing(budget).pacing():
            found = conclude(record.schedule.evaluator, record.outcomes, True, budget.seconds)
        found.evaluator.data.cache.clear()  # later steps do not use the folds' encodings
        kept = training.shrinkage(found) if found.members and options.families is None else 1.0
        return Choice(record, found, training, kept * bool(found.members), seconds, slow)

    def tested_series(self, slow: PretrainedBacktest | None) -> Array:
        most = self.counts.windows
        most = slow.affordable(self.budget, most) if slow else most
        return some_series(self.sealed.train, most, self.options.seed)
