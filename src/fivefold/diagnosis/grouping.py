"""How many groups a table's rows fall into, and whether the groups are real.

k-means cuts up any table, and a skewed, correlated or categorical one gets a fine silhouette with
no groups in it. So each grouping is set beside those of *reference* tables, which have the same
shapes of column and the same correlations, but a single peak.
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

_TOPICS = 3  # how many numbers stand for a text
_FEW_VALUES = 12  # the gaps between so few values, such as ratings, are not gaps between groups
_FARTHEST = 4  # standard deviations; further out, a lone row would claim a group to itself
_REFERENCES = 8
_MARGIN = 0.05


def simplified(rows: Rows) -> Rows:
    """Only numbers and categories: a date is its elapsed time, a text its leading components."""
    columns, values = [], [np.empty((len(rows), 0))]
    for j, column in enumerate(rows.columns):
        part = _topics(rows.text(j)) if column.kind == "text" else rows.values[:, [j]]
        kept = column if column.kind == "category" else Column(column.name, "number")
        columns += [kept] * part.shape[1]
        values.append(part)
    return Rows(tuple(columns), np.hstack(values))


def _topics(texts: Array) -> Array:
    terms = Text(words=(1, 1), characters=None, counts=False, max_features=2000).fit_transform(
        texts
    )
    count = min(_TOPICS, *terms.shape)
    return np.asarray(PCA(count).fit_transform(terms)) if count else np.zeros((len(texts), 1))


def points(rows: Rows) -> Array:
    """Simplified rows as points: z-scores, and one-hot columns halved so as not to rule them.

    A missing number is at the median, with no flag: that is not a reason for a group.
    """
    no_target = np.zeros(len(rows))
    numbers, levels = (
        Encoder([block]).fit_transform(rows, no_target) for block in (Scaled("standard"), OneHot())
    )
    # Scaled measures spread about the median, which would shrink a column with two peaks.
    z_scores = np.asarray(Standardize().fit_transform(numbers))[:, : len(rows.positions("number"))]
    return np.hstack([z_scores.clip(-_FARTHEST, _FARTHEST), levels / 2])


def silhouette(distances: Array, labels: Array) -> float:
    """The mean of (b − a) / max(a, b), from the [rows, rows] distances.

    a is a row's mean distance to the rest of its group, and b to the nearest other group. A row
    that is alone in its group scores 0.
    """
    _, own, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    members = own[:, None] == np.arange(len(sizes))
    totals = distances @ members
    a = totals[members] / np.maximum(sizes[own] - 1, 1)
    b = np.where(members, np.inf, totals / sizes).min(axis=1)
    scores = (b - a) / np.maximum(np.maximum(a, b), np.finfo(float).tiny)
    return float(np.where(sizes[own] > 1, scores, 0).mean())


def _borderland(X: Array, centres: Array) -> float:
    """The share of rows in the middle third of the way between their two nearest centres.

    Unlike the silhouette, this is not watered down by columns that play no part in the groups.
    """
    squared = cdist(X, centres, "sqeuclidean")
    two = squared.argsort(axis=1)[:, :2]
    first, second = np.take_along_axis(squared, two, axis=1).T
    apart = cdist(centres, centres, "sqeuclidean")[two[:, 0], two[:, 1]]
    return float(np.mean(second - first <= apart / 3))


def _clarity(rows: Rows, counts: Sequence[int], restarts: int, seed: int) -> Array:
    """[counts, 2]: the silhouette and the borderland, on scales where higher is clearer.

    The scales stretch the good end, where a gain is harder to come by.
    """
    X = points(rows)
    distances, measures = squareform(pdist(X)), []
    for count in counts:
        # Among z-scores, few starts lead to a split that lies in one column alone.
        found = KMeans(count, n_init=restarts * (3 if count == 2 else 1), random_state=seed).fit(X)
        score, border = silhouette(distances, found.labels_), _borderland(X, found.cluster_centers_)
        measures.append((-np.log(1.05 - score), -np.sqrt(border)))
    return np.array(measures)


def choose_count(rows: Rows, counts: Sequence[int], seed: int) -> tuple[int, bool]:
    """The count with the best silhouette of those that beat the references, and whether any do."""
    clarity = _clarity(rows, counts, 5, seed)
    drawn = _references(rows, np.random.default_rng(seed))
    chance = np.array([_clarity(table, counts, 3, seed) for table in drawn])
    spread = chance.std(axis=0, ddof=1)
    spread = np.maximum(spread, np.median(spread, axis=0))  # from so few, one can be low by luck
    real = (clarity > chance.mean(axis=0) + 3 * spread + _MARGIN).any(axis=1)
    best = np.lexsort((clarity[:, 0], real))[-1]
    return counts[best], bool(real.any())


def _references(rows: Rows, rng: np.random.Generator) -> Iterator[Rows]:
    """Tables with no groups: categories shuffled, and numbers joined by a Gaussian copula."""
    numbers, size = rows.positions("number"), len(rows)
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
        column[:] = _single_peaked(column)
    for _ in range(_REFERENCES):
        # A Gaussian mix of the rows has their covariance, however many columns there are.
        places = ndtr(rng.standard_normal((size, size)) @ normal) * (size - 1)
        below = np.minimum(places.astype(np.intp), size - 2)
        low, high = (np.take_along_axis(shapes, at, axis=0) for at in (below, below + 1))
        drawn, values = low + (places - below) * (high - low), rng.permuted(rows.values, axis=0)
        values[:, numbers] = np.where(rng.permutation(missing), np.nan, drawn)
        yield replace(rows, values=values)


def _single_peaked(ordered: Array) -> Array:
    """Sorted values, moved as little as may be so that their spacings shrink and then grow."""
    spacings = np.diff(ordered)
    if np.count_nonzero(spacings) < _FEW_VALUES:
        return ordered

    def peaking_at(place: int) -> Array:
        rising = isotonic_regression(spacings[:place], increasing=False).x
        falling = isotonic_regression(spacings[place:]).x
        return np.concatenate([ordered[:1], rising, falling]).cumsum()

    tried = map(peaking_at, np.linspace(1, len(spacings) - 1, 15).astype(int))
    return min(tried, key=lambda moved: np.square(moved - ordered).sum())
