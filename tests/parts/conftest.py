import numpy as np
import pytest
from sklearn.datasets import load_iris


@pytest.fixture(scope="session")
def iris():
    X, y = load_iris(return_X_y=True)
    return (X - X.mean(0)) / X.std(0), y


@pytest.fixture(scope="session")
def regression():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 6))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, X @ [2, -1, 0, 0, 0.5, 0] + 1 + 0.5 * rng.standard_normal(200)
