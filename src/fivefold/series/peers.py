"""Peer groups: the mean of similar series can show patterns that one series' past does not."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.frequency import Step
from fivefold.series.group_sums import GroupSums
from fivefold.series.panel import Panel

_RECENT_STEPS_COMPARED = 200  # of each series, in choosing a grouping
_MIN_VALUES_PER_SERIES = 6
_LEVEL_DISPERSION_WEIGHT = 0.1  # in scoring a grouping; the changes' error weighs 1
_NEW_SERIES_NOISE_QUANTILE = 0.9  # a new series is assumed to be noisier than most
_DEFAULT_VARIATION_COEFFICIENT = 0.2
_DEFAULT_LOG_LEVEL_STD = 1.0
_MIN_LOG_LEVEL_STD = 0.05


@dataclass(frozen=True, eq=False)
class PeerGroups:
    """The mean series of each peer group, and each series' group and starting step in that mean."""

    group_means: Panel
    group_numbers: Array  # −1 for a series without peers
    series_start_steps_in_mean: Array

    @classmethod
    def from_panel(
        cls, panel: Panel, step: Step, groups: Array, past_lengths: Array
    ) -> "PeerGroups":
        """Builds the peer groups of the first `len(groups)` series from their group numbers.

        A series that is alone in its group, or grouped only with new series, takes all the other
        series as its peers.
        """
        means, group, offset = None, np.full(len(panel), -1), np.zeros(len(panel), np.int64)
        has_started = ((past_lengths > 0) & ~np.isnan(panel.values[panel.start_indices]))[
            : len(groups)
        ]
        for grouping in (np.zeros_like(groups), groups)[: 1 + groups.any()]:
            sums = GroupSums.from_panel(panel, step, grouping, past_lengths)
            with_peers = np.flatnonzero(np.bincount(grouping, has_started)[grouping] > has_started)
            group[with_peers] = grouping[with_peers] + (len(means) if means else 0)
            offset[with_peers] = sums.series_start_steps_in_sum[with_peers]
            means = means + sums.mean_panel if means else sums.mean_panel
        assert means is not None
        return cls(means, group, offset)

    def __getitem__(self, series: Array) -> "PeerGroups":
        return PeerGroups(
            self.group_means, self.group_numbers[series], self.series_start_steps_in_mean[series]
        )


@dataclass(frozen=True)
class PeerSimilarity:
    """How closely a typical series resembles its peers."""

    slope: float  # of its relative changes regressed on the peers': how much pattern they share
    noise: float  # the coefficient of variation of the values: a high quantile over all series
    dispersion: float  # the standard deviation of its log level about the peers' log level

    @classmethod
    def choose_grouping_column(
        cls, panel: Panel, groupings: dict[str | None, Array]
    ) -> tuple[str | None, "PeerSimilarity"]:
        """Returns the grouping whose peers best predict a series' changes, and its similarity."""
        series = np.flatnonzero(panel.lengths > 0)
        places = panel.flat_indices(
            series, panel.lengths[series], np.arange(-_RECENT_STEPS_COMPARED, 0)
        )
        values = panel.values_at(places)
        counts = np.sum(~np.isnan(values), axis=1)
        level = np.nansum(np.abs(values), axis=1) / counts.clip(1)
        if (usable := (counts >= _MIN_VALUES_PER_SERIES) & (level > 0)).sum() < 2:
            return None, cls(0.0, _DEFAULT_VARIATION_COEFFICIENT, _DEFAULT_LOG_LEVEL_STD)
        values, level, places = values[usable], level[usable], places[usable]
        noise = float(np.quantile(np.nanstd(values, axis=1) / level, _NEW_SERIES_NOISE_QUANTILE))
        changes = np.diff(values)
        seen = ~np.isnan(changes)
        member, changes = np.nonzero(seen)[0], changes[seen]
        time = np.unique(panel.times[places[:, 1:][seen]], return_inverse=True)[1]
        relative_changes = changes / level[member]
        weight = (
            1
            / (np.bincount(member, relative_changes**2) / np.bincount(member).clip(1) + 1e-12)[
                member
            ]
        )

        def evaluate(column: str | None) -> tuple[float, "PeerSimilarity"]:
            group = groupings[column][series[usable]]
            cell = np.unique(group[member] * (time.max() + 1) + time, return_inverse=True)[1]
            peer_changes = _leave_one_out_ratio_of_sums(cell, changes, level[member])
            slope = float(
                np.clip(
                    weight
                    @ (relative_changes * peer_changes)
                    / (weight @ peer_changes**2 + 1e-300),
                    0,
                    1,
                )
            )
            logs = np.log(level) - np.log(level).mean()
            apart = logs - _leave_one_out_ratio_of_sums(group, logs, np.ones(len(level)))
            dispersion = max(float(np.sqrt(np.mean(apart**2))), _MIN_LOG_LEVEL_STD)
            error = np.log(weight @ (relative_changes - slope * peer_changes) ** 2 + 1e-9)
            return error + _LEVEL_DISPERSION_WEIGHT * np.log(dispersion), cls(
                slope, noise, dispersion
            )

        results = {column: evaluate(column) for column in groupings}
        return (best := min(results, key=lambda column: results[column][0])), results[best][1]


def _leave_one_out_ratio_of_sums(group: Array, amounts: Array, sizes: Array) -> Array:
    """Returns Σ amounts / Σ sizes over the rest of each member's group; 0 for a lone member."""
    amount, size = (np.bincount(group, each)[group] - each for each in (amounts, sizes))
    return np.divide(amount, size, out=np.zeros(len(group)), where=np.bincount(group)[group] > 1)
