import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import model_selection
from sklearn.datasets import load_diabetes, load_iris
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from fivefold import InputError, KNNClassifier, Learner, learning_curve, select, validation_curve
from fivefold.features import Standardize
from fivefold.losses import CrossEntropy, Hinge
from fivefold.metrics import Metric
from fivefold.penalties import L2
from fivefold.selection.arguments import checked_dataset_and_metric

X, y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[y]
FOLDS = model_selection.KFold(3, shuffle=True, random_state=0)
LOGISTIC = Learner(loss=CrossEntropy(), penalty=L2(0.01))


@pytest.mark.parametrize(
    ("metric", "scoring"), [(None, "accuracy"), ("log_loss", "neg_log_loss"), ("f1", "f1_macro")]
)
def test_any_estimators_score_as_in_scikit_learn(metric, scoring):
    candidates = [
        DecisionTreeClassifier(max_depth=1, random_state=0),
        make_pipeline(StandardScaler(), LogisticRegression(class_weight={"setosa": 3})),
        Learner(Standardize(), loss=CrossEntropy(), penalty=L2(0.1), class_weight={"setosa": 3}),
        LOGISTIC,
    ]
    chosen = select(candidates, X, NAMES, FOLDS, metric)
    expected = np.array(
        [
            model_selection.cross_val_score(c, X, NAMES, cv=FOLDS, scoring=scoring)
            for c in candidates
        ]
    )
    assert_allclose(chosen.scores, np.abs(expected), rtol=1e-5)
    assert chosen.best_index == expected.mean(axis=1).argmax()
    assert set(chosen.best.predict(X)) == set(NAMES)
    assert not any(hasattr(candidate, "classes_") for candidate in candidates)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("features", [None, Standardize()])
def test_frames_keep_their_names(frame, features):
    table = frame(dict(zip("abc", X.T[:3], strict=True)))
    candidates = [Learner(features, penalty=L2(0.01)), Ridge(100)]
    chosen = select(candidates, table, X[:, 3])
    assert_allclose(chosen.scores, select(candidates, X[:, :3].tolist(), X[:, 3]).scores)
    assert list(chosen.best.feature_names_in_) == ["a", "b", "c"]
    assert chosen.best.score(table, X[:, 3]) > 0.9


def test_a_column_of_targets_stays_a_column():
    assert select([Learner()], X[:, :3], X[:, 3:]).best.predict(X[:, :3]).shape == (150, 1)


def test_a_list_of_texts():
    texts = [f"{name} number {i}" for i, name in enumerate(NAMES)]
    chosen = select([Learner(CountVectorizer(), loss=CrossEntropy(), penalty=L2())], texts, y)
    assert chosen.scores.min() == 1


def test_a_custom_metric_sees_the_labels():
    share = Metric(lambda truth, said: np.mean(said == "setosa"))
    assert_allclose(select([KNNClassifier(1)], X, NAMES, metric=share).scores, 1 / 3)


def test_a_count_of_folds_is_stratified_and_keeps_groups_whole():
    data, _ = checked_dataset_and_metric([LOGISTIC], X, y, 5, None, None, None)
    assert all(np.bincount(y[fold.held]).tolist() == [10] * 3 for fold in data.folds)
    groups = np.arange(150) // 7
    data, _ = checked_dataset_and_metric([LOGISTIC], X, y, 5, None, groups, None)
    assert len(data.folds) == 5
    assert not any(set(groups[fold.train]) & set(groups[fold.held]) for fold in data.folds)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"candidates": []}, "no candidates"),
        ({"candidates": LOGISTIC}, "list of candidates"),
        ({"candidates": [LOGISTIC, Learner()]}, "mix"),
        ({"candidates": [Learner]}, "not a learner"),
        ({"candidates": [Learner(loss=Hinge())], "metric": "log_loss"}, "probabilities"),
        ({"candidates": [KNeighborsClassifier()], "sample_weight": y + 1}, "takes no sample_w"),
        ({"candidates": [Learner()], "X": np.where(X > 7, np.nan, X)}, "NaN"),
        ({"candidates": [Learner(penalty=0.1)]}, "penalty"),
        ({"candidates": [Learner(Standardize(), loss="squared")]}, "loss"),
        ({"y": y[1:]}, "150 rows"),
        ({"y": 0 * y}, "one class"),
        ({"folds": 1}, "at least 2"),
        ({"folds": 2.5}, "a count, a splitter"),
        ({"folds": [([0, 1], [150])]}, "row positions"),
        ({"groups": y}, "3 groups"),
        ({"metric": "mse"}, "regression"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(InputError, match=message):
        select(**{"candidates": [LOGISTIC], "X": X, "y": y} | change)


def test_validation_curve_matches_scikit_learn():
    strengths, name = [1, 0.1, 0.01], "penalty__strength"
    curve = validation_curve(LOGISTIC, X, NAMES, name, strengths, FOLDS, "log_loss")
    train, held = model_selection.validation_curve(
        LOGISTIC, X, NAMES, param_name=name, param_range=strengths, cv=FOLDS, scoring="neg_log_loss"
    )
    assert_allclose([curve.train, curve.held], [-train, -held], rtol=1e-5)


def test_learning_curve_ends_at_the_scores_of_select():
    X, y = load_diabetes(return_X_y=True)
    curve = learning_curve(Learner(), X, y, [15, 0.5, 1.0], FOLDS)
    assert_array_equal(curve.values, [15, 147, 294])
    assert_allclose(curve.held[-1], select([Learner()], X, y, FOLDS).scores[0], rtol=0.01)
    assert curve.train[0].mean() < curve.train[-1].mean() < curve.held[0].mean()
