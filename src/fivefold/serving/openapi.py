"""Builds the OpenAPI schemas of a request and its response from a model's columns."""

from typing import Any

from fivefold.serving.limits import REQUEST_SIZE_LIMITS
from fivefold.tables.inputs import InputColumn

_JSON_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number"}
# A string is parsed like a cell of a file, so every kind of column accepts a string.
_JSON_TYPES_BY_COLUMN_KIND = {
    "number": ["number", "string"],
    "category": ["string", "number", "boolean"],
    "date": ["string"],
    "text": ["string"],
}
_MAX_EXAMPLE_LEVELS = 100  # only examples: other levels are accepted too


def _schema_reference(schema: str) -> dict[str, str]:
    return {"$ref": f"#/components/schemas/{schema}"}


def _json_body_spec(description: str, schema: str) -> dict[str, Any]:
    return {
        "description": description,
        "content": {"application/json": {"schema": _schema_reference(schema)}},
    }


PREDICT_ROUTE_SPEC = {
    "requestBody": _json_body_spec("The rows to predict.", "Request") | {"required": True},
    "responses": {
        "200": _json_body_spec("The answers.", "Response"),
        "400": _json_body_spec("The body is not JSON.", "Error"),
        "408": _json_body_spec("The body came too slowly.", "Error"),
        "413": _json_body_spec("The request is too large.", "Error"),
        "422": _json_body_spec("The rows cannot be used.", "Error"),
        "503": _json_body_spec("Too many requests are under way.", "Error"),
    },
}


def component_schemas(
    inputs: list[InputColumn], answer: dict[str, Any], options: dict[str, Any]
) -> dict[str, Any]:
    """Returns the JSON schemas by name. `answer` is the output for any one row, for its types."""
    rows = _array_schema(_schema_reference("Row")) | {"maxItems": REQUEST_SIZE_LIMITS["rows"]}
    types = {
        name: {"type": _JSON_TYPE_NAMES.get(type(value), "string")}
        for name, value in answer.items()
    }
    return {
        "Row": _object_schema({one.name: _cell_schema(one) for one in inputs}),
        "Answer": _object_schema(types),
        "Request": _object_schema({"rows": rows} | options)
        | {"required": ["rows"], "additionalProperties": False},
        "Response": _object_schema(
            {
                "rows": _array_schema(_schema_reference("Answer")),
                "warnings": _array_schema({"type": "string"}),
            }
        ),
        "Error": _object_schema({"detail": {"type": "string"}}),
    }


def _cell_schema(column: InputColumn) -> dict[str, Any]:
    types = [*_JSON_TYPES_BY_COLUMN_KIND[column.kind], *["array"] * column.is_multi_valued, "null"]
    examples = {"examples": column.levels[:_MAX_EXAMPLE_LEVELS]} if column.levels else {}
    return {"type": types, "description": column.description} | examples


def _object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _array_schema(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}
