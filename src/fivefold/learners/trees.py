"""Boosted trees. LightGBM grows them; they are kept and run as plain arrays."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fivefold import losses
from fivefold.arrays import Array, Matrix, Output
from fivefold.budget import check_deadline
from fivefold.kernels.forest import LEVEL_WORDS, Forest
from fivefold.kernels.threads import allowed
from fivefold.learners.base import Supervised
from fivefold.learners.own_loss import best_start, with_curvature
from fivefold.runtime.encoding import directions
from fivefold.runtime.predictors import TreeEnsemble

# The losses that LightGBM knows, with the name of any setting that they have. It takes no
# constraint with those that are kinked. Others reach it by their derivatives.
_OBJECTIVES: dict[type, tuple[str, dict[str, str]]] = {
    losses.Squared: ("l2", {}),
    losses.Absolute: ("l1", {}),
    losses.Poisson: ("poisson", {}),
    losses.Gamma: ("gamma", {}),
    losses.Tweedie: ("tweedie", {"tweedie_variance_power": "power"}),
    losses.CrossEntropy: ("binary", {}),
}
_LEAST_CURVATURE = 0.05  # of the mean, so that a leaf on a flat stretch takes no wild step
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
    `monotonic` maps a position in the `Rows` to its direction; see `directions`.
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
        monotonic: dict[int, int] | None = None,
    ) -> None:
        self.features = features
        self.loss = loss
        self.rounds = rounds
        self.bins = bins
        self.categories = categories
        self.settings = settings
        self.random_state = random_state
        self.monotonic = monotonic

    @property
    def _classifies(self) -> bool:
        return getattr(self.loss, "classifies", False)

    def _directions(self) -> Array:
        return directions(self.features_[0].encoding_.origins(), self.monotonic or {})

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
            np.where(np.isnan(self._directions()), 0, Z) if self.monotonic else Z,
            label if label.ndim == 1 else None,  # several outputs are learned by their derivatives
            weight=None if weights is None else weights / weights.mean(),
            categorical_feature=list(range(Z.shape[1] - self.categories, Z.shape[1])),
            params=_REPEATABLE | settings,
        ).construct()

    def _objective(self, outputs: int) -> dict[str, Any]:
        name, named = _OBJECTIVES.get(type(self.loss), ("custom", {}))
        if self.monotonic and getattr(self.loss, "kinked", False):
            name = "custom"
        name = "multiclass" if name == "binary" and outputs > 1 else name
        objective = {"objective": name, "num_class": outputs}
        if self.monotonic:
            objective["monotone_constraints"] = (
                np.nan_to_num(self._directions()).astype(int).tolist()
            )
        return objective | {key: getattr(self.loss, own) for key, own in named.items()}

    def grow(self, binned: Any, y: Array, stops: Iterable[int]) -> Iterator[Self]:
        """A fitted copy after each number of rounds in `stops`."""
        import lightgbm

        model = copy(self)
        model.outputs_ = y[0].size
        if self._classifies:
            model.classes_, y = np.unique(y, return_inverse=True)
            model.outputs_ = len(model.classes_) if len(model.classes_) > 2 else 1
        objective = self._objective(model.outputs_)
        own = {"seed": self.random_state, "num_threads": _threads(len(y), binned.num_feature())}
        booster = lightgbm.Booster(_REPEATABLE | objective | own | (self.settings or {}), binned)
        done, forest, derivatives = 0, None, None
        if objective["objective"] == "custom":
            weights = binned.get_weight()
            start = best_start(self.loss, y, weights, model.outputs_)
            forest, derivatives = Forest.constant(start), _derivatives(self.loss, y, weights, start)
        for before, rounds in pairwise([0, *stops]):
            for _ in range(before, rounds):
                check_deadline()
                booster.update(fobj=derivatives)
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


def _derivatives(loss: Any, y: Array, weights: Array | None, start: Array) -> Any:
    """LightGBM's custom objective. The mean curvature is 1, as its penalties expect."""
    loss, shares = with_curvature(loss), np.ones(len(y)) if weights is None else weights

    def derivatives(added: Array, binned: Any) -> tuple[Array, Array]:
        slope, curvature = loss.derivatives(added + start, y)
        typical = curvature.mean() or 1.0
        curvature = np.maximum(curvature, _LEAST_CURVATURE * typical)
        return (slope.T * (shares / typical)).T, (curvature.T * (shares / typical)).T

    return derivatives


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
