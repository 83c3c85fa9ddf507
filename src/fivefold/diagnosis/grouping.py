"""How many groups a table's rows fall into, and whether the groups are real.

k-means cuts up any table, and a skewed, correlated or categorical one gets a fine silhouette with
no groups in it. So each silhouette is set beside those of *reference* tables, which have the same
shapes of column and the same correlations, but a single peak.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import pdist, squareform
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from fivefold.arrays import Array
from fivefold.encoding import Encoder, OneHot, Scaled
from fivefold.features import Text
from fivefold.learners.kmeans import KMeans
from fivefold.learners.pca import PCA
from fivefold.tables.rows import Column, Rows

_TOPICS = 3  # how many numbers stand for a text
_FEW_VALUES = 12  # the gaps between so few values, such as ratings, are not gaps between groups
_FARTHEST = 4  # standard deviations; further out, a lone row would claim a group to itself
_REFERENCES = 8
_MARGIN = 0.03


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
    return PCA(count).fit_transform(terms) if count else np.zeros((len(texts), 1))


def points(rows: Rows) -> Array:
    """Simplified rows as points: numbers in standard deviations, categories one-hot."""
    X = Encoder([Scaled("standard"), OneHot()]).fit_transform(rows, np.zeros(len(rows)))
    return X.clip(-_FARTHEST, _FARTHEST)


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


def _silhouettes(rows: Rows, counts: Sequence[int], restarts: int, seed: int) -> Array:
    X = points(rows)
    distances = squareform(pdist(X))
    groupings = (KMeans(count, n_init=restarts, random_state=seed).fit(X) for count in counts)
    return np.array([silhouette(distances, grouping.labels_) for grouping in groupings])


def choose_count(rows: Rows, counts: Sequence[int], seed: int) -> tuple[int, bool]:
    """The count with the best silhouette of those that beat the references', and whether any do."""
    scores = _silhouettes(rows, counts, 5, seed)
    drawn = _references(rows, np.random.default_rng(seed))
    chance = _stretched(np.array([_silhouettes(table, counts, 3, seed) for table in drawn]))
    spread = chance.std(axis=0, ddof=1)
    spread = np.maximum(spread, np.median(spread))  # from so few, one count's can be low by luck
    real = _stretched(scores) > chance.mean(axis=0) + 3 * spread + _MARGIN
    return counts[int(np.argmax(scores + 2 * real))], bool(real.any())


def _stretched(silhouettes: Array) -> Array:
    """A gain near 1 is harder to come by than the same gain near 0."""
    return -np.log(1.05 - silhouettes)


def _references(rows: Rows, rng: np.random.Generator) -> Iterator[Rows]:
    """Tables with no groups: categories shuffled, and numbers joined by a Gaussian copula."""
    numbers, size = rows.positions("number"), len(rows)
    gaps = np.isnan(rows.values[:, numbers])
    filled = np.empty(gaps.shape)
    for i, j in enumerate(numbers):
        present = rows.values[~gaps[:, i], j]
        filled[:, i] = rows.values[:, j]
        filled[gaps[:, i], i] = rng.choice(present, gaps[:, i].sum()) if len(present) else 0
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
        values[:, numbers] = np.where(rng.permutation(gaps), np.nan, drawn)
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
