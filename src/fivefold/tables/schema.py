"""Decides which columns a model uses, and their kinds and levels, from the training rows alone."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.errors import InputError, Notice
from fivefold.tables import dates, levels
from fivefold.tables.absence import Absence
from fivefold.tables.cells import MAIN
from fivefold.tables.cells.strings import Strings
from fivefold.tables.kinds import (
    is_constant,
    is_identifier,
    is_text,
    record_numbers,
)
from fivefold.tables.names import about, about_cells, listed, named_as_identifier
from fivefold.tables.private import FEWEST, SHORT_LIST, names_people, private_levels
from fivefold.tables.rows import LARGEST, UNSEEN, Column, Kind, Rows
from fivefold.tables.table import Layout, Table

_LEFT_OUT = {
    "identifier": "Left out as IDs or row numbers: {}. To use one, give it a kind.",
    "constant": "Left out as the same in every training row: {}. Drop them to silence this.",
}
_HAS = "has "  # starts the key of the feature for one label of a set
_MOST_NEW_LEVELS = 1_000_000  # how many levels a category may gain from rows outside the sample


@dataclass(frozen=True)
class Schema:
    """The features that a model uses, and how a parsed table is turned into their `Rows`."""

    kinds: dict[str, Kind]  # for every column of the table
    columns: tuple[Column, ...]  # the features: one or more from each column that is used
    keep_case: tuple[str, ...]  # categories in which AA and aa differ
    keys: dict[str, tuple[str, ...]]  # for each column of multi-valued cells: its features' keys
    absence: Absence
    longest_text: int | None = None  # texts are cut to this many characters, if it is set
    # By feature: how many of its last levels are rare. A rare label of a set has the entry 1.
    rare: dict[str, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, table: Table, exclude: Collection[str]) -> tuple["Schema", list[Notice]]:
        given, notices = table.layout.kinds, []
        used: dict[str, dict[str, Column]] = {}  # by source and key
        left_out: dict[str, list[str]] = {code: [] for code in _LEFT_OUT}
        taken, rare = set(table.frame.columns), dict[str, int]()
        numbering = record_numbers(table)
        for cells in table.frame:
            name = cells.name
            if name in exclude or given.get(name) == "ignored":
                continue
            if name not in given and (name in numbering or is_identifier(cells, table)):
                left_out["identifier"].append(name)
                continue
            for key, feature in _candidates(table, cells, taken):
                column, found = _column(feature, given.get(name), table.name is not None)
                notices += [replace(notice, columns=(name,)) for notice in found]
                if column is not None:
                    used.setdefault(name, {})[key] = replace(column, source=name)
                    rare |= {column.name: few} if (few := _rare(key, feature, column)) else {}
            if name not in used:
                left_out["constant"].append(name)
        used = used or _last_resort(table, left_out)
        for code, names in left_out.items():
            notices += about(code, names, _LEFT_OUT[code])

        kinds: dict[str, Kind] = dict.fromkeys(table.frame.columns, "ignored")
        for name, features in used.items():
            several = table.layout.readers[name].kind if name in table.parts else None
            kinds[name] = several or next(iter(features.values())).kind
        columns = tuple(column for features in used.values() for column in features.values())
        keep_case = tuple(name for name in used if given.get(name) == "category")
        keys = {name: tuple(used[name]) for name in used if name in table.parts}
        absence = Absence.learn(table, columns)
        return cls(kinds, columns, keep_case, keys, absence, rare=rare), notices

    def hashed(self) -> "Schema":
        """Returns a copy that hashes the levels and labels that may identify a person.

        The copy gives the same feature values as the original.
        """
        features: dict[str, list[Column]] = {name: [] for name in self.sources}
        for column in self.columns:
            features[column.source].append(column)
        columns, keys = [], dict(self.keys)
        for name, own in features.items():
            # If a part of a cell identifies a person, so does the whole cell.
            whole = any(names_people(name, part.levels) for part in own[1:] if part.levels)
            own = [self._with_hashes(c, whole and c.name == name) for c in own]
            if name in keys:
                own, keys[name] = self._with_hashed_labels(own, keys[name])
            columns += own
        rare = {c.name: self.rare[c.name] for c in columns if c.name in self.rare}
        return replace(self, columns=tuple(columns), keys=keys, rare=rare)

    def _with_hashes(self, column: Column, every: bool) -> Column:
        if not (own := column.levels):
            return column
        rare = range(len(own) - self.rare.get(column.name, 0), len(own))
        pairs = zip(own, private_levels(column.source, own, rare), strict=True)
        new = (levels.hashed(level) if private or every else level for level, private in pairs)
        return replace(column, levels=tuple(new))

    def _with_hashed_labels(
        self, features: list[Column], keys: tuple[str, ...]
    ) -> tuple[list[Column], tuple[str, ...]]:
        name, features, new = features[0].source, list(features), list(keys)
        at = [j for j, key in enumerate(keys) if key.startswith(_HAS)]
        rare = {k for k, j in enumerate(at) if self.rare.get(features[j].name)}
        labels = [keys[j].removeprefix(_HAS) for j in at]
        for j, label, private in zip(at, labels, private_levels(name, labels, rare), strict=True):
            if private:
                new[j] = _HAS + levels.tag(label)
                features[j] = replace(features[j], name=f"{name}[{new[j]}]")
        return features, tuple(new)

    def renamed(self, rows: Rows) -> Rows:
        """Gives this hashed schema's column names and levels to rows from the unhashed one."""
        return replace(rows, columns=(*self.columns, *rows.columns[len(self.columns) :]))

    @cached_property
    def sources(self) -> list[str]:
        """The user's columns that the features come from."""
        return list(dict.fromkeys(column.source for column in self.columns))

    @cached_property
    def lookups(self) -> dict[str, levels.Lookup]:
        return {
            c.name: levels.Lookup(c.levels, c.name in self.keep_case)
            for c in self.columns
            if c.kind == "category"
        }

    def readings(self, layout: Layout) -> dict[str, str]:
        """Describes in words how each column was read, including the targets."""
        readings: dict[str, str] = {}
        for name, kind in self.kinds.items():
            reader, is_target = layout.readers[name], name in layout.targets
            if isinstance(reader, Strings):
                readings[name] = "category" if is_target else kind
            else:
                readings[name] = kind if kind == "ignored" and not is_target else str(reader)
        return readings

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "lookups"}

    def with_levels(self, spellings: Mapping[str, pl.DataFrame]) -> "Schema":
        """Returns a copy with the new levels found in more training rows.

        `spellings` has a frame of `cell` and `count` for each category. New levels come last, so
        that encoders fitted without them treat them as unseen.
        """
        columns, rare = list(self.columns), dict(self.rare)
        for j, column in enumerate(columns):
            if (cells := spellings.get(column.name)) is None:
                continue
            cells = cells.filter(self.lookups[column.name](cells["cell"]) == UNSEEN)
            new = levels.ranked(cells.rows(), merge=column.name not in self.keep_case)
            if kept := [one for one, (_, count) in new.items() if count > 1][:_MOST_NEW_LEVELS]:
                columns[j] = replace(column, levels=(*column.levels, *kept))
                rare[column.name] = rare.get(column.name, 0) + len(kept)
        return replace(self, columns=tuple(columns), rare=rare)

    def rows(
        self, table: Table, lookups: Mapping[str, Any] | None = None
    ) -> tuple[Rows, list[Notice]]:
        """Converts a table to `Rows`, with notices that count the cells that could not be used.

        `lookups`, if given, replaces the schema's own mapping from category cells to codes.
        """
        table, notices = self.absence.check(table)
        parts, texts, unseen = {}, [np.empty(0, object)], Counter[str]()
        keys = {name: _spelt(own, table.parts[name]) for name, own in self.keys.items()}
        for column, cells in zip(self.columns, self._features(table, keys), strict=True):
            if column.kind == "category":
                codes = (lookups or self.lookups)[column.name](cells.cast(pl.String))
                unseen[column.source] += int(np.count_nonzero(codes == UNSEEN))
                cells = pl.Series(codes)
            elif column.kind == "text":
                strings = np.array(
                    [(c or "").strip()[: self.longest_text] for c in cells.to_list()], object
                )
                present, start = strings != "", sum(map(len, texts))
                texts.append(strings[present])
                cells = pl.Series(np.where(present, start + np.cumsum(present) - 1, np.nan))
            elif column.kind == "date":
                cells = dates.seconds(cells)
            parts[column.name] = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
        for name, own in keys.items():
            unseen[name] += table.layout.readers[name].unseen(table.parts[name], own)
        values, huge = pl.DataFrame(parts).to_numpy(order="c", writable=True), Counter[str]()
        for column, count in zip(self.columns, _blank_huge(values), strict=False):
            huge[column.source] += count
        notices += about_cells(
            "unseen", unseen, "held a level unseen in training, which the model cannot use."
        ) + about_cells(
            "non_finite",
            huge,
            "held infinity or a number beyond 1e38, taken as missing. Check them.",
        )
        return Rows(self.columns, values, np.concatenate(texts)), notices

    def _features(self, table: Table, keys: dict[str, tuple[str, ...]]) -> Iterator[pl.Series]:
        for name in self.sources:
            if name in keys:
                yield from table.layout.readers[name].features(table.parts[name], keys[name])
            else:
                yield table.frame.get_column(name)


