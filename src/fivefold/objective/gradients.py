"""The four methods of computing the objective's gradient.

The automatic, manual and symbolic methods differ in how they differentiate the loss with respect to
the scores; that derivative is then backpropagated through the hypothesis. The numerical method uses
central differences, so it only evaluates the objective.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fivefold.arrays import Array, Matrix
from fivefold.autodiff.gradients import central_differences, value_and_grad
from fivefold.autodiff.tracer import Tape, Traced, backward
from fivefold.budget import check_deadline
from fivefold.errors import InputError
from fivefold.objective.protocols import is_elastic_net
from fivefold.objective.risk import PenalisedRisk
from fivefold.objective.setting_checks import function_or_class_name

GRADIENT_METHODS = ["automatic", "manual", "symbolic", "numerical"]
_MAX_NUMERICAL_MULTIPLICATIONS = 2e9  # for one numerical gradient; they take about a second


def _no_gradient_error(loss: Any) -> InputError:
    return InputError(
        f"The loss {function_or_class_name(loss)} is piecewise constant, so it has no gradient to "
        "follow. Use optimizer=Genetic() or RandomSearch(), or a loss with a slope, such as "
        "Hinge()."
    )


def _check_gradient_method(objective: PenalisedRisk) -> None:
    """Raises InputError, with the reason, if the chosen gradient method cannot be used."""
    method, loss, size = objective.gradient_method, objective.loss, objective.layout.size
    if getattr(loss, "flat", False):
        raise _no_gradient_error(loss)
    if method == "manual" and not hasattr(loss, "derivatives"):
        raise InputError(
            f'gradient="manual" needs a hand-written derivatives(scores, y), which the loss '
            f'{function_or_class_name(loss)} lacks. Use gradient="automatic".'
        )
    if (
        method == "numerical"
        and 2 * size * size * len(objective.y) > _MAX_NUMERICAL_MULTIPLICATIONS
    ):
        raise InputError(
            f'gradient="numerical" would pass over the rows {2 * size:,} times for each step, '
            'twice for each parameter, and could take hours. Use gradient="automatic".'
        )
    if method == "numerical" and objective.dtype != np.float64:
        raise InputError(
            'gradient="numerical" is too inaccurate in float32, because of rounding errors. '
            'Use dtype="float64", or gradient="automatic".'
        )


class GradientEvaluator:
    """Evaluates the objective without its L1 term on given rows, and writes the `gradient`.

    The evaluator holds views of `parameters`, so the caller may update that vector in place between
    calls.
    """

    def __init__(self, objective: PenalisedRisk, parameters: Array) -> None:
        _check_gradient_method(objective)
        self.objective, self.parameters = objective, parameters
        self.gradient = np.empty_like(parameters)
        self._parameter_views = objective.layout.split(parameters)
        self._gradient_views = objective.layout.split(self.gradient)

    def __call__(
        self, X: Matrix, y: Array, weights: Array, rng: np.random.Generator | None = None
    ) -> float:
        if self.objective.gradient_method == "numerical":
            value = self._differentiate_numerically(X, y, weights)
        else:
            value = self._backpropagate(X, y, weights, rng)
        return value if self.objective.penalty is None else value + self._add_penalty_gradient()

    def _backpropagate(self, X: Matrix, y: Array, weights: Array, rng: Any) -> float:
        """Returns the weighted mean loss, and writes its gradient by backpropagation."""
        objective = self.objective
        tape: Tape = []
        inputs = [
            Traced(a, tape, view)
            for a, view in zip(self._parameter_views, self._gradient_views, strict=True)
        ]
        scores = objective.hypothesis(inputs, X, rng)
        if objective.gradient_method == "automatic":
            traced = objective.row_losses(scores, y)
            if type(traced) is not Traced:
                raise _no_gradient_error(objective.loss)
            losses = traced.value
            backward(traced, weights)
        else:
            losses = objective.row_losses(scores.value, y)
            backward(
                scores,
                weights[:, None] * self._loss_derivative(scores.value, y).reshape(scores.shape),
            )
        for leaf, view in zip(inputs, self._gradient_views, strict=True):
            if leaf.gradient is not view:
                view[...] = 0 if leaf.gradient is None else leaf.gradient
        return float(losses @ weights)

    def _loss_derivative(self, scores: Array, y: Array) -> Array:
        loss: Any = self.objective.loss
        scores = scores[:, 0] if self.objective.output_count == 1 else scores
        if self.objective.gradient_method == "manual":
            return loss.derivatives(scores, y)[0]
        return self.objective.symbolic_slope(scores, y)

    def _differentiate_numerically(self, X: Matrix, y: Array, weights: Array) -> float:
        """Returns the weighted mean loss, and writes its gradient by central differences."""
        mean_loss = replace(self.objective, penalty=None, X=X, y=y, weights=weights).value
        check_deadline()
        self.gradient[:] = central_differences(mean_loss, self.parameters)
        return mean_loss(self.parameters)

    def _add_penalty_gradient(self) -> float:
        """Adds the gradient of the penalty, without its L1 term, and returns that penalty."""
        objective = self.objective
        weights = self.parameters[: objective.layout.weight_count]
        if is_elastic_net(objective.penalty):
            value, gradient = objective.l2 * (weights @ weights), 2 * objective.l2 * weights
        else:
            value, gradient = value_and_grad(objective.penalty)(weights)
        self.gradient[: len(weights)] += gradient
        return float(value)
