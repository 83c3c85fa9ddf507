"""Rows made from windows of the past: one for each series, forecast origin and step ahead."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self, TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.series.classical_methods import PastValues, seasonal_naive
from fivefold.series.decomposition import Decomposition, nan_mean
from fivefold.series.features import (
    divide_by_expected_error,
    feature_column_list,
    uncertainty_features,
)
from fivefold.series.framing import WindowFraming
from fivefold.series.panel import Panel
from fivefold.series.peers import PeerGroups
from fivefold.series.top_down import PeerForecasts, TopDownMix, framing_for_peer_means
from fivefold.tables.rows import Column, Rows

_CELLS_PER_BATCH = 200_000
BatchResult = TypeVar("BatchResult")


@dataclass(frozen=True, eq=False)
class RowArrays:
    """The base of dataclasses whose fields are all arrays with one entry per row."""

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, one.name)[rows] for one in fields(self)))

    @classmethod
    def concatenate(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))


@dataclass(frozen=True, eq=False)
class WindowRows(RowArrays):
    """Rows of features and classical forecasts. Each array has one entry per row."""

    features: Array
    uncertainty_features: Array  # inputs of the regression that sets the bands' widths
    series_indices: Array
    origin: Array  # how many steps of the series lie before the forecast
    step_ahead: Array  # 0 for the first step ahead
    actual: Array  # NaN if the value is not known
    classical_forecast: Array
    expected_error: Array  # of the classical forecast; zero if that cannot be wrong
    naive_error_scale: Array  # seasonal naive's error in the past, by which errors are scaled
    floor: Array
    ceiling: Array
    # The baseline's forecast, from the past with its outliers left in.
    seasonal_naive_forecast: Array
    seasonal_effect: Array  # the part of the classical forecast that is due to the seasons
    holiday_effect: Array  # the part that is due to special days

    @classmethod
    def from_origins(
        cls,
        framing: WindowFraming,
        panel: Panel,
        peers: PeerGroups | None,
        series: Array,
        origins: Array,
        wanted: Array | None = None,
    ) -> "WindowRows":
        """Builds the rows of these origins: all, or those that `wanted`, [windows, horizon], marks.

        There must be at least one origin. An origin gives no rows if it has neither peers nor a
        value within the look-back.
        """
        chosen = np.ones((len(series), framing.horizon), bool) if wanted is None else wanted
        peer_forecasts = (
            _peer_forecasts(framing_for_peer_means(framing), peers[series], origins)
            if peers
            else None
        )
        longest = max(
            origins.max(), peer_forecasts.origins_in_group_mean.max() if peer_forecasts else 0
        )

        def part(decomposition: Decomposition, batch: slice) -> WindowRows:
            return _build_rows(
                decomposition,
                TopDownMix.from_decomposition(
                    decomposition, peer_forecasts and peer_forecasts[batch]
                ),
                chosen[batch],
            )

        return cls.concatenate(
            decompose_in_batches(part, framing, panel, series, origins, int(longest))
        )

    def __len__(self) -> int:
        return len(self.step_ahead)

    def features_as_learner_input(self, known: tuple[Column, ...]) -> Rows:
        numbers = (
            Column(f"past {j}", "number") for j in range(self.features.shape[1] - len(known))
        )
        return Rows((*numbers, *known), self.features)

    def standardised_residuals(self, values: Array) -> Array:
        """Returns each value's difference from the classical forecast, over the expected error."""
        return divide_by_expected_error(values - self.classical_forecast, self.expected_error)

    def to_series_units(self, standardised: Array) -> Array:
        return self.clip_to_limits(self.classical_forecast + self.expected_error * standardised)

    def clip_to_limits(self, values: Array) -> Array:
        return np.clip(values, self.floor, self.ceiling)


@dataclass(frozen=True)
class PassthroughColumnBlock:
    """An encoding block that passes one column on unchanged: a classical method's forecast."""

    position: int

    def __call__(self, rows: Rows) -> Array:
        return rows.values[:, [self.position]].astype(np.float32)

    def feature_origins(self) -> list[FeatureOrigin]:
        return [FeatureOrigin((self.position,), is_increasing=True)]


