"""Boosted trees: plain ones, and extremely randomised ones, which do better on noisy tables."""

import numpy as np

from fivefold.encoding import Codes, Encoder, OneHot, Rates, Raw
from fivefold.learners.trees import BoostedTrees
from fivefold.tuning.family import MANY_LEVELS, Between, Family, Recipe, Settings, Shape, Space

_RATE = 0.03  # the learning rate at full effort
_USUAL_PATH = 24  # rounds × learning rate at which most tables stop


class Trees(Family):
    name, least_effort, first_effort = "trees", 1 / 10, 1 / 3

    def promise(self, shape: Shape) -> float:
        return 1.5 if shape.classes > 5 or shape.characters > 50 else 5.0

    def portfolio(self, shape: Shape) -> list[Settings]:
        leaves = int(np.clip(np.sqrt(shape.rows) / 5, 6, 63))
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
        pairs = 12 if shape.numbers > 1 else 0
        crosses = 6 if len(shape.levels) > 1 else 0
        extra = {"kind": "extra", "column_share": 0.8, "leaf_rows": 3, "categories": "one_hot"}
        paired = {"pairs": pairs, "log_target": shape.skewed}
        changes: list[Settings] = [
            extra | paired,
            paired | {"categories": "rates", "leaves": leaves * (1 + (shape.rows > 5000))},
            {},
            {"leaves": max(3, leaves // 4), "categories": "one_hot", "row_share": 0.7},
            extra | {"leaves": 3 * leaves, "crosses": crosses, "categories": "native"},
        ]
        if shape.rows > 10_000:  # random splits need more rounds than such a table may afford
            changes[:3] = changes[2::-1]
        return [first | change for change in changes]

    def space(self, shape: Shape) -> Space:
        return {
            "kind": ("boosted", "extra"),
            "leaves": Between(2, int(np.clip(shape.rows // 20, 8, 200))),
            "leaf_rows": Between(1, 64),
            "column_share": Between(0.15, 1.0),
            "row_share": (0.7, 1.0),
            "l2": Between(0.01, 30.0),
            "categories": ("native", "one_hot", "rates") if shape.levels else ("native",),
            "pairs": (0, 12) if shape.numbers > 1 else (0,),
            "crosses": (0, 6) if len(shape.levels) > 1 else (0,),
            "log_target": shape.log_options(),
        }

    def cost(self, settings: Settings, shape: Shape, effort: float) -> float:
        columns = shape.columns - shape.numbers * (1 - max(shape.filled, 0.3))
        columns += settings["pairs"] + 2 * settings["crosses"]
        used, leaves = (
            max(1.0, columns * settings["column_share"]),
            min(settings["leaves"], shape.rows / 4),
        )
        tree = 4e-5 + shape.rows * (1.6e-8 + 5e-10 * used) * np.log2(leaves + 1) / 2
        tree += leaves * (2e-6 + used * 1e-6)
        rounds = _USUAL_PATH * effort / _RATE
        binning = 1e-7 * min(shape.rows, 20_000) * columns + 1e-8 * shape.rows * columns
        return shape.encoding_cost(shape.columns) + binning + rounds * tree * shape.outputs**0.8

    def recipe(self, settings: Settings, shape: Shape, effort: float, seed: int) -> Recipe:
        blocks = [Raw(settings["pairs"]), *shape.dense_text()]
        native, least = (
            settings["categories"] == "native",
            3 if settings["categories"] == "rates" else MANY_LEVELS,
        )
        if settings["crosses"] or (not native and any(count >= least for count in shape.levels)):
            blocks.append(Rates(2**31 if native else least, settings["crosses"]))
        blocks.append(Codes() if native else OneHot(below=least))
        rate = _RATE / effort
        own = {
            "learning_rate": rate,
            "num_leaves": settings["leaves"],
            "min_data_in_leaf": min(settings["leaf_rows"], max(1, shape.rows // 10)),
            "feature_fraction": max(settings["column_share"], min(1.0, 2 / shape.columns)),
            "bagging_fraction": settings["row_share"],
            "bagging_freq": 1,
            "lambda_l2": settings["l2"],
            "extra_trees": settings["kind"] == "extra",
            "min_data_per_group": 20,
            "max_cat_to_onehot": 8,
        }
        trees = BoostedTrees(
            Encoder(blocks),
            shape.loss,
            bins=255 if shape.numbers <= 50 else 63,
            categories=len(shape.levels) if native else 0,
            settings=own,
            random_state=seed,
        )
        return Recipe(
            [trees],
            "rounds",
            np.unique(np.ceil(1.16 ** np.arange(33) / rate)).astype(int).tolist(),
            shape.form(settings),
            answer_cost=lambda fitted: (
                7e-11 * (len(fitted.forest_.value) + 10 * len(fitted.forest_.splits))
                + 1e-8 * shape.columns
            ),
            patience=2 if shape.rows > 2000 else 3,
            shown={"learning_rate": rate},
        )


FAMILY = Trees()
