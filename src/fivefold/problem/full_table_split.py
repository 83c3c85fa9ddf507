"""Extends the train/test split of a sample to every other row of its table.

A row's *side* is TRAIN, HELD_OUT, TEST or UNUSED. A row takes the side of the sampled rows that
share its group or time, or that it duplicates. Otherwise its side is drawn at random, once for a
whole group or set of duplicates. No row's side depends on the batch or machine that reads it.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.duplicates import duplicate_check_columns, overly_common_row_hashes, row_hashes
from fivefold.problem.problem import TableProblem
from fivefold.problem.roles import ColumnRoles
from fivefold.tables import Table

TRAIN, HELD_OUT, TEST, UNUSED, _UNKNOWN_SIDE = range(5)


def uniform_by_key(keys: Array, *seed: int) -> Array:
    """Returns a uniform random number in [0, 1) for each key, always the same for the same key."""
    salt = int(np.random.default_rng(seed).integers(2**63))
    return pl.Series(keys).hash(salt).to_numpy() / 2.0**64


@dataclass(frozen=True, eq=False)
class _SplitSideLookup:
    """Looks up which side of the split a hashed key was on in the sample."""

    sorted_key_hashes: Array  # hashes, in ascending order
    sides: Array

    @classmethod
    def from_keys_by_side(cls, keys: dict[int, Array]) -> "_SplitSideLookup":
        """Builds the look-up from each side's keys. A key on several sides takes the last."""
        sides = np.repeat(list(keys), list(map(len, keys.values())))[::-1]
        distinct, last = np.unique(np.concatenate(list(keys.values()))[::-1], return_index=True)
        return cls(distinct, sides[last])

    def __call__(self, keys: Array) -> Array:
        sides = np.full(len(keys), _UNKNOWN_SIDE, np.int8)
        likely = np.flatnonzero(self._hash_prefilter[keys.astype(np.uint32) >> 10])
        at = np.searchsorted(self.sorted_key_hashes, keys[likely]).clip(
            max=len(self.sorted_key_hashes) - 1
        )
        sides[likely] = np.where(
            self.sorted_key_hashes[at] == keys[likely], self.sides[at], _UNKNOWN_SIDE
        )
        return sides

    @cached_property
    def _hash_prefilter(self) -> Array:
        """A table of the 22-bit hash fragments that occur, to reject most keys without a search."""
        return np.bincount(self.sorted_key_hashes.astype(np.uint32) >> 10, minlength=2**22) > 0


