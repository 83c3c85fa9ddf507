"""Chooses the number of clusters in a table, and tests whether the clusters are real.

k-means splits any table, and a skewed, correlated or categorical table gets a good silhouette even
with no clusters in it. So each clustering is compared with those of *reference* tables, which have
similar column distributions and the same correlations, but a single peak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.encoding import Encoder, OneHot, Scaled
from fivefold.features import Standardize, Text
from fivefold.learners.kmeans import KMeans
from fivefold.learners.pca import PCA
from fivefold.tables.rows import Column, Rows

_COMPONENTS_PER_TEXT = 3
# With fewer distinct values, as in ratings, the spaces between values do not indicate clusters.
_MIN_DISTINCT_TO_MAKE_UNIMODAL = 12
_MAX_Z_SCORE = 4  # a row that lay further out would form a cluster by itself
_REFERENCE_TABLE_COUNT = 8
_MIN_MARGIN_OVER_REFERENCES = 0.05


def as_numbers_and_categories(rows: Rows) -> Rows:
    """Returns the rows with only number and category columns.

    A date becomes its elapsed time, and a text becomes its leading principal components.
    """
    columns, values = [], [np.empty((len(rows), 0))]
    for j, column in enumerate(rows.columns):
        part = (
            _text_principal_components(rows.text_column(j))
            if column.kind == "text"
            else rows.values[:, [j]]
        )
        kept = column if column.kind == "category" else Column(column.name, "number")
        columns += [kept] * part.shape[1]
        values.append(part)
    return Rows(tuple(columns), np.hstack(values))


def _text_principal_components(texts: Array) -> Array:
    terms = Text(words=(1, 1), characters=None, counts=False, max_features=2000).fit_transform(
        texts
    )
    count = min(_COMPONENTS_PER_TEXT, *terms.shape)
    return np.asarray(PCA(count).fit_transform(terms)) if count else np.zeros((len(texts), 1))


def encode_for_clustering(rows: Rows) -> Array:
    """Encodes the result of `as_numbers_and_categories` as z-scores and one-hot columns.

    The one-hot columns are halved, so that they do not dominate distances. A missing number becomes
    the median, with no indicator column, so that missing values do not form a cluster.
    """
    no_target = np.zeros(len(rows))
    numbers, levels = (
        Encoder([block]).fit_transform(rows, no_target) for block in (Scaled("standard"), OneHot())
    )
    # Scaled measures spread about the median, which would shrink a column with two peaks.
    z_scores = np.asarray(Standardize().fit_transform(numbers))[
        :, : len(rows.column_positions("number"))
    ]
    return np.hstack([z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE), levels / 2])


def silhouette(distances: Array, labels: Array) -> float:
    """Returns the mean silhouette, (b − a) / max(a, b), from the [rows, rows] distances.

    a is a row's mean distance to the rest of its cluster, and b to the nearest other cluster. A row
    that is alone in its cluster scores 0.
    """
    _, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    members = cluster[:, None] == np.arange(len(sizes))
    totals = distances @ members
    a = totals[members] / np.maximum(sizes[cluster] - 1, 1)
    b = np.where(members, np.inf, totals / sizes).min(axis=1)
    scores = (b - a) / np.maximum(np.maximum(a, b), np.finfo(float).tiny)
    return float(np.where(sizes[cluster] > 1, scores, 0).mean())


def _share_of_rows_near_boundary(X: Array, centres: Array) -> float:
    """Returns the share of rows in the middle third of the way between their two nearest centres.

    Unlike the silhouette, this is not diluted by columns that play no part in the clusters.
    """
    squared = cdist(X, centres, "sqeuclidean")
    two = squared.argsort(axis=1)[:, :2]
    first, second = np.take_along_axis(squared, two, axis=1).T
    apart = cdist(centres, centres, "sqeuclidean")[two[:, 0], two[:, 1]]
    return float(np.mean(second - first <= apart / 3))


def _separation_scores(rows: Rows, counts: Sequence[int], restarts: int, seed: int) -> Array:
    """Returns the k-means silhouette and boundary share for each cluster count, [counts, 2].

    Both are transformed so that higher means better separated. The transforms stretch the good end
    of each scale, where gains are harder to make.
    """
    X = encode_for_clustering(rows)
    distances, measures = squareform(pdist(X)), []
    for count in counts:
        # Two clusters get more restarts: on z-scores, few starts find a split in a single column.
        kmeans = KMeans(count, n_init=restarts * (3 if count == 2 else 1), random_state=seed).fit(X)
        score = silhouette(distances, kmeans.labels_)
        border = _share_of_rows_near_boundary(X, kmeans.cluster_centers_)
        measures.append((-np.log(1.05 - score), -np.sqrt(border)))
    return np.array(measures)


def choose_cluster_count(rows: Rows, counts: Sequence[int], seed: int) -> tuple[int, bool]:
    """Returns the best number of clusters, and whether those clusters are real.

    Counts that beat the reference tables are real, and are preferred. The best silhouette decides
    among them.
    """
    separation = _separation_scores(rows, counts, 5, seed)
    drawn = _null_reference_tables(rows, np.random.default_rng(seed))
    reference = np.array([_separation_scores(table, counts, 3, seed) for table in drawn])
    spread = reference.std(axis=0, ddof=1)
    # With so few reference tables, a standard deviation can be low by chance.
    spread = np.maximum(spread, np.median(spread, axis=0))
    real = (separation > reference.mean(axis=0) + 3 * spread + _MIN_MARGIN_OVER_REFERENCES).any(
        axis=1
    )
    best = np.lexsort((separation[:, 0], real))[-1]
    return counts[best], bool(real.any())


def _null_reference_tables(rows: Rows, rng: np.random.Generator) -> Iterator[Rows]:
    """Yields tables with no clusters: categories are shuffled, and numbers follow a Gaussian
    copula."""
    numbers, size = rows.column_positions("number"), len(rows)
    missing = np.isnan(rows.values[:, numbers])
    filled = np.empty(missing.shape)
    for i, j in enumerate(numbers):
        present = rows.values[~missing[:, i], j]
        filled[:, i] = rows.values[:, j]
        filled[missing[:, i], i] = rng.choice(present, missing[:, i].sum()) if len(present) else 0
    normal = ndtri((rankdata(filled, axis=0) - 0.5) / size)
    normal -= normal.mean(axis=0)
    normal /= np.maximum(np.linalg.norm(normal, axis=0), 1e-9)
    shapes = np.sort(filled, axis=0)
    for column in shapes.T:
        column[:] = _make_unimodal(column)
    for _ in range(_REFERENCE_TABLE_COUNT):
        # A Gaussian mix of the rows has their covariance, however many columns there are.
        places = ndtr(rng.standard_normal((size, size)) @ normal) * (size - 1)
        below = np.minimum(places.astype(np.intp), size - 2)
        low, high = (np.take_along_axis(shapes, at, axis=0) for at in (below, below + 1))
        drawn, values = low + (places - below) * (high - low), rng.permuted(rows.values, axis=0)
        values[:, numbers] = np.where(rng.permutation(missing), np.nan, drawn)
        yield replace(rows, values=values)


def _make_unimodal(ordered: Array) -> Array:
    """Makes sorted values unimodal, by the least movement after which their spacings shrink, then
    grow."""
    spacings = np.diff(ordered)
    if np.count_nonzero(spacings) < _MIN_DISTINCT_TO_MAKE_UNIMODAL:
        return ordered

    def peaking_at(place: int) -> Array:
        rising = isotonic_regression(spacings[:place], increasing=False).x
        falling = isotonic_regression(spacings[place:]).x
        return np.concatenate([ordered[:1], rising, falling]).cumsum()

    tried = map(peaking_at, np.linspace(1, len(spacings) - 1, 15).astype(int))
    return min(tried, key=lambda moved: np.square(moved - ordered).sum())
