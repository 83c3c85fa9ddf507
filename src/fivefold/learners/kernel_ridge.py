"""Kernel ridge regression, with a learned distance metric.

The cost of an exact solve is cubic in the number of rows. So k-means divides a large table into
regions (cells), and each region is solved from the rows inside it and those just beyond its
borders.
"""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from fivefold.arrays import Array, Matrix, OutputKind
from fivefold.budget import check_deadline
from fivefold.kernels import kmeans
from fivefold.learners.base import SupervisedLearner
from fivefold.learners.marginal_likelihood import (
    MIN_NOISE_VARIANCE,
    cholesky_with_jitter,
    learn_distance,
)
from fivefold.runtime.kernel_machine import (
    KernelExpansion,
    matern_kernel,
    nearest_site_indices,
    row_batch_slices,
    squared_distance_operator,
)

MAX_PRINCIPAL_COMPONENTS = 96  # kept of the projected rows
_METRIC_LEARNING_BATCH_RANGE = 128, 384
_MEAN_REGIONS_PER_ROW = 2  # more than 1, since regions overlap
_MAX_SINGLE_REGION_SIZE_RATIO = 1.5  # times `size`; up to here, one solve is no slower than several
_RIDGE_TO_NOISE_RATIO = 3  # so the path matches the learned noise after about three rounds
_MAX_KMEANS_SAMPLE_ROWS = 20_000
_KMEANS_ITERATIONS = 10


def region_count_and_size(rows: int, size: int) -> tuple[int, int]:
    """Returns the number of regions, and the number of rows in each region."""
    return (
        (1, rows)
        if rows <= _MAX_SINGLE_REGION_SIZE_RATIO * size
        else (-(-_MEAN_REGIONS_PER_ROW * rows // size), size)
    )


def metric_learning_batch_size(size: int) -> int:
    """Returns the rows per minibatch for learning the distance, when a region has `size` rows."""
    return int(np.clip(size // 4, *_METRIC_LEARNING_BATCH_RANGE))


class KernelMachine(SupervisedLearner):
    """Kernel ridge regression for a numeric y, [rows] or [rows, outputs], solved in cells of about
    `size` rows.

    `steps` and `mixing` are passed to `learn_distance`. Each of the `rounds` fits the previous
    round's residuals with the same factorisation. This iterated ridge gives a path from strong
    penalties to weak ones.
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
        """Trains once, and yields a fitted copy after each number of rounds in `stops`."""
        weights = np.ones(len(y)) if weights is None else weights
        Z, y, weights = (each[weights > 0] for each in (Z, y.reshape(len(y), -1), weights))
        weights, rng = weights / weights.mean(), np.random.default_rng(self.random_state)
        origin, intercept = Z.mean(axis=0, dtype=float), np.average(y, axis=0, weights=weights)
        Z, Y = (Z - origin).astype(np.float32), (y - intercept).astype(np.float32)
        batch = metric_learning_batch_size(self.size)
        distance = learn_distance(Z, Y, weights, self.steps, batch, self.mixing, rng)
        projection = _keep_principal_components(Z, distance.projection)
        centres = Z @ projection
        sites, cells = _overlapping_regions(centres, *region_count_and_size(len(Z), self.size), rng)
        ridge = np.maximum(
            _RIDGE_TO_NOISE_RATIO * distance.noise_variance / weights, MIN_NOISE_VARIANCE
        )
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

    def predict_encoded(self, Z: Matrix, output: OutputKind) -> Array:
        return self.expansion_(Z)


def _keep_principal_components(Z: Array, projection: Array) -> Array:
    if projection.shape[1] <= MAX_PRINCIPAL_COMPONENTS:
        return projection
    covariance = projection.T @ (Z.T @ Z) @ projection
    return projection @ np.linalg.eigh(covariance)[1][:, -MAX_PRINCIPAL_COMPONENTS:]


def _overlapping_regions(
    U: Array, count: int, size: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Returns the k-means centre of each region, and the indices of the `size` rows that are inside
    that region or closest to its borders."""
    if count == 1:
        return np.zeros((1, U.shape[1])), np.arange(len(U), dtype=np.int32)[None]
    sample = U[rng.permutation(len(U))[:_MAX_KMEANS_SAMPLE_ROWS]]
    equal_weights = np.ones(len(sample))
    start = kmeans.kmeans_plus_plus(sample, equal_weights, count, rng)
    sites = kmeans.lloyd(sample, equal_weights, start, _KMEANS_ITERATIONS, tolerance=0.0).centres
    nearest_site = np.concatenate(
        [nearest_site_indices(U[part], sites) for part in row_batch_slices(len(U), count)]
    )
    halves = np.einsum("ij,ij->i", sites, sites) / 2
    to_nearest = halves[nearest_site] - np.einsum("ij,ij->i", U, sites[nearest_site])
    cells = np.empty((count, size), np.int32)
    for cell, site in enumerate(sites):
        between = np.linalg.norm(sites - site, axis=1).clip(1e-6)
        beyond = (halves[cell] - U @ site - to_nearest) / between[nearest_site]
        cells[cell] = np.sort(np.argpartition(beyond, size - 1)[:size])
    return sites.astype(float), cells


def _kernel_upper_triangle(U: Array) -> Array:
    K, expansion = np.empty((len(U), len(U)), np.float32), squared_distance_operator(U)
    for part in row_batch_slices(len(U), len(U)):
        K[part, part.start :] = matern_kernel(U[part], expansion[part.start :])
    return K


def _iterated_ridge(U: Array, Y: Array, ridge: Array, stops: Sequence[int]) -> Array:
    """Returns the coefficients after each number of rounds in `stops`: [stops, rows, outputs].

    A round that adds α to the coefficients leaves the residual ridge × α.
    """
    check_deadline()
    factor, ridge = cholesky_with_jitter(partial(_kernel_upper_triangle, U), ridge)
    steps, residual = [], Y
    for _ in range(stops[-1]):
        steps.append(lapack.spotrs(factor, residual, lower=True)[0])
        residual = ridge[:, None] * steps[-1]
    return np.cumsum(steps, axis=0)[np.array(stops) - 1]
