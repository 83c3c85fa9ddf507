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
from fivefold.tables.cells import MAIN_VALUE_KEY
from fivefold.tables.cells.label_sets import LABEL_KEY_PREFIX
from fivefold.tables.cells.strings import StringReader
from fivefold.tables.column_names import (
    affected_cells_notice,
    column_notice,
    is_named_like_id,
    quoted_list,
)
from fivefold.tables.kind_detection import (
    is_constant,
    is_identifier,
    is_text,
    leaking_row_number_columns,
)
from fivefold.tables.missingness import TrainingMissingness
from fivefold.tables.privacy import (
    MAX_CHOICE_LIST_LEVELS,
    MIN_ANONYMOUS_COUNT,
    levels_identify_people,
    private_level_mask,
)
from fivefold.tables.rows import MAX_MAGNITUDE, UNSEEN_LEVEL, Column, Kind, Rows
from fivefold.tables.table import Layout, Table

_LEFT_OUT_MESSAGES = {
    "identifier": "Left out as IDs or row numbers: {}. To use one, give it a kind.",
    "constant": "Left out as the same in every training row: {}. Drop them to silence this.",
}
_MAX_NEW_LEVELS = 1_000_000  # how many levels a category may gain from rows outside the sample


@dataclass(frozen=True)
class Schema:
    """The features that a model uses, and how a parsed table is turned into their `Rows`."""

    kinds: dict[str, Kind]  # for every column of the table
    columns: tuple[Column, ...]  # the features: one or more from each column that is used
    keep_case: tuple[str, ...]  # categories in which AA and aa differ
    keys: dict[str, tuple[str, ...]]  # for each column of multi-valued cells: its features' keys
    absence: TrainingMissingness
    longest_text: int | None = None  # texts are cut to this many characters, if it is set
    # By feature: how many of its last levels are rare. A rare label of a set has the entry 1.
    rare: dict[str, int] = field(default_factory=dict)

    @classmethod
    def learn(cls, table: Table, exclude: Collection[str]) -> tuple["Schema", list[Notice]]:
        given, notices = table.layout.kinds, []
        used: dict[str, dict[str, Column]] = {}  # by source and key
        left_out: dict[str, list[str]] = {code: [] for code in _LEFT_OUT_MESSAGES}
        taken, rare = set(table.frame.columns), dict[str, int]()
        numbering = leaking_row_number_columns(table)
        for cells in table.frame:
            name = cells.name
            if name in exclude or given.get(name) == "ignored":
                continue
            if name not in given and (name in numbering or is_identifier(cells, table)):
                left_out["identifier"].append(name)
                continue
            for key, feature in _candidate_features(table, cells, taken):
                column, found = _infer_column(feature, given.get(name), table.name is not None)
                notices += [replace(notice, columns=(name,)) for notice in found]
                if column is not None:
                    used.setdefault(name, {})[key] = replace(column, source=name)
                    rare |= (
                        {column.name: rare_count}
                        if (rare_count := _count_rare_levels(key, feature, column))
                        else {}
                    )
            if name not in used:
                left_out["constant"].append(name)
        used = used or _fall_back_to_id_column(table, left_out)
        for code, names in left_out.items():
            notices += column_notice(code, names, _LEFT_OUT_MESSAGES[code])

        kinds: dict[str, Kind] = dict.fromkeys(table.frame.columns, "ignored")
        for name, features in used.items():
            several = (
                table.layout.readers[name].kind if name in table.cell_parts_by_column else None
            )
            kinds[name] = several or next(iter(features.values())).kind
        columns = tuple(column for features in used.values() for column in features.values())
        keep_case = tuple(name for name in used if given.get(name) == "category")
        keys = {name: tuple(used[name]) for name in used if name in table.cell_parts_by_column}
        absence = TrainingMissingness.learn(table, columns)
        return cls(kinds, columns, keep_case, keys, absence, rare=rare), notices

    def with_private_levels_hashed(self) -> "Schema":
        """Returns a copy that hashes the levels and labels that may identify a person.

        The copy gives the same feature values as the original.
        """
        features: dict[str, list[Column]] = {name: [] for name in self.source_columns}
        for column in self.columns:
            features[column.source].append(column)
        columns, keys = [], dict(self.keys)
        for name, group in features.items():
            # If a part of a cell identifies a person, so does the whole cell.
            part_is_private = any(
                levels_identify_people(name, part.levels) for part in group[1:] if part.levels
            )
            group = [self._hash_column_levels(c, part_is_private and c.name == name) for c in group]
            if name in keys:
                group, keys[name] = self._hash_set_labels(group, keys[name])
            columns += group
        rare = {c.name: self.rare[c.name] for c in columns if c.name in self.rare}
        return replace(self, columns=tuple(columns), keys=keys, rare=rare)

    def _hash_column_levels(self, column: Column, hash_all: bool) -> Column:
        if not (column_levels := column.levels):
            return column
        rare = range(len(column_levels) - self.rare.get(column.name, 0), len(column_levels))
        pairs = zip(
            column_levels, private_level_mask(column.source, column_levels, rare), strict=True
        )
        new = (
            levels.hash_level(level) if private or hash_all else level for level, private in pairs
        )
        return replace(column, levels=tuple(new))

    def _hash_set_labels(
        self, features: list[Column], keys: tuple[str, ...]
    ) -> tuple[list[Column], tuple[str, ...]]:
        name, features, new = features[0].source, list(features), list(keys)
        at = [j for j, key in enumerate(keys) if key.startswith(LABEL_KEY_PREFIX)]
        rare = {k for k, j in enumerate(at) if self.rare.get(features[j].name)}
        labels = [keys[j].removeprefix(LABEL_KEY_PREFIX) for j in at]
        for j, label, private in zip(
            at, labels, private_level_mask(name, labels, rare), strict=True
        ):
            if private:
                new[j] = LABEL_KEY_PREFIX + levels.hash_name(label)
                features[j] = replace(features[j], name=f"{name}[{new[j]}]")
        return features, tuple(new)

    def apply_hashed_names_to_rows(self, rows: Rows) -> Rows:
        """Gives this hashed schema's column names and levels to rows from the unhashed one."""
        return replace(rows, columns=(*self.columns, *rows.columns[len(self.columns) :]))

    @cached_property
    def source_columns(self) -> list[str]:
        """The user's columns that the features come from."""
        return list(dict.fromkeys(column.source for column in self.columns))

    @cached_property
    def level_lookups(self) -> dict[str, levels.LevelLookup]:
        return {
            c.name: levels.LevelLookup(c.levels, c.name in self.keep_case)
            for c in self.columns
            if c.kind == "category"
        }

    def describe_columns(self, layout: Layout) -> dict[str, str]:
        """Describes in words how each column was read, including the targets."""
        readings: dict[str, str] = {}
        for name, kind in self.kinds.items():
            reader, is_target = layout.readers[name], name in layout.targets
            if isinstance(reader, StringReader):
                readings[name] = "category" if is_target else kind
            else:
                readings[name] = kind if kind == "ignored" and not is_target else str(reader)
        return readings

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "level_lookups"}

    def with_new_levels(self, spellings: Mapping[str, pl.DataFrame]) -> "Schema":
        """Returns a copy with the new levels found in more training rows.

        `spellings` has a frame of `cell` and `count` for each category. New levels come last, so
        that encoders fitted without them treat them as unseen.
        """
        columns, rare = list(self.columns), dict(self.rare)
        for j, column in enumerate(columns):
            if (cells := spellings.get(column.name)) is None:
                continue
            cells = cells.filter(self.level_lookups[column.name](cells["cell"]) == UNSEEN_LEVEL)
            new = levels.spellings_and_count_by_level(
                cells.rows(), merge=column.name not in self.keep_case
            )
            if kept := [one for one, (_, count) in new.items() if count > 1][:_MAX_NEW_LEVELS]:
                columns[j] = replace(column, levels=(*column.levels, *kept))
                rare[column.name] = rare.get(column.name, 0) + len(kept)
        return replace(self, columns=tuple(columns), rare=rare)

    def to_rows(
        self, table: Table, lookups: Mapping[str, Any] | None = None
    ) -> tuple[Rows, list[Notice]]:
        """Converts a table to `Rows`, with notices that count the cells that could not be used.

        `lookups`, if given, replaces the schema's own mapping from category cells to codes.
        """
        table, notices = self.absence.restore_levels_and_warn(table)
        parts, texts, unseen = {}, [np.empty(0, object)], Counter[str]()
        keys = {
            name: _unhash_label_keys(column_keys, table.cell_parts_by_column[name])
            for name, column_keys in self.keys.items()
        }
        for column, cells in zip(self.columns, self._feature_series(table, keys), strict=True):
            if column.kind == "category":
                codes = (lookups or self.level_lookups)[column.name](cells.cast(pl.String))
                unseen[column.source] += int(np.count_nonzero(codes == UNSEEN_LEVEL))
                cells = pl.Series(codes)
            elif column.kind == "text":
                strings = np.array(
                    [(c or "").strip()[: self.longest_text] for c in cells.to_list()], object
                )
                present, start = strings != "", sum(map(len, texts))
                texts.append(strings[present])
                cells = pl.Series(np.where(present, start + np.cumsum(present) - 1, np.nan))
            elif column.kind == "date":
                cells = dates.to_epoch_seconds(cells)
            parts[column.name] = cells if cells.dtype == pl.Float64 else cells.cast(pl.Float64)
        for name, column_keys in keys.items():
            unseen[name] += table.layout.readers[name].count_unseen_labels(
                table.cell_parts_by_column[name], column_keys
            )
        values, huge = pl.DataFrame(parts).to_numpy(order="c", writable=True), Counter[str]()
        for column, count in zip(self.columns, _set_huge_values_to_nan(values), strict=False):
            huge[column.source] += count
        notices += affected_cells_notice(
            "unseen", unseen, "held a level unseen in training, which the model cannot use."
        ) + affected_cells_notice(
            "non_finite",
            huge,
            "held infinity or a number beyond 1e38, taken as missing. Check them.",
        )
        return Rows(self.columns, values, np.concatenate(texts)), notices

    def _feature_series(
        self, table: Table, keys: dict[str, tuple[str, ...]]
    ) -> Iterator[pl.Series]:
        for name in self.source_columns:
            if name in keys:
                yield from table.layout.readers[name].features(
                    table.cell_parts_by_column[name], keys[name]
                )
            else:
                yield table.frame.get_column(name)


