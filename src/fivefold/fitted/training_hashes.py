"""Hashes of the training rows, by which a model recognises a row that it was trained on.

A hash's upper bits come from the features as the model reads them, and its lower bits from the
target. The way that hashes are computed is part of the file format.
"""

from collections.abc import Callable
from dataclasses import dataclass

import mmh3
import numpy as np
import polars as pl
from scipy.special import bdtrc

from fivefold.arrays import Array
from fivefold.checks.duplicates import max_copies_of_a_duplicate_row
from fivefold.folds import SplitDesign
from fivefold.kernels.threads import block_slices
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

_TARGET_HASH_BIT_COUNT = np.uint64(20)
_SIGNIFICANCE_LEVEL = 1e-3  # for the test that matches with training rows are not chance
_MAX_CORRECTED_TARGET_SHARE = 0.02  # of known rows, whose target may have been corrected
# Duplicates beyond this share of the rows are put down to how the table was built, not to chance.
_MAX_CHANCE_DUPLICATE_SHARE = 0.2
_MAX_SAMPLE_ROWS = 2000
_CELLS_PER_CHUNK = 2**18
_HASH_SECONDS_PER_CELL = 4e-9
_HASH_SECONDS_PER_ROW = 4e-7


@dataclass(frozen=True, eq=False)
class TrainingHashes:
    hashes: Array  # sorted, so they do not reveal the rows' order
    chance: float  # the probability that a new row happens to equal a training row
    feature_chance: float  # the same probability for the features alone
    last_time: float | None  # the time of the latest training row

    @classmethod
    def from_rows(
        cls, rows: Rows, targets: Targets, design: SplitDesign, other_hashes: Array | None = None
    ) -> "TrainingHashes":
        """Hashes the training rows. If those are only a sample, `other_hashes` are the hashes of
        the other rows that were trained on."""
        hashes = row_hashes(rows, y := targets.y)
        if other_hashes is None:
            order = np.argsort(hashes)
            hashes, units = hashes[order], design.unit_ids[order]
        else:
            hashes, units = np.append(hashes, other_hashes), None
            hashes.sort()
        of_features = len(hashes) * _equal_pair_probability(rows.values)
        of_rows = of_features * _equal_pair_probability(y[:, None])
        return cls(
            hashes,
            _chance_duplicate_probability(hashes, units, of_rows),
            _chance_duplicate_probability(hashes >> _TARGET_HASH_BIT_COUNT, units, of_features),
            None if design.time is None else float(design.time.max()),
        )

    def trained_mask_and_new_outcome_count(
        self, rows: Rows, y: Array, time: Array | None
    ) -> tuple[Array, int]:
        """Returns a mask of the given rows that were trained on, and a count of rows kept as new
        outcomes.

        No row is marked if chance explains the number of matches. If many rows match in features
        but not in target, they are the same subjects with new outcomes. Leaving out only those
        whose outcome is unchanged would bias a score, so none is marked, and their count is
        returned instead.
        """
        hashes, none = row_hashes(rows, y), np.zeros(len(y), bool)
        possible = ~none if time is None or self.last_time is None else time <= self.last_time
        features, count = hashes >> _TARGET_HASH_BIT_COUNT, int(possible.sum())
        copy_counts = _count_occurrences(self.hashes, hashes) * possible
        if not _matches_exceed_chance(copies := copy_counts > 0, count, self.chance):
            return none, 0
        known = (_count_occurrences(self.hashes >> _TARGET_HASH_BIT_COUNT, features) > 0) & possible
        few = _MAX_CORRECTED_TARGET_SHARE * known.sum()
        if self.feature_chance < _MAX_CORRECTED_TARGET_SHARE and (known & ~copies).sum() <= few:
            return known, 0
        changed = known & ~np.isin(features, features[copies])
        if changed.sum() > few and _matches_exceed_chance(changed, count, self.feature_chance):
            return none, int(known.sum())
        earlier = pl.DataFrame({"hash": hashes}).select(pl.int_range(pl.len()).over("hash"))
        return earlier.to_series().to_numpy() < copy_counts, 0  # further copies are chance matches


