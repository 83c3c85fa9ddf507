"""An adapter that lets any scikit-learn estimator act as a fivefold learner."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.budget import check_deadline
from fivefold.learners.base import SupervisedLearner
from fivefold.runtime import predictors
from fivefold.storage import UserEstimator

_POLL_SECONDS = 0.1  # between checks of the deadline


def _run_with_deadline(work: Callable[[], Any]) -> Any:
    """Runs `work` on another thread and returns its result, or raises if the deadline passes.

    Another library's code cannot be interrupted and may never return, so the thread may be
    abandoned. The thread is a daemon, because Python waits for other threads before it exits.
    """
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(work())
        except BaseException as error:
            answer.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], daemon=True).start()
    while not wait([answer], _POLL_SECONDS).done:
        check_deadline()
    return answer.result()


def prediction_method_name(estimator: Any) -> str:
    """Returns the name of the estimator's most informative prediction method."""
    offered = ("decision_function", "predict_proba") if is_classifier(estimator) else ()
    return next((method for method in offered if hasattr(estimator, method)), "predict")


def sample_weight_arguments(estimator: Any, weights: Array) -> dict[str, Array]:
    """Returns the keyword arguments that pass `weights` to the estimator's `fit`.

    The result is empty if the estimator, or a pipeline's last step, takes no weights.
    """
    if not isinstance(estimator, Pipeline):
        return {"sample_weight": weights} if has_fit_parameter(estimator, "sample_weight") else {}
    given = [
        {f"{name}__{key}": weights for key in sample_weight_arguments(step, weights)}
        for name, step in estimator.steps
        if hasattr(step, "fit")
    ]
    return {key: weights for step in given for key in step} if given[-1] else {}


class SklearnAdapter(SupervisedLearner):
    """Fits a clone of `estimator` on the encoded features. Class labels are numbered from 0.

    If the estimator takes no sample weights, rows are repeated in proportion to their weights.
    """

    def __init__(self, features: Any, estimator: UserEstimator) -> None:
        self.features = features
        self.estimator = estimator

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        estimator = clone(self.estimator.value)
        arguments = {} if weights is None else sample_weight_arguments(estimator, weights)
        if weights is not None and not arguments:
            total = np.cumsum(weights)
            rows = np.searchsorted(total, (np.arange(len(y)) + 0.5) * total[-1] / len(y))
            Z, y = Z[rows], y[rows]
        if is_classifier(estimator):
            self.classes_, y = np.unique(y, return_inverse=True)
        _run_with_deadline(partial(estimator.fit, Z.astype(float), y, **arguments))
        self.fitted_ = UserEstimator(estimator)
        return self

    def predictor(self) -> predictors.UserEstimatorPredictor:
        return predictors.UserEstimatorPredictor(
            self.fitted_, prediction_method_name(self.fitted_.value)
        )

    def predict_encoded(self, Z: Matrix, output: OutputKind) -> Array:
        return _run_with_deadline(partial(self.predictor(), Z))
