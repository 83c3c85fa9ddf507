"""How the prediction changes with one column (partial dependence), or with one word of a text."""

from dataclasses import dataclass, replace

import numpy as np
import scipy
from sklearn.feature_extraction.text import CountVectorizer

from fivefold.arrays import Array
from fivefold.diagnosis.samples import PredictedSample
from fivefold.runtime.terms_table import MISSING_LABEL, OTHER_LEVELS_LABEL
from fivefold.tables.privacy import words_safe_to_show
from fivefold.tables.rows import PredictFunction

MAX_GRID_POINTS = 12
_MAX_COMMON_LEVELS = 8
_MAX_RARE_LEVELS_AVERAGED = 8  # rare levels whose mean prediction represents all the rare ones
_MIN_COMMON_LEVEL_ROWS = 10  # a level is rare below this many rows,
_MIN_COMMON_LEVEL_SHARE = 0.01  # or below this share of the rows
_MAX_CLASSES_SHOWN = 4
_MAX_CANDIDATE_WORDS = 60
_MAX_WORDS_SHOWN = 16
_MAX_TEXT_CHARACTERS = 2000  # read from each text when looking for candidate words


@dataclass(frozen=True, eq=False)
class ColumnEffect:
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
class WordEffects:
    """How far the prediction changes when a text is a single word instead of empty."""

    column: str
    words: tuple[str, ...]
    moves: Array  # the change in the prediction, for each word
    classes: tuple[int, ...]  # if multiclass, the class whose probability each word raises most


def _mean_predictions_over_grid(
    predict: PredictFunction, sample: PredictedSample, column: int, grid: Array
) -> Array:
    """Returns the sample's mean prediction with the column set to each value, [grid, outputs]."""
    rows = sample.rows
    values = np.tile(rows.values, (len(grid), 1))
    values[:, column] = np.repeat(grid, len(rows))
    predictions = predict(replace(rows, values=values)).reshape(len(grid), len(rows), -1)
    return np.average(predictions, axis=1, weights=sample.targets.weight)


def partial_dependence(
    predict: PredictFunction, sample: PredictedSample, column: int, count: int
) -> ColumnEffect | None:
    """Returns a column's partial dependence, averaged over `count` rows of the sample.

    The result is None if the column has only one value in the sample.
    """
    spec, seen = sample.rows.columns[column], sample.rows.values[:, column]
    seen = seen[~np.isnan(seen)]
    if spec.kind == "category":
        return _category_partial_dependence(predict, sample, column, count)
    if len(grid := np.unique(seen)) > MAX_GRID_POINTS:
        # If the quantiles mostly coincide, as when most values are 0, use the distinct values.
        shares = np.linspace(0.02, 0.98, MAX_GRID_POINTS)
        usual = np.unique(np.quantile(seen, shares, method="nearest"))
        grid = (
            usual
            if len(usual) > MAX_GRID_POINTS / 2
            else np.quantile(grid, shares, method="nearest")
        )
    if len(grid) < 2:
        return None
    return _build_effect(
        sample,
        column,
        grid,
        _mean_predictions_over_grid(predict, sample.first_rows(count), column, grid),
    )


