"""Converts a value to a JSON document plus the raw bytes of its arrays, and back."""

import math
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import scipy

from fivefold.arrays import is_sparse
from fivefold.errors import InputError
from fivefold.storage.objects import StoredObject, UserEstimator, stored_name_and_fields
from fivefold.storage.third_party import to_skops

_ARRAY_ALIGNMENT_BYTES = 16
_MAX_AXIS_LENGTH = 2**32  # no file has room for a longer axis
_TYPES_STORED_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),  # only NaN and the infinities, which JSON lacks
    "decimal": (Decimal, Decimal),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
}


class DocumentWriter:
    """Turns a value into JSON and a list of buffers. An object used twice is written only once."""

    def __init__(self) -> None:
        self.array_buffers: list[bytes] = []
        self.buffer_byte_count = 0
        self.written_objects: dict[int, tuple[int, Any]] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": self.write_array(np.asarray(value))}
        if value is None or isinstance(value, bool | int | str):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if type(value) is tuple:
            return {"tuple": [self.write(item) for item in value]}
        if isinstance(value, dict):
            return {"dict": [[self.write(key), self.write(item)] for key, item in value.items()]}
        if isinstance(value, np.dtype) or value is np.float32 or value is np.float64:
            return {"dtype": np.dtype(value).str}
        for tag, (kind, _) in _TYPES_STORED_AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        if id(value) in self.written_objects:
            return {"same": self.written_objects[id(value)][0]}
        document = self.write_referenceable(value)
        self.written_objects[id(value)] = len(self.written_objects), value
        return document

    def write_referenceable(self, value: Any) -> Any:
        if isinstance(value, list):
            return {"list": [self.write(item) for item in value]}
        if isinstance(value, np.ndarray):
            return {"array": self.write_array(value)}
        if is_sparse(value):
            rows = scipy.sparse.csr_array(value)
            return {
                "sparse": [
                    *map(self.write_array, (rows.data, rows.indices, rows.indptr)),
                    rows.shape,
                ]
            }
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.write(value.get_state(legacy=False))}
        name, fields = stored_name_and_fields(value)
        if isinstance(value, UserEstimator) and not is_natively_storable(value.value):
            fields = {"skops": to_skops(value.value)}
        return {"object": [name, {key: self.write(item) for key, item in fields.items()}]}

    def write_array(self, array: np.ndarray) -> Any:
        if array.dtype.kind == "O":
            return ["O", array.shape, [self.write(item) for item in array.flat]]
        start, data = self.buffer_byte_count, array.tobytes()
        self.array_buffers += [data, bytes(-len(data) % _ARRAY_ALIGNMENT_BYTES)]
        self.buffer_byte_count += len(data) + len(self.array_buffers[-1])
        return [array.dtype.str, array.shape, start]


def is_natively_storable(value: Any) -> bool:
    """Whether fivefold's format can store the value without help from skops."""
    try:
        DocumentWriter().write(value)
    except InputError:
        return False
    return True


class DocumentReader:
    """Rebuilds what `DocumentWriter` wrote.

    `make_object` turns each object's stored name and fields into a `StoredObject`.
    """

    def __init__(
        self, buffer: bytearray, make_object: Callable[[str, dict[str, Any]], StoredObject]
    ) -> None:
        self.array_buffer, self.make_object = buffer, make_object
        self.objects_read: list[Any] = []

    def read(self, document: Any) -> Any:
        if isinstance(document, list):
            return [self.read(item) for item in document]
        if not isinstance(document, dict):
            return document
        [(tag, body)] = document.items()
        match tag:
            case "scalar":
                return self.read_array(*body)[()]
            case "tuple":
                return tuple(self.read(body))
            case "dict":
                return dict(self.read(body))
            case "dtype":
                return np.dtype(body)
            case "same":
                return self.objects_read[body]
            case "list" | "array" | "sparse" | "random_state" | "object":
                value = self.read_referenceable(tag, body)
                self.objects_read.append(value)
                return value
        return _TYPES_STORED_AS_TEXT[tag][1](body)

    def read_referenceable(self, tag: str, body: Any) -> Any:
        if tag == "list":
            return self.read(body)
        if tag == "array":
            return self.read_array(*body)
        if tag == "sparse":
            matrix = scipy.sparse.csr_array(
                tuple(self.read_array(*part) for part in body[:3]), tuple(body[3])
            )
            matrix.check_format()
            return matrix
        if tag == "random_state":
            generator = np.random.RandomState()
            generator.set_state(self.read(body))
            return generator
        name, state = body
        return self.make_object(name, {key: self.read(item) for key, item in state.items()})

    def read_array(self, dtype: str, shape: list[int], content: Any) -> np.ndarray:
        if not all(type(size) is int and 0 <= size <= _MAX_AXIS_LENGTH for size in shape):
            raise ValueError("an array of an impossible shape")
        if dtype == "O":
            return np.fromiter(self.read(content), object).reshape(shape)
        return np.frombuffer(self.array_buffer, dtype, math.prod(shape), content).reshape(shape)
