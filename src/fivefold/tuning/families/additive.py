"""The additive model family, for users who must be able to read every number in their model."""

import numpy as np

from fivefold.encoding import Encoder, Terms
from fivefold.learners.additive import AdditiveModel
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_RATE = 0.03  # at an effort of 1
_USUAL_PATH = 6  # rounds × learning rate at which most tables stop
# The stopping points grow geometrically, and are measured in rounds × learning rate.
_FIRST_STOP = 0.15
_STOPS = 22
_GROWTH = 1.3
_PAIRS = 8
_MANY_ROWS = 5000  # more rows than this can support less smooth curves
# The cost model for one boosting round.
_A_ROUND = 1e-4
_A_TERM = 1e-5
_A_ROW = 4e-8
_A_CELL = 4e-9
_ANSWER_TERM = 5e-8


class Additive(BaseFamily):
    name, least_effort = "additive", 1 / 4
    by_default = blends = False
    monotonic = True

    def objection(self, stats: DatasetStats) -> str | None:
        return None if stats.numbers or stats.levels else "has no term for free text"

    def _log_options(self, stats: DatasetStats) -> tuple[bool, ...]:
        """Allow a log target only if every value is positive. The exp of a sum is as easy to work
        out by hand as the sum, unless zeros force a shift."""
        return stats.log_options() if stats.positive else (False,)

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first: Settings = {"pairs": _PAIRS, "tries": 16 if stats.rows > _MANY_ROWS else 2}
        first |= {"smoothing": 100.0, "threshold": 0.5, "log_target": self._log_options(stats)[0]}
        changes: list[Settings] = [{}, {"pairs": 0}, {"threshold": 1.2}, {"log_target": False}]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "pairs": (0, _PAIRS // 2, _PAIRS),
            "tries": Between(1, 64),
            "smoothing": Between(5.0, 1000.0),
            "threshold": Between(0.0, 2.0),
            "log_target": self._log_options(stats),
        }

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        terms = stats.numbers + len(stats.levels) + settings["pairs"]
        a_round = _A_ROUND + _A_TERM * terms + stats.rows * (_A_ROW + _A_CELL * terms)
        rounds = _USUAL_PATH * effort / _RATE
        return 10 * stats.encoding_cost(terms) + rounds * a_round * stats.task.outputs

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        rate, encoder = _RATE / effort, Encoder([Terms(settings["pairs"], (*stats.monotonic,))])
        own = {name: settings[name] for name in ("tries", "smoothing", "threshold")}
        model = AdditiveModel(
            encoder, stats.loss, rate=rate, monotonic=stats.monotonic, random_state=seed, **own
        )
        stops = np.ceil(_FIRST_STOP * _GROWTH ** np.arange(_STOPS) / rate)
        return Recipe(
            [model],
            "rounds",
            np.unique(stops).astype(int).tolist(),
            answer_cost=lambda fitted: _ANSWER_TERM * len(fitted.tables_.starts),
            patience=2,
            shown={"rate": rate},
        )
