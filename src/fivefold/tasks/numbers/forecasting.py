"""The regression task inside a forecast: predicting a series' deviation from the classical
forecast, in units of that forecast's usual error."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.runtime.links import ClassifierOutputForm, NumberLink, RangeClip
from fivefold.targets import Targets
from fivefold.tasks.numbers.regression import Regression


@dataclass(frozen=True)
class ForecastDeviationRegression(Regression):
    """Regression that never transforms its target, which is already standardised and has a
    meaningful zero."""

    def should_try_log_target(self, y: Array, loss: Any) -> bool:
        return False

    def make_link(
        self,
        targets: Targets,
        loss: Any,
        form: ClassifierOutputForm,
        logged: bool,
        rescaled: bool = True,
    ) -> NumberLink:
        return NumberLink()

    def calibrate_link(
        self, link: NumberLink, outputs: Array, targets: Targets, loss: Any, later: bool
    ) -> NumberLink:
        """Returns the link unchanged. A backtest's bias mostly reflects its few dates, and would
        not last."""
        return link

    def fit_final_link(
        self, predictions: Array, targets: Targets, training: Targets, calibrate: bool
    ) -> RangeClip:
        return RangeClip(-np.inf, np.inf)
