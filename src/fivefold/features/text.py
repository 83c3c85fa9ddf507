"""Features of free text: TF-IDF of n-grams, and a few counts such as the text's length."""

from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError, check_count
from fivefold.kernels import ngrams
from fivefold.kernels.ngrams import MAX_TEXTS_PER_BATCH, NGRAM_TERM_BITS, TEXT_INDEX_BITS
from fivefold.runtime.text import TfIdf, map_text_chunks, ngram_keys, text_count_features

# every row has counts, so at norm 1 they would outweigh any word
_COUNT_FEATURES_TARGET_NORM = 0.25
_MIN_COUNT_STD = 0.1  # stops a count that hardly varied in training from dominating on new text


class Text(
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
    BaseEstimator,
    auto_wrap_output_keys=None,  # type: ignore[call-arg]  # no frame holds a sparse matrix
):
    """Converts strings to a sparse float32 matrix: word n-grams, character n-grams, then counts.

    An n-gram's value is (1 + log count) · idf, with idf = 1 + log((1 + texts) / (1 + texts that
    contain the n-gram)). A row's word n-grams are then scaled to unit norm, and so are its
    character n-grams. `words` and `characters` each give the smallest and largest n. An n-gram is
    kept if at least `min_count` training texts contain it, up to the `max_features` most common.
    The counts (length, words, digits, capitals and so on) are standardised, and scaled to a joint
    norm of about ¼, or 1 if there are no n-grams.
    """

    def __init__(
        self,
        words: tuple[int, int] | None = (1, 2),
        characters: tuple[int, int] | None = (1, 4),
        counts: bool = True,
        min_count: int = 2,
        max_features: int | None = 200_000,
    ) -> None:
        self.words = words
        self.characters = characters
        self.counts = counts
        self.min_count = min_count
        self.max_features = max_features

    def fit(self, X: Any, y: Any = None) -> Self:
        self._check_settings()
        texts = _as_string_list(X)
        if not texts:
            raise InputError("There are no texts to learn from.")
        terms, document_counts = _merge_document_counts(
            map_text_chunks(self._packed_document_counts, texts)
        )
        kept = np.flatnonzero(document_counts >= self.min_count)
        if self.max_features is not None and len(kept) > self.max_features:
            kept = np.sort(
                kept[np.argsort(-document_counts[kept], kind="stable")[: self.max_features]]
            )
        self.vocabulary_ = terms[kept]
        self.idf_ = (1 + np.log((1 + len(texts)) / (1 + document_counts[kept]))).astype(np.float32)

        counts = np.vstack(
            map_text_chunks(lambda some: text_count_features(some, self.counts), texts)
        )
        spread = np.where(np.ptp(counts, axis=0) > 0, counts.std(axis=0), 1)
        self.count_mean_ = counts.mean(axis=0)
        length = _COUNT_FEATURES_TARGET_NORM if self.words or self.characters else 1
        self.count_scale_ = np.maximum(spread, _MIN_COUNT_STD) * np.sqrt(counts.shape[1]) / length
        self.__dict__.pop("runtime", None)
        return self

    @cached_property
    def runtime(self) -> TfIdf:
        check_is_fitted(self)
        learned = self.vocabulary_, self.idf_, self.count_mean_, self.count_scale_
        return TfIdf(self.words, self.characters, *learned)

    def transform(self, X: Any) -> Matrix:
        return self.runtime(_as_string_list(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.vocabulary_) + len(self.count_mean_)

    def column(self, words: str) -> int | None:
        """Returns the output column of a word or phrase, or None if it is not in the vocabulary."""
        check_is_fitted(self)
        size = len(ngrams.hashed_ngram_keys([words], range(1, 2), range(0)))
        if size == 0:
            return None
        [term] = ngrams.hashed_ngram_keys([words], range(size, size + 1), range(0))
        found = np.flatnonzero(self.vocabulary_ == term)
        return int(found[0]) if len(found) else None

    def _check_settings(self) -> None:
        for name, sizes in (("words", self.words), ("characters", self.characters)):
            pair = isinstance(sizes, tuple | list) and len(sizes) == 2
            if sizes and not (
                pair and all(isinstance(n, Integral) for n in sizes) and 1 <= sizes[0] <= sizes[1]
            ):
                raise InputError(
                    f"{name} must be two sizes such as (1, 2), or None, not {sizes!r}."
                )
        check_count("min_count", self.min_count, 1)
        if self.max_features is not None:
            check_count("max_features", self.max_features, 1)

    def _packed_document_counts(self, texts: list[str]) -> Array:
        """Returns each term and the number of texts that contain it, packed into one integer as
        term << TEXT_INDEX_BITS | (count − 1)."""
        keys = ngram_keys(texts, self.words, self.characters)
        pairs = (keys & ((1 << NGRAM_TERM_BITS) - 1)) << TEXT_INDEX_BITS | keys >> NGRAM_TERM_BITS
        pairs.sort()
        terms = pairs[_starts_of_equal_runs(pairs)] >> TEXT_INDEX_BITS
        starts = _starts_of_equal_runs(terms)
        return terms[starts] << TEXT_INDEX_BITS | np.diff(starts, append=len(terms)) - 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _as_string_list(X: Any) -> list[str]:
    cells = np.asarray(X, dtype=object)
    if cells.ndim == 0 or cells.shape[1:] not in ((), (1,)):
        raise InputError("Text takes a list or a single column of strings, one for each row.")
    return [
        cell if isinstance(cell, str) else _cell_to_string(cell) for cell in cells.ravel().tolist()
    ]


def _cell_to_string(cell: Any) -> str:
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def _starts_of_equal_runs(ordered: Array) -> Array:
    new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return np.flatnonzero(new)


def _merge_document_counts(chunks: list[Array]) -> tuple[Array, Array]:
    """Merges the chunks' packed counts, and returns the sorted terms and their document counts."""
    packed = np.concatenate(chunks)
    chunks.clear()
    packed.sort()
    document_counts = (packed & (MAX_TEXTS_PER_BATCH - 1)).astype(np.int32) + 1
    packed >>= TEXT_INDEX_BITS
    starts = _starts_of_equal_runs(packed)
    return packed[starts], np.add.reduceat(document_counts, starts)
