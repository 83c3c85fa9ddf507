"""Sums of groups of series at each time."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.series.frequency import Step
from fivefold.series.panel import (
    Panel,
    forward_fill,
    run_indices_and_positions,
    series_index_batches,
)


@dataclass(frozen=True, eq=False)
class GroupSums:
    """One summed series for each group, from the first time of any of its members to the last."""

    sum_panel: Panel  # its known columns hold the mean over each group's members
    member_counts_by_step: Array  # at each step, how many series are in the sum
    # For each series, the step of its group's sum at which it begins.
    series_start_steps_in_sum: Array

    @classmethod
    def from_panel(
        cls, panel: Panel, step: Step, groups: Array, past_lengths: Array | None = None
    ) -> "GroupSums":
        """Adds up the first `len(groups)` series by their group numbers.

        With `past_lengths`, only that many steps of each series are added. A missing value is
        forward-filled, unless no member of the group has a value at that time.
        """
        count, firsts = int(groups.max()) + 1, panel.times[panel.start_indices[: len(groups)]]
        lengths = panel.lengths[: len(groups)]
        start_steps = step.steps_between(firsts.min(keepdims=True), firsts)
        begins, ends = np.full(count, start_steps.max()), np.zeros(count, np.int64)
        np.minimum.at(begins, groups, start_steps)
        np.maximum.at(ends, groups, start_steps + lengths)
        group_lengths, offsets = (ends - begins).clip(0), start_steps - begins[groups]
        group, position = run_indices_and_positions(group_lengths)
        times = step.add_steps(firsts.min(), begins[group] + position).astype(float)
        sums = np.zeros((3 + 2 * panel.known.shape[1], len(times)))
        for series in series_index_batches(lengths):
            part = panel.select_series(series)
            member, position = run_indices_and_positions(part.lengths)
            at = (
                (np.cumsum(group_lengths) - group_lengths)[groups[series]][member]
                + offsets[series][member]
                + position
            )
            past = True if past_lengths is None else position < past_lengths[series][member]
            filled, times[at] = forward_fill(part.values, part.start_indices), part.times
            terms = [np.where(past, np.nan_to_num(filled), 0), past & ~np.isnan(filled)]
            terms += [past & ~np.isnan(part.values)]
            terms += [*np.nan_to_num(part.known).T, *~np.isnan(part.known).T]
            for total, term in zip(sums, terms, strict=True):
                total += np.bincount(at, term, len(times))
        (values, members, seen), (known, counts) = sums[:3], np.split(sums[3:], 2)
        known = np.divide(known, counts, out=np.full_like(known, np.nan), where=counts > 0)
        return cls(
            Panel(group_lengths, np.where(seen > 0, values, np.nan), times, known.T),
            members,
            offsets,
        )

    @property
    def mean_panel(self) -> Panel:
        """The mean series of each group, without any known columns."""
        panel = self.sum_panel
        return Panel(
            panel.lengths,
            panel.values / self.member_counts_by_step.clip(1),
            panel.times,
            panel.known[:, :0],
        )
