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
from fivefold.tables.rows import PredictFunction, Rows

DONORS_PER_ROW = 32
MAX_Z_SCORE = 3  # z-scores are clipped, so that one outlier does not decide the nearest donors
_CELLS_PER_BATCH = 4_000_000
_MAX_ROWS_PER_BATCH = 1024
_TIE_BREAK_STEP = 1e-9  # times a donor's index is added to its distance, so rounding decides no tie
_MAX_SQUARED_CORRELATION = 0.95


@stored("Donors", "positions complete choices chosen levels starts centre factor dates bounds")
@dataclass(frozen=True, eq=False)
class DonorImputer:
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

    def mask_outlying_dates(self, rows: Rows) -> Rows:
        dates = rows.values.take(self.dates, axis=1)
        if not (outlying := (dates < self.bounds[0]) | (dates > self.bounds[1])).any():
            return rows
        values = rows.values.copy()
        values[:, self.dates] = np.where(outlying, np.nan, dates)
        return replace(rows, values=values)

    def incomplete_row_positions(self, rows: Rows) -> Array:
        """Returns the positions of the rows that have a missing value in an imputed column."""
        return np.flatnonzero(
            np.isnan(rows.values.take(self.imputed_column_positions, axis=1)).any(axis=1)
        )

    def predict_mean_over_donors(self, predict: PredictFunction, rows: Rows) -> Array:
        """Returns `predict(rows)`, where a row that needs imputing gets the mean prediction over
        its imputed copies."""
        predictions = predict(rows := self.mask_outlying_dates(rows))
        if len(incomplete := self.incomplete_row_positions(rows)):
            predictions[incomplete] = self.predict_per_donor(predict, rows[incomplete]).mean(axis=1)
        return predictions

    def predict_per_donor(self, predict: PredictFunction, rows: Rows) -> Array:
        """Returns the predictions for each row's imputed copies, [rows, DONORS_PER_ROW, ...]."""
        count = int(
            np.clip(
                _CELLS_PER_BATCH // (DONORS_PER_ROW * len(rows.columns)), 1, _MAX_ROWS_PER_BATCH
            )
        )
        parts = (
            self.imputed_copies(rows[start : start + count]) for start in range(0, len(rows), count)
        )
        answers = np.concatenate(list(map(predict, parts)))
        return answers.reshape(len(rows), DONORS_PER_ROW, *answers.shape[1:])

    def imputed_copies(self, rows: Rows) -> Rows:
        """Returns `DONORS_PER_ROW` copies of each row, each filled from one of the row's nearest
        donors."""
        original = rows.values[:, self.positions]
        missing, z = np.isnan(original) & self.complete, self.z_scores(original)
        weights = (missing @ self.pairwise_column_relevance) * ~np.isnan(z)
        distances = (
            weights @ self.squared_donor_z_scores
            - 2 * (weights * np.nan_to_num(z)) @ self.donor_z_scores.T
            + self.tie_break_offsets
        )
        nearest = np.argpartition(distances, DONORS_PER_ROW, axis=1)[:, :DONORS_PER_ROW]
        values = np.repeat(rows.values, DONORS_PER_ROW, axis=0)
        given = np.where(missing[:, None], self.donor_values[nearest], original[:, None])
        values[:, self.positions] = given.reshape(len(values), -1)
        return replace(rows, values=values)

    def z_scores(self, values: Array) -> Array:
        """Returns clipped z-scores, with NaN for a missing value or an unseen level."""
        seen = (self.starts >= 0) & (values >= 0)
        means = self.levels[np.where(seen, self.starts + values, 0).astype(np.intp)]
        numbers = np.where(self.starts < 0, values, np.where(seen, means, np.nan))
        return np.clip((numbers - self.centre) * self.factor, -MAX_Z_SCORE, MAX_Z_SCORE)

    @cached_property
    def donor_values(self) -> Array:
        return np.take_along_axis(self.choices, self.chosen, axis=0)

    @cached_property
    def donor_z_scores(self) -> Array:
        return self.z_scores(self.donor_values)

    @cached_property
    def squared_donor_z_scores(self) -> Array:
        return self.donor_z_scores.T**2

    @cached_property
    def pairwise_column_relevance(self) -> Array:
        """How informative each column is about each other column, [columns, columns]: r² / (1 −
        r²), where r is their correlation."""
        centred = self.donor_z_scores - self.donor_z_scores.mean(axis=0)
        centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
        explained = np.minimum((centred.T @ centred) ** 2, _MAX_SQUARED_CORRELATION)
        return explained / (1 - explained)

    @cached_property
    def tie_break_offsets(self) -> Array:
        return _TIE_BREAK_STEP * np.arange(len(self.chosen))

    @cached_property
    def imputed_column_positions(self) -> Array:
        return self.positions[self.complete]
