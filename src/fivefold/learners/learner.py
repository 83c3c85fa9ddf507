"""`Learner`, an estimator built from features, a hypothesis, a loss, a penalty and an optimiser."""

import copy
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags, TransformerTags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from fivefold.arrays import Array, Matrix, Output
from fivefold.errors import InputError, check_count, unknown
from fivefold.features.base import FLOATS, new_rows, row_weights, training_rows
from fivefold.kernels.threads import blocks
from fivefold.learners import parts, targets
from fivefold.learners.base import (
    apply_features,
    as_steps,
    checked_numbers,
    fit_features,
)
from fivefold.objective import Layout, Objective, Solution
from fivefold.objective.gradients import WAYS
from fivefold.objective.settings import name_of
from fivefold.runtime.predictors import Constant, Network

_ROWS_AT_ONCE = 8192  # bounds the memory of a network's hidden layers in prediction


class Learner(parts.FiveParts):
    """An estimator that minimises the weighted mean of `loss` over the rows, plus `penalty`.

    The defaults are no features, `Linear()`, `Squared()`, no penalty, and the fastest optimiser
    that suits those parts. `gradient` is "automatic", "manual", "symbolic" or "numerical".
    `class_weight` is "balanced" or a mapping from class to weight.

    A fitted learner has `solution_` and `parameters_`, which is [W1, b1, W2, b2, ...] with each W
    of shape [inputs, outputs]. A linear learner also has `coef_` and `intercept_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, validation: Any = None) -> Self:
        """Trains on X and y. `validation` is held-out rows, `(X, y)` or `(X, y, weights)`.

        With validation rows, an optimiser that takes small steps keeps the parameters that scored
        best on those rows, and stops early when the hypothesis's `patience` runs out.
        """
        if as_steps(self.features):
            self.note_input(X)
        else:
            X = training_rows(self, X)
        rows = (
            X.shape[0]
            if hasattr(X, "shape")
            else len(X if hasattr(X, "__len__") else np.asarray(X))
        )
        y, weights = targets.checked(y, rows, self._loss), row_weights(sample_weight, rows)
        self._check_settings(y)
        self.features_, Z = fit_features(self.features, X, y, weights)
        self._train(
            self.objective_for(checked_numbers(Z) if self.features_ else Z, y, weights, validation)
        )
        self.target_shape_ = y.shape[1:]
        optimizer = self.solution_.optimizer
        if not (self.solution_.converged or getattr(optimizer, "fixed_length", False)):
            warnings.warn(
                f"{name_of(optimizer)} did not converge in {self.solution_.steps} steps. Scale the "
                "columns with Standardize(), add a penalty, or allow more steps.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _check_settings(self, y: Array) -> None:
        parts.check_parts(self._hypothesis, self._loss, self.penalty, self._optimizer())
        if self.gradient not in WAYS:
            raise unknown("gradient", self.gradient, WAYS)
        if self.class_weight is not None and not self._classifies:
            raise InputError("class_weight needs a loss that classifies, such as CrossEntropy().")
        if self._classifies and (y == y[0]).all():
            raise InputError(f"y holds only one class, {y[0]}. A classifier needs two or more.")

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        return self._train(self.objective_for(Z, y, weights))

    def objective_for(
        self, Z: Matrix, y: Array, weights: Array | None, validation: Any = None
    ) -> Objective:
        """Returns the objective to minimise on the encoded features Z. Also sets a classifier's
        `classes_`."""
        if self._classifies:
            self.classes_ = np.unique(y)
            outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        else:
            outputs = y[0].size
        Z = Z if Z.dtype in FLOATS else Z.astype(float)
        objective = Objective(
            self._hypothesis,
            self._loss,
            self.penalty,
            Z.tocsr() if sparse.issparse(Z) else Z,
            *self._weighted(y, weights),
            outputs,
            self.gradient,
            parts.seed_from(self.random_state),
        )
        if validation is not None:
            return targets.validated_on(objective, *self._validation_rows(validation, outputs))
        if getattr(self.hypothesis, "patience", None):
            return targets.holding_out(objective, self.hypothesis.validation_share)
        return objective

    def _weighted(self, y: Array, weights: Array | None) -> tuple[Array, Array]:
        """Returns y in the form that the loss expects, and row weights that sum to 1."""
        y = targets.positions(y, self.classes_) if self._classifies else targets.as_numbers(y)
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        if self.class_weight is not None:
            weights = (
                weights * targets.class_weights(self.class_weight, self.classes_, y, weights)[y]
            )
        return y, weights / weights.sum()

    def _validation_rows(self, validation: Any, outputs: int) -> tuple[Matrix, Array, Array]:
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise InputError("validation must be held-out rows: (X, y) or (X, y, weights).")
        X, y, weights = [*validation, None][:3]
        Z = self._encoded(X)
        y = targets.checked(y, Z.shape[0], self._loss)
        if not self._classifies and y[0].size != outputs:
            raise InputError(
                f"The validation y must have {outputs} columns, as the training y has."
            )
        return Z, *self._weighted(y, row_weights(weights, len(y)))

    def _train(self, objective: Objective) -> Self:
        solution = self._optimizer(objective.X).minimize(objective)
        classes = self.classes_ if self._classifies else None
        return self.adopt(solution, objective.X.shape[1], objective.outputs, classes)

    def stages(
        self, Z: Matrix, y: Array, weights: Array | None, stops: Sequence[int]
    ) -> Iterator[Self]:
        """Trains once, and yields a fitted copy after each number of epochs in `stops`."""
        optimizer, learner = self._optimizer(Z), copy.copy(self)
        if not hasattr(optimizer, "stages"):
            raise InputError(f"{name_of(optimizer)} has no epochs to stop at. Use SGD() or Adam().")
        objective = learner.objective_for(Z, y, weights)
        classes = learner.classes_ if self._classifies else None
        for solution in optimizer.stages(objective, stops):
            yield copy.copy(learner).adopt(solution, Z.shape[1], objective.outputs, classes)

    def streamed(
        self,
        Z: Matrix,
        y: Array,
        parts: Iterable[tuple[Matrix, Array, Array | None, float, float]],
    ) -> Iterator[Self]:
        """Trains on rows that arrive in batches, and yields a fitted copy after each batch.

        A batch is X, y, weights, and the shares of the whole run, from 0 to 1, at which the batch
        starts and ends. Z and y are example rows, which must include every class.
        """
        learner = copy.copy(self)
        objective = learner.objective_for(Z, y, None)
        classes, kind = learner.classes_ if self._classifies else None, objective.X.dtype
        weighted = (
            (X.astype(kind, copy=False), *learner._weighted(own, weights), *stretch)
            for X, own, weights, *stretch in parts
        )
        for solution in self.optimizer.streamed(objective, weighted):
            yield copy.copy(learner).adopt(solution, Z.shape[1], objective.outputs, classes)

    def adopt(self, solution: Solution, inputs: int, outputs: int, classes: Array | None) -> Self:
        """Makes this learner fitted, from a solution for `inputs` encoded columns that may have
        been computed elsewhere."""
        self.solution_ = solution
        self.shapes_ = self._hypothesis.shapes(inputs, outputs)
        self.target_shape_ = () if outputs == 1 or self._classifies else (outputs,)
        self.parameters_ = Layout(self.shapes_).split(solution.parameters)
        self.features_ = getattr(self, "features_", [])
        if self._classifies and classes is not None:
            self.classes_ = np.asarray(classes)
        return self

    @cached_property
    def parameters_(self) -> list[Array]:
        """The weights and biases, as views of the solution's flat vector. They are not saved, but
        are rebuilt after loading."""
        check_is_fitted(self)
        return Layout(self.shapes_).split(self.solution_.parameters)

    @property
    def coef_(self) -> Array:
        """The coefficients: [inputs] for a regressor of one target, else [outputs, inputs]."""
        W = self._linear_parameters()[0]
        return W.T if self._classifies or self.target_shape_ else W[:, 0]

    @property
    def intercept_(self) -> Any:
        W, *bias = self._linear_parameters()
        b = bias[0] if bias else np.zeros(W.shape[1])
        return b if self._classifies or self.target_shape_ else b[0]

    def _linear_parameters(self) -> list[Array]:
        if not getattr(self._hypothesis, "affine", False):
            raise AttributeError("Only a linear learner has coef_ and intercept_. See parameters_.")
        return self.parameters_

    def _encoded(self, X: Any) -> Matrix:
        if not getattr(self, "features_", None):
            return new_rows(self, X)
        return checked_numbers(apply_features(self.features_, X))

    def _scores(self, Z: Matrix) -> Array:
        """Returns the hypothesis's raw outputs, [rows, outputs], in the dtype of Z."""
        hypothesis = self._hypothesis
        parameters = [array.astype(Z.dtype, copy=False) for array in self.parameters_]
        if Z.shape[0] <= _ROWS_AT_ONCE or getattr(hypothesis, "affine", False):
            return hypothesis(parameters, Z)
        return np.vstack(
            [hypothesis(parameters, Z[rows]) for rows in blocks(Z.shape[0], _ROWS_AT_ONCE)]
        )

    def predict_encoded(self, Z: Matrix, output: Output = "predictions") -> Array:
        scores, loss = self._scores(Z), self._loss
        if self._classifies and len(self.classes_) == 1:  # a fold may hold just one class
            return np.zeros(len(scores), int) if output == "predictions" else np.ones_like(scores)
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        if self._classifies and output == "scores":
            return scores
        if self._classifies and output == "probabilities":
            if not hasattr(loss, "probabilities"):
                raise InputError(f"{name_of(loss)} gives no probabilities. Use CrossEntropy().")
            return loss.probabilities(scores)
        if hasattr(loss, "predict"):
            return np.asarray(loss.predict(scores), np.intp if self._classifies else None)
        if self._classifies:
            return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        return scores

    def predictor(self) -> Callable[[Matrix], Array]:
        if self._classifies and len(self.classes_) == 1:
            return Constant(np.ones(1))
        hypothesis, log_link = self.hypothesis, getattr(self.loss, "log_link", False)
        if hasattr(hypothesis, "predictor"):
            return hypothesis.predictor(self.parameters_, log_link)
        embedded = len(getattr(hypothesis, "embedded", ()))
        smooth = getattr(hypothesis, "activation", None) == "smooth_relu"
        return Network(self.solution_.parameters, self.shapes_, embedded, log_link, smooth)

    def predict(self, X: Any) -> Array:
        answers = self.predict_encoded(self._encoded(X))
        if self._classifies:
            return self.classes_[answers]
        return answers[:, None] if self.target_shape_ == (1,) else answers

    @available_if(lambda self: self._classifies)
    def decision_function(self, X: Any) -> Array:
        """Returns the raw scores: [rows, classes], or [rows] for the second of two classes."""
        return self.predict_encoded(self._encoded(X), "scores")

    @available_if(lambda self: self._classifies and hasattr(self.loss, "probabilities"))
    def predict_proba(self, X: Any) -> Array:
        p = self.predict_encoded(self._encoded(X), "probabilities")
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p

    @available_if(lambda self: getattr(self.hypothesis, "hidden", ()))
    def transform(self, X: Any, layer: int = -1) -> Array:
        """Returns a hidden layer's activations for X. Layer 0 is the first, and −1 the last."""
        Z, count = self._encoded(X), len(self.hypothesis.hidden)
        check_count("layer", layer, -count)
        if layer >= count:
            raise InputError(f"There is no layer {layer}: the hidden layers are 0 to {count - 1}.")
        Z = Z.astype(self.parameters_[0].dtype, copy=False)
        return self.hypothesis.representation(self.parameters_, Z, layer % count + 1)

    @available_if(lambda self: getattr(self.hypothesis, "hidden", ()))
    def fit_transform(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        return self.fit(X, y, sample_weight).transform(X)

    @available_if(lambda self: getattr(self.hypothesis, "hidden", ()))
    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self)
        return np.array([f"learner{j}" for j in range(self.hypothesis.hidden[-1])], object)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns accuracy for a classifier, and R² for a regressor."""
        metric = accuracy_score if self._classifies else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return "solution_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        if self._classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        if hasattr(self, "transform"):
            tags.transformer_tags = TransformerTags()
        return tags
