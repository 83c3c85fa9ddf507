"""Top-down forecasts: the forecast of a peer group's mean, times a series' usual ratio to it."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.series.decomposition import Decomposition, mean
from fivefold.series.framing import Framing
from fivefold.series.peers import Likeness, Peers

# In a series' ratio to its peers, a value's weight halves after this many steps or short seasons.
_HALF_LIFE = 8
_HALF_LIFE_CYCLES = 2
_SEEN = 1.5
_FEWEST_STEPS = 8
_MOST_PRIOR = 0.5  # small, as a new series may well differ
_PRIOR_VALUES = 3  # in the expected error of a young series


def for_peers(framing: Framing) -> Framing:
    limits = framing.limits and replace(framing.limits, closed=())
    return replace(framing, known=(), limits=limits, likeness=None)


@dataclass(frozen=True, eq=False)
class PeerForecasts:
    """The forecast of each window's peer-group mean, from the same origin; NaN without peers."""

    peers: Peers  # of each window
    origins: Array
    forecast: Array  # [windows, horizon]
    closed: Array

    def __getitem__(self, some: slice) -> "PeerForecasts":
        peers = self.peers[np.arange(len(self.origins))[some]]
        return PeerForecasts(peers, self.origins[some], self.forecast[some], self.closed[some])

    def past(self, width: int) -> Array:
        means, group = self.peers.means, self.peers.group
        values = means.values_at(means.places(group, self.origins, np.arange(-width, 0)))
        return np.where(group[:, None] >= 0, values, np.nan)


@dataclass(frozen=True, eq=False)
class Borrowed:
    """A series' own classical forecast mixed with the top-down one, as [windows, horizon]."""

    top_down: Array  # the series' own forecast, if it has no peers
    forecast: Array  # the shorter the past, the more weight the top-down forecast has
    spread: Array
    closed: Array

    @classmethod
    def of(cls, own: Decomposition, peers: PeerForecasts | None) -> "Borrowed":
        shut, likeness = own.shut[:, own.width :], own.framing.likeness
        if peers is None or likeness is None:
            return cls(own.forecast, own.forecast, np.where(shut, 0.0, own.spread), shut)
        theirs, seasons = peers.past(own.width), own.framing.seasons
        count = np.sum(~np.isnan(own.given), axis=1, keepdims=True)
        top_down = _top_down(own, theirs, peers.forecast, likeness, count)
        lone = np.isnan(top_down)
        top_down = np.where(lone, own.forecast, top_down + own.effects)

        length = np.where(own.empty, 0, own.raw.lengths[:, None])
        longer = (peers.origins[:, None] > length) & ~lone
        unseen = [(length < _SEEN * s) & (peers.origins[:, None] >= _SEEN * s) for s in seasons]
        weight = likeness.slope * np.mean(unseen or [0 * length], axis=0) ** 0.5
        weight = longer * np.where(length < _FEWEST_STEPS, 1.0, weight)
        forecast = own.forecast + weight * (top_down - own.forecast)

        level, usual = mean(np.abs(forecast)), mean(np.abs(peers.forecast))
        noise = likeness.noise * np.sqrt(level * np.fmax(level, usual))
        prior = np.where(
            count, noise**2 * (1 + 3 / count), noise**2 + (level * likeness.dispersion) ** 2
        )
        doubt = longer * (length < _SEEN * _FEWEST_STEPS) * np.minimum(1, _PRIOR_VALUES / count)
        spread = np.sqrt(np.maximum(own.spread**2, doubt * prior))
        shut = shut | peers.closed
        return cls(top_down, np.where(shut, 0.0, forecast), np.where(shut, 0.0, spread), shut)


def _top_down(
    own: Decomposition, theirs: Array, ahead: Array, likeness: Likeness, count: Array
) -> Array:
    """Returns the peers' forecast times the series' ratio to its peers.

    A ratio estimated from few values is shrunk towards 1. Where values may be negative, a
    difference is added instead.
    """
    half_life = max(_HALF_LIFE, _HALF_LIFE_CYCLES * min(own.framing.season, _HALF_LIFE))
    both = own.pasts.observed & ~own.empty & ~np.isnan(theirs)
    weights = both * 0.5 ** (np.cumsum(both[:, ::-1], axis=1)[:, ::-1] / half_life)
    ours, its = (np.nansum(weights * y, axis=1, keepdims=True) for y in (own.pasts.values, theirs))
    trust = count / (count + min((likeness.noise / likeness.dispersion) ** 2, _MOST_PRIOR))
    share = np.where(both.any(axis=1, keepdims=True), (ours / its) ** trust, 1.0)
    difference = np.nan_to_num((ours - its) / weights.sum(axis=1, keepdims=True))
    signed = (ours < 0) | (its < 0) | (theirs < 0).any(axis=1, keepdims=True)
    return np.where(signed | ~np.isfinite(share), ahead + difference, ahead * share)
