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
from fivefold.learners.periodic_mlp import (
    EMBEDDINGS_PER_COLUMN,
    FREQUENCIES_PER_COLUMN,
    PeriodicMLP,
)
from fivefold.optimizers import Adam, CosineDecay
from fivefold.optimizers.soap import Soap
from fivefold.runtime.categories import MISSING_AND_UNSEEN_SLOT_COUNT
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import HIGH_CARDINALITY_LEVELS, DatasetStats

_MAX_EMBEDDED_LEVELS = 1024  # per category; rarer levels share one embedding
_FEATURE_CROSS_COUNT = 16
_LARGE_TABLE_ROWS = 10_000  # past this, a wide network seldom gets the epochs that it needs
_STOPPING_POINT_COUNT = 8
_MAX_EMBEDDED_NUMBERS = 100  # with more numeric columns, none gets `knots` or `waves`
# The batch size doubles at each of these row counts, so that an epoch always has enough steps.
_MIN_ROWS_FOR_MEDIUM_BATCH = 1500
_MIN_ROWS_FOR_LARGE_BATCH = 8000
_MAX_CELLS_PER_FOLD = 8e7
# A "close" network gets enough epochs for this many steps, within this range of epochs.
_SOAP_TRAINING_STEPS = 800
_SOAP_EPOCH_RANGE = 15, 60
# The values of the settings that a trial, such as one from a journal, does not give.
_FALLBACK_FOR_ABSENT_SETTINGS: Settings = {"kind": "gentle", "waves": 0.0, "crosses": 0}
# The cost model for one optimiser step. SOAP adds the last two.
_SECONDS_PER_STEP = 1e-4
_UPDATE_SECONDS_PER_WEIGHT = 1e-9
_SOAP_SECONDS_PER_STEP = 2e-4
_SOAP_SECONDS_PER_WEIGHT_PER_UNIT = 2.5e-10  # times the units in a layer
# The cost model for one row.
_TRAIN_SECONDS_PER_WEIGHT = 7e-11
_VALIDATE_SECONDS_PER_WEIGHT = 3e-11
_PREDICT_SECONDS_PER_WEIGHT = 5e-11
_PREDICT_SECONDS_PER_CELL = 4e-9
_SECONDS_PER_PERIODIC_FEATURE = 1.5e-8


