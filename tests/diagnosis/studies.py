"""Studies built by hand around scikit-learn's models."""

import numpy as np
from sklearn.base import clone, is_classifier

from fivefold import metrics
from fivefold.diagnosis import Study
from fivefold.metrics.intervals import Answers
from fivefold.tables.rows import Column, Rows
from fivefold.tuning.conformal import Conformal


def rows_of(X):
    return Rows(tuple(Column(f"x{j}", "number") for j in range(X.shape[1])), np.asarray(X, float))


def study_of(model, X, y, metric=None):
    """The first 60% of rows are the fold's training side, then 20% are held and 20% the test."""
    rows, classes = rows_of(X), len(np.unique(y)) if is_classifier(model) else 0
    train, held, test = np.split(np.arange(len(y)), [len(y) * 3 // 5, len(y) * 4 // 5])

    def fitted_on(size):
        fitted = clone(model).fit(X[train[:size]], y[train[:size]])

        def predict(rows):
            if not classes:
                return fitted.predict(rows.values)
            return fitted.predict_proba(rows.values)[:, 1 if classes == 2 else slice(None)]

        return predict, train[:size]

    predict, _ = fitted_on(len(train))
    answers = Answers(y[test], predict(rows[test]), None, np.arange(len(test)), classes)
    return Study(
        metric=metric or (metrics.log_loss if classes else metrics.mse),
        rows=rows[: test[0]],
        y=y[: test[0]],
        weights=None,
        model=predict,
        fold_train=train,
        fold_held=held,
        fold_model=predict,
        leader_on=fitted_on,
        leader_seconds=0.01,
        answers=answers,
        positions=test,
        tested=True,
        constant=answers,
        bounds=None if classes else Conformal.of(y[held], predict(rows[held])),
    )
