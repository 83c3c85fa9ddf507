"""The features that learners get for each window and step ahead, in named groups of columns.

A feature that is itself a forecast is standardised: it is given as its difference from the
classical forecast, divided by that forecast's expected error. So is the target. Series of any size
then look alike, and a learner that finds nothing to add repeats the classical forecast.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.numbers import calendar
from fivefold.series.borrowing import Borrowed
from fivefold.series.decomposition import Decomposition, mean
from fivefold.series.framing import METHODS
from fivefold.series.methods import seasonal_naive

_MEANS = 1, 2, 3, 6, 12, 24, 60, 200
_SEASON_MEANS = 2, 4  # for means of the same point in earlier seasons
_A_SEASON = 7
_RECENT = 5  # the first simple forecasts are means of recent steps
# These three are in units of the expected error. Below a floor, differences do not matter.
_AGREEMENT = 0.2
_LEAST_NAIVE = 0.02
_FARTHEST = 12.0


def in_spreads(distance: Array, spread: Array) -> Array:
    shape = np.broadcast_shapes(distance.shape, spread.shape)
    return np.divide(distance, spread, out=np.zeros(shape), where=spread > 0)


def _near(distance: Array, borrowed: Borrowed) -> Array:
    return in_spreads(distance, borrowed.spread).clip(-_FARTHEST, _FARTHEST)


def _methods(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    fits = own.fits
    repeated = seasonal_naive(own.raw, own.framing.season, own.horizon) + own.special
    for guess in (fits.combination, fits.ets, fits.theta):
        yield in_spreads(guess - fits.combination, borrowed.spread)
    yield in_spreads(repeated - borrowed.forecast, borrowed.spread)


def _rolling(own: Decomposition) -> Iterator[Array]:
    """Yields rolling means with the seasons restored, then seasonal lags, plain and with drift."""
    pasts, fits, steps = own.pasts, own.fits, np.arange(own.horizon)
    y = pasts.values
    for count in _MEANS:
        yield mean(fits.adjusted[:, -count:]) * fits.factor + fits.term
    yield y[:, -1:]
    yield fits.adjusted[:, -1:] * fits.factor + fits.term + fits.settings[:, 4:] * (steps + 1)
    for season in own.framing.seasons:
        cycles = range(1, _SEASON_MEANS[-1] + 1)
        lags = np.stack([pasts.same_phase(season, own.horizon, cycle) for cycle in cycles])
        changes = y[:, season:] - y[:, : max(0, pasts.width - season)]
        yield from lags[:2]
        yield from (mean(lags[:count], axis=0)[0] for count in _SEASON_MEANS)
        for count in (1, round(season**0.5), season):
            yield lags[0] + mean(changes[:, -count:]) * (1 + steps // season)


def _guesses(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    """Yields each simple forecast, standardised; the last one is a forecast of zero."""
    for guess in (*_rolling(own), -own.effects):
        yield _near(guess - own.fits.combination, borrowed)


def _shape(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    fits, base, raw = own.fits, own.fits.combination, own.raw
    distances = [base - (base - fits.term) / fits.factor, own.naive_error]
    distances += [base[:, -1:] - base[:, :1], *[own.effects] * bool(own.framing.known)]
    yield from (_near(distance, borrowed) for distance in distances)
    yield np.arcsinh(in_spreads(base, borrowed.spread))
    yield from (*fits.settings.T[:4, :, None], fits.share)
    yield from (np.log1p(np.arange(own.horizon)), np.log(raw.lengths)[:, None])
    yield mean(np.where(raw.observed, raw.values == 0, np.nan))


def _dates(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    if own.framing.dated:
        times = own.times[:, own.width :]
        yield from calendar(times.reshape(-1, 1)).T.reshape(-1, *times.shape)


def _known_changes(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    for j, column in enumerate(own.framing.known):
        if column.kind == "number":
            past, ahead = np.hsplit(own.known[..., j], [own.width])
            yield ahead - mean(past[:, -_MEANS[4] :])


def _peers(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    if own.framing.likeness:
        distance = borrowed.top_down - borrowed.forecast
        yield from (_near(distance, borrowed), _near(distance - mean(distance), borrowed))


def _special_days(own: Decomposition, borrowed: Borrowed) -> Iterator[Array]:
    if own.days and own.framing.calendar and own.framing.calendar.holidays:
        kinds, days = own.days
        yield _near(own.special, borrowed)
        yield from np.moveaxis(kinds.features[days[:, own.width :]], 2, 0)


_GROUPS: dict[str, Callable[[Decomposition, Borrowed], Iterator[Array]]] = {
    "guesses": _guesses,
    "shape": _shape,
    "dates": _dates,
    "known changes": _known_changes,
    "peers": _peers,
    "special days": _special_days,
}


def features_of(own: Decomposition, borrowed: Borrowed) -> list[Array]:
    """Returns the classical methods' forecasts, the framing's feature groups and the known columns.

    Each column broadcasts to [windows, horizon].
    """
    groups = _methods, *(_GROUPS[name] for name in own.framing.features)
    columns = [np.nan_to_num(column) for group in groups for column in group(own, borrowed)]
    return [*columns, *np.moveaxis(own.known[:, own.width :], 2, 0)]


def signs_of_doubt(features: Array, naive: Array, lift: Array, seasons: int) -> Array:
    """Returns five features, [rows, 5], from which the width of a row's band is predicted.

    They are the disagreement among all the simple forecasts, and among the short rolling means; the
    distance from the forecast to the longest season's last cycle, shifted to the current level;
    seasonal naive's error; and the lift factor. "guesses" must be the first feature group, and
    `naive` must be in units of the expected error.
    """
    guesses = features[:, len(METHODS) :][:, : len(_MEANS) + 2 + _A_SEASON * seasons]
    apart = [np.log(_AGREEMENT + some.std(axis=1)) for some in (guesses, guesses[:, :_RECENT])]
    last = np.log1p(np.abs(guesses[:, -2])) * bool(seasons)
    return np.column_stack(
        [*apart, last, np.log(naive.clip(_LEAST_NAIVE, _FARTHEST)), np.log(lift)]
    )