def decompose_in_batches(
    build: Callable[[Decomposition, slice], BatchResult],
    framing: WindowFraming,
    panel: Panel,
    series: Array,
    origins: Array,
    longest: int,
) -> list[BatchResult]:
    """Returns what `build` makes of each batch of windows. `longest` is their longest past."""
    width = max(1, min(framing.lookback_steps, longest))

    def part(batch: slice) -> BatchResult:
        with np.errstate(all="ignore"):
            return build(Decomposition(framing, panel, series[batch], origins[batch], width), batch)

    return parallel_map(
        part, block_slices(len(series), max(1, _CELLS_PER_BATCH // (width + framing.horizon)))
    )


def _peer_forecasts(framing: WindowFraming, peers: PeerGroups, origins: Array) -> PeerForecasts:
    """Forecasts the mean of each window's peers, computing each group and origin only once."""
    origins = np.where(peers.group_numbers >= 0, peers.series_start_steps_in_mean + origins, 0)
    pairs = np.column_stack([peers.group_numbers.clip(0), origins])
    distinct, which = np.unique(pairs, axis=0, return_inverse=True)

    def part(decomposition: Decomposition, _: slice) -> tuple[Array, Array]:
        closed = (
            decomposition.is_closed[:, decomposition.past_step_count :] & ~decomposition.has_no_past
        )
        return np.where(decomposition.has_no_past, np.nan, decomposition.forecast), closed

    parts = decompose_in_batches(
        part, framing, peers.group_means, distinct[:, 0], distinct[:, 1], int(origins.max())
    )
    forecast, closed = (np.concatenate(each)[which.ravel()] for each in zip(*parts, strict=True))
    return PeerForecasts(peers, origins, forecast, closed)


def _build_rows(decomposition: Decomposition, mix: TopDownMix, wanted: Array) -> WindowRows:
    framing = decomposition.framing
    fits = decomposition.classical_fits
    panel = decomposition.panel
    shape = mix.mixed_forecast.shape
    no_past = np.isnan(decomposition.raw_past).all(axis=1, keepdims=True)
    kept = wanted & ~(no_past & (mix.expected_error == 0).all(axis=1, keepdims=True))
    window, step = np.nonzero(kept)
    ahead = decomposition.horizon_steps_indexer[1][kept]

    def rows(values: Array) -> Array:
        return np.broadcast_to(values, shape)[window, ahead]

    floor: Array = np.where((decomposition.raw_past < 0).any(axis=1, keepdims=True), -np.inf, 0.0)
    bounds = (
        framing.limits.floor_and_ceiling(decomposition.raw_past)
        if framing.limits
        else (floor, np.array(np.inf))
    )
    given = PastValues.with_missing_filled(
        np.where(no_past, 0.0, decomposition.raw_past), framing.seasons
    )
    peer_shift = nan_mean(
        np.where(mix.is_closed, np.nan, mix.mixed_forecast - decomposition.forecast)
    )
    level = (fits.combined_forecast - fits.seasonal_term) / fits.seasonal_factor + np.nan_to_num(
        peer_shift
    )
    holiday = np.where(
        decomposition.closure_masks_by_cause["holiday"][:, decomposition.past_step_count :],
        -fits.combined_forecast - decomposition.known_effects_ahead,
        decomposition.special_day_effects_ahead,
    )
    season = mix.mixed_forecast - holiday - decomposition.known_effects_ahead - level
    actual = panel.values_at(
        panel.flat_indices(
            decomposition.series_indices, decomposition.origins, np.arange(framing.horizon)
        )
    )
    features = np.column_stack([rows(column) for column in feature_column_list(decomposition, mix)])
    naive = rows(
        divide_by_expected_error(decomposition.past_seasonal_naive_error, mix.expected_error)
    )
    return WindowRows(
        features,
        uncertainty_features(
            features, naive, rows(decomposition.lift_factor), len(framing.seasons)
        ),
        decomposition.series_indices[window],
        decomposition.origins[window],
        step,
        actual[kept],
        *map(
            rows, (mix.mixed_forecast, mix.expected_error, decomposition.past_seasonal_naive_error)
        ),
        *(rows(np.where(mix.is_closed, 0.0, bound)) for bound in bounds),
        *map(
            rows,
            (
                seasonal_naive(
                    given, framing.shortest_season, decomposition.horizon_with_spare_hour
                ),
                season,
                holiday,
            ),
        ),
    )
