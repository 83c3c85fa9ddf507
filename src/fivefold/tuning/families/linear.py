"""The linear family: linear models on the columns, on their splines, and on the n-grams of text."""

import numpy as np

from fivefold.encoding import Encoder, LinearSpline, Ngrams, Scaled
from fivefold.learners.custom_loss import CustomLoss
from fivefold.learners.learner import Learner
from fivefold.losses import Squared
from fivefold.optimizers import Newton
from fivefold.penalties import L1, L2
from fivefold.tuning.family import BaseFamily, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_MAX_SPLINE_COLUMNS = 200
_MAX_CELLS_PER_FOLD = 8e7  # a stored n-gram counts as four cells
_DISTINCT_NGRAM_SHARE = 0.7
_TEXT_VECTOR_COMPONENTS = 192  # principal components of a pretrained encoder's vectors
_WORD_NGRAMS_PER_CHAR = 0.4
# Each path is the strongest and the weakest strength times the rows (for L1, times their square
# root), then the count of strengths.
_L1_PATH_ENDS_AND_COUNT = 2, 0.01, 8
_L2_PATH_ENDS_AND_COUNT = 1000.0, 0.1, 7
_RIDGE_PATH_ENDS_AND_COUNT = 1e4, 1e-4, 17  # each further strength is nearly free
# Cross-entropy has far less curvature than the regression losses, so it needs weaker penalties.
_TEXT_L2_ENDS_AND_COUNT_BY_TASK = {"classification": (10.0, 0.1, 3), "regression": (1000.0, 1.0, 4)}
# On a user's loss Newton's method converges only linearly, so it is stopped sooner.
_NEWTON_FOR_CUSTOM_LOSS = Newton(tolerance=3e-4, steps=15)
_NEWTON_FOR_NGRAMS = Newton(tolerance=1e-2)  # further steps cost most and change no score
# The cost model for fitting one path, and for predicting one row.
_BASE_SECONDS_PER_PATH = 0.005
_MATRIX_FREE_SECONDS_PER_CELL = 3e-7
_GRAM_SECONDS_PER_FLOP = 4e-11
_SOLVE_SECONDS_PER_FLOP = 5e-10
_NEWTON_SECONDS_PER_ROW = 1e-6
_NEWTON_SECONDS_PER_CELL = 2e-8
_HESSIAN_SECONDS_PER_FLOP = 5e-11
_L1_TIME_FACTOR = 3
_PREDICT_SECONDS_PER_CELL = 4e-9
_PREDICT_SECONDS_PER_CHAR = 2e-7


class Linear(BaseFamily):
    name, supports_out_of_core = "linear", True

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.text_column_count else 0.9 if not stats.has_many_classes else 0.15

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        plain = {"knots": 0, "scaling": "standard", "penalty": "l2"}
        plain |= {"characters": 4} if stats.text_column_count else {}
        if stats.has_many_classes and not stats.text_column_count:  # one solve fits every class
            return [plain | {"indicators": True}, plain]
        sparse_splines = {
            "knots": 4,
            "scaling": "log",
            "penalty": "l2" if stats.text_column_count else "l1",
        }
        changes: list[Settings] = [{}, sparse_splines, {"knots": 8}]
        if stats.has_skewed_target:
            first = 0 if stats.has_extreme_skew else 1
            changes[first:] = [change | {"log_target": True} for change in changes[first:]]
        return [
            plain | change
            for change in changes[
                : 3 if 0 < stats.numeric_column_count <= _MAX_SPLINE_COLUMNS else 1
            ]
        ]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        space: SearchSpace = {
            "knots": (0, 4, 8, 16)
            if 0 < stats.numeric_column_count <= _MAX_SPLINE_COLUMNS
            else (0,),
            "scaling": ("standard", "log") if stats.numeric_column_count else ("standard",),
            "penalty": ("l2", "l1"),
            "log_target": stats.log_target_options(),
        }
        if stats.text_column_count:
            space["characters"] = (0, 3, 4, 5)
        return space

    def _encoded_width(self, settings: Settings, stats: DatasetStats) -> int:
        vectors = _TEXT_VECTOR_COMPONENTS * stats.text_column_count if stats.text_encoder else 0
        return stats.one_hot_width + settings["knots"] * stats.numeric_column_count + vectors

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        width, rows = self._encoded_width(settings, stats), stats.max_train_rows
        terms = (
            stats.characters_per_row
            * (settings["characters"] + _WORD_NGRAMS_PER_CHAR)
            * _DISTINCT_NGRAM_SHARE
            if stats.text_column_count
            else 0
        )
        if rows * (width + 4 * terms) > _MAX_CELLS_PER_FOLD:
            return np.inf
        if stats.text_column_count or (width > rows and not settings.get("indicators")):
            # The solver is matrix-free.
            solve = (
                _MATRIX_FREE_SECONDS_PER_CELL
                * rows
                * (width + terms)
                * stats.task.output_count**0.8
            )
        elif getattr(stats.loss, "quadratic", False) or settings.get("indicators"):
            solve = _GRAM_SECONDS_PER_FLOP * rows * width**2 + _SOLVE_SECONDS_PER_FLOP * width**3
        else:
            solve = (
                rows
                * stats.task.output_count
                * (_NEWTON_SECONDS_PER_ROW + _NEWTON_SECONDS_PER_CELL * width)
                + _HESSIAN_SECONDS_PER_FLOP * rows * width**2
            )
        return stats.encoding_seconds(width) + (_BASE_SECONDS_PER_PATH + solve) * (
            _L1_TIME_FACTOR if settings["penalty"] == "l1" else 1
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [Scaled(settings["scaling"]), *stats.category_encoding_steps()]
        steps += [LinearSpline(settings["knots"])] if settings["knots"] else []
        steps += [Ngrams(settings["characters"])] if stats.text_column_count else []
        steps += stats.text_vector_steps(_TEXT_VECTOR_COMPONENTS)
        encoder, indicators = Encoder(steps), settings.get("indicators")
        loss = Squared() if indicators else stats.smooth_loss
        penalty: type[L1 | L2]
        if settings["penalty"] == "l1":
            penalty = L1
            strengths = np.geomspace(*_L1_PATH_ENDS_AND_COUNT) / np.sqrt(stats.max_train_rows)
        else:
            path = (
                _RIDGE_PATH_ENDS_AND_COUNT
                if getattr(loss, "quadratic", False)
                else _L2_PATH_ENDS_AND_COUNT
            )
            path = (
                _TEXT_L2_ENDS_AND_COUNT_BY_TASK[stats.task.kind]
                if stats.text_column_count
                else path
            )
            penalty, strengths = L2, np.geomspace(*path) / stats.max_train_rows
        width = self._encoded_width(settings, stats)
        optimizer = _NEWTON_FOR_NGRAMS if stats.text_column_count else None
        optimizer = _NEWTON_FOR_CUSTOM_LOSS if isinstance(loss, CustomLoss) else optimizer
        return Recipe(
            [Learner(encoder, None, loss, penalty(s), optimizer) for s in strengths.tolist()],
            "strength",
            strengths.tolist(),
            answer_cost=lambda _: (
                _PREDICT_SECONDS_PER_CELL * width
                + _PREDICT_SECONDS_PER_CHAR * stats.characters_per_row
            ),
            classifier_output_form="indicators" if indicators else "logits",
        )
