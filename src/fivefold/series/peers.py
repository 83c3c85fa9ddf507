"""Peer groups: the mean of similar series can show patterns that one series' past does not."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel
from fivefold.series.steps import Step
from fivefold.series.sums import Sums

_STEPS = 200  # of each series, in choosing a grouping
_FEWEST_STEPS = 6
_LEVELS_SAY = 0.1  # in scoring a grouping; the changes' error weighs 1
_NOISY_SHARE = 0.9  # a new series is assumed to be noisier than most
_USUAL_NOISE = 0.2
_USUAL_DISPERSION = 1.0
_LEAST_DISPERSION = 0.05


@dataclass(frozen=True, eq=False)
class Peers:
    """The mean series of each peer group, and each series' group and starting step in that mean."""

    means: Panel
    group: Array  # −1 for a series without peers
    offset: Array

    @classmethod
    def of(cls, panel: Panel, step: Step, groups: Array, pasts: Array) -> "Peers":
        """Builds the peer groups of the first `len(groups)` series from their group numbers.

        A series that is alone in its group, or grouped only with new series, takes all the other
        series as its peers.
        """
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
    """How closely a typical series resembles its peers."""

    slope: float  # of its relative changes regressed on the peers': how much pattern they share
    noise: float  # the coefficient of variation of its values
    dispersion: float  # the standard deviation of its log level about the peers' log level

    @classmethod
    def of(cls, panel: Panel, groupings: dict[str | None, Array]) -> tuple[str | None, "Likeness"]:
        """Returns the grouping whose peers best predict a series' changes, and its similarity."""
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
    """Returns Σ amounts / Σ sizes over the rest of each member's group; 0 for a lone member."""
    amount, size = (np.bincount(group, each)[group] - each for each in (amounts, sizes))
    return np.divide(amount, size, out=np.zeros(len(group)), where=np.bincount(group)[group] > 1)
