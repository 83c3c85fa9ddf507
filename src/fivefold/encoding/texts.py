"""Encoding steps for free text: sparse n-grams, a dense summary, and pretrained vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.encoding.encoder import Fitted
from fivefold.encoding.relevance import targets_of
from fivefold.features import Text
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.runtime.text import NgramColumns, TextSummary
from fivefold.runtime.vectors import VectorColumns, vectors_by
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

_COMMON_WORDS = 24  # the commonest words get a dense column each
_PRIOR_TEXTS = 2  # added to each term's count on both sides of the log-count ratio
_VECTOR_LENGTH = 6  # the first principal components then have about the spread of z-scores


@dataclass(frozen=True)
class Ngrams:
    """Encodes text for linear models, as sparse TF-IDF of word and character n-grams times
    `weight`.

    A term that is associated with the target is scaled up, so that the penalty shrinks it less.
    """

    characters: int = 4  # the longest character n-gram; 0 for words only
    weight: float = 4.0
    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        text = Text(characters=(1, self.characters) if self.characters else None)
        texts = {j: text.fit(rows.text(j)).runtime for j in rows.positions("text")}
        terms = NgramColumns(texts, 1.0)(rows)
        is_term = [np.arange(each.width) < len(each.vocabulary) for each in texts.values()]
        stretch = np.where(np.concatenate(is_term), _relevance(terms, targets.y), 1)
        weight = (self.weight * stretch).astype(np.float32)
        terms.data *= weight[terms.indices]
        yield NgramColumns(texts, weight), terms


def _relevance(terms: Matrix, y: Array) -> Array:
    """Return √|r| for each term, where r is naive Bayes's log-count ratio (Wang and Manning, 2012).

    The ratio compares the rows of a class with the rest, or the rows above the mean with those
    below.
    """
    present = sparse.csr_array((np.ones_like(terms.data), terms.indices, terms.indptr), terms.shape)
    inside = present.T @ (targets_of(y) > 0).astype(np.float32)
    outside = np.bincount(terms.indices, minlength=terms.shape[1])[:, None] - inside
    share = (inside.sum(axis=0) + 1) / (terms.nnz + 2)
    ratios = np.log((inside / share + _PRIOR_TEXTS) / (outside / (1 - share) + _PRIOR_TEXTS))
    return np.mean(ratios**2, axis=1) ** 0.25


@dataclass(frozen=True)
class DenseText:
    """Encodes each text column as a few dense columns, for the families that are not linear.

    The columns are simple counts, the commonest words, and a target encoding of the text's words.
    The target encoding of training rows is cross-fitted on the inner folds.
    """

    costly: ClassVar[bool] = True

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


@dataclass(frozen=True)
class TextVectors:
    """Encodes text as the first `count` principal components of a pretrained encoder's vectors."""

    encoder: PretrainedEncoder
    count: int
    costly: ClassVar[bool] = True

    def ignores_target(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> Fitted:
        for j in rows.positions("text"):
            vectors = vectors_by(self.encoder)(rows.text(j).tolist())
            centred = vectors - (mean := vectors.mean(axis=0))
            directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : self.count]
            yield VectorColumns(j, self.encoder, mean, _VECTOR_LENGTH * directions), None


def _means(terms: Matrix, y: Array) -> Array:
    """Return each term's mean target minus the overall mean, shrunk for rare terms."""
    totals = terms.T @ (y - y.mean(axis=0))
    return (totals / (terms.T @ np.ones((len(y), 1)) + 1) / 2).astype(np.float32)
