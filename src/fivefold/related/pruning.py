"""Removes useless features from a derivation, and the tables and columns that it never reads."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from fivefold.arrays import Array
from fivefold.related.database import Database
from fivefold.related.derivation import Derivation
from fivefold.related.features import Feature
from fivefold.related.links import split_table_and_column
from fivefold.related.paths import Field, TablePath, TableSpec
from fivefold.related.where_conditions import columns_in_condition
from fivefold.tables.column_names import match_columns, normalise_name


def without_redundant_features(
    derivation: Derivation, features: pl.DataFrame, rows: Array
) -> Derivation:
    """Returns the derivation without the features that, in these training rows, are constant or
    copy an earlier feature."""
    seen: dict[int, str] = {}
    for column in features[rows] if features.width else ():
        if column.n_unique() > 1:
            plain = column.round_sig_figs(9) if column.dtype.is_float() else column
            seen.setdefault(hash(plain.hash().to_numpy().tobytes()), column.name)
    kept = set(seen.values())

    def only_kept(every: Sequence[Feature]) -> tuple[Feature, ...]:
        return tuple(one for one in every if one.name in kept)

    groups = (replace(group, features=only_kept(group.features)) for group in derivation.groups)
    return replace(
        derivation, groups=tuple(g for g in groups if g.features), own=only_kept(derivation.own)
    )


def without_audited_columns(derivation: Derivation, audited: Collection[Any]) -> Derivation:
    """Returns the derivation without features of any column that has an audited column's name.

    A feature that is itself audited is kept, and the flat table ignores it.
    """
    names = [str(one) for one in audited]
    columns = {normalise_name(split_table_and_column(name, derivation.tables)[1]) for name in names}

    def stays(one: Feature) -> bool:
        shows = one.field is not None and normalise_name(one.field.column) in columns
        return not shows or bool(match_columns([one.name], names))

    groups = (replace(g, features=tuple(filter(stays, g.features))) for g in derivation.groups)
    return replace(derivation, groups=tuple(groups))


def with_only_needed_tables(derivation: Derivation, database: Database) -> Derivation:
    """Returns the derivation with only the tables and columns that it reads, so that predicting
    requires no others."""
    columns: dict[str, set[str]] = {}

    def need(table: str, field: Field) -> None:
        for join in field.joins:
            need(table, Field(join.column))
            need(table := join.table, Field(join.key))
        if table not in columns:
            spec = derivation.tables[table]
            columns[table] = {spec.clock.column} if spec.clock else set()
            for parent in spec.parents:
                need(table, Field(parent.key, (parent,)))
        columns[table].add(field.column)

    def follow(path: TablePath, fields: Sequence[Field]) -> None:
        names = columns_in_condition(
            path.where or "", list(derivation.tables[path.table].layout.readers)
        )
        names += [path.later.column] if path.later else []
        for field in [path.key, *fields, *map(Field, names)]:
            need(path.table, field)
        if path.through:
            follow(path.through, [Field(path.column)])

    for path, fields in derivation.required_path_and_fields_pairs:
        follow(path, fields)
    if (target := derivation.target) and target.column:
        need(target.path.table, Field(target.column))

    def narrowed(name: str, spec: TableSpec) -> TableSpec:
        readers = {n: reader for n, reader in spec.layout.readers.items() if n in columns[name]}
        return replace(
            spec, layout=replace(spec.layout, readers=readers), extent=database.time_range(name)
        )

    tables = {
        name: narrowed(name, spec) for name, spec in derivation.tables.items() if name in columns
    }
    return replace(derivation, tables=tables)
