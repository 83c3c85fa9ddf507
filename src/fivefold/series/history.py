"""The observed series with their names, and optionally their totals."""

from dataclasses import dataclass, field, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.series.frequency import Step
from fivefold.series.group_sums import GroupSums
from fivefold.series.hierarchy import Hierarchy
from fivefold.series.panel import Panel
from fivefold.series.reading import SeriesName
from fivefold.tables.levels import is_hashed_name


@dataclass(frozen=True, eq=False)
class History:
    """All the observed series, with their names and peer groups.

    Totals are added only when needed, and come last. A total's name has None for each column that
    is summed over.
    """

    names: list[SeriesName]
    panel: Panel
    groups: list[str] | None = None  # for each bottom-level series, its peer group's hashed label
    hierarchy: Hierarchy | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def bottom_series_count(self) -> int:
        """The number of series that are not totals."""
        return self.hierarchy.series_count_per_level[0] if self.hierarchy else len(self)

    @property
    def has_hashed_names(self) -> bool:
        return any(is_hashed_name(cell or "") for name in self.names for cell in name)

    def with_totals(self, step: Step) -> "History":
        hierarchy, names = Hierarchy.from_names(self.names)
        totals = [
            GroupSums.from_panel(self.panel, step, groups).sum_panel
            for groups in hierarchy.ancestor_indices_by_level()
        ]
        panel = self.panel + sum(totals[1:], totals[0])
        return replace(self, names=names, panel=panel, hierarchy=hierarchy)

    def with_new_series(self, names: list[SeriesName], groups: list[str]) -> "History":
        """Adds new series, each with a single missing value at the history's latest time."""
        panel, count = self.panel, len(names)
        last = np.full(count, panel.times[panel.end_indices - 1].max())
        missing = np.full((count, panel.known.shape[1]), np.nan)
        panel += Panel(np.ones(count, np.int64), np.full(count, np.nan), last, missing)
        return History(self.names + names, panel, self.groups and self.groups + groups)

    def peer_group_numbers(self) -> Array:
        return np.unique(self.groups or [""] * self.bottom_series_count, return_inverse=True)[1]
