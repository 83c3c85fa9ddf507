"""Places records on a grid of evenly spaced times, and decides what an absent time means."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.series.panel import Panel, in_parts, ranges
from fivefold.series.reading import Records, SeriesReader
from fivefold.series.steps import DAY, Step, step_of
from fivefold.series.unsold_days import likely_values
from fivefold.tables.names import listed

Absent: TypeAlias = Literal["zero", "unknown"]

# A grid that exceeds both limits is refused, since nearly all its times are absent.
_MOST_STEPS = {"unknown": 1_000_000, "zero": 100_000_000}
_MOST_STEPS_A_ROW = 20
# Whole numbers that are never 0 are taken for a sales log, in which an absent time means zero, if
# enough steps are absent. Fewer absent steps suffice if some of the values are small counts.
_MANY_ABSENT = 0.3
_SOME_ABSENT = 0.01
_SMALL_COUNT = 2
_SOME_SMALL = 0.01
# A series is evenly spaced if it has enough intervals, and the longest is near the shortest.
_FEWEST_EVEN = 4
_EVEN = 1.15
_MONTH = 28 * DAY


def guessed_absent(records: Records, step: Step) -> Absent:
    earlier, later, _ = records.neighbours()
    values, steps = records.values[: len(later)], step.between(earlier, later)
    absent = 1 - len(steps) / max(1, steps.sum())
    if np.any(values % 1) or np.any(records.values == 0) or np.mean(values > 0) < 0.5:
        return "unknown"
    small = np.mean(values <= _SMALL_COUNT) >= _SOME_SMALL
    return "zero" if absent >= (_SOME_ABSENT if small else _MANY_ABSENT) else "unknown"


def check_one_step(reader: SeriesReader, records: Records, step: Step, absent: Absent) -> None:
    """Refuses a series that is evenly spaced at a longer step than the other series.

    Such a series is not just one with most of its times absent. In a sales log, though, even
    spacing may be chance or a standing order, so there it is refused only if the times are months
    apart.
    """
    earlier, later, series = records.neighbours()
    if not len(series):
        return
    firsts = np.flatnonzero(np.diff(series, prepend=-1))
    least, most = (
        end.reduceat(step.between(earlier, later), firsts) for end in (np.minimum, np.maximum)
    )
    coarse = (
        (least > 1)
        & (most <= _EVEN * least)
        & (np.diff(firsts, append=len(series)) >= _FEWEST_EVEN)
    )
    if absent == "zero":
        coarse &= reader.timeline.dated & (np.minimum.reduceat(later - earlier, firsts) >= _MONTH)
    if coarse.any():
        own = series == (first := series[firsts[coarse.argmax()]])
        raise InputError(
            f"The series{reader.whose(records.names[first])} has a step of "
            f"{step_of(earlier[own], later[own], reader.timeline.dated)}, but the usual step is "
            f"{step}. Forecast that series by itself; or if it only lacks rows, "
            "pass absent='zero' or absent='unknown'."
        )


@dataclass(frozen=True)
class Grid:
    """The step between times, and how absent times and series that stop early are treated."""

    step: Step
    absent: Absent
    # A series that stops at most this many steps before the table's end has not ended.
    patience: int = 0
    together: bool = False  # whether every series must reach the table's end, as totals need

    def panel(
        self, reader: SeriesReader, records: Records, new: bool
    ) -> tuple[Panel, Array, list[Notice]]:
        """Returns the panel without known columns, each record's index in it, and any warnings.

        With `allow_new`, a series that has no value gets a single step at the table's end.
        """
        step, counts, times = self.step, records.counts, records.times
        ends = np.cumsum(counts)
        firsts, lasts = times[ends - counts], times[ends - 1]
        own = step.between(firsts, lasts) + 1
        behind = step.between(lasts, lasts.max(keepdims=True))
        extension, ended = self._extension(behind)
        lengths = own + extension
        self._check_size(reader, records, lengths)
        starts, total = np.cumsum(lengths) - lengths, int(lengths.sum())
        empty = len(records.names) - len(counts) if new else 0
        values, grid = np.empty((2, total + empty))
        values[total:], grid[total:] = np.nan, lasts.max()
        places, absent, example = np.empty(len(times), np.min_scalar_type(total)), 0, None
        for series in in_parts(lengths):
            rows = slice(ends[series[0]] - counts[series[0]], ends[series[-1]])
            here = slice(starts[series[0]], starts[series[-1]] + lengths[series[-1]])
            whose = records.series[rows]
            places[rows] = at = starts[whose] + step.between(firsts[whose], times[rows])
            self._check_apart(reader, records, rows, at)
            owner, position = ranges(lengths[series])
            sums, seen = (
                np.bincount(at - here.start, w, len(owner)) for w in (records.values[rows], None)
            )
            over = ended[series][owner] & (position >= own[series][owner])
            unseen = np.where(over | (self.absent == "zero"), 0.0, np.nan)
            values[here] = np.divide(sums, seen, out=unseen, where=seen > 0)
            if len(at) < len(owner):
                grid[here] = step.after(firsts[series][owner], position)
            grid[at] = times[rows]
            if len(unfilled := np.flatnonzero((seen == 0) & ~over)):
                absent += len(unfilled)
                example = example or (series[owner[unfilled[0]]], here.start + unfilled[0])
        series, when = (each[records.blank[0] < len(counts)] for each in records.blank)
        at = step.between(firsts[series], when)
        if self.absent == "zero":  # a row with an empty cell is still unknown, not zero
            blank = (starts[series] + at)[(at >= 0) & (at < lengths[series])]
            values[blank[values[blank] == 0]] = np.nan
        panel = Panel(
            np.append(lengths, [1] * empty).astype(np.int64), values, grid, np.empty((len(grid), 0))
        )

        lacking = (absent, example[0], grid[example[1]]) if example else None
        return panel, places, self._notices(reader, records, panel, lacking, ended)

    def _notices(
        self,
        reader: SeriesReader,
        records: Records,
        panel: Panel,
        lacking: tuple[int, int, float] | None,
        ended: Array,
    ) -> list[Notice]:
        """`absent_example` holds the number of absent steps, and the series and time of one."""
        notices, names = [], records.names
        if len(names) > len(panel):
            message = (
                f"A series with no {reader.target} at all gets no forecast. That leaves out "
                f"{len(names) - len(panel):,}, "
                f"such as that{reader.whose(names[len(panel)])}."
            )
            notices.append(Notice("empty_series", message, reader.series))
        if lacking:
            (count, series, time), other = lacking, "unknown" if self.absent == "zero" else "zero"
            message = (
                f"{count:,} of {len(panel.values):,} steps have no {reader.target}, such as "
                f"{reader.timeline.shown(time)}{reader.whose(names[series])}. "
                f"They are taken as {self.absent}. If they are {other}, pass absent={other!r}."
            )
            notices.append(Notice("absent_times", message, reader.time))
        if ended.any():
            fate = (
                "count as 0 from then on" if self.together else "are forecast from where they stop"
            )
            message = (
                f"{ended.sum():,} series stop well before the others, such as "
                f"that{reader.whose(names[ended.argmax()])}. They {fate}."
            )
            notices.append(Notice("ended_series", message, reader.series))
        return notices

    def _extension(self, behind: Array) -> tuple[Array, Array]:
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

    def with_known(self, panel: Panel, places: Array, known: Array) -> Panel:
        """Adds the known columns to the panel. `known` has one row per record.

        In a sales log they are imputed for the absent days, since a missing value would leak to the
        learners that nothing was sold.
        """
        columns = np.full((len(panel.values), known.shape[1]), np.nan)
        columns[places] = known
        if self.absent == "zero":
            absent = np.ones(len(columns), bool)
            absent[places] = False
            for column in columns.T:
                column[absent] = likely_values(panel, column, absent)
        return replace(panel, known=columns)

    def _uneven(self, reader: SeriesReader) -> str:
        return f"The {listed(reader.time)} is not evenly spaced: its usual step is {self.step}, but"

    def _check_size(self, reader: SeriesReader, records: Records, lengths: Array) -> None:
        if lengths.sum() > max(_MOST_STEPS[self.absent], _MOST_STEPS_A_ROW * len(records.times)):
            earlier, later, _ = records.neighbours()
            widest = np.argmax(later - earlier)
            pair = " and ".join(reader.timeline.shown(times[widest]) for times in (earlier, later))
            raise InputError(
                f"{self._uneven(reader)} nearly all steps are absent, "
                f"as between {pair}. Check the dates."
            )

    def _check_apart(self, reader: SeriesReader, records: Records, rows: slice, at: Array) -> None:
        series, times = records.series[rows], records.times[rows]
        if len(crowded := np.flatnonzero((np.diff(at) == 0) & (np.diff(times) > 0))):
            pair = " and ".join(map(reader.timeline.shown, times[crowded[0] : crowded[0] + 2]))
            raise InputError(
                f"{self._uneven(reader)} {pair}"
                f"{reader.whose(records.names[series[crowded[0]]])} "
                "fall in one step. Add up or average such rows; or for a calendar of your own, "
                "number the steps and give season."
            )
