"""How the cells of a target are read: as amounts, or as labels that keep their spelling."""

import polars as pl

from fivefold.errors import Notice
from fivefold.tables import levels
from fivefold.tables.cells import MAIN, Cells, Reader, detect, sorts
from fivefold.tables.cells.boolean import YES_NO, Boolean
from fivefold.tables.cells.clock import TimeOfDay
from fivefold.tables.cells.column import FEW_VALUES, MISSING
from fivefold.tables.cells.date import Date
from fivefold.tables.cells.duration import Duration
from fivefold.tables.cells.number import Number
from fivefold.tables.cells.strings import Strings
from fivefold.tables.names import listed
from fivefold.tables.sources import Source

_FEW_LABELS = 30
_ALSO_WORDS = r"(?i)^(?:[-–—.*]*|none|missing|unknown)$"  # markers that may well name a class


def reader(cells: Cells, typed: bool, task: str | None, words: bool) -> Reader:
    """Labels keep their type: a frame's "0" and "1" stay strings, and its 0 and 1 stay numbers."""
    if not isinstance(cells.given.dtype, pl.String | pl.Categorical | pl.Enum):
        return detect(cells, [Boolean, Date, TimeOfDay, Duration, Number]) or Strings()
    as_labels = Strings(errors_are_missing=True)
    if words:
        return as_labels
    trial = cells.trial()
    found = detect(trial, [Boolean, *sorts("number")])
    if found is None or MAIN not in (read := found.read(trial)):
        return as_labels
    values = read[MAIN].drop_nulls()
    different, clean = values.n_unique(), not trial.context.unreadable
    if isinstance(found, Boolean) or Number.detect(cells.trial()):
        few = different > 2 and values.dtype.is_float() if typed else different > 1
        amounts = different > _FEW_LABELS or (few and clean)
    else:  # "36 months" and "60 months" are classes, unless a number is asked for
        amounts = task == "regression" if task else different > FEW_VALUES
    return found if amounts else as_labels


def tidied(name: str, labels: pl.Series, source: Source) -> tuple[pl.Series, list[Notice]]:
    """In a file, labels that differ only in case or spaces are one; in a frame only yes and Yes."""
    found = levels.counted(labels, merge=True)
    notices = _marker_notice(name, pl.Series(list(found), dtype=pl.String))
    if source.name is None and not _yes_and_no(list(found)):
        return labels, notices + _similar_notice(name, found)
    usual = {other: level for level, (_, *others) in found.items() for other in others}
    return labels.replace(usual) if usual else labels, notices + levels.merged_notice(name, found)


def _similar_notice(name: str, found: dict[str, list[str]]) -> list[Notice]:
    alike = [listed(spellings) for spellings in found.values() if len(spellings) > 1]
    message = (
        f"In {name!r}, spellings that differ only in case or spaces are different classes: "
        f"{'; '.join(alike[:5])}. Spell them alike, or give it the kind category if they do differ."
    )
    return [Notice("similar_labels", message, (name,))] * bool(alike)


def _marker_notice(name: str, classes: pl.Series) -> list[Notice]:
    """A warning if a class is named as missing values are."""
    marker = classes.str.strip_chars().str.contains(MISSING)
    if not _yes_and_no(classes.filter(~marker).to_list()):
        marker &= ~classes.str.contains(_ALSO_WORDS)
    message = (
        f"In {name!r}, {listed(classes.filter(marker))} is taken as a class. If it means that the "
        "answer is not known, list it in missing; if not, give the column the kind category."
    )
    return [Notice("marker_class", message, (name,))] * marker.any()


def _yes_and_no(labels: list[str]) -> bool:
    return len(labels) == 2 and {YES_NO.get(levels.folded(one)) for one in labels} == {True, False}
