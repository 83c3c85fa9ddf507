"""The graph's inputs, and from them the matrix that `Schema.rows` would make."""

import numpy as np
import polars as pl

from fivefold.errors import InputError
from fivefold.export.graph import ML, Graph, Tensor, hstack, where
from fivefold.tables import Layout, Schema, zones
from fivefold.tables.cells import MAIN
from fivefold.tables.levels import Lookup
from fivefold.tables.names import listed
from fivefold.tables.rows import LARGEST, UNSEEN, Column

_TRUTHS = ("true", "false", "yes", "no", "1", "0")


def _spellings(column: Column) -> list[str]:
    """The likely ways to write the levels. ONNX has no portable way to fold case or trim."""
    words = {level.strip() for level in column.levels}.union(_TRUTHS)
    whole = {word.removesuffix(".0") for word in words}
    whole = {word for word in whole if word.removeprefix("-").isdecimal()}
    whole |= {word.lstrip("0") or "0" for word in whole}
    words |= whole | {f"{word}.0" for word in whole}
    words |= {case(w) for w in words for case in (str.lower, str.upper, str.title, str.capitalize)}
    spaced = {form.format(word) for word in words | {""} for form in ("{}", " {}", "{} ")}
    return sorted(spaced.union(column.levels))


def _category(column: Column, lookup: Lookup, cells: Tensor) -> Tensor:
    """Our own lookup says what each spelling means, so the two cannot disagree on one."""
    spellings = _spellings(column)
    codes = lookup(pl.Series(spellings))
    known = codes != UNSEEN
    return cells.apply(
        "LabelEncoder",
        dtype=np.float32,
        domain=ML,
        keys_strings=[spelling for spelling, kept in zip(spellings, known, strict=True) if kept],
        values_floats=codes[known].tolist(),
        default_float=UNSEEN,
    ).astype(float)


def _local_hour(seconds: Tensor, zone: str) -> Tensor:
    changes, offsets = zones.history(zone)
    local = seconds + offsets[0]
    if len(changes):
        local = local + ((seconds >= changes[None]).astype(float) * np.diff(offsets)).sum()
    return (local - np.floor(local / 86_400) * 86_400) / 3600


def _check_parts(schema: Schema, layout: Layout) -> None:
    """One input must give all of a column's features."""
    zoned = {name for name in schema.keys if getattr(layout.readers[name], "zone", None)}
    if several := [n for n, keys in schema.keys.items() if keys != (MAIN,) and n not in zoned]:
        raise InputError(
            f"The model takes several values from each cell of {listed(several)}, which an ONNX "
            "graph cannot. Give each value its own column, or give the column the kind category, "
            "and fit again; or serve the model with fivefold."
        )


def read_columns(graph: Graph, schema: Schema, layout: Layout, exposure: str | None) -> Tensor:
    """Add an input of shape [n, 1] for each column, and return float64, [n, features]."""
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
