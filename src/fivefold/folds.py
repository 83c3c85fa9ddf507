"""Splits rows into training rows and held-out rows.

Groups, time order and duplicate rows are handled here, so code that uses a fold can ignore them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

import numpy as np

from fivefold.arrays import Array

INNER_FOLD_COUNT = 5
_SUBSAMPLE_RECENCY_HALF_LIFE = 0.5  # as a share of the rows, in time order
_PANEL_CUTS_TRIED = 24  # to find the cut that holds out the wanted share of a panel's rows


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions of the training rows and of the held-out rows (`held`). `inner` splits the
    training rows again, by position within `train`."""

    train: Array
    held: Array
    inner: tuple["Fold", ...] | None = None


class SplitColumns(NamedTuple):
    """The time and group columns that rows are split by, and whether either was guessed."""

    time: str | None
    group: str | None
    guessed: bool


@dataclass(frozen=True, eq=False)
class SplitDesign:
    """The strata, groups and time order that a split must respect. Each array has one entry per
    row."""

    strata: Array  # the labels to stratify by: the class, or zeros
    unit_ids: Array  # rows of one unit (a group, or copies of a row) stay on one side
    time: Array | None = None  # if given, held-out rows come after training rows
    splits_groups_by_start: bool = False  # hold out a group from its start, not after a cut
    embargo: float = 0.0  # the span of time before the held-out rows that is not trained on
    entity_ids: Array | None = None  # each row's entity, if entities recur at every cut-off

    def __getitem__(self, rows: Array) -> "SplitDesign":
        time, subjects = (
            None if own is None else own[rows] for own in (self.time, self.entity_ids)
        )
        strata, units = self.strata[rows], self.unit_ids[rows]
        return replace(self, strata=strata, unit_ids=units, time=time, entity_ids=subjects)

    def concatenate(self, other: "SplitDesign") -> "SplitDesign":
        """The design of these rows followed by `other`'s rows, which count as the latest if they
        have no time."""
        units = np.append(self.unit_ids, other.unit_ids + self.unit_ids.max() + 1)
        later = np.full(len(other.unit_ids), np.inf) if other.time is None else other.time
        time = None if self.time is None else np.append(self.time, later)
        strata = np.append(self.strata, other.strata)
        return replace(self, strata=strata, unit_ids=units, time=time, entity_ids=None)

    def apply_embargo(self, fold: Fold) -> Fold:
        """The fold, without the training rows that lie in the embargo."""
        if not self.embargo or self.time is None or not len(fold.held):
            return fold
        lead = self.time[fold.held].min() - self.time[fold.train]
        return Fold(fold.train[(lead > self.embargo) | (lead < 0)], fold.held)

    @cached_property
    def is_panel(self) -> bool:
        """Whether groups are followed over time, so that a split must separate rows by both group
        and time."""
        timed = self.time is not None and not self.splits_groups_by_start
        return timed and len(np.unique(self.unit_ids)) < len(self.unit_ids)

    def fractional_split_ranks(self, rng: np.random.Generator, parts: int = 1) -> Array:
        """A position from 0 to 1 for each row, equal within a unit. Thresholding the positions
        splits the rows.

        Positions follow time if there is a time column; groups that start together come in random
        order. Otherwise each stratum is spread evenly in random order. With several `parts`, units
        are dealt to the parts in turn, stratum by stratum, so that no part is left empty.
        """
        _, first, unit, size = np.unique(
            self.unit_ids, return_index=True, return_inverse=True, return_counts=True
        )
        if self.time is not None:
            start = np.full(len(size), np.inf)
            np.minimum.at(start, unit, self.time)
            if self.is_panel:
                start = np.argsort(np.lexsort((rng.random(len(unit))[first], start)))
            _, moment, rows = np.unique(start[unit], return_inverse=True, return_counts=True)
            return ((np.cumsum(rows) - rows / 2) / len(unit))[moment]
        counts = np.bincount(self.strata)
        rarest = np.full(len(size), np.iinfo(np.intp).max)  # a unit's stratum is its rarest class
        np.minimum.at(rarest, unit, counts[self.strata] * len(counts) + self.strata)
        tiebreak = rng.random(len(unit))[first]
        if parts > 1:
            turn = np.empty(len(size), np.intp)
            turn[np.lexsort((tiebreak, -np.log2(size).astype(int), rarest))] = np.arange(len(size))
            return ((turn % parts + 0.5) / parts)[unit]
        order = np.lexsort((tiebreak, rarest))
        _, starts, stratum = np.unique(rarest[order], return_index=True, return_inverse=True)
        before = np.cumsum(size[order]) - size[order]
        within = before - before[starts][stratum] + size[order] / 2
        ranks = np.empty(len(size))
        ranks[order] = within / np.bincount(stratum, size[order])[stratum]
        return ranks[unit]

    def recency_weights(self, half_life: float) -> Array:
        """Row weights, with a mean of 1, that decay with age. A row's weight halves for each
        `half_life` share of the rows that is later than it."""
        assert self.time is not None
        earlier = np.searchsorted(np.sort(self.time), self.time, "right") / len(self.time)
        weights = np.exp2((earlier - 1) / half_life)
        return weights / weights.mean()

    def bootstrap_cluster_ids(self) -> Array:
        """Each row's cluster, numbered from 0. A bootstrap resamples a cluster's rows together."""
        if self.time is None:
            return np.unique(self.unit_ids, return_inverse=True)[1]
        if self.entity_ids is not None:
            subjects, labels = np.unique(self.entity_ids, return_inverse=True)
            if len(subjects) > len(np.unique(self.time)) / 2:
                return labels
        time_blocks = max(2, round(2 * len(self.unit_ids) ** (1 / 3)))
        ranks = self.fractional_split_ranks(np.random.default_rng(0))
        return np.unique((ranks * time_blocks).astype(int), return_inverse=True)[1]


