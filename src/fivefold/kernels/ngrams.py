"""Kernels that turn texts into hashed n-grams, and n-grams into TF-IDF features.

A *term* is an n-gram's hash, with one higher bit that is set for character n-grams and clear for
word n-grams. A *key* packs a term and its text's number into one int64, so that a single sort
groups the terms by text. That limits a batch to `MAX_TEXTS_PER_BATCH` texts.
"""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fivefold.kernels.jit import jit_kernel

NGRAM_TERM_BITS, TEXT_INDEX_BITS = 54, 9
MAX_TEXTS_PER_BATCH = 1 << TEXT_INDEX_BITS
_HASH_BITS = NGRAM_TERM_BITS - 1
_HASH_MULTIPLIER = 0x5851F42D4C957F2D  # a large odd number, which mixes low bits into high ones

# Kinds of character. The first four kinds make up words. A letter of a script that has no
# spaces, such as Chinese, is a word by itself.
(
    LETTER_KIND,
    CAPITAL_KIND,
    DIGIT_KIND,
    COMBINING_MARK_KIND,
    UNSPACED_LETTER_KIND,
    SPACE_KIND,
    PUNCTUATION_KIND,
    EXCLAMATION_KIND,
    CURRENCY_KIND,
    SYMBOL_KIND,
) = range(1, 11)
# In `character_and_word_counts`, column 0 is the length and columns 1 to 10 count the kinds.
WORD_COUNT_COLUMN = 11
LONGEST_DIGIT_RUN_COLUMN = 12
COUNT_FEATURE_COLUMN_INDICES = [
    0,
    WORD_COUNT_COLUMN,
    DIGIT_KIND,
    CAPITAL_KIND,
    PUNCTUATION_KIND,
    EXCLAMATION_KIND,
    CURRENCY_KIND,
    SYMBOL_KIND,
    LONGEST_DIGIT_RUN_COLUMN,
]
_KIND_BY_UNICODE_CATEGORY = {"Lu": CAPITAL_KIND, "Sc": CURRENCY_KIND, "Pc": LETTER_KIND}
_KIND_BY_UNICODE_CLASS = {
    "L": LETTER_KIND,
    "N": DIGIT_KIND,
    "M": COMBINING_MARK_KIND,
    "P": PUNCTUATION_KIND,
}
_UNSPACED_SCRIPT_NAMES = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR")
_kind_by_code_point = np.zeros(0x110000, np.uint8)  # filled in as characters are first seen


class CodePoints(NamedTuple):
    """The code points of concatenated texts. Text i runs from `text_offsets[i]` to `text_offsets[i
    + 1]`."""

    codes: np.ndarray
    character_kinds: np.ndarray
    text_offsets: np.ndarray


def _character_kind(character: str) -> int:
    category = unicodedata.category(character)
    if character.isspace():
        return SPACE_KIND
    if character in "!！":
        return EXCLAMATION_KIND
    if category == "Lo" and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPT_NAMES):
        return UNSPACED_LETTER_KIND
    return _KIND_BY_UNICODE_CATEGORY.get(category) or _KIND_BY_UNICODE_CLASS.get(
        category[0], SYMBOL_KIND
    )


def to_code_points(texts: Sequence[str]) -> CodePoints:
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<i4")
    kinds = _kind_by_code_point.take(codes)
    if not kinds.all():
        for code in np.unique(codes[kinds == 0]):
            _kind_by_code_point[code] = _character_kind(chr(code))
        kinds = _kind_by_code_point.take(codes)
    return CodePoints(codes, kinds, np.array([0, *map(len, texts)]).cumsum())


def character_and_word_counts(texts: Sequence[str]) -> np.ndarray:
    """Returns counts for each text, [texts, 13].

    The columns are the length, the number of characters of each kind, the number of words, and the
    length of the longest run of digits.
    """
    _, kinds, starts = to_code_points(texts)
    counts = np.zeros((len(texts), LONGEST_DIGIT_RUN_COLUMN + 1))
    _fill_character_counts(kinds, starts, counts)
    return counts


def hashed_ngram_keys(texts: Sequence[str], words: range, characters: range) -> np.ndarray:
    """Returns the key, text << NGRAM_TERM_BITS | term, of every n-gram in the case-folded texts.

    `words` and `characters` are the sizes of the word n-grams and of the character n-grams.
    """
    codes, kinds, starts = to_code_points(
        [unicodedata.normalize("NFKC", text).casefold() for text in texts]
    )
    ngram_keys = np.empty(len(codes) * (len(words) + len(characters)), np.int64)
    tokens, ends, count = np.empty(len(codes), np.int64), np.empty(len(texts), np.int64), 0
    for part, sizes in enumerate((words, characters)):
        if sizes:
            _tokenise(codes, kinds, starts, part == 0, tokens, ends)
            count += _hash_ngrams(tokens, ends, sizes[0], sizes[-1], part, ngram_keys[count:])
    return ngram_keys[:count]


