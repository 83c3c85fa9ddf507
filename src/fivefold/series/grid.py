"""Places records on a grid of evenly spaced times, and decides what an absent time means."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.series.absent_day_imputation import impute_known_column
from fivefold.series.frequency import DAY, Step, infer_step
from fivefold.series.panel import Panel, run_indices_and_positions, series_index_batches
from fivefold.series.reading import Records, SeriesReader
from fivefold.tables.column_names import quoted_list

AbsentMeaning: TypeAlias = Literal["zero", "unknown"]

# A grid that exceeds both limits is refused, since nearly all its times are absent.
_MAX_STEPS_BY_ABSENT_MEANING = {"unknown": 1_000_000, "zero": 100_000_000}
_MAX_GRID_STEPS_PER_RECORD = 20
# Whole numbers that are never 0 are taken for a sales log, in which an absent time means zero, if
# enough steps are absent. Fewer absent steps suffice if some of the values are small counts.
_MIN_ABSENT_SHARE_FOR_ZERO = 0.3
_MIN_ABSENT_SHARE_IF_SMALL_COUNTS = 0.01
_MAX_VALUE_OF_SMALL_COUNT = 2
_MIN_SMALL_COUNT_SHARE = 0.01
# A series is evenly spaced if it has enough intervals, and the longest is near the shortest.
_MIN_INTERVALS_FOR_EVEN_SPACING = 4
_MAX_EVEN_INTERVAL_RATIO = 1.15
_SHORTEST_MONTH_SECONDS = 28 * DAY


def guess_absent_meaning(records: Records, step: Step) -> AbsentMeaning:
    earlier, later, _ = records.consecutive_time_pairs()
    values, steps = records.values[: len(later)], step.steps_between(earlier, later)
    absent = 1 - len(steps) / max(1, steps.sum())
    if np.any(values % 1) or np.any(records.values == 0) or np.mean(values > 0) < 0.5:
        return "unknown"
    small = np.mean(values <= _MAX_VALUE_OF_SMALL_COUNT) >= _MIN_SMALL_COUNT_SHARE
    return (
        "zero"
        if absent >= (_MIN_ABSENT_SHARE_IF_SMALL_COUNTS if small else _MIN_ABSENT_SHARE_FOR_ZERO)
        else "unknown"
    )


def check_series_have_same_step(
    reader: SeriesReader, records: Records, step: Step, absent: AbsentMeaning
) -> None:
    """Refuses a series that is evenly spaced at a longer step than the other series.

    Such a series is not just one with most of its times absent. In a sales log, though, even
    spacing may be chance or a standing order, so there it is refused only if the times are months
    apart.
    """
    earlier, later, series = records.consecutive_time_pairs()
    if not len(series):
        return
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    shortest, longest = (
        end.reduceat(step.steps_between(earlier, later), firsts) for end in (np.minimum, np.maximum)
    )
    coarse = (
        (shortest > 1)
        & (longest <= _MAX_EVEN_INTERVAL_RATIO * shortest)
        & (np.diff(firsts, append=len(series)) >= _MIN_INTERVALS_FOR_EVEN_SPACING)
    )
    if absent == "zero":
        coarse &= reader.timeline.is_dated & (
            np.minimum.reduceat(later - earlier, firsts) >= _SHORTEST_MONTH_SECONDS
        )
    if coarse.any():
        in_series = series == (first := series[firsts[coarse.argmax()]])
        raise InputError(
            f"The series{reader.series_suffix_for_message(records.series_names[first])} has a step "
            f"of {infer_step(earlier[in_series], later[in_series], reader.timeline.is_dated)}, but "
            f"the usual step is {step}. Forecast that series by itself; or if it only lacks rows, "
            "pass absent='zero' or absent='unknown'."
        )


@dataclass(frozen=True)
class TimeGrid:
    """The step between times, and how absent times and series that stop early are treated."""

    step: Step
    absent: AbsentMeaning
    # A series that stops at most this many steps before the table's end has not ended.
    patience: int = 0
    together: bool = False  # whether every series must reach the table's end, as totals need

    def build_panel(
        self, reader: SeriesReader, records: Records, allow_new: bool
    ) -> tuple[Panel, Array, list[Notice]]:
        """Returns the panel without known columns, each record's index in it, and any warnings.

        With `allow_new`, a series that has no value gets a single step at the table's end.
        """
        step, counts, times = self.step, records.record_count_per_series, records.times
        ends = np.cumsum(counts)
        firsts, lasts = times[ends - counts], times[ends - 1]
        own_lengths = step.steps_between(firsts, lasts) + 1
        behind = step.steps_between(lasts, lasts.max(keepdims=True))
        extension, ended = self._padding_steps_and_ended_mask(behind)
        lengths = own_lengths + extension
        self._check_not_mostly_absent(reader, records, lengths)
        starts, total = np.cumsum(lengths) - lengths, int(lengths.sum())
        empty = len(records.series_names) - len(counts) if allow_new else 0
        values, grid = np.empty((2, total + empty))
        values[total:], grid[total:] = np.nan, lasts.max()
        indices, absent, example = np.empty(len(times), np.min_scalar_type(total)), 0, None
        for series in series_index_batches(lengths):
            rows = slice(ends[series[0]] - counts[series[0]], ends[series[-1]])
            here = slice(starts[series[0]], starts[series[-1]] + lengths[series[-1]])
            record_series = records.series_indices[rows]
            indices[rows] = at = starts[record_series] + step.steps_between(
                firsts[record_series], times[rows]
            )
            self._check_one_time_per_step(reader, records, rows, at)
            owner, position = run_indices_and_positions(lengths[series])
            sums, seen = (
                np.bincount(at - here.start, w, len(owner)) for w in (records.values[rows], None)
            )
            over = ended[series][owner] & (position >= own_lengths[series][owner])
            unseen = np.where(over | (self.absent == "zero"), 0.0, np.nan)
            values[here] = np.divide(sums, seen, out=unseen, where=seen > 0)
            if len(at) < len(owner):
                grid[here] = step.add_steps(firsts[series][owner], position)
            grid[at] = times[rows]
            if len(unfilled := np.flatnonzero((seen == 0) & ~over)):
                absent += len(unfilled)
                example = example or (series[owner[unfilled[0]]], here.start + unfilled[0])
        series, when = (
            each[records.series_and_times_without_value[0] < len(counts)]
            for each in records.series_and_times_without_value
        )
        at = step.steps_between(firsts[series], when)
        if self.absent == "zero":  # a row with an empty cell is still unknown, not zero
            empty_cells = (starts[series] + at)[(at >= 0) & (at < lengths[series])]
            values[empty_cells[values[empty_cells] == 0]] = np.nan
        panel = Panel(
            np.append(lengths, [1] * empty).astype(np.int64), values, grid, np.empty((len(grid), 0))
        )

        absent_example = (absent, example[0], grid[example[1]]) if example else None
        return (
            panel,
            indices,
            self._missing_data_notices(reader, records, panel, absent_example, ended),
        )

    def _missing_data_notices(
        self,
        reader: SeriesReader,
        records: Records,
        panel: Panel,
        absent_example: tuple[int, int, float] | None,
        ended: Array,
    ) -> list[Notice]:
        """`absent_example` holds the number of absent steps, and the series and time of one."""
        notices, names = [], records.series_names
        if len(names) > len(panel):
            message = (
                f"A series with no {reader.target} at all gets no forecast. That leaves out "
                f"{len(names) - len(panel):,}, "
                f"such as that{reader.series_suffix_for_message(names[len(panel)])}."
            )
            notices.append(Notice("empty_series", message, reader.series))
        if absent_example:
            count, series, time = absent_example
            other = "unknown" if self.absent == "zero" else "zero"
            message = (
                f"{count:,} of {len(panel.values):,} steps have no {reader.target}, such as "
                f"{reader.timeline.format_time(time)}"
                f"{reader.series_suffix_for_message(names[series])}. "
                f"They are taken as {self.absent}. If they are {other}, pass absent={other!r}."
            )
            notices.append(Notice("absent_times", message, reader.time))
        if ended.any():
            fate = (
                "count as 0 from then on" if self.together else "are forecast from where they stop"
            )
            message = (
                f"{ended.sum():,} series stop well before the others, such as "
                f"that{reader.series_suffix_for_message(names[ended.argmax()])}. They {fate}."
            )
            notices.append(Notice("ended_series", message, reader.series))
        return notices

    def _padding_steps_and_ended_mask(self, behind: Array) -> tuple[Array, Array]:
        """Returns the steps to add to each series to reach the table's end, and which have ended.

        If most series stop on different dates there is no common end, so none is extended, unless
        totals are wanted or absent times mean zero.
        """
        if self.absent == "zero":
            return behind, behind < 0
        if not (self.together or (self.patience and np.mean(behind == 0) >= 0.5)):
            return 0 * behind, behind < 0
        ended = behind > self.patience
        return np.where(ended & (not self.together), 0, behind), ended

    def with_known_columns(self, panel: Panel, indices: Array, known: Array) -> Panel:
        """Adds the known columns to the panel. `known` has one row per record.

        In a sales log they are imputed for the absent days, since a missing value would leak to the
        learners that nothing was sold.
        """
        columns = np.full((len(panel.values), known.shape[1]), np.nan)
        columns[indices] = known
        if self.absent == "zero":
            absent = np.ones(len(columns), bool)
            absent[indices] = False
            for column in columns.T:
                column[absent] = impute_known_column(panel, column, absent)
        return replace(panel, known=columns)

    def _uneven_spacing_error_prefix(self, reader: SeriesReader) -> str:
        name = quoted_list(reader.time)
        return f"The {name} is not evenly spaced: its usual step is {self.step}, but"

    def _check_not_mostly_absent(
        self, reader: SeriesReader, records: Records, lengths: Array
    ) -> None:
        if lengths.sum() > max(
            _MAX_STEPS_BY_ABSENT_MEANING[self.absent],
            _MAX_GRID_STEPS_PER_RECORD * len(records.times),
        ):
            earlier, later, _ = records.consecutive_time_pairs()
            widest = np.argmax(later - earlier)
            pair = " and ".join(
                reader.timeline.format_time(times[widest]) for times in (earlier, later)
            )
            raise InputError(
                f"{self._uneven_spacing_error_prefix(reader)} nearly all steps are absent, "
                f"as between {pair}. Check the dates."
            )

    def _check_one_time_per_step(
        self, reader: SeriesReader, records: Records, rows: slice, at: Array
    ) -> None:
        series, times = records.series_indices[rows], records.times[rows]
        if len(crowded := np.flatnonzero((np.diff(at) == 0) & (np.diff(times) > 0))):
            pair = " and ".join(
                map(reader.timeline.format_time, times[crowded[0] : crowded[0] + 2])
            )
            raise InputError(
                f"{self._uneven_spacing_error_prefix(reader)} {pair}"
                f"{reader.series_suffix_for_message(records.series_names[series[crowded[0]]])} "
                "fall in one step. Add up or average such rows; or for a calendar of your own, "
                "number the steps and give season."
            )
