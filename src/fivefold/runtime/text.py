"""Fitted encoders for free text: TF-IDF of n-grams, and simple counts such as a text's length."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import scipy

from fivefold.arrays import Array, Matrix
from fivefold.kernels import import_kernel_module
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.runtime.encoding import FeatureOrigin
from fivefold.storage import stored
from fivefold.tables.rows import Rows

NgramRange: TypeAlias = tuple[int, int] | None  # the smallest and largest n of the n-grams

_CHARACTERS_PER_CHUNK = 2**16
_DIGIT_AND_CAPITAL_COLUMNS = slice(2, 4)  # these counts are also given as shares of the length


def ngram_keys(texts: Sequence[str], words: NgramRange, characters: NgramRange) -> Array:
    sizes = [range(n[0], n[1] + 1) if n else range(0) for n in (words, characters)]
    return (
        import_kernel_module("ngrams").hashed_ngram_keys(texts, *sizes)
        if any(sizes)
        else np.empty(0, np.int64)
    )


def text_count_features(texts: Sequence[str], counts: bool) -> Array:
    """Returns each text's log counts of characters, words, digits, capitals and so on, as [texts,
    counts]. If `counts` is false, the result has no columns."""
    if not counts:
        return np.empty((len(texts), 0))
    tally = (
        import_kernel_module("ngrams")
        .character_and_word_counts(texts)
        .take(import_kernel_module("ngrams").COUNT_FEATURE_COLUMN_INDICES, axis=1)
    )
    shares = tally[:, _DIGIT_AND_CAPITAL_COLUMNS] / np.maximum(tally[:, :1], 1)
    return np.concatenate([np.log1p(tally), shares], axis=1)


def map_text_chunks(function: Callable[[list[str]], Any], texts: list[str]) -> list[Any]:
    """Applies `function` in parallel to chunks of the texts, and returns one result for each chunk.
    There is always at least one chunk."""
    size = _CHARACTERS_PER_CHUNK * len(texts) // (1 + sum(map(len, texts)))
    parts = block_slices(
        len(texts) or 1, min(max(size, 1), import_kernel_module("ngrams").MAX_TEXTS_PER_BATCH)
    )
    return parallel_map(lambda part: function(texts[part]), parts)


@stored("TfIdf", "words characters vocabulary idf count_mean count_scale")
@dataclass(frozen=True, eq=False)
class TfIdf:
    """The fitted form of `features.Text`: maps texts to sparse TF-IDF features and standardised
    counts."""

    words: NgramRange
    characters: NgramRange
    vocabulary: Array  # the n-grams' integer keys
    idf: Array
    count_mean: Array  # empty if there are no counts
    count_scale: Array

    @property
    def feature_count(self) -> int:
        return len(self.vocabulary) + len(self.count_mean)

    @cached_property
    def _vocabulary_index(self) -> tuple[Array, int]:
        return import_kernel_module("ngrams").build_vocabulary_index(self.vocabulary)

    def __call__(self, texts: list[str]) -> Matrix:
        chunks = map_text_chunks(self._encode_chunk, texts)
        return chunks[0] if len(chunks) == 1 else scipy.sparse.vstack(chunks, "csr")

    def encode_column(self, rows: Rows, position: int) -> Matrix:
        """Encodes the text column at `position`. If most texts are repeats, as when predictions are
        explained, each distinct text is encoded once."""
        _, first, back = np.unique(rows.values[:, position], return_index=True, return_inverse=True)
        if 2 * len(first) > len(rows):
            return self(rows.text_column(position).tolist())
        return self(rows[first].text_column(position).tolist())[back]

    def _encode_chunk(self, texts: list[str]) -> Matrix:
        keys = ngram_keys(texts, self.words, self.characters)
        keys.sort()
        extra = (
            text_count_features(texts, len(self.count_mean) > 0) - self.count_mean
        ) / self.count_scale
        capacity = len(keys) + extra.size
        values, columns = np.empty(capacity, np.float32), np.empty(capacity, np.int32)
        starts = np.zeros(len(texts) + 1, np.int32)
        import_kernel_module("ngrams").fill_tfidf_matrix(
            keys, self.vocabulary, self.idf, *self._vocabulary_index, extra, values, columns, starts
        )
        return scipy.sparse.csr_array(
            (values[: starts[-1]].copy(), columns[: starts[-1]].copy(), starts),
            (len(texts), self.feature_count),
        )


@stored("NgramColumns", "texts weight")
@dataclass(frozen=True, eq=False)
class NgramColumns:
    """Encodes each text column as sparse TF-IDF features, multiplied by `weight`."""

    texts: dict[int, TfIdf]  # by position in the rows
    weight: float | Array  # one for all output columns, or one for each

    def __call__(self, rows: Rows) -> Matrix:
        parts = [tfidf.encode_column(rows, j) for j, tfidf in self.texts.items()]
        joined = parts[0] if len(parts) == 1 else scipy.sparse.hstack(parts, "csr")
        weight = np.asarray(self.weight, np.float32)
        joined.data *= weight[joined.indices] if weight.ndim else weight
        return joined

    def feature_origins(self) -> list[FeatureOrigin]:
        return [
            origin
            for j, tfidf in self.texts.items()
            for origin in [FeatureOrigin((j,))] * tfidf.feature_count
        ]


@stored("TextSummary", "position counts words common means")
@dataclass(frozen=True, eq=False)
class DenseTextFeatures:
    """Encodes one text column as a few dense features: simple counts, the TF-IDF of common words,
    and a target encoding of the words."""

    position: int
    counts: TfIdf
    words: TfIdf
    common: Array  # the columns of `words` that are kept as features
    means: Array  # [words, targets]: a target encoding

    def __call__(self, rows: Rows) -> Array:
        terms, counts = (
            part.encode_column(rows, self.position) for part in (self.words, self.counts)
        )
        parts = [counts.toarray(), terms[:, self.common].toarray(), terms @ self.means]
        return np.hstack(parts, dtype=np.float32)

    def feature_origins(self) -> list[FeatureOrigin]:
        width = self.counts.feature_count + len(self.common) + self.means.shape[1]
        return [FeatureOrigin((self.position,))] * width