def _unhash_label_keys(keys: tuple[str, ...], values: pl.DataFrame) -> tuple[str, ...]:
    """Replaces each hashed label in the feature keys by the real label, if these rows have it."""
    if not any(levels.is_hashed_name(key.removeprefix(LABEL_KEY_PREFIX)) for key in keys):
        return keys
    labels = values["labels"].explode().drop_nulls().unique()
    unhashed = {
        LABEL_KEY_PREFIX + levels.hash_name(label): LABEL_KEY_PREFIX + label for label in labels
    }
    return tuple(unhashed.get(key, key) for key in keys)


def _count_rare_levels(key: str, cells: pl.Series, column: Column) -> int:
    """Counts a feature's rare levels. The feature for one label of a set gives 1 if that label is
    rare.

    In a small table every level has few rows, so a short list of levels is judged against its
    commonest.
    """
    if not column.levels:
        return int(key.startswith(LABEL_KEY_PREFIX) and cells.sum() < MIN_ANONYMOUS_COUNT)
    spellings = dict(cells.cast(pl.String).alias("cell").value_counts().rows())
    counts = [spellings[level] for level in column.levels]
    min_count = (
        MIN_ANONYMOUS_COUNT
        if len(counts) > MAX_CHOICE_LIST_LEVELS
        else min(MIN_ANONYMOUS_COUNT, counts[0] / 10)
    )
    return sum(count < min_count for count in counts)


