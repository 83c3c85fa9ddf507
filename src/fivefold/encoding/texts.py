"""Encoding steps for free text: sparse n-grams, a dense summary, and pretrained vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix
from fivefold.encoding.encoder import BlocksWithCrossFittedColumns
from fivefold.encoding.relevance import z_scored_targets
from fivefold.features import Text
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.runtime.text import DenseTextFeatures, NgramColumns
from fivefold.runtime.text_embeddings import EmbeddingColumns, cached_embedder
from fivefold.tables.rows import Rows
from fivefold.targets import Targets

_COMMON_WORD_COLUMNS = 24  # the commonest words get a dense column each
_TERM_PSEUDO_COUNT = 2  # added to each term's count on both sides of the log-count ratio
_TEXT_VECTOR_SCALE = 6  # the first principal components then have about the spread of z-scores


@dataclass(frozen=True)
class Ngrams:
    """Encodes text for linear models, as sparse TF-IDF of word and character n-grams times
    `weight`.

    A term that is associated with the target is scaled up, so that the penalty shrinks it less.
    """

    characters: int = 4  # the longest character n-gram; 0 for words only
    weight: float = 4.0
    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        text = Text(characters=(1, self.characters) if self.characters else None)
        texts = {j: text.fit(rows.text_column(j)).runtime for j in rows.column_positions("text")}
        terms = NgramColumns(texts, 1.0)(rows)
        is_term = [np.arange(each.feature_count) < len(each.vocabulary) for each in texts.values()]
        scale = np.where(np.concatenate(is_term), _naive_bayes_term_weights(terms, targets.y), 1)
        weight = (self.weight * scale).astype(np.float32)
        terms.data *= weight[terms.indices]
        yield NgramColumns(texts, weight), terms


def _naive_bayes_term_weights(terms: Matrix, y: Array) -> Array:
    """Return √|r| for each term, where r is naive Bayes's log-count ratio (Wang and Manning, 2012).

    The ratio compares the rows of a class with the rest, or the rows above the mean with those
    below.
    """
    present = sparse.csr_array((np.ones_like(terms.data), terms.indices, terms.indptr), terms.shape)
    inside = present.T @ (z_scored_targets(y) > 0).astype(np.float32)
    outside = np.bincount(terms.indices, minlength=terms.shape[1])[:, None] - inside
    share = (inside.sum(axis=0) + 1) / (terms.nnz + 2)
    ratios = np.log(
        (inside / share + _TERM_PSEUDO_COUNT) / (outside / (1 - share) + _TERM_PSEUDO_COUNT)
    )
    return np.mean(ratios**2, axis=1) ** 0.25


@dataclass(frozen=True)
class DenseText:
    """Encodes each text column as a few dense columns, for the families that are not linear.

    The columns are simple counts, the commonest words, and a target encoding of the text's words.
    The target encoding of training rows is cross-fitted on the inner folds.
    """

    costly: ClassVar[bool] = True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        y = z_scored_targets(targets.y)
        for j in rows.column_positions("text"):
            counts, words = Text(words=None, characters=None), Text(characters=None, counts=False)
            counted = counts.fit_transform(rows.text_column(j))
            terms = words.fit_transform(rows.text_column(j))
            usage = np.bincount(terms.indices, minlength=terms.shape[1])
            common = np.argsort(-usage, kind="stable")[:_COMMON_WORD_COLUMNS]
            encoded = np.zeros(y.shape, np.float32)
            for part in inner:
                encoded[part.held] = terms[part.held] @ _term_target_means(
                    terms[part.train], y[part.train]
                )
            parts = [counted.toarray(), terms[:, common].toarray(), encoded]
            block = DenseTextFeatures(
                j, counts.runtime, words.runtime, common, _term_target_means(terms, y)
            )
            yield block, np.hstack(parts, dtype=np.float32)


@dataclass(frozen=True)
class TextVectors:
    """Encodes text as the first `count` principal components of a pretrained encoder's vectors."""

    encoder: PretrainedEncoder
    count: int
    costly: ClassVar[bool] = True

    def ignores_target(self, rows: Rows) -> bool:
        return True

    def fit(self, rows: Rows, targets: Targets, inner: Any) -> BlocksWithCrossFittedColumns:
        for j in rows.column_positions("text"):
            vectors = cached_embedder(self.encoder)(rows.text_column(j).tolist())
            centred = vectors - (mean := vectors.mean(axis=0))
            directions = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, : self.count]
            yield EmbeddingColumns(j, self.encoder, mean, _TEXT_VECTOR_SCALE * directions), None


def _term_target_means(terms: Matrix, y: Array) -> Array:
    """Return each term's mean target minus the overall mean, shrunk for rare terms."""
    totals = terms.T @ (y - y.mean(axis=0))
    return (totals / (terms.T @ np.ones((len(y), 1)) + 1) / 2).astype(np.float32)
