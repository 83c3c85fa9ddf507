"""Totals at each level of the series' names, and forecasts that add up to them.

Reconciling is weighted least squares, as in MinT (Wickramasuriya, Athanasopoulos and Hyndman,
2019). The levels are a tree, so one pass up and one down solve it, with no matrix.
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
    """Series are numbered level by level: the parts, ever larger totals, and the whole."""

    parents: list[Array]  # for each level but the whole: the numbers within the next

    @classmethod
    def of(cls, names: list[Name]) -> tuple["Hierarchy", list[Name]]:
        """With the names of all its series."""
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
        """For each level of totals, the one that each part is in."""
        groups = np.arange(self.counts[0])
        for parents in self.parents:
            yield (groups := parents[groups])

    def added_up(self, parts: Array) -> Array:
        """From [parts, steps] to [series, steps]."""
        return np.vstack([parts, *(_by(groups, parts) for groups in self.ancestors())])

    def reconciled(self, forecasts: Array, spreads: Array) -> Array:
        """The parts' forecasts, from all the series' and their expected errors: [series, steps].

        Parts mostly err together, so their errors add up rather than cancel. Each variance is
        therefore taken over the sum of its parts' spreads, which gives a total about as much say as
        all its parts have.
        """
        summed = self.added_up(spreads[: self.counts[0]])
        variances = np.divide(spreads**2, summed, out=np.zeros_like(summed), where=summed > 0)
        return self.least_squares(forecasts, variances)

    def least_squares(self, forecasts: Array, weighting: Array) -> Array:
        """The parts whose sums are nearest the forecasts, in squares over `weighting`."""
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