def _candidate_features(
    table: Table, cells: pl.Series, taken: set[str]
) -> Iterator[tuple[str, pl.Series]]:
    """Yields the key and the values of each feature that a column offers, under a name not in
    `taken`."""
    if cells.name not in table.cell_parts_by_column:
        yield MAIN_VALUE_KEY, cells
        return
    reader, values = table.layout.readers[cells.name], table.cell_parts_by_column[cells.name]
    keys = reader.choose_feature_keys(values)
    for key, feature in zip(keys, reader.features(values, keys), strict=True):
        name = cells.name if key == MAIN_VALUE_KEY else f"{cells.name}[{key}]"
        while key != MAIN_VALUE_KEY and name in taken:
            name += "'"
        taken.add(name)
        if not (reader.kind == "category" and is_identifier(feature.alias(name), table)):
            yield key, feature.alias(name)


def _fall_back_to_id_column(
    table: Table, left_out: dict[str, list[str]]
) -> dict[str, dict[str, Column]]:
    """Uses a column such as x = 1, 2, 3, ... as a number if no other column is usable, or raises an
    error."""
    for name in left_out["identifier"][:1]:
        if table.frame[name].dtype.is_numeric() and not is_named_like_id(name):
            return {name: {MAIN_VALUE_KEY: Column(left_out["identifier"].pop(0), "number")}}
    causes = [f"{quoted_list(names)} ({code})" for code, names in left_out.items() if names]
    raise InputError(
        f"There is no usable column to learn from. Left out: {'; '.join(causes)}. "
        "Add columns, or give one a kind."
        if causes
        else "There is no usable column to learn from: all are the target or left out."
    )


def _infer_column(
    cells: pl.Series, kind: Kind | None, merge: bool
) -> tuple[Column | None, list[Notice]]:
    """Infers a feature's kind and levels, with any notices. The `Column` is None for a constant
    feature."""
    name = cells.name
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        column = Column(name, "date" if cells.dtype.is_temporal() else "number")
        return None if is_constant(cells) else column, []
    cells = cells.cast(pl.String)
    if kind == "text" or (kind is None and is_text(cells)):
        return Column(name, "text") if cells.n_unique() > 1 else None, []
    found = levels.spellings_by_level(cells, merge and kind is None)
    if len(found) == 1:
        varies = cells.alias("").is_in(*found.values()).sum() < len(cells)
    else:
        varies = len(found) > 1
    column = Column(name, "category", tuple(found))
    return column if varies else None, levels.merged_spellings_notice(name, found)


def _set_huge_values_to_nan(values: Array) -> list[int]:
    """Sets values beyond `MAX_MAGNITUDE` to NaN, in place. Returns their count by column, or [] if
    none."""
    flat = values.ravel()
    if max(np.fmax.reduce(flat, initial=0), -np.fmin.reduce(flat, initial=0)) <= MAX_MAGNITUDE:
        return []
    huge = (values > MAX_MAGNITUDE) | (values < -MAX_MAGNITUDE)
    values[huge] = np.nan
    return list(map(int, huge.sum(axis=0)))