def _category_partial_dependence(
    predict: PredictFunction, sample: PredictedSample, column: int, count: int
) -> ColumnEffect | None:
    """Returns the partial dependence on a category's common levels, and on missing values if
    common.

    The rare levels are pooled into one, as each describes only a few rows.
    """
    levels, codes = sample.rows.columns[column].levels, sample.rows.values[:, column]
    sizes = np.bincount(codes[codes >= 0].astype(np.intp), minlength=len(levels))
    min_rows = min(
        max(_MIN_COMMON_LEVEL_ROWS, _MIN_COMMON_LEVEL_SHARE * len(codes)),
        len(codes) / _MAX_COMMON_LEVELS,
    )
    common = np.flatnonzero(sizes >= min_rows)[:_MAX_COMMON_LEVELS]
    rare = np.flatnonzero((sizes > 0) & (sizes < min_rows))
    names, grid = [levels[k] for k in common], common.astype(float)
    if np.isnan(codes).sum() >= min_rows:
        names, grid = [*names, MISSING_LABEL], np.append(grid, np.nan)
    pooled = (
        rare[:: -(-len(rare) // _MAX_RARE_LEVELS_AVERAGED)]
        if sizes[rare].sum() >= min_rows
        else rare[:0]
    )
    if len(grid) + bool(len(pooled)) < 2:
        return None
    means, of_rare = np.split(
        _mean_predictions_over_grid(
            predict, sample.first_rows(count), column, np.append(grid, pooled)
        ),
        [len(grid)],
    )
    if len(pooled):
        names = [*names, OTHER_LEVELS_LABEL]
        means = np.vstack([means, np.average(of_rare, 0, sizes[pooled])])
    return _build_effect(sample, column, np.array(names, object), means)


def _build_effect(
    sample: PredictedSample, column: int, values: Array, means: Array
) -> ColumnEffect:
    spec = sample.rows.columns[column]
    moving = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MAX_CLASSES_SHOWN])
    classes = tuple(moving.tolist()) if means.shape[1] > 1 else ()
    correlations = _column_prediction_spearman(sample, column, moving)
    return ColumnEffect(spec.source, spec.kind, values, means[:, moving], classes, correlations)


def _column_prediction_spearman(sample: PredictedSample, column: int, outputs: Array) -> Array:
    values, predictions = sample.rows.values[:, column], sample.predictions.reshape(len(sample), -1)
    seen = ~np.isnan(values)
    if seen.sum() < 2:
        return np.zeros(len(outputs))
    ranks = scipy.stats.rankdata(np.column_stack([values, predictions[:, outputs]])[seen], axis=0)
    with np.errstate(all="ignore"):
        covariance = np.cov(ranks.T, aweights=sample.targets.weights[seen], ddof=0)
        spreads = np.sqrt(np.diag(covariance))
        return np.nan_to_num(covariance[0, 1:] / spreads[0] / spreads[1:])


def _candidate_words(sample: PredictedSample, column: int) -> Array:
    """Returns the words whose presence is most associated with a high or a low prediction."""
    texts = [text[:_MAX_TEXT_CHARACTERS] for text in sample.rows.text_column(column)]
    if not (common := sorted(word for word in words_safe_to_show(texts) if len(word) > 1)):
        return np.empty(0, object)
    counter = CountVectorizer(binary=True, vocabulary=common)
    present = counter.transform(texts)
    predictions = sample.predictions.reshape(len(sample), -1)
    covariance = present.T @ (predictions - predictions.mean(axis=0))
    strength = covariance / np.sqrt(present.sum(axis=0).A.T.clip(1))
    ranked = np.argsort(-strength.max(axis=1), kind="stable")
    if predictions.shape[1] == 1:  # the last-ranked words then indicate low predictions
        ranked = np.column_stack([ranked, ranked[::-1]]).ravel()
    return counter.get_feature_names_out()[np.unique(ranked[:_MAX_CANDIDATE_WORDS])]


def most_important_words(
    predict: PredictFunction, sample: PredictedSample, column: int
) -> WordEffects | None:
    """Returns the words that change the prediction most, or None if the texts share no words."""
    words = _candidate_words(sample, column)
    if not len(words):
        return None
    few = sample.first_rows(8)
    rows = few.rows.without_unused_texts()
    grid = len(rows.texts) + np.arange(len(words) + 1)
    rows = replace(rows, texts=np.concatenate([rows.texts, words, np.array([""], object)]))
    means = _mean_predictions_over_grid(predict, replace(few, rows=rows), column, grid)
    moves, name = means[:-1] - means[-1], rows.columns[column].source
    many, tops = moves.shape[1] > 1, moves.max(axis=1)
    best = np.argsort(-np.abs(tops), kind="stable")[:_MAX_WORDS_SHOWN]
    best = best[np.abs(tops[best]) > 0.01 * np.abs(tops).max()]
    best = best[np.argsort(-tops[best], kind="stable")]
    classes = tuple(moves[best].argmax(axis=1).tolist()) if many else ()
    return WordEffects(name, tuple(words[best]), tops[best], classes) if len(best) else None
