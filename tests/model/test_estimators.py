import pickle

import numpy as np
import pytest
from frames import mixed
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from fivefold import AutoClassifier, AutoRegressor

QUICK = {"trials": 1, "families": "linear", "folds": 2}
REPEATS_SPLIT_DIFFERENTLY = {"check_sample_weight_equivalence_on_dense_data": "folds differ"}


@parametrize_with_checks(
    [AutoClassifier(**QUICK), AutoRegressor(**QUICK)],
    expected_failed_checks=lambda _: REPEATS_SPLIT_DIFFERENTLY,
)
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_arrays_cross_validate():
    assert cross_val_score(AutoClassifier(trials=2), *load_iris(return_X_y=True), cv=2).min() > 0.9
    assert (
        cross_val_score(AutoRegressor(trials=2), *load_diabetes(return_X_y=True), cv=2).min() > 0.35
    )


def test_a_far_target_is_left_out_with_a_warning_or_kept():
    X, y = load_diabetes(return_X_y=True)
    y[3] = 999_999
    with pytest.warns(UserWarning, match="y is 999999.0 were left out.*give keep_far_targets=True"):
        assert AutoRegressor(**QUICK).fit(X, y).model_.summary["training_rows"] == len(y) - 1
    kept = AutoRegressor(keep_far_targets=True, **QUICK).fit(X, y)
    assert kept.model_.summary["training_rows"] == len(y)


def test_a_limit_on_latency_reaches_the_search():
    fitted = AutoRegressor(max_latency=0.01, **QUICK).fit(*load_diabetes(return_X_y=True))
    assert fitted.model_.summary["latency"]["limit"] == 0.01


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_frames_keep_their_categories_and_labels(library):
    frame = mixed().to_pandas() if library == "pandas" else mixed()
    X, y = frame[["a", "b", "colour", "due"]], frame["y"]
    model = pickle.loads(pickle.dumps(AutoClassifier(trials=2).fit(X, y)))
    assert model.model_.summary["columns"]["colour"] == "category"
    assert np.mean(model.predict(X) == y.to_numpy()) > 0.9


def test_one_number_is_a_weight_for_every_row():
    X, y = load_diabetes(return_X_y=True)
    plain, weighted = (AutoRegressor(**QUICK).fit(X, y, sample_weight=w) for w in (None, 2.0))
    assert np.allclose(plain.predict(X), weighted.predict(X))
