"""Predicting how far a series will lie from the classical forecast, in units of its usual error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import ClassForm, Clipped, NumberLink
from fivefold.targets import Targets
from fivefold.tasks.numbers.regression import Regression


@dataclass(frozen=True)
class Forecasting(Regression):
    """The target is on a standard scale already, and zero has a meaning, so it is left as it is."""

    def skewed(self, y: Array, loss: Any) -> bool:
        return False

    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> NumberLink:
        return NumberLink()

    def calibrated(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> NumberLink:
        """A backtest's bias is mostly that of its few moments, and would not last."""
        return link

    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> Clipped:
        return Clipped(-np.inf, np.inf)
