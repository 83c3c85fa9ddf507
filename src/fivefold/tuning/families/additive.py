"""The additive model family, for users who must be able to read every number in their model."""

import numpy as np

from fivefold.encoding import AdditiveTerms, Encoder
from fivefold.learners.additive import AdditiveModel
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_LEARNING_RATE_AT_UNIT_EFFORT = 0.03  # at an effort of 1
_TYPICAL_ROUNDS_TIMES_RATE = 6  # rounds × learning rate at which most tables stop
# The stopping points grow geometrically, and are measured in rounds × learning rate.
_FIRST_STOP_ROUNDS_TIMES_RATE = 0.15
_STOPPING_POINT_COUNT = 22
_STOPPING_POINT_RATIO = 1.3
_MAX_PAIR_TERMS = 8
_LARGE_TABLE_ROWS = 5000  # more rows than this can support less smooth curves
# The cost model for one boosting round.
_SECONDS_PER_ROUND = 1e-4
_ROUND_SECONDS_PER_TERM = 1e-5
_ROUND_SECONDS_PER_ROW = 4e-8
_ROUND_SECONDS_PER_CELL = 4e-9
_PREDICT_SECONDS_PER_TERM = 5e-8


class Additive(BaseFamily):
    name, min_effort = "additive", 1 / 4
    by_default = can_blend = False
    monotonic = True

    def unsupported_reason(self, stats: DatasetStats) -> str | None:
        return (
            None
            if stats.numeric_column_count or stats.level_counts
            else "has no term for free text"
        )

    def _log_target_options(self, stats: DatasetStats) -> tuple[bool, ...]:
        """Allow a log target only if every value is positive. The exp of a sum is as easy to work
        out by hand as the sum, unless zeros force a shift."""
        return stats.log_target_options() if stats.has_positive_target else (False,)

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first: Settings = {
            "pairs": _MAX_PAIR_TERMS,
            "tries": 16 if stats.max_train_rows > _LARGE_TABLE_ROWS else 2,
        }
        first |= {
            "smoothing": 100.0,
            "threshold": 0.5,
            "log_target": self._log_target_options(stats)[0],
        }
        changes: list[Settings] = [{}, {"pairs": 0}, {"threshold": 1.2}, {"log_target": False}]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return {
            "pairs": (0, _MAX_PAIR_TERMS // 2, _MAX_PAIR_TERMS),
            "tries": Between(1, 64),
            "smoothing": Between(5.0, 1000.0),
            "threshold": Between(0.0, 2.0),
            "log_target": self._log_target_options(stats),
        }

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        terms = stats.numeric_column_count + len(stats.level_counts) + settings["pairs"]
        per_round = (
            _SECONDS_PER_ROUND
            + _ROUND_SECONDS_PER_TERM * terms
            + stats.max_train_rows * (_ROUND_SECONDS_PER_ROW + _ROUND_SECONDS_PER_CELL * terms)
        )
        rounds = _TYPICAL_ROUNDS_TIMES_RATE * effort / _LEARNING_RATE_AT_UNIT_EFFORT
        return 10 * stats.encoding_seconds(terms) + rounds * per_round * stats.task.output_count

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        rate = _LEARNING_RATE_AT_UNIT_EFFORT / effort
        encoder = Encoder([AdditiveTerms(settings["pairs"], (*stats.monotonic_sign_by_column,))])
        parameters = {name: settings[name] for name in ("tries", "smoothing", "threshold")}
        model = AdditiveModel(
            encoder,
            stats.loss,
            rate=rate,
            monotonic=stats.monotonic_sign_by_column,
            random_state=seed,
            **parameters,
        )
        stops = np.ceil(
            _FIRST_STOP_ROUNDS_TIMES_RATE
            * _STOPPING_POINT_RATIO ** np.arange(_STOPPING_POINT_COUNT)
            / rate
        )
        return Recipe(
            [model],
            "rounds",
            np.unique(stops).astype(int).tolist(),
            answer_cost=lambda fitted: _PREDICT_SECONDS_PER_TERM * len(fitted.tables_.starts),
            patience=2,
            reported_settings={"rate": rate},
        )
