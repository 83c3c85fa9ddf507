"""Turns the JSON body of a request into the JSON body of its response."""

import json
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias

from fivefold.errors import InputError, Notice
from fivefold.kernels.linked_forest import max_rows_for_tree_walk
from fivefold.model.model import Model
from fivefold.model.signature import call_on_all_missing_row, input_columns, main_table_inputs
from fivefold.model.survival_times import parse_elapsed, parse_times
from fivefold.runtime.pipeline import table_to_rows
from fivefold.serving.limits import HTTPInputError, check_request_size
from fivefold.summary import to_json_types
from fivefold.tables.column_names import match_columns, quoted_list
from fivefold.tables.inputs import InputColumn
from fivefold.tables.rows import Rows

_REQUEST_FORMAT_HINT = 'Send {"rows": [{"column": value, ...}, ...]}.'
_SURVIVAL_OPTION_SCHEMAS = {
    "times": {"type": "array", "items": {"type": "number", "minimum": 0}},
    "elapsed": {"type": "string"},
}
RowDicts: TypeAlias = list[dict[str, Any]]  # a dict of cells for each row


class Answerer(ABC):
    """Answers prediction requests for one model.

    Call an answerer from one thread at a time, because Python records warnings for the whole
    process.
    """

    title: str
    input_columns: list[InputColumn]
    option_schemas: dict[str, Any]  # for each key that a request may have besides "rows"

    @abstractmethod
    def warm_up(self) -> dict[str, Any]:
        """Loads all that predicting needs, and returns an example answer with the usual types."""

    @abstractmethod
    def answer_rows(self, rows: RowDicts, **options: Any) -> tuple[Iterable[Any], RowDicts]:
        """Returns two parallel sequences: the input row behind each answer, and the answers."""

    def __call__(self, body: bytes, log: Callable[[Any, Any], None] | None = None) -> str:
        """Returns the JSON response to a request's body. `log` is called with the rows, including
        any keys that the model ignores, and with their answers."""
        request = parse_request(body, self.option_schemas)
        with warnings.catch_warnings(record=True, action="always") as caught:
            asked, answers = self.answer_rows(**request)
        if log:
            log(list(asked), answers)
        messages = [str(one.message) for one in caught if one.category is UserWarning]
        return json.dumps({"rows": answers, "warnings": messages}, default=str)


