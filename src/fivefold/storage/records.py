"""Encodes one value as a *record*, the checksummed run of bytes that files are made of.

A record holds the magic bytes, the format version, the lengths of its two parts, a JSON document,
the raw bytes of the arrays that the document refers to, and a SHA-256 of all that came before.
Reading runs no code from the file: it only fills the fields of the classes in `types`.
"""

import hashlib
import json
import os
import struct
from collections.abc import Collection
from typing import Any, BinaryIO

from fivefold.errors import InputError
from fivefold.storage import version_1, version_2
from fivefold.storage.documents import DocumentReader, DocumentWriter
from fivefold.storage.objects import StoredObject, instantiate_stored_objects

VERSION = 3
MAX_RECORD_BYTES = 4 * 2**30
_MAGIC = b"fivefold"
_HEADER_STRUCT = struct.Struct("<8sIQQI")  # magic, version, document bytes, array bytes, checksum
_DIGEST_BYTES = hashlib.sha256().digest_size
_UPGRADERS_BY_VERSION = {1: version_1.upgrade_object, 2: version_2.upgrade_object, 3: StoredObject}
_MALFORMED_FILE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


class DamagedFileError(InputError):
    """Raised when a file's bytes are not a complete, unaltered record."""


def _pack_header(version: int, document_bytes: int, array_bytes: int) -> bytes:
    """Packs a record's header with its own checksum, which tells damage from truncation."""
    fields = (_MAGIC, version, document_bytes, array_bytes)
    check = hashlib.sha256(_HEADER_STRUCT.pack(*fields, 0)).digest()[:4]
    return _HEADER_STRUCT.pack(*fields, int.from_bytes(check, "little"))


def encode(value: Any) -> bytes:
    """Returns the bytes of one record that holds `value`."""
    writer = DocumentWriter()
    document = json.dumps(writer.write(value), separators=(",", ":")).encode()
    if len(document) + writer.buffer_byte_count > MAX_RECORD_BYTES:
        raise InputError(
            f"This would take more than the limit of {MAX_RECORD_BYTES >> 30} GiB to save."
        )
    body = b"".join(
        [
            _pack_header(VERSION, len(document), writer.buffer_byte_count),
            document,
            *writer.array_buffers,
        ]
    )
    return body + hashlib.sha256(body).digest()


def read_next_record(file: BinaryIO, trusted: Collection[str] = ()) -> Any:
    """Reads the record that starts at the file's current position, and returns its value."""
    name = os.fspath(file.name)
    head = file.read(_HEADER_STRUCT.size)
    if not _MAGIC.startswith(head[: len(_MAGIC)]):
        raise DamagedFileError(f"{name} is not a file that fivefold saved.")
    cut = DamagedFileError(f"{name} is cut short. Copy it again, or fit and save again.")
    damaged = DamagedFileError(
        f"{name} is damaged or was altered. Copy it again, or fit and save again."
    )
    if len(head) < _HEADER_STRUCT.size:
        raise cut
    _, version, document_bytes, array_bytes, _ = _HEADER_STRUCT.unpack(head)
    if head != _pack_header(version, document_bytes, array_bytes):
        raise damaged
    if version > VERSION:
        raise InputError(
            f"{name} has format version {version}, and this fivefold reads up to {VERSION}. "
            "Upgrade fivefold to open it."
        )
    if document_bytes + array_bytes > MAX_RECORD_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_RECORD_BYTES >> 30} GiB.")
    if document_bytes + array_bytes + _DIGEST_BYTES > os.fstat(file.fileno()).st_size - file.tell():
        raise cut
    document, buffer = file.read(document_bytes), bytearray(file.read(array_bytes))
    digest = hashlib.sha256(head + document)
    digest.update(buffer)
    if digest.digest() != file.read(_DIGEST_BYTES):
        raise damaged
    try:
        return instantiate_stored_objects(
            DocumentReader(buffer, _UPGRADERS_BY_VERSION[version]).read(json.loads(document)),
            trusted,
        )
    except InputError:
        raise
    except _MALFORMED_FILE_ERRORS as error:
        raise InputError(f"{name} holds something this fivefold does not know: {error}") from None


def holds_a_record(content: bytes) -> bool:
    """Whether a record starts anywhere in `content`."""
    return any(
        _MAGIC + version.to_bytes(4, "little") in content for version in _UPGRADERS_BY_VERSION
    )


def read_single_record(path: str | os.PathLike[str], trusted: Collection[str] = ()) -> Any:
    """Returns the value in a file that holds exactly one record."""
    try:
        with open(path, "rb") as file:
            value = read_next_record(file, trusted)
            if file.read(1):
                raise InputError(f"{path} is not a saved model: more follows its first record.")
            return value
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
