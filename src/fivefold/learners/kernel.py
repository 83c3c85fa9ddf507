"""Kernel ridge regression, with a learned distance.

An exact solve costs the cube of its rows. So a large table is cut into cells by k-means, and each
cell is solved from its own rows and those just over its borders.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from fivefold.arrays import Array, Matrix, Output
from fivefold.budget import check_deadline
from fivefold.kernels import kmeans
from fivefold.learners.base import Supervised
from fivefold.learners.marginal_likelihood import LEAST_NOISE, factorised, learned_distance
from fivefold.runtime.kernel import KernelExpansion, expansion_of, likeness, nearest, row_blocks

MOST_DIRECTIONS = 96  # principal components of the rows' places, that are kept
_BATCH_SIZES = 128, 384
_OVERLAP = 2  # cells that a row is in, on average
_WHOLE = 1.5  # times `size`: up to here, one exact solve is no slower than several cells
_FIRST_RIDGE = 3  # times the noise, so that the path passes the learned noise at about three rounds
_CLUSTERED, _LLOYD_STEPS = 20_000, 10  # rows


def layout(rows: int, size: int) -> tuple[int, int]:
    """How many cells, of how many rows."""
    return (1, rows) if rows <= _WHOLE * size else (-(-_OVERLAP * rows // size), size)


def batch_size(size: int) -> int:
    """The rows that a step of learning the distance looks at, where a cell has `size`."""
    return int(np.clip(size // 4, *_BATCH_SIZES))


class KernelMachine(Supervised):
    """Fits numbers, [rows] or [rows, outputs], in cells of about `size` rows.

    `steps` and `mixing` are those of `learned_distance`. Each of the `rounds` fits what the last
    left, with the same factorisation: this iterated ridge is a path from strong penalties to weak.
    """

    def __init__(
        self,
        features: Any = None,
        rounds: int = 3,
        size: int = 2000,
        steps: int = 40,
        mixing: float = 0.0,
        random_state: int = 0,
    ) -> None:
        self.features = features
        self.rounds = rounds
        self.size = size
        self.steps = steps
        self.mixing = mixing
        self.random_state = random_state

    expansion_: KernelExpansion

    def stages(
        self, Z: Matrix, y: Array, weights: Array | None, stops: Sequence[int]
    ) -> Iterator[Self]:
        """A fitted copy after each number of rounds in `stops`."""
        weights = np.ones(len(y)) if weights is None else weights
        Z, y, weights = (each[weights > 0] for each in (Z, y.reshape(len(y), -1), weights))
        weights, rng = weights / weights.mean(), np.random.default_rng(self.random_state)
        origin, intercept = Z.mean(axis=0, dtype=float), np.average(y, axis=0, weights=weights)
        Z, Y = (Z - origin).astype(np.float32), (y - intercept).astype(np.float32)
        batch = batch_size(self.size)
        distance = learned_distance(Z, Y, weights, self.steps, batch, self.mixing, rng)
        projection = _principal(Z, distance.projection)
        centres = Z @ projection
        sites, cells = _cells(centres, *layout(len(Z), self.size), rng)
        ridge = np.maximum(_FIRST_RIDGE * distance.noise / weights, LEAST_NOISE)
        paths = [_iterated_ridge(centres[rows], Y[rows], ridge[rows], stops) for rows in cells]
        for rounds, coefficients in zip(stops, np.stack(paths, axis=1), strict=True):
            model, parts = copy(self), (sites, centres, cells, coefficients.copy(), intercept)
            model.rounds, model.expansion_ = rounds, KernelExpansion(origin, projection, *parts)
            yield model

    def fit_encoded(self, Z: Matrix, y: Array, weights: Array | None) -> Self:
        self.expansion_ = next(self.stages(Z, y, weights, [self.rounds])).expansion_
        return self

    def predictor(self) -> KernelExpansion:
        return self.expansion_

    def predict_encoded(self, Z: Matrix, output: Output) -> Array:
        return self.expansion_(Z)


def _principal(Z: Array, projection: Array) -> Array:
    if projection.shape[1] <= MOST_DIRECTIONS:
        return projection
    covariance = projection.T @ (Z.T @ Z) @ projection
    return projection @ np.linalg.eigh(covariance)[1][:, -MOST_DIRECTIONS:]


def _cells(U: Array, count: int, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """The sites; and for each, the `size` rows that are in its cell or least far over a border."""
    if count == 1:
        return np.zeros((1, U.shape[1])), np.arange(len(U), dtype=np.int32)[None]
    sample = U[rng.permutation(len(U))[:_CLUSTERED]]
    alike = np.ones(len(sample))
    start = kmeans.spread_out(sample, alike, count, rng)
    sites = kmeans.lloyd(sample, alike, start, _LLOYD_STEPS, tolerance=0.0).centres
    own = np.concatenate([nearest(U[part], sites) for part in row_blocks(len(U), count)])
    halves = np.einsum("ij,ij->i", sites, sites) / 2
    to_own = halves[own] - np.einsum("ij,ij->i", U, sites[own])
    cells = np.empty((count, size), np.int32)
    for cell, site in enumerate(sites):
        between = np.linalg.norm(sites - site, axis=1).clip(1e-6)
        beyond = (halves[cell] - U @ site - to_own) / between[own]
        cells[cell] = np.sort(np.argpartition(beyond, size - 1)[:size])
    return sites.astype(float), cells


def _upper_triangle(U: Array) -> Array:
    K, expansion = np.empty((len(U), len(U)), np.float32), expansion_of(U)
    for part in row_blocks(len(U), len(U)):
        K[part, part.start :] = likeness(U[part], expansion[part.start :])
    return K


def _iterated_ridge(U: Array, Y: Array, ridge: Array, stops: Sequence[int]) -> Array:
    """[stops, rows, outputs]: the coefficients. A round's step α leaves the residual ridge × α."""
    check_deadline()
    factor, ridge = factorised(partial(_upper_triangle, U), ridge)
    steps, residual = [], Y
    for _ in range(stops[-1]):
        steps.append(lapack.spotrs(factor, residual, lower=True)[0])
        residual = ridge[:, None] * steps[-1]
    return np.cumsum(steps, axis=0)[np.array(stops) - 1]
