"""The statistics that `explore` measures on a table, as plain data for its page to draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.association import (
    RelatedPair,
    association_strength,
    bin_columns,
    standardised_ranks,
    strongly_associated_pairs,
)
from fivefold.diagnosis.column_profiles import ColumnProfile, profile_column, profile_words
from fivefold.encoding import DenseText, Encoder, OneHot, Scaled
from fivefold.learners.pca import PCA
from fivefold.tables.privacy import person_id_column_positions
from fivefold.tables.rows import Column, Rows

_MAX_COLUMNS_TO_SHOW_ALL = 100
_COLUMN_COUNT_SHOWN_IF_WIDE = 36
_MAX_MEASURED_ROWS = 100_000
_MAX_MEASURED_CELLS = 2_000_000
_MAX_ROWS_FOR_COLUMN_PAIRS = 3000  # for related pairs of columns, and for words
_MAX_PROJECTED_ROWS = 1200
_MAX_PROJECTED_COLUMNS = 800


@dataclass(frozen=True, eq=False)
class SurveyTarget:
    """The target column. `y` holds numbers or indices into `class_labels`.

    With two classes, the second is the positive one.
    """

    name: str
    y: Array
    class_labels: tuple[str, ...] = ()

    @property
    def class_counts(self) -> Array:
        return np.bincount(self.y, minlength=len(self.class_labels))


@dataclass(frozen=True, eq=False)
class PCAProjection:
    """A sample of rows, projected onto their first two principal components."""

    points: Array  # [rows, 2]
    y: Array | None
    explained_variance_share: float  # a share, for the two components together


@dataclass(frozen=True, eq=False)
class TableSurvey:
    """A table's column profiles, related pairs of columns and two-dimensional projection.

    Columns are ordered by their association with the target, strongest first. Without a target,
    they keep the table's order.
    """

    row_count: int
    sampled_row_count: int  # fewer than `row_count` if the table was sampled
    missing_share: float  # as a share of the cells
    target_column: SurveyTarget | None
    target_profile: ColumnProfile | None  # None unless the target is a number
    profiles: list[ColumnProfile]  # of the most informative columns
    word_profiles: dict[str, ColumnProfile]  # for each text column in `profiles`
    unprofiled_columns: list[Column]  # the columns that are not in `profiles`
    related_pairs: list[RelatedPair]
    projection: PCAProjection | None


def _sample_positions(count: int, limit: int) -> Array:
    """Returns up to `limit` sorted positions, drawn at random because rows may follow a cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:limit])


def _entropy(bins: Array) -> float:
    shares = np.unique(bins, return_counts=True)[1] / len(bins)
    return float(-shares @ np.log(shares))


def _project_rows(rows: Rows, y: Array | None) -> PCAProjection | None:
    """Projects the rows by PCA. The encoder is given zeros as its target, so `y` moves no point."""
    steps: list[Any] = [
        Scaled("robust"),
        OneHot(most=12),
        *([DenseText()] if rows.column_positions("text") else []),
    ]
    X = Encoder(steps).fit_transform(rows, np.zeros(len(rows)))
    X = X[:, np.ptp(X, axis=0) > 0].astype(float)
    if min(X.shape) < 2:
        return None
    points = np.asarray(PCA(2).fit_transform(X))
    return PCAProjection(points, y, float(points.var(axis=0).sum() / X.var(axis=0).sum()))


def _rows_with_only_columns(rows: Rows, positions: list[int]) -> Rows:
    columns = tuple(rows.columns[j] for j in positions)
    return replace(rows, columns=columns, values=rows.values[:, positions])


def survey_table(rows: Rows, target_column: SurveyTarget | None) -> TableSurvey:
    """Measures the rows, or a sample if there are very many. Row weights are ignored."""
    count, width = rows.values.shape
    sample = _sample_positions(
        count, int(np.clip(_MAX_MEASURED_CELLS // width, 1000, _MAX_MEASURED_ROWS))
    )
    sampled = rows[sample]
    bins = bin_columns(sampled)
    shown = width if width <= _MAX_COLUMNS_TO_SHOW_ALL else _COLUMN_COUNT_SHOWN_IF_WIDE
    ids = person_id_column_positions(sampled)
    ids = ids if len(ids) < width else []
    shown = min(shown, width - len(ids))  # ID columns are sorted last, so they are not drawn
    target, y, classes = None, None, 0
    if target_column is None:
        order = np.argsort([-_entropy(column) for column in bins.T], kind="stable").tolist()
        order.sort(key=ids.__contains__)
        profiles = [profile_column(rows, j) for j in sorted(order[:shown])]
    else:
        y, classes = target_column.y[sample], len(target_column.class_labels)
        response = y if classes else standardised_ranks(y[:, None])[:, 0]
        strengths = np.array([association_strength(column, response) for column in bins.T])
        order = np.argsort(-strengths, kind="stable").tolist()
        order.sort(key=ids.__contains__)
        profiles = [
            profile_column(rows, j, target_column.y, classes, strengths[j]) for j in order[:shown]
        ]
        if not classes:
            target = profile_column(
                Rows((Column(target_column.name, "number"),), target_column.y[:, None]), 0
            )

    paired = _sample_positions(len(sampled), _MAX_ROWS_FOR_COLUMN_PAIRS)
    viewed = _sample_positions(len(sampled), _MAX_PROJECTED_ROWS)
    texts = [j for j in order[:shown] if rows.columns[j].kind == "text"]
    word_profiles = [
        profile_words(sampled[paired], j, None if y is None else y[paired], classes) for j in texts
    ]
    # The projection's columns are chosen without the target, or noise could look like structure.
    projected_columns = _sample_positions(width, _MAX_PROJECTED_COLUMNS).tolist()
    return TableSurvey(
        count,
        len(sampled),
        float(np.isnan(rows.values).mean()),
        target_column,
        target,
        profiles,
        {one.name: one for one in word_profiles if one is not None},
        [rows.columns[j] for j in sorted(order[shown:])],
        strongly_associated_pairs(sampled[paired], bins[paired], order),
        _project_rows(
            _rows_with_only_columns(sampled[viewed], projected_columns),
            None if y is None else y[viewed],
        ),
    )