def _spelt(keys: tuple[str, ...], values: pl.DataFrame) -> tuple[str, ...]:
    """Replaces each hashed label in the feature keys by the real label, if these rows have it."""
    if not any(levels.is_tag(key.removeprefix(_HAS)) for key in keys):
        return keys
    labels = values["labels"].explode().drop_nulls().unique()
    spelt = {_HAS + levels.tag(label): _HAS + label for label in labels}
    return tuple(spelt.get(key, key) for key in keys)


def _rare(key: str, cells: pl.Series, column: Column) -> int:
    """Counts a feature's rare levels.

    In a small table every level has few rows, so a short list of levels is judged against its
    commonest.
    """
    if not column.levels:
        return int(key.startswith(_HAS) and cells.sum() < FEWEST)
    spellings = dict(cells.cast(pl.String).alias("cell").value_counts().rows())
    counts = [spellings[level] for level in column.levels]
    least = FEWEST if len(counts) > SHORT_LIST else min(FEWEST, counts[0] / 10)
    return sum(count < least for count in counts)


def _candidates(table: Table, cells: pl.Series, taken: set[str]) -> Iterator[tuple[str, pl.Series]]:
    """Yields the key and the values of each feature that a column offers, under a name not in
    `taken`."""
    if cells.name not in table.parts:
        yield MAIN, cells
        return
    reader, values = table.layout.readers[cells.name], table.parts[cells.name]
    keys = reader.choose(values)
    for key, feature in zip(keys, reader.features(values, keys), strict=True):
        name = cells.name if key == MAIN else f"{cells.name}[{key}]"
        while key != MAIN and name in taken:
            name += "'"
        taken.add(name)
        if not (reader.kind == "category" and is_identifier(feature.alias(name), table)):
            yield key, feature.alias(name)