def build_vocabulary_index(vocabulary: np.ndarray) -> tuple[np.ndarray, int]:
    """Returns a look-up table for a sorted vocabulary, and the `shift` that indexes the table.

    Entry `term >> shift` is the position at which terms with those high bits start. Hashes are
    evenly spread, so a term is then found in a step or two.
    """
    bits = len(vocabulary).bit_length() + 1
    sizes = np.bincount(vocabulary >> (NGRAM_TERM_BITS - bits), minlength=1 << bits)
    return np.append(0, sizes.cumsum()).astype(np.int32), NGRAM_TERM_BITS - bits


@jit_kernel
def _fill_character_counts(kinds: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> None:
    for text in range(len(counts)):
        before, digits = SPACE_KIND, 0
        for i in range(starts[text], starts[text + 1]):
            kind = kinds[i]
            counts[text, 0] += 1
            counts[text, kind] += 1
            if kind == UNSPACED_LETTER_KIND or (before == SPACE_KIND and kind != SPACE_KIND):
                counts[text, WORD_COUNT_COLUMN] += 1
            before, digits = kind, digits + 1 if kind == DIGIT_KIND else 0
            if digits > counts[text, LONGEST_DIGIT_RUN_COLUMN]:
                counts[text, LONGEST_DIGIT_RUN_COLUMN] = digits


@jit_kernel
def _tokenise(
    codes: np.ndarray,
    kinds: np.ndarray,
    starts: np.ndarray,
    by_word: bool,
    tokens: np.ndarray,
    ends: np.ndarray,
) -> None:
    """Writes an integer token for each word or, unless `by_word`, for each character.

    Among character tokens, a run of white space counts as one space.
    """
    count = 0
    for text in range(len(ends)):
        before = SYMBOL_KIND
        for i in range(starts[text], starts[text + 1]):
            kind = kinds[i]
            if by_word and (
                (kind <= COMBINING_MARK_KIND and before <= COMBINING_MARK_KIND)
                or (kind == COMBINING_MARK_KIND and before == UNSPACED_LETTER_KIND)
            ):
                stirred = tokens[count - 1] * _HASH_MULTIPLIER
                tokens[count - 1] = (stirred ^ (stirred >> 29)) + codes[i]
                continue
            if kind == COMBINING_MARK_KIND and by_word:  # it follows no letter, as after an emoji
                continue
            if (
                kind <= UNSPACED_LETTER_KIND
                if by_word
                else kind != SPACE_KIND or before != SPACE_KIND
            ):
                tokens[count] = 32 if kind == SPACE_KIND else codes[i] + 0x110000
                count += 1
            before = kind
        ends[text] = count


@jit_kernel
def _hash_ngrams(
    tokens: np.ndarray, ends: np.ndarray, min_n: int, max_n: int, part: int, ngram_keys: np.ndarray
) -> int:
    """Writes a key for each n-gram of `min_n` to `max_n` tokens, and returns the number of keys."""
    count = start = 0
    for text in range(len(ends)):
        label, end = (2 * text + part) << _HASH_BITS, ends[text]
        for first in range(start, end):
            state = 0
            for i in range(first, first + max_n if first + max_n < end else end):
                state = (state + tokens[i]) * _HASH_MULTIPLIER
                state = (state ^ (state >> 29)) * _HASH_MULTIPLIER
                if i - first + 1 >= min_n:
                    ngram_keys[count] = label | ((state >> 11) & ((1 << _HASH_BITS) - 1))
                    count += 1
        start = end
    return count


@jit_kernel
def fill_tfidf_matrix(
    keys: np.ndarray,
    vocabulary: np.ndarray,
    idf: np.ndarray,
    places: np.ndarray,
    shift: int,
    extra: np.ndarray,
    values: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
) -> None:
    """Fills the CSR arrays of a TF-IDF matrix, (1 + log count) · idf, from sorted n-gram keys.

    A row's word terms and its character terms are each scaled to unit length. `places` and `shift`
    come from `build_vocabulary_index`. Each row ends with its row of `extra`.
    """
    i = size = 0
    for text in range(len(extra)):
        for part in range(2 * text, 2 * text + 2):
            first, squares = size, 0.0
            while i < len(keys) and keys[i] >> _HASH_BITS == part:
                key, count = keys[i], 0
                while i < len(keys) and keys[i] == key:
                    i, count = i + 1, count + 1
                term = key & ((1 << NGRAM_TERM_BITS) - 1)
                for column in range(places[term >> shift], places[(term >> shift) + 1]):
                    if vocabulary[column] == term:
                        value = idf[column] * (1 + np.log(count) if count > 1 else 1.0)
                        values[size], columns[size] = value, column
                        size, squares = size + 1, squares + value * value
                        break
            for entry in range(first, size):
                values[entry] /= np.sqrt(squares)
        for j in range(extra.shape[1]):
            values[size], columns[size] = extra[text, j], len(vocabulary) + j
            size += 1
        starts[text + 1] = size
