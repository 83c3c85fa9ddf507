"""Top-down forecasts: the forecast of a peer group's mean, times a series' usual ratio to it."""

from dataclasses import dataclass, replace

import numpy as np

from fivefold.arrays import Array
from fivefold.series.decomposition import Decomposition, nan_mean
from fivefold.series.framing import WindowFraming
from fivefold.series.peers import PeerGroups, PeerSimilarity

# In a series' ratio to its peers, a value's weight halves after this many steps or short seasons.
_RATIO_HALF_LIFE_STEPS = 8
_RATIO_HALF_LIFE_CYCLES = 2
_MIN_CYCLES_FOR_OWN_SEASONALITY = 1.5
_MIN_STEPS_FOR_OWN_FORECAST = 8
_MAX_PEER_LEVEL_PSEUDO_COUNT = 0.5  # small, as a new series may well differ
_ERROR_PRIOR_WEIGHT_IN_VALUES = 3  # in the expected error of a young series


def framing_for_peer_means(framing: WindowFraming) -> WindowFraming:
    limits = framing.limits and replace(framing.limits, closed=())
    return replace(framing, known=(), limits=limits, likeness=None)


@dataclass(frozen=True, eq=False)
class PeerForecasts:
    """The forecast of each window's peer-group mean, from the same origin; NaN without peers."""

    peer_groups: PeerGroups  # of each window
    origins_in_group_mean: Array
    forecast: Array  # [windows, horizon]
    is_closed: Array

    def __getitem__(self, batch: slice) -> "PeerForecasts":
        peers = self.peer_groups[np.arange(len(self.origins_in_group_mean))[batch]]
        return PeerForecasts(
            peers, self.origins_in_group_mean[batch], self.forecast[batch], self.is_closed[batch]
        )

    def past_group_means(self, width: int) -> Array:
        means, group = self.peer_groups.group_means, self.peer_groups.group_numbers
        values = means.values_at(
            means.flat_indices(group, self.origins_in_group_mean, np.arange(-width, 0))
        )
        return np.where(group[:, None] >= 0, values, np.nan)


@dataclass(frozen=True, eq=False)
class TopDownMix:
    """A series' own classical forecast mixed with the top-down one, as [windows, horizon]."""

    top_down_forecast: Array  # the series' own forecast, if it has no peers
    mixed_forecast: Array  # the shorter the past, the more weight the top-down forecast has
    expected_error: Array
    is_closed: Array

    @classmethod
    def from_decomposition(
        cls, decomposition: Decomposition, peers: PeerForecasts | None
    ) -> "TopDownMix":
        closed = decomposition.is_closed[:, decomposition.past_step_count :]
        likeness = decomposition.framing.likeness
        if peers is None or likeness is None:
            return cls(
                decomposition.forecast,
                decomposition.forecast,
                np.where(closed, 0.0, decomposition.expected_error),
                closed,
            )
        peer_past = peers.past_group_means(decomposition.past_step_count)
        seasons = decomposition.framing.seasons
        count = np.sum(~np.isnan(decomposition.raw_past), axis=1, keepdims=True)
        top_down = _top_down_forecast(decomposition, peer_past, peers.forecast, likeness, count)
        no_peers = np.isnan(top_down)
        top_down = np.where(
            no_peers, decomposition.forecast, top_down + decomposition.known_effects_ahead
        )

        length = np.where(decomposition.has_no_past, 0, decomposition.cleaned_past.lengths[:, None])
        peers_are_longer = (peers.origins_in_group_mean[:, None] > length) & ~no_peers
        unseen = [
            (length < _MIN_CYCLES_FOR_OWN_SEASONALITY * s)
            & (peers.origins_in_group_mean[:, None] >= _MIN_CYCLES_FOR_OWN_SEASONALITY * s)
            for s in seasons
        ]
        weight = likeness.slope * np.mean(unseen or [0 * length], axis=0) ** 0.5
        weight = peers_are_longer * np.where(length < _MIN_STEPS_FOR_OWN_FORECAST, 1.0, weight)
        forecast = decomposition.forecast + weight * (top_down - decomposition.forecast)

        level, usual = nan_mean(np.abs(forecast)), nan_mean(np.abs(peers.forecast))
        noise = likeness.noise * np.sqrt(level * np.fmax(level, usual))
        prior = np.where(
            count, noise**2 * (1 + 3 / count), noise**2 + (level * likeness.dispersion) ** 2
        )
        prior_weight = (
            peers_are_longer
            * (length < _MIN_CYCLES_FOR_OWN_SEASONALITY * _MIN_STEPS_FOR_OWN_FORECAST)
            * np.minimum(1, _ERROR_PRIOR_WEIGHT_IN_VALUES / count)
        )
        error = np.sqrt(np.maximum(decomposition.expected_error**2, prior_weight * prior))
        closed = closed | peers.is_closed
        return cls(top_down, np.where(closed, 0.0, forecast), np.where(closed, 0.0, error), closed)


def _top_down_forecast(
    decomposition: Decomposition,
    peer_past: Array,
    peer_forecast: Array,
    likeness: PeerSimilarity,
    count: Array,
) -> Array:
    """Returns the peers' forecast times the series' ratio to its peers.

    A ratio estimated from few values is shrunk towards 1. Where values may be negative, a
    difference is added instead.
    """
    half_life = max(
        _RATIO_HALF_LIFE_STEPS,
        _RATIO_HALF_LIFE_CYCLES
        * min(decomposition.framing.shortest_season, _RATIO_HALF_LIFE_STEPS),
    )
    both = (
        decomposition.past_less_known_effects.is_observed
        & ~decomposition.has_no_past
        & ~np.isnan(peer_past)
    )
    weights = both * 0.5 ** (np.cumsum(both[:, ::-1], axis=1)[:, ::-1] / half_life)
    own_sum, peer_sum = (
        np.nansum(weights * y, axis=1, keepdims=True)
        for y in (decomposition.past_less_known_effects.values, peer_past)
    )
    shrinkage = count / (
        count + min((likeness.noise / likeness.dispersion) ** 2, _MAX_PEER_LEVEL_PSEUDO_COUNT)
    )
    share = np.where(both.any(axis=1, keepdims=True), (own_sum / peer_sum) ** shrinkage, 1.0)
    difference = np.nan_to_num((own_sum - peer_sum) / weights.sum(axis=1, keepdims=True))
    signed = (own_sum < 0) | (peer_sum < 0) | (peer_past < 0).any(axis=1, keepdims=True)
    return np.where(signed | ~np.isfinite(share), peer_forecast + difference, peer_forecast * share)
