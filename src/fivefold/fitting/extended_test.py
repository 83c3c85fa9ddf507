"""Extends a sample's test to the rest of the table, which is read again and scored in batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.errors import InputError, Notice
from fivefold.fitted.training_hashes import make_training_copy_detector
from fivefold.folds import SplitDesign
from fivefold.kernels.threads import prefetching_map
from fivefold.out_of_core.chunks import RawChunk, filtered_chunks, with_row_positions
from fivefold.problem.full_table_split import TEST, SplitRule, uniform_by_key
from fivefold.problem.identifiers import identifier_values
from fivefold.problem.problem import TableProblem
from fivefold.problem.sampling import charged_reading_seconds
from fivefold.runtime.pipeline import table_to_rows
from fivefold.tables import Table
from fivefold.tables.rows import Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions

MAX_TEST_PREDICTIONS = 2_000_000  # rows × classes; the interval is narrow enough by then
_PARSE_SECONDS_PER_CELL = 1e-8
_SCORING_BUDGET_SHARE = 0.15
_SCORING_SHARE_IF_RETRAINING = 0.04  # less, because training on all the rows needs the time
_PREDICT_SHARE_OF_TIME_LEFT = 0.5  # the rest is for the intervals and the evidence


def has_extended_test(problem: TableProblem) -> bool:
    """Whether the sealed rows outside the sample are scored too. That is done only for a single
    target, because the table would have to be read again for each."""
    more = problem.sample is not None and problem.sample.source is not None
    return more and len(problem.test_positions) > 0 and len(problem.targets) == 1


def extended_test_reserve_seconds(problem: TableProblem, budget: Budget) -> float:
    """Returns the seconds that the search must leave for scoring the extended test."""
    if problem.sample is None or not has_extended_test(problem):
        return 0.0
    return _scoring_budget_share(problem) * budget.seconds + charged_reading_seconds(
        problem.sample, budget
    )


def _scoring_budget_share(problem: TableProblem) -> float:
    return _SCORING_SHARE_IF_RETRAINING if problem.trains_beyond_sample else _SCORING_BUDGET_SHARE


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The rows that a model was scored on, with their predictions. A sample's rows come first."""

    held_out: HeldOutPredictions
    positions: Array
    notices: list[Notice]
    row_identifiers: pl.Series | None  # each row's value in the table's identifier column


