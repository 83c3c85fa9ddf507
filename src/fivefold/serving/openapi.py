"""Builds the OpenAPI schemas of a request and its response from a model's columns."""

from typing import Any

from fivefold.serving.limits import LIMITS
from fivefold.tables.inputs import Input

_TYPES = {bool: "boolean", int: "integer", float: "number"}
# A string is parsed like a cell of a file, so every kind of column accepts a string.
_CELLS = {
    "number": ["number", "string"],
    "category": ["string", "number", "boolean"],
    "date": ["string"],
    "text": ["string"],
}
_LEVELS_SHOWN = 100  # only examples: other levels are accepted too


def _named(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}


def _json(description: str, schema: str) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": _named(schema)}}}


PREDICT = {
    "requestBody": _json("The rows to predict.", "Request") | {"required": True},
    "responses": {
        "200": _json("The answers.", "Response"),
        "400": _json("The body is not JSON.", "Error"),
        "408": _json("The body came too slowly.", "Error"),
        "413": _json("The request is too large.", "Error"),
        "422": _json("The rows cannot be used.", "Error"),
        "503": _json("Too many requests are under way.", "Error"),
    },
}


def schemas(inputs: list[Input], answer: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Returns the JSON schemas by name. `answer` is the output for any one row, for its types."""
    rows = _array(_named("Row")) | {"maxItems": LIMITS["rows"]}
    types = {name: {"type": _TYPES.get(type(value), "string")} for name, value in answer.items()}
    return {
        "Row": _object({one.name: _cell(one) for one in inputs}),
        "Answer": _object(types),
        "Request": _object({"rows": rows} | options)
        | {"required": ["rows"], "additionalProperties": False},
        "Response": _object(
            {"rows": _array(_named("Answer")), "warnings": _array({"type": "string"})}
        ),
        "Error": _object({"detail": {"type": "string"}}),
    }


def _cell(column: Input) -> dict[str, Any]:
    types = [*_CELLS[column.kind], *["array"] * column.has_parts, "null"]
    examples = {"examples": column.levels[:_LEVELS_SHOWN]} if column.levels else {}
    return {"type": types, "description": column.reading} | examples


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
