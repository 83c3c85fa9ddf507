"""The vote of the nearest training rows."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array, Matrix, is_sparse
from fivefold.kernels import compiled
from fivefold.kernels.threads import blocks, parallel_map
from fivefold.storage import stored


@stored("Voters", "X y weights labels by_distance")
@dataclass(frozen=True, eq=False)
class Voters:
    """Training rows. A row votes for its class, one of `labels`; with no labels, for its y."""

    X: Matrix
    y: Array
    weights: Array | None
    labels: int
    by_distance: bool

    @cached_property
    def index(self) -> Any:
        kernels = compiled("neighbours")
        return (kernels.SparseIndex if is_sparse(self.X) else kernels.DenseIndex)(self.X)

    @property
    def total(self) -> float:
        return len(self.y) if self.weights is None else self.weights.sum()

    def votes(self, Z: Matrix, ks: Sequence[int], form: Callable[[Array], Array]) -> Array:
        """[ks, rows, ...] from one search: what `form` makes of the mean votes, [..., outputs]."""
        ascending = np.array(sorted(ks), float)
        back = np.searchsorted(ascending, ks)
        spare = 1 if self.weights is None else 2  # the nearest rows may be light ones
        count = math.ceil(ascending[-1] * len(self.y) / self.total * spare)

        def answer(part: slice) -> Array:
            return form(self._means(Z[part], ascending, count)).swapaxes(0, 1)[back]

        parts = blocks(Z.shape[0], compiled("neighbours").QUERIES_AT_ONCE) or [slice(0)]
        return np.concatenate(parallel_map(answer, parts), axis=1)

    def compact(self, means: Array) -> Array:
        """With no last axis for one number, or for two classes: then the second's share."""
        return means[..., -1] if self.labels in (0, 2) and self.y.ndim == 1 else means

    def _means(self, Z: Matrix, ks: Array, count: int) -> Array:
        """[rows, ks, outputs], from the `count` nearest rows, or more if those are too light."""
        means = np.full((Z.shape[0], len(ks), self.labels or self.y[0].size), np.nan)
        if len(means) == 0:
            return means
        scratch = np.empty((2, means.shape[2]))
        for queries, starts, rows, squared in self.index.search(Z, min(count, len(self.y))):
            weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
            ballots = self._ballots(self.y[rows])
            compiled("neighbours").vote(
                starts, squared, weights, *ballots, ks, self.by_distance, scratch, means[queries]
            )
        short = np.flatnonzero(np.isnan(means[:, -1, 0]))
        if len(short) and count < len(self.y):
            means[short] = self._means(Z[short], ks, 4 * count)
        return means

    def _ballots(self, y: Array) -> tuple[Array, Array]:
        """For rows with these targets: the first output that each votes for, and its values."""
        if self.labels:
            return y, np.ones((len(y), 1))
        return np.zeros(len(y), np.intp), y.reshape(len(y), -1)


@stored("Neighbours", "voters k")
@dataclass(frozen=True, eq=False)
class Neighbours:
    voters: Voters
    k: int
    holds_rows: ClassVar[bool] = True

    def __call__(self, Z: Matrix) -> Array:
        return self.voters.votes(Z, [self.k], self.voters.compact)[0]
