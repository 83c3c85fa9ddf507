import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import metrics as oracle

from fivefold import InputError, metrics
from fivefold.metrics.lookup import resolve_metric
from fivefold.metrics.metric import BUILTIN_METRICS


def one_against_rest(function):
    def macro(y, scores, sample_weight):
        if scores.ndim == 1:
            return function(y, scores, sample_weight=sample_weight)
        each = [function(y == k, s, sample_weight=sample_weight) for k, s in enumerate(scores.T)]
        return np.mean(each)

    return macro


def averaged(function):
    def score(y, predictions, sample_weight):
        average = "binary" if y.max() == 1 else "macro"
        return function(
            y, predictions, average=average, sample_weight=sample_weight, zero_division=0
        )

    return score


ORACLES = {
    "accuracy": oracle.accuracy_score,
    "balanced_accuracy": oracle.balanced_accuracy_score,
    "precision": averaged(oracle.precision_score),
    "recall": averaged(oracle.recall_score),
    "f1": averaged(oracle.f1_score),
    "mcc": oracle.matthews_corrcoef,
    "log_loss": oracle.log_loss,
    "auc": one_against_rest(oracle.roc_auc_score),
    "average_precision": one_against_rest(oracle.average_precision_score),
    "mse": oracle.mean_squared_error,
    "rmse": oracle.root_mean_squared_error,
    "mae": oracle.mean_absolute_error,
    "r2": oracle.r2_score,
    "poisson_deviance": oracle.mean_poisson_deviance,
    "gamma_deviance": oracle.mean_gamma_deviance,
    "tweedie_deviance": partial(oracle.mean_tweedie_deviance, power=1.5),
    "mape": oracle.mean_absolute_percentage_error,
    "rmsle": oracle.root_mean_squared_log_error,
    "pinball": oracle.mean_pinball_loss,
    "brier": oracle.brier_score_loss,
    "jaccard": averaged(oracle.jaccard_score),
    "jaccard_micro": partial(oracle.jaccard_score, average="micro"),
} | {
    f"{name}_{how}": partial(getattr(oracle, f"{name}_score"), average=how, zero_division=0)
    for name in ("precision", "f1", "jaccard")
    for how in ("macro", "weighted")
}
IN_SCIKIT_LEARN = [name for name in BUILTIN_METRICS if name != "concordance"]  # see tests/survival


def example(metric, classes, rng, rows=30, candidates=3):
    if metric.kind == "regression":
        y = rng.poisson(3, rows) * 1.0
        y = np.where(metric.domain.contains(y), y, 0.5) if metric.domain else y
        return y, rng.uniform(0.5, 6, (candidates, rows)), 0
    y = rng.permutation(rows) % classes
    if metric.needs == "predictions":
        return y, rng.integers(classes, size=(candidates, rows)), classes
    votes = rng.integers(1, 4, (candidates, rows, classes))  # few values, so many ties
    probabilities = votes / votes.sum(axis=-1, keepdims=True)
    return y, probabilities[..., 1] if classes == 2 else probabilities, classes


@pytest.mark.parametrize("name", IN_SCIKIT_LEARN)
@settings(max_examples=8)
@given(seed=st.integers(0, 999), classes=st.integers(2, 4), weighted=st.booleans())
def test_many_candidates_match_scikit_learn(name, seed, classes, weighted):
    rng = np.random.default_rng(seed)
    y, predictions, _ = example(BUILTIN_METRICS[name], classes, rng)
    weights = rng.uniform(0.1, 3, len(y)) if weighted else None
    expected = [ORACLES[name](y, p, sample_weight=weights) for p in predictions]
    assert_allclose(BUILTIN_METRICS[name](y, predictions, weights), expected, atol=1e-10)


@pytest.mark.parametrize("name", IN_SCIKIT_LEARN)
@pytest.mark.parametrize("classes", [2, 3])
def test_many_weightings_match_scikit_learn(name, classes):
    rng = np.random.default_rng(0)
    y, predictions, classes = example(BUILTIN_METRICS[name], classes, rng)
    weights = rng.exponential(size=(4, len(y)))
    expected = [ORACLES[name](y, predictions[0], sample_weight=w) for w in weights]
    assert_allclose(
        BUILTIN_METRICS[name].score(y, predictions[0], weights, classes), expected, atol=1e-10
    )


def test_confusion_matrix_and_roc_curve_match_scikit_learn():
    rng = np.random.default_rng(0)
    y, called = rng.choice(["b", "a", "c"], (2, 50))
    assert_allclose(metrics.confusion_matrix(y, called), oracle.confusion_matrix(y, called))
    scores = rng.integers(9, size=50)
    expected = oracle.roc_curve(y == "a", scores, drop_intermediate=False)
    assert_allclose(metrics.roc_curve(y == "a", scores), expected)


def test_auc_of_one_class_is_undefined():
    assert np.isnan(metrics.auc([1, 1, 1], [0.2, 0.4, 0.9]))


def test_own_metric_sees_the_labels_and_the_weights():
    metric = metrics.Metric(partial(oracle.f1_score, pos_label="spam"))
    y, called, weights = np.array([0, 1, 1]), np.array([1, 1, 0]), np.array([1.0, 2, 1])
    assert metric.for_classes(np.array(["ham", "spam"])).score(y, called, weights, 2) == 2 / 3


def test_own_metric_without_weights_gets_repeated_rows():
    metric = metrics.Metric(lambda y, p: np.mean(np.abs(y - p)), higher_is_better=False)
    assert metric.score(np.zeros(4), np.arange(4.0), np.array([2.0, 0, 0, 2]), 0) == 1.5


def test_refusals_name_the_cause():
    with pytest.raises(InputError, match="Did you mean 'accuracy'"):
        resolve_metric("acuracy")
    with pytest.raises(InputError, match="higher_is_better"):
        resolve_metric(oracle.f1_score)
    with pytest.raises(InputError, match="for classification"):
        metrics.auc.for_classes(None)


def test_builtin_metrics_pickle_as_themselves():
    assert pickle.loads(pickle.dumps(metrics.auc)) is metrics.auc


@pytest.mark.parametrize("labels", [[0, 2], [0, 1], [2, 5, 0]])
def test_a_confusion_matrix_counts_only_the_labels_asked_for(labels):
    y, predictions, weights = [0, 1, 2, 2], [0, 1, 2, 0], [1, 2, 3, 4]
    expected = oracle.confusion_matrix(y, predictions, labels=labels, sample_weight=weights)
    assert_allclose(metrics.confusion_matrix(y, predictions, weights, labels), expected)


@pytest.mark.parametrize("y", [[0, 1, 3], [0, 3, 3]])
def test_probabilities_of_a_class_that_y_lacks_are_refused(y):
    with pytest.raises(InputError, match="one column for each class"):
        metrics.log_loss(y, np.full((3, 4), 0.25))
