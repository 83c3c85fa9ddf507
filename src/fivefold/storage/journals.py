"""Reads the first record of a journal, in any format version."""

from typing import Any

# Formats 1 and 2 split rows and proposed trials differently, and their journals resume that way.
_FORMAT_2_IMPLIED_SETTING_VALUES = {"late_folds": False}
_FORMAT_1_IMPLIED_SETTING_VALUES = {
    "split_stream": (),
    "by_first_moment": True,
    "repeats": False,
    "rounds_grow": False,
}


def parse_journal_head(record: Any) -> dict[str, Any] | None:
    """Returns a journal's first record with defaults filled in, or None if it is not a journal's.

    In the result, `journal` identifies the search, `settings` say how it is run, and `problem`
    holds what was guessed (None in formats 1 and 2). `superseded` counts the bytes after this
    record that belong to an earlier search.
    """
    if not (isinstance(record, dict) and "journal" in record):
        return None
    settings = (
        _FORMAT_2_IMPLIED_SETTING_VALUES
        if "version" in record
        else _FORMAT_2_IMPLIED_SETTING_VALUES | _FORMAT_1_IMPLIED_SETTING_VALUES
    )
    return {"settings": settings, "problem": None, "superseded": 0} | record
