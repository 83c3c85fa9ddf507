"""The hierarchy of totals that the series' names imply, and forecasts that add up across it.

Forecasts are reconciled by weighted least squares, as in MinT (Wickramasuriya, Athanasopoulos and
Hyndman, 2019). The levels form a tree, so one pass up and one down solve it without a matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.series.reading import SeriesName


def _sum_by_group(groups: Array, values: Array) -> Array:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The tree of totals. Series are numbered level by level, from the bottom level up."""

    # For each level but the top: each series' index in the level above.
    parent_indices_by_level: list[Array]

    @classmethod
    def from_names(cls, names: list[SeriesName]) -> tuple["Hierarchy", list[SeriesName]]:
        """Returns the hierarchy and the names of all its series, totals included."""
        if incomplete := [name for name in names if None in name]:
            raise InputError(
                f"The series {incomplete[0]} has an empty cell in its name, which marks a total. "
                "Fill it in, or remove those rows."
            )
        parents, every, width = [], list(names), len(names[0])
        for kept in range(width - 1, -1, -1):
            numbers: dict[SeriesName, int] = {}
            parents.append(
                np.array([numbers.setdefault(name[:kept], len(numbers)) for name in names])
            )
            names = list(numbers)
            every += [name + (None,) * (width - kept) for name in names]
        return cls(parents), every

    @property
    def series_count_per_level(self) -> list[int]:
        return [*map(len, self.parent_indices_by_level), 1]

    def ancestor_indices_by_level(self) -> Iterator[Array]:
        """Yields, for each level of totals, which total each bottom-level series belongs to."""
        groups = np.arange(self.series_count_per_level[0])
        for parents in self.parent_indices_by_level:
            yield (groups := parents[groups])

    def append_totals(self, bottom: Array) -> Array:
        """Turns [bottom-level series, steps] into [all series, steps] by appending the sums."""
        return np.vstack(
            [
                bottom,
                *(_sum_by_group(groups, bottom) for groups in self.ancestor_indices_by_level()),
            ]
        )

    def reconcile(self, forecasts: Array, expected_errors: Array) -> Array:
        """Returns the bottom-level forecasts, reconciled from all the series': [series, steps].

        The series in a total mostly err in the same direction, so their errors add up rather than
        cancel. Each variance is therefore divided by the sum of the expected errors of the series
        below it, which gives a total about as much weight as all those series together.
        """
        summed = self.append_totals(expected_errors[: self.series_count_per_level[0]])
        variances = np.divide(
            expected_errors**2, summed, out=np.zeros_like(summed), where=summed > 0
        )
        return self.reconcile_least_squares(forecasts, variances)

    def reconcile_least_squares(self, forecasts: Array, weighting: Array) -> Array:
        """Returns the bottom-level values whose sums minimise Σ (sum − forecast)² / `weighting`."""
        cuts = np.cumsum(self.series_count_per_level[:-1])
        estimates, variances = np.split(forecasts, cuts), np.split(weighting, cuts)
        for level, parents in enumerate(self.parent_indices_by_level):
            summed = _sum_by_group(parents, estimates[level])
            sum_variance = _sum_by_group(parents, variances[level])
            total_variance = variances[level + 1]
            gain = np.divide(
                sum_variance,
                sum_variance + total_variance,
                out=np.zeros_like(total_variance),
                where=total_variance > 0,
            )
            estimates[level + 1] = summed + gain * (estimates[level + 1] - summed)
            variances[level + 1] = (1 - gain) * sum_variance
        for level, parents in reversed(list(enumerate(self.parent_indices_by_level))):
            difference = estimates[level + 1] - _sum_by_group(parents, estimates[level])
            variance_sum = _sum_by_group(parents, variances[level])
            each = np.divide(
                difference, variance_sum, out=np.zeros_like(difference), where=variance_sum > 0
            )
            estimates[level] = estimates[level] + variances[level] * each[parents]
        return estimates[0]
