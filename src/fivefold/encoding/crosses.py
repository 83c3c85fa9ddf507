"""Feature crosses: target means for combinations of the levels or bins of up to four columns.

An axis is one column cut into levels or bins. A cell is one combination of a cross's axes.
"""

from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import check_deadline
from fivefold.encoding.additive_terms import fit_number_binner
from fivefold.encoding.categories import TARGET_MEAN_SCALE, lay_out_level_slots
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import centred_cell_totals, evenly_spaced_slice, z_scored_targets
from fivefold.kernels.crosses import add_cell_totals, leave_one_out_means
from fivefold.runtime.additive import CategoryBinner, NumberBinner
from fivefold.runtime.crosses import CrossTargetEncoding
from fivefold.runtime.numbers import CALENDAR_PERIODS
from fivefold.tables.rows import CALENDAR_KIND, Rows
from fivefold.targets import Targets

ColumnBinner: TypeAlias = NumberBinner | CategoryBinner
CrossAxisIndices: TypeAlias = tuple[int, ...]  # positions among the axes

MAX_CROSS_SCREENING_ROWS = 24_000  # the sample on which crosses are chosen
_COARSE_AND_FINE_BINS = 8, 48
# Within these two limits, a number's distinct values serve as its fine bins.
_MAX_DISTINCT_VALUES = 2000
_MIN_ROWS_PER_VALUE = 8
_MAX_CANDIDATE_AXES = 18
_BEAM_WIDTH = 6  # how many of the best crosses of each size are tried with one more axis
_MAX_AXES_PER_CROSS = 4
_SCREENING_SMOOTHING_ROWS = 4.0
_MIN_SQUARED_Z_SCORE = 12.0  # a useless cross scores about 2
# Only this share of a chosen cross's effect is subtracted, so similar crosses can still be chosen.
_RESIDUAL_UPDATE_RATE = 0.5
_MAX_CELLS_PER_CROSS = 2**52  # so that the cell keys of all crosses fit in 64 bits


@dataclass(frozen=True)
class Crosses:
    """Encodes rows by the target means and counts of their cells in at most `count` feature
    crosses.

    The crosses chosen are those that best explain what single columns do not. A mean is shrunk as
    if its cell had `smoothing` more average rows. Training rows are cross-fitted on the inner
    folds.
    """

    count: int = 16
    smoothing: float = 4.0
    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        y, weights = z_scored_targets(targets.y), targets.weights / targets.weights.mean()
        sampled = evenly_spaced_slice(len(rows), MAX_CROSS_SCREENING_ROWS)
        if not (axes := _candidate_column_binners(rows[sampled])):
            return
        crosses = _CrossSelector(axes, rows[sampled], y[sampled]).select_best(self.count)
        if not crosses:
            return
        used = sorted({axis for cross in crosses for axis in cross})
        strides = np.zeros((len(axes), len(crosses)), np.int64)
        for number, cross in enumerate(crosses):
            strides[cross, number] = np.cumprod([1, *(axes[a].bin_count for a in cross[:-1])])
        starts = _MAX_CELLS_PER_CROSS * np.arange(len(crosses))
        bins = {a: axes[a](rows) for a in used}
        keys, cells = list[Array](), np.empty((len(crosses), len(rows)), np.int32)
        for number, cross in enumerate(crosses):
            row_keys = starts[number] + sum(bins[a] * strides[a, number] for a in cross)
            seen, cells[number] = np.unique(row_keys, return_inverse=True)
            cells[number] += sum(map(len, keys))
            keys.append(seen)

        def totals(part: Array) -> Array:
            check_deadline()
            sums = np.zeros((sum(map(len, keys)) + 1, y.shape[1] + 1), np.float32)
            deviations = y - np.average(y[part], axis=0, weights=weights[part])
            add_cell_totals(cells, part, deviations, weights, sums)
            return sums

        encoded = np.zeros((len(rows), len(crosses), y.shape[1] + 1), np.float32)
        for part in inner:
            sums = totals(part.train).take(cells[:, part.held].T, axis=0)
            encoded[part.held] = self._means_and_counts(sums, len(part.train) / len(rows))
        table = self._means_and_counts(totals(np.arange(len(rows))), 1.0)
        kept = tuple(axes[a] for a in used)
        block = CrossTargetEncoding(kept, strides[used], starts, np.concatenate(keys), table)
        yield block, encoded.reshape(len(rows), -1)

    def _means_and_counts(self, sums: Array, share: float) -> Array:
        """Return each cell's shrunk means and log count. `sums` cover `share` of the rows."""
        counts = sums[..., -1:]
        means = TARGET_MEAN_SCALE * sums[..., :-1] / (counts + self.smoothing)
        return np.concatenate([means, np.log1p(counts / share) / 4], axis=-1)

    def table_from_totals(self, totals: Array, lookups: int, total_weight: float) -> Array:
        """Return each cell's features, from totals laid out as for `centred_cell_totals`.

        The totals may cover only some of the rows; `total_weight` is the weight of all the rows.
        """
        sums, counts, weight = centred_cell_totals(totals, lookups)
        table = self._means_and_counts(np.hstack([sums, counts]), weight / total_weight).astype(
            np.float32
        )
        table[-1] = 0  # the last entry stands for every cell that the sample lacks
        return table


