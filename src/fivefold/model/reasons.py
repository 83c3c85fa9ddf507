"""Gives each row's main reasons in words: the columns that contributed most to its prediction."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.kernels.threads import block_slices
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.frames import to_simple_dtype, to_strings
from fivefold.tables.rows import Rows

_WORD_PATTERN = re.compile(r"\w+(?:['’]\w+)*")
_UNROUNDED_FLOAT_PATTERN = re.compile(r"-?\d+\.\d{5,}")
_MAX_WORDS_PER_REASON = 3  # for a text column
_MAX_WORD_GROUPS_PER_ROUND = 24  # a longer text takes more rounds, not more groups
_TEXTS_PER_BATCH = 64
_MIN_SHARE_OF_STRONGEST = 0.01  # a weaker reason or word is not worth naming
_MAX_CELL_CHARS_SHOWN = 60


def reason_columns(
    pipeline: Pipeline,
    rows: Rows,
    cells: pl.DataFrame,
    predictions: Array,
    contributions: Array,
    count: int,
) -> dict[str, Any]:
    """Returns the columns `reason_1`, `reason_2` and so on.

    `contributions` holds the contributions from `explain`, [rows, columns + 1]. A column counts as
    a reason only if it pushes in the direction that the prediction moved from the base value.
    """
    contributions = contributions[:, :-1]
    direction = np.where(contributions.sum(axis=1) < 0, -1, 1)
    push = contributions * direction[:, None]
    ranked = np.argsort(-push, axis=1, kind="stable")[:, :count]
    strong_enough = np.take_along_axis(push, ranked, axis=1) > _MIN_SHARE_OF_STRONGEST * push.max(
        axis=1, keepdims=True
    )
    phrases = np.full(ranked.shape, None, object)
    for j, (name, own) in enumerate(rows.positions_by_source().items()):
        at, rank = np.nonzero((ranked == j) & strong_enough)
        descriptions = [
            _describe_cell(name, cell)
            for cell in to_strings(_rounded_for_display(to_simple_dtype(cells[name].gather(at))))
        ]
        for text in (position for position in own if rows.columns[position].kind == "text"):
            words = most_influential_words(pipeline, rows[at], text, predictions[at], direction[at])
            for k in np.flatnonzero(list(map(len, words))):
                descriptions[k] = f"{name} has " + ", ".join(
                    f"“{word[:_MAX_CELL_CHARS_SHOWN]}”" for word in words[k]
                )
        pairs = zip(descriptions, contributions[at, j], strict=True)
        phrases[at, rank] = [
            f"{phrase} ({_format_contribution(contribution)})" for phrase, contribution in pairs
        ]
    columns = (pl.Series(column.tolist(), dtype=pl.String) for column in phrases.T)
    return {f"reason_{rank}": column for rank, column in enumerate(columns, 1)}


def _rounded_for_display(cells: pl.Series) -> pl.Series:
    """Rounds a column of floats, which have more digits than a person would write."""
    if not cells.dtype.is_float():
        return cells
    return cells.round(2).zip_with((cells.abs() >= 100).fill_null(False), cells.round_sig_figs(4))


def _describe_cell(name: str, cell: str | None) -> str:
    if not (cell := " ".join((cell or "").split())):
        return f"{name} is missing"
    if _UNROUNDED_FLOAT_PATTERN.fullmatch(cell):  # a float that was read as text
        cell = to_strings(_rounded_for_display(pl.Series([float(cell)])))[0]
    return f"{name} = {cell[:_MAX_CELL_CHARS_SHOWN]}{'…' * (len(cell) > _MAX_CELL_CHARS_SHOWN)}"


def _format_contribution(contribution: float) -> str:
    return f"{contribution:+,.0f}" if 10 <= abs(contribution) < 1e12 else f"{contribution:+.2g}"


def most_influential_words(
    pipeline: Pipeline, rows: Rows, position: int, predictions: Array, direction: Array
) -> list[list[str]]:
    """Returns, for each row, the words of a text whose removal would most undo its prediction.

    The words of a long text are removed in groups, and the groups that matter most are split again.
    """
    texts, outputs = rows.text_column(position), np.zeros(len(rows), np.intp)
    if (predictions := pipeline.head.values_to_explain(predictions)).ndim > 1:
        outputs = pipeline.head.class_selection_scores(predictions).argmax(axis=1)
        predictions = predictions[np.arange(len(rows)), outputs]
    words = [list(dict.fromkeys(_WORD_PATTERN.findall(text.lower()))) for text in texts]

    def narrowed(some: list[int]) -> list[int]:
        """Runs one round of word removal on these rows. Returns the rows that need another."""
        groups = {i: _split_into_word_groups(words[i]) for i in some}
        owner = np.repeat(some, [len(groups[i]) for i in some])
        changed = [_remove_words(texts[i], set(group)) for i in some for group in groups[i]]
        after = pipeline.blend.predict(
            _with_replaced_texts(rows[owner].without_unused_texts(), position, changed)
        )
        after = pipeline.head.values_to_explain(after).reshape(len(owner), -1)[
            np.arange(len(owner)), outputs[owner]
        ]
        falls = direction[owner] * (predictions[owner] - after)
        unfinished = [i for i in some if len(words[i]) > _MAX_WORD_GROUPS_PER_ROUND]
        for i in some:
            fall = falls[owner == i]
            best = np.argsort(-fall, kind="stable")[:_MAX_WORDS_PER_REASON]
            best = best[fall[best] > max(_MIN_SHARE_OF_STRONGEST * fall.max(), 0)]
            words[i] = [word for k in best for word in groups[i][k]]
        return [i for i in unfinished if words[i]]

    left = [i for i in range(len(rows)) if words[i]]
    while left:
        left = [
            i for some in block_slices(len(left), _TEXTS_PER_BATCH) for i in narrowed(left[some])
        ]
    return words


def _split_into_word_groups(words: list[str]) -> list[list[str]]:
    return [
        words[start::_MAX_WORD_GROUPS_PER_ROUND]
        for start in range(min(len(words), _MAX_WORD_GROUPS_PER_ROUND))
    ]


def _remove_words(text: str, words: set[str]) -> str:
    return _WORD_PATTERN.sub(lambda found: "" if found[0].lower() in words else found[0], text)


def _with_replaced_texts(rows: Rows, position: int, texts: list[str]) -> Rows:
    values = rows.values.copy()
    values[:, position] = len(rows.texts) + np.arange(len(texts))
    return replace(rows, values=values, texts=np.concatenate([rows.texts, np.array(texts, object)]))
