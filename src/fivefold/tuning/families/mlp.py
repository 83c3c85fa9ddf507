"""Neural networks for tables, after RealMLP: robust scaling, smooth clipping and a decaying rate.

The setting `kind` chooses between two styles of network. Journals store these names.

- "gentle" suits noisy tables. It has ReLU units and is trained by Adam. In the portfolio, it
  sees each number through a piecewise-linear encoding (the setting `knots`).
- "close" fits smooth functions closely. It has smooth units and is trained by SOAP, on batches
  twice as large. In the portfolio, it usually has a periodic embedding of each number.

The setting `waves` is the spread of that periodic embedding's initial frequencies, in cycles per
scaled unit; 0 means no periodic embedding.
"""

from itertools import pairwise

import numpy as np

from fivefold.encoding import Codes, Encoder, LinearSpline, OneHot, Scaled, Step, TargetEncoder
from fivefold.hypotheses import MLP
from fivefold.learners.learner import Learner
from fivefold.learners.periodic import MIXTURES, WAVES, PeriodicMLP
from fivefold.optimizers import Adam, CosineDecay
from fivefold.optimizers.soap import Soap
from fivefold.runtime.categories import SPECIAL_SLOTS
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import MANY_LEVELS, DatasetStats

_MOST_CODES = 1024  # per category; rarer levels share one embedding
_CROSSES = 16
_LARGE = 10_000  # past this, a wide network seldom gets the epochs that it needs
_CHECKS = 8
_MOST_EMBEDDED = 100  # with more numeric columns, none gets `knots` or `waves`
# The batch size doubles at each of these row counts, so that an epoch always has enough steps.
_FEW_ROWS = 1500
_MANY_ROWS = 8000
_MOST_CELLS = 8e7
# A "close" network gets enough epochs for this many steps, within this range of epochs.
_CLOSE_STEPS = 800
_CLOSE_EPOCHS = 15, 60
# The values of the settings that a trial, such as one from a journal, does not give.
_PLAIN: Settings = {"kind": "gentle", "waves": 0.0, "crosses": 0}
# The cost model for one optimiser step. SOAP adds the last two.
_A_STEP = 1e-4
_UPDATE = 1e-9
_A_SOAP_STEP = 2e-4
_ROTATION = 2.5e-10  # times the units in a layer
# The cost model for one row.
_TRAIN = 7e-11
_CHECK = 3e-11
_ANSWER = 5e-11
_ANSWER_CELL = 4e-9
_A_WAVE = 1.5e-8


