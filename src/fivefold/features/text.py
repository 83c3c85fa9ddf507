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
from fivefold.kernels.ngrams import MOST_TEXTS, TERM_BITS, TEXT_BITS
from fivefold.runtime.text import TfIdf, by_chunk, counted, ngram_keys

_BESIDE_NGRAMS = 0.25  # every row has counts, so at norm 1 they would outweigh any word
_LEAST_SPREAD = 0.1  # stops a count that hardly varied in training from dominating on new text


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
        texts = _strings(X)
        if not texts:
            raise InputError("There are no texts to learn from.")
        terms, holders = _merged(by_chunk(self._holders, texts))
        kept = np.flatnonzero(holders >= self.min_count)
        if self.max_features is not None and len(kept) > self.max_features:
            kept = np.sort(kept[np.argsort(-holders[kept], kind="stable")[: self.max_features]])
        self.vocabulary_ = terms[kept]
        self.idf_ = (1 + np.log((1 + len(texts)) / (1 + holders[kept]))).astype(np.float32)

        counts = np.vstack(by_chunk(lambda some: counted(some, self.counts), texts))
        spread = np.where(np.ptp(counts, axis=0) > 0, counts.std(axis=0), 1)
        self.count_mean_ = counts.mean(axis=0)
        length = _BESIDE_NGRAMS if self.words or self.characters else 1
        self.count_scale_ = np.maximum(spread, _LEAST_SPREAD) * np.sqrt(counts.shape[1]) / length
        self.__dict__.pop("runtime", None)
        return self

    @cached_property
    def runtime(self) -> TfIdf:
        check_is_fitted(self)
        learned = self.vocabulary_, self.idf_, self.count_mean_, self.count_scale_
        return TfIdf(self.words, self.characters, *learned)

    def transform(self, X: Any) -> Matrix:
        return self.runtime(_strings(X))

    @property
    def _n_features_out(self) -> int:
        return len(self.vocabulary_) + len(self.count_mean_)

    def column(self, words: str) -> int | None:
        """Returns the output column of a word or phrase, or None if it is not in the vocabulary."""
        check_is_fitted(self)
        size = len(ngrams.keys([words], range(1, 2), range(0)))
        if size == 0:
            return None
        [term] = ngrams.keys([words], range(size, size + 1), range(0))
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

    def _holders(self, texts: list[str]) -> Array:
        """Returns each term and its document count, packed as term << TEXT_BITS | (count − 1)."""
        keys = ngram_keys(texts, self.words, self.characters)
        pairs = (keys & ((1 << TERM_BITS) - 1)) << TEXT_BITS | keys >> TERM_BITS
        pairs.sort()
        terms = pairs[_run_starts(pairs)] >> TEXT_BITS
        starts = _run_starts(terms)
        return terms[starts] << TEXT_BITS | np.diff(starts, append=len(terms)) - 1

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        return tags


def _strings(X: Any) -> list[str]:
    cells = np.asarray(X, dtype=object)
    if cells.ndim == 0 or cells.shape[1:] not in ((), (1,)):
        raise InputError("Text takes a list or a single column of strings, one for each row.")
    return [cell if isinstance(cell, str) else _as_text(cell) for cell in cells.ravel().tolist()]


def _as_text(cell: Any) -> str:
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return "" if text in ("None", "nan", "<NA>", "NaT") else text


def _run_starts(ordered: Array) -> Array:
    new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return np.flatnonzero(new)


def _merged(chunks: list[Array]) -> tuple[Array, Array]:
    """Merges the chunks' packed counts, and returns the sorted terms and their document counts."""
    packed = np.concatenate(chunks)
    chunks.clear()
    packed.sort()
    holders = (packed & (MOST_TEXTS - 1)).astype(np.int32) + 1
    packed >>= TEXT_BITS
    starts = _run_starts(packed)
    return packed[starts], np.add.reduceat(holders, starts)
