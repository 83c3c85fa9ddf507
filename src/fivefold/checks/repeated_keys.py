"""Detects a repeated key, such as a customer number, by which a model could memorise the target.

The rows are sorted by each column. For such a key, neighbours with the same value have the same
target, while neighbours with different values differ as much as any two rows. A measurement fails
the second test, and a category with a few levels has too few values to be a key.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.checks.entities import is_named_as_key
from fivefold.checks.target_distances import TargetDistance
from fivefold.errors import Notice
from fivefold.folds import SplitDesign
from fivefold.tables.rows import Column, Rows

# Agreement is 1 if the rows of a value share their target, and 0 if they differ as by chance.
# Each triple holds minimums: the agreement, the count of repeated values, and the share of rows
# that repeat an earlier value. Less is needed if agreement is nearly exact or the name is key-like.
_USUAL_KEY_THRESHOLDS = 0.6, 100, 0.35
_NEAR_EXACT_KEY_THRESHOLDS = 0.95, 30, 0.2
_NAMED_KEY_THRESHOLDS = 0.5, 15, 0.2
_MIN_REPEATED_VALUES = 15  # also the rows that one value may always have
_MAX_ROW_SHARE_PER_KEY = 0.1  # a value in more of the rows stands for "none" or "other"
_MIN_AGREEMENT_Z_SCORE = 4  # standard errors above chance
# this × √rows are screened: about 100 repeats if keys come in pairs
_SCREENED_ROWS_PER_SQRT_ROW_COUNT = 15
_MIN_SCREENING_AGREEMENT = 0.3
_MAX_SUSPECT_COLUMNS = 4  # columns that are then checked on all rows


class _TargetAgreement(NamedTuple):
    """How well the targets of neighbouring rows agree. Each array has an entry for each column."""

    same_value_agreements: Array  # the agreement of neighbours with equal values
    different_value_agreements: Array  # the agreement of neighbours with different values
    repeated_value_counts: Array  # how many values repeat
    repeated_row_counts: Array  # how many rows repeat a value
    effective_repeat_counts: Array  # the repeated rows, discounted if one class is very common


def repeated_key_notices(
    rows: Rows, y: Array, design: SplitDesign, distance: TargetDistance
) -> list[Notice]:
    """Warns of a column whose repeated values would let a model memorise the target.

    Only one row of each group or subject is examined: a group already stays on one side of a split,
    and a subject is meant to recur at every cut-off.
    """
    units = design.unit_ids if design.entity_ids is None else design.entity_ids
    order = np.random.default_rng(0).permutation(len(y))
    order = order[pl.Series(units[order]).is_first_distinct().to_numpy()]
    if len(order) < 2 * _MIN_REPEATED_VALUES:
        return []
    screened = order[: int(_SCREENED_ROWS_PER_SQRT_ROW_COUNT * np.sqrt(len(order)))]
    seen = _target_agreement(_all_columns_as_numbers(rows[screened]), y[screened], distance)
    promising = (
        (seen.same_value_agreements >= _MIN_SCREENING_AGREEMENT)
        & (2 * seen.different_value_agreements < seen.same_value_agreements)
        & (seen.repeated_value_counts > 0)
    )

    def likelihood(j: int) -> tuple[float, ...]:
        """Returns a sort key that prefers an entity's name or code to its other attributes."""
        column = rows.columns[j]
        coded = column.kind != "date" and not (rows.values[screened, j] % 1 > 0).any()
        weight = seen.same_value_agreements[j] * np.sqrt(seen.repeated_value_counts[j])
        return (
            seen.repeated_value_counts[j] >= _MIN_REPEATED_VALUES,
            is_named_as_key(column.source),
            coded,
            weight,
        )

    for j in sorted(np.flatnonzero(promising).tolist(), key=likelihood, reverse=True)[
        :_MAX_SUSPECT_COLUMNS
    ]:
        column = rows.columns[j]
        alone = Rows((column,), rows.values[order, j, None], rows.texts)
        agreement = _target_agreement(_all_columns_as_numbers(alone), y[order], distance)
        if _is_memorisable_key(
            _TargetAgreement(*(part[0] for part in agreement)), column.source, len(order)
        ):
            column = _key_column_to_report(rows, j)
            message = (
                f"Rows with the same {column.source} have much the same target, and its "
                f"{agreement.repeated_value_counts[0]:,} repeated values fall on both sides of "
                "each split. If you will predict for new values of it, the scores are too good: "
                f"fit with group={column.source!r}."
            )
            return [Notice("repeated_key", message, (column.source,))]
    return []


def _key_column_to_report(rows: Rows, position: int) -> Column:
    """Returns the column to name in the warning: a key-like column in place of a measurement.

    A measurement, such as a user's mean rating, repeats only because its user does.
    """
    named = (column for column in rows.columns if is_named_as_key(column.source))
    measured = (rows.values[:, position] % 1 > 0).any()
    return next(named, rows.columns[position]) if measured else rows.columns[position]


def _is_memorisable_key(agreement: _TargetAgreement, name: str, rows: int) -> bool:
    ways = (
        [_NAMED_KEY_THRESHOLDS]
        if is_named_as_key(name)
        else [_USUAL_KEY_THRESHOLDS, _NEAR_EXACT_KEY_THRESHOLDS]
    )
    signs = np.array(
        [
            agreement.same_value_agreements,
            agreement.repeated_value_counts,
            agreement.repeated_row_counts / rows,
        ]
    )
    return bool(
        (signs >= ways).all(axis=1).any()
        and agreement.same_value_agreements >= 2 * agreement.different_value_agreements
        and agreement.same_value_agreements * np.sqrt(agreement.effective_repeat_counts)
        >= _MIN_AGREEMENT_Z_SCORE
    )


def _all_columns_as_numbers(rows: Rows) -> Array:
    """Returns the values as [columns, rows], with texts numbered so that equal texts are equal."""
    values = np.array(rows.values.T, order="C")
    for j in rows.column_positions("text"):
        texts = pl.Series(rows.text_column(j), dtype=pl.String)
        values[j] = np.where(np.isnan(values[j]), np.nan, texts.hash().rank("dense"))
    return values


def _target_agreement(values: Array, y: Array, distance: TargetDistance) -> _TargetAgreement:
    count, y = len(y), distance.to_ranks_if_numeric(y, "average")
    chance = distance.mean_random_pair_distance(y)
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    steps = distance.adjacent_pair_distances(y[order])
    reach = max(int(_MAX_ROW_SHARE_PER_KEY * count), _MIN_REPEATED_VALUES)
    for line in np.flatnonzero((crowded := values[:, reach:] == values[:, :-reach]).any(axis=1)):
        values[line, np.isin(values[line], np.unique(values[line, reach:][crowded[line]]))] = np.nan
    same, next_ = values[:, 1:] == values[:, :-1], values[:, 1:] > values[:, :-1]
    with np.errstate(divide="ignore", invalid="ignore"):  # NaN fails every test
        within, between = (1 - (steps * p).sum(1) / p.sum(1) / chance for p in (same, next_))
    keys, repeats = same[:, 0] + (same[:, 1:] & ~same[:, :-1]).sum(axis=1), same.sum(axis=1)
    return _TargetAgreement(
        within, between, keys, repeats, repeats * distance.effective_sample_size_factor(chance)
    )
