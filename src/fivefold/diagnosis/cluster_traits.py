"""Describes in a few words how a cluster of rows differs from the other rows."""

import re
from collections import Counter
from datetime import datetime, timedelta

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.relevance import evenly_spaced_slice
from fivefold.tables.rows import Column, Rows

_MAX_TRAITS = 3
_MIN_TRAIT_STRENGTH = 0.3
_MAX_TEXTS_READ = 2000

# A trait is a strength and its wording. The strength is the cluster's mean minus the other rows'
# mean, in standard deviations. For a level or a word, the mean is the share of rows that have it.
Trait = tuple[float, str]


def describe_cluster(rows: Rows, inside: Array) -> str:
    """Describes the few strongest ways in which the rows marked `inside` differ from the others."""
    if inside.all():
        return "every row"
    traits = []
    for j, column in enumerate(rows.columns):
        values = rows.values[:, j]
        missing = np.isnan(values)
        traits.append(
            _trait_from_row_shares(
                f"{column.name} missing", missing[inside].mean(), missing[~inside].mean()
            )
        )
        if column.kind == "text":
            traits.append(_word_trait(column, rows.text_column(j), inside))
        elif column.kind == "category":
            traits.append(_level_trait(column, values, inside))
        elif (inside & ~missing).any() and (~inside & ~missing).any():
            traits.append(_number_trait(column, values[~missing], inside[~missing]))
    strongest = sorted(traits, reverse=True)[:_MAX_TRAITS]
    wordings = [wording for strength, wording in strongest if strength >= _MIN_TRAIT_STRENGTH]
    return ", ".join(wordings) or "close to the other rows in every column"


def _number_trait(column: Column, values: Array, inside: Array) -> Trait:
    here, elsewhere = values[inside].mean(), values[~inside].mean()
    if column.kind == "date":
        side, shown = "late" if here > elsewhere else "early", _format_date
    else:
        side, shown = "high" if here > elsewhere else "low", _format_number
    wording = f"{side} {column.name} ({shown(here)} against {shown(elsewhere)})"
    return abs(here - elsewhere) / (values.std() or np.inf), wording


def _format_date(value: float) -> str:
    return (datetime(1970, 1, 1) + timedelta(seconds=value)).date().isoformat()


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.3g}"


def _trait_from_row_shares(what: str, here: float, elsewhere: float) -> Trait:
    middle = (here + elsewhere) / 2
    # The floor stops a trait that few of the cluster's rows have from counting as strong.
    spread = max(np.sqrt(middle * (1 - middle)), 0.4)
    return (here - elsewhere) / spread, f"{what} ({here:.0%} against {elsewhere:.0%})"


def _level_trait(column: Column, values: Array, inside: Array) -> Trait:
    here, elsewhere = (
        np.bincount(side[side >= 0].astype(np.intp), minlength=len(column.levels)) / len(side)
        for side in (values[inside], values[~inside])
    )
    best = np.argmax(here - elsewhere)
    return _trait_from_row_shares(
        f"{column.name} is {column.levels[best]}", here[best], elsewhere[best]
    )


def _word_trait(column: Column, texts: Array, inside: Array) -> Trait:
    here = _word_document_frequencies(texts[inside])
    elsewhere = _word_document_frequencies(texts[~inside])
    traits = (
        _trait_from_row_shares(f'{column.name} has "{word}"', share, elsewhere.get(word, 0))
        for word, share in here.items()
    )
    return max(traits, default=(0.0, ""))


def _word_document_frequencies(texts: Array) -> dict[str, float]:
    read = texts[evenly_spaced_slice(len(texts), _MAX_TEXTS_READ)]
    holders = Counter(word for text in read for word in set(re.findall(r"\w+", text.casefold())))
    return {word: count / len(read) for word, count in holders.items()}
