"""The pipeline that turns a snapshot of series into their forecasts."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.kernels.threads import block_slices
from fivefold.runtime.blend import Blend
from fivefold.series.chronos import Chronos
from fivefold.series.framing import WindowFraming
from fivefold.series.prediction_bands import Forecasts, PredictionBands, normal_half_width
from fivefold.series.reading import SeriesReader
from fivefold.series.snapshot import SeriesSample, Snapshot
from fivefold.series.windows import WindowRows
from fivefold.tables.column_names import quoted_list

_ROWS_PER_BATCH = 100_000
_PAST_STEPS_PER_BATCH = 2_000_000
_YOUNG_SERIES_LENGTH_LIMIT = 15  # a series with a shorter past is young
# In reconciling, a total's uncertainty includes this multiple of its young series' forecasts.
_YOUNG_ERROR_FACTOR_TO_RECONCILE = 10.0
_DRAWS_PER_MISSING_VALUE = 8
# With at most this share of a known column's past missing, learners cannot learn what that means.
_MAX_MISSING_SHARE_TO_IMPUTE = 0.02


@dataclass(frozen=True, eq=False)
class WeightedPretrained:
    """A pretrained model, with its weights in the forecast and in the ends of the band."""

    model: Chronos
    weight: float
    band_weight: float

    def mix_forecasts(self, blended: Array, pretrained: Array) -> Array:
        """Mixes two arrays of [3, rows]: the forecast, and the two ends of the default band."""
        weights = np.array([self.weight, self.band_weight, self.band_weight])[:, None]
        return blended + weights * (pretrained - blended)


@dataclass(frozen=True, eq=False)
class ForecastResult:
    """Forecasts, and the rows from which they were made, without those rows' features."""

    windows: WindowRows
    # The blend's forecasts alone, in units of the expected error.
    standardised_blend_forecasts: Array
    pretrained_forecasts: Array  # [3, rows]: forecast, low and high; NaN without such a model
    forecasts: Forecasts
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class ForecastPipeline:
    framing: WindowFraming
    blend: Blend | None
    bands: PredictionBands
    pretrained: WeightedPretrained | None = None

    def forecast(
        self,
        snapshot: Snapshot,
        reader: SeriesReader,
        series: Array,
        level: float,
        wanted: Array | None = None,
    ) -> ForecastResult:
        """Forecasts these series over the horizon after the snapshot.

        Totals are reconciled only if `series` includes every series that has a past. Only the steps
        that `wanted`, [all series, horizon], marks need their known columns.
        """
        horizon, missing_notices = self.framing.horizon, list[Notice]()
        size = (
            min(
                _ROWS_PER_BATCH // horizon,
                _PAST_STEPS_PER_BATCH // int(snapshot.past_lengths.max()),
            )
            + 1
        )
        parts, suspect = [], []
        for batch in block_slices(len(series), size):
            sample = snapshot.select_cleaned_series(series[batch], horizon)
            parts.append(self._forecast_with_missing_known(sample, level, wanted, missing_notices))
            suspect.append(sample.suspect_stats_per_series())
        windows = WindowRows.concatenate([part[0] for part in parts])
        standardised, pretrained, ends = (
            np.concatenate([part[k] for part in parts], axis=-1) for k in (1, 2, 3)
        )
        if snapshot.history.hierarchy and len(series) == np.count_nonzero(snapshot.past_lengths):
            ends = _reconcile_with_totals(snapshot, windows, ends)
        forecasts = Forecasts(windows.series_indices, windows.origin + windows.step_ahead, *ends)
        notices = [
            *dict.fromkeys(missing_notices),
            *snapshot.suspect_value_notices(reader, np.hstack(suspect)),
        ]
        return ForecastResult(windows, standardised, pretrained, forecasts, notices)

    def _forecast_sample(
        self, sample: SeriesSample, level: float
    ) -> tuple[WindowRows, Array, Array, Array]:
        """Returns the first four fields of `ForecastResult`, with the forecasts as [3, rows]."""
        framing, every = self.framing, np.arange(len(sample.series_indices))
        windows = WindowRows.from_origins(
            framing, sample.panel, sample.peers, every, sample.past_lengths
        )
        standardised = (
            self.blend.predict(windows.features_as_learner_input(framing.known))
            if self.blend and len(windows)
            else np.zeros(len(windows))
        )
        ends = self.bands.forecast_with_band(windows, standardised, level)
        pretrained = np.full((3, len(windows)), np.nan)
        if self.pretrained and len(windows):
            pretrained = self.pretrained.model.forecast_with_band(framing, sample.panel, windows)
            ends = self.bands.mix_with_pretrained(
                windows, standardised, level, self.pretrained.mix_forecasts, pretrained
            )
        light = replace(
            windows,
            series_indices=sample.series_indices[windows.series_indices],
            features=windows.features[:, :0].copy(),
        )
        return light, standardised, pretrained, ends

    def _forecast_with_missing_known(
        self, sample: SeriesSample, level: float, wanted: Array | None, notices: list[Notice]
    ) -> tuple[WindowRows, Array, Array, Array]:
        """Forecasts the sample, allowing for missing future values of the known columns.

        If such a column was hardly ever missing in the past, the forecast is averaged over its past
        values.
        """
        windows, standardised, pretrained, ends = self._forecast_sample(sample, level)
        panel = sample.panel
        every = np.arange(len(sample.series_indices))
        horizon = self.framing.horizon
        ahead = panel.flat_indices(every, sample.past_lengths, np.arange(horizon))
        missing = np.isnan(panel.known[ahead])
        missing &= True if wanted is None else wanted[sample.series_indices, :, None]
        known = np.repeat(panel.known[None], _DRAWS_PER_MISSING_VALUE * bool(missing.any()), axis=0)
        for one, j in np.argwhere(missing.any(axis=1)):
            past_steps = slice(panel.start_indices[one], ahead[one, 0])
            past = panel.known[past_steps, j][~np.isnan(panel.values[past_steps])][
                -self.framing.lookback_steps :
            ]
            if not len(past) or np.isnan(past).mean() > _MAX_MISSING_SHARE_TO_IMPUTE:
                missing[one, :, j] = False
                continue
            draws = np.nanquantile(
                past,
                (np.arange(_DRAWS_PER_MISSING_VALUE) + 0.5) / _DRAWS_PER_MISSING_VALUE,
                method="nearest",
            )
            known[:, ahead[one, missing[one, :, j]], j] = draws[:, None]
        if missing.any():
            names = [self.framing.known[j].source for j in np.flatnonzero(missing.any(axis=(0, 1)))]
            message = (
                f"{quoted_list(names)} is missing in some steps ahead, though not in the past. "
                "Their forecasts are averaged over its past values, and their bands are wider."
            )
            notices.append(Notice("missing_known", message, tuple(names)))
            filled = (replace(sample, panel=replace(panel, known=one)) for one in known)
            draws = np.array([self._forecast_sample(one, level)[3] for one in filled])
            middle = draws[:, 0].mean(axis=0)
            half_width = normal_half_width(level) * draws[:, 0].std(axis=0)
            down, up = np.hypot((draws[:, 1:] - draws[:, :1]).mean(axis=0), half_width)
            rows = np.asarray(missing.any(axis=2))[
                np.searchsorted(sample.series_indices, windows.series_indices), windows.step_ahead
            ]
            ends[:, rows] = windows.clip_to_limits(np.stack([middle, middle - down, middle + up]))[
                :, rows
            ]
        return windows, standardised, pretrained, ends


