import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer

from fivefold import InputError
from fivefold.features import Text
from fivefold.kernels import ngrams


@pytest.fixture(scope="module")
def texts():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdéЖ1"), rng.integers(1, 6))) for _ in range(200)]
    words += ["Free!", "FREE", "(call)", "$5"]
    return [" ".join(rng.choice(words, rng.integers(0, 12))) for _ in range(1200)]


def oracle(**options):
    return TfidfVectorizer(sublinear_tf=True, min_df=2, **options)


def test_words_match_scikit_learn_column_by_column(texts):
    ours = Text(characters=None, counts=False).fit(texts[:1100])
    theirs = oracle(token_pattern=r"\w+", ngram_range=(1, 2)).fit(texts[:1100])
    columns = [ours.column(term) for term in theirs.get_feature_names_out()]
    Z = ours.transform(texts)
    assert (Z.dtype, Z.shape[1], Z.has_canonical_format) == (np.float32, len(columns), True)
    assert_allclose(Z[:, columns].toarray(), theirs.transform(texts).toarray(), atol=1e-6)


@pytest.mark.parametrize("sizes", [(1, 4), (3, 3)])
def test_characters_match_scikit_learn_up_to_column_order(sizes, texts):
    ours = Text(words=None, characters=sizes, counts=False).fit_transform(texts)
    theirs = oracle(analyzer="char", ngram_range=sizes).fit_transform(texts)
    assert ours.shape == theirs.shape
    assert_allclose((ours @ ours[:50].T).toarray(), (theirs @ theirs[:50].T).toarray(), atol=1e-5)


def test_the_parts_stand_side_by_side(texts):
    off = {"words": None, "characters": None, "counts": False}
    parts = [Text(**{k: v for k, v in off.items() if k != on}).fit_transform(texts) for on in off]
    parts[2] /= 4
    whole = Text().fit_transform(texts)
    assert_allclose(whole[:99].toarray(), np.hstack([part[:99].toarray() for part in parts]))


@pytest.mark.parametrize(
    ("text", "word", "piece"),
    [
        ("नमस्ते दुनिया", "नमस्ते", "नमस"),
        ("免费领取奖品", "免费", "免领"),
        ("ฟรีวันนี้", "รี", "ร"),
        ("Straße CAFE\u0301", "STRASSE café", "cafe"),
    ],
)
def test_words_are_found_in_any_script(text, word, piece):
    fitted = Text(min_count=1).fit([text])
    assert fitted.column(word) is not None
    assert fitted.column(piece) is None


def test_counts():
    [counts] = ngrams.character_and_word_counts(["WIN £100, call 08001234!!"])
    kinds = (
        0,
        ngrams.WORD_COUNT_COLUMN,
        ngrams.CAPITAL_KIND,
        ngrams.DIGIT_KIND,
        ngrams.LONGEST_DIGIT_RUN_COLUMN,
    )
    assert_array_equal(
        counts[[*kinds, ngrams.CURRENCY_KIND, ngrams.EXCLAMATION_KIND]], [25, 4, 3, 11, 8, 1, 2]
    )


def test_gaps_are_empty_texts_in_any_container(texts):
    fitted = Text().fit(texts)
    expected = fitted.transform(["abc", "", "", ""]).toarray()
    cells = ["abc", None, np.nan, pd.NA]
    for form in (cells, pd.Series(cells), pd.DataFrame({"text": cells})):
        assert_array_equal(fitted.transform(form).toarray(), expected)
    assert fitted.transform([]).shape == (0, expected.shape[1])


def test_an_empty_vocabulary_is_no_error():
    assert Text(counts=False).fit_transform(["", None]).shape == (2, 0)
    assert Text().fit(["a", "b"]).transform(["c"]).shape == (1, 11)


def test_the_commonest_terms_are_kept():
    fitted = Text((1, 1), None, min_count=1, max_features=2).fit(["a b c c c", "a b", "a d"])
    assert [fitted.column(word) is not None for word in "abcd"] == [True, True, False, False]


def test_a_refit_forgets_the_old_vocabulary(texts):
    used = Text()
    used.fit_transform(texts[:20])
    assert (used.fit_transform(texts) != Text().fit_transform(texts)).nnz == 0


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.text(st.characters()), min_size=1, max_size=6))
def test_a_row_is_the_same_alone_as_in_a_batch(texts):
    fitted = Text(min_count=1).fit(texts)
    batch, copy = fitted.transform(texts).toarray(), pickle.loads(pickle.dumps(fitted))
    assert np.isfinite(batch).all()
    assert_array_equal(np.vstack([copy.transform([text]).toarray() for text in texts]), batch)


@pytest.mark.parametrize(
    ("text", "X", "cause"),
    [
        (Text(), "one string", "a list"),
        (Text(), [["a", "b"]], "single column"),
        (Text(), [], "no texts"),
        (Text(words=2), ["a"], "words must"),
    ],
)
def test_bad_input_is_refused(text, X, cause):
    with pytest.raises(InputError, match=cause):
        text.fit(X)
