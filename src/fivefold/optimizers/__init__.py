"""Optimisers. Each has a method `minimize(objective)`, which returns a `Solution`."""

from fivefold.optimizers.descent import GradientDescent
from fivefold.optimizers.lbfgs import LBFGS
from fivefold.optimizers.newton import Analytic, Newton
from fivefold.optimizers.population import Genetic, RandomSearch
from fivefold.optimizers.schedules import CosineDecay, ExponentialDecay, InverseTimeDecay, StepDecay
from fivefold.optimizers.stochastic import SGD, Adam

__all__ = [
    "LBFGS",
    "SGD",
    "Adam",
    "Analytic",
    "CosineDecay",
    "ExponentialDecay",
    "Genetic",
    "GradientDescent",
    "InverseTimeDecay",
    "Newton",
    "RandomSearch",
    "StepDecay",
]
