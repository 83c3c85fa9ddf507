import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import subspace_angles
from sklearn.datasets import load_digits, load_iris
from sklearn.decomposition import PCA
from sklearn.utils.estimator_checks import check_estimator

import fivefold as ff
from fivefold.optimizers import Adam


def error(coder, X):
    return np.mean((coder.inverse_transform(coder.transform(X)) - X) ** 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_it_is_a_scikit_learn_transformer():
    check_estimator(ff.Autoencoder(hidden=(8,), optimizer=Adam(epochs=5)))


@pytest.mark.parametrize(("load", "codes"), [(load_iris, 2), (load_digits, 3)])
def test_linear_layers_find_the_subspace_of_pca(load, codes):
    X = load().data
    coder, oracle = ff.Autoencoder(codes, activation="linear").fit(X), PCA(codes).fit(X)
    directions = coder.inverse_transform(np.eye(codes)) - coder.inverse_transform([[0] * codes])
    assert subspace_angles(directions.T, oracle.components_.T).max() < 0.01
    assert_allclose(error(coder, X), error(oracle, X), rtol=1e-4)


def test_two_codes_rebuild_unseen_digits_better_than_pca():
    X = np.random.default_rng(0).permutation(load_digits().data)
    train, test = X[:1200], X[1200:]
    assert error(ff.Autoencoder().fit(train), test) < 0.7 * error(PCA(2).fit(train), test)


def test_it_serves_as_features_and_is_saved_with_them(tmp_path):
    X, y = load_iris(return_X_y=True)
    learner = ff.Learner(ff.Autoencoder(), loss=ff.losses.CrossEntropy()).fit(X, y)
    assert learner.score(X, y) > 0.9
    ff.save(learner, tmp_path / "learner.ff")
    assert_array_equal(ff.load(tmp_path / "learner.ff").predict_proba(X), learner.predict_proba(X))


def test_units_do_not_matter():
    X, coder = load_iris().data, ff.Autoencoder(optimizer=Adam(epochs=5))
    assert_allclose(coder.fit_transform(1e6 * X + 1e7), coder.fit_transform(X), atol=1e-6)


def test_one_column_and_constant_columns():
    X = np.full((10, 1), 3.0)
    assert error(ff.Autoencoder(1, optimizer=Adam(epochs=2)).fit(X), X) == 0


@pytest.mark.parametrize(
    "setting", [{"n_components": 0}, {"hidden": (0,)}, {"activation": "rel"}, {"optimizer": "adam"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ff.InputError, match=next(iter(setting))):
        ff.Autoencoder(**setting).fit(np.eye(3))


def test_the_count_of_codes_is_checked():
    with pytest.raises(ff.InputError, match="Give 2 codes"):
        ff.Autoencoder(optimizer=Adam(epochs=1)).fit(np.eye(3)).inverse_transform(np.eye(3))