class ExtendedTest:
    """Scores a model on the sealed rows of a large table that are outside its sample."""

    def __init__(
        self, problem: TableProblem, rule: SplitRule, trained_hashes: Array | None
    ) -> None:
        """`trained_hashes` identifies any rows outside the sample that the model was trained on."""
        [target] = problem.targets
        assert problem.sample is not None and target.test is not None
        self.problem, self.split_rule, self.roles = problem, rule, problem.roles
        self.sample_test_rows, self.task, self.sample = target.test, target.task, problem.sample
        # Duplicates of a row fall on one side of the split, unless their groups decide the side.
        apart = trained_hashes is not None and rule.side_by_group_hash and rule.side_by_row_hash
        self.training_copy_detector = (
            make_training_copy_detector(trained_hashes)
            if trained_hashes is not None and apart
            else None
        )

    def score_within_budget(
        self,
        sample_test: HeldOutPredictions,
        predict: Callable[[Rows], Array],
        seconds_per_row: float,
        budget: Budget,
    ) -> ScoredRows:
        """Scores as many further test rows as time and memory allow.

        `sample_test` holds the sample's test rows, which are the whole test if the rest of the
        table cannot be read.
        """
        reading = charged_reading_seconds(self.sample, budget)
        most = max(
            0,
            MAX_TEST_PREDICTIONS // self.task.prediction_width - len(self.sample_test_rows.targets),
        )
        seconds_per_row += (
            _PARSE_SECONDS_PER_CELL * len(self.problem.rows.columns) / self.split_rule.test_size
        )
        own_time = (
            budget.share_in_seconds(_scoring_budget_share(self.problem))
            / _PREDICT_SHARE_OF_TIME_LEFT
        )
        rows = (
            budget.child(reading=reading)
            .child(own_time)
            .count_that_fits(_PREDICT_SHARE_OF_TIME_LEFT, seconds_per_row, most)
        )
        further = self.split_rule.test_size * (
            self.sample.whole_table_row_count - len(self.sample.positions)
        )
        watch = Stopwatch()
        scored = self._score_share_of_rows(sample_test, predict, min(rows / further, 1), budget)
        budget.stopwatch.add_seconds(-min(self.sample.reading_seconds - reading, watch.elapsed()))
        return scored

    def _score_share_of_rows(
        self,
        sample_test: HeldOutPredictions,
        predict: Callable[[Rows], Array],
        share: float,
        budget: Budget,
    ) -> ScoredRows:
        sample_only = ScoredRows(
            sample_test,
            self.sample_test_rows.positions,
            [],
            identifier_values(self.sample_test_rows.table, self.problem.identifier_column),
        )
        if share == 0:
            return sample_only
        problem, test = self.problem, self.sample_test_rows
        parts = [
            self._scoring_arrays(test.table, test.positions, test.targets, sample_test.predictions)
        ]
        names = [sample_only.row_identifiers]
        try:
            for table in self._unsampled_test_batches(share):
                if budget.stop_request.has_deadline:
                    return sample_only
                if labelled := self._rows_with_target(table):
                    table, targets = labelled
                    rows = table_to_rows(table, problem.schema, self.roles.exposure)[0]
                    if (
                        self.training_copy_detector
                        and (copies := self.training_copy_detector(rows, targets.y)).any()
                    ):
                        if not len(new := np.flatnonzero(~copies)):
                            continue
                        table, targets, rows = table.take(new), targets[new], rows[new]
                    parts.append(
                        self._scoring_arrays(
                            table, table.original_positions(), targets, predict(rows)
                        )
                    )
                    names.append(identifier_values(table, problem.identifier_column))
        except InputError as error:
            message = f"Only the sample's test rows were scored, as others are unreadable. {error}"
            return replace(sample_only, notices=[Notice("sample_test", message)])
        named = [part.to_frame() for part in names if part is not None]
        column = pl.concat(named, how="vertical_relaxed").to_series() if named else None
        return ScoredRows(*self._join_and_reweight(sample_test, parts, share), [], column)

    def _unsampled_test_batches(self, share: float) -> Iterator[Table]:
        """Yields a random `share` of the sealed rows outside the sample, parsed, in batches."""
        rule, layout = self.split_rule, self.problem.empty_table.layout
        assert self.sample.source is not None

        def wanted(positions: Array) -> Array:
            return (uniform_by_key(positions, rule.seed, 8) < share) & (
                rule.positions_in_sample(positions) < 0
            )

        def sealed(part: RawChunk) -> Table:
            table = replace(layout.parse(part[0], list(layout.readers)), positions=part[1])
            return table.take(np.flatnonzero(rule(table)[0] == TEST))

        return prefetching_map(
            sealed,
            filtered_chunks(
                with_row_positions(self.sample.source.batches_splitting_data_frames()), wanted
            ),
        )

    def _rows_with_target(self, table: Table) -> tuple[Table, Targets] | None:
        kept, targets, _ = self.roles.read_usable_positions_and_targets(table)
        targets = replace(
            targets, y=self.task.target_values_to_y(targets.y[:, 0], self.roles.sole_target_spec)
        )
        return (table.take(kept), targets) if len(kept) else None

    def _scoring_arrays(
        self, table: Table, positions: Array, targets: Targets, predictions: Array
    ) -> list[Array]:
        """Returns the arrays that are kept for a batch of scored rows."""
        roles, count = self.roles, len(positions)
        weights = np.ones(count) if roles.weight is None else table.weights(roles.weight)
        offset = np.zeros(count) if targets.offset is None else targets.offset
        time = np.zeros(count) if (times := roles.read_times(table)) is None else times
        units = positions.astype(np.uint64)
        if roles.group is not None:
            groups = table.frame[roles.group]
            units = np.where(groups.is_null(), units, groups.hash().to_numpy())
        return [positions, targets.y, weights, offset, time, units, predictions]

    def _join_and_reweight(
        self, sample_test: HeldOutPredictions, parts: list[list[Array]], share: float
    ) -> tuple[HeldOutPredictions, Array]:
        joined = map(np.concatenate, zip(*parts, strict=True))
        positions, y, weights, offset, time, units, predictions = joined
        # Inverse probability weights: a row was scored if the sample drew it, which is likelier in
        # a rare class, and otherwise with probability `share`.
        drawn = self.sample.inclusion_probabilities[
            np.searchsorted(self.sample.positions, self.sample_test_rows.positions)
        ]
        probabilities = np.full(len(y), self.sample.inclusion_probabilities.min())
        rare = drawn > probabilities[0]
        for value, probability in dict(
            zip(sample_test.targets.y[rare], drawn[rare], strict=True)
        ).items():
            probabilities[y == value] = probability
        weights = weights / (probabilities + (1 - probabilities) * share)
        targets = Targets(
            y,
            weights / weights.mean() if np.ptp(weights) > 1e-9 * weights.max() else None,
            None if sample_test.targets.offset is None else offset,
        )
        design = SplitDesign(self.task.strata(y), units, time if self.roles.time else None)
        held = replace(
            sample_test,
            targets=targets,
            predictions=predictions,
            cluster_ids=design.bootstrap_cluster_ids(),
        )
        return held, positions
