"""A series' peers: its group, whose mean shows patterns that its own past may not."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel
from fivefold.series.steps import Step
from fivefold.series.sums import Sums

_STEPS, _FEWEST_STEPS = 200, 6  # the latest of each series, by which groups are compared
_LEVELS_SAY = 0.1  # beside the changes', in the choice of a grouping
_NOISY_SHARE = 0.9  # a new series is taken to be as noisy as this quantile of the others
_USUAL_NOISE, _USUAL_DISPERSION, _LEAST_DISPERSION = 0.2, 1.0, 0.05


@dataclass(frozen=True, eq=False)
class Peers:
    """The mean of each group; and for each series, its group and where in that it begins."""

    means: Panel
    group: Array  # −1 for none
    offset: Array

    @classmethod
    def of(cls, panel: Panel, step: Step, groups: Array, pasts: Array) -> "Peers":
        """`groups` numbers the first so many series. Where one is alone in its group, or among new
        ones, all the others are its peers."""
        means, group, offset = None, np.full(len(panel), -1), np.zeros(len(panel), np.int64)
        begun = ((pasts > 0) & ~np.isnan(panel.values[panel.starts]))[: len(groups)]
        for own in (np.zeros_like(groups), groups)[: 1 + groups.any()]:
            sums = Sums.of(panel, step, own, pasts)
            others = np.flatnonzero(np.bincount(own, begun)[own] > begun)
            group[others] = own[others] + (len(means) if means else 0)
            offset[others], means = (
                sums.offsets[others],
                means + sums.means if means else sums.means,
            )
        assert means is not None
        return cls(means, group, offset)

    def __getitem__(self, series: Array) -> "Peers":
        return Peers(self.means, self.group[series], self.offset[series])


@dataclass(frozen=True)
class Likeness:
    """How like its peers a series is."""

    slope: float  # of its relative changes on theirs: how much of their pattern it shares
    noise: float  # of its values about their mean, as a share of that
    dispersion: float  # the deviation of the log of its level from theirs

    @classmethod
    def of(cls, panel: Panel, groupings: dict[str | None, Array]) -> tuple[str | None, "Likeness"]:
        """With the grouping in which the other members best predict a series' changes."""
        series = np.flatnonzero(panel.lengths > 0)
        places = panel.places(series, panel.lengths[series], np.arange(-_STEPS, 0))
        values = panel.values_at(places)
        counts = np.sum(~np.isnan(values), axis=1)
        level = np.nansum(np.abs(values), axis=1) / counts.clip(1)
        if (usable := (counts >= _FEWEST_STEPS) & (level > 0)).sum() < 2:
            return None, cls(0.0, _USUAL_NOISE, _USUAL_DISPERSION)
        values, level, places = values[usable], level[usable], places[usable]
        noise = float(np.quantile(np.nanstd(values, axis=1) / level, _NOISY_SHARE))
        changes = np.diff(values)
        seen = ~np.isnan(changes)
        member, changes = np.nonzero(seen)[0], changes[seen]
        time = np.unique(panel.times[places[:, 1:][seen]], return_inverse=True)[1]
        own = changes / level[member]
        weight = 1 / (np.bincount(member, own**2) / np.bincount(member).clip(1) + 1e-12)[member]

        def tried(column: str | None) -> tuple[float, "Likeness"]:
            group = groupings[column][series[usable]]
            cell = np.unique(group[member] * (time.max() + 1) + time, return_inverse=True)[1]
            theirs = _of_others(cell, changes, level[member])
            slope = float(np.clip(weight @ (own * theirs) / (weight @ theirs**2 + 1e-300), 0, 1))
            logs = np.log(level) - np.log(level).mean()
            apart = logs - _of_others(group, logs, np.ones(len(level)))
            dispersion = max(float(np.sqrt(np.mean(apart**2))), _LEAST_DISPERSION)
            error = np.log(weight @ (own - slope * theirs) ** 2 + 1e-9)
            return error + _LEVELS_SAY * np.log(dispersion), cls(slope, noise, dispersion)

        found = {column: tried(column) for column in groupings}
        return (best := min(found, key=lambda column: found[column][0])), found[best][1]


def _of_others(group: Array, amounts: Array, sizes: Array) -> Array:
    """For each member: the others' amounts over their sizes, in its group; 0 if it is alone."""
    amount, size = (np.bincount(group, each)[group] - each for each in (amounts, sizes))
    return np.divide(amount, size, out=np.zeros(len(group)), where=np.bincount(group)[group] > 1)
