"""A fitted kernel machine, which predicts a weighted sum of a row's kernel similarity to nearby
training rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.nodes import few_rows
from fivefold.kernels.threads import blocks
from fivefold.runtime.predictors import outputs_from
from fivefold.storage import stored

_CELLS_AT_ONCE = 2**16  # so that a batch stays in the processor's cache
_FEWEST_AT_ONCE = 64  # a matrix product is inefficient on fewer rows


def expansion_of(centres: Array) -> Array:
    """Returns the matrix that maps (u, |u|², 1) to |u − v|² for each centre v."""
    V = centres.astype(float)
    return np.column_stack([-2 * V, np.ones(len(V)), np.einsum("ij,ij->i", V, V)])


def likeness(U: Array, expansion: Array, compiled: bool = True) -> Array:
    """Returns the Matérn kernel, (1 + r) exp(−r) at distance r, as [rows, centres].

    The compiled loop is faster, but loading Numba is not worth the time for a few rows.
    """
    U = U.astype(float, copy=False)
    values = np.column_stack([U, np.einsum("ij,ij->i", U, U), np.ones(len(U))]) @ expansion.T
    if not compiled:
        distances = np.sqrt(np.maximum(values, 0))
        return (1 + distances) * np.exp(-distances)
    from fivefold.kernels.matern import matern

    matern(values.reshape(-1))
    return values


def row_blocks(rows: int, centres: int) -> list[slice]:
    return blocks(rows, max(_FEWEST_AT_ONCE, _CELLS_AT_ONCE // centres))


def nearest(U: Array, sites: Array) -> Array:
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
    def _expansion(self) -> Array:
        return expansion_of(self.centres)

    def __call__(self, Z: Array) -> Array:
        U = (Z.astype(float) - self.origin) @ self.projection
        scores, site = np.empty((len(U), len(self.intercept))), nearest(U, self.sites)
        many = len(U) > few_rows()
        for cell in np.unique(site):
            rows, coefficients = np.flatnonzero(site == cell), self.coefficients[cell].astype(float)
            expansion = self._expansion
            if len(self.cells) > 1:
                expansion = expansion.take(self.cells[cell], axis=0)
            for part in row_blocks(len(rows), len(coefficients)):
                scores[rows[part]] = likeness(U[rows[part]], expansion, many) @ coefficients
        return outputs_from(scores + self.intercept, log_link=False)