class ModelAnswerer(Answerer):
    def __init__(self, model: Model, related: Any = None, at: Any = None) -> None:
        self.model, self._related_input = model, model._related_input(related, at)
        self._related_input.load_tables()
        derivation, target = self._related_input.derivation, model.summary["target"]
        self.title = f"Predict {', '.join(target) if isinstance(target, list) else target}"
        self.input_columns = (
            input_columns(model) if derivation is None else main_table_inputs(model, derivation, at)
        )
        self._input_columns_by_name = {one.name: one for one in self.input_columns}
        self.option_schemas = _SURVIVAL_OPTION_SCHEMAS if model._pipeline.head.times else {}

    def warm_up(self) -> dict[str, Any]:
        call_on_all_missing_row(
            self.model,
            lambda row: self._prediction_dicts_for_rows(row * (max_rows_for_tree_walk() + 1)),
            self.input_columns,
        )
        return call_on_all_missing_row(
            self.model, self._prediction_dicts_for_rows, self.input_columns
        )[0]

    def answer_rows(self, rows: RowDicts, **options: Any) -> tuple[Iterable[Any], RowDicts]:
        model_cells, keys = self._extract_model_cells(rows)
        others = ({k: v for k, v in row.items() if k not in keys} for row in rows)
        # These are generators, so the rows are put together only if they are logged.
        asked = (other | cells for other, cells in zip(others, model_cells, strict=True))
        return asked, self._prediction_dicts_for_rows(
            model_cells,
            self.model._column_importance,
            *self._parse_times_and_elapsed(rows, **options),
        )

    def parse_row_and_list_problems(
        self, row: dict[str, Any]
    ) -> tuple[Rows, list[Notice], list[str]]:
        """Returns one row as the model sees it, the warnings about its cells, and the names of its
        key columns that match nothing in the related tables."""
        pipeline, derivation = self.model._pipeline, self._related_input.derivation
        flat = self._related_input.with_features(self._extract_model_cells([row])[0])
        rows, notices = table_to_rows(
            table := pipeline.read_table(flat), pipeline.schema, pipeline.exposure
        )
        groups = derivation.groups if derivation else ()
        matched = {
            g.path.main_column for g in groups if any(flat.frame[0, f.name] for f in g.features)
        }
        return (
            rows,
            table.notices + notices,
            list({group.path.main_column for group in groups} - matched),
        )

    def _parse_times_and_elapsed(
        self, rows: RowDicts, times: Any = None, elapsed: Any = None
    ) -> tuple[Any, Any]:
        """Parses a request's `times`, and each row's elapsed time from the key that `elapsed`
        names."""
        times = None if times is None else parse_times(times, self.model._pipeline)
        check_request_size("cells", len(rows) * len(times or ()))
        if elapsed is None:
            return times, None
        if not all(
            isinstance(elapsed, str) and is_valid_cell(row.get(elapsed, {}), False) for row in rows
        ):
            raise InputError('"elapsed" must name a key of every row, which holds one value.')
        layout, column = self.model._pipeline.layout, {elapsed: [row[elapsed] for row in rows]}
        return times, parse_elapsed(layout.load_raw(column, [elapsed]), elapsed, layout)

    def _prediction_dicts_for_rows(
        self, rows: RowDicts, importance: Any = None, *when: Any
    ) -> RowDicts:
        """Returns, for each row, the columns that `fivefold predict` would write."""
        pipeline = self.model._pipeline
        read = pipeline.read_rows(self._related_input.with_features(rows), importance)
        columns = self.model._output_values_by_column(
            read, pipeline.raw_predictions(read), None, None, *when
        )
        each = zip(*columns.values(), strict=True)
        return [dict(zip(columns, map(to_json_types, row), strict=True)) for row in each]

    def _extract_model_cells(
        self, rows: list[dict[str, Any]]
    ) -> tuple[list[dict[str, Any]], set[str]]:
        """Checks and returns the cells that the model uses, with the request's keys for them."""
        keys = dict.fromkeys(key for row in rows for key in row)
        check_request_size("cells", len(rows) * len(keys))
        key_of = match_columns(self._input_columns_by_name, keys)
        for number, row in enumerate(rows, start=1):
            if absent := [
                name for name in self._input_columns_by_name if key_of.get(name) not in row
            ]:
                raise InputError(
                    f"Row {number} has no {quoted_list(absent)}, which the model needs. "
                    "For a missing value, give null."
                )
            for name, key in key_of.items():
                if not is_valid_cell(row[key], self._input_columns_by_name[name].is_multi_valued):
                    raise InputError(
                        f"In row {number}, {name!r} holds a list or an object. "
                        "Give a number, a string, true, false or null."
                    )
        return [{name: row[key] for name, key in key_of.items()} for row in rows], {
            *key_of.values()
        }


def parse_request(body: bytes, options: Collection[str]) -> dict[str, Any]:
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPInputError(
            400, f"The body is not JSON ({error}). {_REQUEST_FORMAT_HINT}"
        ) from None
    check_row_list("rows", request.get("rows") if isinstance(request, dict) else None)
    if others := [key for key in request if key not in ("rows", *options)]:
        allowed = ", ".join(f'"{name}"' for name in ("rows", *options))
        raise InputError(f"The body takes only {allowed}, not {quoted_list(others)}.")
    return request


def check_row_list(name: str, rows: Any) -> None:
    # The model would take a string for the path of a file to read, so nothing but a list will do.
    if not isinstance(rows, list):
        raise InputError(f'The body has no list named "{name}". {_REQUEST_FORMAT_HINT}')
    check_request_size("rows", len(rows))
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f"Row {number} is not an object. {_REQUEST_FORMAT_HINT}")


def is_valid_cell(value: Any, has_parts: bool) -> bool:
    if isinstance(value, list):
        return has_parts and all(is_valid_cell(part, False) for part in value)
    return not isinstance(value, dict)