@dataclass(frozen=True, eq=False)
class SplitRule:
    """Assigns any row of a large table to a side, consistently with the split of its sample."""

    roles: ColumnRoles
    test_size: float
    seed: int
    sampled_row_positions: Array  # of the sampled rows in the table, in ascending order
    sample_sides: Array  # the side of each sampled row
    side_by_group_hash: _SplitSideLookup | None
    # None if rows are often equal by chance, or if an equal row at another time is a new event.
    side_by_row_hash: _SplitSideLookup | None
    columns_for_duplicate_check: list[str]  # the columns in which duplicates are equal
    common_row_hashes: Array  # hashes of rows so common that every side needs some
    # The last time to train on, the last to hold out, and the first to test on.
    time_boundaries: tuple[float, float, float] | None

    @classmethod
    def from_sampled_problem(
        cls, problem: TableProblem, test_size: float, seed: int
    ) -> "SplitRule":
        """Derives the rule from a sampled problem, whose last fold defines the held-out rows."""
        sample, roles, train, test = problem.sample, problem.roles, problem.train, problem.test
        assert sample is not None
        fold, sealed_test = problem.folds[-1], test if len(problem.test_positions) else None
        sample_sides = np.full(len(sample.positions), UNUSED, np.int8)
        marked = train.positions, train.positions[fold.train], problem.test_positions
        for side, positions in zip((HELD_OUT, TRAIN, TEST), marked, strict=True):
            sample_sides[np.searchsorted(sample.positions, positions)] = side

        groups = copies = times = None
        if roles.group is not None:
            keys = _group_hashes(train.table, roles.group)
            tested = {TEST: _group_hashes(sealed_test.table, roles.group)} if sealed_test else {}
            groups = _SplitSideLookup.from_keys_by_side(
                {TRAIN: keys, HELD_OUT: keys[fold.held]} | tested
            )
        excluded = [name for name in roles.column_names if name not in (roles.time, roles.exposure)]
        compared = duplicate_check_columns(train.table, excluded, sample.whole_table_row_count)
        common = np.empty(0)
        compared = [name for name in compared if not test or name in test.table.frame.columns]
        if compared and (roles.time is None or test is not sealed_test):
            keys = row_hashes(train.table, compared)
            tested = {TEST: row_hashes(test.table, compared)} if test else {}
            copies = _SplitSideLookup.from_keys_by_side(
                {TRAIN: keys, HELD_OUT: keys[fold.held]} | tested
            )
            common = overly_common_row_hashes(keys)
        if (time := train.split_design.time) is not None:
            later = None if sealed_test is None else sealed_test.split_design.time
            times = time[fold.train].max(), time.max(), np.inf if later is None else later.min()
        parts = sample.positions, sample_sides, groups, copies, compared, common, times
        return cls(roles, test_size if sealed_test else 0.0, seed, *parts)

    def positions_in_sample(self, places: Array) -> Array:
        """Maps positions in the table to positions in the sample, with −1 for an unsampled row."""
        at = np.searchsorted(self.sampled_row_positions, places).clip(
            max=len(self.sampled_row_positions) - 1
        )
        return np.where(self.sampled_row_positions[at] == places, at, -1)

    def __call__(self, table: Table) -> tuple[Array, Array]:
        """Returns each row's side, and a key that is shared within a group or set of duplicates."""
        units = table.original_positions().astype(np.uint64)
        known = np.full(len(table.frame), _UNKNOWN_SIDE)
        of_copies = known
        if self.side_by_row_hash is not None:
            hashes = row_hashes(table, self.columns_for_duplicate_check)
            ordinary = ~np.isin(hashes, self.common_row_hashes)
            units = np.where(ordinary, hashes, units)
            known = of_copies = np.where(ordinary, self.side_by_row_hash(hashes), _UNKNOWN_SIDE)
        if self.side_by_group_hash is not None:
            units = _group_hashes(table, str(self.roles.group))
            known = self.side_by_group_hash(units)
        share = self.test_size
        # Only a test group's later rows are tested, so a larger share of the groups is needed.
        if self.side_by_group_hash and self.time_boundaries:
            share = float(np.mean(self.side_by_group_hash.sides == TEST))
        drawn = np.where(uniform_by_key(units, self.seed, 4) < share, TEST, TRAIN)
        sides = np.where(known == _UNKNOWN_SIDE, drawn, known)
        if self.time_boundaries is not None:
            time = self.row_times(table)
            last_trained, last_held, first_tested = self.time_boundaries
            periods = time <= last_trained, time <= last_held, time >= first_tested
            by_time = np.select(periods, [TRAIN, HELD_OUT, TEST], UNUSED)
            agree = (
                True if self.side_by_group_hash is None else (sides == TEST) == (by_time == TEST)
            )
            by_time = np.maximum(sides, by_time) if self.side_by_group_hash else by_time
            sides = np.where(agree, by_time, UNUSED)
        sides[(of_copies != _UNKNOWN_SIDE) & (of_copies != sides)] = UNUSED
        at = self.positions_in_sample(table.original_positions())
        return np.where(at < 0, sides, self.sample_sides[at]), units

    def row_times(self, table: Table) -> Array:
        """Returns each row's time as a number.

        If the time column was guessed, a row with no time is the earliest of the whole table.
        `ColumnRoles.read_times` would make it only the earliest of its batch.
        """
        name = str(self.roles.time)
        if not self.roles.guessed:
            return table.required_times(name)
        return np.nan_to_num(table.times(name), nan=-np.inf)


def _group_hashes(table: Table, name: str) -> Array:
    """Returns a hash of each row's group. A row with no group is a group by itself."""
    column = table.frame[name]
    return np.where(
        column.is_null(), table.original_positions().astype(np.uint64), row_hashes(table, [name])
    )
