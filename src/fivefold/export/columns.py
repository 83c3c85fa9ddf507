"""Adds the ONNX graph's inputs, and converts them to the matrix that `Schema.rows` would make."""

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.export.graph import ML, RUNTIME, Graph, Tensor, hstack, where
from fivefold.tables import Layout, Schema, zones
from fivefold.tables.cells import MAIN
from fivefold.tables.levels import Lookup, folded, is_hashed
from fivefold.tables.names import listed
from fivefold.tables.rows import LARGEST, UNSEEN, Column

_TRUTHS = ("true", "false", "yes", "no", "1", "0")


def _spellings(column: Column) -> list[str]:
    """Returns the likely spellings of a column's levels, since ONNX has no portable way to change
    case or trim spaces."""
    readable = [level for level in column.levels if not is_hashed(level)]
    words = {level.strip() for level in readable}.union(_TRUTHS)
    whole = {word.removesuffix(".0") for word in words}
    whole = {word for word in whole if word.removeprefix("-").isdecimal()}
    whole |= {word.lstrip("0") or "0" for word in whole}
    words |= whole | {f"{word}.0" for word in whole}
    words |= {case(w) for w in words for case in (str.lower, str.upper, str.title, str.capitalize)}
    spaced = {form.format(word) for word in words | {""} for form in ("{}", " {}", "{} ")}
    return sorted(spaced.union(readable))


def _category(column: Column, lookup: Lookup, cells: Tensor) -> Tensor:
    """Converts a column of strings to level codes. Each spelling's code comes from fivefold's own
    `lookup`, so the graph and fivefold agree on every listed spelling."""
    spellings = _spellings(column)
    codes = lookup(pl.Series(spellings))
    known = codes != UNSEEN
    found = cells.apply(
        "LabelEncoder",
        dtype=np.float32,
        domain=ML,
        keys_strings=[spelling for spelling, kept in zip(spellings, known, strict=True) if kept],
        values_floats=codes[known].tolist(),
        default_float=UNSEEN,
    )
    if lookup.has_hashes:
        found = where(found < 0, _by_hash(lookup, cells), found)
    return found.astype(float)


def _by_hash(lookup: Lookup, cells: Tensor) -> Tensor:
    """Returns each cell's level code by matching hashes. The cell is tried as written, then
    stripped of spaces, then also in lower case."""
    # ONNX's string operators fail if every string is empty, so a dummy string is appended.
    written = cells.apply("Reshape", [-1]).apply(
        "Concat", cells.graph.constant(["x"], object), axis=0
    )
    stripped = written.stripped()
    lower = stripped.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    found = None
    for key, spelt in ((folded, lower), (str.strip, stripped), (str, written)):
        if key in lookup.keys:
            table = lookup.table(key)
            codes = _digest(spelt).apply(
                "LabelEncoder",
                dtype=np.float32,
                domain=ML,
                keys_strings=[f"{int(one[:8], 16)} {int(one[8:], 16)}" for one in table],
                values_floats=list(map(float, table.values())),
                default_float=UNSEEN,
            )
            found = codes if found is None else where(codes < 0, found, codes)
    assert found is not None
    return found.apply("Slice", [0], [-1], [0]).with_axis(1)


def _digest(cells: Tensor) -> Tensor:
    """Returns the hash that fivefold gives each string as a level: two 32-bit halves in decimal,
    with a space between."""
    first, second = (
        cells.apply("MurmurHash3", dtype=np.uint32, domain=RUNTIME, seed=seed, positive=1).astype(
            object
        )
        for seed in (0, 1)
    )
    space = cells.graph.constant([" "], object)
    return first.apply("StringConcat", space).apply("StringConcat", second)


def _local_hour(seconds: Tensor, zone: str) -> Tensor:
    changes, offsets = zones.history(zone)
    local = seconds + offsets[0]
    if len(changes):
        local = local + ((seconds >= changes[None]).astype(float) * np.diff(offsets)).sum()
    return (local - np.floor(local / 86_400) * 86_400) / 3600


def _check_parts(schema: Schema, layout: Layout) -> None:
    """Raises `InputError` if a column's cells are split into several features, which the graph
    cannot compute from one input."""
    zoned = {name for name in schema.keys if getattr(layout.readers[name], "zone", None)}
    if several := [n for n, keys in schema.keys.items() if keys != (MAIN,) and n not in zoned]:
        raise InputError(
            f"The model takes several values from each cell of {listed(several)}, which an ONNX "
            "graph cannot. Give each value its own column, or give the column the kind category, "
            "and fit again; or serve the model with fivefold."
        )


def read_columns(graph: Graph, schema: Schema, layout: Layout, exposure: str | None) -> Tensor:
    """Adds an [n, 1] input for each column, and returns the float64 matrix, [n, features]."""
    _check_parts(schema, layout)
    parts, inputs = [], dict[str, Tensor]()
    for column in schema.columns:
        category, name = column.kind == "category", column.source
        if name not in inputs:
            inputs[name] = graph.input(name, object if category else float, ["n", 1])
        if category:
            parts.append(_category(column, schema.lookups[name], inputs[name]))
        elif column.name != name:
            parts.append(_local_hour(inputs[name], vars(layout.readers[name])["zone"]))
        else:
            parts.append(inputs[name])
    parts += [] if exposure is None else [graph.input(exposure, float, ["n", 1])]
    values = hstack(parts)
    return where(abs(values) <= LARGEST, values, np.nan)
