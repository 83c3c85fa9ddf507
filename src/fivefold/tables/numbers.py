"""Parses numbers as people write them, such as 1,234.5 and 1.234,5, in the digits of any script."""

import unicodedata

import polars as pl

# Matches a possible number with either decimal mark. The point in Rs.500 is not a decimal mark.
NUMERAL_PATTERN = r"(?:[0-9]+(?:[ '’][0-9]{3}|[.,][0-9]+)*|(?-u:\B)[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
AMBIGUOUS_MARK_PATTERN = r"^[1-9][0-9]{0,2}[.,][0-9]{3}$"  # such as 1,234 or 1.234
OTHER_DECIMAL_MARK = {".": ",", ",": "."}
_INTEGER_CHECK_CELLS = 1000  # a fraction among these first cells rules out integers
_NON_ASCII_VARIANT_PATTERN = r"[[\d\s\p{Pd}\p{Cf}−➖٫٬٪！-～]&&[^ -~]]"
_ASCII_EQUIVALENTS = {"−": "-", "➖": "-", "٫": ".", "٬": "'", "٪": "%", "〜": "~", "〰": "~"}


def normalise_characters(strings: pl.Series) -> pl.Series:
    """Replaces Unicode digits, dashes, spaces and full-width characters by ASCII, and drops
    invisible ones."""
    non_ascii = strings.filter(strings.str.contains(_NON_ASCII_VARIANT_PATTERN))
    if not len(non_ascii):
        return strings
    variants = non_ascii.str.extract_all(_NON_ASCII_VARIANT_PATTERN).explode().unique()
    return strings.str.replace_many({one: _to_ascii(one) for one in variants}).str.strip_chars()


def _to_ascii(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    replacement = {"Pd": "-", "Cf": ""}.get(unicodedata.category(character))
    replacement = _ASCII_EQUIVALENTS.get(character, " " if character.isspace() else replacement)
    return unicodedata.normalize("NFKC", character) if replacement is None else replacement


def _number_pattern(mark: str) -> str:
    group = f"[{OTHER_DECIMAL_MARK[mark]} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    whole = whole if mark == "." else whole.replace(",\\d", "\\.\\d")  # 12,34,567 is Indian
    return rf"^[-+]?(?:{whole}(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def infer_decimal_mark(numerals: pl.Series) -> str | None:
    """Returns the decimal mark under which more of the numerals are valid, or None for a tie.

    1,234 is valid under both marks.
    """
    point, comma = (numerals.str.contains(_number_pattern(mark)).sum() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse(numerals: pl.Series, mark: str) -> pl.Series:
    """Parses numerals with the given decimal mark, as integers if all are whole.

    A numeral that is valid only with the other decimal mark is parsed with that one.
    """
    numeral = pl.first()

    def digits(mark: str) -> pl.Expr:
        kept = numeral.str.replace_all(f"[{OTHER_DECIMAL_MARK[mark]} '’]", "").str.replace(
            ",", ".", literal=True
        )
        return pl.when(numeral.str.contains(_number_pattern(mark))).then(kept)

    return parse_unformatted(
        numerals.to_frame().select(pl.coalesce(digits(mark), digits(OTHER_DECIMAL_MARK[mark])))[
            :, 0
        ]
    )


def parse_unformatted(cells: pl.Series) -> pl.Series:
    """Parses cells written as a program writes numbers, as integers if all are. Other cells become
    null."""
    if (
        len(cells) > _INTEGER_CHECK_CELLS
        and parse_unformatted(cells.head(_INTEGER_CHECK_CELLS)).dtype.is_float()
    ):
        return _parse_floats(cells)
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        return whole
    floats = _parse_floats(cells)
    return whole if whole.null_count() == floats.null_count() else floats


def _parse_floats(cells: pl.Series) -> pl.Series:
    return pl.Series(cells.cast(pl.Float64, strict=False).to_numpy(), nan_to_null=True)


def are_zero_padded_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Whether a column's leading zeros mark its values as codes, such as postcodes.

    If there are many distinct values and over a tenth of the cells are 0, they are zero-padded
    counts.
    """
    if values.dtype.is_float() or not cells.str.contains(r"^0\d+$").any():
        return False
    return values.n_unique() <= 10 or 10 * (values == 0).sum() <= values.count()
