"""The search of a forecast, on its backtest."""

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

_MARGIN, _MOST_FOR_WINDOWS = 1.3, 0.6  # on the windows still to be made; of the time that is left
_BANDS_SHARE = 0.02  # of the budget


@dataclass(frozen=True, eq=False)
class Choice:
    """What the search chose, and how it did in the backtest."""

    search: SearchRecord
    found: SearchResult
    training: TrainingWindows
    shrinkage: float
    seconds: float  # that making all the windows took
    pretrained: PretrainedBacktest | None

    @property
    def held(self) -> Array:
        return self.found.evaluator.held

    @property
    def predictions(self) -> Array:
        return self.shrinkage * self.found.out_of_fold.predictions

    def beside_pretrained(self) -> list[tuple[Windows, Array, Array]]:
        """As `weighed` takes them."""
        if self.pretrained is None:
            return []
        rows, ours = self.pretrained.rows, np.zeros(len(self.training.windows))
        ours[self.held] = self.predictions
        return [(self.training.windows[rows], ours[rows], self.pretrained.forecasts)]

    def trained(self, budget: Budget, training: TrainingWindows | None = None) -> Blend | None:
        """On all the windows that it was chosen on, or on other ones."""
        if not self.shrinkage:
            return None
        data, design = (training.dataset(), training.design) if training else (None, None)
        with closing(budget).enforced():
            return shrink_weights(self.found.refitted(data, design), self.shrinkage)


@dataclass(frozen=True, eq=False)
class Run:
    """One call of `forecast`."""

    sealed: SealedSeries
    options: ForecastOptions
    budget: Budget
    counts: WindowCounts
    model: Chronos | None

    def choose(self, families: dict[str, BaseFamily], progress: Progress) -> Choice | None:
        """None if there is nothing to backtest on."""
        sealed, options, budget, watch = self.sealed, self.options, self.budget, Stopwatch()
        training = TrainingWindows.of(sealed.train, self.counts, sealed.metric, options.seed)
        seconds = watch.elapsed()
        if training is None or (backtest := training.problem(options.seed)) is None:
            return None
        held, slow = np.concatenate([fold.held for fold in backtest.folds]), None
        if self.model:
            slow = PretrainedBacktest.of(self.model, training, held, budget, options.seed)
        # A test needs a window of each of its series; and learning from it, as many again as these.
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
        found.evaluator.data.cache.clear()  # the folds' encodings, which later steps do not use
        kept = training.shrinkage(found) if found.members and options.families is None else 1.0
        return Choice(record, found, training, kept * bool(found.members), seconds, slow)

    def tested_series(self, slow: PretrainedBacktest | None) -> Array:
        most = self.counts.windows
        most = slow.affordable(self.budget, most) if slow else most
        return some_series(self.sealed.train, most, self.options.seed)
