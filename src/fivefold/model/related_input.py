"""Adds a model's derived features to new rows, from the `related` and `at` arguments of a call."""

import warnings
from collections.abc import Sequence
from typing import Any

import polars as pl

from fivefold.errors import InputError
from fivefold.fitted.target import FittedTarget
from fivefold.tables.column_names import find_column


class RelatedInput:
    """The related tables of one call. For a model of one table, rows pass through unchanged."""

    def __init__(self, fitted: FittedTarget, related: Any, at: Any) -> None:
        if fitted.derivation is None and not (related is None and at is None):
            raise InputError(
                "This model was fitted on one table, so takes neither the option related nor at."
            )
        self.derivation = fitted.derivation
        self._related_tables = related
        self._prediction_time = at

    def load_tables(self) -> None:
        """Reads the related tables now, once for all later calls."""
        if self.derivation is not None:
            self._related_tables = self.derivation.open_database(self._related_tables)

    def with_features(self, source: Any, drop_ineligible: bool = False) -> Any:
        """Returns the rows with the model's derived features added. With `drop_ineligible`, the
        rows that a fit would have left out are dropped."""
        if self.derivation is None:
            return source
        return self.derivation.add_features_to_rows(
            source, self._related_tables, self._prediction_time, drop_ineligible
        )

    def with_features_and_target(self, source: Any) -> Any:
        """Returns the rows with the model's derived features and the target added."""
        if self.derivation is None:
            return source
        return self.derivation.add_features_and_target_to_rows(
            source, self._related_tables, self._prediction_time
        )

    def derived_features(self, source: Any, keep: Sequence[str] = ()) -> pl.DataFrame:
        """Returns the derived features, after any of the rows' own columns named in `keep`."""
        if self.derivation is None:
            raise InputError("Only a model that was fitted with related tables derives features.")
        derived = self.derivation.derive(source, self._related_tables, self._prediction_time)
        if notices := derived.cells.notices:
            warnings.warn(" ".join(notice.message for notice in notices), stacklevel=3)
        given = derived.cells.series_by_name
        kept = {(own := find_column(name, list(given))): given[own] for name in keep}
        return pl.DataFrame(kept | derived.features.to_dict())
