"""`forecast`: read, seal, make windows, search, test, and learn from the latest rows."""

from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.errors import Notice
from fivefold.fitting.families import families_among
from fivefold.fitting.finishing import closing
from fivefold.fitting.notices import search_notices
from fivefold.fitting.progress import Progress
from fivefold.fitting.searching import search
from fivefold.fitting.steps import running
from fivefold.forecasting import summarising
from fivefold.forecasting.forecaster import Forecaster
from fivefold.forecasting.pipeline import ForecastPipeline, Outcomes
from fivefold.forecasting.recording import journal_for
from fivefold.forecasting.scoring import with_actuals
from fivefold.forecasting.sealing import SealedSeries, read_series, seal_series
from fivefold.forecasting.weighing import PretrainedBacktest, weighed
from fivefold.forecasting.windows import TrainingWindows, WindowCounts, shrink_weights, some_series
from fivefold.kernels.shocks import shocked
from fivefold.options import takes
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.calendars import Calendar
from fivefold.series.chronos import Chronos
from fivefold.series.framing import Framing
from fivefold.series.options import ForecastOptions
from fivefold.series.panel import Panel
from fivefold.series.steps import DAY
from fivefold.series.windows import Windows
from fivefold.summary import ForecastSummary
from fivefold.tables.rows import Column
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.finish import SearchResult, conclude
from fivefold.tuning.forecast_families import CLASSICAL, FORECAST_FAMILIES
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.warmup import gauge

_MARGIN, _MOST_FOR_WINDOWS = 1.3, 0.6  # on the windows still to be made; of the time that is left
_BANDS_SHARE = 0.02  # of the budget


@takes(ForecastOptions)
def forecast(options: ForecastOptions) -> Forecaster:
    """Find a way to forecast one or many series, and test it on their last `horizon` steps.

    Warnings about the data are in the forecaster's `summary`. Input that cannot be used raises
    `InputError`.

    Args:
        table: A file, a frame or a database's URL, with a row for each series and time.
        target: The name of the column to forecast.
        time: The column of dates, of periods such as 2024Q1, or of numbers that count the steps. Or
            a list of a date's parts, such as a year and a month.
        horizon: How many steps ahead to forecast.
    """
    families, recorded = _families(options.families), JournalHead.of(options.journal).windows
    budget = Budget.of(options.budget, options.trials)
    with running(options.threads) as progress:
        with budget.watch.paused():
            model = None if options.pretrained is None else Chronos.found(options.pretrained)
            table = read_series(options)
        sealed = seal_series(table, options)
        del table
        with budget.watch.paused(), progress.compiling():
            _load_kernels()
            gauge(budget)
        counts = WindowCounts.of(sealed.train, budget)
        counts = WindowCounts(recorded.windows, recorded.rows) if recorded else counts
        run = _Run(sealed, options, budget, counts, model)
        return run.finish(run.choose(families, progress))


def _families(wanted: Any) -> dict[str, BaseFamily]:
    """Those of `fit` may be named too; the linear models and trees are set for windows."""
    if wanted is None:
        return FORECAST_FAMILIES
    return families_among(wanted, FAMILIES | FORECAST_FAMILIES)


