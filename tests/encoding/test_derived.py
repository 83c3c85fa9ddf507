"""Crosses, factors and weighted n-grams: what they find, and that no row sees its own target."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from fivefold.encoding import Crosses, Encoder, LatentFactors, Ngrams
from fivefold.features import Text
from fivefold.folds import SplitDesign, cross_validation_folds
from fivefold.kernels.crosses import leave_one_out_means
from fivefold.selection.dataset import Dataset
from fivefold.tables.rows import UNSEEN_LEVEL, Column, Rows
from fivefold.targets import Targets


def codes(count, *levels, seed=0):
    rng = np.random.default_rng(seed)
    columns = [Column(f"c{j}", "category", tuple(map(str, range(n)))) for j, n in enumerate(levels)]
    return Rows(tuple(columns), rng.integers(0, levels, (count, len(levels))).astype(float))


def folds_of(rows):
    design = SplitDesign(np.zeros(len(rows), int), np.arange(len(rows)))
    return cross_validation_folds(design, 5, np.random.default_rng(0))


def encoded(step, rows, y, weights=None):
    encoder = Encoder([step])
    return encoder.fit_transform(rows, y, weights, folds_of(rows)), encoder


def triple(rows):
    effects = np.random.default_rng(1).standard_normal((6, 7, 8))
    return effects[tuple(rows.values[:, [0, 2, 3]].astype(int).T)]


def ratings(rows):
    users, items = np.random.default_rng(1).standard_normal((2, 80, 2))
    user, item = rows.values[:, :2].astype(int).T
    return (users[user] * items[item]).sum(axis=1) + users[user, 0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_leaving_one_out_is_the_plain_loop(seed):
    rng = np.random.default_rng(seed)
    bins, y = rng.integers(0, 2, (3, 300), np.int32), rng.standard_normal(300, np.float32)
    leave_one_out_means(bins, np.array([0, 2]), y, 4.0, means := np.empty_like(y))
    mates = (bins[0] == bins[0, :, None]) & (bins[2] == bins[2, :, None]) & ~np.eye(300, dtype=bool)
    assert_allclose(means, mates @ y / (mates.sum(axis=1) + 4), atol=1e-5)


def test_the_cross_that_matters_is_found_and_its_means_are_the_plain_ones():
    rows = codes(3000, 6, 9, 7, 8, 5)
    y, weights = triple(rows), np.random.default_rng(2).uniform(0.5, 1.5, 3000)
    _, encoder = encoded(Crosses(1), rows, y, weights)
    assert encoder.encoding_.feature_origins()[0].input_positions == (0, 2, 3)
    z, weights = (y - np.average(y, weights=weights)) / y.std(), weights / weights.mean()
    mates = (rows.values[:20, None, [0, 2, 3]] == rows.values[:, [0, 2, 3]]).all(axis=2)
    expected = 2 * (mates @ (weights * z)) / (mates @ weights + 4)
    assert_allclose(encoder.transform(rows[:20])[:, 0], expected, atol=1e-4)
    assert not encoder.transform(Rows(rows.columns, np.full((1, 5), UNSEEN_LEVEL))).any()


def test_factors_foretell_pairs_that_were_never_seen():
    rows, new = codes(2000, 80, 80), codes(500, 80, 80, seed=5)
    _, encoder = encoded(LatentFactors(), rows, ratings(rows))
    assert np.corrcoef(encoder.transform(new)[:, 1], ratings(new))[0, 1] > 0.97


@pytest.mark.parametrize("step", [Crosses(), LatentFactors()], ids=repr)
def test_noise_gives_no_columns(step):
    rows = codes(2000, 80, 80, 5, 7)
    noise = np.random.default_rng(3).standard_normal(2000)
    assert encoded(step, rows, noise)[1].encoding_.blocks == ()


@pytest.mark.parametrize(
    ("step", "levels", "truth"),
    [(Crosses(), (6, 9, 7, 8), triple), (LatentFactors(), (80, 80), ratings)],
)
def test_a_training_row_does_not_see_its_own_noise(step, levels, truth):
    rows, noise = codes(3000, *levels), np.random.default_rng(4).standard_normal(3000)
    Z, encoder = encoded(step, rows, truth(rows) + noise)

    def leak(columns):
        return max(abs(np.corrcoef(column, noise)[0, 1]) for column in columns.T)

    assert leak(Z) < 0.06 < 0.08 < leak(encoder.transform(rows))


def test_encoders_of_a_fold_share_a_costly_step():
    rows = codes(3000, 6, 9, 7, 8)
    data, fold = Dataset(rows, Targets(triple(rows)), 0, ()), folds_of(rows)[0]
    one, other = (
        data.encode_fold(Encoder(steps), fold).fitted_transformers[0].encoding_.blocks[0]
        for steps in ([Crosses()], [Crosses(), LatentFactors()])
    )
    assert one is other


def test_a_term_is_stretched_by_the_root_of_its_log_count_ratio():
    texts = np.array(["good film", "bad film"], object)
    rows, y = Rows((Column("t", "text"),), np.arange(40.0)[:, None] % 2, texts), np.arange(40) % 2
    Z, encoder = encoded(Ngrams(0, weight=1.0), rows, y)
    weight, text = (
        encoder.encoding_.blocks[0].weight,
        Text(characters=None).fit(rows.text_column(0)),
    )
    assert_allclose(weight[text.column("good")], np.log((20 + 1) / 1) ** 0.5, rtol=0.01)
    assert weight[text.column("film")] < 0.1
    assert_allclose(Z.toarray(), encoder.transform(rows).toarray())
