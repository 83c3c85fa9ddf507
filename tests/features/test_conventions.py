"""scikit-learn's conventions that `check_estimator` leaves out: frames, and RandomState."""

import numpy as np
import pandas as pd
import pytest
from frames import mixed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fivefold as ff
from fivefold.features import RBF, Function, Polynomial, Standardize, Text
from fivefold.hypotheses import MLP
from fivefold.optimizers import Adam

X = pd.DataFrame(np.random.default_rng(0).standard_normal((60, 3)), range(5, 65), list("abc"))
y = (X["a"] + X["b"] > 0).to_numpy() * 1
TEXTS = ["red apple", "green apple", "red pear"] * 20
NETWORK = ff.Learner(hypothesis=MLP((4,)), optimizer=Adam(epochs=2))
SEEDED = [RBF(5), ff.PCA(2), ff.KMeans(3), ff.Autoencoder(hidden=(4,), optimizer=Adam(epochs=2))]
TRANSFORMERS = [*SEEDED, Standardize(), Polynomial(), Function(), Function(np.tanh)]
FRAMES = pytest.mark.parametrize("library", ["pandas", "polars"])


@FRAMES
@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
def test_transformers_give_frames_and_learners_still_learn(transformer, library):
    learner = ff.Learner([transformer, Function(lambda Z: Z[:, :2])])
    plain, answers = clone(transformer).fit_transform(X), clone(learner).fit(X, y).predict(X)
    with config_context(transform_output=library):
        fitted = clone(transformer).fit(X)
        for frame in (fitted.transform(X), clone(transformer).fit_transform(X)):
            assert list(frame.columns) == list(fitted.get_feature_names_out())
            assert_allclose(frame.to_numpy(), plain)
        assert_allclose(learner.fit(X, y).predict(X), answers)


def test_names_of_outputs():
    theirs = PolynomialFeatures(3, include_bias=False).fit(X).get_feature_names_out()
    assert_array_equal(Polynomial(3).fit(X).get_feature_names_out(), theirs)
    for transformer, rows in ((Text(), TEXTS), (clone(NETWORK), X)):
        pipeline = make_pipeline(transformer)
        assert pipeline.fit_transform(rows, y).shape[1] == len(pipeline.get_feature_names_out())


def test_another_librarys_steps_still_pass_frames_to_each_other():
    by_name = make_column_transformer(("passthrough", ["a", "b"]))
    with config_context(transform_output="pandas"):
        assert ff.Learner([SimpleImputer(), by_name]).fit(X, y).score(X, y) > 0.5


@pytest.mark.filterwarnings("error:.*feature names")
@FRAMES
def test_everything_answers_as_it_does_without_frames(library):
    table = mixed(rows=120).with_columns(
        note=np.array([f"{t} on day {i} of {i % 7}" for i, t in enumerate(2 * TEXTS)])
    )
    candidates = [ff.KNNClassifier(k, features=[Standardize(), ff.PCA(2)]) for k in (1, 5)]

    def answers():
        return [
            ff.cluster(table, 2).labels,
            ff.explore(table, "y").summary["advice"],
            ff.fit(table, "y", trials=2, families="basis,knn", blend=False).predict_proba(table),
            ff.select(candidates, X, y).best.predict(X),
            ff.Learner(Text()).fit(TEXTS, y).predict(TEXTS),
            ff.Learner([Standardize(), Polynomial()]).fit(sparse.csr_array(X), y).coef_,
            ff.KMeans(2).fit(X).score(X),
        ]

    plain = answers()
    with config_context(transform_output=library):
        for ours, expected in zip(answers(), plain, strict=True):
            assert_array_equal(ours, expected)


@pytest.mark.parametrize(
    "estimator",
    [*SEEDED, NETWORK, ff.AutoClassifier(trials=1), ff.AutoRegressor(trials=1)],
    ids=repr,
)
def test_a_random_state_is_taken_and_saved(estimator, tmp_path):
    first, second = (
        clone(estimator).set_params(random_state=np.random.RandomState(1)).fit(X, y) for _ in "12"
    )
    method = "transform" if hasattr(first, "transform") else "predict"
    if not hasattr(second, "model_"):
        ff.save(second, tmp_path / "fitted.ff")
        second = ff.load(tmp_path / "fitted.ff")
        assert second.random_state.rand() == first.random_state.rand()
    assert_array_equal(getattr(first, method)(X), getattr(second, method)(X))
