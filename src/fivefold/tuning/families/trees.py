"""The boosted-trees family. The kind "boosted" is plain boosting, and the kind "extra" boosts
extremely randomised trees, which do better on noisy tables."""

import numpy as np

from fivefold.encoding import Codes, Encoder, OneHot, Raw, TargetEncoder
from fivefold.learners.trees import BoostedTrees
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import MANY_LEVELS, DatasetStats

_RATE = 0.03  # at an effort of 1
_USUAL_PATH = 24  # rounds × learning rate at which most tables stop
_STOPS = 33
_GROWTH = 1.16  # each stopping point has this many times the rounds of the last
# How many derived features there are, in the settings that use them.
_PAIRS = 20
_CROSSES = 24
_LONG_TEXT = 50  # per row; past this, linear models on n-grams usually win
_SMALL = 2000
_MEDIUM = 5000
_LARGE = 10_000
# These three adapt a sample's settings to all the rows of a large table.
_LEAF_GROWTH = 0.25  # leaves grow as this power of the rows
_MOST_LEAVES = 255
_LEAF_ROWS = 10
_WIDE = 50  # past this, coarser bins save more than they lose
_LEAST_FILLED = 0.3  # a sparser column is no quicker to fit
# The cost model for growing one tree. The row and cell costs apply at each depth.
_A_TREE = 4e-5
_A_ROW = 1.6e-8
_A_CELL = 5e-10
_A_LEAF = 2e-6
_A_SEARCH = 1e-6  # for one column at one leaf
# The cost model for finding bin edges from a sample, and for binning the table.
_FIND_BINS = 1e-7
_BINNING_ROWS = 20_000
_BIN = 1e-8
# The cost model for predicting one row.
_ANSWER_LEAF = 7e-11
_LEAVES_A_TREE = 10  # starting a tree costs as much as ten leaves
_ANSWER_CELL = 1e-8


