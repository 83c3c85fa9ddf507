"""Features and learners in ONNX. They start from the encoder's float32 and work in float64."""

from functools import reduce, singledispatch
from itertools import groupby
from operator import mul
from typing import Any

import numpy as np

from fivefold.arrays import Array, Output
from fivefold.encoding import Encoder
from fivefold.export.encoders import encode, refusal
from fivefold.export.forest import add_trees
from fivefold.export.graph import Tensor, for_each_row, hstack, take
from fivefold.export.neighbours import mean_votes
from fivefold.features import RBF, Polynomial
from fivefold.hypotheses import MLP, Linear
from fivefold.learners.constant import Constant
from fivefold.learners.learner import Learner
from fivefold.learners.neighbours import KNNClassifier, KNNRegressor
from fivefold.learners.trees import BoostedTrees
from fivefold.losses import Poisson


def predict(learner: Any, values: Tensor, output: Output) -> Tensor:
    """The learner's features, then its `predict_encoded`: [rows, outputs]."""
    for step in learner.features_:
        values = _transform(step, values)
    return _predict_encoded(learner, values.astype(float), output)


def probabilities(scores: Tensor, classes: int) -> Tensor:
    """Softmax, or the sigmoid of two classes' one score. ONNX's Sigmoid may round its tails."""
    return 1 / (1 + np.exp(-scores)) if classes == 2 else scores.apply("Softmax", axis=1)


@singledispatch
def _transform(step: Any, X: Tensor) -> Tensor:
    raise refusal(step)


_transform.register(Encoder, encode)


@_transform.register
def _polynomial(step: Polynomial, X: Tensor) -> Tensor:
    degrees = [np.array(list(terms)) for _, terms in groupby(step.terms_, len)]
    return hstack([reduce(mul, map(X.columns, terms.T)) for terms in degrees])


@_transform.register
def _rbf(step: RBF, X: Tensor) -> Tensor:
    X, norms = X.astype(float), np.einsum("ij,ij->i", step.centres_, step.centres_, dtype=float)
    squared = (X * X).sum() - 2 * (X @ step.centres_.T) + norms
    return np.exp(squared / (-2 * step.width_**2))


@singledispatch
def _predict_encoded(learner: Any, Z: Tensor, output: Output) -> Tensor:
    raise refusal(learner)


@_predict_encoded.register
def _constant(learner: Constant, Z: Tensor, output: Output) -> Tensor:
    return for_each_row(Z, np.atleast_1d(learner.guess_).astype(float))


@_predict_encoded.register
def _trees(learner: BoostedTrees, Z: Tensor, output: Output) -> Tensor:
    scores = add_trees(learner.forest_, Z, learner.outputs_)
    if output == "probabilities":
        return probabilities(scores, len(learner.classes_))
    return np.exp(scores) if learner.loss == "poisson" else scores


@_predict_encoded.register
def _neighbours(learner: KNNClassifier | KNNRegressor, Z: Tensor, output: Output) -> Tensor:
    classes, by_distance = len(getattr(learner, "classes_", ())), learner.weights == "distance"
    votes = mean_votes(Z, learner.X_, learner.y_, learner.weights_, learner.k, by_distance, classes)
    return votes.columns([1]) if classes == 2 else votes


@_predict_encoded.register
def _learner(learner: Learner, Z: Tensor, output: Output) -> Tensor:
    if len(getattr(learner, "classes_", ())) == 1:
        return for_each_row(Z, np.ones(1))
    parameters = [array.astype(np.float32) for array in learner.parameters_]  # as it uses them
    scores = _scores(learner.hypothesis or Linear(), parameters, Z)
    if output == "probabilities":
        return probabilities(scores, len(learner.classes_))
    return np.exp(scores) if isinstance(learner.loss, Poisson) else scores


@singledispatch
def _scores(hypothesis: Any, parameters: list[Array], X: Tensor) -> Tensor:
    raise refusal(hypothesis)


@_scores.register
def _linear(hypothesis: Linear, parameters: list[Array], X: Tensor) -> Tensor:
    return X @ parameters[0] + (parameters[1] if hypothesis.bias else 0)


@_scores.register
def _network(hypothesis: MLP, parameters: list[Array], X: Tensor) -> Tensor:
    if hypothesis.activation != "relu":
        raise refusal(hypothesis)
    layers = 2 * (len(hypothesis.hidden) + 1)
    if tables := parameters[layers:]:
        codes = [X.columns(j).astype(np.int64) for j in range(-len(tables), 0)]
        vectors = [X.like(take(table, code)) for table, code in zip(tables, codes, strict=True)]
        X = hstack([X.apply("Slice", [0], [-len(tables)], [1]), *vectors])
    for layer in range(0, layers, 2):
        X = (X.apply("Relu") if layer else X) @ parameters[layer] + parameters[layer + 1]
    return X