def _fold_from_mask(design: SplitDesign, held: Array, earlier: Array) -> Fold:
    """The fold that holds out the rows marked in `held`. It trains on all other rows or, in time
    order, on the `earlier` rows that precede every held-out row."""
    if design.time is None or not held.any():
        return Fold(np.flatnonzero(~held), np.flatnonzero(held))
    before = earlier & (design.time < design.time[held].min())
    return design.apply_embargo(Fold(np.flatnonzero(before), np.flatnonzero(held)))


def _panel_fold(design: SplitDesign, chosen: Array, level: float) -> Fold:
    """The fold that holds out the chosen groups' later rows, and trains on the other groups'
    earlier rows.

    The time of the cut is the `level` quantile of all rows' times, or of the chosen rows' times if
    that is earlier.
    """
    time = design.time
    assert time is not None
    if not chosen.any():
        return Fold(np.arange(len(time)), np.flatnonzero(chosen))
    cut = min(np.quantile(t, level, method="higher") for t in (time, time[chosen]))
    later = (time >= cut) & (time > time.min())
    return design.apply_embargo(
        Fold(np.flatnonzero(~chosen & ~later), np.flatnonzero(chosen & later))
    )


def _hold_out_panel(design: SplitDesign, ranks: Array, share: float) -> Fold:
    """The split of panel data whose held-out rows are nearest to `share` of the rows that it uses.

    If all groups span the same time, a share of 1/5 takes a third of the groups and of the time.
    """

    def share_error(fold: Fold) -> float:
        held, train = len(fold.held), len(fold.train)
        return abs(held / (held + train) - share) if held and train else np.inf

    levels = 1 - np.linspace(share / 2, (1 + share) / 2, _PANEL_CUTS_TRIED)
    chosen = ((ranks > level) | (ranks == ranks.max()) for level in levels)
    return min(map(_panel_fold, repeat(design), chosen, levels), key=share_error)


def hold_out(design: SplitDesign, share: float, rng: np.random.Generator) -> Fold:
    """One split with about `share` of the rows held out: in time order, the latest rows."""
    ranks = design.fractional_split_ranks(rng)
    if share > 0 and design.is_panel:
        return _hold_out_panel(design, ranks, share)
    held = ranks > 1 - share
    if share > 0 and not held.any() and ranks.min() < ranks.max():
        held = ranks == ranks.max()
    return _fold_from_mask(design, held, ~held)


def split_into_folds(design: SplitDesign, count: int, rng: np.random.Generator) -> list[Fold]:
    """Up to `count` folds, with no inner splits."""
    forward = design.time is not None  # in time order, the first part is never held out
    parts = count + forward
    part = (design.fractional_split_ranks(rng, parts) * parts).astype(int)
    if design.is_panel:
        folds = [_panel_fold(design, part == k, k / parts) for k in range(1, parts)]
    else:
        folds = [_fold_from_mask(design, part == k, part < k) for k in range(forward, parts)]
    return [fold for fold in folds if len(fold.train) and len(fold.held)]


def with_inner_folds(fold: Fold, design: SplitDesign, rng: np.random.Generator) -> Fold:
    """The fold, with its training rows split again by the same rules."""
    return replace(fold, inner=tuple(split_into_folds(design[fold.train], INNER_FOLD_COUNT, rng)))


def cross_validation_folds(
    design: SplitDesign, count: int, rng: np.random.Generator, last: int = 0
) -> list[Fold]:
    """Up to `count` folds with inner splits, or only the `last` few. There are fewer if the rows
    have too few units or distinct times."""
    return [
        with_inner_folds(fold, design, rng) for fold in split_into_folds(design, count, rng)[-last:]
    ]


def restrict_folds_to_rows(folds: Iterable[Fold], kept: Array) -> list[Fold]:
    """The folds restricted to the rows marked in `kept`, and renumbered to index those rows."""
    place, found = np.cumsum(kept) - 1, []
    for fold in folds:
        train, held = (place[side[kept[side]]] for side in (fold.train, fold.held))
        if len(train) and len(held):
            found.append(
                Fold(
                    train,
                    held,
                    fold.inner and tuple(restrict_folds_to_rows(fold.inner, kept[fold.train])),
                )
            )
    return found


def subsample_training_rows(
    fold: Fold, design: SplitDesign, rows: int, rng: np.random.Generator
) -> Fold:
    """The fold with its training rows subsampled to about `rows`. The held-out rows are unchanged.

    In time order, recent rows are more likely to be kept. Keeping only the latest rows would lose
    the other seasons.
    """
    if rows >= len(fold.train):
        return fold
    training = design[fold.train]
    if training.time is None:
        ranks = replace(training, unit_ids=np.arange(len(fold.train))).fractional_split_ranks(rng)
    else:
        ranks = training.recency_weights(_SUBSAMPLE_RECENCY_HALF_LIFE) / rng.exponential(
            size=len(fold.train)
        )
    keep = np.zeros(len(ranks), bool)
    keep[np.argsort(ranks, kind="stable")[-rows:]] = True
    keep[np.unique(training.strata, return_index=True)[1]] = True  # lose no class
    return with_inner_folds(Fold(fold.train[keep], fold.held), design, rng)
