"""Helpers for column names: deduplication, loose matching, hints in a name, and notices about
columns."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fivefold.errors import Notice, unknown_name_error

_MAX_LISTED_ITEMS = 5
_ID_NAME_PATTERN = re.compile(
    r"(?i:(?:^|[\W_])(?:id|uuid|key)$|^id[\W_]|^(?:index|idx|no\.?|nr|#|row[\W_]?(?:num\w*|names?|id)?"
    r"|unnamed: \d+)$)|[a-z]I[dD]$"
)
_CODE_NAME_PATTERN = re.compile(
    r"(?i)version|release|phone|mobile|zip|post.?code|address|(?:^|[\W_])(?:id|code|fax|tel|ver)(?:$|[\W_])"
)
_RECORD_NUMBER_NAME_PATTERN = re.compile(
    r"(?i)(?:^|[\W_])(?:record|rec|serial|seq|sequence|ref|reference)(?:$|[\W_]n)"
)
_QUANTITY_NAME_PATTERN = re.compile(
    r"(?i)(?:^|[\W_])(?:age|amount|area|balance|cost|distance|dose|duration|height|income|length|mass"
    r"|mileage|points|population|pressure|price|revenue|salary|sales|score|size|speed|sqft"
    r"|temperature|volume|weight|width|[ckm]m|[km]?g)(?:$|[\W_])"
)


def default_column_names(count: int) -> list[str]:
    return [f"column_{j + 1}" for j in range(count)]


def make_names_unique(names: Sequence[str]) -> list[str]:
    """Makes column names unique: an empty name becomes column_<position>, and a second `a` becomes
    `a_2`."""
    taken, last, result = set(names), dict[str, int](), []
    for given, default in zip(names, default_column_names(len(names)), strict=True):
        name = stem = given or default
        if stem in last or (not given and stem in taken):
            while name in taken:
                last[stem] = last.get(stem, 1) + 1
                name = f"{stem}_{last[stem]}"
        last.setdefault(stem, 1)
        taken.add(name)
        result.append(name)
    return result


def to_column_name(key: Any) -> str:
    """Converts a dict key or pandas label to a column name, escaping lone surrogates for Polars."""
    return str(key).encode(errors="backslashreplace").decode()


def normalise_name(name: str) -> str:
    """Removes from a name what people vary when they type it: case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


def name_as_words(name: str) -> str:
    """Splits a name into lower-case words with single spaces: `userId` and `USER_ID` both give
    "user id"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME_PATTERN.search(name))


def is_named_like_record_number(name: str) -> bool:
    return bool(_RECORD_NUMBER_NAME_PATTERN.search(name))


def is_named_like_quantity(name: str) -> bool:
    return bool(_QUANTITY_NAME_PATTERN.search(name))


def is_named_like_code(name: str) -> bool:
    """Whether a column's name suggests that its digits are codes, such as postcodes, and not
    amounts."""
    return bool(_CODE_NAME_PATTERN.search(name))


def match_columns(wanted: Iterable[str], names: Iterable[str]) -> dict[str, str]:
    """Maps each wanted name to the column that has it, or else to the only column that matches
    loosely.

    A loose match ignores case, spaces and underscores. A name with no match is left out.
    """
    wanted, present = list(wanted), set(names)
    found = {name: name for name in wanted if name in present}
    if len(found) < len(wanted):
        by_normal_name: dict[str, list[str]] = {}
        for name in present - found.keys():
            by_normal_name.setdefault(normalise_name(name), []).append(name)
        for name in wanted:
            if name not in found and len(by_normal_name.get(normalise_name(name), ())) == 1:
                found[name] = by_normal_name.pop(normalise_name(name))[0]
    return found


def find_column(wanted: Any, names: Sequence[str]) -> str:
    """Returns the name of the column that the user means, or raises an error. 3 also finds
    column_3."""
    for spelling in (str(wanted), f"column_{wanted}"):
        if found := match_columns([spelling], names):
            return found[spelling]
    error = unknown_name_error("column", wanted, list(names))
    if re.fullmatch(r"column_\d+|\d+", str(wanted)) and "column_1" not in names:
        error.args = (f"{error}. If the first row is data, pass header=False (--no-header).",)
    raise error


def quoted_list(items: Iterable[Any]) -> str:
    """Formats the first few items for a message, quoted, and says how many more there are."""
    items = list(items)
    more = f" and {len(items) - _MAX_LISTED_ITEMS:,} more" if len(items) > _MAX_LISTED_ITEMS else ""
    return (
        ", ".join(
            repr(item[:60] if isinstance(item, str) else item) for item in items[:_MAX_LISTED_ITEMS]
        )
        + more
    )


def column_notice(code: str, columns: Iterable[str], message: str) -> list[Notice]:
    """Returns a list of one notice that names the columns where `message` has {}, or [] for no
    columns."""
    if not (columns := tuple(columns)):
        return []
    return [Notice(code, message.replace("{}", quoted_list(columns), 1), columns, message)]


def affected_cells_notice(code: str, counts: dict[str, int], message: str) -> list[Notice]:
    """Returns a list of one notice that counts the affected cells and names their columns, or [] if
    none."""
    return _format_affected_cells_notice(
        code, (name for name in counts if counts[name]), sum(counts.values()), message
    )


def _format_affected_cells_notice(
    code: str, columns: Iterable[str], total: int, message: str
) -> list[Notice]:
    cells = "1 cell" if total == 1 else f"{total:,} cells"
    found = column_notice(code, columns, f"{cells} of {{}} {message}")
    return [replace(notice, message_template=message, cell_count=total) for notice in found]


def merge_batch_notices(notices: Iterable[Notice], order: Sequence[str]) -> list[Notice]:
    """Combines the notices of a table's batches into notices about the whole table.

    `order` lists the table's columns, in the order in which a notice names them.
    """
    place, groups = {name: j for j, name in enumerate(order)}, dict[Any, list[Notice]]()
    for notice in notices:
        key = (
            notice.code
            if notice.cell_count
            else (notice.code, notice.message_template or notice.message)
        )
        groups.setdefault(key, []).append(notice)
    result = []
    for group in groups.values():
        columns = sorted({name for one in group for name in one.columns}, key=place.__getitem__)
        if total := sum(one.cell_count for one in group):  # the first column gives the example
            wording = next(one.message_template for one in group if columns[0] in one.columns)
            result += _format_affected_cells_notice(group[0].code, columns, total, wording)
        else:
            result += column_notice(group[0].code, columns, group[0].message_template) or group[:1]
    return result
