"""Widens a sample's test to the rest of the table, which is read again and scored in batches.

A further row is sealed by the rule that split the sample: it is no earlier than the sample's test,
of no group that was trained on, and no copy of a training row.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.checks.copies import copy_finder
from fivefold.errors import InputError, Notice
from fivefold.folds import Design
from fivefold.problem.identifiers import names_in
from fivefold.problem.problem import TableProblem
from fivefold.runtime.pipeline import rows_of
from fivefold.tables import Table
from fivefold.tables.raw import RawTable, stacked
from fivefold.tables.reservoir import Sample, compacted
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut

MOST_PREDICTIONS = 2_000_000  # rows × classes; more would only narrow an interval that is narrow
_CELLS_AT_ONCE = 1_000_000
_SCORING_SHARE, _MOST_READING_SHARE = 0.15, 0.1  # of the budget
_OF_TIME_LEFT = 0.5  # for predicting; the rest is for the intervals and the evidence


def widens(problem: TableProblem) -> bool:
    """With several targets, the table would be read again for each."""
    more = problem.sample is not None and problem.sample.source is not None
    return more and len(problem.test_rows) > 0 and len(problem.targets) == 1


def widening_seconds(problem: TableProblem, budget: float) -> float:
    """What to keep back from the search."""
    if problem.sample is None or not widens(problem):
        return 0.0
    return _SCORING_SHARE * budget + min(problem.sample.seconds, _MOST_READING_SHARE * budget)


@dataclass(frozen=True, eq=False)
class Scored:
    """Test rows. The sample's own come first."""

    held: HeldOut
    positions: Array
    notices: list[Notice]
    names: pl.Series | None  # by the table's identifier


