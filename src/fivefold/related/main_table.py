"""Decides how the main table's own columns are used in a fit on related tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fivefold.options import Options
from fivefold.related.candidate_features import (
    TimeScales,
    is_identifier_like,
    propose_look_up_features,
)
from fivefold.related.features import Feature
from fivefold.related.loaded_table import LoadedTable
from fivefold.related.time_columns import TimeColumn
from fivefold.tables.column_names import match_columns
from fivefold.tables.kind_detection import is_identifier, is_text
from fivefold.tables.rows import Kind
from fivefold.tables.units import SECONDS_PER_DAY

_MAX_LEVELS_FOR_KEY_AS_FEATURE = 200  # a key with more levels is not used as a feature


@dataclass(frozen=True, eq=False)
class MainTableColumns:
    main_table: LoadedTable
    options: Options
    key_columns: Collection[str]
    time_column_spec: TimeColumn | None

    @cached_property
    def feature_columns(self) -> list[str]:
        """The main table's columns that could be features: those with no other role."""
        options, layout = self.options, self.main_table.parsed_table.layout
        roles = [
            str(options.column_for_role(role)) for role in ("weight", "group", "exposure", "folds")
        ]
        excluded = {
            *match_columns(roles, layout.readers).values(),
            *layout.targets,
            *self.key_columns,
        }
        excluded |= {name for name, kind in layout.kinds.items() if kind == "ignored"}
        excluded |= {self.time_column_spec.column} if self.time_column_spec else set()
        return [name for name in layout.readers if name not in excluded and name != options.target]

    @cached_property
    def columns_with_given_kind(self) -> set[str]:
        """The columns whose kind the user set."""
        return set(
            match_columns(
                map(str, self.options.kinds or {}), self.main_table.frame.columns
            ).values()
        )

    def time_since_date_features(self, updated: Collection[str]) -> Iterator[Feature]:
        """Yields a "time since" feature for each date column. It is missing until the date has
        passed."""
        for name in self.feature_columns:
            if (
                self.time_column_spec
                and self.main_table.frame[name].dtype.is_temporal()
                and name not in updated
            ):
                yield from propose_look_up_features(
                    self.main_table,
                    name,
                    TimeScales(SECONDS_PER_DAY, (), self.time_column_spec.is_date),
                    True,
                )

    def column_kind_overrides(self, updated: Collection[str]) -> dict[str, Kind]:
        """Returns the column kinds to impose on the flat table. They are decided here because, once
        rows are repeated at many cut-offs, even an identifier looks like a category."""
        main, kinds = self.main_table, dict[str, Kind]()
        for name in self.feature_columns:
            column, repeats = main.frame[name], self.options.within is not None
            if name in updated or (self.time_column_spec and column.dtype.is_temporal()):
                kinds[name] = "ignored"
            elif (
                repeats
                and name not in self.columns_with_given_kind
                and name not in main.parsed_table.cell_parts_by_column
            ):
                if is_identifier(column, main.parsed_table) or is_identifier_like(main, name):
                    kinds[name] = "ignored"
                elif column.dtype == pl.String and is_text(column):
                    kinds[name] = "text"
        for name in (name for name in self.key_columns if name not in self.columns_with_given_kind):
            if len(
                main.distinct_keys(name)
            ) > _MAX_LEVELS_FOR_KEY_AS_FEATURE or main.has_unique_keys(name):
                kinds[name] = "ignored"
            elif main.frame[name].dtype != pl.String:
                kinds[name] = "category"
        return kinds
