"""Inputs to a diagnosis, built by hand around scikit-learn's models."""

import numpy as np
from internals import task_of
from sklearn.base import clone, is_classifier

from fivefold import metrics
from fivefold.diagnosis import DiagnosisInputs
from fivefold.runtime.heads import Head, NumberHead
from fivefold.tables.rows import Column, Rows
from fivefold.targets import Targets
from fivefold.task import HeldOut
from fivefold.tasks.numbers.conformal import conformal_of


def rows_of(X):
    return Rows(tuple(Column(f"x{j}", "number") for j in range(X.shape[1])), np.asarray(X, float))


def study_of(model, X, y, metric=None):
    """The first 60% of rows are the fold's training side, then 20% are held and 20% the test."""
    rows, task = rows_of(X), task_of(np.unique(y) if is_classifier(model) else None)
    train, held, test = np.split(np.arange(len(y)), [len(y) * 3 // 5, len(y) * 4 // 5])
    targets = Targets(y.astype(np.intp) if task.classes else y)

    def fitted_on(size):
        fitted = clone(model).fit(X[train[:size]], y[train[:size]])

        def predict(rows):
            if not task.classes:
                return fitted.predict(rows.values)
            return task.compact(fitted.predict_proba(rows.values))

        return predict, train[:size]

    predict, _ = fitted_on(len(train))
    return DiagnosisInputs(
        metric=metric or (metrics.log_loss if task.classes else metrics.mse),
        rows=rows[: test[0]],
        targets=targets[: test[0]],
        fold_train=train,
        fold_held=held,
        fold_model=predict,
        leader_on=fitted_on,
        leader_seconds=0.01,
        unseen=HeldOut(task, targets[test], predict(rows[test]), np.arange(len(test))),
        positions=test,
        head=Head()
        if task.classes
        else NumberHead(conformal_of(rows[held], targets[held], predict(rows[held]))),
        unseen_rows=rows[test],
    )
