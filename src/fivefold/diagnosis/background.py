"""The few rows that explanations are measured against."""

import numpy as np

from fivefold.diagnosis.samples import Sample
from fivefold.tables.private import FEWEST
from fivefold.tables.rows import Rows

_ROWS = 16
_CELLS = 6000  # explaining a row costs two predictions for each cell of the background
_POOL = 500


def typical_rows(sample: Sample, columns: list[int]) -> Rows:
    """Rows whose mean is close to the sample's, in the prediction and in these columns.

    They are chosen one by one, each to cancel what the others are off by (Welling's herding).
    """
    sample = sample.first(_POOL)
    predictions = sample.predictions.reshape(len(sample), -1)
    traits = np.nan_to_num(np.hstack([sample.rows.values[:, columns], predictions]))
    weights = sample.targets.weights
    traits -= np.average(traits, axis=0, weights=weights)
    spreads = np.sqrt(np.average(traits**2, axis=0, weights=weights))
    traits /= np.where(spreads > 0, spreads, 1)
    # The prediction counts as much as all the columns, so that the base value is near its mean.
    traits[:, len(columns) :] *= np.sqrt(len(columns) / predictions.shape[1])
    count = min(int(np.clip(_CELLS // len(sample.rows.columns), 2, _ROWS)), len(sample))
    # Half are taken as they come, or every one would lie near the middle.
    luck = np.random.default_rng(0).exponential(size=len(sample)) / weights
    chosen = np.argsort(luck)[: count // 2].tolist()
    while len(chosen) < count:
        distances = np.square(traits + traits[chosen].sum(axis=0)).sum(axis=1)
        distances[chosen] = np.inf
        chosen.append(int(distances.argmin()))
    return sample.rows[chosen].compact()


def made_up(rows: Rows, among: Rows) -> Rows:
    """In place of each real row, the average of the few nearest to it `among` these.

    That is each number's mean, each category's commonest level, and no text. Unlike cells that are
    drawn apart, such a row lies where real ones do, so the model's answer for it means something.
    """
    levelled = rows.positions("category")
    values = np.array(among.values[:_POOL])
    values[:, rows.positions("text")] = np.nan
    known = np.ma.masked_invalid(values)
    spreads = known.std(axis=0).filled(0)
    averages = np.empty_like(rows.values)
    for average, row in zip(averages, rows.values, strict=True):
        distances = np.square((values - row) / np.where(spreads > 0, spreads, 1))
        distances[:, levelled] = 2 * (distances[:, levelled] > 0)
        distances = np.where(np.isnan(values) == np.isnan(row), np.nan_to_num(distances), 2)
        near = known[np.argsort(distances.sum(axis=1), kind="stable")[:FEWEST]]
        average[:] = np.where(
            2 * near.count(axis=0) > len(near), near.mean(axis=0).filled(0), np.nan
        )
        for j in levelled:
            if not np.isnan(average[j]):
                average[j] = np.bincount(near[:, j].compressed().astype(np.intp)).argmax()
    return Rows(rows.columns, averages)
