"""Turns the JSON body of a request into the JSON body of its response."""

import json
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

import numpy as np

from fivefold.errors import InputError, Notice
from fivefold.kernels.nodes import few_rows
from fivefold.model.model import Model
from fivefold.model.signature import inputs_of, main_inputs, tried
from fivefold.model.times import elapsed_for, times_for
from fivefold.runtime.pipeline import rows_of
from fivefold.serving.limits import Refusal, check_size
from fivefold.tables.inputs import Input
from fivefold.tables.names import listed, match
from fivefold.tables.rows import Rows

_SHAPE = 'Send {"rows": [{"column": value, ...}, ...]}.'
_ASKING_TIMES = {
    "times": {"type": "array", "items": {"type": "number", "minimum": 0}},
    "elapsed": {"type": "string"},
}
Cells: TypeAlias = list[dict[str, Any]]  # a dict of cells for each row


class Answerer(ABC):
    """Answers prediction requests for one model.

    Call an answerer from one thread at a time, because Python records warnings for the whole
    process.
    """

    title: str
    inputs: list[Input]
    options: dict[str, Any]  # for each key that a request may have besides "rows"

    @abstractmethod
    def warmed_up(self) -> dict[str, Any]:
        """Loads all that predicting needs, and returns an example answer with the usual types."""

    @abstractmethod
    def answered(self, rows: Cells, **options: Any) -> tuple[Iterable[Any], Cells]:
        """Returns two parallel sequences: the input row behind each answer, and the answers."""

    def __call__(self, body: bytes, log: Callable[[Any, Any], None] | None = None) -> str:
        """Returns the JSON response to a request's body. `log` is called with the rows, including
        any keys that the model ignores, and with their answers."""
        request = parse_request(body, self.options)
        with warnings.catch_warnings(record=True, action="always") as caught:
            asked, answers = self.answered(**request)
        if log:
            log(list(asked), answers)
        said = [str(one.message) for one in caught if one.category is UserWarning]
        return json.dumps({"rows": answers, "warnings": said}, default=str)


class ModelAnswerer(Answerer):
    def __init__(self, model: Model, related: Any = None, at: Any = None) -> None:
        self.model, self._related = model, model._related(related, at)
        self._related.open()
        derivation, target = self._related.derivation, model.summary["target"]
        self.title = f"Predict {', '.join(target) if isinstance(target, list) else target}"
        self.inputs = inputs_of(model) if derivation is None else main_inputs(model, derivation, at)
        self._inputs = {one.name: one for one in self.inputs}
        self.options = _ASKING_TIMES if model._pipeline.head.times else {}

    def warmed_up(self) -> dict[str, Any]:
        tried(self.model, lambda row: self._answers(row * (few_rows() + 1)), self.inputs)
        return tried(self.model, self._answers, self.inputs)[0]

    def answered(self, rows: Cells, **options: Any) -> tuple[Iterable[Any], Cells]:
        own, keys = self._needed(rows)
        others = ({k: v for k, v in row.items() if k not in keys} for row in rows)
        # These are generators, so the rows are put together only if they are logged.
        asked = (other | cells for other, cells in zip(others, own, strict=True))
        return asked, self._answers(own, self.model._importance, *self._when(rows, **options))

    def read(self, row: dict[str, Any]) -> tuple[Rows, list[Notice], list[str]]:
        """Returns one row as the model sees it, the warnings about its cells, and the names of its
        key columns that match nothing in the related tables."""
        pipeline, derivation = self.model._pipeline, self._related.derivation
        flat = self._related.flat(self._needed([row])[0])
        rows, odd = rows_of(table := pipeline.table(flat), pipeline.schema, pipeline.exposure)
        groups = derivation.groups if derivation else ()
        found = {g.path.root for g in groups if any(flat.frame[0, f.name] for f in g.features)}
        return rows, table.notices + odd, list({group.path.root for group in groups} - found)

    def _when(self, rows: Cells, times: Any = None, elapsed: Any = None) -> tuple[Any, Any]:
        """Parses a request's `times`, and each row's elapsed time from the key that `elapsed`
        names."""
        times = None if times is None else times_for(times, self.model._pipeline)
        check_size("cells", len(rows) * len(times or ()))
        if elapsed is None:
            return times, None
        if not all(
            isinstance(elapsed, str) and is_cell(row.get(elapsed, {}), False) for row in rows
        ):
            raise InputError('"elapsed" must name a key of every row, which holds one value.')
        layout, column = self.model._pipeline.layout, {elapsed: [row[elapsed] for row in rows]}
        return times, elapsed_for(layout.load(column, [elapsed]), elapsed, layout)

    def _answers(self, rows: Cells, importance: Any = None, *when: Any) -> Cells:
        """Returns, for each row, the columns that `fivefold predict` would write."""
        pipeline = self.model._pipeline
        read = pipeline.read(self._related.flat(rows), importance)
        columns = self.model._answers(read, pipeline.predict(read), None, None, *when)
        each = zip(*columns.values(), strict=True)
        return [dict(zip(columns, map(_plain, row), strict=True)) for row in each]

    def _needed(self, rows: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], set[str]]:
        """Checks and returns the cells that the model uses, with the request's keys for them."""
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
                if not is_cell(row[key], self._inputs[name].has_parts):
                    raise InputError(
                        f"In row {number}, {name!r} holds a list or an object. "
                        "Give a number, a string, true, false or null."
                    )
        return [{name: row[key] for name, key in found.items()} for row in rows], {*found.values()}


def parse_request(body: bytes, options: Collection[str]) -> dict[str, Any]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON ({error}). {_SHAPE}") from None
    check_rows("rows", request.get("rows") if isinstance(request, dict) else None)
    if others := [key for key in request if key not in ("rows", *options)]:
        allowed = ", ".join(f'"{name}"' for name in ("rows", *options))
        raise InputError(f"The body takes only {allowed}, not {listed(others)}.")
    return request


def check_rows(name: str, rows: Any) -> None:
    # The model would take a string for the path of a file to read, so nothing but a list will do.
    if not isinstance(rows, list):
        raise InputError(f'The body has no list named "{name}". {_SHAPE}')
    check_size("rows", len(rows))
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f"Row {number} is not an object. {_SHAPE}")


def is_cell(value: Any, has_parts: bool) -> bool:
    if isinstance(value, list):
        return has_parts and all(is_cell(part, False) for part in value)
    return not isinstance(value, dict)


def _plain(value: Any) -> Any:
    """Converts a value for JSON, which has no NumPy types, NaN or infinity."""
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
