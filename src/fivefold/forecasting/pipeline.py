"""The pipeline that turns a snapshot of series into their forecasts."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.kernels.threads import blocks
from fivefold.runtime.blend import Blend
from fivefold.series.bands import Bands, Forecasts, normal_reach
from fivefold.series.chronos import Chronos
from fivefold.series.framing import Framing
from fivefold.series.reading import SeriesReader
from fivefold.series.snapshot import Sample, Snapshot
from fivefold.series.windows import Windows
from fivefold.tables.names import listed

_ROWS_AT_ONCE = 100_000
_STEPS_AT_ONCE = 2_000_000
_YOUNG = 15  # a series with a shorter past is young
# In reconciling, a total's uncertainty includes this multiple of its young series' forecasts.
_UNSEEN = 10.0
_DRAWS = 8
# If no more of a known column's past is missing, a learner cannot learn what a missing value means.
_FEW_BLANKS = 0.02


@dataclass(frozen=True, eq=False)
class Pretrained:
    """A pretrained model, with its weights in the forecast and in the ends of the band."""

    model: Chronos
    weight: float
    band_weight: float

    def mixed(self, ours: Array, its: Array) -> Array:
        """Mixes two arrays of [3, rows]: the forecast, and the two ends of the default band."""
        weights = np.array([self.weight, self.band_weight, self.band_weight])[:, None]
        return ours + weights * (its - ours)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Forecasts, and the rows from which they were made, without those rows' features."""

    windows: Windows
    scaled: Array  # the blend's forecasts alone, in units of the expected error
    pretrained: Array  # [3, rows]: forecast, low and high; NaN without such a model
    forecasts: Forecasts
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class ForecastPipeline:
    framing: Framing
    blend: Blend | None
    bands: Bands
    pretrained: Pretrained | None = None

    def forecasts(
        self,
        snapshot: Snapshot,
        reader: SeriesReader,
        series: Array,
        level: float,
        wanted: Array | None = None,
    ) -> Outcomes:
        """Forecasts these series over the horizon after the snapshot.

        Totals are reconciled only if `series` includes every series that has a past. Only the steps
        that `wanted`, [all series, horizon], marks need their known columns.
        """
        horizon, doubts = self.framing.horizon, list[Notice]()
        size = min(_ROWS_AT_ONCE // horizon, _STEPS_AT_ONCE // int(snapshot.pasts.max())) + 1
        parts, found = [], []
        for some in blocks(len(series), size):
            sample = snapshot.some(series[some], horizon)
            parts.append(self._with_blanks(sample, level, wanted, doubts))
            found.append(sample.in_doubt())
        windows = Windows.joined([part[0] for part in parts])
        scaled, its, ends = (
            np.concatenate([part[k] for part in parts], axis=-1) for k in (1, 2, 3)
        )
        if snapshot.history.hierarchy and len(series) == np.count_nonzero(snapshot.pasts):
            ends = _reconciled(snapshot, windows, ends)
        forecasts = Forecasts(windows.series, windows.origin + windows.step, *ends)
        notices = [*dict.fromkeys(doubts), *snapshot.notices(reader, np.hstack(found))]
        return Outcomes(windows, scaled, its, forecasts, notices)

    def _answers(self, sample: Sample, level: float) -> tuple[Windows, Array, Array, Array]:
        """Returns the first four fields of `ForecastResult`, with the forecasts as [3, rows]."""
        framing, every = self.framing, np.arange(len(sample.series))
        windows = Windows.of(framing, sample.panel, sample.peers, every, sample.pasts)
        scaled = (
            self.blend.predict(windows.rows(framing.known))
            if self.blend and len(windows)
            else np.zeros(len(windows))
        )
        ends, its = self.bands.around(windows, scaled, level), np.full((3, len(windows)), np.nan)
        if self.pretrained and len(windows):
            its = self.pretrained.model.forecasts(framing, sample.panel, windows)
            ends = self.bands.mixed(windows, scaled, level, self.pretrained.mixed, its)
        light = replace(
            windows, series=sample.series[windows.series], features=windows.features[:, :0].copy()
        )
        return light, scaled, its, ends

    def _with_blanks(
        self, sample: Sample, level: float, wanted: Array | None, notices: list[Notice]
    ) -> tuple[Windows, Array, Array, Array]:
        """Forecasts the sample, allowing for missing future values of the known columns.

        If such a column was hardly ever missing in the past, the forecast is averaged over its past
        values.
        """
        windows, scaled, its, ends = self._answers(sample, level)
        panel, every, horizon = sample.panel, np.arange(len(sample.series)), self.framing.horizon
        ahead = panel.places(every, sample.pasts, np.arange(horizon))
        blank = np.isnan(panel.known[ahead])
        blank &= True if wanted is None else wanted[sample.series, :, None]
        known = np.repeat(panel.known[None], _DRAWS * bool(blank.any()), axis=0)
        for one, j in np.argwhere(blank.any(axis=1)):
            own = slice(panel.starts[one], ahead[one, 0])
            past = panel.known[own, j][~np.isnan(panel.values[own])][-self.framing.context :]
            if not len(past) or np.isnan(past).mean() > _FEW_BLANKS:
                blank[one, :, j] = False
                continue
            draws = np.nanquantile(past, (np.arange(_DRAWS) + 0.5) / _DRAWS, method="nearest")
            known[:, ahead[one, blank[one, :, j]], j] = draws[:, None]
        if blank.any():
            names = [self.framing.known[j].source for j in np.flatnonzero(blank.any(axis=(0, 1)))]
            message = (
                f"{listed(names)} is missing in some steps ahead, though not in the past. Their "
                "forecasts are averaged over its past values, and their bands are wider."
            )
            notices.append(Notice("missing_known", message, tuple(names)))
            filled = (replace(sample, panel=replace(panel, known=one)) for one in known)
            draws = np.array([self._answers(one, level)[3] for one in filled])
            middle, reach = draws[:, 0].mean(axis=0), normal_reach(level) * draws[:, 0].std(axis=0)
            down, up = np.hypot((draws[:, 1:] - draws[:, :1]).mean(axis=0), reach)
            rows = np.asarray(blank.any(axis=2))[
                np.searchsorted(sample.series, windows.series), windows.step
            ]
            ends[:, rows] = windows.bounded(np.stack([middle, middle - down, middle + up]))[:, rows]
        return windows, scaled, its, ends


def _reconciled(snapshot: Snapshot, windows: Windows, ends: Array) -> Array:
    """Adjusts the forecasts so that the totals add up. Each band moves with its forecast.

    A total's past hardly reflects its young series. The more those contribute, the less weight the
    total's own forecast has, and the wider its band is.
    """
    hierarchy, parts, pasts = snapshot.history.hierarchy, snapshot.history.parts, snapshot.pasts
    assert hierarchy is not None
    rows, (forecasts, widths) = (
        (windows.series, windows.step),
        np.zeros((2, len(pasts), snapshot.framing.horizon)),
    )
    forecasts[rows], widths[rows] = ends[0], ends[2] - ends[1]
    young = (pasts[:parts, None] < min(_YOUNG, pasts[-1])) * 1.0
    brought, doubt = (hierarchy.added_up(young * own[:parts]) for own in (forecasts, widths**2))
    brought[:parts] = doubt[:parts] = 0
    forecasts[:parts] = hierarchy.reconciled(forecasts, np.hypot(widths, _UNSEEN * brought))
    forecasts[rows] = windows.bounded(forecasts[rows])
    summed = hierarchy.added_up(forecasts[:parts])[rows]
    down, up = np.hypot(ends[1:] - ends[0], np.sqrt(doubt[rows]) / 2)
    low, high = windows.bounded(np.stack([summed - down, summed + up]))
    return np.stack([summed, np.minimum(low, summed), np.maximum(high, summed)])
