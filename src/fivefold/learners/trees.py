"""Gradient-boosted trees. LightGBM grows the trees, which are then stored and run as arrays."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import pairwise
from typing import Any, Self

import numpy as np

from fivefold import losses
from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.budget import check_deadline
from fivefold.kernels.forest import BITSET_WORDS, Forest
from fivefold.kernels.threads import allowed_threads
from fivefold.learners.base import SupervisedLearner
from fivefold.learners.custom_loss import (
    best_constant_scores,
    floor_curvature,
    with_usable_curvature,
)
from fivefold.runtime.encoding import monotonic_directions
from fivefold.runtime.predictors import TreeEnsemble, scores_to_class_indices

# For each loss that is built into LightGBM: the objective's name, and a map from LightGBM's
# parameters to the loss's attributes. Any other loss is passed as a custom objective. So is a
# non-smooth loss under monotonic constraints, because LightGBM refuses that combination.
_LIGHTGBM_OBJECTIVES: dict[type, tuple[str, dict[str, str]]] = {
    losses.Squared: ("l2", {}),
    losses.Absolute: ("l1", {}),
    losses.Poisson: ("poisson", {}),
    losses.Gamma: ("gamma", {}),
    losses.Tweedie: ("tweedie", {"tweedie_variance_power": "power"}),
    losses.CrossEntropy: ("binary", {}),
}
_DEFAULT_LOSS = losses.Squared()
_BINNING_SAMPLE_CELLS = 2_000_000  # a sample of this size is enough to place the bin edges
_BINNING_SAMPLE_ROW_RANGE = 2000, 50_000
_DETERMINISTIC_SETTINGS = {
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
    "metric": "None",
}
_MIN_CELLS_PER_THREAD = 100_000


def _thread_count(rows: int, columns: int) -> int:
    """Returns how many threads LightGBM should use. On a small table, extra threads mostly wait."""
    return max(1, min(allowed_threads(), rows * columns // _MIN_CELLS_PER_THREAD))


class BoostedTrees(SupervisedLearner):
    """A gradient-boosted ensemble of `rounds` trees.

    The last `categories` columns hold level numbers below 256. `settings` are passed to LightGBM.
    `monotonic` maps a column's position in the `Rows` to the direction, 1 or −1, in which the
    prediction must move with that column; see `runtime.encoding.monotonic_directions`.
    """

    def __init__(
        self,
        features: Any = None,
        loss: Any = _DEFAULT_LOSS,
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
    def _is_classifier(self) -> bool:
        return getattr(self.loss, "classifies", False)

    def _monotonic_directions(self) -> Array:
        return monotonic_directions(
            self.features_[0].encoding_.feature_origins(), self.monotonic or {}
        )

    def _zero_non_monotonic_columns(self, Z: Matrix) -> Matrix:
        """Returns Z with zeros in the columns that would break a monotonic constraint."""
        return np.where(np.isnan(self._monotonic_directions()), 0, Z) if self.monotonic else Z

    def _lightgbm_dataset(self, data: Any, shape: tuple[int, int], **more: Any) -> Any:
        import lightgbm

        settings = {
            "max_bin": self.bins,
            "feature_pre_filter": False,
            "bin_construct_sample_cnt": int(
                np.clip(_BINNING_SAMPLE_CELLS // shape[1], *_BINNING_SAMPLE_ROW_RANGE)
            ),
            "num_threads": _thread_count(*shape),
        }
        categories = list(range(shape[1] - self.categories, shape[1]))
        return lightgbm.Dataset(
            data, categorical_feature=categories, params=_DETERMINISTIC_SETTINGS | settings, **more
        ).construct()

    def binned_dataset(self, Z: Matrix, y: Array, weights: Array | None) -> Any:
        """Returns the rows as a binned LightGBM `Dataset`, which fits with any `settings` can
        share."""
        label = np.unique(y, return_inverse=True)[1] if self._is_classifier else y
        return self._lightgbm_dataset(
            self._zero_non_monotonic_columns(Z),
            Z.shape,
            label=label if label.ndim == 1 else None,  # several outputs use a custom objective
            weight=None if weights is None else weights / weights.mean(),
        )

    def binned_dataset_from_batches(
        self, example: Array, sizes: list[int], batches: Iterator[tuple[Array, Array, Array | None]]
    ) -> tuple[Any, Array]:
        """Returns a LightGBM `Dataset` and the encoded y, from batches of Z, y and weights.

        The bin edges come from the `example` rows. Only one batch at a time is held as floats. A
        classifier must already have its `classes_`.
        """
        import lightgbm

        labels, weights, trees = list[Array](), list[Array | None](), self

        class NextBatch(lightgbm.Sequence):
            def __init__(self, size: int) -> None:
                self.batch_size = size

            def __len__(self) -> int:
                return self.batch_size

            def __getitem__(self, rows: Any) -> Array:
                check_deadline()
                Z, y, batch_weights = next(batch for batch in batches if len(batch[1]))
                labels.append(
                    trees.encode_labels(y).astype(np.int16 if trees._is_classifier else np.float32)
                )
                weights.append(batch_weights)
                return trees._zero_non_monotonic_columns(Z)

        reference = self._lightgbm_dataset(self._zero_non_monotonic_columns(example), example.shape)
        parts, shape = [NextBatch(size) for size in sizes if size], (sum(sizes), example.shape[1])
        binned = self._lightgbm_dataset(parts, shape, reference=reference)
        y = np.concatenate(labels)
        if y.ndim == 1:
            binned.set_label(y.astype(np.float32))
        if any(batch_weights is not None for batch_weights in weights):
            pairs = zip(weights, labels, strict=True)
            filled = [
                np.ones(len(rows)) if batch_weights is None else batch_weights
                for batch_weights, rows in pairs
            ]
            binned.set_weight(np.concatenate(filled, dtype=np.float32))
        return binned, y

    def _objective_settings(self, outputs: int) -> dict[str, Any]:
        name, named = _LIGHTGBM_OBJECTIVES.get(type(self.loss), ("custom", {}))
        if self.monotonic and getattr(self.loss, "kinked", False):
            name = "custom"
        name = "multiclass" if name == "binary" and outputs > 1 else name
        objective = {"objective": name, "num_class": outputs}
        if self.monotonic:
            objective["monotone_constraints"] = (
                np.nan_to_num(self._monotonic_directions()).astype(int).tolist()
            )
        return objective | {key: getattr(self.loss, attribute) for key, attribute in named.items()}

    def with_classes_and_outputs(self, y: Array) -> Self:
        """Returns a copy with `outputs_`, and for a classifier `classes_`, set from y."""
        model = copy(self)
        model.outputs_ = y[0].size
        if self._is_classifier:
            model.classes_ = np.unique(y)
            model.outputs_ = len(model.classes_) if len(model.classes_) > 2 else 1
        return model

    def encode_labels(self, y: Array) -> Array:
        return np.searchsorted(self.classes_, y) if self._is_classifier else y

    def custom_initial_scores(self, y: Array, weights: Array | None) -> Array | None:
        """Returns the best constant scores for encoded y, or None if LightGBM computes them."""
        custom = self._objective_settings(self.outputs_)["objective"] == "custom"
        return best_constant_scores(self.loss, y, weights, self.outputs_) if custom else None

    def with_added_trees(self, rounds: int, added: Forest | None) -> Self:
        """Returns a copy with the `added` trees appended to this model's trees."""
        model, existing = copy(self), getattr(self, "forest_", None)
        model.rounds = rounds
        model.forest_ = existing + added if existing and added else existing or added
        return model

    def staged_fits_on_binned(self, binned: Any, y: Array, stops: Iterable[int]) -> Iterator[Self]:
        """Trains on binned rows, and yields a fitted copy after each round count in `stops`."""
        model = self.with_classes_and_outputs(y)
        model.forest_, y = None, model.encode_labels(y)
        boosting = BoostingRun(
            model, binned, y, model.custom_initial_scores(y, binned.get_weight())
        )
        for before, rounds in pairwise([0, *stops]):
            yield (
                model := model.with_added_trees(rounds, boosting.boost_more_rounds(rounds - before))
            )

    outputs_: int
    forest_: Any

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        grown = next(
            self.staged_fits_on_binned(self.binned_dataset(Z, y, weights), y, [self.rounds])
        )
        self.__dict__.update(grown.__dict__)
        return self

    def predictor(self) -> TreeEnsemble:
        return TreeEnsemble(self.forest_, self.outputs_, getattr(self.loss, "log_link", False))

    def predict_encoded(self, Z: Matrix, output: OutputKind) -> Array:
        scores = self.predictor()(Z)
        if not self._is_classifier or output == "scores":
            return scores
        if output == "probabilities":
            return self.loss.probabilities(scores)
        return scores_to_class_indices(scores)


