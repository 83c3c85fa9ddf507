"""Reverse-mode automatic differentiation of plain NumPy code, over whole arrays."""

from fivefold.autodiff import array_rules, elementwise  # noqa: F401  (they register rules)
from fivefold.autodiff.gradients import check_gradient, grad, value_and_grad
from fivefold.autodiff.stable import logsumexp, sigmoid, softmax, softplus
from fivefold.autodiff.tracer import primitive

__all__ = [
    "check_gradient",
    "grad",
    "logsumexp",
    "primitive",
    "sigmoid",
    "softmax",
    "softplus",
    "value_and_grad",
]
