"""Repeats the main table's rows at several cut-off times, for the `within` option.

Each repeated row gets a target from the events that follow its cut-off, and the last cut-offs form
the test.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.options import Options
from fivefold.problem.embargo import LONGEST_MONTH_AND_YEAR_SECONDS
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.event_target import MIN_CUT_OFFS, EventTarget
from fivefold.related.feature_groups import RowsAsOf
from fivefold.related.loaded_table import LoadedTable
from fivefold.related.time_columns import format_time
from fivefold.summary import CutOffSummary
from fivefold.tables.time_spans import parse_span

_TARGETS_PER_BUDGET_SECOND = 60_000  # target values to compute for each second of the budget
_EVENT_SUMS_PER_BUDGET_SECOND = 2.5e7  # events × running sums, for each second of the budget
_RUNNING_SUMS_PER_PATH = 15
_RUNNING_SUMS_PER_FIELD = 12
_MIN_SAMPLED_ROWS = 2000
# The embargo is just under one window, since a window that ends at a cut-off does not overlap it.
_EMBARGO_SHARE_OF_WINDOW = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class RowsAtCutOffs:
    """The main table's rows, each repeated at every cut-off that follows its first event.

    A row is left out at any cut-off where it has no target value.
    """

    event_target: EventTarget
    times_are_dates: bool
    rows_as_of: RowsAsOf
    y: pl.Series
    cut_off_times: Array
    test_cut_off_count: int  # how many of the last cut-offs form the test

    @classmethod
    def from_draft_derivation(
        cls,
        draft: Derivation,
        main: LoadedTable,
        rows: Array,
        database: Database,
        options: Options,
        seconds: float,
    ) -> "RowsAtCutOffs":
        """Chooses the cut-offs and computes each row's target at each of them.

        If there are too many events to process in `seconds`, a random sample of `rows` is used.
        """
        assert draft.clock and draft.target
        target, dated, share = draft.target, draft.clock.is_date, options.test_size
        extent = database.time_range(target.path.table)
        if extent is None or not len(database.sorted_events(target.path).table_positions):
            which = f"where {target.path.where}" if target.path.where else "with a key and a time"
            raise InputError(f"{target.path.table} has no row {which}, so nothing to predict.")
        sums = sum(
            len(database.sorted_events(path).table_positions)
            * (_RUNNING_SUMS_PER_PATH + _RUNNING_SUMS_PER_FIELD * len(fields))
            for path, fields in draft.required_path_and_fields_pairs
        )
        targets = _TARGETS_PER_BUDGET_SECOND * seconds
        count = min(
            len(rows) * _EVENT_SUMS_PER_BUDGET_SECOND * seconds / sums, targets / MIN_CUT_OFFS
        )
        if (count := max(int(count), _MIN_SAMPLED_ROWS)) < len(rows):
            rows = np.sort(np.random.default_rng([options.seed, 6]).choice(rows, count, False))
        times = target.choose_cut_off_times(extent, dated, bool(share), int(targets / len(rows)))
        moments = RowsAsOf(main, np.tile(rows, len(times)), np.repeat(times, len(rows)))
        moments = moments[np.flatnonzero(draft.mask_of_rows_a_fit_would_use(moments, database))]
        values = target.compute_values(moments, database)
        moments, values = moments[known := np.flatnonzero(~np.isnan(values))], values[known]
        times = np.unique(moments.as_of_times)
        if not len(times) or times[-1] - times[0] < target.within * (1 + bool(share)):
            raise InputError(
                f"Too few cut-offs have rows to learn {target.description(dated)} from. Give a "
                "shorter within, or a longer history."
            )
        # The test's windows cover the last `test_size` of the history.
        start = times[-1] + target.within - share * (times[-1] - times[0] + target.within)
        tested = max(1, int(np.sum(times >= max(start, times[0] + 2 * target.within))))
        return cls(target, dated, moments, target.to_column(values), times, tested * bool(share))

    @property
    def test_start_time(self) -> float:
        """The time of the first test cut-off, or of the last cut-off if there is no test."""
        return float(self.cut_off_times[-max(self.test_cut_off_count, 1)])

    def rows_at_median_training_cut_off(self) -> RowsAsOf:
        """Returns the rows at the median training cut-off."""
        at = self.rows_as_of.as_of_times
        earlier = at[
            at <= self.test_start_time - self.event_target.within * bool(self.test_cut_off_count)
        ]
        return self.rows_as_of[np.flatnonzero(at == np.quantile(earlier, 0.5, method="lower"))]

    def embargo_as_gap_option(self, gap: object) -> str | float:
        """Returns the `gap` option to use: one target window, or the user's `gap` if longer."""
        requested = (
            0
            if gap is None
            else parse_span(
                gap, "gap", "The cut-off", self.times_are_dates, LONGEST_MONTH_AND_YEAR_SECONDS
            )
        )
        span = max(self.event_target.within * _EMBARGO_SHARE_OF_WINDOW, requested)
        return f"{span:.9f}s" if self.times_are_dates else span

    def to_summary(self) -> CutOffSummary:
        return {
            "target": self.event_target.description(self.times_are_dates),
            "within": self.event_target.window_in_words(self.times_are_dates),
            "times": [format_time(time, self.times_are_dates) for time in self.cut_off_times],
            "ends": [
                format_time(end, self.times_are_dates)
                for end in self.event_target.window_ends(self.cut_off_times)
            ],
            "rows": np.unique(self.rows_as_of.as_of_times, return_counts=True)[1].tolist(),
            "tested": self.test_cut_off_count,
        }
