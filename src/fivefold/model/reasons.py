"""Gives each row's main reasons in words: the columns that contributed most to its prediction."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fivefold.arrays import Array
from fivefold.kernels.threads import blocks
from fivefold.runtime.pipeline import Pipeline
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.rows import Rows

_WORD = re.compile(r"\w+(?:['’]\w+)*")
_LONG_FRACTION = re.compile(r"-?\d+\.\d{5,}")
_WORDS = 3  # for a text column
_GROUPS = 24  # a longer text takes more rounds, not more groups
_TEXTS_AT_ONCE = 64
_SLIGHT = 0.01  # a weaker reason or word is not worth naming
_SHOWN = 60


def reasons(
    pipeline: Pipeline,
    rows: Rows,
    cells: pl.DataFrame,
    predictions: Array,
    shares: Array,
    count: int,
) -> dict[str, Any]:
    """Returns the columns `reason_1`, `reason_2` and so on.

    `shares` holds the contributions from `explain`, [rows, columns + 1]. A column counts as a
    reason only if it pushes in the direction that the prediction moved from the base value.
    """
    shares = shares[:, :-1]
    direction = np.where(shares.sum(axis=1) < 0, -1, 1)
    push = shares * direction[:, None]
    ranked = np.argsort(-push, axis=1, kind="stable")[:, :count]
    worthy = np.take_along_axis(push, ranked, axis=1) > _SLIGHT * push.max(axis=1, keepdims=True)
    phrases = np.full(ranked.shape, None, object)
    for j, (name, own) in enumerate(rows.sources().items()):
        at, rank = np.nonzero((ranked == j) & worthy)
        said = [_value(name, cell) for cell in spelt(_rounded(simplified(cells[name].gather(at))))]
        for text in (position for position in own if rows.columns[position].kind == "text"):
            words = telling_words(pipeline, rows[at], text, predictions[at], direction[at])
            for k in np.flatnonzero(list(map(len, words))):
                said[k] = f"{name} has " + ", ".join(f"“{word[:_SHOWN]}”" for word in words[k])
        pairs = zip(said, shares[at, j], strict=True)
        phrases[at, rank] = [f"{phrase} ({_signed(share)})" for phrase, share in pairs]
    columns = (pl.Series(column.tolist(), dtype=pl.String) for column in phrases.T)
    return {f"reason_{rank}": column for rank, column in enumerate(columns, 1)}


def _rounded(cells: pl.Series) -> pl.Series:
    """Rounds a column of floats, which have more digits than a person would write."""
    if not cells.dtype.is_float():
        return cells
    return cells.round(2).zip_with((cells.abs() >= 100).fill_null(False), cells.round_sig_figs(4))


def _value(name: str, cell: str | None) -> str:
    if not (cell := " ".join((cell or "").split())):
        return f"{name} is missing"
    if _LONG_FRACTION.fullmatch(cell):  # a float that was read as text
        cell = spelt(_rounded(pl.Series([float(cell)])))[0]
    return f"{name} = {cell[:_SHOWN]}{'…' * (len(cell) > _SHOWN)}"


def _signed(share: float) -> str:
    return f"{share:+,.0f}" if 10 <= abs(share) < 1e12 else f"{share:+.2g}"


def telling_words(
    pipeline: Pipeline, rows: Rows, position: int, predictions: Array, direction: Array
) -> list[list[str]]:
    """Returns, for each row, the words of a text whose removal would most undo its prediction.

    The words of a long text are removed in groups, and the groups that matter most are split again.
    """
    texts, outputs = rows.text(position), np.zeros(len(rows), np.intp)
    if (predictions := pipeline.head.explained(predictions)).ndim > 1:
        outputs = pipeline.head.stakes(predictions).argmax(axis=1)
        predictions = predictions[np.arange(len(rows)), outputs]
    words = [list(dict.fromkeys(_WORD.findall(text.lower()))) for text in texts]

    def narrowed(some: list[int]) -> list[int]:
        """Runs one round of word removal on these rows. Returns the rows that need another."""
        groups = {i: _split(words[i]) for i in some}
        owner = np.repeat(some, [len(groups[i]) for i in some])
        changed = [_without(texts[i], set(group)) for i in some for group in groups[i]]
        after = pipeline.blend.predict(_with_texts(rows[owner].compact(), position, changed))
        after = pipeline.head.explained(after).reshape(len(owner), -1)[
            np.arange(len(owner)), outputs[owner]
        ]
        falls = direction[owner] * (predictions[owner] - after)
        unfinished = [i for i in some if len(words[i]) > _GROUPS]
        for i in some:
            fall = falls[owner == i]
            best = np.argsort(-fall, kind="stable")[:_WORDS]
            best = best[fall[best] > max(_SLIGHT * fall.max(), 0)]
            words[i] = [word for k in best for word in groups[i][k]]
        return [i for i in unfinished if words[i]]

    left = [i for i in range(len(rows)) if words[i]]
    while left:
        left = [i for some in blocks(len(left), _TEXTS_AT_ONCE) for i in narrowed(left[some])]
    return words


def _split(words: list[str]) -> list[list[str]]:
    return [words[start::_GROUPS] for start in range(min(len(words), _GROUPS))]


def _without(text: str, words: set[str]) -> str:
    return _WORD.sub(lambda found: "" if found[0].lower() in words else found[0], text)


def _with_texts(rows: Rows, position: int, texts: list[str]) -> Rows:
    values = rows.values.copy()
    values[:, position] = len(rows.texts) + np.arange(len(texts))
    return replace(rows, values=values, texts=np.concatenate([rows.texts, np.array(texts, object)]))
