"""Fitted objects to bytes and back, without pickle.

A record is: the magic bytes, the format version, the lengths of its two parts, a JSON document,
the raw bytes of the arrays that the document refers to, and a SHA-256 of all that came before.
Reading runs no code from the file: it only fills the attributes of classes that `Types` lists.
"""

import hashlib
import json
import math
import os
import struct
import uuid
from collections.abc import Callable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from scipy import sparse

from fivefold.errors import InputError

VERSION = 1
MAX_BYTES = 4 * 2**30
_MAGIC = b"fivefold"
_HEAD = struct.Struct("<8sIQQI")  # magic, version, document bytes, array bytes, head's checksum
_DIGEST = hashlib.sha256().digest_size
_ALIGN = 16
_AS_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),  # only NaN and the infinities, which JSON lacks
    "decimal": (Decimal, Decimal),
    "datetime": (datetime, datetime.fromisoformat),
    "date": (date, date.fromisoformat),
    "time": (time, time.fromisoformat),
}

Types: TypeAlias = Mapping[str, type]


class _Writer:
    """Turns a value into JSON and a list of buffers. What is shared stays shared."""

    def __init__(self, types: Types) -> None:
        self.names = {kind: name for name, kind in types.items()}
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
        if sparse.issparse(value):
            rows = sparse.csr_array(value)
            return {
                "sparse": [*map(self.array, (rows.data, rows.indices, rows.indptr)), rows.shape]
            }
        kind = type(value)
        if kind not in self.names:
            name = getattr(value, "__qualname__", f"{kind.__module__}.{kind.__qualname__}")
            raise InputError(
                f"Cannot save {name}: a fivefold file holds only fivefold's own parts. "
                "Use pickle for a learner with your own function or another library's object."
            )
        state = {
            name: self.write(item)
            for name, item in vars(value).items()
            if not isinstance(getattr(kind, name, None), cached_property)
        }
        return {"object": [self.names[kind], state]}

    def array(self, array: np.ndarray) -> Any:
        if array.dtype.kind == "O":
            return ["O", array.shape, [self.write(item) for item in array.flat]]
        start, data = self.size, array.tobytes()
        self.buffers += [data, bytes(-len(data) % _ALIGN)]
        self.size += len(data) + len(self.buffers[-1])
        return [array.dtype.str, array.shape, start]


class _Reader:
    """The inverse of `_Writer`."""

    def __init__(self, types: Types, buffer: bytearray) -> None:
        self.types, self.buffer = types, buffer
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
            case "list" | "array" | "sparse" | "object":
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
            matrix = sparse.csr_array(tuple(self.array(*part) for part in body[:3]), tuple(body[3]))
            matrix.check_format()
            return matrix
        name, state = body
        value: Any = object.__new__(self.types[name])
        vars(value).update({key: self.read(item) for key, item in state.items()})
        return value

    def array(self, dtype: str, shape: list[int], content: Any) -> np.ndarray:
        if dtype == "O":
            return np.fromiter(self.read(content), object).reshape(shape)
        return np.frombuffer(self.buffer, dtype, math.prod(shape), content).reshape(shape)


def _head(version: int, document_bytes: int, array_bytes: int) -> bytes:
    """The head has its own checksum, so a damaged length is not taken for a cut-off file."""
    fields = (_MAGIC, version, document_bytes, array_bytes)
    check = hashlib.sha256(_HEAD.pack(*fields, 0)).digest()[:4]
    return _HEAD.pack(*fields, int.from_bytes(check, "little"))


def encode(value: Any, types: Types) -> bytes:
    """One record that holds `value`."""
    writer = _Writer(types)
    document = json.dumps(writer.write(value), separators=(",", ":")).encode()
    if len(document) + writer.size > MAX_BYTES:
        raise InputError(f"This would take more than the limit of {MAX_BYTES >> 30} GiB to save.")
    body = b"".join([_head(VERSION, len(document), writer.size), document, *writer.buffers])
    return body + hashlib.sha256(body).digest()


def decode(file: BinaryIO, types: Types) -> Any:
    """The value in the record that starts at the file's position."""
    name = os.fspath(file.name)
    head = file.read(_HEAD.size)
    if not _MAGIC.startswith(head[: len(_MAGIC)]):
        raise InputError(f"{name} is not a file that fivefold saved.")
    cut = InputError(f"{name} is cut short. Copy it again, or fit and save again.")
    damaged = InputError(f"{name} is damaged or was altered. Copy it again, or fit and save again.")
    if len(head) < _HEAD.size:
        raise cut
    _, version, document_bytes, array_bytes, _ = _HEAD.unpack(head)
    if head != _head(version, document_bytes, array_bytes):
        raise damaged
    if version > VERSION:
        raise InputError(
            f"{name} has format version {version}, and this fivefold reads up to {VERSION}. "
            "Upgrade fivefold to open it."
        )
    if document_bytes + array_bytes > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_BYTES >> 30} GiB.")
    if document_bytes + array_bytes + _DIGEST > os.fstat(file.fileno()).st_size - file.tell():
        raise cut
    document, buffer = file.read(document_bytes), bytearray(file.read(array_bytes))
    digest = hashlib.sha256(head + document)
    digest.update(buffer)
    if digest.digest() != file.read(_DIGEST):
        raise damaged
    try:
        return _Reader(types, buffer).read(json.loads(document))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise InputError(f"{name} holds something this fivefold does not know: {error}") from None


def holds_a_record(content: bytes) -> bool:
    """Whether a record starts anywhere in `content`."""
    return _MAGIC + VERSION.to_bytes(4, "little") in content


def read(path: str | os.PathLike[str], types: Types) -> Any:
    """The value in a file of one record."""
    try:
        with open(path, "rb") as file:
            value = decode(file, types)
            if file.read(1):
                raise InputError(f"{path} is not a saved model: more follows its first record.")
            return value
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at `path` in one step: after a failure the old file is still whole."""
    target = Path(path)
    draft = Path(os.path.realpath(target)).with_name(f".{uuid.uuid4().hex}.part")
    try:
        if target.exists() and not target.is_file():  # a pipe or device is written, not replaced
            target.write_bytes(content)
            return
        try:
            with open(draft, "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, os.path.realpath(target))
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