def make_training_copy_detector(hashes: Array) -> Callable[[Rows, Array], Array]:
    """Returns a function that marks the rows whose features match one of these hashes. Features
    that are very common among the hashes are not marked."""
    features = np.sort(hashes) >> _TARGET_HASH_BIT_COUNT

    def copies(rows: Rows, y: Array) -> Array:
        times = _count_occurrences(features, row_hashes(rows, y) >> _TARGET_HASH_BIT_COUNT)
        return (times > 0) & (times <= max_copies_of_a_duplicate_row(len(features)))

    return copies


def estimated_hashing_seconds(rows: Rows) -> float:
    """Estimates the time needed to hash these rows, without measuring it."""
    return _HASH_SECONDS_PER_CELL * rows.values.size + _HASH_SECONDS_PER_ROW * len(rows)


def row_hashes(rows: Rows, y: Array) -> Array:
    """Returns a 64-bit hash of each row. Numbers are rounded to float32 first, because file formats
    and their readers differ beyond that precision."""
    exact = {
        j: _mix_bits(rows.values[:, j].round(3).view(np.uint64))
        for j in rows.column_positions("date")
    }
    for j in rows.column_positions("text"):
        texts = (text.encode(errors="replace") for text in rows.text_column(j))
        exact[j] = np.array([mmh3.hash(text, 0, False) for text in texts], np.uint64)
    factors = _mix_bits(np.arange(1, len(rows.columns) + 1, dtype=np.uint64))
    sums = np.empty(len(rows), np.uint64)
    for chunk in block_slices(len(rows), _CELLS_PER_CHUNK // len(factors) + 1):
        cells = _float32_bits(values := rows.values[chunk])
        for j, hashes in exact.items():
            cells[:, j] = np.where(np.isnan(values[:, j]), 0, hashes[chunk])
        sums[chunk] = cells @ factors
    return _mix_bits(sums) << _TARGET_HASH_BIT_COUNT | _mix_bits(_float32_bits(y)) >> (
        64 - _TARGET_HASH_BIT_COUNT
    )


def _float32_bits(values: Array) -> Array:
    """Returns the values' float32 bit patterns. All NaNs share a pattern, as do 0 and −0."""
    single = values.astype(np.float32) + np.float32(0)
    single[np.isnan(single)] = np.inf
    return single.view(np.uint32).astype(np.uint64)


def _mix_bits(bits: Array) -> Array:
    """Applies the finaliser of SplitMix64, so that each output bit depends on every input bit."""
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> 31


def _count_occurrences(ordered: Array, values: Array) -> Array:
    return np.searchsorted(ordered, values, "right") - np.searchsorted(ordered, values)


def _equal_pair_probability(values: Array) -> float:
    """Returns the probability that two random rows are equal, assuming independent columns."""
    chance, some = 1.0, values[:: len(values) // _MAX_SAMPLE_ROWS + 1]
    for column in some.T:
        counts = np.unique(column, return_counts=True)[1]
        chance *= float(counts @ (counts - 1)) / (len(some) * (len(some) - 1))
        if chance < 1e-18:
            break
    return chance


def _chance_duplicate_probability(ordered: Array, units: Array | None, expected: float) -> float:
    """Estimates the probability that a new row equals a training row.

    This is the share of training rows that have a duplicate (the Good-Turing estimate) or, if
    larger, the probability implied by the `expected` number of matches under independent columns.
    """
    first = np.append(True, ordered[1:] != ordered[:-1])
    repeated, of_other_units = 1 - np.mean(first & np.append(first[1:], True)), 0.0
    if units is not None:
        starts = np.flatnonzero(first)
        apart = np.minimum.reduceat(units, starts) < np.maximum.reduceat(units, starts)
        of_other_units = np.diff(starts, append=len(ordered))[apart].sum() / len(ordered)
    return float(
        max(min(repeated, _MAX_CHANCE_DUPLICATE_SHARE), of_other_units, -np.expm1(-expected))
    )


def _matches_exceed_chance(equal: Array, count: int, chance: float) -> bool:
    """Whether a binomial test finds more matches than chance explains. The test allows for twice as
    many training rows as there are, because new rows may favour the common cases."""
    return bool(
        equal.any() and bdtrc(equal.sum() - 1, count, 1 - (1 - chance) ** 2) < _SIGNIFICANCE_LEVEL
    )
