"""Decides how the main table's own columns are used in a fit on related tables."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from fivefold.options import Options
from fivefold.related.candidates import Scales, names_rows, of_a_row
from fivefold.related.clocks import Clock
from fivefold.related.features import Feature
from fivefold.related.loaded import Loaded
from fivefold.tables.kinds import is_identifier, is_text
from fivefold.tables.names import match
from fivefold.tables.rows import Kind
from fivefold.tables.units import DAY

_MOST_KEY_LEVELS = 200  # a key with more levels is not used as a feature


@dataclass(frozen=True, eq=False)
class MainColumns:
    main: Loaded
    options: Options
    keys: Collection[str]
    clock: Clock | None

    @cached_property
    def attributes(self) -> list[str]:
        """The main table's columns that could be features: those with no other role."""
        options, layout = self.options, self.main.table.layout
        roles = [str(options.column(role)) for role in ("weight", "group", "exposure", "folds")]
        aside = {*match(roles, layout.readers).values(), *layout.targets, *self.keys}
        aside |= {name for name, kind in layout.kinds.items() if kind == "ignored"}
        aside |= {self.clock.column} if self.clock else set()
        return [name for name in layout.readers if name not in aside and name != options.target]

    @cached_property
    def given(self) -> set[str]:
        """The columns whose kind the user set."""
        return set(match(map(str, self.options.kinds or {}), self.main.frame.columns).values())

    def features(self, updated: Collection[str]) -> Iterator[Feature]:
        """Yields a "time since" feature for each date column. It is missing until the date has
        passed."""
        for name in self.attributes:
            if self.clock and self.main.frame[name].dtype.is_temporal() and name not in updated:
                yield from of_a_row(self.main, name, Scales(DAY, (), self.clock.dated), True)

    def kinds(self, updated: Collection[str]) -> dict[str, Kind]:
        """Returns the column kinds to impose on the flat table. They are decided here because, once
        rows are repeated at many cut-offs, even an identifier looks like a category."""
        main, kinds = self.main, dict[str, Kind]()
        for name in self.attributes:
            column, repeats = main.frame[name], self.options.within is not None
            if name in updated or (self.clock and column.dtype.is_temporal()):
                kinds[name] = "ignored"
            elif repeats and name not in self.given and name not in main.table.parts:
                if is_identifier(column, main.table) or names_rows(main, name):
                    kinds[name] = "ignored"
                elif column.dtype == pl.String and is_text(column):
                    kinds[name] = "text"
        for name in (name for name in self.keys if name not in self.given):
            if len(main.distinct(name)) > _MOST_KEY_LEVELS or main.is_unique(name):
                kinds[name] = "ignored"
            elif main.frame[name].dtype != pl.String:
                kinds[name] = "category"
        return kinds
