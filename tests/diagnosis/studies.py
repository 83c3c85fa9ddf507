"""Inputs to a diagnosis, built by hand around scikit-learn's models."""

import numpy as np
from internals import task_of
from sklearn.base import clone, is_classifier

from fivefold import metrics
from fivefold.diagnosis import DiagnosisInputs
from fivefold.runtime.heads import Head, RegressionHead
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOutPredictions
from fivefold.tasks.numbers.conformal import fit_conformal


def rows_of(X):
    return Rows(tuple(Column(f"x{j}", "number") for j in range(X.shape[1])), np.asarray(X, float))


def study_of(model, X, y, metric=None):
    """The first 60% of rows are the fold's training side, then 20% are held and 20% the test."""
    rows, task = rows_of(X), task_of(np.unique(y) if is_classifier(model) else None)
    train, held, test = np.split(np.arange(len(y)), [len(y) * 3 // 5, len(y) * 4 // 5])
    targets = Targets(y.astype(np.intp) if task.class_count else y)

    def fitted_on(size):
        fitted = clone(model).fit(X[train[:size]], y[train[:size]])

        def predict(rows):
            if not task.class_count:
                return fitted.predict(rows.values)
            return task.positive_or_all_class_columns(fitted.predict_proba(rows.values))

        return predict, train[:size]

    predict, _ = fitted_on(len(train))
    return DiagnosisInputs(
        metric=metric or (metrics.log_loss if task.class_count else metrics.mse),
        training_rows=rows[: test[0]],
        training_targets=targets[: test[0]],
        fold_train_indices=train,
        fold_held_out_indices=held,
        fold_predict=predict,
        refit_top_member=fitted_on,
        top_member_fit_seconds=0.01,
        evaluation_predictions=HeldOutPredictions(
            task, targets[test], predict(rows[test]), np.arange(len(test))
        ),
        evaluation_row_positions=test,
        prediction_head=Head()
        if task.class_count
        else RegressionHead(fit_conformal(rows[held], targets[held], predict(rows[held]))),
        evaluation_rows=rows[test],
    )
