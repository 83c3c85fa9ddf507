"""The boosted-trees family. The kind "boosted" is plain boosting, and the kind "extra" boosts
extremely randomised trees, which do better on noisy tables."""

import numpy as np

from fivefold.encoding import Codes, Encoder, OneHot, TargetEncoder, Unscaled
from fivefold.learners.trees import BoostedTrees
from fivefold.tuning.family import BaseFamily, Between, Recipe, SearchSpace
from fivefold.tuning.outcome import Settings
from fivefold.tuning.stats import HIGH_CARDINALITY_LEVELS, DatasetStats

_LEARNING_RATE_AT_UNIT_EFFORT = 0.03  # at an effort of 1
_TYPICAL_ROUNDS_TIMES_RATE = 24  # rounds × learning rate at which most tables stop
_STOPPING_POINT_COUNT = 33
_STOPPING_POINT_RATIO = 1.16  # each stopping point has this many times the rounds of the last
# How many derived features there are, in the settings that use them.
_PAIR_FEATURE_COUNT = 20
_FEATURE_CROSS_COUNT = 24
_LONG_TEXT_CHARACTERS = 50  # per row; past this, linear models on n-grams usually win
_SMALL_TABLE_ROWS = 2000
_MEDIUM_TABLE_ROWS = 5000
_LARGE_TABLE_ROWS = 10_000
# These three adapt a sample's settings to all the rows of a large table.
_LEAF_COUNT_VS_ROWS_EXPONENT = 0.25  # leaves grow as this power of the rows
_MAX_LEAVES_WHEN_SCALING_UP = 255
_MIN_LEAF_ROWS_BEFORE_SCALING_UP = 10
_MAX_COLUMNS_FOR_FINE_BINS = 50  # past this, coarser bins save more than they lose
_MIN_EFFECTIVE_DENSITY = 0.3  # a sparser column is no quicker to fit
# The cost model for growing one tree. The row and cell costs apply at each depth.
_SECONDS_PER_TREE = 4e-5
_SECONDS_PER_ROW = 1.6e-8
_SECONDS_PER_CELL = 5e-10
_SECONDS_PER_LEAF = 2e-6
_SECONDS_PER_SPLIT_SEARCH = 1e-6  # for one column at one leaf
# The cost model for finding bin edges from a sample, and for binning the table.
_BIN_EDGE_SECONDS_PER_CELL = 1e-7
_BIN_EDGE_SAMPLE_ROWS = 20_000
_BINNING_SECONDS_PER_CELL = 1e-8
# The cost model for predicting one row.
_PREDICT_SECONDS_PER_LEAF = 7e-11
_TREE_OVERHEAD_IN_LEAVES = 10  # starting a tree costs as much as ten leaves
_PREDICT_SECONDS_PER_CELL = 1e-8


