"""A blank in a column that training never had blank is averaged over what it might be.

This is multiple imputation from a hot deck: the blank is filled from each of the donor rows that
are nearest in the columns that go with it. The donors are made up, so the model holds no real row.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold.arrays import Array
from fivefold.storage import stored
from fivefold.tables.rows import Predict, Rows

DRAWS = 32  # donors for a row
CLIP = 3  # standard deviations, so that one far value does not choose the donors
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 4_000_000, 1024
_TIE = 1e-9  # a donor is so much further off than the one before it, so that rounding breaks no tie
_CLOSEST = 0.95  # a squared correlation counts as no more than this


@stored("Donors", "positions complete choices chosen levels starts centre factor dates bounds")
@dataclass(frozen=True, eq=False)
class Donors:
    """Rows are compared by z-scores. A category's are those of its levels' mean targets."""

    positions: Array  # [columns]: in the rows
    complete: Array  # [columns]: whether a blank there is filled
    choices: Array  # [choices, columns]: the values that donors have
    chosen: Array  # uint8 [donors, columns]: positions in `choices`
    levels: Array  # the mean target of each level of each category, end to end
    starts: Array  # [columns]: in `levels`; −1 for a number
    centre: Array
    factor: Array  # 0 for a column that is to have no say
    dates: Array  # positions in the rows
    bounds: Array  # [2, dates]: a date outside these says nothing, and counts as a blank

    def blanked(self, rows: Rows) -> Rows:
        dates = rows.values.take(self.dates, axis=1)
        if not (far := (dates < self.bounds[0]) | (dates > self.bounds[1])).any():
            return rows
        values = rows.values.copy()
        values[:, self.dates] = np.where(far, np.nan, dates)
        return replace(rows, values=values)

    def lacking(self, rows: Rows) -> Array:
        """The positions of the rows that have such a blank."""
        return np.flatnonzero(np.isnan(rows.values.take(self.filled_columns, axis=1)).any(axis=1))

    def averaged(self, predict: Predict, rows: Rows) -> Array:
        """`predict`, as the mean over the donors for the rows that are `lacking`."""
        predictions = predict(rows := self.blanked(rows))
        if len(lacking := self.lacking(rows)):
            predictions[lacking] = self.draws(predict, rows[lacking]).mean(axis=1)
        return predictions

    def draws(self, predict: Predict, rows: Rows) -> Array:
        """[rows, DRAWS, ...]: the answers for each row as each of its donors fills it."""
        count = int(np.clip(_CELLS_AT_ONCE // (DRAWS * len(rows.columns)), 1, _ROWS_AT_ONCE))
        parts = (self.filled(rows[start : start + count]) for start in range(0, len(rows), count))
        answers = np.concatenate(list(map(predict, parts)))
        return answers.reshape(len(rows), DRAWS, *answers.shape[1:])

    def filled(self, rows: Rows) -> Rows:
        """Each row, `DRAWS` times over."""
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
        """NaN for a blank, or a level that is unseen."""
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
        """[columns, columns]: r² / (1 − r²), which is how much one says of another."""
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
