"""Everything in a table that is a number: its columns, parts of its dates, and pairs combined."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from fivefold.arrays import Array
from fivefold.encoding.relevance import in_bins, most_telling, spaced, targets_of, unexplained
from fivefold.tables.rows import Rows

DAY = 86_400
PERIODS = (12, 31, 7, 24)  # of the month, day of the month, weekday and hour
OPERATIONS = (np.divide, np.subtract, np.add, np.multiply)
LARGEST = 1e38  # a pair's result beyond this is a gap
_PAIRED = 12  # how many of the most telling numbers are tried in pairs


def calendar(seconds: Array) -> Array:
    """Month, day of the month and weekday (each from 0), and hour: [rows, dates * 4]."""
    days = np.floor(seconds / DAY)
    day = np.nan_to_num(days).astype(np.int64).astype("datetime64[D]")
    month = day.astype("datetime64[M]")
    parts = [month.astype(np.int64) % 12, (day - month).astype(np.int64), (days + 3) % 7]
    stacked = np.stack([*parts, (seconds - days * DAY) / 3600], axis=-1)
    stacked[np.isnan(seconds)] = np.nan
    return stacked.reshape(len(seconds), -1)


def combine(values: Array, pairs: Array) -> Array:
    """One column for each (operation, left, right) of `pairs`."""
    combined = np.empty((len(values), len(pairs)))
    with np.errstate(all="ignore"):
        for number, operation in enumerate(OPERATIONS):
            chosen = pairs[:, 0] == number
            combined[:, chosen] = operation(
                values[:, pairs[chosen, 1]], values[:, pairs[chosen, 2]]
            )
    combined[~(np.abs(combined) <= LARGEST)] = np.nan
    return combined


@dataclass(frozen=True, eq=False)
class Quantities:
    """In order: numbers and elapsed times; calendar parts; their sines, their cosines; pairs."""

    numbers: Array  # positions in the rows
    dates: Array
    cyclic: bool
    pairs: Array  # [pairs, 3]: a position in OPERATIONS, and two positions in the rows

    @classmethod
    def learn(cls, rows: Rows, y: Array, cyclic: bool, pairs: int) -> "Quantities":
        numbers, dates = (
            np.array(rows.positions(*k), np.intp) for k in (("number", "date"), ("date",))
        )
        plain = cls(numbers, dates, cyclic, np.empty((0, 3), np.intp))
        if pairs == 0 or len(numbers) < 2:
            return plain
        # Keep the pairs that best explain what the numbers, taken one at a time, do not.
        sample = spaced(len(rows), 4000)
        values, targets = rows.values[sample], targets_of(y)[sample]
        bins = in_bins(values[:, numbers])
        best = most_telling(bins, targets, _PAIRED)
        tried = np.array(
            [
                (operation, left, right)
                for left, right in combinations(numbers[best], 2)
                for operation in range(len(OPERATIONS))
            ]
        )
        rest = unexplained(bins[:, best], targets)
        return replace(
            plain, pairs=tried[most_telling(in_bins(combine(values, tried)), rest, pairs)]
        )

    def __call__(self, rows: Rows) -> Array:
        parts = [np.take(rows.values, self.numbers, axis=1)]
        if len(self.dates):
            parts.append(calendar(rows.values[:, self.dates]))
            if self.cyclic:
                angles = parts[-1] * np.tile(2 * np.pi / np.array(PERIODS), len(self.dates))
                parts += [np.sin(angles), np.cos(angles)]
        if len(self.pairs):
            parts.append(combine(rows.values, self.pairs))
        return parts[0] if len(parts) == 1 else np.hstack(parts)
