"""A fitted kernel machine, which predicts a weighted sum of a row's kernel similarity to nearby
training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.linked_forest import max_rows_for_tree_walk
from fivefold.kernels.threads import block_slices
from fivefold.runtime.predictors import squeeze_and_invert_log_link
from fivefold.storage import stored

_CELLS_PER_BATCH = 2**16  # so that a batch stays in the processor's cache
_MIN_ROWS_PER_BATCH = 64  # a matrix product is inefficient on fewer rows


def squared_distance_operator(centres: Array) -> Array:
    """Returns the matrix that maps (u, |u|², 1) to |u − v|² for each centre v."""
    V = centres.astype(float)
    return np.column_stack([-2 * V, np.ones(len(V)), np.einsum("ij,ij->i", V, V)])


def matern_kernel(U: Array, expansion: Array, compiled: bool = True) -> Array:
    """Returns the Matérn kernel, (1 + r) exp(−r) at distance r, as [rows, centres].

    The compiled loop is faster, but loading Numba is not worth the time for a few rows.
    """
    U = U.astype(float, copy=False)
    values = np.column_stack([U, np.einsum("ij,ij->i", U, U), np.ones(len(U))]) @ expansion.T
    if not compiled:
        distances = np.sqrt(np.maximum(values, 0))
        return (1 + distances) * np.exp(-distances)
    from fivefold.kernels.matern import matern_in_place

    matern_in_place(values.reshape(-1))
    return values


def row_batch_slices(rows: int, centres: int) -> list[slice]:
    return block_slices(rows, max(_MIN_ROWS_PER_BATCH, _CELLS_PER_BATCH // centres))


def nearest_site_indices(U: Array, sites: Array) -> Array:
    return (np.einsum("ij,ij->i", sites, sites) - 2 * U @ sites.T).argmin(axis=1)


@stored("KernelExpansion", "origin projection sites centres cells coefficients intercept")
@dataclass(frozen=True, eq=False)
class KernelExpansion:
    """A kernel machine with a separate local model for each region (cell) of the feature space.

    A row z is projected to u = (z − origin) @ projection, and belongs to the cell of the nearest
    site. The prediction is intercept + Σ coefficient × k(|u − centre|), over the centres of that
    cell.
    """

    origin: Array
    projection: Array
    sites: Array  # one point for each cell
    centres: Array  # projected training rows
    cells: Array  # [sites, size]: each cell's positions in `centres`
    coefficients: Array  # [sites, size, outputs]
    intercept: Array
    holds_rows: ClassVar[bool] = True

    @cached_property
    def _squared_distance_operator(self) -> Array:
        return squared_distance_operator(self.centres)

    def __call__(self, Z: Array) -> Array:
        U = (Z.astype(float) - self.origin) @ self.projection
        scores, site = np.empty((len(U), len(self.intercept))), nearest_site_indices(U, self.sites)
        many = len(U) > max_rows_for_tree_walk()
        for cell in np.unique(site):
            rows, coefficients = np.flatnonzero(site == cell), self.coefficients[cell].astype(float)
            expansion = self._squared_distance_operator
            if len(self.cells) > 1:
                expansion = expansion.take(self.cells[cell], axis=0)
            for part in row_batch_slices(len(rows), len(coefficients)):
                scores[rows[part]] = matern_kernel(U[rows[part]], expansion, many) @ coefficients
        return squeeze_and_invert_log_link(scores + self.intercept, log_link=False)
