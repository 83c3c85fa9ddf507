import json

import numpy as np
import polars as pl
import pytest
from frames import codes_in_order
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, silhouette_score

import fivefold as ff
from fivefold.diagnosis.cluster_count import silhouette

ROWS = 240


def frame(X, **more):
    return pl.DataFrame({f"x{j}": column for j, column in enumerate(X.T)} | more)


def test_silhouette_matches_scikit_learn():
    X, labels = np.random.default_rng(0).random((50, 2)), np.append(np.arange(49) % 3, 7)
    assert silhouette(cdist(X, X), labels) == pytest.approx(silhouette_score(X, labels))


def test_groups_are_found_and_described():
    truth = np.repeat([0, 1, 2], [110, 80, 50])
    X = (
        np.random.default_rng(0).standard_normal((ROWS, 2))
        + np.array([[0, 0], [9, 0], [0, 9]])[truth]
    )
    X[5, 0] = np.nan
    found = ff.cluster(
        frame(X, plan=np.array(["basic", "basic", "gold"])[truth], colour=["red", "blue"] * 120)
    )
    assert adjusted_rand_score(truth, found.labels) == 1
    assert [group["size"] for group in json.loads(json.dumps(found.summary))["groups"]] == [
        110,
        80,
        50,
    ]
    lines = str(found).splitlines()
    assert "high x0" in lines[2] and "plan is gold (100% against 0%)" in lines[3]
    assert "colour" not in str(found) and codes_in_order(found) == []


def test_a_split_in_one_column_is_found_among_noise():
    X, truth = np.random.default_rng(0).normal(size=(200, 4)), np.arange(200) // 100
    X[:, 0] += 10 * truth
    found = ff.cluster(frame(X))
    assert adjusted_rand_score(truth, found.labels) == 1 and codes_in_order(found) == []


STRUCTURELESS = {
    "uniform": lambda rng: frame(rng.random((ROWS, 2))),
    "skewed": lambda rng: frame(rng.lognormal(size=(ROWS, 3))),
    "correlated": lambda rng: frame(rng.normal(size=(ROWS, 4)) + 3 * rng.normal(size=(ROWS, 1))),
    "categories": lambda rng: frame(
        rng.normal(size=(ROWS, 1)), a=rng.choice(["p", "q"], ROWS), b=rng.choice(["r", "s"], ROWS)
    ),
}


@pytest.mark.parametrize("case", STRUCTURELESS)
def test_a_single_cloud_has_no_real_groups(case):
    found = ff.cluster(STRUCTURELESS[case](np.random.default_rng(0)), 4)
    assert "no_clusters" in codes_in_order(found) and "no real groups" in str(found)
    assert found.summary["clusters"] == 4


@pytest.mark.parametrize(
    "options", [{"clusters": 0}, {"clusters": 4}, {"seed": -1}, {"target": "x0"}], ids=str
)
def test_bad_options_are_refused(options):
    with pytest.raises(ff.InputError, match=next(iter(options))):
        ff.cluster(frame(np.array([[0.5], [1.5], [2.5]] * 5)), **options)
