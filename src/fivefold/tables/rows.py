"""A table's rows as one matrix: what every floor above `tables` works on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array

Kind: TypeAlias = Literal["number", "category", "text", "date", "ignored"]
EXPOSURE: Any = "exposure"  # the kind of a last column that no learner sees
CALENDAR: Any = "calendar"  # that of a date of which a learner sees only the parts that recur
UNSEEN = -1.0
LARGEST = 1e38  # a number beyond this is missing, since learners may work in float32


@dataclass(frozen=True)
class Column:
    """A column that the model uses. A category's levels are listed commonest first.

    `source` is the user's column that it comes from. Of several with one source, the first holds
    the main value.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", self.source or self.name)


@dataclass(frozen=True, eq=False)
class Rows:
    """`values` is float64, [rows, columns], with NaN if missing and nothing beyond `LARGEST`.

    A number is itself, a date is seconds since 1970, a category is the position of its level (or
    `UNSEEN`), and a text is a position in `texts`. So rows can be shuffled and mixed as numbers.
    """

    columns: tuple[Column, ...]
    values: Array
    texts: Array = field(default_factory=lambda: np.empty(0, object))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Rows":
        return replace(self, values=self.values[rows])

    def positions(self, *kinds: Kind) -> list[int]:
        """Where the columns of these kinds are."""
        return [j for j, column in enumerate(self.columns) if column.kind in kinds]

    def with_exposure(self, name: str, exposure: Array) -> "Rows":
        columns = *self.columns, Column(name, EXPOSURE)
        return replace(self, columns=columns, values=np.column_stack([self.values, exposure]))

    def exposed(self, rates: Array) -> Array:
        """Predictions for these rows, from predictions for one unit of exposure."""
        return rates * self.values[:, -1] if self.columns[-1].kind == EXPOSURE else rates

    def sources(self) -> dict[str, list[int]]:
        """Where the columns that come from each of the user's are."""
        found: dict[str, list[int]] = {}
        for j, column in enumerate(self.columns):
            found.setdefault(column.source, []).append(j)
        return found

    def text(self, position: int) -> Array:
        """The strings of a text column, with an empty one for a missing one."""
        index = self.values[:, position]
        strings = np.full(len(self), "", object)
        present = ~np.isnan(index)
        strings[present] = self.texts[index[present].astype(np.intp)]
        return strings

    def joined(self, other: "Rows") -> "Rows":
        """These rows, then the other's."""
        values = other.values.copy()
        values[:, self.positions("text")] += len(self.texts)
        texts = np.concatenate([self.texts, other.texts])
        return Rows(self.columns, np.vstack([self.values, values]), texts)

    def compact(self) -> "Rows":
        """The same rows, holding no text that they do not use."""
        values, where = self.values.copy(), self.positions("text")
        index = values[:, where]
        present = ~np.isnan(index)
        used, index[present] = np.unique(index[present], return_inverse=True)
        values[:, where] = index
        return Rows(self.columns, values, self.texts[used.astype(np.intp)])


# Numbers, or probabilities: [rows] for the positive class, else [rows, classes].
Predict: TypeAlias = Callable[[Rows], Array]
