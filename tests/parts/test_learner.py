import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fivefold as ff
from fivefold import InputError, Learner
from fivefold.hypotheses import MLP, Linear
from fivefold.losses import CrossEntropy, Hinge, Poisson
from fivefold.optimizers import Adam, CosineDecay
from fivefold.penalties import L2


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "learner",
    [Learner(), Learner(loss=CrossEntropy()), Learner(loss=CrossEntropy(), penalty=L2(0.01))],
    ids=repr,
)
def test_scikit_learns_checks(learner):
    results = check_estimator(learner, on_fail=None)
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_grid_search_reaches_into_a_pipeline(iris):
    pipeline = make_pipeline(StandardScaler(), Learner(loss=CrossEntropy(), penalty=L2()))
    grid = {"learner__penalty__strength": [100, 0.01], "learner__hypothesis__bias": [False, True]}
    best = GridSearchCV(pipeline, grid, cv=3).fit(*iris).best_estimator_[-1]
    assert (best.penalty, best.hypothesis) == (L2(0.01), Linear(True))


def test_settings_are_reached_at_any_depth_even_in_parts_left_out():
    learner = Learner([StandardScaler()])
    assert learner.get_params()["hypothesis__bias"] is True
    learner.set_params(hypothesis=MLP(), hypothesis__hidden=(3,), optimizer__epochs=2)
    learner.set_params(optimizer__learning_rate=CosineDecay(), optimizer__learning_rate__rate=0.5)
    learner.set_params(features__0__with_mean=False)
    assert (learner.hypothesis, learner.optimizer) == (MLP((3,)), Adam(CosineDecay(0.5), epochs=2))
    assert learner.get_params()["features__0__with_mean"] is False
    causes = {
        "penalty__strength": "no penalty",
        "hypothesis__hiden": "'hiden'",
        "los__delta": "los",
    }
    for mistake, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            learner.set_params(**{mistake: 1})


@pytest.mark.parametrize("columns", [(), (1,), (3,)])
def test_a_regressors_shapes_are_scikit_learns(columns, regression):
    X, y = regression[0], np.random.default_rng(0).standard_normal((200, *columns))
    ours, theirs = Learner().fit(X, y), LinearRegression().fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, strict=True)
    assert_allclose(ours.intercept_, theirs.intercept_, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), strict=True)


@pytest.mark.parametrize("class_weight", ["balanced", {"b": 5.0}])
def test_class_weights_match_scikit_learn(class_weight, iris):
    X, y = iris[0][30:], np.array(list("abb"))[iris[1][30:]]
    ours = Learner(loss=CrossEntropy(), penalty=L2(0.01), class_weight=class_weight).fit(X, y)
    total = len(y) if class_weight == "balanced" else np.where(y == "b", 5, 1).sum()
    theirs = LogisticRegression(C=50 / total, class_weight=class_weight, tol=1e-10).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5, strict=True)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


def test_features_decide_what_x_may_be():
    texts, y = ["win cash", "see you", "cash prize", "see me"], ["spam", "ham"] * 2
    learner = Learner(CountVectorizer(), loss=Hinge(), penalty=L2()).fit(texts, y)
    assert learner.predict(["cash", "see"]).tolist() == ["spam", "ham"]
    assert not hasattr(learner, "predict_proba")
    frame = pd.DataFrame({"a": [1.0, 2, 4], "b": [0.0, 1, 0]})
    assert Learner(StandardScaler()).fit(frame, [1, 2, 3]).feature_names_in_.tolist() == ["a", "b"]


def test_a_users_classifying_loss_gets_class_indices(iris):
    class Exponential:
        classifies = True

        def __call__(self, scores, y):
            return np.exp(-(2 * y - 1) * scores)

    X, y = iris[0][50:], iris[1][50:] * 10
    assert Learner(loss=Exponential(), penalty=L2()).fit(X, y).score(X, y) > 0.95


def test_a_fold_with_one_class_predicts_it(iris):
    learner = Learner(loss=CrossEntropy(), penalty=L2()).fit_encoded(iris[0], np.full(150, 2), None)
    assert_array_equal(learner.predict_encoded(iris[0][:2], "probabilities"), [[1], [1]])
    assert_array_equal(learner.predict(iris[0][:2]), [2, 2])


@pytest.mark.parametrize(
    ("learner", "y", "cause"),
    [
        (Learner(), ["a", "b", "a"], "CrossEntropy"),
        (Learner(), [1, 2], "3 rows"),
        (Learner(), [1, np.nan, 2], "NaN"),
        (Learner(loss=Poisson()), [1, -1, 2], "counts"),
        (Learner(loss=Hinge()), [1, 1, 1], "one class"),
        (Learner(loss=Hinge(), class_weight={7: 2}), [0, 1, 1], "no class 7"),
        (Learner(class_weight="balanced"), [0, 1, 1], "classifies"),
    ],
)
def test_bad_targets_are_refused(learner, y, cause):
    with pytest.raises(InputError, match=cause):
        learner.fit(np.eye(3), y)


@pytest.mark.parametrize("hypothesis", [Linear(), MLP(4, dtype=np.float32)], ids=repr)
def test_a_learner_saves_and_pickles(hypothesis, iris, tmp_path):
    learner = Learner(None, hypothesis, CrossEntropy(), L2(), Adam(CosineDecay(), epochs=2))
    expected = learner.fit(*iris).predict_proba(iris[0])
    ff.save(learner, tmp_path / "learner.ff")
    for copy in (ff.load(tmp_path / "learner.ff"), pickle.loads(pickle.dumps(learner))):
        assert_array_equal(copy.predict_proba(iris[0]), expected)
