"""The series as they were known at some time, so that nothing derived from them can see later."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.series.borrowing import for_peers
from fivefold.series.cleaning import Doubts, last_jumps
from fivefold.series.framing import Framing
from fivefold.series.history import History
from fivefold.series.panel import Panel, ranges
from fivefold.series.peers import Peers
from fivefold.series.reading import SeriesReader
from fivefold.series.steps import Step

DOUBTS = {"shock", "last_value"}
# A fall in a group's last mean says something only if this share of its series have that step.
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Sample:
    """Some series of a snapshot, ready to be cut into windows."""

    series: Array  # their numbers in the history
    panel: Panel  # future values and suspect values are NaN
    pasts: Array
    peers: Peers | None
    doubts: Doubts

    def in_doubt(self) -> Array:
        """Returns [4, series]: what was set aside as suspect in each series.

        The rows are the series' number, its count of steps in a shock, the time of the first such
        step, and whether its last value is suspect.
        """
        which, shocks, count = ranges(self.panel.lengths)[0], self.doubts.shocks, len(self.series)
        first = np.full(count, np.inf)
        np.minimum.at(first, which[shocks], self.panel.times[shocks])
        steps, last = (np.bincount(which[m], minlength=count) for m in (shocks, self.doubts.last))
        return np.stack([self.series, steps, first, last])


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A history, with the number of steps of each series that count as past."""

    framing: Framing
    step: Step
    history: History
    pasts: Array

    @cached_property
    def _peers(self) -> tuple[Peers | None, Array]:
        """The peer groups, and a mask of the series whose last period seems incomplete.

        A sudden fall in a group's mean at the last step is taken to show an incomplete period.
        """
        history, begun = self.history, np.zeros(len(self.pasts), bool)
        if self.framing.likeness is None:
            return None, begun
        peers = Peers.of(history.panel, self.step, history.group_numbers(), self.pasts)
        among, count = np.flatnonzero(peers.group >= 0), len(peers.means)
        group, reached = peers.group[among], (peers.offset + self.pasts)[among]
        pasts, framing = np.zeros(count, np.int64), for_peers(self.framing)
        np.maximum.at(pasts, group, reached)
        there = reached == pasts[group]
        whole = np.bincount(group, there, count) >= _NEARLY_ALL * np.bincount(group, None, count)
        begun[among] = there & (whole & (last_jumps(peers.means, pasts, framing) < 0))[group]
        doubts = Doubts.of(peers.means, pasts, framing, np.zeros(count, bool))
        return replace(peers, means=doubts.applied(peers.means)), begun

    def some(self, series: Array, ahead: int = 0) -> Sample:
        """Returns these series, cleaned, with times and known columns for `ahead` more steps."""
        pasts, (peers, begun) = self.pasts[series], self._peers
        panel = self.history.panel.some(series, pasts + ahead).blank_after(pasts)
        doubts = Doubts.of(panel, pasts, self.framing, begun[series])
        return Sample(series, doubts.applied(panel), pasts, peers and peers[series], doubts)

    def notices(self, reader: SeriesReader, in_doubt: Array) -> list[Notice]:
        """Returns warnings about the values that `suspect_value_summary` lists as ignored."""
        history, notices = self.history, []
        series, steps, first, last = in_doubt[:, in_doubt[0] < history.parts]
        if steps.any():
            k = steps.argmax()
            message = (
                "A shock (a temporary departure from the usual level) was ignored in "
                f"{np.count_nonzero(steps):,} series, such as the "
                f"{steps[k]:.0f} steps from {reader.timeline.shown(first[k])}"
                f"{reader.whose(history.names[int(series[k])])}. "
                "If it will happen again, mark it in a known column."
            )
            notices.append(Notice("shock", message, (reader.target,)))
        if last.any():
            one = int(series[last.argmax()])
            at = history.panel.starts[one] + self.pasts[one] - 1
            message = (
                f"The last value of {last.sum():,.0f} series is far from those before it, so it is "
                f"doubted and not used, such as {history.panel.values[at]:g} at "
                f"{reader.timeline.shown(history.panel.times[at])}"
                f"{reader.whose(history.names[one])}. "
                "It may be an error, or a period that has only begun. A new level is accepted once "
                "a second value confirms it."
            )
            notices.append(Notice("last_value", message, (reader.target,)))
        return notices
