"""Adds the ONNX graph's inputs, and converts them to the matrix that `Schema.to_rows` makes."""

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.export.graph import ONNX_ML_DOMAIN, ONNX_RUNTIME_DOMAIN, Graph, Tensor, hstack, where
from fivefold.tables import Layout, Schema, time_zones
from fivefold.tables.cells import MAIN_VALUE_KEY
from fivefold.tables.column_names import quoted_list
from fivefold.tables.levels import LevelLookup, fold_case_and_spaces, is_hashed
from fivefold.tables.rows import MAX_MAGNITUDE, UNSEEN_LEVEL, Column

_BOOLEAN_SPELLINGS = ("true", "false", "yes", "no", "1", "0")


def _level_spellings(column: Column) -> list[str]:
    """Returns the likely spellings of a column's levels, since ONNX has no portable way to change
    case or trim spaces."""
    readable = [level for level in column.levels if not is_hashed(level)]
    words = {level.strip() for level in readable}.union(_BOOLEAN_SPELLINGS)
    whole = {word.removesuffix(".0") for word in words}
    whole = {word for word in whole if word.removeprefix("-").isdecimal()}
    whole |= {word.lstrip("0") or "0" for word in whole}
    words |= whole | {f"{word}.0" for word in whole}
    words |= {case(w) for w in words for case in (str.lower, str.upper, str.title, str.capitalize)}
    spaced = {form.format(word) for word in words | {""} for form in ("{}", " {}", "{} ")}
    return sorted(spaced.union(readable))


def _level_codes(column: Column, lookup: LevelLookup, cells: Tensor) -> Tensor:
    """Converts a column of strings to level codes. Each spelling's code comes from fivefold's own
    `lookup`, so the graph and fivefold agree on every listed spelling."""
    spellings = _level_spellings(column)
    codes = lookup(pl.Series(spellings))
    known = codes != UNSEEN_LEVEL
    level_codes = cells.apply(
        "LabelEncoder",
        dtype=np.float32,
        domain=ONNX_ML_DOMAIN,
        keys_strings=[spelling for spelling, kept in zip(spellings, known, strict=True) if kept],
        values_floats=codes[known].tolist(),
        default_float=UNSEEN_LEVEL,
    )
    if lookup.has_hashes:
        level_codes = where(level_codes < 0, _level_codes_by_hash(lookup, cells), level_codes)
    return level_codes.astype(float)


def _level_codes_by_hash(lookup: LevelLookup, cells: Tensor) -> Tensor:
    """Returns each cell's level code by matching hashes. The cell is tried as written, then
    stripped of spaces, then also in lower case."""
    # ONNX's string operators fail if every string is empty, so a dummy string is appended.
    written = cells.apply("Reshape", [-1]).apply(
        "Concat", cells.graph.add_constant(["x"], object), axis=0
    )
    stripped = written.strip_spaces()
    lower = stripped.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    matched = None
    for key, spelt in ((fold_case_and_spaces, lower), (str.strip, stripped), (str, written)):
        if key in lookup.normalisers:
            table = lookup.positions_by_spelling(key)
            codes = _hash_strings(spelt).apply(
                "LabelEncoder",
                dtype=np.float32,
                domain=ONNX_ML_DOMAIN,
                keys_strings=[f"{int(one[:8], 16)} {int(one[8:], 16)}" for one in table],
                values_floats=list(map(float, table.values())),
                default_float=UNSEEN_LEVEL,
            )
            matched = codes if matched is None else where(codes < 0, matched, codes)
    assert matched is not None
    return matched.apply("Slice", [0], [-1], [0]).expand_dims(1)


def _hash_strings(cells: Tensor) -> Tensor:
    """Returns the hash that fivefold gives each string as a level: two 32-bit halves in decimal,
    with a space between."""
    first, second = (
        cells.apply(
            "MurmurHash3", dtype=np.uint32, domain=ONNX_RUNTIME_DOMAIN, seed=seed, positive=1
        ).astype(object)
        for seed in (0, 1)
    )
    space = cells.graph.add_constant([" "], object)
    return first.apply("StringConcat", space).apply("StringConcat", second)


def _local_hour(seconds: Tensor, zone: str) -> Tensor:
    changes, offsets = time_zones.transition_times_and_offsets(zone)
    local = seconds + offsets[0]
    if len(changes):
        local = local + ((seconds >= changes[None]).astype(float) * np.diff(offsets)).sum()
    return (local - np.floor(local / 86_400) * 86_400) / 3600


def _refuse_multi_value_columns(schema: Schema, layout: Layout) -> None:
    """Raises `InputError` if a column's cells are split into several features, which the graph
    cannot compute from one input."""
    zoned = {name for name in schema.keys if getattr(layout.readers[name], "zone", None)}
    if several := [
        n for n, keys in schema.keys.items() if keys != (MAIN_VALUE_KEY,) and n not in zoned
    ]:
        raise InputError(
            f"The model takes several values from each cell of {quoted_list(several)}, which an "
            "ONNX graph cannot. Give each value its own column, or give the column the kind "
            "category, and fit again; or serve the model with fivefold."
        )


def add_input_columns(graph: Graph, schema: Schema, layout: Layout, exposure: str | None) -> Tensor:
    """Adds an [n, 1] input for each column, and returns the float64 matrix, [n, features]."""
    _refuse_multi_value_columns(schema, layout)
    parts, inputs = [], dict[str, Tensor]()
    for column in schema.columns:
        category, name = column.kind == "category", column.source
        if name not in inputs:
            inputs[name] = graph.add_input(name, object if category else float, ["n", 1])
        if category:
            parts.append(_level_codes(column, schema.level_lookups[name], inputs[name]))
        elif column.name != name:
            parts.append(_local_hour(inputs[name], vars(layout.readers[name])["zone"]))
        else:
            parts.append(inputs[name])
    parts += [] if exposure is None else [graph.add_input(exposure, float, ["n", 1])]
    values = hstack(parts)
    return where(abs(values) <= MAX_MAGNITUDE, values, np.nan)