def _candidate_column_binners(sample: Rows) -> list[ColumnBinner]:
    """Return the axes that may be crossed: each category's levels, each number's coarse and fine
    bins (or its distinct values, if they recur), and each date's calendar parts."""
    axes: list[ColumnBinner] = []
    for j in sample.column_positions("category"):
        slots = lay_out_level_slots(sample, [j])
        axes.append(CategoryBinner(slots, np.arange(slots.sizes[0])))
    for j in sample.column_positions("number", "date"):
        count = len(np.unique(sample.values[:, j]))
        recur = count <= min(_MAX_DISTINCT_VALUES, len(sample) / _MIN_ROWS_PER_VALUE)
        sizes = [size for size in _COARSE_AND_FINE_BINS if 2 * size < count or not recur] + [
            count
        ] * recur
        axes += [fit_number_binner(sample, j, None, size) for size in sizes]
    parts = [
        (j, part)
        for j in sample.column_positions("date", CALENDAR_KIND)
        for part in range(len(CALENDAR_PERIODS))
    ]
    return axes + [fit_number_binner(sample, j, part, max(CALENDAR_PERIODS)) for j, part in parts]


class _CrossSelector:
    """Ranks crosses by how well the other rows in the same cell predict each row's residual."""

    def __init__(self, axes: list[ColumnBinner], sample: Rows, y: Array) -> None:
        self.column_binners = axes
        self.row_bins_by_axis = np.stack([axis(sample) for axis in axes], dtype=np.int32)
        self.residuals = np.ascontiguousarray(y.T[:2], np.float32)

    def squared_z_score_gain(self, cross: CrossAxisIndices, rate: float = 0.0) -> float:
        """Return the squared z-score with which the cross's leave-one-out means predict the
        residuals.

        With a `rate`, also subtract that share of the cross's effect from the residuals.
        """
        gain, means = 0.0, np.empty_like(self.residuals[0])
        for residual in self.residuals:
            leave_one_out_means(
                self.row_bins_by_axis, np.array(cross), residual, _SCREENING_SMOOTHING_ROWS, means
            )
            if (agreement := float(residual @ means)) > 0:
                slope = agreement / float(means @ means)
                gain += len(residual) * slope * agreement / float(residual @ residual)
                if rate:
                    residual -= rate * slope * means
        return gain

    def ranked_gains(self, crosses: Any) -> dict[CrossAxisIndices, float]:
        """Return the gain of each valid cross, best first."""
        check_deadline()
        gains = {
            cross: self.squared_z_score_gain(cross)
            for cross in dict.fromkeys(crosses)
            if self._is_valid(cross)
        }
        return dict(sorted(gains.items(), key=lambda pair: -pair[1]))

    def _is_valid(self, cross: CrossAxisIndices) -> bool:
        """Whether the cross uses no column (or date part) twice, and has few enough cells."""
        axes = [self.column_binners[a] for a in cross]
        sources = {(axis.position, getattr(axis, "part", None)) for axis in axes}
        return (
            len(sources) == len(axes)
            and prod(axis.bin_count for axis in axes) <= _MAX_CELLS_PER_CROSS
        )

    def select_best(self, count: int) -> list[CrossAxisIndices]:
        """Choose up to `count` crosses greedily, after removing the effects of single columns."""
        singles = list(self.ranked_gains((a,) for a in range(len(self.column_binners))))
        axes = [a for (a,) in singles[:_MAX_CANDIDATE_AXES]]
        large = [
            (a,) for a in axes if self.column_binners[a].bin_count > 2 * _COARSE_AND_FINE_BINS[-1]
        ]
        for single in 2 * [
            single for single in singles[: 2 * _MAX_CANDIDATE_AXES] if single not in large
        ]:
            self.squared_z_score_gain(single, rate=1.0)
        level = self.ranked_gains(tuple(sorted(pair)) for pair in combinations(axes, 2))
        gains = self.ranked_gains(large) | level
        for _ in range(2, _MAX_AXES_PER_CROSS):
            stems = [
                cross for cross in list(level)[:_BEAM_WIDTH] if level[cross] > _MIN_SQUARED_Z_SCORE
            ]
            level = self.ranked_gains(tuple(sorted((*stem, a))) for stem in stems for a in axes)
            gains |= level
        chosen: list[CrossAxisIndices] = []
        while gains and len(chosen) < count:  # gains mostly fall, so only the best is recomputed
            cross = max(gains, key=gains.__getitem__)
            if gains.pop(cross) < _MIN_SQUARED_Z_SCORE:
                break
            if (gain := self.squared_z_score_gain(cross)) < max(
                [_MIN_SQUARED_Z_SCORE, *gains.values()]
            ):
                gains[cross] = gain
            else:
                chosen.append(cross)
                self.squared_z_score_gain(cross, _RESIDUAL_UPDATE_RATE)
        return chosen
