"""The linear family: linear models on the columns, on their splines, and on the n-grams of text."""

import numpy as np

from fivefold.encoding import Encoder, LinearSpline, Ngrams, Scaled
from fivefold.learners.learner import Learner
from fivefold.learners.own_loss import OwnLoss
from fivefold.losses import Squared
from fivefold.optimizers import Newton
from fivefold.penalties import L1, L2
from fivefold.tuning.family import BaseFamily, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import DatasetStats

_MOST_SPLINED = 200
_MOST_CELLS = 8e7  # a stored n-gram counts as four cells
_DISTINCT = 0.7
_COMPONENTS = 192  # principal components of a pretrained encoder's vectors
_WORDS = 0.4
# Each path is the strongest and the weakest strength times the rows (for L1, times their square
# root), then the count of strengths.
_L1_PATH = 2, 0.01, 8
_L2_PATH = 1000.0, 0.1, 7
_RIDGE_PATH = 1e4, 1e-4, 17  # each further strength is nearly free
# Cross-entropy has far less curvature than the regression losses, so it needs weaker penalties.
_TEXT_PATHS = {"classification": (10.0, 0.1, 3), "regression": (1000.0, 1.0, 4)}
# On a user's loss Newton's method converges only linearly, so it is stopped sooner.
_REWEIGHTING = Newton(tolerance=3e-4, steps=15)
_ROUGH = Newton(tolerance=1e-2)  # further steps cost most and change no score
# The cost model for fitting one path, and for predicting one row.
_A_PATH = 0.005
_MATRIX_FREE = 3e-7
_GRAM = 4e-11
_SOLVE = 5e-10
_NEWTON_ROW = 1e-6
_NEWTON_CELL = 2e-8
_HESSIAN = 5e-11
_L1_SLOWNESS = 3
_ANSWER_CELL = 4e-9
_ANSWER_CHARACTER = 2e-7


class Linear(BaseFamily):
    name, streams = "linear", True

    def priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.texts else 0.9 if not stats.many_classes else 0.15

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        plain = {"knots": 0, "scaling": "standard", "penalty": "l2"}
        plain |= {"characters": 4} if stats.texts else {}
        if stats.many_classes and not stats.texts:  # one solve fits every class
            return [plain | {"indicators": True}, plain]
        sparse_splines = {"knots": 4, "scaling": "log", "penalty": "l2" if stats.texts else "l1"}
        changes: list[Settings] = [{}, sparse_splines, {"knots": 8}]
        if stats.skewed:
            first = 0 if stats.explosive else 1
            changes[first:] = [change | {"log_target": True} for change in changes[first:]]
        return [
            plain | change for change in changes[: 3 if 0 < stats.numbers <= _MOST_SPLINED else 1]
        ]

    def search_space(self, stats: DatasetStats) -> Space:
        space: Space = {
            "knots": (0, 4, 8, 16) if 0 < stats.numbers <= _MOST_SPLINED else (0,),
            "scaling": ("standard", "log") if stats.numbers else ("standard",),
            "penalty": ("l2", "l1"),
            "log_target": stats.log_options(),
        }
        if stats.texts:
            space["characters"] = (0, 3, 4, 5)
        return space

    def _width(self, settings: Settings, stats: DatasetStats) -> int:
        vectors = _COMPONENTS * stats.texts if stats.text_encoder else 0
        return stats.width + settings["knots"] * stats.numbers + vectors

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        width, rows = self._width(settings, stats), stats.rows
        terms = (
            stats.characters * (settings["characters"] + _WORDS) * _DISTINCT if stats.texts else 0
        )
        if rows * (width + 4 * terms) > _MOST_CELLS:
            return np.inf
        if stats.texts or (width > rows and not settings.get("indicators")):  # matrix-free
            solve = _MATRIX_FREE * rows * (width + terms) * stats.task.outputs**0.8
        elif getattr(stats.loss, "quadratic", False) or settings.get("indicators"):
            solve = _GRAM * rows * width**2 + _SOLVE * width**3
        else:
            solve = (
                rows * stats.task.outputs * (_NEWTON_ROW + _NEWTON_CELL * width)
                + _HESSIAN * rows * width**2
            )
        return stats.encoding_cost(width) + (_A_PATH + solve) * (
            _L1_SLOWNESS if settings["penalty"] == "l1" else 1
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [Scaled(settings["scaling"]), *stats.dense_categories()]
        steps += [LinearSpline(settings["knots"])] if settings["knots"] else []
        steps += [Ngrams(settings["characters"])] if stats.texts else []
        steps += stats.text_vectors(_COMPONENTS)
        encoder, indicators = Encoder(steps), settings.get("indicators")
        loss = Squared() if indicators else stats.smooth_loss
        penalty: type[L1 | L2]
        if settings["penalty"] == "l1":
            penalty, strengths = L1, np.geomspace(*_L1_PATH) / np.sqrt(stats.rows)
        else:
            path = _RIDGE_PATH if getattr(loss, "quadratic", False) else _L2_PATH
            path = _TEXT_PATHS[stats.task.kind] if stats.texts else path
            penalty, strengths = L2, np.geomspace(*path) / stats.rows
        width = self._width(settings, stats)
        optimizer = _ROUGH if stats.texts else None
        optimizer = _REWEIGHTING if isinstance(loss, OwnLoss) else optimizer
        return Recipe(
            [Learner(encoder, None, loss, penalty(s), optimizer) for s in strengths.tolist()],
            "strength",
            strengths.tolist(),
            answer_cost=lambda _: _ANSWER_CELL * width + _ANSWER_CHARACTER * stats.characters,
            class_form="indicators" if indicators else "logits",
        )
