"""Blocks for free text."""

from typing import Any

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.encoding.encoder import Block
from fivefold.encoding.relevance import targets_of
from fivefold.features import Text
from fivefold.tables.rows import Rows

_COMMON_WORDS = 24


def _once_each(transform: Any, rows: Rows, position: int) -> Matrix:
    """Transform each distinct text once: explanations ask about the same few many times."""
    _, first, back = np.unique(rows.values[:, position], return_index=True, return_inverse=True)
    if 2 * len(first) > len(rows):
        return transform(rows.text(position))
    return transform(rows[first].text(position))[back]


class Ngrams(Block):
    """For linear models: sparse TF-IDF of word and character n-grams, times `weight`."""

    def __init__(self, characters: int = 4, weight: float = 4.0) -> None:
        self.characters = characters
        self.weight = weight

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> Matrix:
        characters = (1, self.characters) if self.characters else None
        self.texts_ = {j: Text(characters=characters) for j in rows.positions("text")}
        return self._joined([text.fit_transform(rows.text(j)) for j, text in self.texts_.items()])

    def transform(self, rows: Rows) -> Matrix:
        return self._joined([_once_each(t.transform, rows, j) for j, t in self.texts_.items()])

    def _joined(self, parts: list[Matrix]) -> Matrix:
        joined = parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr")
        joined.data *= np.float32(self.weight)
        return joined


class Gist(Block):
    """For the other families, a few dense columns for each text column.

    They are the hand-made counts, the commonest words, and a target encoding: the mean of the
    text's words' rates. A training row's rates come from the other parts of the inner split.
    """

    def learn(self, rows: Rows, y: Array, weights: Array | None, inner: Any) -> Array:
        targets, parts = targets_of(y), []
        self.gists_: dict[int, tuple[Text, Text, Array, Array]] = {}
        for j in rows.positions("text"):
            counts, words = Text(words=None, characters=None), Text(characters=None, counts=False)
            counted, terms = counts.fit_transform(rows.text(j)), words.fit_transform(rows.text(j))
            usage = np.bincount(terms.indices, minlength=terms.shape[1])
            common = np.argsort(-usage, kind="stable")[:_COMMON_WORDS]
            self.gists_[j] = counts, words, common, _rates(terms, targets)
            rated = np.zeros(targets.shape, np.float32)
            for part in inner:
                rated[part.held] = terms[part.held] @ _rates(terms[part.train], targets[part.train])
            parts += [counted.toarray(), terms[:, common].toarray(), rated]
        return np.hstack(parts, dtype=np.float32)

    def transform(self, rows: Rows) -> Array:
        parts = []
        for j, (counts, words, common, rates) in self.gists_.items():
            terms = _once_each(words.transform, rows, j)
            counted = _once_each(counts.transform, rows, j)
            parts += [counted.toarray(), terms[:, common].toarray(), terms @ rates]
        return np.hstack(parts, dtype=np.float32)


def _rates(terms: Matrix, targets: Array) -> Array:
    """Each term's mean target less the overall mean, shrunk for rare terms."""
    totals = terms.T @ (targets - targets.mean(axis=0))
    return (totals / (terms.T @ np.ones((len(targets), 1)) + 1) / 2).astype(np.float32)
