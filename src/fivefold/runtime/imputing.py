"""Predicts rows that have a missing value in a column that was (almost) never missing in training.

The method is multiple imputation from a hot deck. The missing value is filled from each of the
donor rows that are nearest in the correlated columns, and the predictions are averaged. The donor
rows are synthetic, so the model holds no real row.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.storage import stored
from fivefold.tables.rows import Predict, Rows

DRAWS = 32
CLIP = 3  # z-scores are clipped, so that one outlier does not decide the nearest donors
_CELLS_AT_ONCE = 4_000_000
_ROWS_AT_ONCE = 1024
_TIE = 1e-9  # times a donor's index is added to its distance, so rounding decides no tie
_CLOSEST = 0.95


@stored("Donors", "positions complete choices chosen levels starts centre factor dates bounds")
@dataclass(frozen=True, eq=False)
class Donors:
    """Fills missing values from the nearest of a set of synthetic donor rows.

    Rows are compared by z-scores. A category's level is first replaced by the level's mean target.
    """

    positions: Array  # [columns]: each column's position in the rows
    complete: Array  # [columns]: whether a missing value in the column is imputed
    choices: Array  # [choices, columns]: the values that donors have
    chosen: Array  # uint8 [donors, columns]: positions in `choices`
    levels: Array  # the mean target of each level of each category, concatenated
    starts: Array  # [columns]: where a category begins in `levels`; −1 for a number
    centre: Array  # [columns]: the mean
    factor: Array  # [columns]: 1 / standard deviation; 0 for a column that distances ignore
    dates: Array  # the date columns' positions in the rows
    bounds: Array  # [2, dates]: a date outside these is uninformative, and counts as missing

    def blanked(self, rows: Rows) -> Rows:
        dates = rows.values.take(self.dates, axis=1)
        if not (far := (dates < self.bounds[0]) | (dates > self.bounds[1])).any():
            return rows
        values = rows.values.copy()
        values[:, self.dates] = np.where(far, np.nan, dates)
        return replace(rows, values=values)

    def lacking(self, rows: Rows) -> Array:
        """Returns the positions of the rows that have a missing value in an imputed column."""
        return np.flatnonzero(np.isnan(rows.values.take(self.filled_columns, axis=1)).any(axis=1))

    def averaged(self, predict: Predict, rows: Rows) -> Array:
        """Returns `predict(rows)`, where a row that needs imputing gets the mean prediction over
        its imputed copies."""
        predictions = predict(rows := self.blanked(rows))
        if len(lacking := self.lacking(rows)):
            predictions[lacking] = self.draws(predict, rows[lacking]).mean(axis=1)
        return predictions

    def draws(self, predict: Predict, rows: Rows) -> Array:
        """Returns the predictions for each row's imputed copies, [rows, DONORS_PER_ROW, ...]."""
        count = int(np.clip(_CELLS_AT_ONCE // (DRAWS * len(rows.columns)), 1, _ROWS_AT_ONCE))
        parts = (self.filled(rows[start : start + count]) for start in range(0, len(rows), count))
        answers = np.concatenate(list(map(predict, parts)))
        return answers.reshape(len(rows), DRAWS, *answers.shape[1:])

    def filled(self, rows: Rows) -> Rows:
        """Returns `DONORS_PER_ROW` copies of each row, each filled from one of the row's nearest
        donors."""
        own = rows.values[:, self.positions]
        blank, z = np.isnan(own) & self.complete, self.z_scores(own)
        weights = (blank @ self.relevance) * ~np.isnan(z)
        distances = weights @ self.squares - 2 * (weights * np.nan_to_num(z)) @ self.z.T + self.ties
        nearest = np.argpartition(distances, DRAWS, axis=1)[:, :DRAWS]
        values = np.repeat(rows.values, DRAWS, axis=0)
        given = np.where(blank[:, None], self.values[nearest], own[:, None])
        values[:, self.positions] = given.reshape(len(values), -1)
        return replace(rows, values=values)

    def z_scores(self, values: Array) -> Array:
        """Returns clipped z-scores, with NaN for a missing value or an unseen level."""
        seen = (self.starts >= 0) & (values >= 0)
        means = self.levels[np.where(seen, self.starts + values, 0).astype(np.intp)]
        numbers = np.where(self.starts < 0, values, np.where(seen, means, np.nan))
        return np.clip((numbers - self.centre) * self.factor, -CLIP, CLIP)

    @cached_property
    def values(self) -> Array:
        return np.take_along_axis(self.choices, self.chosen, axis=0)

    @cached_property
    def z(self) -> Array:
        return self.z_scores(self.values)

    @cached_property
    def squares(self) -> Array:
        return self.z.T**2

    @cached_property
    def relevance(self) -> Array:
        """How informative each column is about each other column, [columns, columns]: r² / (1 −
        r²), where r is their correlation."""
        centred = self.z - self.z.mean(axis=0)
        centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
        explained = np.minimum((centred.T @ centred) ** 2, _CLOSEST)
        return explained / (1 - explained)

    @cached_property
    def ties(self) -> Array:
        return _TIE * np.arange(len(self.chosen))

    @cached_property
    def filled_columns(self) -> Array:
        return self.positions[self.complete]
