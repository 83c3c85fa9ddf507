"""The regression task inside a forecast: predicting a series' deviation from the classical
forecast, in units of that forecast's usual error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import ClassForm, Clipped, NumberLink
from fivefold.targets import Targets
from fivefold.tasks.numbers.regression import Regression


@dataclass(frozen=True)
class Forecasting(Regression):
    """Regression that never transforms its target, which is already standardised and has a
    meaningful zero."""

    def skewed(self, y: Array, loss: Any) -> bool:
        return False

    def link(
        self, targets: Targets, loss: Any, form: ClassForm, logged: bool, rescaled: bool = True
    ) -> NumberLink:
        return NumberLink()

    def calibrated(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> NumberLink:
        """Returns the link unchanged. A backtest's bias mostly reflects its few dates, and would
        not last."""
        return link

    def final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> Clipped:
        return Clipped(-np.inf, np.inf)