class Trees(BaseFamily):
    name, least_effort, first_effort = "trees", 1 / 10, 1 / 3
    most_effort, monotonic, streams = 4, True, True

    def priority(self, stats: DatasetStats) -> float:
        return 1.5 if stats.many_classes or stats.characters > _LONG_TEXT else 5.0

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        leaves = int(np.clip(np.sqrt(stats.rows) / 5, 6, 63))
        first = {
            "kind": "boosted",
            "leaves": leaves,
            "leaf_rows": 10,
            "column_share": 0.4,
            "row_share": 1.0,
            "l2": 1.0,
            "categories": "native",
            "pairs": 0,
            "crosses": 0,
            "log_target": False,
        }
        pairs = _PAIRS if stats.numbers > 1 else 0
        extra = {"kind": "extra", "column_share": 0.8, "leaf_rows": 3, "categories": "one_hot"}
        paired = {"pairs": pairs, "log_target": stats.skewed}
        rates = paired | {"categories": "rates", "leaves": leaves * (1 + (stats.rows > _MEDIUM))}
        crossed = rates | {"crosses": _CROSSES, "column_share": 0.25}
        extra_crossed = extra | {"crosses": _CROSSES, "column_share": 0.4}
        changes: list[Settings] = [extra | paired, {}, crossed, extra_crossed]
        if stats.rows > _MEDIUM:  # the cells of a cross then hold enough rows
            changes = [extra | paired, crossed, {}, extra_crossed]
        if stats.rows > _LARGE:  # random splits would need too many rounds
            changes = [crossed, {}, extra_crossed, extra | paired]
            changes = changes if stats.levels else [{}, crossed, extra | paired, extra_crossed]
        changes += [
            rates,
            extra | {"leaves": 3 * leaves, "categories": "native"},
            {"leaves": max(3, leaves // 4), "categories": "one_hot", "row_share": 0.7},
        ]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> Space:
        return {
            "kind": ("boosted", "extra"),
            "leaves": Between(2, int(np.clip(stats.rows // 20, 8, 200))),
            "leaf_rows": Between(1, 64),
            "column_share": Between(0.15, 1.0),
            "row_share": (0.7, 1.0),
            "l2": Between(0.01, 30.0),
            "categories": ("native", "one_hot", "rates") if stats.levels else ("native",),
            "pairs": (0, _PAIRS) if stats.numbers > 1 else (0,),
            "crosses": (0, _CROSSES),
            "log_target": stats.log_options(),
        }

    def for_more_rows(self, settings: Settings, stats: DatasetStats, growth: float) -> Settings:
        """Use larger trees without random splits or column sampling, which would need too many
        rounds. Categories with more levels than ordinal codes can distinguish are target-encoded
        ("rates")."""
        return settings | {
            "kind": "boosted",
            "leaves": min(round(settings["leaves"] * growth**_LEAF_GROWTH), _MOST_LEAVES),
            "leaf_rows": round(max(settings["leaf_rows"], _LEAF_ROWS) * growth**0.5),
            "column_share": 1.0,
            "row_share": 1.0,
            "categories": "rates" if max(stats.levels, default=0) > 255 else settings["categories"],
        }

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        columns = stats.columns - stats.numbers * (1 - max(stats.filled, _LEAST_FILLED))
        columns += settings["pairs"] + stats.derived_columns(settings["crosses"])
        used, leaves = (
            max(1.0, columns * settings["column_share"]),
            min(settings["leaves"], stats.rows / 4),
        )
        tree = _A_TREE + stats.rows * (_A_ROW + _A_CELL * used) * np.log2(leaves + 1) / 2
        tree += leaves * (_A_LEAF + used * _A_SEARCH)
        rounds = _USUAL_PATH * effort / _RATE
        binning = (
            _FIND_BINS * min(stats.rows, _BINNING_ROWS) * columns + _BIN * stats.rows * columns
        )
        return (
            stats.encoding_cost(stats.columns)
            + stats.deriving_cost(settings["crosses"])
            + binning
            + rounds * tree * stats.task.outputs**0.8
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [Raw(settings["pairs"]), *stats.dense_text(), *stats.derived(settings["crosses"])]
        native, least = (
            settings["categories"] == "native",
            3 if settings["categories"] == "rates" else MANY_LEVELS,
        )
        if not native and any(count >= least for count in stats.levels):
            steps.append(TargetEncoder(least))
        steps.append(Codes() if native else OneHot(below=least))
        rate = _RATE / effort
        own = {
            "learning_rate": rate,
            "num_leaves": settings["leaves"],
            "min_data_in_leaf": min(settings["leaf_rows"], max(1, stats.rows // 10)),
            "feature_fraction": max(settings["column_share"], min(1.0, 2 / stats.columns)),
            "bagging_fraction": settings["row_share"],
            "bagging_freq": 1,
            "lambda_l2": settings["l2"],
            "extra_trees": settings["kind"] == "extra",
            "min_data_per_group": 20,
            "max_cat_to_onehot": 8,
        }
        trees = BoostedTrees(
            Encoder(steps),
            stats.loss,
            bins=255 if stats.numbers <= _WIDE else 63,
            categories=len(stats.levels) if native else 0,
            settings=own,
            random_state=seed,
            monotonic=stats.monotonic or None,
        )
        return Recipe(
            [trees],
            "rounds",
            np.unique(np.ceil(_GROWTH ** np.arange(_STOPS) / rate)).astype(int).tolist(),
            answer_cost=lambda fitted: (
                _ANSWER_LEAF
                * (len(fitted.forest_.value) + _LEAVES_A_TREE * len(fitted.forest_.splits))
                + _ANSWER_CELL * stats.columns
                + stats.derived_answer_cost(settings["crosses"])
            ),
            patience=2 if stats.rows > _SMALL else 3,
            shown={"learning_rate": rate},
        )
