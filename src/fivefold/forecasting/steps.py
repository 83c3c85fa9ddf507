"""The stages of `forecast`: read, seal, make windows, search, test, and refit on all rows."""

from functools import cache
from typing import Any

import numpy as np

from fivefold.budget import Budget
from fivefold.fitting.families import resolve_families
from fivefold.fitting.steps import limit_threads_and_show_progress
from fivefold.forecasting.finishing import build_forecaster
from fivefold.forecasting.forecaster import Forecaster
from fivefold.forecasting.model_search import ForecastRun
from fivefold.forecasting.sealing import read_series_table, seal_series
from fivefold.forecasting.training_windows import WindowCounts
from fivefold.kernels.shocks import shock_mask
from fivefold.options import takes_options
from fivefold.series.calendars import Calendar
from fivefold.series.chronos import Chronos
from fivefold.series.framing import WindowFraming
from fivefold.series.frequency import DAY
from fivefold.series.options import ForecastOptions
from fivefold.series.panel import Panel
from fivefold.series.windows import WindowRows
from fivefold.tables.rows import Column
from fivefold.tuning.families import FAMILIES
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.forecast_families import FORECAST_FAMILIES
from fivefold.tuning.journal import JournalHead
from fivefold.tuning.warmup import record_machine_slowness


@takes_options(ForecastOptions)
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
    families = _resolve_families(options.families)
    recorded = JournalHead.read(options.journal).recorded_window_counts
    budget = Budget.for_fit(options.budget, options.trials)
    with limit_threads_and_show_progress(options.threads) as progress:
        with budget.stopwatch.paused():
            model = None if options.pretrained is None else Chronos.load(options.pretrained)
            table = read_series_table(options)
        sealed = seal_series(table, options)
        del table
        with budget.stopwatch.paused(), progress.announcing_compilation():
            _warm_up_kernels()
            record_machine_slowness(budget)
        counts = WindowCounts.for_budget(sealed.training_snapshot, budget)
        counts = WindowCounts(recorded.windows, recorded.rows) if recorded else counts
        run = ForecastRun(sealed, options, budget, counts, model)
        return build_forecaster(run, run.search_for_blend(families, progress))


def _resolve_families(wanted: Any) -> dict[str, BaseFamily]:
    """Returns the families to search, which may include any of `fit`'s.

    The linear and tree families are versions with settings suited to windows.
    """
    if wanted is None:
        return FORECAST_FAMILIES
    return resolve_families(wanted, FAMILIES | FORECAST_FAMILIES)


@cache
def _warm_up_kernels() -> None:
    steps = np.arange(1.0, 13)
    panel = Panel(np.array([len(steps)]), steps, steps * DAY, steps[:, None] % 3)
    framing = WindowFraming(1, (2,), 1, True, (Column("x", "number"),), Calendar(DAY))
    WindowRows.from_origins(framing, panel, None, np.arange(1), panel.lengths - 1)
    shock_mask(steps, 0, 1, 2, 2)
