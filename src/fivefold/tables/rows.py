"""A table's rows as one float matrix, which all the layers above `tables` work on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from fivefold.arrays import Array

Kind: TypeAlias = Literal["number", "category", "text", "date", "ignored"]
EXPOSURE_KIND: Any = "exposure"  # the kind of the exposure, a last column that learners do not see
CALENDAR_KIND: Any = "calendar"  # the kind of a date of which learners see only the cyclic parts
UNSEEN_LEVEL = -1.0  # the code of a level that was not in the training rows
MAX_MAGNITUDE = 1e38  # a larger number counts as missing, since learners may work in float32


@dataclass(frozen=True)
class Column:
    """A feature column that the model uses. A category's levels are listed commonest first.

    `source` names the user's column that the feature comes from. If several features have one
    source, the first holds the main value.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    source: str = ""

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", self.source or self.name)


@dataclass(frozen=True, eq=False)
class Rows:
    """Feature rows as one float64 matrix, `values`, of shape [rows, columns], with NaN for missing
    values.

    A number is stored as it is, up to `MAX_MAGNITUDE`. A date is seconds since 1970, a category is
    the position of its level (or `UNSEEN_LEVEL`), and a text is a position in `texts`. So rows of
    all kinds can be shuffled and mixed as numbers.
    """

    columns: tuple[Column, ...]
    values: Array
    texts: Array = field(default_factory=lambda: np.empty(0, object))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> "Rows":
        return replace(self, values=self.values[rows])

    def column_positions(self, *kinds: Kind) -> list[int]:
        """Returns the positions of the columns of the given kinds."""
        return [j for j, column in enumerate(self.columns) if column.kind in kinds]

    def with_exposure(self, name: str, exposure: Array) -> "Rows":
        columns = *self.columns, Column(name, EXPOSURE_KIND)
        return replace(self, columns=columns, values=np.column_stack([self.values, exposure]))

    def scale_by_exposure(self, rates: Array) -> Array:
        """Multiplies predicted rates by each row's exposure, if there is an exposure column."""
        return rates * self.values[:, -1] if self.columns[-1].kind == EXPOSURE_KIND else rates

    def positions_by_source(self) -> dict[str, list[int]]:
        """Maps each of the user's columns to the positions of the features that come from it."""
        found: dict[str, list[int]] = {}
        for j, column in enumerate(self.columns):
            found.setdefault(column.source, []).append(j)
        return found

    def text_column(self, position: int) -> Array:
        """Returns the strings of a text column, with "" for a missing value."""
        index = self.values[:, position]
        strings = np.full(len(self), "", object)
        present = ~np.isnan(index)
        strings[present] = self.texts[index[present].astype(np.intp)]
        return strings

    def concatenate(self, other: "Rows") -> "Rows":
        """Returns these rows followed by the rows of `other`."""
        values = other.values.copy()
        values[:, self.column_positions("text")] += len(self.texts)
        texts = np.concatenate([self.texts, other.texts])
        return Rows(self.columns, np.vstack([self.values, values]), texts)

    def without_unused_texts(self) -> "Rows":
        """Returns the same rows, without the entries of `texts` that they do not use."""
        values, where = self.values.copy(), self.column_positions("text")
        index = values[:, where]
        present = ~np.isnan(index)
        used, index[present] = np.unique(index[present], return_inverse=True)
        values[:, where] = index
        return Rows(self.columns, values, self.texts[used.astype(np.intp)])


# Predicts numbers or probabilities: [rows] for the positive one of two classes, or [rows, classes].
PredictFunction: TypeAlias = Callable[[Rows], Array]
