"""From the bytes of a request to those of its answer."""

import json
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from fivefold.errors import InputError
from fivefold.model.model import Model
from fivefold.model.signature import inputs_of, main_inputs
from fivefold.tables.names import listed, match

# Requests take turns, so these bound how long one can keep the others waiting.
LIMITS = {"bytes": 2**24, "rows": 100_000, "cells": 2_000_000}
_SHAPE = 'Send {"rows": [{"column": value, ...}, ...]}.'


class Refusal(InputError):
    """Bad input that has a status of its own. Any other is 422."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def check_size(what: str, count: int) -> None:
    if count > LIMITS[what]:
        cause = f"The request is over the limit of {LIMITS[what]:,} {what}. Send it in parts."
        raise Refusal(413, cause)


class Answerer:
    """Call it from one thread at a time: Python's record of warnings is the whole process's."""

    def __init__(self, model: Model, related: Any = None, at: Any = None) -> None:
        self._model, self._related = model, model._related(related, at)
        self._related.open()
        derivation = self._related.derivation
        self.inputs = inputs_of(model) if derivation is None else main_inputs(model, derivation, at)
        self._inputs = {one.name: one for one in self.inputs}

    def __call__(self, body: bytes, log: Callable[[Any, Any], None] | None = None) -> str:
        """`log` is given the rows, with any keys that the model passes over, and their answers."""
        given = _rows_in(body)
        rows, keys = self._needed(given)
        with warnings.catch_warnings(record=True, action="always") as caught:
            answers = self.answers(rows, self._model._importance)
        if log:
            others = ({k: v for k, v in row.items() if k not in keys} for row in given)
            log([other | own for other, own in zip(others, rows, strict=True)], answers)
        said = [str(one.message) for one in caught if one.category is UserWarning]
        return json.dumps({"rows": answers, "warnings": said}, default=str)

    def answers(self, rows: list[dict[str, Any]], importance: Any = None) -> list[dict[str, Any]]:
        """For each row, the columns that the `predict` command writes."""
        pipeline = self._model._pipeline
        read = pipeline.read(self._related.flat(rows), importance)
        columns = self._model._answers(read, pipeline.predict(read), threshold=None, level=None)
        each = zip(*columns.values(), strict=True)
        return [dict(zip(columns, map(_plain, row), strict=True)) for row in each]

    def _needed(self, rows: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], set[str]]:
        """The model's own cells, checked, and their keys. No others reach the model."""
        keys = dict.fromkeys(key for row in rows for key in row)
        check_size("cells", len(rows) * len(keys))
        found = match(self._inputs, keys)
        for number, row in enumerate(rows, start=1):
            if absent := [name for name in self._inputs if found.get(name) not in row]:
                raise InputError(
                    f"Row {number} has no {listed(absent)}, which the model needs. "
                    "For a missing value, give null."
                )
            for name, key in found.items():
                if not _is_cell(row[key], self._inputs[name].has_parts):
                    raise InputError(
                        f"In row {number}, {name!r} holds a list or an object. "
                        "Give a number, a string, true, false or null."
                    )
        return [{name: row[key] for name, key in found.items()} for row in rows], {*found.values()}


def _rows_in(body: bytes) -> list[dict[str, Any]]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON ({error}). {_SHAPE}") from None
    # The model would take a string for the path of a file to read, so nothing but a list will do.
    if not (isinstance(request, dict) and isinstance(rows := request.get("rows"), list)):
        raise InputError(f'The body has no list named "rows". {_SHAPE}')
    if others := [key for key in request if key != "rows"]:
        raise InputError(f'The body takes only "rows", not {listed(others)}.')
    check_size("rows", len(rows))
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f"Row {number} is not an object. {_SHAPE}")
    return rows


def _is_cell(value: Any, has_parts: bool) -> bool:
    if isinstance(value, list):
        return has_parts and all(_is_cell(part, False) for part in value)
    return not isinstance(value, dict)


def _plain(value: Any) -> Any:
    """JSON has no NumPy types, and no infinity."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
