"""Series as they were known at some time: nothing that is made of a snapshot can see past it."""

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

DOUBTS = {"shock", "last_value"}  # the codes of the notices
_NEARLY_ALL = 0.9  # of a group's series must have its last step, for its mean then to say anything


@dataclass(frozen=True, eq=False)
class Sample:
    """Some series of a snapshot, ready to be cut into windows."""

    series: Array  # their numbers in the history
    panel: Panel  # with no value after `pasts`, nor any that is in doubt
    pasts: Array
    peers: Peers | None
    doubts: Doubts

    def in_doubt(self) -> Array:
        """[4, series]: their numbers; how many steps of each are in a shock, and the time of the
        first; and whether its last value is doubted."""
        which, shocks, count = ranges(self.panel.lengths)[0], self.doubts.shocks, len(self.series)
        first = np.full(count, np.inf)
        np.minimum.at(first, which[shocks], self.panel.times[shocks])
        steps, last = (np.bincount(which[m], minlength=count) for m in (shocks, self.doubts.last))
        return np.stack([self.series, steps, first, last])


@dataclass(frozen=True, eq=False)
class Snapshot:
    framing: Framing
    step: Step
    history: History
    pasts: Array  # how many steps of each series have happened

    @cached_property
    def _peers(self) -> tuple[Peers | None, Array]:
        """And which series' last step is only begun, going by the fall of their group's mean."""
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
        """With the times and the known columns of so many later steps."""
        pasts, (peers, begun) = self.pasts[series], self._peers
        panel = self.history.panel.some(series, pasts + ahead).blank_after(pasts)
        doubts = Doubts.of(panel, pasts, self.framing, begun[series])
        return Sample(series, doubts.applied(panel), pasts, peers and peers[series], doubts)

    def notices(self, reader: SeriesReader, in_doubt: Array) -> list[Notice]:
        """Of the values that were set aside, from `Sample.in_doubt`."""
        history, notices = self.history, []
        series, steps, first, last = in_doubt[:, in_doubt[0] < history.parts]
        if steps.any():
            k = steps.argmax()
            message = (
                f"A shock was set aside in {np.count_nonzero(steps):,} series, such as the "
                f"{steps[k]:.0f} steps from {reader.timeline.shown(first[k])}"
                f"{reader.whose(history.names[int(series[k])])}. If it will come again, mark it "
                "in a "
                "known column."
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
                "It may be an error, or a period that has only begun. A new level is believed from "
                "its second value."
            )
            notices.append(Notice("last_value", message, (reader.target,)))
        return notices
