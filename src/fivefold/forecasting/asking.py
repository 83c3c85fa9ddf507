"""What a forecaster is asked: the steps ahead, their reasons, or its errors on values that came."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.forecasting.pipeline import ForecastPipeline, Outcomes
from fivefold.forecasting.scoring import Scored, with_actuals
from fivefold.series.bands import LEVEL, Forecasts
from fivefold.series.history import History
from fivefold.series.methods import row_quantile
from fivefold.series.panel import STEPS_AT_ONCE
from fivefold.series.snapshot import Snapshot
from fivefold.series.source import ANSWERS, SeriesSource
from fivefold.series.windows import Windows
from fivefold.tables import Table
from fivefold.tables.names import listed

_USUAL_STEPS = 200  # whose median is a known column's usual value
_NOTABLE, _UNSURE = 0.25, 0.3  # of a score: a smaller rise; the reach of one with no interval
_MOST_GROWTH = 20  # times its steps, that actual values may lengthen a history


@dataclass(frozen=True, eq=False)
class Question:
    """Of one history. What is odd on the way gathers in `notices`."""

    source: SeriesSource
    pipeline: ForecastPipeline
    history: History
    notices: list[Notice]
    told: Collection[str] = ()  # the codes of those that the summary has given already

    @property
    def horizon(self) -> int:
        return self.pipeline.framing.horizon

    def warn(self) -> None:
        if news := dict.fromkeys(n.message for n in self.notices if n.code not in self.told):
            warnings.warn(" ".join(news), stacklevel=3)

    def snapshot(self, future: Table | None, whole: bool = True) -> Snapshot:
        """Of now, with the horizon ahead."""
        extended, odd = self.source.extended(self.history, self.horizon, future, whole)
        self.notices.extend(odd)
        return self._before(extended, self.horizon)

    def _before(self, history: History, steps: int) -> Snapshot:
        history = self.source.with_totals(history)
        pasts = history.panel.lengths - steps
        return Snapshot(self.pipeline.framing, self.source.grid.step, history, pasts)

    def outcomes(self, snapshot: Snapshot, level: float, wanted: Array | None = None) -> Outcomes:
        """Of the series with a `wanted` step; or of all, as totals need them."""
        every = wanted is None or snapshot.history.hierarchy
        series = np.flatnonzero(snapshot.pasts if every or wanted is None else wanted.any(axis=1))
        found = self.pipeline.forecasts(snapshot, self.source.reader, series, level, wanted)
        self.notices.extend(found.notices)
        return found

    def frame(self, snapshot: Snapshot, forecasts: Forecasts) -> pl.DataFrame:
        keys = self.source.keys(snapshot.history, forecasts.series, forecasts.position)
        return keys.with_columns(pl.Series(name, getattr(forecasts, name)) for name in ANSWERS)

    def of_rows(self, table: Table, level: float) -> tuple[pl.DataFrame, Array]:
        """The forecast of each row's series and time, or without times, of all its steps. With the
        row that each answers."""
        source, reader = self.source, self.source.reader
        snapshot = self.snapshot(table, whole=source.grid.together or not source.has_times(table))
        series, step = source.placed(self.history, table, snapshot.history.names)
        if (series < 0).any():
            names, which = reader.names(table)
            row = int(series.argmin())
            raise InputError(
                f"Row {row + 1} names no known series: that{reader.whose(names[which[row]])}."
            )
        rows = np.arange(len(series))
        if not source.has_times(table):
            rows, step = rows.repeat(self.horizon), np.tile(np.arange(self.horizon), len(rows))
        if len(outside := np.flatnonzero((step < 0) | (step >= self.horizon))):
            one, panel = series[outside[0]], snapshot.history.panel
            first, last = map(
                reader.timeline.shown, panel.times[panel.ends[one] - [self.horizon, 1]]
            )
            raise InputError(
                f"Row {outside[0] + 1} is outside the horizon, which is {first} to {last}."
            )
        wanted = np.zeros((len(snapshot.pasts), self.horizon), bool)
        wanted[series[rows], step] = True
        found, at = self.outcomes(snapshot, level, wanted), np.full(wanted.shape, -1)
        at[found.windows.series, found.windows.step] = np.arange(len(found.windows))
        if ((picked := at[series[rows], step]) < 0).any():
            raise InputError(
                f"The series of row {rows[picked.argmin()] + 1} has no value to go by."
            )
        return self.frame(snapshot, found.forecasts[picked]), rows

    def explained(self, future: Table | None) -> pl.DataFrame:
        """A known column's part is what is lost when it, and those before it, are at their usual
        values. The level, the season and the holidays are then those of the classical methods."""
        snapshot, columns = self.snapshot(future), self.pipeline.framing.known
        found = before = self.outcomes(snapshot, LEVEL)
        panel, every = snapshot.history.panel, np.arange(len(snapshot.pasts))
        past, ahead = (
            panel.places(every, snapshot.pasts, np.arange(*span))
            for span in ((-_USUAL_STEPS, 0), (self.horizon,))
        )
        known, effects = panel.known.copy(), {}
        for name in self.source.known:
            for j in (j for j, column in enumerate(columns) if column.source == name):
                usual = row_quantile(np.where(past >= 0, known[past, j], np.nan), 0.5)
                known[ahead, j] = usual if columns[j].kind == "number" else 0  # the commonest level
            history = replace(snapshot.history, panel=replace(panel, known=known))
            after = self.outcomes(replace(snapshot, history=history), LEVEL)
            effects[name], before = before.forecasts.prediction - after.forecasts.prediction, after
        plain = before.windows
        parts = {"level": plain.base - plain.season - plain.holiday}
        parts |= {"season": plain.season, "holiday": plain.holiday}
        parts |= {name: effect + parts.get(name, 0) for name, effect in effects.items()}
        if hierarchy := snapshot.history.hierarchy:
            for name, part in parts.items():
                dense = np.zeros((len(every), self.horizon))
                dense[plain.series, plain.step] = part
                parts[name] = hierarchy.added_up(dense[: len(self.history)])[
                    plain.series, plain.step
                ]
        rest = found.forecasts.prediction - sum(parts.values())
        parts["adjustment"] = rest + parts.get("adjustment", 0)
        keys = self.source.keys(snapshot.history, found.forecasts.series, found.forecasts.position)
        return keys.with_columns(
            pl.Series(n + "_part" * (n in keys.columns), p) for n, p in parts.items()
        )

    def scored(self, table: Table, metric: str) -> Scored:
        """Past the horizon, it forecasts again from the values that had come by then."""
        source, reader, horizon = self.source, self.source.reader, self.horizon
        (series, step), values = source.placed(self.history, table), reader.values(table)
        self.notices.extend(table.notices)
        if strangers := int(np.sum((series < 0) & ~np.isnan(values))):
            message = f"{strangers:,} rows are of unknown series, so are not scored."
            self.notices.append(Notice("unknown_series", message, reader.series))
        if not len(new := np.flatnonzero((series >= 0) & (step >= 0) & ~np.isnan(values))):
            last = reader.timeline.shown(self.history.panel.times.max())
            raise InputError(
                f"No row has a {reader.target} that comes after its series' history, which ends at "
                f"{last}. The forecaster has learned from all that went before."
            )
        steps = (int(step[new].max()) // horizon + 1) * horizon
        if (
            steps * len(self.history)
            > _MOST_GROWTH * (len(self.history.panel.values) + len(new)) + STEPS_AT_ONCE
        ):
            raise InputError(
                f"Row {new[step[new].argmax()] + 1:,} lies far ahead. Check its "
                f"{listed(reader.time)}."
            )
        actual = np.full((len(self.history), steps), np.nan)
        if source.grid.absent == "zero":
            actual[:, step[new].min() : step[new].max() + 1] = 0
            blank = (series >= 0) & (step >= 0) & (step < steps) & np.isnan(values)
            actual[series[blank], step[blank]] = np.nan
        reader.check_repeats(reader.records(table))
        actual[series[new], step[new]] = values[new]
        extended, odd = source.extended(self.history, steps, table, whole=False)
        self.notices.extend(odd)
        panel, every = extended.panel, np.arange(len(extended))
        panel.values[panel.places(every, self.history.panel.lengths, np.arange(steps))] = actual
        first, parts = self._before(extended, steps), list[tuple[Windows, Forecasts]]()
        for start in (
            np.unique(np.flatnonzero((~np.isnan(actual)).any(axis=0)) // horizon) * horizon
        ):
            snapshot, span = (
                replace(first, pasts=first.pasts + start),
                slice(start, start + horizon),
            )
            wanted = np.zeros((len(first.pasts), horizon), bool)
            wanted[every] = ~np.isnan(actual[:, span])
            found = self.outcomes(snapshot, LEVEL, wanted)
            parts.append((with_actuals(snapshot, found.windows), found.forecasts))
        windows, forecasts = (
            Windows.joined([p[0] for p in parts]),
            Forecasts.joined([p[1] for p in parts]),
        )
        return Scored.of(first, windows, forecasts, metric).among(0, len(self.history))


def judged(score: dict[str, Any], stated: dict[str, Any]) -> bool | None:
    """Whether an error is clearly worse than that of the test. Each is of a few moments that all
    the series share, so they differ by more than their intervals say."""
    if score["value"] is None or stated.get("value") is None:
        return None
    reaches = (
        _UNSURE * one["value"] if one["low"] is None else one["high"] - one["value"]
        for one in (score, stated)
    )
    return bool(score["value"] - stated["value"] > np.hypot(*reaches) + _NOTABLE * stated["value"])
