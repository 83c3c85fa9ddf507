"""The features that learners get for each window and step ahead, in named groups of columns.

A feature that is itself a forecast is standardised: it is given as its difference from the
classical forecast, divided by that forecast's expected error. So is the target. Series of any size
then look alike, and a learner that finds nothing to add repeats the classical forecast.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.numbers import calendar_parts
from fivefold.series.classical_methods import seasonal_naive
from fivefold.series.decomposition import Decomposition, nan_mean
from fivefold.series.framing import CLASSICAL_METHOD_NAMES
from fivefold.series.top_down import TopDownMix

_ROLLING_MEAN_WINDOW_LENGTHS = 1, 2, 3, 6, 12, 24, 60, 200
_SEASONAL_MEAN_CYCLES = 2, 4  # for means of the same point in earlier seasons
_FORECAST_COUNT_PER_SEASON = 7
_SHORT_ROLLING_MEAN_COUNT = 5  # the first simple forecasts are means of recent steps
# These three are in units of the expected error. Below a floor, differences do not matter.
_DISAGREEMENT_FLOOR = 0.2
_MIN_NAIVE_TO_EXPECTED_ERROR_RATIO = 0.02
_STANDARDISED_FEATURE_CLIP = 12.0


def divide_by_expected_error(distance: Array, expected_error: Array) -> Array:
    shape = np.broadcast_shapes(distance.shape, expected_error.shape)
    return np.divide(distance, expected_error, out=np.zeros(shape), where=expected_error > 0)


def _standardise_and_clip(distance: Array, mix: TopDownMix) -> Array:
    return divide_by_expected_error(distance, mix.expected_error).clip(
        -_STANDARDISED_FEATURE_CLIP, _STANDARDISED_FEATURE_CLIP
    )


def _classical_forecast_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    fits = decomposition.classical_fits
    repeated = (
        seasonal_naive(
            decomposition.cleaned_past,
            decomposition.framing.shortest_season,
            decomposition.horizon_with_spare_hour,
        )
        + decomposition.special_day_effects_ahead
    )
    for forecast in (fits.combined_forecast, fits.ets_forecast, fits.theta_forecast):
        yield divide_by_expected_error(forecast - fits.combined_forecast, mix.expected_error)
    yield divide_by_expected_error(repeated - mix.mixed_forecast, mix.expected_error)


def _simple_forecasts(decomposition: Decomposition) -> Iterator[Array]:
    """Yields rolling means with the seasons restored, then seasonal lags, plain and with drift."""
    pasts = decomposition.past_less_known_effects
    fits = decomposition.classical_fits
    steps = np.arange(decomposition.horizon_with_spare_hour)
    y = pasts.values
    for count in _ROLLING_MEAN_WINDOW_LENGTHS:
        yield (
            nan_mean(fits.seasonally_adjusted[:, -count:]) * fits.seasonal_factor
            + fits.seasonal_term
        )
    yield y[:, -1:]
    yield (
        fits.seasonally_adjusted[:, -1:] * fits.seasonal_factor
        + fits.seasonal_term
        + fits.ets_parameters[:, 4:] * (steps + 1)
    )
    for season in decomposition.framing.seasons:
        cycles = range(1, _SEASONAL_MEAN_CYCLES[-1] + 1)
        lags = np.stack(
            [
                pasts.seasonal_lag_values(season, decomposition.horizon_with_spare_hour, cycle)
                for cycle in cycles
            ]
        )
        changes = y[:, season:] - y[:, : max(0, pasts.step_count - season)]
        yield from lags[:2]
        yield from (nan_mean(lags[:count], axis=0)[0] for count in _SEASONAL_MEAN_CYCLES)
        for count in (1, round(season**0.5), season):
            yield lags[0] + nan_mean(changes[:, -count:]) * (1 + steps // season)


def _simple_forecast_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    """Yields each simple forecast, standardised; the last one is a forecast of zero."""
    for forecast in (*_simple_forecasts(decomposition), -decomposition.known_effects_ahead):
        yield _standardise_and_clip(forecast - decomposition.classical_fits.combined_forecast, mix)


def _series_shape_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    fits = decomposition.classical_fits
    base = decomposition.classical_fits.combined_forecast
    raw = decomposition.cleaned_past
    distances = [
        base - (base - fits.seasonal_term) / fits.seasonal_factor,
        decomposition.past_seasonal_naive_error,
    ]
    distances += [
        base[:, -1:] - base[:, :1],
        *[decomposition.known_effects_ahead] * bool(decomposition.framing.known),
    ]
    yield from (_standardise_and_clip(distance, mix) for distance in distances)
    yield np.arcsinh(divide_by_expected_error(base, mix.expected_error))
    yield from (*fits.ets_parameters.T[:4, :, None], fits.theta_weight)
    yield from (
        np.log1p(np.arange(decomposition.horizon_with_spare_hour)),
        np.log(raw.lengths)[:, None],
    )
    yield nan_mean(np.where(raw.is_observed, raw.values == 0, np.nan))


def _date_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    if decomposition.framing.dated:
        times = decomposition.local_times[:, decomposition.past_step_count :]
        yield from calendar_parts(times.reshape(-1, 1)).T.reshape(-1, *times.shape)


def _known_deviation_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    for j, column in enumerate(decomposition.framing.known):
        if column.kind == "number":
            past, ahead = np.hsplit(
                decomposition.known_column_values[..., j], [decomposition.past_step_count]
            )
            yield ahead - nan_mean(past[:, -_ROLLING_MEAN_WINDOW_LENGTHS[4] :])


def _peer_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    if decomposition.framing.likeness:
        distance = mix.top_down_forecast - mix.mixed_forecast
        yield from (
            _standardise_and_clip(distance, mix),
            _standardise_and_clip(distance - nan_mean(distance), mix),
        )


def _special_day_features(decomposition: Decomposition, mix: TopDownMix) -> Iterator[Array]:
    if (
        decomposition.day_kinds_and_indices
        and decomposition.framing.calendar
        and decomposition.framing.calendar.holidays
    ):
        kinds, days = decomposition.day_kinds_and_indices
        yield _standardise_and_clip(decomposition.special_day_effects_ahead, mix)
        yield from np.moveaxis(
            kinds.holiday_features[days[:, decomposition.past_step_count :]], 2, 0
        )


_FEATURE_GROUP_BUILDERS: dict[str, Callable[[Decomposition, TopDownMix], Iterator[Array]]] = {
    "guesses": _simple_forecast_features,
    "shape": _series_shape_features,
    "dates": _date_features,
    "known changes": _known_deviation_features,
    "peers": _peer_features,
    "special days": _special_day_features,
}


def feature_column_list(decomposition: Decomposition, mix: TopDownMix) -> list[Array]:
    """Returns the classical methods' forecasts, the framing's feature groups and the known columns.

    Each column broadcasts to [windows, horizon].
    """
    groups = (
        _classical_forecast_features,
        *(_FEATURE_GROUP_BUILDERS[name] for name in decomposition.framing.features),
    )
    columns = [np.nan_to_num(column) for group in groups for column in group(decomposition, mix)]
    return [
        *columns,
        *np.moveaxis(decomposition.known_column_values[:, decomposition.past_step_count :], 2, 0),
    ]


def uncertainty_features(features: Array, naive: Array, lift: Array, seasons: int) -> Array:
    """Returns five features, [rows, 5], from which the width of a row's band is predicted.

    They are the disagreement among all the simple forecasts, and among the short rolling means; the
    distance from the forecast to the longest season's last cycle, shifted to the current level;
    seasonal naive's error; and the lift factor. "guesses" must be the first feature group, and
    `naive` must be in units of the expected error.
    """
    simple = features[:, len(CLASSICAL_METHOD_NAMES) :][
        :, : len(_ROLLING_MEAN_WINDOW_LENGTHS) + 2 + _FORECAST_COUNT_PER_SEASON * seasons
    ]
    disagreement = [
        np.log(_DISAGREEMENT_FLOOR + some.std(axis=1))
        for some in (simple, simple[:, :_SHORT_ROLLING_MEAN_COUNT])
    ]
    last = np.log1p(np.abs(simple[:, -2])) * bool(seasons)
    return np.column_stack(
        [
            *disagreement,
            last,
            np.log(naive.clip(_MIN_NAIVE_TO_EXPECTED_ERROR_RATIO, _STANDARDISED_FEATURE_CLIP)),
            np.log(lift),
        ]
    )
