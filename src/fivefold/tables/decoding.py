"""From a text file's bytes to UTF-8. chardet names the encoding."""

from fivefold.errors import InputError

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def encoding_of(data: bytes, earlier: str | None, owner: str) -> str:
    """A few new rows are too few to tell code pages apart, so an `earlier` one is the only one."""
    import chardet

    found = chardet.detect(
        data.replace(b"\x1b", b" "),  # a terminal's escape codes would pass for binary data
        max_bytes=len(data) + 1,
        prefer_superset=True,
        compat_names=False,
        encoding_era=chardet.EncodingEra.ALL if earlier else chardet.EncodingEra.MODERN_WEB,
        include_encodings=[*_UNICODE, earlier] if earlier else None,
    )
    if found["encoding"] is None:
        raise InputError(
            f"{owner} is not a table: it holds {found['mime_type']}. "
            "Give a CSV, TSV, gzip, Excel or Parquet file."
        )
    return found["encoding"]


def as_utf8(data: bytes, encoding: str, owner: str) -> bytes:
    """With one kind of line end, and without the marks that some programs put at either end."""
    try:
        data = data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {owner} is not {encoding} text. Pass the file's encoding."
        ) from None
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.rstrip(b"\x1a\0")
