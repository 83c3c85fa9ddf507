"""Rows made from windows of the past: one for each series, forecast origin and step ahead."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeVar

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.runtime.encoding import Origin
from fivefold.series.borrowing import Borrowed, PeerForecasts, for_peers
from fivefold.series.decomposition import Decomposition, mean
from fivefold.series.features import features_of, in_spreads, signs_of_doubt
from fivefold.series.framing import Framing
from fivefold.series.methods import Pasts, seasonal_naive
from fivefold.series.panel import Panel
from fivefold.series.peers import Peers
from fivefold.tables.rows import Column, Rows

_CELLS_AT_ONCE = 200_000
Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Windows:
    """Rows of features and classical forecasts. Each array has one entry per row."""

    features: Array
    signs: Array  # inputs of the regression that sets the bands' widths
    series: Array
    origin: Array  # how many steps of the series lie before the forecast
    step: Array  # 0 for the first step ahead
    actual: Array  # NaN if the value is not known
    base: Array
    spread: Array  # of the classical forecast; zero if that cannot be wrong
    scale: Array  # seasonal naive's error in the past, by which errors are scaled
    floor: Array
    ceiling: Array
    seasonal_naive: Array  # the baseline's forecast, from the past with its outliers left in
    season: Array  # the part of the classical forecast that is due to the seasons
    holiday: Array  # the part that is due to special days

    @classmethod
    def of(
        cls,
        framing: Framing,
        panel: Panel,
        peers: Peers | None,
        series: Array,
        origins: Array,
        wanted: Array | None = None,
    ) -> "Windows":
        """Builds the rows of these origins: all, or those that `wanted`, [windows, horizon], marks.

        There must be at least one origin. An origin gives no rows if it has neither peers nor a
        value within the look-back.
        """
        chosen = np.ones((len(series), framing.horizon), bool) if wanted is None else wanted
        theirs = _peer_forecasts(for_peers(framing), peers[series], origins) if peers else None
        longest = max(origins.max(), theirs.origins.max() if theirs else 0)

        def part(own: Decomposition, some: slice) -> Windows:
            return _windows(own, Borrowed.of(own, theirs and theirs[some]), chosen[some])

        return cls.joined(_in_parts(part, framing, panel, series, origins, int(longest)))

    def __len__(self) -> int:
        return len(self.step)

    def __getitem__(self, rows: Array) -> "Windows":
        return Windows(*(getattr(self, one.name)[rows] for one in fields(self)))

    @classmethod
    def joined(cls, parts: list["Windows"]) -> "Windows":
        return cls(*(np.concatenate([getattr(p, one.name) for p in parts]) for one in fields(cls)))

    def rows(self, known: tuple[Column, ...]) -> Rows:
        numbers = (
            Column(f"past {j}", "number") for j in range(self.features.shape[1] - len(known))
        )
        return Rows((*numbers, *known), self.features)

    def scaled(self, values: Array) -> Array:
        """Returns each value's difference from the classical forecast, over the expected error."""
        return in_spreads(values - self.base, self.spread)

    def unscaled(self, scaled: Array) -> Array:
        return self.bounded(self.base + self.spread * scaled)

    def bounded(self, values: Array) -> Array:
        return np.clip(values, self.floor, self.ceiling)


@dataclass(frozen=True)
class OneColumn:
    """An encoding block that passes one column on unchanged: a classical method's forecast."""

    position: int

    def __call__(self, rows: Rows) -> Array:
        return rows.values[:, [self.position]].astype(np.float32)

    def origins(self) -> list[Origin]:
        return [Origin((self.position,), rises=True)]


def _in_parts(
    made: Callable[[Decomposition, slice], Part],
    framing: Framing,
    panel: Panel,
    series: Array,
    origins: Array,
    longest: int,
) -> list[Part]:
    width = max(1, min(framing.context, longest))

    def part(some: slice) -> Part:
        with np.errstate(all="ignore"):
            return made(Decomposition(framing, panel, series[some], origins[some], width), some)

    return parallel_map(
        part, blocks(len(series), max(1, _CELLS_AT_ONCE // (width + framing.horizon)))
    )


def _peer_forecasts(framing: Framing, peers: Peers, origins: Array) -> PeerForecasts:
    """Forecasts the mean of each window's peers, computing each group and origin only once."""
    origins = np.where(peers.group >= 0, peers.offset + origins, 0)
    pairs = np.column_stack([peers.group.clip(0), origins])
    distinct, which = np.unique(pairs, axis=0, return_inverse=True)

    def part(own: Decomposition, _: slice) -> tuple[Array, Array]:
        closed = own.shut[:, own.width :] & ~own.empty
        return np.where(own.empty, np.nan, own.forecast), closed

    parts = _in_parts(
        part, framing, peers.means, distinct[:, 0], distinct[:, 1], int(origins.max())
    )
    forecast, closed = (np.concatenate(each)[which.ravel()] for each in zip(*parts, strict=True))
    return PeerForecasts(peers, origins, forecast, closed)


def _windows(own: Decomposition, borrowed: Borrowed, wanted: Array) -> Windows:
    framing, fits, panel, shape = own.framing, own.fits, own.panel, borrowed.forecast.shape
    none = np.isnan(own.given).all(axis=1, keepdims=True)
    kept = wanted & ~(none & (borrowed.spread == 0).all(axis=1, keepdims=True))
    window, step = np.nonzero(kept)
    ahead = own.ahead[1][kept]

    def rows(values: Array) -> Array:
        return np.broadcast_to(values, shape)[window, ahead]

    floor: Array = np.where((own.given < 0).any(axis=1, keepdims=True), -np.inf, 0.0)
    bounds = framing.limits.bounds(own.given) if framing.limits else (floor, np.array(np.inf))
    given = Pasts.of(np.where(none, 0.0, own.given), framing.seasons)
    moved = mean(np.where(borrowed.closed, np.nan, borrowed.forecast - own.forecast))
    level = (fits.combination - fits.term) / fits.factor + np.nan_to_num(moved)
    holiday = np.where(
        own.closed["holiday"][:, own.width :], -fits.combination - own.effects, own.special
    )
    season = borrowed.forecast - holiday - own.effects - level
    actual = panel.values_at(panel.places(own.series, own.origins, np.arange(framing.horizon)))
    features = np.column_stack([rows(column) for column in features_of(own, borrowed)])
    naive = rows(in_spreads(own.naive_error, borrowed.spread))
    return Windows(
        features,
        signs_of_doubt(features, naive, rows(own.lift), len(framing.seasons)),
        own.series[window],
        own.origins[window],
        step,
        actual[kept],
        *map(rows, (borrowed.forecast, borrowed.spread, own.naive_error)),
        *(rows(np.where(borrowed.closed, 0.0, bound)) for bound in bounds),
        *map(rows, (seasonal_naive(given, framing.season, own.horizon), season, holiday)),
    )