@cache
def _load_kernels() -> None:
    steps = np.arange(1.0, 13)
    panel = Panel(np.array([len(steps)]), steps, steps * DAY, steps[:, None] % 3)
    framing = Framing(1, (2,), 1, True, (Column("x", "number"),), Calendar(DAY))
    Windows.of(framing, panel, None, np.arange(1), panel.lengths - 1)
    shocked(steps, 0, 1, 2, 2)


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
class _Run:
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
        tested = len(self._tested_series(slow)) * sealed.tested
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

    def _tested_series(self, slow: PretrainedBacktest | None) -> Array:
        most = self.counts.windows
        most = slow.affordable(self.budget, most) if slow else most
        return some_series(self.sealed.train, most, self.options.seed)

    def _pipeline(
        self, blend: Blend | None, choice: Choice | None, test: Outcomes | None
    ) -> ForecastPipeline:
        """With the bands, and a pretrained model's weight, that backtest and test call for."""
        framing, unseen, beside, independent = self.sealed.framing, [], [], 0.0
        if choice:
            training, beside = choice.training, choice.beside_pretrained()
            windows, independent = training.windows[choice.held], training.independent(choice.held)
            lengths = self.sealed.train.history.panel.lengths[training.sample.series]
            unseen.append((windows, choice.predictions, windows.origin / lengths[windows.series]))
        if test:
            windows, lengths = test.windows, self.sealed.train.history.panel.lengths
            unseen.append((windows, test.scaled, windows.origin / lengths[windows.series]))
            beside.append((windows, test.scaled, test.pretrained))
            independent += len(np.unique(windows.series))
        bands = Bands.of(unseen, framing.horizon, independent)
        pretrained = weighed(self.model, beside, bands, framing.power) if self.model else None
        return ForecastPipeline(framing, blend, bands, pretrained)

    def finish(self, choice: Choice | None) -> Forecaster:
        sealed, budget, reader = self.sealed, self.budget, self.sealed.source.reader
        pipeline = self._pipeline(choice.trained(budget) if choice else None, choice, None)
        series, latest = self._tested_series(choice.pretrained if choice else None), sealed.latest()
        summary, recent = summarising.of_series(sealed, self.options), latest.some(series)
        summary["test"], shown = None, Forecasts(*[np.empty(0, int)] * 5)
        if sealed.tested:
            test = pipeline.forecasts(sealed.train, reader, series, LEVEL)
            test = replace(test, windows=with_actuals(sealed.train, test.windows))
            summary["test"], shown = summarising.test_section(sealed, test), test.forecasts
            # The test has been scored, so it may now be learned from, but for what is in doubt.
            at = recent.panel.starts[np.searchsorted(series, shown.series)] + shown.position
            test = replace(test, windows=replace(test.windows, actual=recent.panel.values[at]))
            pipeline = self._pipeline(
                self._retrained(choice, latest) or pipeline.blend, choice, test
            )
        elif choice:
            shown = _latest_backtest(choice, pipeline.bands)
        if choice:
            held = choice.training.windows[choice.held]
            summary |= summarising.of_search(
                choice.found, choice.search, held, choice.shrinkage, sealed.framing
            )
        if pipeline.pretrained:
            rows = (
                [choice.pretrained.leaderboard_row(choice.training, pipeline.pretrained.weight)]
                if choice and choice.pretrained
                else []
            )
            summary |= summarising.of_pretrained(summary, pipeline.pretrained, rows)
        notices = sealed.notices + latest.notices(reader, recent.in_doubt()) + _notices(choice)
        found = ForecastSummary.of(
            **summary, warnings=[n.as_dict() for n in notices], seconds=round(budget.elapsed(), 3)
        )
        return Forecaster(found, sealed.source, sealed.history, pipeline, shown)

    def _retrained(self, choice: Choice | None, latest: Any) -> Blend | None:
        """None if the blend has nothing to learn, or no time to."""
        if not choice or all(o.plan.family in CLASSICAL for o, *_ in choice.found.members):
            return None
        if not choice.shrinkage or closing(self.budget).left() <= choice.seconds:
            return None
        training = TrainingWindows.of(latest, self.counts, self.sealed.metric, self.options.seed)
        return choice.trained(self.budget, training)


def _latest_backtest(choice: Choice, bands: Bands) -> Forecasts:
    windows = choice.training.windows[choice.held]
    latest = np.zeros(windows.series.max() + 1, np.int64)
    np.maximum.at(latest, windows.series, windows.origin)
    ends = bands.around(windows, choice.predictions, LEVEL)
    series = choice.training.sample.series[windows.series]
    forecasts = Forecasts(series, windows.origin + windows.step, *ends)
    return forecasts[windows.origin == latest[windows.series]]


def _notices(choice: Choice | None) -> list[Notice]:
    if choice is None:
        message = (
            "The series are too short or too constant for a backtest. The forecast is that of "
            "exponential smoothing and Theta, and its bands are their own."
        )
        return [Notice("no_backtest", message)]
    notices = search_notices(choice.found, choice.search)
    short = "The budget was so short that little could be learned across the series. Raise it."
    return [replace(n, message=short) if n.code == "short_budget" else n for n in notices]
