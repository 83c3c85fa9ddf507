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

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.errors import InputError, check_count, unknown_name_error
from fivefold.features.base import (
    FLOAT_DTYPES,
    validate_fit_input,
    validate_predict_input,
    validate_sample_weight,
)
from fivefold.kernels.threads import block_slices
from fivefold.learners import parts, targets
from fivefold.learners.base import (
    apply_features,
    as_transformer_list,
    fit_features,
    validate_encoded_features,
)
from fivefold.objective import Objective, ParameterLayout, Solution
from fivefold.objective.gradients import GRADIENT_METHODS
from fivefold.objective.setting_checks import function_or_class_name
from fivefold.runtime.predictors import ConstantPredictor, Network, scores_to_class_indices

_PREDICT_BATCH_ROWS = 8192  # bounds the memory of a network's hidden layers in prediction


class Learner(parts.LearnerParts):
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
        if as_transformer_list(self.features):
            self.record_input_columns(X)
        else:
            X = validate_fit_input(self, X)
        rows = (
            X.shape[0]
            if hasattr(X, "shape")
            else len(X if hasattr(X, "__len__") else np.asarray(X))
        )
        y = targets.validate_targets(y, rows, self._loss)
        weights = validate_sample_weight(sample_weight, rows)
        self._check_settings(y)
        self.features_, Z = fit_features(self.features, X, y, weights)
        self._train(
            self.build_objective(
                validate_encoded_features(Z) if self.features_ else Z, y, weights, validation
            )
        )
        self.target_shape_ = y.shape[1:]
        optimizer = self.solution_.optimizer
        if not (self.solution_.converged or getattr(optimizer, "fixed_length", False)):
            warnings.warn(
                f"{function_or_class_name(optimizer)} did not converge in {self.solution_.steps} "
                "steps. Scale the columns with Standardize(), add a penalty, or allow more steps.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _check_settings(self, y: Array) -> None:
        parts.check_parts(self._hypothesis, self._loss, self.penalty, self._optimizer())
        if self.gradient not in GRADIENT_METHODS:
            raise unknown_name_error("gradient", self.gradient, GRADIENT_METHODS)
        if self.class_weight is not None and not self._is_classifier:
            raise InputError("class_weight needs a loss that classifies, such as CrossEntropy().")
        if self._is_classifier and (y == y[0]).all():
            raise InputError(f"y holds only one class, {y[0]}. A classifier needs two or more.")

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        return self._train(self.build_objective(Z, y, weights))

    def build_objective(
        self, Z: Matrix, y: Array, weights: Array | None, validation: Any = None
    ) -> Objective:
        """Returns the objective to minimise on the encoded features Z. Also sets a classifier's
        `classes_`."""
        if self._is_classifier:
            self.classes_ = np.unique(y)
            outputs = len(self.classes_) if len(self.classes_) > 2 else 1
        else:
            outputs = y[0].size
        Z = Z if Z.dtype in FLOAT_DTYPES else Z.astype(float)
        objective = Objective(
            self._hypothesis,
            self._loss,
            self.penalty,
            Z.tocsr() if sparse.issparse(Z) else Z,
            *self._targets_and_weights(y, weights),
            outputs,
            self.gradient,
            parts.seed_from_random_state(self.random_state),
        )
        if validation is not None:
            return targets.objective_with_validation_set(
                objective, *self._prepare_validation_set(validation, outputs)
            )
        if getattr(self.hypothesis, "patience", None):
            return targets.split_off_validation_set(objective, self.hypothesis.validation_share)
        return objective

    def _targets_and_weights(self, y: Array, weights: Array | None) -> tuple[Array, Array]:
        """Returns y in the form that the loss expects, and row weights that sum to 1."""
        y = (
            targets.class_indices(y, self.classes_)
            if self._is_classifier
            else targets.as_float_targets(y)
        )
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        if self.class_weight is not None:
            weights = (
                weights * targets.class_weights(self.class_weight, self.classes_, y, weights)[y]
            )
        return y, weights / weights.sum()

    def _prepare_validation_set(self, validation: Any, outputs: int) -> tuple[Matrix, Array, Array]:
        if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
            raise InputError("validation must be held-out rows: (X, y) or (X, y, weights).")
        X, y, weights = [*validation, None][:3]
        Z = self._encode_features(X)
        y = targets.validate_targets(y, Z.shape[0], self._loss)
        if not self._is_classifier and y[0].size != outputs:
            raise InputError(
                f"The validation y must have {outputs} columns, as the training y has."
            )
        return Z, *self._targets_and_weights(y, validate_sample_weight(weights, len(y)))

    def _train(self, objective: Objective) -> Self:
        solution = self._optimizer(objective.X).minimize(objective)
        classes = self.classes_ if self._is_classifier else None
        return self.set_solution(solution, objective.X.shape[1], objective.output_count, classes)

    def stages(
        self, Z: Matrix, y: Array, weights: Array | None, stops: Sequence[int]
    ) -> Iterator[Self]:
        """Trains once, and yields a fitted copy after each number of epochs in `stops`."""
        optimizer, learner = self._optimizer(Z), copy.copy(self)
        if not hasattr(optimizer, "stages"):
            raise InputError(
                f"{function_or_class_name(optimizer)} has no epochs to stop at. Use SGD() or "
                "Adam()."
            )
        objective = learner.build_objective(Z, y, weights)
        classes = learner.classes_ if self._is_classifier else None
        for solution in optimizer.stages(objective, stops):
            yield copy.copy(learner).set_solution(
                solution, Z.shape[1], objective.output_count, classes
            )

    def fit_batches(
        self, Z: Matrix, y: Array, parts: Iterable[tuple[Matrix, Array, Array | None, float, float]]
    ) -> Iterator[Self]:
        """Trains on rows that arrive in batches, and yields a fitted copy after each batch.

        A batch is X, y, weights, and the shares of the whole run, from 0 to 1, at which the batch
        starts and ends. Z and y are example rows, which must include every class.
        """
        learner = copy.copy(self)
        objective = learner.build_objective(Z, y, None)
        classes, dtype = learner.classes_ if self._is_classifier else None, objective.X.dtype
        weighted = (
            (
                X.astype(dtype, copy=False),
                *learner._targets_and_weights(batch_y, weights),
                *run_span,
            )
            for X, batch_y, weights, *run_span in parts
        )
        for solution in self.optimizer.minimize_streamed(objective, weighted):
            yield copy.copy(learner).set_solution(
                solution, Z.shape[1], objective.output_count, classes
            )

    def set_solution(
        self, solution: Solution, inputs: int, outputs: int, classes: Array | None
    ) -> Self:
        """Makes this learner fitted, from a solution for `inputs` encoded columns that may have
        been computed elsewhere."""
        self.solution_ = solution
        self.shapes_ = self._hypothesis.shapes(inputs, outputs)
        self.target_shape_ = () if outputs == 1 or self._is_classifier else (outputs,)
        self.parameters_ = ParameterLayout(self.shapes_).split(solution.parameters)
        self.features_ = getattr(self, "features_", [])
        if self._is_classifier and classes is not None:
            self.classes_ = np.asarray(classes)
        return self

    @cached_property
    def parameters_(self) -> list[Array]:
        """The weights and biases, as views of the solution's flat vector. They are not saved, but
        are rebuilt after loading."""
        check_is_fitted(self)
        return ParameterLayout(self.shapes_).split(self.solution_.parameters)

    @property
    def coef_(self) -> Array:
        """The coefficients: [inputs] for a regressor of one target, else [outputs, inputs]."""
        W = self._linear_parameters()[0]
        return W.T if self._is_classifier or self.target_shape_ else W[:, 0]

    @property
    def intercept_(self) -> Any:
        W, *bias = self._linear_parameters()
        b = bias[0] if bias else np.zeros(W.shape[1])
        return b if self._is_classifier or self.target_shape_ else b[0]

    def _linear_parameters(self) -> list[Array]:
        if not getattr(self._hypothesis, "affine", False):
            raise AttributeError("Only a linear learner has coef_ and intercept_. See parameters_.")
        return self.parameters_

    def _encode_features(self, X: Any) -> Matrix:
        if not getattr(self, "features_", None):
            return validate_predict_input(self, X)
        return validate_encoded_features(apply_features(self.features_, X))

    def _raw_scores(self, Z: Matrix) -> Array:
        """Returns the hypothesis's raw outputs, [rows, outputs], in the dtype of Z."""
        hypothesis = self._hypothesis
        parameters = [array.astype(Z.dtype, copy=False) for array in self.parameters_]
        if Z.shape[0] <= _PREDICT_BATCH_ROWS or getattr(hypothesis, "affine", False):
            return hypothesis(parameters, Z)
        return np.vstack(
            [
                hypothesis(parameters, Z[rows])
                for rows in block_slices(Z.shape[0], _PREDICT_BATCH_ROWS)
            ]
        )

    def predict_encoded(self, Z: Matrix, output: OutputKind = "predictions") -> Array:
        scores, loss = self._raw_scores(Z), self._loss
        if self._is_classifier and len(self.classes_) == 1:  # a fold may hold just one class
            return np.zeros(len(scores), int) if output == "predictions" else np.ones_like(scores)
        scores = scores[:, 0] if scores.shape[1] == 1 else scores
        if self._is_classifier and output == "scores":
            return scores
        if self._is_classifier and output == "probabilities":
            if not hasattr(loss, "probabilities"):
                raise InputError(
                    f"{function_or_class_name(loss)} gives no probabilities. Use CrossEntropy()."
                )
            return loss.probabilities(scores)
        if hasattr(loss, "predict"):
            return np.asarray(loss.predict(scores), np.intp if self._is_classifier else None)
        if self._is_classifier:
            return scores_to_class_indices(scores)
        return scores

    def predictor(self) -> Callable[[Matrix], Array]:
        if self._is_classifier and len(self.classes_) == 1:
            return ConstantPredictor(np.ones(1))
        hypothesis, log_link = self.hypothesis, getattr(self.loss, "log_link", False)
        if hasattr(hypothesis, "predictor"):
            return hypothesis.predictor(self.parameters_, log_link)
        embedded = len(getattr(hypothesis, "embedded", ()))
        smooth = getattr(hypothesis, "activation", None) == "smooth_relu"
        return Network(self.solution_.parameters, self.shapes_, embedded, log_link, smooth)

    def predict(self, X: Any) -> Array:
        answers = self.predict_encoded(self._encode_features(X))
        if self._is_classifier:
            return self.classes_[answers]
        return answers[:, None] if self.target_shape_ == (1,) else answers

    @available_if(lambda self: self._is_classifier)
    def decision_function(self, X: Any) -> Array:
        """Returns the raw scores: [rows, classes], or [rows] for the second of two classes."""
        return self.predict_encoded(self._encode_features(X), "scores")

    @available_if(lambda self: self._is_classifier and hasattr(self.loss, "probabilities"))
    def predict_proba(self, X: Any) -> Array:
        p = self.predict_encoded(self._encode_features(X), "probabilities")
        return np.column_stack([1 - p, p]) if p.ndim == 1 else p

    @available_if(lambda self: getattr(self.hypothesis, "hidden", ()))
    def transform(self, X: Any, layer: int = -1) -> Array:
        """Returns a hidden layer's activations for X. Layer 0 is the first, and −1 the last."""
        Z, count = self._encode_features(X), len(self.hypothesis.hidden)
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
        metric = accuracy_score if self._is_classifier else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return "solution_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.required = True
        if self._is_classifier:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
            tags.target_tags.multi_output = True
        if hasattr(self, "transform"):
            tags.transformer_tags = TransformerTags()
        return tags
