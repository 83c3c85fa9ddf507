"""The range of each number in training, and a warning for new rows that lie far outside it."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.errors import Notice
from fivefold.tables.names import about
from fivefold.tables.rows import Rows

# Distances are in widths of the range. A long tail puts the odd row a few widths out, but not a
# twentieth of the rows, and none a thousand.
_FAR, _MANY, _ABSURD = 1, 0.05, 1000


@dataclass(frozen=True, eq=False)
class Ranges:
    """Of numbers that vary. Dates are left out, since new rows are expected to be later."""

    positions: Array  # in the rows
    low: Array
    high: Array

    @classmethod
    def of(cls, rows: Rows) -> "Ranges":
        low, high = np.fmin.reduce(rows.values), np.fmax.reduce(rows.values)
        varied = np.array([j for j in rows.positions("number") if low[j] < high[j]], np.intp)
        return cls(varied, low[varied], high[varied])

    def notices(self, rows: Rows) -> list[Notice]:
        least = np.fmin.reduce(rows.values, initial=np.inf)[self.positions]
        most = np.fmax.reduce(rows.values, initial=-np.inf)[self.positions]
        width, names = self.high - self.low, []
        furthest = np.maximum(self.low - least, most - self.high)
        for k in np.flatnonzero(furthest > _FAR * width):
            values = rows.values[:, self.positions[k]]
            far = np.maximum(self.low[k] - values, values - self.high[k]) > _FAR * width[k]
            if far.mean() >= _MANY or furthest[k] > _ABSURD * width[k]:
                names.append(rows.columns[self.positions[k]].source)
        message = (
            "Values of {} lie far outside the range seen in training, so their rows' predictions "
            "may be far off. Check the units, or fit again with rows like these."
        )
        return about("out_of_range", dict.fromkeys(names), message)
