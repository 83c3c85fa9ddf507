"""The series as they were known at some time, so that nothing derived from them can see later."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.series.cleaning import SuspectValueMasks, last_value_jump_signs
from fivefold.series.framing import WindowFraming
from fivefold.series.frequency import Step
from fivefold.series.history import History
from fivefold.series.panel import Panel, run_indices_and_positions
from fivefold.series.peers import PeerGroups
from fivefold.series.reading import SeriesReader
from fivefold.series.top_down import framing_for_peer_means

SUSPECT_VALUE_WARNING_CODES = {"shock", "last_value"}
# A fall in a group's last mean says something only if this share of its series have that step.
_MIN_GROUP_SHARE_UP_TO_DATE = 0.9


@dataclass(frozen=True, eq=False)
class SeriesSample:
    """Some series of a snapshot, ready to be cut into windows."""

    series_indices: Array  # their numbers in the history
    panel: Panel  # future values and suspect values are NaN
    past_lengths: Array
    peers: PeerGroups | None
    suspect_value_masks: SuspectValueMasks

    def suspect_stats_per_series(self) -> Array:
        """Returns [4, series]: what was set aside as suspect in each series.

        The rows are the series' number, its count of steps in a shock, the time of the first such
        step, and whether its last value is suspect.
        """
        which = run_indices_and_positions(self.panel.lengths)[0]
        shocks = self.suspect_value_masks.in_shock
        count = len(self.series_indices)
        first = np.full(count, np.inf)
        np.minimum.at(first, which[shocks], self.panel.times[shocks])
        steps, last = (
            np.bincount(which[m], minlength=count)
            for m in (shocks, self.suspect_value_masks.is_suspect_last)
        )
        return np.stack([self.series_indices, steps, first, last])


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A history, with the number of steps of each series that count as past."""

    framing: WindowFraming
    step: Step
    history: History
    past_lengths: Array

    @cached_property
    def _peers_and_partial_period_mask(self) -> tuple[PeerGroups | None, Array]:
        """The peer groups, and a mask of the series whose last period seems incomplete.

        A sudden fall in a group's mean at the last step is taken to show an incomplete period.
        """
        history, last_incomplete = self.history, np.zeros(len(self.past_lengths), bool)
        if self.framing.likeness is None:
            return None, last_incomplete
        peers = PeerGroups.from_panel(
            history.panel, self.step, history.peer_group_numbers(), self.past_lengths
        )
        with_peers, count = np.flatnonzero(peers.group_numbers >= 0), len(peers.group_means)
        group = peers.group_numbers[with_peers]
        reached = (peers.series_start_steps_in_mean + self.past_lengths)[with_peers]
        past_lengths, framing = np.zeros(count, np.int64), framing_for_peer_means(self.framing)
        np.maximum.at(past_lengths, group, reached)
        is_up_to_date = reached == past_lengths[group]
        is_complete = np.bincount(
            group, is_up_to_date, count
        ) >= _MIN_GROUP_SHARE_UP_TO_DATE * np.bincount(group, None, count)
        last_incomplete[with_peers] = (
            is_up_to_date
            & (is_complete & (last_value_jump_signs(peers.group_means, past_lengths, framing) < 0))[
                group
            ]
        )
        suspect = SuspectValueMasks.find(
            peers.group_means, past_lengths, framing, np.zeros(count, bool)
        )
        return replace(
            peers, group_means=suspect.set_to_missing(peers.group_means)
        ), last_incomplete

    def select_cleaned_series(self, series: Array, ahead: int = 0) -> SeriesSample:
        """Returns these series, cleaned, with times and known columns for `ahead` more steps."""
        past_lengths = self.past_lengths[series]
        peers, last_incomplete = self._peers_and_partial_period_mask
        panel = self.history.panel.select_series(series, past_lengths + ahead).hide_values_after(
            past_lengths
        )
        suspect = SuspectValueMasks.find(panel, past_lengths, self.framing, last_incomplete[series])
        return SeriesSample(
            series, suspect.set_to_missing(panel), past_lengths, peers and peers[series], suspect
        )

    def suspect_value_notices(self, reader: SeriesReader, summary: Array) -> list[Notice]:
        """Returns warnings about the values that `suspect_stats_per_series` counts."""
        history, notices = self.history, []
        series, steps, first, last = summary[:, summary[0] < history.bottom_series_count]
        if steps.any():
            k = steps.argmax()
            message = (
                "A shock (a temporary departure from the usual level) was ignored in "
                f"{np.count_nonzero(steps):,} series, such as the "
                f"{steps[k]:.0f} steps from {reader.timeline.format_time(first[k])}"
                f"{reader.series_suffix_for_message(history.names[int(series[k])])}. "
                "If it will happen again, mark it in a known column."
            )
            notices.append(Notice("shock", message, (reader.target,)))
        if last.any():
            one = int(series[last.argmax()])
            at = history.panel.start_indices[one] + self.past_lengths[one] - 1
            message = (
                f"The last value of {last.sum():,.0f} series is far from those before it, so it is "
                f"doubted and not used, such as {history.panel.values[at]:g} at "
                f"{reader.timeline.format_time(history.panel.times[at])}"
                f"{reader.series_suffix_for_message(history.names[one])}. "
                "It may be an error, or a period that has only begun. A new level is accepted once "
                "a second value confirms it."
            )
            notices.append(Notice("last_value", message, (reader.target,)))
        return notices
