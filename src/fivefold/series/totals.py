"""The hierarchy of totals that the series' names imply, and forecasts that add up across it.

Forecasts are reconciled by weighted least squares, as in MinT (Wickramasuriya, Athanasopoulos and
Hyndman, 2019). The levels form a tree, so one pass up and one down solve it without a matrix.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.series.reading import Name


def _by(groups: Array, values: Array) -> Array:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """The tree of totals. Series are numbered level by level, from the bottom level up."""

    parents: list[Array]  # for each level but the top: each series' index in the level above

    @classmethod
    def of(cls, names: list[Name]) -> tuple["Hierarchy", list[Name]]:
        """Returns the hierarchy and the names of all its series, totals included."""
        if blank := [name for name in names if None in name]:
            raise InputError(
                f"The series {blank[0]} has an empty cell in its name, which marks a total. "
                "Fill it in, or remove those rows."
            )
        parents, every, width = [], list(names), len(names[0])
        for kept in range(width - 1, -1, -1):
            numbers: dict[Name, int] = {}
            parents.append(
                np.array([numbers.setdefault(name[:kept], len(numbers)) for name in names])
            )
            names = list(numbers)
            every += [name + (None,) * (width - kept) for name in names]
        return cls(parents), every

    @property
    def counts(self) -> list[int]:
        return [*map(len, self.parents), 1]

    def ancestors(self) -> Iterator[Array]:
        """Yields, for each level of totals, which total each bottom-level series belongs to."""
        groups = np.arange(self.counts[0])
        for parents in self.parents:
            yield (groups := parents[groups])

    def added_up(self, parts: Array) -> Array:
        """Turns [bottom-level series, steps] into [all series, steps] by appending the sums."""
        return np.vstack([parts, *(_by(groups, parts) for groups in self.ancestors())])

    def reconciled(self, forecasts: Array, spreads: Array) -> Array:
        """Returns the bottom-level forecasts, reconciled from all the series': [series, steps].

        The series in a total mostly err in the same direction, so their errors add up rather than
        cancel. Each variance is therefore divided by the sum of the expected errors of the series
        below it, which gives a total about as much weight as all those series together.
        """
        summed = self.added_up(spreads[: self.counts[0]])
        variances = np.divide(spreads**2, summed, out=np.zeros_like(summed), where=summed > 0)
        return self.least_squares(forecasts, variances)

    def least_squares(self, forecasts: Array, weighting: Array) -> Array:
        """Returns the bottom-level values whose sums minimise Σ (sum − forecast)² / `weighting`."""
        cuts = np.cumsum(self.counts[:-1])
        own, variances = np.split(forecasts, cuts), np.split(weighting, cuts)
        for level, parents in enumerate(self.parents):
            summed, theirs = _by(parents, own[level]), _by(parents, variances[level])
            its = variances[level + 1]
            trust = np.divide(theirs, theirs + its, out=np.zeros_like(its), where=its > 0)
            own[level + 1] = summed + trust * (own[level + 1] - summed)
            variances[level + 1] = (1 - trust) * theirs
        for level, parents in reversed(list(enumerate(self.parents))):
            rest, whole = own[level + 1] - _by(parents, own[level]), _by(parents, variances[level])
            each = np.divide(rest, whole, out=np.zeros_like(rest), where=whole > 0)
            own[level] = own[level] + variances[level] * each[parents]
        return own[0]
