"""The `related` and `at` of a call, which give new rows a model's derived columns."""

import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.fitted.target import FittedTarget
from fivefold.tables.names import find


class RelatedInput:
    """A model of one table has none, and its rows pass as they are."""

    def __init__(self, fitted: FittedTarget, related: Any, at: Any) -> None:
        if fitted.derivation is None and not (related is None and at is None):
            raise InputError("This model was fitted on one table, so takes no related and no at.")
        self.derivation, self._related, self._at = fitted.derivation, related, at

    def open(self) -> None:
        """Read the tables now, once for all the rows to come."""
        if self.derivation is not None:
            self._related = self.derivation.opened(self._related)

    def flat(self, source: Any, counted: bool = False) -> Any:
        """The rows with the model's derived columns; or only those that are `counted`."""
        if self.derivation is None:
            return source
        return self.derivation.flat(source, self._related, self._at, counted)

    def labelled(self, source: Any) -> Any:
        """Likewise, and with the target."""
        if self.derivation is None:
            return source
        return self.derivation.labelled(source, self._related, self._at)

    def features(self, source: Any, keep: Sequence[str] = ()) -> pl.DataFrame:
        """The derived columns alone, after any of the rows' own that are to be kept."""
        if self.derivation is None:
            raise InputError("Only a model that was fitted with related tables derives features.")
        derived = self.derivation.derived(source, self._related, self._at)
        if notices := derived.cells.notices:
            warnings.warn(" ".join(notice.message for notice in notices), stacklevel=3)
        given = derived.cells.columns
        kept = {(own := find(name, list(given))): given[own] for name in keep}
        return pl.DataFrame(kept | derived.features.to_dict())
