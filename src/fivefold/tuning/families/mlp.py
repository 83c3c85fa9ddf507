"""A network for tables, after RealMLP: robust scaling, smooth clipping, a decaying rate."""

from itertools import pairwise

import numpy as np

from fivefold.encoding import Codes, Encoder, LinearSpline, OneHot, Scaled, Step
from fivefold.hypotheses import MLP
from fivefold.learners.learner import Learner
from fivefold.optimizers import Adam, CosineDecay
from fivefold.runtime.categories import SPECIAL_SLOTS
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import MANY_LEVELS, DatasetStats

_MOST_CODES = 1024  # levels of a category that get an embedding of their own
_CHECKS = 12  # stopping points in a run
_MOST_SPLINED = _WIDE = 100  # numbers; and columns, past which a high learning rate diverges
_FEW_ROWS, _MANY_ROWS = 1500, 8000  # batches grow at each, so that an epoch has enough steps
_MOST_CELLS = 8e7  # of one fold's features
# Seconds: for a step, and each weight that it updates; for a weight and a row, in training, in
# checking and in answering; and to encode a cell when answering.
_A_STEP, _UPDATE = 1e-4, 1e-9
_TRAIN, _CHECK, _ANSWER, _ANSWER_CELL = 7e-11, 3e-11, 5e-11, 4e-9


class Network(BaseFamily):
    name, least_effort = "mlp", 1 / 16

    def priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.many_classes else 1.5

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        first = {
            "units": 128,
            "layers": 2,
            "dropout": 0.15,
            "learning_rate": 0.005,
            "weight_decay": 2.0,
            "epochs": 30,
            "scaling": "robust",
            "knots": 8 if 0 < stats.numbers <= _MOST_SPLINED else 0,
            "log_target": stats.skewed,
        }
        long = first | {"epochs": 150, "dropout": 0.0, "weight_decay": 0.1, "knots": 0}
        long["learning_rate"] = 0.03 if stats.width <= _WIDE else 0.01
        if stats.many_classes:
            long |= {"scaling": "range", "units": 256, "epochs": 60}
            return [long, long | {"layers": 3, "dropout": 0.15}, first]
        short = first | {"scaling": "log", "dropout": 0.3, "weight_decay": 1.0, "epochs": 15}
        if stats.rows > _MANY_ROWS:  # there is then more to gain from fitting closely than gently
            first |= {"dropout": 0.0, "learning_rate": 0.02, "weight_decay": 0.3}
        return [first, short, long]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "units": (64, 128, 256),
            "layers": (2, 3),
            "dropout": (0.0, 0.15, 0.3),
            "learning_rate": Between(0.002, 0.05),
            "weight_decay": Between(0.01, 4.0),
            "epochs": Between(10, 200),
            "scaling": ("robust", "log", "range"),
            "knots": (0, 8, 16) if 0 < stats.numbers <= _MOST_SPLINED else (0,),
            "log_target": stats.log_options(),
        }

    def _weights(self, settings: Settings, stats: DatasetStats) -> int:
        inputs = stats.width + settings["knots"] * stats.numbers
        sizes = [inputs, *[settings["units"]] * settings["layers"], stats.task.outputs]
        return sum(a * b for a, b in pairwise(sizes))

    def _epochs(self, settings: Settings, effort: float) -> int:
        return max(2, round(settings["epochs"] * effort))

    def _batch(self, stats: DatasetStats) -> int:
        return 64 if stats.rows < _FEW_ROWS else 128 if stats.rows < _MANY_ROWS else 256

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        width, weights = (
            stats.width + settings["knots"] * stats.numbers,
            self._weights(settings, stats),
        )
        if stats.rows * width > _MOST_CELLS:
            return np.inf
        steps = -(-stats.rows // self._batch(stats))
        epoch = steps * (_A_STEP + _UPDATE * weights) + stats.rows * _TRAIN * weights
        checks = _CHECKS * stats.held * _CHECK * weights
        return stats.encoding_cost(width) + self._epochs(settings, effort) * epoch + checks

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        epochs = self._epochs(settings, effort)
        steps: list[Step] = [
            Scaled(settings["scaling"]),
            OneHot(below=MANY_LEVELS),
            *stats.dense_text(),
        ]
        steps += [LinearSpline(settings["knots"])] if settings["knots"] else []
        embedded = tuple(
            min(n + SPECIAL_SLOTS, _MOST_CODES) for n in stats.levels if n >= MANY_LEVELS
        )
        network = Learner(
            Encoder([*steps, Codes(_MOST_CODES, least=MANY_LEVELS)]),
            MLP(
                (settings["units"],) * settings["layers"],
                dropout=settings["dropout"],
                embedded=embedded,
                dtype="float32",
            ),
            stats.loss,
            optimizer=Adam(
                CosineDecay(settings["learning_rate"], warmup=0.1),
                batch_size=self._batch(stats),
                epochs=epochs,
                beta2=0.95,
                weight_decay=settings["weight_decay"],
            ),
            random_state=seed,
        )
        return Recipe(
            [network],
            "epochs",
            np.unique(np.ceil(np.arange(1, _CHECKS + 1) * epochs / _CHECKS)).astype(int).tolist(),
            answer_cost=lambda _: (
                _ANSWER * self._weights(settings, stats) + _ANSWER_CELL * stats.width
            ),
            patience=_CHECKS // 2,
        )
