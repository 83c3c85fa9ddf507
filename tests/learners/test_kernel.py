import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge

from fivefold.autodiff.gradients import central_differences
from fivefold.learners.kernel_ridge import KernelMachine, _iterated_ridge
from fivefold.learners.marginal_likelihood import learn_distance, log_likelihood_gradients
from fivefold.runtime.kernel_machine import matern_kernel, squared_distance_operator

RNG = np.random.default_rng(0)
MATERN = Matern(length_scale=3**0.5, nu=1.5)


def wavy(rows, columns=4, seed=0):
    rng = np.random.default_rng(seed)
    Z = rng.standard_normal((rows, columns)).astype(np.float32)
    return Z, np.sin(2 * Z[:, 0]) * Z[:, 1] + 0.05 * rng.standard_normal(rows)


def test_the_kernel_is_scikit_learns():
    U, V = 6 * RNG.standard_normal((2, 50, 3))
    for compiled in (True, False):
        assert_allclose(
            matern_kernel(U, squared_distance_operator(V), compiled),
            MATERN(U, V),
            rtol=1e-6,
            atol=1e-11,
        )


def test_each_round_is_kernel_ridge_on_what_the_last_left():
    U, y = wavy(80)
    weights, K, expected = RNG.uniform(0.5, 2, 80), MATERN(U), []
    total = np.zeros(80)
    for _ in range(3):
        total = (
            total + KernelRidge(0.1, kernel="precomputed").fit(K, y - K @ total, weights).dual_coef_
        )
        expected.append(total)
    found = _iterated_ridge(U, y[:, None].astype(np.float32), 0.1 / weights, [1, 3])
    assert_allclose(found[..., 0], [expected[0], expected[2]], atol=2e-3)


def test_the_slopes_are_those_of_the_marginal_likelihood():
    U, Y = RNG.standard_normal((2, 12, 2))

    def likelihood(flat):
        r = cdist(*[flat[:-1].reshape(U.shape)] * 2)
        K = (1 + r) * np.exp(-r) + np.exp(flat[-1]) * np.eye(12)
        return -6 * np.log(np.sum(Y * np.linalg.solve(K, Y))) - np.linalg.slogdet(K)[1] / 2

    places, noise = log_likelihood_gradients(
        U.astype(np.float32), Y.astype(np.float32), np.full(12, 0.2)
    )
    expected = central_differences(likelihood, np.append(U, np.log(0.2)))
    assert_allclose(np.append(places, noise), expected, atol=1e-3)


def test_useless_columns_lose_their_weight():
    Z, y = wavy(300, 6)
    found = learn_distance(Z, y[:, None].astype(np.float32), np.ones(300), 30, 300, 0.0, RNG)
    weights = found.projection.diagonal()
    assert weights[:2].min() > 4 * weights[2:].max()


@pytest.mark.parametrize("size", [900, 200])
def test_cells_answer_nearly_as_one_solve_does(size):
    (Z, y), (new, truth) = wavy(900), wavy(300, seed=1)
    machine = KernelMachine(size=size, steps=12, mixing=0.1).fit_encoded(Z, y, None)
    assert len(machine.expansion_.sites) == (1 if size == 900 else 9)
    assert np.median(abs(machine.predict_encoded(new, "predictions") - truth)) < 0.06


def test_rows_of_no_weight_copies_and_constants_do_no_harm():
    Z, y = wavy(60)
    spoilt, weights = np.append(y, 1e6 + y), np.repeat([1.0, 0.0], 60)
    machines = [
        KernelMachine(steps=5).fit_encoded(*given)
        for given in ((Z, y, None), (np.vstack([Z, Z]), spoilt, weights))
    ]
    assert_allclose(*(machine.predict_encoded(Z, "predictions") for machine in machines))
    same = KernelMachine(size=20, steps=5).fit_encoded(0 * Z, np.full(60, 3.0), None)
    assert_allclose(same.predict_encoded(Z, "predictions"), 3)
