"""`forecast`: read, seal, make windows, search, test, and learn from the latest rows."""

from dataclasses import dataclass, replace
from functools import cache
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
from fivefold.forecasting.forecaster import Forecaster, corrections
from fivefold.forecasting.sealing import SealedSeries, read_series, seal_series
from fivefold.forecasting.windows import TrainingWindows, WindowCounts, shrink_weights, some_series
from fivefold.options import takes
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.options import ForecastOptions
from fivefold.series.panel import Panel
from fivefold.series.windows import Framing, Windows
from fivefold.summary import ForecastSummary
from fivefold.tables.rows import Column
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.finish import SearchResult, conclude
from fivefold.tuning.forecast_families import CLASSICAL, FORECAST_FAMILIES
from fivefold.tuning.search import SearchRecord
from fivefold.tuning.warmup import gauge

_DRAWN = 6  # series, in the report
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
        time: The column of dates, of quarters such as 2024Q1, or of numbers that count the steps.
        horizon: How many steps ahead to forecast.
    """
    families, budget = _families(options.families), Budget.of(options.budget, options.trials)
    with running(options.threads) as progress:
        with budget.watch.paused():
            table = read_series(options)
        sealed = seal_series(table, options)
        with budget.watch.paused(), progress.compiling():
            _load_kernels(known=bool(sealed.framing.known))
            gauge(budget)
        counts = WindowCounts.of(sealed.train, sealed.framing, budget)
        choice = _choose(sealed, families, counts, options, budget, progress)
        return _finish(sealed, choice, counts, options, budget)


def _families(wanted: Any) -> dict[str, BaseFamily]:
    """Those of `fit` may be named too; the linear models and trees are set for windows."""
    if wanted is None:
        return FORECAST_FAMILIES
    return families_among(wanted, FAMILIES | FORECAST_FAMILIES)


@cache
def _load_kernels(known: bool) -> None:
    steps = np.arange(1.0, 13)
    panel = Panel(np.array([len(steps)]), steps, steps, steps[:, None][:, :known] % 3)
    framing = Framing(1, (2,), 1, False, (Column("x", "number"),) * known)
    framing.windows(panel, np.arange(1), panel.lengths - 1)


@dataclass(frozen=True, eq=False)
class Choice:
    """What the search chose, and how it did in the backtest."""

    search: SearchRecord
    found: SearchResult
    shrinkage: float
    held: Windows
    independent: float  # how many windows they are worth
    seconds: float  # that making all the windows took

    @property
    def predictions(self) -> Array:
        return self.shrinkage * self.found.out_of_fold.predictions

    def trained(self, budget: Budget, training: TrainingWindows | None = None) -> Blend | None:
        """On all the windows that it was chosen on, or on other ones."""
        if not self.shrinkage:
            return None
        data, design = (training.dataset(), training.design) if training else (None, None)
        with closing(budget).enforced():
            return shrink_weights(self.found.refitted(data, design), self.shrinkage)


def _choose(
    sealed: SealedSeries,
    families: dict[str, BaseFamily],
    counts: WindowCounts,
    options: ForecastOptions,
    budget: Budget,
    progress: Progress,
) -> Choice | None:
    """None if there is nothing to backtest on."""
    watch = Stopwatch()
    training = TrainingWindows.of(sealed.train, sealed.framing, counts, options.seed)
    seconds = watch.elapsed()
    if training is None or (backtest := training.problem(options.seed)) is None:
        return None
    # A test needs a window of each series; and learning from it, as many again as these.
    later = sealed.tested * (1 + min(1, len(sealed.train) / len(np.unique(training.design.units))))
    for_windows = min(
        _MARGIN * later * seconds, _MOST_FOR_WINDOWS * budget.without_overrun().left()
    )
    [record] = search(
        backtest,
        families,
        budget,
        progress,
        seed=options.seed,
        named=options.families is not None,
        refits=1 + sealed.tested,
        reserves={"windows": for_windows, "bands": _BANDS_SHARE * budget.seconds},
    )
    evaluator = record.schedule.evaluator
    with closing(budget).pacing():
        found = conclude(evaluator, record.outcomes, True, budget.seconds)
    shrinkage = (
        0.0 if not found.members else training.shrinkage(found) if options.families is None else 1.0
    )
    held = evaluator.held
    return Choice(
        record, found, shrinkage, training.windows[held], training.independent(held), seconds
    )


def _finish(
    sealed: SealedSeries,
    choice: Choice | None,
    counts: WindowCounts,
    options: ForecastOptions,
    budget: Budget,
) -> Forecaster:
    framing, panel = sealed.framing, sealed.history.panel
    unseen = [(choice.held, choice.predictions)] if choice else []
    independent = choice.independent if choice else 0.0
    blend, test = choice.trained(budget) if choice else None, None
    bands = Bands.of(unseen, panel.lengths, framing.horizon, independent)
    if sealed.tested:
        series = some_series(sealed.train, counts.windows, options.seed)
        windows = framing.windows(panel, series, sealed.train.lengths[series])
        unseen.append((windows, corrections(blend, framing, windows)))
        test = summarising.test_section(sealed, windows, bands.around(*unseen[-1], LEVEL))
    drawn = _drawn(panel, bands, *unseen[-1]) if unseen else Forecasts(*[np.empty(0, int)] * 5)
    if sealed.tested:  # the test has been scored, so it may now be learned from
        bands = Bands.of(unseen, panel.lengths, framing.horizon, independent + len(series))
        learns = choice and any(o.plan.family not in CLASSICAL for o, *_ in choice.found.members)
        if choice and learns and blend and closing(budget).left() > choice.seconds:
            blend = choice.trained(budget, TrainingWindows.of(panel, framing, counts, options.seed))
    summary = summarising.of_series(sealed, options) | {"test": test}
    if choice:
        summary |= summarising.of_search(
            choice.found, choice.search, choice.held, choice.shrinkage, framing
        )
    notices = [notice.as_dict() for notice in sealed.notices + _notices(choice)]
    found = ForecastSummary.of(**summary, warnings=notices, seconds=round(budget.elapsed(), 3))
    return Forecaster(found, sealed.source, sealed.history, framing, blend, bands, drawn)


def _drawn(panel: Panel, bands: Bands, windows: Windows, predictions: Array) -> Forecasts:
    """The latest forecasts of a few series, from the largest to the smallest."""
    series = np.unique(windows.series)
    sizes = np.add.reduceat(np.nan_to_num(np.abs(panel.values)), panel.ends - panel.lengths)
    ranked = series[np.argsort((sizes / panel.lengths)[series], kind="stable")]
    chosen = ranked[np.linspace(0, len(ranked) - 1, min(_DRAWN, len(ranked))).astype(int)]
    latest = np.zeros(len(panel), np.int64)
    np.maximum.at(latest, windows.series, windows.origin)
    rows = np.isin(windows.series, chosen) & (windows.origin == latest[windows.series])
    return bands.around(windows[rows], predictions[rows], LEVEL)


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