class BoostingRun:
    """One LightGBM training run on binned rows. `extra_settings` are passed to LightGBM."""

    def __init__(
        self,
        trees: BoostedTrees,
        binned: Any,
        y: Array,
        start: Array | None,
        extra_settings: dict[str, Any] | None = None,
    ) -> None:
        import lightgbm

        run_settings = {
            "seed": trees.random_state,
            "num_threads": _thread_count(len(y), binned.num_feature()),
        }
        settings = (
            trees._objective_settings(trees.outputs_)
            | run_settings
            | (trees.settings or {})
            | (extra_settings or {})
        )
        self._booster = lightgbm.Booster(_DETERMINISTIC_SETTINGS | settings, binned)
        self._rounds_already_exported = 0
        self._initial_constant_trees = self._objective_function = None
        if start is not None:
            self._initial_constant_trees = Forest.constant(start)
            self._objective_function = _custom_objective(trees.loss, y, binned.get_weight(), start)

    def boost_more_rounds(self, rounds: int, rate: float | None = None) -> Forest | None:
        """Boosts for `rounds` more rounds, and returns the new trees. A round that finds no split
        adds no tree."""
        booster, first = self._booster, self._initial_constant_trees
        if rate is not None:
            booster.reset_parameter({"learning_rate": rate})
        for _ in range(rounds):
            check_deadline()
            booster.update(fobj=self._objective_function)
        self._initial_constant_trees = None
        if booster.current_iteration() == self._rounds_already_exported:
            return first
        grown = parse_lightgbm_trees(
            booster.model_to_string(start_iteration=self._rounds_already_exported)
        )
        self._rounds_already_exported = booster.current_iteration()
        return first + grown if first else grown

    def close_cluster_connections(self) -> None:
        self._booster.free_network()


