"""Free text as TF-IDF of n-grams, and a few counts."""

from collections.abc import Callable
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix
from fivefold.errors import InputError, check_count
from fivefold.kernels import ngrams
from fivefold.kernels.ngrams import MOST_TEXTS, TERM_BITS, TEXT_BITS
from fivefold.kernels.threads import blocks, parallel_map

_CHARACTERS_AT_ONCE = 2**16
_COUNTED = np.array(
    [
        *(0, ngrams.WORDS, ngrams.DIGIT, ngrams.CAPITAL, ngrams.PUNCTUATION),
        *(ngrams.EXCLAMATION, ngrams.CURRENCY, ngrams.SYMBOL, ngrams.LONGEST_NUMBER),
    ]
)
_BESIDE_NGRAMS = 0.25  # every row has the counts, so at full length they would outweigh any word
_SHARES = slice(2, 4)  # digits and capitals are also given as shares of the length


class Text(TransformerMixin, BaseEstimator):
    """Strings as a sparse float32 matrix: word n-grams, character n-grams, then counts.

    An n-gram's value is (1 + log count) · idf, with idf = 1 + log((1 + texts) / (1 + texts that
    hold it)); the words of a row, and its characters, are then scaled to length 1. `words` and
    `characters` are the least and greatest n. An n-gram is kept if `min_count` training texts hold
    it, up to the `max_features` commonest. The counts (length, words, digits, capitals and so on)
    are standardised, and scaled to a length of about ¼ together, or 1 if there are no n-grams.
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
        terms, holders = _merged(_by_chunk(self._holders, texts))
        kept = np.flatnonzero(holders >= self.min_count)
        if self.max_features is not None and len(kept) > self.max_features:
            kept = np.sort(kept[np.argsort(-holders[kept], kind="stable")[: self.max_features]])
        self.vocabulary_ = terms[kept]
        self.idf_ = (1 + np.log((1 + len(texts)) / (1 + holders[kept]))).astype(np.float32)
        self._directory = ngrams.directory(self.vocabulary_)

        counted = np.vstack(_by_chunk(self._counted, texts))
        spread = np.where(np.ptp(counted, axis=0) > 0, counted.std(axis=0), 1)
        self.count_mean_ = counted.mean(axis=0)
        length = _BESIDE_NGRAMS if self.words or self.characters else 1
        # The floor keeps a count that training hardly saw from swamping the rest when it comes.
        self.count_scale_ = np.maximum(spread, 0.1) * np.sqrt(counted.shape[1]) / length
        return self

    def transform(self, X: Any) -> Matrix:
        if not hasattr(self, "vocabulary_"):
            check_is_fitted(self)
        chunks = _by_chunk(self._weighed, _strings(X))
        return chunks[0] if len(chunks) == 1 else sparse.vstack(chunks, "csr")

    def column(self, words: str) -> int | None:
        """The output column of a word, or of a run of words; None if it was not kept."""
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

    @cached_property
    def _directory(self) -> tuple[Array, int]:
        return ngrams.directory(self.vocabulary_)

    def _keys(self, texts: list[str]) -> Array:
        sizes = [range(n[0], n[1] + 1) if n else range(0) for n in (self.words, self.characters)]
        return ngrams.keys(texts, *sizes) if any(sizes) else np.empty(0, np.int64)

    def _holders(self, texts: list[str]) -> Array:
        """term << TEXT_BITS | (how many of the texts hold it − 1), for each term."""
        keys = self._keys(texts)
        pairs = (keys & ((1 << TERM_BITS) - 1)) << TEXT_BITS | keys >> TERM_BITS
        pairs.sort()
        terms = pairs[_run_starts(pairs)] >> TEXT_BITS
        starts = _run_starts(terms)
        return terms[starts] << TEXT_BITS | np.diff(starts, append=len(terms)) - 1

    def _counted(self, texts: list[str]) -> Array:
        if not self.counts:
            return np.empty((len(texts), 0))
        counts = ngrams.tally(texts).take(_COUNTED, axis=1)
        shares = counts[:, _SHARES] / np.maximum(counts[:, :1], 1)
        return np.concatenate([np.log1p(counts), shares], axis=1)

    def _weighed(self, texts: list[str]) -> Matrix:
        keys, counted = self._keys(texts), self._counted(texts)
        keys.sort()
        extra, most = (counted - self.count_mean_) / self.count_scale_, len(keys) + counted.size
        values, columns = np.empty(most, np.float32), np.empty(most, np.int32)
        starts = np.zeros(len(texts) + 1, np.int32)
        ngrams.weigh(
            keys, self.vocabulary_, self.idf_, *self._directory, extra, values, columns, starts
        )
        return sparse.csr_array(
            (values[: starts[-1]].copy(), columns[: starts[-1]].copy(), starts),
            (len(texts), len(self.vocabulary_) + extra.shape[1]),
        )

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


def _by_chunk(function: Callable[[list[str]], Any], texts: list[str]) -> list[Any]:
    """The function's result for each of a few texts at a time; there is at least one result."""
    size = _CHARACTERS_AT_ONCE * len(texts) // (1 + sum(map(len, texts)))
    parts = blocks(len(texts) or 1, min(max(size, 1), MOST_TEXTS))
    return parallel_map(lambda part: function(texts[part]), parts)


def _run_starts(ordered: Array) -> Array:
    new = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=new[1:])
    return np.flatnonzero(new)


def _merged(chunks: list[Array]) -> tuple[Array, Array]:
    """From each chunk's `_holders`: the sorted terms, and how many texts in all hold each."""
    packed = np.concatenate(chunks)
    chunks.clear()
    packed.sort()
    holders = (packed & (MOST_TEXTS - 1)).astype(np.int32) + 1
    packed >>= TEXT_BITS
    starts = _run_starts(packed)
    return packed[starts], np.add.reduceat(holders, starts)