def _reconcile_with_totals(snapshot: Snapshot, windows: WindowRows, ends: Array) -> Array:
    """Adjusts the forecasts so that the totals add up. Each band moves with its forecast.

    A total's past hardly reflects its young series. The more those contribute, the less weight the
    total's own forecast has, and the wider its band is.
    """
    hierarchy = snapshot.history.hierarchy
    parts = snapshot.history.bottom_series_count
    past_lengths = snapshot.past_lengths
    assert hierarchy is not None
    rows = (windows.series_indices, windows.step_ahead)
    forecasts, widths = np.zeros((2, len(past_lengths), snapshot.framing.horizon))
    forecasts[rows], widths[rows] = ends[0], ends[2] - ends[1]
    young = (past_lengths[:parts, None] < min(_YOUNG_SERIES_LENGTH_LIMIT, past_lengths[-1])) * 1.0
    young_sum, young_variance = (
        hierarchy.append_totals(young * values[:parts]) for values in (forecasts, widths**2)
    )
    young_sum[:parts] = young_variance[:parts] = 0
    forecasts[:parts] = hierarchy.reconcile(
        forecasts, np.hypot(widths, _YOUNG_ERROR_FACTOR_TO_RECONCILE * young_sum)
    )
    forecasts[rows] = windows.clip_to_limits(forecasts[rows])
    summed = hierarchy.append_totals(forecasts[:parts])[rows]
    down, up = np.hypot(ends[1:] - ends[0], np.sqrt(young_variance[rows]) / 2)
    low, high = windows.clip_to_limits(np.stack([summed - down, summed + up]))
    return np.stack([summed, np.minimum(low, summed), np.maximum(high, summed)])