def _custom_objective(loss: Any, y: Array, weights: Array | None, start: Array) -> Any:
    """Returns `loss` as a LightGBM custom objective, scaled to a mean curvature of 1, which
    LightGBM's penalties assume."""
    loss, shares = with_usable_curvature(loss), np.ones(len(y)) if weights is None else weights

    def derivatives(added: Array, binned: Any) -> tuple[Array, Array]:
        slope, curvature = loss.derivatives(added + start, y)
        curvature, typical = floor_curvature(curvature)
        return (slope.T * (shares / typical)).T, (curvature.T * (shares / typical)).T

    return derivatives


def parse_lightgbm_trees(text: str) -> Forest:
    """Parses the trees in LightGBM's text format into arrays."""

    def numbers(key: str, kind: type) -> Array:
        return np.array(" ".join(re.findall(f"\n{key}=(.*)", text)).split(), kind)

    splits = numbers("num_leaves", np.int32) - 1
    # A split divides its leftmost leaf. A child is a later split's number, or ~leaf.
    leaf = numbers("left_child", np.int32)
    first = np.repeat(np.cumsum(splits) - splits, splits)
    while (inner := leaf >= 0).any():
        leaf[inner] = leaf[first[inner] + leaf[inner]]

    # Rounding a threshold down to float32 sends every float32 value the same way as before.
    exact = numbers("threshold", float).clip(np.finfo(np.float32).min, np.finfo(np.float32).max)
    threshold = exact.astype(np.float32)
    above = threshold > exact
    threshold[above] = np.nextafter(threshold[above], np.float32(-np.inf))

    # Bit 0: a categorical split. Bit 1: NaN goes left. Bit 3: NaN was seen; if not, it counts as 0.
    decision = numbers("decision_type", np.int32)
    threshold[decision & 1 > 0] = np.nan
    missing_left = np.where(decision & 8, decision & 2 > 0, exact >= 0)

    words = np.diff(numbers("cat_boundaries", np.int32))
    words = words[words > 0]  # the count starts again in each tree
    levels = np.zeros((len(words), BITSET_WORDS), np.uint32)
    levels[np.arange(BITSET_WORDS) < words[:, None]] = numbers("cat_threshold", np.uint32)

    column, value = numbers("split_feature", np.int32), numbers("leaf_value", np.float32)
    return Forest(splits, column, ~leaf, threshold, missing_left, levels, value)
