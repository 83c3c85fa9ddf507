"""Repeats the main table's rows at several cut-off times, for the `within` option.

Each repeated row gets a target from the events that follow its cut-off, and the last cut-offs form
the test.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.options import Options
from fivefold.problem.embargo import LONGEST
from fivefold.related.clocks import written
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.deriving import Moments
from fivefold.related.labels import FEWEST_CUT_OFFS, EventTarget
from fivefold.related.loaded import Loaded
from fivefold.summary import CutOffs
from fivefold.tables.spans import length_of

_TARGETS_A_SECOND = 60_000  # target values to compute for each second of the budget
_SUMS_A_SECOND = 2.5e7  # events × running sums, for each second of the budget
_SUMS_A_PATH = 15
_SUMS_A_FIELD = 12
_FEWEST_ROWS = 2000
# The embargo is just under one window, since a window that ends at a cut-off does not overlap it.
_BEFORE = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class AtCutOffs:
    """The main table's rows, each repeated at every cut-off that follows its first event.

    A row is left out at any cut-off where it has no target value.
    """

    target: EventTarget
    dated: bool
    moments: Moments
    y: pl.Series
    times: Array
    tested: int  # how many of the last cut-offs form the test

    @classmethod
    def of(
        cls,
        outline: Derivation,
        main: Loaded,
        rows: Array,
        database: Database,
        options: Options,
        seconds: float,
    ) -> "AtCutOffs":
        """Chooses the cut-offs and computes each row's target at each of them.

        If there are too many events to process in `seconds`, a random sample of `rows` is used.
        """
        assert outline.clock and outline.target
        target, dated, share = outline.target, outline.clock.dated, options.test_size
        extent = database.extent(target.path.table)
        if extent is None or not len(database.events(target.path).order):
            which = f"where {target.path.where}" if target.path.where else "with a key and a time"
            raise InputError(f"{target.path.table} has no row {which}, so nothing to predict.")
        sums = sum(
            len(database.events(path).order) * (_SUMS_A_PATH + _SUMS_A_FIELD * len(fields))
            for path, fields in outline.needs
        )
        targets = _TARGETS_A_SECOND * seconds
        count = min(len(rows) * _SUMS_A_SECOND * seconds / sums, targets / FEWEST_CUT_OFFS)
        if (count := max(int(count), _FEWEST_ROWS)) < len(rows):
            rows = np.sort(np.random.default_rng([options.seed, 6]).choice(rows, count, False))
        times = target.cut_offs(extent, dated, bool(share), int(targets / len(rows)))
        moments = Moments(main, np.tile(rows, len(times)), np.repeat(times, len(rows)))
        moments = moments[np.flatnonzero(outline.counted(moments, database))]
        values = target.values(moments, database)
        moments, values = moments[known := np.flatnonzero(~np.isnan(values))], values[known]
        times = np.unique(moments.at)
        if not len(times) or times[-1] - times[0] < target.within * (1 + bool(share)):
            raise InputError(
                f"Too few cut-offs have rows to learn {target.in_words(dated)} from. Give a "
                "shorter within, or a longer history."
            )
        # The test's windows cover the last `test_size` of the history.
        start = times[-1] + target.within - share * (times[-1] - times[0] + target.within)
        tested = max(1, int(np.sum(times >= max(start, times[0] + 2 * target.within))))
        return cls(target, dated, moments, target.cells(values), times, tested * bool(share))

    @property
    def until(self) -> float:
        """The time of the first test cut-off, or of the last cut-off if there is no test."""
        return float(self.times[-max(self.tested, 1)])

    def training(self) -> Moments:
        """Returns the rows at the median training cut-off."""
        at = self.moments.at
        earlier = at[at <= self.until - self.target.within * bool(self.tested)]
        return self.moments[np.flatnonzero(at == np.quantile(earlier, 0.5, method="lower"))]

    def embargo(self, gap: object) -> str | float:
        """Returns the `gap` option to use: one target window, or the user's `gap` if longer."""
        own = 0 if gap is None else length_of(gap, "gap", "The cut-off", self.dated, LONGEST)
        span = max(self.target.within * _BEFORE, own)
        return f"{span:.9f}s" if self.dated else span

    def described(self) -> CutOffs:
        return {
            "target": self.target.in_words(self.dated),
            "within": self.target.length(self.dated),
            "times": [written(time, self.dated) for time in self.times],
            "ends": [written(end, self.dated) for end in self.target.ends(self.times)],
            "rows": np.unique(self.moments.at, return_counts=True)[1].tolist(),
            "tested": self.tested,
        }
