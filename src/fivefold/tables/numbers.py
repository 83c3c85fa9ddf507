"""Figures as people write them: 1,234.5 and 1.234,5, in the digits of any script."""

import unicodedata

import polars as pl

# What may be a number, whichever the decimal mark. The point of Rs.500 is none.
FIGURE = r"(?:[0-9]+(?:[ '’][0-9]{3}|[.,][0-9]+)*|(?-u:\B)[.,][0-9]+)(?:[eE][-+]?[0-9]+)?"
TWO_WAY = r"^[1-9][0-9]{0,2}[.,][0-9]{3}$"  # a different number with each mark
OTHER = {".": ",", ",": "."}
_GLANCE = 1000  # cells; if one of them has a fraction, the column is not of integers
_VARIANT = r"[[\d\s\p{Pd}\p{Cf}−➖٫٬٪！-～]&&[^ -~]]"
_STANDS_FOR = {"−": "-", "➖": "-", "٫": ".", "٬": "'", "٪": "%", "〜": "~", "〰": "~"}


def normalised(strings: pl.Series) -> pl.Series:
    """With ASCII for every digit, dash, space and wide character, and no invisible marks."""
    odd = strings.filter(strings.str.contains(_VARIANT))
    if not len(odd):
        return strings
    variants = odd.str.extract_all(_VARIANT).explode().unique()
    return strings.str.replace_many({one: _ascii(one) for one in variants}).str.strip_chars()


def _ascii(character: str) -> str:
    if character.isdecimal():
        return str(int(character))
    usual = {"Pd": "-", "Cf": ""}.get(unicodedata.category(character))
    usual = _STANDS_FOR.get(character, " " if character.isspace() else usual)
    return unicodedata.normalize("NFKC", character) if usual is None else usual


def _pattern(mark: str) -> str:
    group = f"[{OTHER[mark]} '’]"
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
    whole = whole if mark == "." else whole.replace(",\\d", "\\.\\d")  # 12,34,567 is Indian
    return rf"^[-+]?(?:{whole}(?:[{mark}]\d+)?|[{mark}]\d+)(?:[eE][-+]?\d+)?$"


def proven_mark(figures: pl.Series) -> str | None:
    """The decimal mark with which more of the figures are numbers. 1,234 proves neither."""
    point, comma = (figures.str.contains(_pattern(mark)).sum() for mark in ".,")
    return None if point == comma else "." if point > comma else ","


def parse(figures: pl.Series, mark: str) -> pl.Series:
    """Integers if all are. A figure that is a number only with the other mark is read with it."""
    figure = pl.first()

    def digits(mark: str) -> pl.Expr:
        kept = figure.str.replace_all(f"[{OTHER[mark]} '’]", "").str.replace(",", ".", literal=True)
        return pl.when(figure.str.contains(_pattern(mark))).then(kept)

    return plain(figures.to_frame().select(pl.coalesce(digits(mark), digits(OTHER[mark])))[:, 0])


def plain(cells: pl.Series) -> pl.Series:
    """Cells written as a program writes numbers, as integers if all are. Any other is null."""
    if len(cells) > _GLANCE and plain(cells.head(_GLANCE)).dtype.is_float():
        return _floats(cells)
    whole = cells.cast(pl.Int64, strict=False)
    if whole.null_count() == cells.null_count():
        return whole
    floats = _floats(cells)
    return whole if whole.null_count() == floats.null_count() else floats


def _floats(cells: pl.Series) -> pl.Series:
    return pl.Series(cells.cast(pl.Float64, strict=False).to_numpy(), nan_to_null=True)


def are_codes(cells: pl.Series, values: pl.Series) -> bool:
    """Whether leading zeros matter, as in postcodes. They only pad counts, of which many are 0."""
    if values.dtype.is_float() or not cells.str.contains(r"^0\d+$").any():
        return False
    return values.n_unique() <= 10 or 10 * (values == 0).sum() <= values.count()
