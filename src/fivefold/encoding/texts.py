"""Steps for free text."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import targets_of
from fivefold.features import Text
from fivefold.runtime.text import NgramColumns, TextSummary
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

_COMMON_WORDS = 24  # that get a dense column each


@dataclass(frozen=True)
class Ngrams:
    """For linear models: sparse TF-IDF of word and character n-grams, times `weight`."""

    characters: int = 4
    weight: float = 4.0

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        text = Text(characters=(1, self.characters) if self.characters else None)
        texts = {j: text.fit(rows.text(j)).runtime for j in rows.positions("text")}
        block = NgramColumns(texts, self.weight)
        yield block, block(rows)


@dataclass(frozen=True)
class DenseText:
    """For the other families, a few dense columns for each text column.

    They are the hand-made counts, the commonest words, and a target encoding of the text's words.
    A training row's encoding comes from the other parts of the inner split.
    """

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        y = targets_of(targets.y)
        for j in rows.positions("text"):
            counts, words = Text(words=None, characters=None), Text(characters=None, counts=False)
            counted, terms = counts.fit_transform(rows.text(j)), words.fit_transform(rows.text(j))
            usage = np.bincount(terms.indices, minlength=terms.shape[1])
            common = np.argsort(-usage, kind="stable")[:_COMMON_WORDS]
            encoded = np.zeros(y.shape, np.float32)
            for part in inner:
                encoded[part.held] = terms[part.held] @ _means(terms[part.train], y[part.train])
            parts = [counted.toarray(), terms[:, common].toarray(), encoded]
            block = TextSummary(j, counts.runtime, words.runtime, common, _means(terms, y))
            yield block, np.hstack(parts, dtype=np.float32)


def _means(terms: Matrix, y: Array) -> Array:
    """Each term's mean target less the overall mean, shrunk for rare terms."""
    totals = terms.T @ (y - y.mean(axis=0))
    return (totals / (terms.T @ np.ones((len(y), 1)) + 1) / 2).astype(np.float32)
