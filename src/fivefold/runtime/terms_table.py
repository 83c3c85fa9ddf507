"""Writes an additive model as one table, from which its predictions can be worked out by hand."""

from itertools import pairwise, product
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError
from fivefold.runtime.additive import AdditiveTables, AdditiveTerm, CategoryBinner, NumberBinner
from fivefold.runtime.blend import BagMember
from fivefold.runtime.heads import BinaryHead
from fivefold.runtime.links import ClassLink, NumberLink, RangeClip
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.levels import level_for_display
from fivefold.tables.rows import Column

MISSING_LABEL = "(missing)"
OTHER_LEVELS_LABEL = "(other)"
# Each calendar part's name, and the number from which the table counts that part.
_CALENDAR_PART_NAMES_AND_OFFSETS = ("month", 1), ("day", 1), ("weekday", 1), ("hour", 0)
_BIN_COLUMN_TYPES = {"column": pl.String, "level": pl.String, "low": pl.Float64, "high": pl.Float64}
_TABLE_SCHEMA = (
    {"term": pl.String}
    | _BIN_COLUMN_TYPES
    | {f"{name}_2": dtype for name, dtype in _BIN_COLUMN_TYPES.items()}
    | {"class": pl.String, "link": pl.String, "value": pl.Float64}
)


def additive_terms_table(pipeline: Pipeline) -> pl.DataFrame | None:
    """Returns the table of terms, or None unless the model is a single additive learner whose link
    the table can express."""
    [bag, *others], head = pipeline.blend.bags, pipeline.head
    member, link = bag.members[0], bag.link
    if others or len(bag.members) > 1 or not isinstance(tables := member.predictor, AdditiveTables):
        return None
    classes: list[Any] = [None] if head.classes is None else list(map(str, head.classes))
    classes = [classes[head.positive]] if isinstance(head, BinaryHead) else classes
    if isinstance(link, ClassLink):
        name, intercept, values, limits = _absorb_class_link(link, member, tables)
    elif isinstance(link, NumberLink):
        name, intercept, values, limits = _absorb_regression_link(link, tables)
    else:
        return None
    if isinstance(clip := pipeline.blend.calibration, RangeClip):
        limits = max(limits[0], clip.low), min(limits[1], clip.high)

    entries = [({"term": "(intercept)"}, intercept)]
    for term, start in zip(member.encoding.blocks, tables.starts, strict=True):
        assert isinstance(term, AdditiveTerm)
        entries += [
            (where, values[start + cell]) for where, cell in _describe_cells(term, pipeline)
        ]
    ends = zip(("(minimum)", "(maximum)"), limits, strict=True)
    entries += [({"term": end}, np.array([limit])) for end, limit in ends if np.isfinite(limit)]
    rows = [
        where | {"class": label, "link": name, "value": value}
        for where, each in entries
        for label, value in zip(classes, each.tolist(), strict=True)
    ]
    return pl.DataFrame(rows, _TABLE_SCHEMA)


_TermsWithLink = tuple[str, Array, Array, tuple[float, float]]  # link, intercept, values, limits


def _absorb_regression_link(link: NumberLink, tables: AdditiveTables) -> _TermsWithLink:
    """Absorbs a regression link into the terms' values, so that at most an exp is left to apply."""
    intercept, values, limits = tables.intercept, tables.values, (-np.inf, np.inf)
    if tables.log_link:
        return "exp", intercept + np.log(link.factor * link.scale), values, limits
    intercept, values = intercept * link.scale + link.centre, values * link.scale
    if link.logged:
        limits = -np.inf, link.factor * np.exp(link.ceiling)
        return "exp", intercept + np.log(link.factor), values, limits
    return "identity", intercept - link.shift, values, limits


def _absorb_class_link(
    link: ClassLink, member: BagMember, tables: AdditiveTables
) -> _TermsWithLink:
    if member.known is None or len(member.known) < len(link.shares):
        raise InputError("A class is absent from the rows that the terms were fitted on.")
    intercept = link.slope * tables.intercept + link.intercept * link.log_prior
    name = "logistic" if len(intercept) == 1 else "softmax"
    return name, intercept, link.slope * tables.values, (-np.inf, np.inf)


def _describe_cells(term: AdditiveTerm, pipeline: Pipeline) -> list[tuple[dict[str, Any], int]]:
    """Returns, for each cell of a term's table, a description of the rows that fall in the cell,
    and the cell's index."""
    sides = [_describe_bins(axis, pipeline.schema.columns[axis.position]) for axis in term.axes]
    name, cells = " × ".join(side[0][0]["column"] for side in sides), []
    for chosen in product(*sides):
        where = {"term": name}
        for suffix, (side, _) in zip(("", "_2"), chosen, strict=False):
            where |= {key + suffix: value for key, value in side.items()}
        cells.append((where, int(np.ravel_multi_index([at for _, at in chosen], term.shape))))
    return cells


def _describe_bins(
    axis: NumberBinner | CategoryBinner, column: Column
) -> list[tuple[dict[str, Any], int]]:
    if isinstance(axis, CategoryBinner):
        missing, _, *level_bins = axis.bins.tolist()
        levels = [
            (level_for_display(one), at)
            for one, at in zip(column.levels, level_bins, strict=True)
            if at
        ]
        levels += [(OTHER_LEVELS_LABEL, 0), (MISSING_LABEL, missing)]
        return [({"column": column.name, "level": level}, at) for level, at in levels]
    part, first = ("", 0) if axis.part is None else _CALENDAR_PART_NAMES_AND_OFFSETS[axis.part]
    name = f"{column.name}[{part}]" if part else column.name
    edges = [-np.inf, *(axis.edges + first).tolist(), np.inf]
    spans = [{"column": name, "low": low, "high": high} for low, high in pairwise(edges)]
    return [
        *zip(spans, range(1, axis.bin_count), strict=True),
        ({"column": name, "level": MISSING_LABEL}, 0),
    ]
