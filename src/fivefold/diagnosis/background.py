"""The background: the few reference rows that Shapley values are measured against."""

import numpy as np

from fivefold.diagnosis.samples import PredictedSample
from fivefold.tables.privacy import MIN_ANONYMOUS_COUNT
from fivefold.tables.rows import Rows

_MAX_BACKGROUND_ROWS = 16
_MAX_BACKGROUND_CELLS = 6000  # explaining a row costs two predictions per background cell
_MAX_CANDIDATE_ROWS = 500


def rows_matching_sample_mean(sample: PredictedSample, columns: list[int]) -> Rows:
    """Picks rows whose mean is close to the sample's mean, in the prediction and in `columns`.

    Rows are picked one at a time, each to cancel the deviation of those before it (Welling's
    herding).
    """
    sample = sample.first_rows(_MAX_CANDIDATE_ROWS)
    predictions = sample.predictions.reshape(len(sample), -1)
    features = np.nan_to_num(np.hstack([sample.rows.values[:, columns], predictions]))
    weights = sample.targets.weights
    features -= np.average(features, axis=0, weights=weights)
    spreads = np.sqrt(np.average(features**2, axis=0, weights=weights))
    features /= np.where(spreads > 0, spreads, 1)
    # The prediction counts as much as all the columns, so that the base value is near its mean.
    features[:, len(columns) :] *= np.sqrt(len(columns) / predictions.shape[1])
    count = min(
        int(np.clip(_MAX_BACKGROUND_CELLS // len(sample.rows.columns), 2, _MAX_BACKGROUND_ROWS)),
        len(sample),
    )
    # Half the rows are drawn at random; otherwise all would lie near the mean.
    random_keys = np.random.default_rng(0).exponential(size=len(sample)) / weights
    chosen = np.argsort(random_keys)[: count // 2].tolist()
    while len(chosen) < count:
        distances = np.square(features + features[chosen].sum(axis=0)).sum(axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return sample.rows[chosen].without_unused_texts()


def neighbour_averaged_rows(rows: Rows, among: Rows) -> Rows:
    """Replaces each real row with a synthetic one: the average of its few nearest rows in `among`.

    The average has each number's mean, each category's commonest level, and no text. Unlike a row
    of independently drawn cells, it lies among real rows, so the model's prediction for it is
    meaningful.
    """
    categories = rows.column_positions("category")
    values = np.array(among.values[:_MAX_CANDIDATE_ROWS])
    values[:, rows.column_positions("text")] = np.nan
    known = np.ma.masked_invalid(values)
    spreads = known.std(axis=0).filled(0)
    averages = np.empty_like(rows.values)
    for average, row in zip(averages, rows.values, strict=True):
        distances = np.square((values - row) / np.where(spreads > 0, spreads, 1))
        distances[:, categories] = 2 * (distances[:, categories] > 0)
        distances = np.where(np.isnan(values) == np.isnan(row), np.nan_to_num(distances), 2)
        near = known[np.argsort(distances.sum(axis=1), kind="stable")[:MIN_ANONYMOUS_COUNT]]
        average[:] = np.where(
            2 * near.count(axis=0) > len(near), near.mean(axis=0).filled(0), np.nan
        )
        for j in categories:
            if not np.isnan(average[j]):
                average[j] = np.bincount(near[:, j].compressed().astype(np.intp)).argmax()
    return Rows(rows.columns, averages)
