"""Extends a sample's test to the rest of the table, which is read again and scored in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.errors import InputError, Notice
from fivefold.fitted.training_hashes import copy_finder
from fivefold.folds import Design
from fivefold.kernels.threads import map_ahead
from fivefold.out_of_core.pieces import Piece, chosen, numbered
from fivefold.problem.identifiers import names_in
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import charged_reading
from fivefold.problem.sides import TEST, SplitRule, lots
from fivefold.runtime.pipeline import rows_of
from fivefold.tables import Table
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut

MOST_PREDICTIONS = 2_000_000  # rows × classes; the interval is narrow enough by then
_A_CELL = 1e-8
_SCORING_SHARE = 0.15
_IF_EXTENDED = 0.04  # less, because training on all the rows needs the time
_OF_TIME_LEFT = 0.5  # the rest is for the intervals and the evidence


def widens(problem: TableProblem) -> bool:
    """Whether the sealed rows outside the sample are scored too. That is done only for a single
    target, because the table would have to be read again for each."""
    more = problem.sample is not None and problem.sample.source is not None
    return more and len(problem.test_rows) > 0 and len(problem.targets) == 1


def widening_seconds(problem: TableProblem, budget: Budget) -> float:
    """Returns the seconds that the search must leave for scoring the extended test."""
    if problem.sample is None or not widens(problem):
        return 0.0
    return _scoring_share(problem) * budget.seconds + charged_reading(problem.sample, budget)


def _scoring_share(problem: TableProblem) -> float:
    return _IF_EXTENDED if problem.extends else _SCORING_SHARE


@dataclass(frozen=True, eq=False)
class Scored:
    """The rows that a model was scored on, with their predictions. A sample's rows come first."""

    held: HeldOut
    positions: Array
    notices: list[Notice]
    names: pl.Series | None  # each row's value in the table's identifier column


class WiderTest:
    """Scores a model on the sealed rows of a large table that are outside its sample."""

    def __init__(self, problem: TableProblem, rule: SplitRule, trained: Array | None) -> None:
        """`trained_hashes` identifies any rows outside the sample that the model was trained on."""
        [target] = problem.targets
        assert problem.sample is not None and target.test is not None
        self.problem, self.rule, self.roles = problem, rule, problem.roles
        self.test, self.task, self.sample = target.test, target.task, problem.sample
        # Duplicates of a row fall on one side of the split, unless their groups decide the side.
        apart = trained is not None and rule.groups and rule.copies
        self.copies = copy_finder(trained) if trained is not None and apart else None

    def scored(
        self, own: HeldOut, predict: Callable[[Rows], Array], seconds_a_row: float, budget: Budget
    ) -> Scored:
        """Scores as many further test rows as time and memory allow.

        `sample_test` holds the sample's test rows, which are the whole test if the rest of the
        table cannot be read.
        """
        reading = charged_reading(self.sample, budget)
        most = max(0, MOST_PREDICTIONS // self.task.width - len(self.test.targets))
        seconds_a_row += _A_CELL * len(self.problem.rows.columns) / self.rule.test_size
        own_time = budget.share(_scoring_share(self.problem)) / _OF_TIME_LEFT
        rows = (
            budget.child(reading=reading)
            .child(own_time)
            .affords(_OF_TIME_LEFT, seconds_a_row, most)
        )
        further = self.rule.test_size * (self.sample.rows_read - len(self.sample.positions))
        watch, scored = Stopwatch(), self._widened(own, predict, min(rows / further, 1), budget)
        budget.watch.add(-min(self.sample.reading_seconds - reading, watch.elapsed()))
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
        try:
            for table in self._tables(share):
                if budget.stop.urgent:
                    return alone
                if labelled := self._labelled(table):
                    table, targets = labelled
                    rows = rows_of(table, problem.schema, self.roles.exposure)[0]
                    if self.copies and (copies := self.copies(rows, targets.y)).any():
                        if not len(new := np.flatnonzero(~copies)):
                            continue
                        table, targets, rows = table.take(new), targets[new], rows[new]
                    parts.append(self._columns(table, table.places(), targets, predict(rows)))
                    names.append(names_in(table, problem.identifier))
        except InputError as error:
            message = f"Only the sample's test rows were scored, as others are unreadable. {error}"
            return replace(alone, notices=[Notice("sample_test", message)])
        named = [part.to_frame() for part in names if part is not None]
        column = pl.concat(named, how="vertical_relaxed").to_series() if named else None
        return Scored(*self._joined(own, parts, share), [], column)

    def _tables(self, share: float) -> Iterator[Table]:
        """Yields a random `share` of the sealed rows outside the sample, parsed, in batches."""
        rule, layout = self.rule, self.problem.table.layout
        assert self.sample.source is not None

        def wanted(positions: Array) -> Array:
            return (lots(positions, rule.seed, 8) < share) & (rule.in_sample(positions) < 0)

        def sealed(part: Piece) -> Table:
            table = replace(layout.parse(part[0], list(layout.readers)), positions=part[1])
            return table.take(np.flatnonzero(rule(table)[0] == TEST))

        return map_ahead(sealed, chosen(numbered(self.sample.source.short_batches()), wanted))

    def _labelled(self, table: Table) -> tuple[Table, Targets] | None:
        kept, targets, _ = self.roles.answers(table)
        targets = replace(targets, y=self.task.coded(targets.y[:, 0], self.roles.target))
        return (table.take(kept), targets) if len(kept) else None

    def _columns(
        self, table: Table, positions: Array, targets: Targets, predictions: Array
    ) -> list[Array]:
        """Returns the arrays that are kept for a batch of scored rows."""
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
        # Inverse probability weights: a row was scored if the sample drew it, which is likelier in
        # a rare class, and otherwise with probability `share`.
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
