"""The training rows of a search, and the cache through which its trials share work."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import joblib
import numpy as np
from scipy import sparse

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.folds import Fold
from fivefold.learners.base import (
    all_ignore_target,
    apply_features,
    as_transformer_list,
    fit_features,
)
from fivefold.memory import memory_limit
from fivefold.metrics.metric import Metric
from fivefold.runtime.blend import expand_to_all_classes
from fivefold.targets import Targets

Value = TypeVar("Value")
MAX_CACHE_BYTES = min(2**30, memory_limit() // 10)
_PRIMITIVE_TYPES = (type(None), bool, int, float, str)


def _size_in_bytes(value: Any) -> int:
    if sparse.issparse(value):
        return int(value.data.nbytes * 2)
    if type(value) is tuple:
        return sum(map(_size_in_bytes, value))
    if isinstance(value, EncodedFold):
        return _size_in_bytes(value.train_X) + _size_in_bytes(value.held_out_X)
    return int(getattr(value, "nbytes", 0))


class Cache:
    """A least-recently-used cache that computes each value once, even if threads ask together."""

    def __init__(self, capacity: int = MAX_CACHE_BYTES) -> None:
        self._capacity = capacity
        self._lock = threading.Lock()
        self._key_locks = WeakValueDictionary[Hashable, threading.Lock]()  # only those in use
        self._values: OrderedDict[Hashable, Any] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return Cache, (self._capacity,)  # a copy in another process starts empty

    def clear(self) -> None:
        with self._lock:
            self._values.clear()

    def get_or_compute(self, key: Hashable, make: Callable[[], Value]) -> Value:
        with self._lock:
            key_lock = self._key_locks.setdefault(key, threading.Lock())
        with key_lock:
            with self._lock:
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key]
            value = make()
            with self._lock:
                self._values[key] = value
                while sum(map(_size_in_bytes, self._values.values())) > self._capacity:
                    self._values.popitem(last=False)
            return value

    @property
    def cache_shared_by_targets(self) -> "Cache":
        """The cache for values that do not depend on the target."""
        return self


class ScopedCache(Cache):
    """One target's part of a cache that several targets share."""

    def __init__(self, whole: Cache, scope: Hashable) -> None:
        self._parent, self._scope = whole, scope

    def __reduce__(self) -> Any:
        return ScopedCache, (self._parent, self._scope)

    def clear(self) -> None:
        self._parent.clear()

    def get_or_compute(self, key: Hashable, make: Callable[[], Value]) -> Value:
        return self._parent.get_or_compute((self._scope, key), make)

    @property
    def cache_shared_by_targets(self) -> Cache:
        return self._parent


@dataclass(frozen=True)
class EncodedFold:
    """The transformers fitted on a fold's training rows, with the encoded training and held-out
    rows."""

    fitted_transformers: list[Any]
    train_X: Matrix
    held_out_X: Matrix


def transformers_cache_key(features: Any) -> Hashable:
    """Return a cache key that is equal for transformers of the same type and settings."""
    steps = as_transformer_list(features)
    try:
        settings = [(type(step), step.get_params(deep=False)) for step in steps]
        if all(type(value) in _PRIMITIVE_TYPES for _, each in settings for value in each.values()):
            return tuple((id(kind), repr(each)) for kind, each in settings)  # quicker than a hash
        return joblib.hash(settings)
    except Exception:  # a lambda, say; then only identical objects share work
        return tuple(map(id, steps))


def take_rows(X: Any, rows: Array) -> Any:
    """Take rows by position from an array, a sparse matrix, a frame or a list."""
    return [X[row] for row in rows] if isinstance(X, list) else getattr(X, "iloc", X)[rows]


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows, targets and folds on which candidates are scored, with a cache of shared work."""

    X: Any
    targets: Targets
    class_count: int  # the number of classes, which y indexes; zero for regression
    folds: tuple[Fold, ...]
    cache: Cache = field(default_factory=Cache)
    target_cache_key: Hashable = None  # names a transformed y, in any cache key that depends on y
    original_targets: Targets | None = None  # features learn from these if y was transformed
    # the class labels, if learners are to see them and not indices
    class_labels: Array | None = None

    @property
    def y(self) -> Array:
        return self.targets.y

    def with_targets(self, key: Hashable, targets: Targets, classes: int) -> "Dataset":
        """Return the same rows and encodings, with a transformed target for the learners."""
        return replace(
            self,
            targets=targets,
            class_count=classes,
            target_cache_key=key,
            original_targets=self.targets,
        )

    def targets_with_class_labels(self, rows: Array) -> Targets:
        """Return these rows' targets, with class labels in place of indices if there are labels."""
        targets = self.targets[rows]
        return (
            targets
            if self.class_labels is None
            else replace(targets, y=self.class_labels[targets.y])
        )

    def outputs_for_all_classes(
        self, answers: Array, known: Array | None, output: OutputKind
    ) -> Array:
        """Lay out a learner's outputs for all classes. `known` is its `classes_`, if it has any."""
        if known is None:
            return answers
        indices = known if self.class_labels is None else np.searchsorted(self.class_labels, known)
        return expand_to_all_classes(answers, indices, self.class_count, output)

    def score(self, metric: Metric, rows: Array, answers: Array) -> Array:
        """Score the `answers` for these rows. They are the output that the metric needs, and may
        have leading axes for candidates."""
        targets = self.targets[rows]
        return metric.score(targets.y, answers, targets.weight, self.class_count)

    def encode_fold(self, features: Any, fold: Fold) -> EncodedFold:
        """Fit the features on the fold's training rows and encode the fold, caching the result."""

        def remembered(step: Hashable, make: Callable[[], Value]) -> Value:
            return self.cache.get_or_compute(("step", step, fold), make)

        def encode() -> EncodedFold:
            X = take_rows(self.X, fold.train)
            targets = (self.original_targets or self.targets)[fold.train]
            fitted, train = fit_features(
                features, X, targets.y, targets.weight, inner=fold.inner, remembered=remembered
            )
            if len(fold.held) == 0:
                return EncodedFold(fitted, train, train[np.arange(0)])
            return EncodedFold(fitted, train, apply_features(fitted, take_rows(self.X, fold.held)))

        if not as_transformer_list(features):
            return encode()  # plain slices are cheaper to make again than to keep
        return self.choose_shared_or_target_cache(features).get_or_compute(
            ("encoded", transformers_cache_key(features), fold), encode
        )

    def choose_shared_or_target_cache(self, features: Any) -> Cache:
        """Return the cache for these features' output, which all targets share if the features
        ignore the target."""
        return (
            self.cache.cache_shared_by_targets
            if all_ignore_target(as_transformer_list(features), self.X)
            else self.cache
        )
