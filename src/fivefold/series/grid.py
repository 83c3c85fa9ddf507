"""Records on a grid of even steps, and what a step without one means."""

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

# A grid past both is nearly all absent times: steps, and steps for each row, by what those mean.
_MOST_STEPS, _MOST_STEPS_A_ROW = {"unknown": 1_000_000, "zero": 100_000_000}, 20
# Whole numbers that are never 0 are a log of sales if that share of the steps is absent; or a
# smaller share, if some of them are as low as 1 or 2.
_MANY_ABSENT, _SOME_ABSENT, _SMALL_COUNT, _SOME_SMALL = 0.3, 0.01, 2, 0.01
# A series is even if it has so many differences of times, the largest within that of the least.
_FEWEST_EVEN, _EVEN = 4, 1.15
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
    """A series whose own times are even, but further apart, is not one with most of them absent.

    In a log of sales that may be chance or a standing order, unless they are months apart.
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
            f"{step}. Forecast it by itself; or if it only lacks rows, pass absent."
        )


@dataclass(frozen=True)
class Grid:
    step: Step
    absent: Absent
    # So many steps before the table's end, a series that stops is still live: see `_extension`.
    patience: int = 0
    together: bool = False  # whether every series must reach the table's end, as for totals

    def panel(
        self, reader: SeriesReader, records: Records, new: bool
    ) -> tuple[Panel, Array, list[Notice]]:
        """With each record's place in it. It has no known columns yet. If there may be `new`
        series, one with no value has one step, at the table's end."""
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
        if self.absent == "zero":  # an empty cell is unknown all the same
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
        """`lacking` is the count of absent steps, with the series and the time of one."""
        notices, names = [], records.names
        if len(names) > len(panel):
            message = (
                f"A series with no {reader.target} at all gets no forecast. That leaves out "
                f"{len(names) - len(panel):,}, such as that{reader.whose(names[len(panel)])}."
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
            fate = "count as 0 since" if self.together else "go on from their own last times"
            message = (
                f"{ended.sum():,} series stop well before the others, such as "
                f"that{reader.whose(names[ended.argmax()])}. They {fate}."
            )
            notices.append(Notice("ended_series", message, reader.series))
        return notices

    def _extension(self, behind: Array) -> tuple[Array, Array]:
        """The steps by which each series is carried on to the table's end; and which have ended.

        Series that mostly end on different dates have no end in common.
        """
        if self.absent == "zero":
            return behind, behind < 0
        if not (self.together or (self.patience and np.mean(behind == 0) >= 0.5)):
            return 0 * behind, behind < 0
        ended = behind > self.patience
        return np.where(ended & (not self.together), 0, behind), ended

    def with_known(self, panel: Panel, places: Array, known: Array) -> Panel:
        """`known` has a row for each record. In a log of sales it is filled in for the days without
        one, as a blank would tell the learners that nothing was sold."""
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
                f"{self._uneven(reader)} nearly all steps are absent, as between {pair}. "
                "Check the dates."
            )

    def _check_apart(self, reader: SeriesReader, records: Records, rows: slice, at: Array) -> None:
        series, times = records.series[rows], records.times[rows]
        if len(crowded := np.flatnonzero((np.diff(at) == 0) & (np.diff(times) > 0))):
            pair = " and ".join(map(reader.timeline.shown, times[crowded[0] : crowded[0] + 2]))
            raise InputError(
                f"{self._uneven(reader)} {pair}{reader.whose(records.names[series[crowded[0]]])} "
                "fall in one step. Add up or average such rows; or for a calendar of your own, "
                "number the steps and give season."
            )