def _last_resort(table: Table, left_out: dict[str, list[str]]) -> dict[str, dict[str, Column]]:
    """Uses a column such as x = 1, 2, 3, ... as a number if no other column is usable, or raises an
    error."""
    for name in left_out["identifier"][:1]:
        if table.frame[name].dtype.is_numeric() and not named_as_identifier(name):
            return {name: {MAIN: Column(left_out["identifier"].pop(0), "number")}}
    causes = [f"{listed(names)} ({code})" for code, names in left_out.items() if names]
    raise InputError(
        f"There is no usable column to learn from. Left out: {'; '.join(causes)}. "
        "Add columns, or give one a kind."
        if causes
        else "There is no usable column to learn from: all are the target or left out."
    )


def _column(cells: pl.Series, kind: Kind | None, merge: bool) -> tuple[Column | None, list[Notice]]:
    """Infers a feature's kind and levels, with any notices. The `Column` is None for a constant
    feature."""
    name = cells.name
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        column = Column(name, "date" if cells.dtype.is_temporal() else "number")
        return None if is_constant(cells) else column, []
    cells = cells.cast(pl.String)
    if kind == "text" or (kind is None and is_text(cells)):
        return Column(name, "text") if cells.n_unique() > 1 else None, []
    found = levels.counted(cells, merge and kind is None)
    if len(found) == 1:
        varies = cells.alias("").is_in(*found.values()).sum() < len(cells)
    else:
        varies = len(found) > 1
    column = Column(name, "category", tuple(found))
    return column if varies else None, levels.merged_notice(name, found)


def _blank_huge(values: Array) -> list[int]:
    """Sets values beyond `MAX_MAGNITUDE` to NaN, in place. Returns their count by column, or [] if
    none."""
    flat = values.ravel()
    if max(np.fmax.reduce(flat, initial=0), -np.fmin.reduce(flat, initial=0)) <= LARGEST:
        return []
    huge = (values > LARGEST) | (values < -LARGEST)
    values[huge] = np.nan
    return list(map(int, huge.sum(axis=0)))
