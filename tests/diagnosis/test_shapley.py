from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from diagnosis.studies import rows_of, study_of
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from fivefold.budget import Budget
from fivefold.diagnosis import explain, gather_evidence
from fivefold.tables.rows import Column, Rows

X = np.random.default_rng(0).normal(size=(500, 4))
SLOPES = np.array([2.0, -1.0, 0.5, 0.0])


@pytest.fixture(scope="module")
def evidence():
    return gather_evidence(study_of(LinearRegression(), X, X @ SLOPES), Budget())


def three_classes(rows):
    values = np.nan_to_num(rows.values)
    odds = np.exp(
        np.column_stack([values[:, 0] * values[:, 1], np.sin(values).sum(1), values[:, 3]])
    )
    return odds / odds.sum(axis=1, keepdims=True)


def test_a_line_gives_slope_times_distance_from_the_mean(evidence):
    shares = explain(lambda rows: rows.values @ SLOPES, rows_of(X[:50]), evidence)
    assert shares.columns == ["x0", "x1", "x2", "x3", "base"]
    assert_allclose(shares.to_numpy()[:, :4], SLOPES * (X[:50] - X.mean(axis=0)), atol=0.3)
    assert not shares["x3"].to_numpy().any()


def test_pairs_that_interact_get_their_exact_shapley_values(evidence):
    def f(v):
        return v[..., 0] * v[..., 1] + np.maximum(v[..., 1], v[..., 2]) + v[..., 3] ** 2

    exact = np.zeros(4)
    for order in permutations(range(4)):
        mixed = evidence.background.values.copy()
        for j in order:
            before, mixed[:, j] = f(mixed).mean(), X[0, j]
            exact[j] += (f(mixed).mean() - before) / 24
    assert_allclose(explain(lambda r: f(r.values), rows_of(X[:1]), evidence).row(0)[:4], exact)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(seed=st.integers(0, 1000), count=st.integers(1, 30))
def test_shares_add_up_and_ignore_the_batch(evidence, seed, count):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((count, 4)) < 0.2, np.nan, rng.normal(size=(count, 4)))
    rows = rows_of(np.vstack([evidence.background.values[:1], values]))
    shares = explain(three_classes, rows, evidence).to_numpy()
    assert_allclose(shares.sum(axis=1), three_classes(rows).max(axis=1))
    assert_allclose(explain(three_classes, rows[-1:], evidence).row(0), shares[-1], atol=1e-12)


def test_no_rows_give_an_empty_frame(evidence):
    assert explain(three_classes, rows_of(X[:0]), evidence).shape == (0, 5)


def test_texts_stay_with_their_rows_and_a_column_named_base_keeps_its_name(evidence):
    columns = (Column("base", "text"),)
    background = Rows(columns, np.array([[0.0], [1.0]]), np.array(["a", "abc"], object))
    rows = Rows(columns, np.array([[1.0], [np.nan]]), np.array(["unused", "ten letter"], object))
    shares = explain(
        lambda rows: np.array([len(text) for text in rows.text_column(0)]),
        rows,
        replace(evidence, background=background),
    )
    assert shares.to_dict(as_series=False) == {"base": [8, -2], "base_": [2, 2]}


def test_a_wide_table_is_explained_in_pieces(evidence):
    wide, sizes = np.random.default_rng(1).normal(size=(10, 784)), []

    def total(rows):
        sizes.append(rows.values.size)
        return rows.values.sum(axis=1)

    shares = explain(total, rows_of(wide[:3]), replace(evidence, background=rows_of(wide[3:])))
    assert_allclose(shares.to_numpy()[:, :-1], wide[:3] - wide[3:].mean(axis=0), atol=1e-9)
    assert max(sizes) <= 1_000_000


def test_features_of_one_column_are_explained_and_shuffled_together():
    X = np.random.default_rng(0).standard_normal((300, 3))
    study = study_of(LinearRegression(), X, X @ [1.0, 2, 3])
    columns = Column("at[0]", "number", source="at"), Column("b", "number")
    rows = replace(study.training_rows, columns=(*columns, Column("at[1]", "number", source="at")))
    evidence = gather_evidence(replace(study, training_rows=rows), Budget())
    assert list(evidence.importance) == ["at", "b"]
    shares = explain(study.fold_predict, rows[:5], evidence)
    moved = X[:5] - evidence.background.values.mean(axis=0)
    assert shares.columns == ["at", "b", "base"]
    assert_allclose(shares["at"], moved @ [1.0, 0, 3], atol=1e-9)
