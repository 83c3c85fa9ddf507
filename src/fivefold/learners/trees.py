"""Boosted trees. LightGBM grows them; they are kept and run as plain arrays."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from typing import Any, Self

import numpy as np

from fivefold import losses
from fivefold.arrays import Array, Matrix, Output
from fivefold.kernels.forest import LEVEL_WORDS, Forest
from fivefold.kernels.threads import allowed, check_deadline
from fivefold.learners.base import Supervised
from fivefold.runtime.predictors import TreeEnsemble

_OBJECTIVES = {
    losses.Squared: "l2",
    losses.Absolute: "l1",
    losses.Poisson: "poisson",
    losses.CrossEntropy: "binary",
}
_SQUARED = losses.Squared()
_BINNING_CELLS, _BINNING_ROWS = 2_000_000, (2000, 50_000)  # a sample that is enough for bin edges
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1, "metric": "None"}
_CELLS_A_THREAD = 100_000


def _threads(rows: int, columns: int) -> int:
    """On a small table, threads spend longer waiting for each other than working."""
    return max(1, min(allowed(), rows * columns // _CELLS_A_THREAD))


class BoostedTrees(Supervised):
    """A sum of `rounds` trees.

    The last `categories` columns hold level numbers below 256. `settings` are LightGBM's own.
    """

    def __init__(
        self,
        features: Any = None,
        loss: Any = _SQUARED,
        rounds: int = 100,
        bins: int = 255,
        categories: int = 0,
        settings: dict[str, Any] | None = None,
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.loss = loss
        self.rounds = rounds
        self.bins = bins
        self.categories = categories
        self.settings = settings
        self.random_state = random_state

    @property
    def _classifies(self) -> bool:
        return getattr(self.loss, "classifies", False)

    def binned(self, Z: Matrix, y: Array, weights: Array | None) -> Any:
        """The rows as LightGBM holds them, which trees of any `settings` can share."""
        import lightgbm

        label = np.unique(y, return_inverse=True)[1] if self._classifies else y
        settings = {
            "max_bin": self.bins,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": int(np.clip(_BINNING_CELLS // Z.shape[1], *_BINNING_ROWS)),
            "num_threads": _threads(Z.shape[0], Z.shape[1]),
        }
        return lightgbm.Dataset(
            Z,
            label,
            weight=None if weights is None else weights / weights.mean(),
            categorical_feature=list(range(Z.shape[1] - self.categories, Z.shape[1])),
            params=_REPEATABLE | settings,
        ).construct()

    def grow(self, binned: Any, y: Array, stops: Iterable[int]) -> Iterator[Self]:
        """A fitted copy after each number of rounds in `stops`."""
        import lightgbm

        model, objective = copy(self), {"objective": _OBJECTIVES[type(self.loss)]}
        model.outputs_ = 1
        if self._classifies:
            model.classes_ = np.unique(y)
            if len(model.classes_) > 2:
                model.outputs_ = len(model.classes_)
                objective = {"objective": "multiclass", "num_class": str(model.outputs_)}
        own = {"seed": self.random_state, "num_threads": _threads(len(y), binned.num_feature())}
        booster = lightgbm.Booster(_REPEATABLE | objective | own | (self.settings or {}), binned)
        done, forest = 0, None
        for rounds in stops:
            for _ in range(rounds - model.rounds if forest else rounds):
                check_deadline()
                booster.update()
            if booster.current_iteration() > done:  # a round that finds no split adds no tree
                grown = parse_forest(booster.model_to_string(start_iteration=done))
                done, forest = booster.current_iteration(), forest + grown if forest else grown
            model = copy(model)
            model.rounds, model.forest_ = rounds, forest
            yield model

    outputs_: int
    forest_: Any

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        grown = next(self.grow(self.binned(Z, y, weights), y, [self.rounds]))
        self.__dict__.update(grown.__dict__)
        return self

    def predictor(self) -> TreeEnsemble:
        return TreeEnsemble(self.forest_, self.outputs_, getattr(self.loss, "log_link", False))

    def predict_encoded(self, Z: Matrix, output: Output) -> Array:
        scores = self.predictor()(Z)
        if not self._classifies or output == "scores":
            return scores
        if output == "probabilities":
            return self.loss.probabilities(scores)
        return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def parse_forest(text: str) -> Forest:
    """The trees in LightGBM's text format."""

    def numbers(key: str, kind: type) -> Array:
        return np.array(" ".join(re.findall(f"\n{key}=(.*)", text)).split(), kind)

    splits = numbers("num_leaves", np.int32) - 1
    # A split divides its leftmost leaf. A child is a later split's number, or ~leaf.
    leaf = numbers("left_child", np.int32)
    first = np.repeat(np.cumsum(splits) - splits, splits)
    while (inner := leaf >= 0).any():
        leaf[inner] = leaf[first[inner] + leaf[inner]]

    # The largest float32 at or below a threshold sends every float32 the same way as it does.
    exact = numbers("threshold", float).clip(np.finfo(np.float32).min, np.finfo(np.float32).max)
    threshold = exact.astype(np.float32)
    above = threshold > exact
    threshold[above] = np.nextafter(threshold[above], np.float32(-np.inf))

    # Bit 0: on a category. Bit 1: NaN goes left. Bit 3: NaN was seen; if not, it counts as 0.
    decision = numbers("decision_type", np.int32)
    threshold[decision & 1 > 0] = np.nan
    missing_left = np.where(decision & 8, decision & 2 > 0, exact >= 0)

    words = np.diff(numbers("cat_boundaries", np.int32))
    words = words[words > 0]  # the count starts again in each tree
    levels = np.zeros((len(words), LEVEL_WORDS), np.uint32)
    levels[np.arange(LEVEL_WORDS) < words[:, None]] = numbers("cat_threshold", np.uint32)

    column, value = numbers("split_feature", np.int32), numbers("leaf_value", np.float32)
    return Forest(splits, column, ~leaf, threshold, missing_left, levels, value)