class Network(BaseFamily):
    name, least_effort, most_effort = "mlp", 1 / 16, 8
    streams = True

    def priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.many_classes else 2.0

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        embedded = 0 < stats.numbers <= _MOST_EMBEDDED
        gentle = _PLAIN | {
            "units": 128,
            "layers": 2,
            "dropout": 0.15,
            "learning_rate": 0.005,
            "weight_decay": 2.0,
            "epochs": 20,
            "scaling": "robust" if stats.numbers <= _MOST_EMBEDDED else "range",
            "knots": 8 * embedded,
            "log_target": stats.skewed,
        }
        epochs = np.clip(_CLOSE_STEPS * self._batch(stats, "close") / stats.rows, *_CLOSE_EPOCHS)
        close = gentle | {"kind": "close", "waves": 0.3 * embedded, "knots": 0, "dropout": 0.05}
        close |= {"learning_rate": 0.03, "weight_decay": 0.3, "epochs": int(epochs)}
        small = close | {"waves": 1.0 * embedded, "units": 64, "layers": 3, "log_target": False}
        crossed = gentle | {"crosses": _CROSSES, "epochs": 12}
        first = [close, crossed, small]
        if stats.identifier_pairs:
            first = [crossed, close, small]
        elif embedded and stats.rows > _LARGE and not stats.many_classes:
            first = [small, crossed, close]
        return [
            *first,
            gentle,
            gentle | {"dropout": 0.0, "learning_rate": 0.02, "weight_decay": 0.3, "epochs": 30},
            close | {"waves": 0.0, "dropout": 0.0, "weight_decay": 1.0, "log_target": False},
        ]

    def search_space(self, stats: DatasetStats) -> Space:
        embedded = 0 < stats.numbers <= _MOST_EMBEDDED
        return {
            "kind": ("gentle", "close"),
            "units": (64, 128, 256),
            "layers": (2, 3),
            "dropout": (0.0, 0.05, 0.15, 0.3),
            "learning_rate": Between(0.002, 0.05),
            "weight_decay": Between(0.05, 4.0),
            "epochs": Between(10, 60),
            "scaling": ("robust", "log", "range"),
            "knots": (0, 8) if embedded else (0,),
            "waves": (0.0, 0.1, 0.3, 1.0) if embedded else (0.0,),
            "log_target": stats.log_options(),
        }

    def for_more_rows(self, settings: Settings, stats: DatasetStats, growth: float) -> Settings:
        """Lower the dropout. If a category has too many levels to embed, add its target means."""
        means = any(count > _MOST_CODES for count in stats.levels)
        return settings | {"dropout": round(settings["dropout"] / growth, 3), "means": means}

    def _waves(self, settings: Settings, stats: DatasetStats) -> int:
        return WAVES * stats.numbers * bool(settings["waves"])

    def _width(self, settings: Settings, stats: DatasetStats) -> int:
        for_each = settings["knots"] + MIXTURES * bool(settings["waves"])
        return stats.width + for_each * stats.numbers + stats.derived_columns(settings["crosses"])

    def _weights(self, settings: Settings, stats: DatasetStats) -> int:
        hidden = [settings["units"]] * settings["layers"]
        sizes = [self._width(settings, stats), *hidden, stats.task.outputs]
        return sum(a * b for a, b in pairwise(sizes))

    def _epochs(self, settings: Settings, effort: float) -> int:
        return max(2, round(settings["epochs"] * effort))

    def _batch(self, stats: DatasetStats, kind: str) -> int:
        usual = 64 if stats.rows < _FEW_ROWS else 128 if stats.rows < _MANY_ROWS else 256
        return 2 * usual if kind == "close" else usual

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        settings = _PLAIN | settings
        width, weights = self._width(settings, stats), self._weights(settings, stats)
        if stats.rows * width > _MOST_CELLS:
            return np.inf
        step = _A_STEP + _UPDATE * weights
        if settings["kind"] == "close":
            step += _A_SOAP_STEP + _ROTATION * weights * settings["units"]
        waves = _A_WAVE * self._waves(settings, stats)
        steps = -(-stats.rows // self._batch(stats, settings["kind"]))
        epoch = steps * step + stats.rows * (_TRAIN * weights + waves)
        checks = _CHECKS * stats.held * (_CHECK * weights + waves)
        encoding = stats.encoding_cost(width) + stats.deriving_cost(settings["crosses"])
        return encoding + self._epochs(settings, effort) * epoch + checks

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        settings, epochs = _PLAIN | settings, self._epochs(settings, effort)
        steps: list[Step] = [Scaled(settings["scaling"]), OneHot(below=MANY_LEVELS)]
        steps += [*stats.dense_text(), *stats.derived(settings["crosses"])]
        steps += [TargetEncoder(_MOST_CODES)] if settings.get("means") else []
        steps += [LinearSpline(settings["knots"])] if settings["knots"] else []
        embedded = [min(n + SPECIAL_SLOTS, _MOST_CODES) for n in stats.levels if n >= MANY_LEVELS]
        close, waves = settings["kind"] == "close", settings["waves"]
        layers = MLP(
            (settings["units"],) * settings["layers"],
            "smooth_relu" if close else "relu",
            settings["dropout"],
            "float32",
            tuple(embedded),
        )
        network = Learner(
            Encoder([*steps, Codes(_MOST_CODES, least=MANY_LEVELS)]),
            PeriodicMLP(layers, stats.numbers, waves) if waves else layers,
            stats.loss,
            optimizer=(Soap if close else Adam)(
                CosineDecay(settings["learning_rate"], warmup=0.1),
                batch_size=self._batch(stats, settings["kind"]),
                epochs=epochs,
                beta2=0.95,
                weight_decay=settings["weight_decay"],
            ),
            random_state=seed,
        )
        answer = _ANSWER * self._weights(settings, stats) + _A_WAVE * self._waves(settings, stats)
        answer += _ANSWER_CELL * stats.width + stats.derived_answer_cost(settings["crosses"])
        return Recipe(
            [network],
            "epochs",
            np.unique(np.ceil(np.arange(1, _CHECKS + 1) * epochs / _CHECKS)).astype(int).tolist(),
            answer_cost=lambda _: answer,
            patience=_CHECKS // 2,
        )
