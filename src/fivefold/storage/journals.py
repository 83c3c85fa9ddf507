"""The first record of a journal, whatever its format."""

from typing import Any

# What older formats did otherwise in splitting and proposing. Their journals go on in the same way.
_SETTINGS_2 = {"late_folds": False}
_SETTINGS_1 = {"split_stream": (), "by_first_moment": True, "repeats": False, "rounds_grow": False}


def journal_head(record: Any) -> dict[str, Any] | None:
    """`journal` names the search, `settings` are how it is run, and `problem` is what was guessed.

    The next `superseded` bytes are an earlier search. Formats 1 and 2 kept no problem.
    """
    if not (isinstance(record, dict) and "journal" in record):
        return None
    settings = _SETTINGS_2 if "version" in record else _SETTINGS_2 | _SETTINGS_1
    return {"settings": settings, "problem": None, "superseded": 0} | record
