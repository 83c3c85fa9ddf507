"""A fitted k-nearest-neighbours model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from fivefold.arrays import Array, Matrix, is_sparse
from fivefold.kernels import import_kernel_module
from fivefold.kernels.threads import block_slices, parallel_map
from fivefold.storage import stored


@stored("Voters", "X y weights labels by_distance")
@dataclass(frozen=True, eq=False)
class Voters:
    """The training rows of a k-nearest-neighbours model. Each row votes for its class or, in
    regression, for its y."""

    X: Matrix
    y: Array
    weights: Array | None
    labels: int  # the number of classes; 0 for regression
    by_distance: bool  # whether votes are weighted by inverse distance

    @cached_property
    def search_index(self) -> Any:
        kernels = import_kernel_module("neighbours")
        return (kernels.SparseIndex if is_sparse(self.X) else kernels.DenseIndex)(self.X)

    @property
    def total(self) -> float:
        return len(self.y) if self.weights is None else self.weights.sum()

    def votes_for_each_k(
        self, Z: Matrix, ks: Sequence[int], form: Callable[[Array], Array]
    ) -> Array:
        """Returns the mean votes for every k in `ks` from one neighbour search, as [ks, rows, ...].

        `form` is a function that is applied to the mean votes, [..., outputs].
        """
        ascending = np.array(sorted(ks), float)
        back = np.searchsorted(ascending, ks)
        spare = 1 if self.weights is None else 2  # the nearest rows may have low weights
        count = math.ceil(ascending[-1] * len(self.y) / self.total * spare)

        def answer(part: slice) -> Array:
            return form(self._mean_votes(Z[part], ascending, count)).swapaxes(0, 1)[back]

        parts = block_slices(Z.shape[0], import_kernel_module("neighbours").QUERIES_PER_BATCH) or [
            slice(0)
        ]
        return np.concatenate(parallel_map(answer, parts), axis=1)

    def squeeze_outputs(self, means: Array) -> Array:
        """Drops the last axis for a single number, or for two classes, where only the second
        class's share is kept."""
        return means[..., -1] if self.labels in (0, 2) and self.y.ndim == 1 else means

    def _mean_votes(self, Z: Matrix, ks: Array, count: int) -> Array:
        """Returns the mean votes, [rows, ks, outputs], from the `count` nearest rows. The search
        widens if those rows' weights add up to less than the largest k."""
        means = np.full((Z.shape[0], len(ks), self.labels or self.y[0].size), np.nan)
        if len(means) == 0:
            return means
        scratch = np.empty((2, means.shape[2]))
        for queries, starts, rows, squared in self.search_index.search(Z, min(count, len(self.y))):
            weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
            ballots = self._vote_columns_and_values(self.y[rows])
            import_kernel_module("neighbours").fill_mean_votes_for_each_k(
                starts, squared, weights, *ballots, ks, self.by_distance, scratch, means[queries]
            )
        short = np.flatnonzero(np.isnan(means[:, -1, 0]))
        if len(short) and count < len(self.y):
            means[short] = self._mean_votes(Z[short], ks, 4 * count)
        return means

    def _vote_columns_and_values(self, y: Array) -> tuple[Array, Array]:
        """Returns, for each target in y, the first output that the row votes for and the values
        that it votes."""
        if self.labels:
            return y, np.ones((len(y), 1))
        return np.zeros(len(y), np.intp), y.reshape(len(y), -1)


@stored("Neighbours", "voters k")
@dataclass(frozen=True, eq=False)
class KNNPredictor:
    voters: Voters
    k: int
    holds_rows: ClassVar[bool] = True

    def __call__(self, Z: Matrix) -> Array:
        return self.voters.votes_for_each_k(Z, [self.k], self.voters.squeeze_outputs)[0]