class Network(BaseFamily):
    name, min_effort, max_effort = "mlp", 1 / 16, 8
    supports_out_of_core = True

    def time_share_priority(self, stats: DatasetStats) -> float:
        return 4.0 if stats.has_many_classes else 2.0

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        embedded = 0 < stats.numeric_column_count <= _MAX_EMBEDDED_NUMBERS
        gentle = _FALLBACK_FOR_ABSENT_SETTINGS | {
            "units": 128,
            "layers": 2,
            "dropout": 0.15,
            "learning_rate": 0.005,
            "weight_decay": 2.0,
            "epochs": 20,
            "scaling": "robust" if stats.numeric_column_count <= _MAX_EMBEDDED_NUMBERS else "range",
            "knots": 8 * embedded,
            "log_target": stats.has_skewed_target,
        }
        epochs = np.clip(
            _SOAP_TRAINING_STEPS * self._batch_size(stats, "close") / stats.max_train_rows,
            *_SOAP_EPOCH_RANGE,
        )
        close = gentle | {"kind": "close", "waves": 0.3 * embedded, "knots": 0, "dropout": 0.05}
        close |= {"learning_rate": 0.03, "weight_decay": 0.3, "epochs": int(epochs)}
        small = close | {"waves": 1.0 * embedded, "units": 64, "layers": 3, "log_target": False}
        crossed = gentle | {"crosses": _FEATURE_CROSS_COUNT, "epochs": 12}
        first = [close, crossed, small]
        if stats.has_identifier_pair:
            first = [crossed, close, small]
        elif embedded and stats.max_train_rows > _LARGE_TABLE_ROWS and not stats.has_many_classes:
            first = [small, crossed, close]
        return [
            *first,
            gentle,
            gentle | {"dropout": 0.0, "learning_rate": 0.02, "weight_decay": 0.3, "epochs": 30},
            close | {"waves": 0.0, "dropout": 0.0, "weight_decay": 1.0, "log_target": False},
        ]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        embedded = 0 < stats.numeric_column_count <= _MAX_EMBEDDED_NUMBERS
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
            "log_target": stats.log_target_options(),
        }

    def settings_for_more_rows(
        self, settings: Settings, stats: DatasetStats, growth: float
    ) -> Settings:
        """Lower the dropout. If a category has too many levels to embed, add its target means."""
        means = any(count > _MAX_EMBEDDED_LEVELS for count in stats.level_counts)
        return settings | {"dropout": round(settings["dropout"] / growth, 3), "means": means}

    def _periodic_feature_count(self, settings: Settings, stats: DatasetStats) -> int:
        return FREQUENCIES_PER_COLUMN * stats.numeric_column_count * bool(settings["waves"])

    def _input_width(self, settings: Settings, stats: DatasetStats) -> int:
        for_each = settings["knots"] + EMBEDDINGS_PER_COLUMN * bool(settings["waves"])
        return (
            stats.one_hot_width
            + for_each * stats.numeric_column_count
            + stats.cross_column_count(settings["crosses"])
        )

    def _weight_count(self, settings: Settings, stats: DatasetStats) -> int:
        hidden = [settings["units"]] * settings["layers"]
        sizes = [self._input_width(settings, stats), *hidden, stats.task.output_count]
        return sum(a * b for a, b in pairwise(sizes))

    def _epochs(self, settings: Settings, effort: float) -> int:
        return max(2, round(settings["epochs"] * effort))

    def _batch_size(self, stats: DatasetStats, kind: str) -> int:
        usual = (
            64
            if stats.max_train_rows < _MIN_ROWS_FOR_MEDIUM_BATCH
            else 128
            if stats.max_train_rows < _MIN_ROWS_FOR_LARGE_BATCH
            else 256
        )
        return 2 * usual if kind == "close" else usual

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        settings = _FALLBACK_FOR_ABSENT_SETTINGS | settings
        width, weights = self._input_width(settings, stats), self._weight_count(settings, stats)
        if stats.max_train_rows * width > _MAX_CELLS_PER_FOLD:
            return np.inf
        step = _SECONDS_PER_STEP + _UPDATE_SECONDS_PER_WEIGHT * weights
        if settings["kind"] == "close":
            step += (
                _SOAP_SECONDS_PER_STEP
                + _SOAP_SECONDS_PER_WEIGHT_PER_UNIT * weights * settings["units"]
            )
        waves = _SECONDS_PER_PERIODIC_FEATURE * self._periodic_feature_count(settings, stats)
        steps = -(-stats.max_train_rows // self._batch_size(stats, settings["kind"]))
        epoch = steps * step + stats.max_train_rows * (_TRAIN_SECONDS_PER_WEIGHT * weights + waves)
        checks = (
            _STOPPING_POINT_COUNT
            * stats.held_out_row_count
            * (_VALIDATE_SECONDS_PER_WEIGHT * weights + waves)
        )
        encoding = stats.encoding_seconds(width) + stats.cross_fit_seconds(settings["crosses"])
        return encoding + self._epochs(settings, effort) * epoch + checks

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        settings, epochs = _FALLBACK_FOR_ABSENT_SETTINGS | settings, self._epochs(settings, effort)
        steps: list[Step] = [Scaled(settings["scaling"]), OneHot(below=HIGH_CARDINALITY_LEVELS)]
        steps += [*stats.dense_text_steps(), *stats.feature_cross_steps(settings["crosses"])]
        steps += [TargetEncoder(_MAX_EMBEDDED_LEVELS)] if settings.get("means") else []
        steps += [LinearSpline(settings["knots"])] if settings["knots"] else []
        embedded = [
            min(n + MISSING_AND_UNSEEN_SLOT_COUNT, _MAX_EMBEDDED_LEVELS)
            for n in stats.level_counts
            if n >= HIGH_CARDINALITY_LEVELS
        ]
        close, waves = settings["kind"] == "close", settings["waves"]
        layers = MLP(
            (settings["units"],) * settings["layers"],
            "smooth_relu" if close else "relu",
            settings["dropout"],
            "float32",
            tuple(embedded),
        )
        network = Learner(
            Encoder([*steps, Codes(_MAX_EMBEDDED_LEVELS, least=HIGH_CARDINALITY_LEVELS)]),
            PeriodicMLP(layers, stats.numeric_column_count, waves) if waves else layers,
            stats.loss,
            optimizer=(Soap if close else Adam)(
                CosineDecay(settings["learning_rate"], warmup=0.1),
                batch_size=self._batch_size(stats, settings["kind"]),
                epochs=epochs,
                beta2=0.95,
                weight_decay=settings["weight_decay"],
            ),
            random_state=seed,
        )
        answer = _PREDICT_SECONDS_PER_WEIGHT * self._weight_count(
            settings, stats
        ) + _SECONDS_PER_PERIODIC_FEATURE * self._periodic_feature_count(settings, stats)
        answer += _PREDICT_SECONDS_PER_CELL * stats.one_hot_width + stats.cross_predict_seconds(
            settings["crosses"]
        )
        return Recipe(
            [network],
            "epochs",
            np.unique(
                np.ceil(np.arange(1, _STOPPING_POINT_COUNT + 1) * epochs / _STOPPING_POINT_COUNT)
            )
            .astype(int)
            .tolist(),
            answer_cost=lambda _: answer,
            patience=_STOPPING_POINT_COUNT // 2,
        )
