"""k-means clustering."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import ClusterMixin
from sklearn.utils import Tags, check_array

from fivefold.arrays import Array
from fivefold.errors import InputError, check_count, unknown_name_error
from fivefold.features.base import (
    Transformer,
    reraise_as_input_error,
    validate_fit_input,
    validate_predict_input,
    validate_sample_weight,
)
from fivefold.kernels.kmeans import KMeansResult, kmeans_plus_plus, labels_and_cluster_totals, lloyd
from fivefold.kernels.threads import parallel_map
from fivefold.objective.setting_checks import check_positive


class KMeans(ClusterMixin, Transformer):
    """Finds cluster centres that minimise the inertia, Σ weight · |x − nearest centre|².

    Lloyd's algorithm runs from `n_init` greedy k-means++ starts, or once from the centres given as
    `init`, and the best result is kept. A run stops after `max_iter` steps, or when the centres'
    squared moves sum to `tol` times the columns' mean variance. As a feature transformer, `KMeans`
    gives the distance to each centre.
    """

    def __init__(
        self,
        n_clusters: int = 8,
        init: Any = "k-means++",
        n_init: int = 10,
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = validate_fit_input(self, _reject_sparse(X))
        self._check_settings(len(X))
        given = validate_sample_weight(sample_weight, len(X))
        weights = np.ones(len(X)) if given is None else np.array(given)
        shares = (weights / weights.sum()).astype(X.dtype)
        mean = shares @ X
        X = np.subtract(X, mean, order="C")
        tolerance = self.tol * float(shares @ np.einsum("ij,ij->i", X, X)) / X.shape[1]

        def run(start: Array) -> KMeansResult:
            return lloyd(X, weights, start, self.max_iter, tolerance)

        if isinstance(self.init, str):
            seeds = np.random.default_rng(self.random_state).integers(2**63, size=self.n_init)
            runs = parallel_map(
                lambda rng: run(kmeans_plus_plus(X, weights, self.n_clusters, rng)),
                map(np.random.default_rng, seeds),
            )
            best = _sort_clusters(min(runs, key=lambda partition: partition.inertia))
        else:
            best = run((self._validated_init_centres() - mean).astype(X.dtype, order="C"))
        self.cluster_centers_, self.labels_ = best.centres + mean, best.labels
        self.inertia_, self.n_iter_ = best.inertia, best.iteration_count
        return self

    def predict(self, X: Any) -> Array:
        """Returns the index of the nearest centre to each row."""
        X = validate_predict_input(self, _reject_sparse(X))
        origin = self.cluster_centers_.mean(axis=0)
        X = np.subtract(X, origin, order="C")
        return labels_and_cluster_totals(
            X, np.ones(len(X)), (self.cluster_centers_ - origin).astype(X.dtype)
        )[0]

    def transform(self, X: Any) -> Array:
        """Returns the distance from each row to each centre: [rows, clusters]."""
        X = validate_predict_input(self, _reject_sparse(X))
        return cdist(X, self.cluster_centers_).astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Returns minus the inertia of X, so that higher is better."""
        squared = np.asarray(self.transform(X)).min(axis=1).astype(float) ** 2
        weights = validate_sample_weight(sample_weight, len(squared))
        return -float(squared.sum() if weights is None else weights @ squared)

    def _check_settings(self, rows: int) -> None:
        for name in ("n_clusters", "n_init", "max_iter"):
            check_count(name, getattr(self, name), 1)
        if self.tol != 0:
            check_positive("tol", self.tol)
        if isinstance(self.init, str) and self.init != "k-means++":
            raise unknown_name_error("init", self.init, ["k-means++", "an array of centres"])
        if rows < self.n_clusters:
            raise InputError(
                f"Too few rows (n_samples={rows}) for {self.n_clusters} clusters. Ask for fewer."
            )

    def _validated_init_centres(self) -> Array:
        with reraise_as_input_error():
            centres = check_array(self.init, input_name="init")
        wanted = self.n_clusters, self.n_features_in_
        if centres.shape != wanted:
            raise InputError(f"init has shape {centres.shape}. Give one row per cluster: {wanted}.")
        return centres

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _sort_clusters(partition: KMeansResult) -> KMeansResult:
    """Renumbers clusters in order of their centres, so that labels do not depend on the start."""
    order = np.lexsort(partition.centres.T[::-1])
    labels = np.argsort(order).astype(partition.labels.dtype)[partition.labels]
    return partition._replace(centres=partition.centres[order], labels=labels)


def _reject_sparse(X: Any) -> Any:
    if sparse.issparse(X):
        raise InputError("KMeans does not take a sparse matrix. Put it through PCA first.")
    return X
