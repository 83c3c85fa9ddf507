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
from fivefold.storage.foreign import to_skops
from fivefold.storage.objects import Foreign, Stored, fields_of

_ALIGN = 16
_LONGEST = 2**32  # no file has room for a longer axis
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),  # only NaN and the infinities, which JSON lacks
    "decimal": (Decimal, Decimal),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
}


class Writer:
    """Turns a value into JSON and a list of buffers. An object used twice is written only once."""

    def __init__(self) -> None:
        self.buffers: list[bytes] = []
        self.size = 0
        self.seen: dict[int, tuple[int, Any]] = {}

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return {"scalar": self.array(np.asarray(value))}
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
        for tag, (kind, _) in _AS_TEXT.items():
            if isinstance(value, kind):
                return {tag: str(value)}
        if id(value) in self.seen:
            return {"same": self.seen[id(value)][0]}
        document = self.shareable(value)
        self.seen[id(value)] = len(self.seen), value
        return document

    def shareable(self, value: Any) -> Any:
        if isinstance(value, list):
            return {"list": [self.write(item) for item in value]}
        if isinstance(value, np.ndarray):
            return {"array": self.array(value)}
        if is_sparse(value):
            rows = scipy.sparse.csr_array(value)
            return {
                "sparse": [*map(self.array, (rows.data, rows.indices, rows.indptr)), rows.shape]
            }
        if isinstance(value, np.random.RandomState):
            return {"random_state": self.write(value.get_state(legacy=False))}
        name, fields = fields_of(value)
        if isinstance(value, Foreign) and not is_ours(value.value):
            fields = {"skops": to_skops(value.value)}
        return {"object": [name, {key: self.write(item) for key, item in fields.items()}]}

    def array(self, array: np.ndarray) -> Any:
        if array.dtype.kind == "O":
            return ["O", array.shape, [self.write(item) for item in array.flat]]
        start, data = self.size, array.tobytes()
        self.buffers += [data, bytes(-len(data) % _ALIGN)]
        self.size += len(data) + len(self.buffers[-1])
        return [array.dtype.str, array.shape, start]


def is_ours(value: Any) -> bool:
    """Whether fivefold's format can store the value without help from skops."""
    try:
        Writer().write(value)
    except InputError:
        return False
    return True


class Reader:
    """Rebuilds what `DocumentWriter` wrote.

    `make_object` turns each object's stored name and fields into a `StoredObject`.
    """

    def __init__(self, buffer: bytearray, stored: Callable[[str, dict[str, Any]], Stored]) -> None:
        self.buffer, self.stored = buffer, stored
        self.seen: list[Any] = []

    def read(self, document: Any) -> Any:
        if isinstance(document, list):
            return [self.read(item) for item in document]
        if not isinstance(document, dict):
            return document
        [(tag, body)] = document.items()
        match tag:
            case "scalar":
                return self.array(*body)[()]
            case "tuple":
                return tuple(self.read(body))
            case "dict":
                return dict(self.read(body))
            case "dtype":
                return np.dtype(body)
            case "same":
                return self.seen[body]
            case "list" | "array" | "sparse" | "random_state" | "object":
                value = self.shareable(tag, body)
                self.seen.append(value)
                return value
        return _AS_TEXT[tag][1](body)

    def shareable(self, tag: str, body: Any) -> Any:
        if tag == "list":
            return self.read(body)
        if tag == "array":
            return self.array(*body)
        if tag == "sparse":
            matrix = scipy.sparse.csr_array(
                tuple(self.array(*part) for part in body[:3]), tuple(body[3])
            )
            matrix.check_format()
            return matrix
        if tag == "random_state":
            generator = np.random.RandomState()
            generator.set_state(self.read(body))
            return generator
        name, state = body
        return self.stored(name, {key: self.read(item) for key, item in state.items()})

    def array(self, dtype: str, shape: list[int], content: Any) -> np.ndarray:
        if not all(type(size) is int and 0 <= size <= _LONGEST for size in shape):
            raise ValueError("an array of an impossible shape")
        if dtype == "O":
            return np.fromiter(self.read(content), object).reshape(shape)
        return np.frombuffer(self.buffer, dtype, math.prod(shape), content).reshape(shape)