class WiderTest:
    def __init__(self, problem: TableProblem, test_size: float, seed: int) -> None:
        [target] = problem.targets
        assert problem.sample is not None and target.test is not None
        self.problem, self.test, self.roles, self.task = (
            problem,
            target.test,
            problem.roles,
            target.task,
        )
        self.sample: Sample = problem.sample
        self.test_size, self.seed, self.layout = test_size, seed, problem.table.layout
        if (group := self.roles.group) is not None:
            sides = target.train, target.test
            self.trained, self.tested = (s.table.frame[group].drop_nulls().unique() for s in sides)

    def scored(
        self, own: HeldOut, predict: Callable[[Rows], Array], seconds_a_row: float, budget: Budget
    ) -> Scored:
        """As many further rows as there are time and memory for. `own` are the sample's test rows,
        which are the whole test if the rest cannot be read."""
        reading = min(self.sample.seconds, _MOST_READING_SHARE * budget.seconds)
        most = max(0, MOST_PREDICTIONS // self.task.width - len(self.test.targets))
        rows = budget.child(reading=reading).affords(_OF_TIME_LEFT, seconds_a_row, most)
        further = self.test_size * (self.sample.rows_read - len(self.sample.positions))
        watch, scored = Stopwatch(), self._widened(own, predict, min(rows / further, 1), budget)
        budget.watch.add(-min(self.sample.seconds - reading, watch.elapsed()))  # which is reading
        return scored

    def _widened(
        self, own: HeldOut, predict: Callable[[Rows], Array], share: float, budget: Budget
    ) -> Scored:
        alone = Scored(
            own, self.test.positions, [], names_in(self.test.table, self.problem.identifier)
        )
        if share == 0:
            return alone
        problem, test = self.problem, self.test
        parts = [self._columns(test.table, test.positions, test.targets, own.predictions)]
        names = [alone.names]
        finds = None if self.roles.time else copy_finder(problem.train.table, self.roles.names)
        try:
            for table in self._tables(share):
                if budget.stop.urgent:
                    return alone
                table = table.take(np.flatnonzero(~finds(table))) if finds else table
                if labelled := self._labelled(table):
                    table, targets = labelled
                    rows = rows_of(table, problem.schema, self.roles.exposure)[0]
                    parts.append(self._columns(table, table.places(), targets, predict(rows)))
                    names.append(names_in(table, problem.identifier))
        except InputError as error:
            message = f"Only the sample's test rows were scored, as others are unreadable. {error}"
            return replace(alone, notices=[Notice("sample_test", message)])
        named = [part.to_frame() for part in names if part is not None]
        column = pl.concat(named, how="vertical_relaxed").to_series() if named else None
        return Scored(*self._joined(own, parts, share), [], column)

    def _tables(self, share: float) -> Iterator[Table]:
        """The further sealed rows, parsed."""
        rng, start = np.random.default_rng([self.seed, 4]), 0
        frames, places = list[pl.DataFrame](), list[Array]()
        assert self.sample.source is not None
        for part in self.sample.source.batches():
            frame = part.frame
            luck, positions = rng.random((len(frame), 2)), np.arange(start, start + len(frame))
            start, chosen = start + len(frame), luck[:, 0] < share
            first, last = np.searchsorted(self.sample.positions, [start - len(frame), start])
            chosen[self.sample.positions[first:last] - start + len(frame)] = False
            chosen &= self._sealed(part, positions, luck[:, 1])
            frames.append(compacted(frame.filter(chosen)))
            places.append(positions[chosen])
            if sum(map(len, frames)) * frame.width >= _CELLS_AT_ONCE:
                yield self._parsed(part, frames, places)
                frames, places = [], []
        if sum(map(len, frames)):
            yield self._parsed(part, frames, places)

    def _parsed(self, like: RawTable, frames: list[pl.DataFrame], places: list[Array]) -> Table:
        whole = replace(like, frame=stacked(frames, like.name).rechunk())
        table = self.layout.parse(whole, list(self.layout.readers))
        return replace(table, positions=np.concatenate(places))

    def _sealed(self, part: RawTable, positions: Array, luck: Array) -> Array:
        """Which of these rows are on the test's side."""
        group, time = self.roles.group, self.roles.time
        if not len(luck) or not (names := [name for name in (group, time) if name]):
            return luck < self.test_size
        table = replace(self.layout.parse(part, names), positions=positions)
        sealed = np.ones(len(luck), bool)
        if time is not None:
            assert self.test.design.time is not None
            sealed = table.times(time) >= self.test.design.time.min()
        if group is None:
            return sealed
        groups = table.frame[group].alias("")
        trained, tested = (
            groups.is_in(side.implode()).fill_null(False).to_numpy()
            for side in (self.trained, self.tested)
        )
        if time is None:  # a group that the sample missed draws one lot for all its rows
            lots = np.where(groups.is_null(), luck, groups.hash(self.seed).to_numpy() / 2**64)
            sealed = tested | (lots < self.test_size)
        return sealed & ~trained

    def _labelled(self, table: Table) -> tuple[Table, Targets] | None:
        kept, targets, _ = self.roles.answers(table)
        targets = replace(targets, y=self.task.coded(targets.y[:, 0], self.roles.target))
        return (table.take(kept), targets) if len(kept) else None

    def _columns(
        self, table: Table, positions: Array, targets: Targets, predictions: Array
    ) -> list[Array]:
        """All that is kept of scored rows."""
        roles, count = self.roles, len(positions)
        weights = np.ones(count) if roles.weight is None else table.weights(roles.weight)
        offset = np.zeros(count) if targets.offset is None else targets.offset
        time = np.zeros(count) if (times := roles.times(table)) is None else times
        units = positions.astype(np.uint64)
        if roles.group is not None:
            groups = table.frame[roles.group]
            units = np.where(groups.is_null(), units, groups.hash().to_numpy())
        return [positions, targets.y, weights, offset, time, units, predictions]

    def _joined(
        self, own: HeldOut, parts: list[list[Array]], share: float
    ) -> tuple[HeldOut, Array]:
        joined = map(np.concatenate, zip(*parts, strict=True))
        positions, y, weights, offset, time, units, predictions = joined
        # A row was scored if it was drawn, as a rare class's more often are, or else by `share`.
        drawn = self.sample.chances[np.searchsorted(self.sample.positions, self.test.positions)]
        chances = np.full(len(y), self.sample.chances.min())
        rare = drawn > chances[0]
        for value, chance in dict(zip(own.targets.y[rare], drawn[rare], strict=True)).items():
            chances[y == value] = chance
        weights = weights / (chances + (1 - chances) * share)
        targets = Targets(
            y,
            weights / weights.mean() if np.ptp(weights) > 1e-9 * weights.max() else None,
            None if own.targets.offset is None else offset,
        )
        design = Design(self.task.strata(y), units, time if self.roles.time else None)
        held = replace(own, targets=targets, predictions=predictions, clusters=design.clusters())
        return held, positions
