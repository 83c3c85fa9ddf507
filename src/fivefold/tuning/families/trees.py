"""Boosted trees: plain ones, and extremely randomised ones, which do better on noisy tables."""

import numpy as np

from fivefold.encoding import Codes, Encoder, OneHot, Raw, TargetEncoder
from fivefold.learners.trees import BoostedTrees
from fivefold.tuning.family import BaseFamily, Between, Recipe, Space
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import MANY_LEVELS, DatasetStats

_RATE = 0.03  # the learning rate at full effort
_USUAL_PATH = 24  # rounds × learning rate at which most tables stop
_STOPS, _GROWTH = 33, 1.16  # stopping points, each this much later than the last
_PAIRS, _CROSSES = 20, 24  # derived columns, where they are used
_LONG_TEXT = 50  # characters a row; past this, the n-grams of linear models usually win
_SMALL, _MEDIUM, _LARGE = 2000, 5000, 10_000  # rows
_LEAF_GROWTH, _MOST_LEAVES, _LEAF_ROWS = 0.25, 255, 10  # leaves grow as that power of the rows
_WIDE = 50  # numbers; past this, coarser bins save more than they lose
_LEAST_FILLED = 0.3  # a sparse column is no quicker than one this full
# Seconds: for a tree; for a row and a cell at each depth; for a leaf, and each column that it
# searches; to find bins from a cell of a sample, and to bin a cell.
_A_TREE, _A_ROW, _A_CELL, _A_LEAF, _A_SEARCH = 4e-5, 1.6e-8, 5e-10, 2e-6, 1e-6
_FIND_BINS, _BINNING_ROWS, _BIN = 1e-7, 20_000, 1e-8
_ANSWER_LEAF, _LEAVES_A_TREE, _ANSWER_CELL = 7e-11, 10, 1e-8  # starting a tree costs ten leaves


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
        if stats.rows > _LARGE:  # random splits need more rounds than such a table may afford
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
        """Random splits and columns would need too many rounds, and codes tell few levels apart."""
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
