import numpy as np
from numpy.testing import assert_allclose
from scipy.special import expit

from fivefold.kernels.logistic import logistic_loss_and_slope


def test_its_series_agree_with_the_library_s_functions():
    scores = np.concatenate([np.linspace(-35, 35, 701), [0, 1e-12, -300, 300, -300, 300]])
    y, rng = np.arange(len(scores)) // 2 % 2, np.random.default_rng(0)
    weights, against = rng.random(len(y)), np.where(y, -scores, scores)
    slope, wrong = np.empty((2, len(y)))
    value = logistic_loss_and_slope(scores, y, weights, slope, wrong)
    assert_allclose(value, weights @ np.logaddexp(0, against), rtol=1e-14)
    assert_allclose(wrong[:-4], expit(against[:-4]), rtol=1e-12)
    assert_allclose(slope, weights * (expit(scores) - y), atol=1e-14)