class Trees(BaseFamily):
    name, min_effort, first_trial_effort = "trees", 1 / 10, 1 / 3
    max_effort, monotonic, supports_out_of_core = 4, True, True

    def time_share_priority(self, stats: DatasetStats) -> float:
        return (
            1.5
            if stats.has_many_classes or stats.characters_per_row > _LONG_TEXT_CHARACTERS
            else 5.0
        )

    def portfolio(self, stats: DatasetStats) -> list[Settings]:
        leaves = int(np.clip(np.sqrt(stats.max_train_rows) / 5, 6, 63))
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
        pairs = _PAIR_FEATURE_COUNT if stats.numeric_column_count > 1 else 0
        extra = {"kind": "extra", "column_share": 0.8, "leaf_rows": 3, "categories": "one_hot"}
        paired = {"pairs": pairs, "log_target": stats.has_skewed_target}
        rates = paired | {
            "categories": "rates",
            "leaves": leaves * (1 + (stats.max_train_rows > _MEDIUM_TABLE_ROWS)),
        }
        crossed = rates | {"crosses": _FEATURE_CROSS_COUNT, "column_share": 0.25}
        extra_crossed = extra | {"crosses": _FEATURE_CROSS_COUNT, "column_share": 0.4}
        changes: list[Settings] = [extra | paired, {}, crossed, extra_crossed]
        if stats.max_train_rows > _MEDIUM_TABLE_ROWS:  # the cells of a cross then hold enough rows
            changes = [extra | paired, crossed, {}, extra_crossed]
        if stats.max_train_rows > _LARGE_TABLE_ROWS:  # random splits would need too many rounds
            changes = [crossed, {}, extra_crossed, extra | paired]
            changes = (
                changes if stats.level_counts else [{}, crossed, extra | paired, extra_crossed]
            )
        changes += [
            rates,
            extra | {"leaves": 3 * leaves, "categories": "native"},
            {"leaves": max(3, leaves // 4), "categories": "one_hot", "row_share": 0.7},
        ]
        return [first | change for change in changes]

    def search_space(self, stats: DatasetStats) -> SearchSpace:
        return {
            "kind": ("boosted", "extra"),
            "leaves": Between(2, int(np.clip(stats.max_train_rows // 20, 8, 200))),
            "leaf_rows": Between(1, 64),
            "column_share": Between(0.15, 1.0),
            "row_share": (0.7, 1.0),
            "l2": Between(0.01, 30.0),
            "categories": ("native", "one_hot", "rates") if stats.level_counts else ("native",),
            "pairs": (0, _PAIR_FEATURE_COUNT) if stats.numeric_column_count > 1 else (0,),
            "crosses": (0, _FEATURE_CROSS_COUNT),
            "log_target": stats.log_target_options(),
        }

    def settings_for_more_rows(
        self, settings: Settings, stats: DatasetStats, growth: float
    ) -> Settings:
        """Use larger trees without random splits or column sampling, which would need too many
        rounds. Categories with more levels than ordinal codes can distinguish are target-encoded
        ("rates")."""
        return settings | {
            "kind": "boosted",
            "leaves": min(
                round(settings["leaves"] * growth**_LEAF_COUNT_VS_ROWS_EXPONENT),
                _MAX_LEAVES_WHEN_SCALING_UP,
            ),
            "leaf_rows": round(
                max(settings["leaf_rows"], _MIN_LEAF_ROWS_BEFORE_SCALING_UP) * growth**0.5
            ),
            "column_share": 1.0,
            "row_share": 1.0,
            "categories": "rates"
            if max(stats.level_counts, default=0) > 255
            else settings["categories"],
        }

    def cost(self, settings: Settings, stats: DatasetStats, effort: float) -> float:
        columns = stats.ordinal_encoded_width - stats.numeric_column_count * (
            1 - max(stats.non_median_value_share, _MIN_EFFECTIVE_DENSITY)
        )
        columns += settings["pairs"] + stats.cross_column_count(settings["crosses"])
        used = max(1.0, columns * settings["column_share"])
        leaves = min(settings["leaves"], stats.max_train_rows / 4)
        tree = (
            _SECONDS_PER_TREE
            + stats.max_train_rows
            * (_SECONDS_PER_ROW + _SECONDS_PER_CELL * used)
            * np.log2(leaves + 1)
            / 2
        )
        tree += leaves * (_SECONDS_PER_LEAF + used * _SECONDS_PER_SPLIT_SEARCH)
        rounds = _TYPICAL_ROUNDS_TIMES_RATE * effort / _LEARNING_RATE_AT_UNIT_EFFORT
        binning = (
            _BIN_EDGE_SECONDS_PER_CELL * min(stats.max_train_rows, _BIN_EDGE_SAMPLE_ROWS) * columns
            + _BINNING_SECONDS_PER_CELL * stats.max_train_rows * columns
        )
        return (
            stats.encoding_seconds(stats.ordinal_encoded_width)
            + stats.cross_fit_seconds(settings["crosses"])
            + binning
            + rounds * tree * stats.task.output_count**0.8
        )

    def recipe(self, settings: Settings, stats: DatasetStats, effort: float, seed: int) -> Recipe:
        steps = [
            Unscaled(settings["pairs"]),
            *stats.dense_text_steps(),
            *stats.feature_cross_steps(settings["crosses"]),
        ]
        native = settings["categories"] == "native"
        min_levels = 3 if settings["categories"] == "rates" else HIGH_CARDINALITY_LEVELS
        if not native and any(count >= min_levels for count in stats.level_counts):
            steps.append(TargetEncoder(min_levels))
        steps.append(Codes() if native else OneHot(below=min_levels))
        rate = _LEARNING_RATE_AT_UNIT_EFFORT / effort
        parameters = {
            "learning_rate": rate,
            "num_leaves": settings["leaves"],
            "min_data_in_leaf": min(settings["leaf_rows"], max(1, stats.max_train_rows // 10)),
            "feature_fraction": max(
                settings["column_share"], min(1.0, 2 / stats.ordinal_encoded_width)
            ),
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
            bins=255 if stats.numeric_column_count <= _MAX_COLUMNS_FOR_FINE_BINS else 63,
            categories=len(stats.level_counts) if native else 0,
            settings=parameters,
            random_state=seed,
            monotonic=stats.monotonic_sign_by_column or None,
        )
        return Recipe(
            [trees],
            "rounds",
            np.unique(np.ceil(_STOPPING_POINT_RATIO ** np.arange(_STOPPING_POINT_COUNT) / rate))
            .astype(int)
            .tolist(),
            answer_cost=lambda fitted: (
                _PREDICT_SECONDS_PER_LEAF
                * (
                    len(fitted.forest_.value)
                    + _TREE_OVERHEAD_IN_LEAVES * len(fitted.forest_.splits)
                )
                + _PREDICT_SECONDS_PER_CELL * stats.ordinal_encoded_width
                + stats.cross_predict_seconds(settings["crosses"])
            ),
            patience=2 if stats.max_train_rows > _SMALL_TABLE_ROWS else 3,
            reported_settings={"learning_rate": rate},
        )
