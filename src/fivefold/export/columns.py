"""The graph's inputs, and from them the matrix that `Schema.rows` would make."""

import numpy as np
import polars as pl

from fivefold.export.graph import ML, Graph, Tensor, hstack, where
from fivefold.tables import Schema
from fivefold.tables.levels import Lookup
from fivefold.tables.rows import LARGEST, UNSEEN, Column

_TRUTHS = ("true", "false", "1", "0")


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


def _category(column: Column, keep_case: bool, cells: Tensor) -> Tensor:
    """Our own lookup says what each spelling means, so the two cannot disagree on one."""
    spellings = _spellings(column)
    codes = Lookup(column.levels, keep_case)(pl.Series(spellings))
    known = codes != UNSEEN
    return cells.apply(
        "LabelEncoder",
        dtype=np.float32,
        domain=ML,
        keys_strings=[spelling for spelling, kept in zip(spellings, known, strict=True) if kept],
        values_floats=codes[known].tolist(),
        default_float=UNSEEN,
    ).astype(float)


def read_columns(graph: Graph, schema: Schema) -> Tensor:
    """Add an input of shape [n, 1] for each column, and return them as float64, [n, columns]."""
    parts = []
    for column in schema.columns:
        category = column.kind == "category"
        cells = graph.input(column.name, object if category else float, ["n", 1])
        parts.append(
            _category(column, column.name in schema.keep_case, cells) if category else cells
        )
    values = hstack(parts)
    return where(abs(values) <= LARGEST, values, np.nan)
