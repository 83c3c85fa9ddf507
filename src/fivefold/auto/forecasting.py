"""`forecast`: read, seal, make windows, search, test, and learn from the latest rows."""

import math
import time
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.auto import forecast_summary
from fivefold.auto.backtesting import Allowance, Lessons, run_search, some_series, tempered
from fivefold.auto.families import check_families, families_among, family_notices
from fivefold.auto.finishing import closing_deadline
from fivefold.auto.forecast_problem import Problem, problem_of, read_series
from fivefold.auto.forecaster import Forecaster, corrections
from fivefold.auto.notices import search_notices
from fivefold.auto.progress import Progress
from fivefold.errors import Notice
from fivefold.kernels.pacing import paced
from fivefold.kernels.threads import limit, serial_blas, until
from fivefold.metrics.metric import Metric
from fivefold.options import takes
from fivefold.runtime.blend import Blend
from fivefold.series.bands import LEVEL, Bands, Forecasts
from fivefold.series.options import ForecastOptions
from fivefold.series.panel import Panel
from fivefold.series.windows import Framing, Windows
from fivefold.tables.rows import Column
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.finish import SearchResult, conclude
from fivefold.tuning.forecast_families import CLASSICAL, FORECAST_FAMILIES
from fivefold.tuning.search import Clock, Search
from fivefold.tuning.warmup import warm_up

_DRAWN = 6  # series, in the report
_SHOWN = Metric(np.subtract, higher_is_better=False, name="relative error")  # on the progress line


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
    families = _families(options.families)
    with Progress(options) as progress, limit(options.threads), serial_blas:
        table = read_series(options)
        clock = Clock(math.inf if options.trials else options.budget, time.perf_counter())
        problem = problem_of(table, options)
        with clock.paused(), progress.compiling():
            _load_kernels(known=bool(problem.framing.known))
        allowance = Allowance.of(problem.train, problem.framing, options)
        choice = _choose(problem, families, allowance, options, clock, progress)
        return _finish(problem, choice, allowance, options, clock)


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

    search: Search
    found: SearchResult
    trust: float
    held: Windows
    independent: float  # how many windows they are worth
    seconds: float  # that making all the windows took

    @property
    def predictions(self) -> Array:
        return self.trust * self.found.out_of_fold.predictions

    def trained(self, clock: Clock, lessons: Lessons | None = None) -> Blend | None:
        """On all the windows that it was chosen on, or on other ones."""
        if not self.trust:
            return None
        data, design = (lessons.dataset(), lessons.design) if lessons else (None, None)
        with until(closing_deadline(clock)):
            return tempered(self.found.refitted(data, design), self.trust)


def _choose(
    problem: Problem,
    families: dict[str, BaseFamily],
    allowance: Allowance,
    options: ForecastOptions,
    clock: Clock,
    progress: Progress,
) -> Choice | None:
    """None if there is nothing to backtest on."""
    start = clock.elapsed()
    lessons = Lessons.of(problem.train, problem.framing, allowance, options.seed)
    seconds = clock.elapsed() - start
    if lessons is None or (evaluator := lessons.evaluator(families, options.seed)) is None:
        return None
    check_families(families, evaluator.stats, named=options.families is not None)
    with clock.paused(), progress.compiling():
        warm_up(evaluator)
    watch = progress.watcher(_SHOWN, clock)
    # A test needs a window of each series; and learning from it, as many again as these.
    later = 1 + min(1, len(problem.train) / len(np.unique(lessons.design.units)))
    search = run_search(
        evaluator, options, clock, problem.tested, problem.tested * later * seconds, watch
    )
    with paced(closing_deadline(clock)):
        budget = ForecastOptions.budget if options.trials else options.budget
        found = conclude(evaluator, search.outcomes, True, budget)
    trust = 0.0 if not found.members else lessons.trust(found) if options.families is None else 1.0
    held = evaluator.held
    return Choice(search, found, trust, lessons.windows[held], lessons.independent(held), seconds)


def _finish(
    problem: Problem,
    choice: Choice | None,
    allowance: Allowance,
    options: ForecastOptions,
    clock: Clock,
) -> Forecaster:
    framing, panel = problem.framing, problem.history.panel
    unseen = [(choice.held, choice.predictions)] if choice else []
    independent = choice.independent if choice else 0.0
    blend, test = choice.trained(clock) if choice else None, None
    bands = Bands.of(unseen, panel.lengths, framing.horizon, independent)
    if problem.tested:
        series = some_series(problem.train, allowance.windows, options.seed)
        windows = framing.windows(panel, series, problem.train.lengths[series])
        unseen.append((windows, corrections(blend, framing, windows)))
        test = forecast_summary.test_section(problem, windows, bands.around(*unseen[-1], LEVEL))
    drawn = _drawn(panel, bands, *unseen[-1]) if unseen else Forecasts(*[np.empty(0, int)] * 5)
    if problem.tested:  # the test has been scored, so it may now be learned from
        bands = Bands.of(unseen, panel.lengths, framing.horizon, independent + len(series))
        learns = choice and any(o.plan.family not in CLASSICAL for o, *_ in choice.found.members)
        if choice and learns and blend and closing_deadline(clock).left() > choice.seconds:
            blend = choice.trained(clock, Lessons.of(panel, framing, allowance, options.seed))
    summary = forecast_summary.of_problem(problem, options) | {"test": test}
    if choice:
        summary |= forecast_summary.of_search(
            choice.found, choice.search, choice.held, choice.trust, framing
        )
    notices = [notice.as_dict() for notice in problem.notices + _notices(choice)]
    summary |= {"warnings": notices, "seconds": round(clock.elapsed(), 3)}
    return Forecaster(summary, problem.source, problem.history, framing, blend, bands, drawn)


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
    notices = search_notices(choice.found, choice.search) + family_notices(choice.search)
    short = "The budget was so short that little could be learned across the series. Raise it."
    return [replace(n, message=short) if n.code == "short_budget" else n for n in notices]
