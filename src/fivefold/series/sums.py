"""Sums of groups of series at each time."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.panel import Panel, carried_forward, in_parts, ranges
from fivefold.series.steps import Step


@dataclass(frozen=True, eq=False)
class Sums:
    """One summed series for each group, from the first time of any of its members to the last."""

    panel: Panel  # its known columns hold the mean over each group's members
    members: Array  # at each step, how many series are in the sum
    offsets: Array  # for each series, the step of its group's sum at which it begins

    @classmethod
    def of(cls, panel: Panel, step: Step, groups: Array, pasts: Array | None = None) -> "Sums":
        """Adds up the first `len(groups)` series by their group numbers.

        With `past_lengths`, only that many steps of each series are added. A missing value is
        forward-filled, unless no member of the group has a value at that time.
        """
        count, firsts = int(groups.max()) + 1, panel.times[panel.starts[: len(groups)]]
        lengths = panel.lengths[: len(groups)]
        ticks = step.between(firsts.min(keepdims=True), firsts)
        begins, ends = np.full(count, ticks.max()), np.zeros(count, np.int64)
        np.minimum.at(begins, groups, ticks)
        np.maximum.at(ends, groups, ticks + lengths)
        own, offsets = (ends - begins).clip(0), ticks - begins[groups]
        group, position = ranges(own)
        times = step.after(firsts.min(), begins[group] + position).astype(float)
        sums = np.zeros((3 + 2 * panel.known.shape[1], len(times)))
        for series in in_parts(lengths):
            part = panel.some(series)
            member, position = ranges(part.lengths)
            at = (np.cumsum(own) - own)[groups[series]][member] + offsets[series][member] + position
            past = True if pasts is None else position < pasts[series][member]
            filled, times[at] = carried_forward(part.values, part.starts), part.times
            terms = [np.where(past, np.nan_to_num(filled), 0), past & ~np.isnan(filled)]
            terms += [past & ~np.isnan(part.values)]
            terms += [*np.nan_to_num(part.known).T, *~np.isnan(part.known).T]
            for total, term in zip(sums, terms, strict=True):
                total += np.bincount(at, term, len(times))
        (values, members, seen), (known, counts) = sums[:3], np.split(sums[3:], 2)
        known = np.divide(known, counts, out=np.full_like(known, np.nan), where=counts > 0)
        return cls(Panel(own, np.where(seen > 0, values, np.nan), times, known.T), members, offsets)

    @property
    def means(self) -> Panel:
        """The mean series of each group, without any known columns."""
        panel = self.panel
        return Panel(
            panel.lengths, panel.values / self.members.clip(1), panel.times, panel.known[:, :0]
        )
