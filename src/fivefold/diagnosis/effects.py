"""How the prediction changes with one column (partial dependence), or with one word of a text."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from sklearn.feature_extraction.text import CountVectorizer

from fivefold.arrays import Array
from fivefold.diagnosis.samples import Sample
from fivefold.runtime.terms import MISSING, OTHER
from fivefold.tables.private import common_words
from fivefold.tables.rows import Predict

GRID = 12
_LEVELS = 8
_POOLED = 8  # rare levels whose mean prediction represents all the rare ones
_FEWEST = 10  # a level is rare below this many rows,
_RARE = 0.01  # or below this share of the rows
_CLASSES = 4
_CANDIDATES = 60
_WORDS = 16
_LETTERS = 2000  # read from each text when looking for candidate words


@dataclass(frozen=True, eq=False)
class Effect:
    """Partial dependence: the mean prediction when a column is set to each of `values` in every
    row."""

    column: str
    kind: str
    values: Array  # numbers, seconds since 1970, or the names of levels
    means: Array  # [values, lines]
    classes: tuple[int, ...]  # if multiclass, each line's class: those that change most
    # For each line, the rank correlation of column and prediction in the unchanged rows. With
    # correlated columns, its sign can be opposite to the curve's slope. None in file format 1.
    correlations: Array | None = None


@dataclass(frozen=True, eq=False)
class Words:
    """How far the prediction changes when a text is a single word instead of empty."""

    column: str
    words: tuple[str, ...]
    moves: Array  # the change in the prediction, for each word
    classes: tuple[int, ...]  # if multiclass, the class whose probability each word raises most


def _means(predict: Predict, sample: Sample, column: int, grid: Array) -> Array:
    """Returns the sample's mean prediction with the column set to each value, [grid, outputs]."""
    rows = sample.rows
    values = np.tile(rows.values, (len(grid), 1))
    values[:, column] = np.repeat(grid, len(rows))
    predictions = predict(replace(rows, values=values)).reshape(len(grid), len(rows), -1)
    return np.average(predictions, axis=1, weights=sample.targets.weight)


def effect_of(predict: Predict, sample: Sample, column: int, count: int) -> Effect | None:
    """Returns a column's partial dependence, averaged over `count` rows of the sample.

    The result is None if the column has only one value in the sample.
    """
    about, seen = sample.rows.columns[column], sample.rows.values[:, column]
    seen = seen[~np.isnan(seen)]
    if about.kind == "category":
        return _of_levels(predict, sample, column, count)
    if len(grid := np.unique(seen)) > GRID:
        # If the quantiles mostly coincide, as when most values are 0, use the distinct values.
        shares = np.linspace(0.02, 0.98, GRID)
        usual = np.unique(np.quantile(seen, shares, method="nearest"))
        grid = usual if len(usual) > GRID / 2 else np.quantile(grid, shares, method="nearest")
    if len(grid) < 2:
        return None
    return _effect(sample, column, grid, _means(predict, sample.first(count), column, grid))


def _of_levels(predict: Predict, sample: Sample, column: int, count: int) -> Effect | None:
    """Returns the partial dependence on a category's common levels, and on missing values if
    common.

    The rare levels are pooled into one, as each describes only a few rows.
    """
    levels, codes = sample.rows.columns[column].levels, sample.rows.values[:, column]
    sizes = np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(levels))
    fewest = min(max(_FEWEST, _RARE * len(codes)), len(codes) / _LEVELS)
    common, rare = (
        np.flatnonzero(sizes >= fewest)[:_LEVELS],
        np.flatnonzero((sizes > 0) & (sizes < fewest)),
    )
    names, grid = [levels[k] for k in common], common.astype(float)
    if np.isnan(codes).sum() >= fewest:
        names, grid = [*names, MISSING], np.append(grid, np.nan)
    pooled = rare[:: -(-len(rare) // _POOLED)] if sizes[rare].sum() >= fewest else rare[:0]
    if len(grid) + bool(len(pooled)) < 2:
        return None
    means, of_rare = np.split(
        _means(predict, sample.first(count), column, np.append(grid, pooled)), [len(grid)]
    )
    if len(pooled):
        names, means = [*names, OTHER], np.vstack([means, np.average(of_rare, 0, sizes[pooled])])
    return _effect(sample, column, np.array(names, object), means)


def _effect(sample: Sample, column: int, values: Array, means: Array) -> Effect:
    about = sample.rows.columns[column]
    moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_CLASSES])
    classes = tuple(moving.tolist()) if means.shape[1] > 1 else ()
    correlations = _correlations(sample, column, moving)
    return Effect(about.source, about.kind, values, means[:, moving], classes, correlations)


def _correlations(sample: Sample, column: int, outputs: Array) -> Array:
    values, predictions = sample.rows.values[:, column], sample.predictions.reshape(len(sample), -1)
    seen = ~np.isnan(values)
    if seen.sum() < 2:
        return np.zeros(len(outputs))
    ranks = scipy.stats.rankdata(np.column_stack([values, predictions[:, outputs]])[seen], axis=0)
    with np.errstate(all="ignore"):
        covariance = np.cov(ranks.T, aweights=sample.targets.weights[seen], ddof=0)
        spreads = np.sqrt(np.diag(covariance))
        return np.nan_to_num(covariance[0, 1:] / spreads[0] / spreads[1:])


def _candidates(sample: Sample, column: int) -> Array:
    """Returns the words whose presence is most associated with a high or a low prediction."""
    texts = [text[:_LETTERS] for text in sample.rows.text(column)]
    if not (common := sorted(word for word in common_words(texts) if len(word) > 1)):
        return np.empty(0, object)
    counter = CountVectorizer(binary=True, vocabulary=common)
    present = counter.transform(texts)
    predictions = sample.predictions.reshape(len(sample), -1)
    together = present.T @ (predictions - predictions.mean(axis=0))
    strength = together / np.sqrt(present.sum(axis=0).A.T.clip(1))
    ranked = np.argsort(-strength.max(axis=1), kind="stable")
    if predictions.shape[1] == 1:  # the last-ranked words then indicate low predictions
        ranked = np.column_stack([ranked, ranked[::-1]]).ravel()
    return counter.get_feature_names_out()[np.unique(ranked[:_CANDIDATES])]


def telling_words(predict: Predict, sample: Sample, column: int) -> Words | None:
    """Returns the words that change the prediction most, or None if the texts share no words."""
    words = _candidates(sample, column)
    if not len(words):
        return None
    few = sample.first(8)
    rows = few.rows.compact()
    grid = len(rows.texts) + np.arange(len(words) + 1)
    rows = replace(rows, texts=np.concatenate([rows.texts, words, np.array([""], object)]))
    means = _means(predict, replace(few, rows=rows), column, grid)
    moves, name = means[:-1] - means[-1], rows.columns[column].source
    many, tops = moves.shape[1] > 1, moves.max(axis=1)
    best = np.argsort(-np.abs(tops), kind="stable")[:_WORDS]
    best = best[np.abs(tops[best]) > 0.01 * np.abs(tops).max()]
    best = best[np.argsort(-tops[best], kind="stable")]
    classes = tuple(moves[best].argmax(axis=1).tolist()) if many else ()
    return Words(name, tuple(words[best]), tops[best], classes) if len(best) else None
