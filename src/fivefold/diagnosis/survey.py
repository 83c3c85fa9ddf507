"""The statistics that `explore` measures on a table, as plain data for its page to draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivefold.arrays import Array
from fivefold.diagnosis.association import Pair, bins_of, ranks, related, strength
from fivefold.diagnosis.profiles import Profile, profile, words
from fivefold.encoding import DenseText, Encoder, OneHot, Scaled
from fivefold.learners.pca import PCA
from fivefold.tables.private import id_positions
from fivefold.tables.rows import Column, Rows

_ALL_SHOWN = 100
_FEW_SHOWN = 36
_MOST_ROWS = 100_000
_MOST_CELLS = 2_000_000
_PAIRED_ROWS = 3000  # for related pairs of columns, and for words
_VIEWED_ROWS = 1200
_VIEWED_COLUMNS = 800


@dataclass(frozen=True, eq=False)
class SurveyTarget:
    """The target column. `y` holds numbers or indices into `labels`.

    With two classes, the second is the positive one.
    """

    name: str
    y: Array
    labels: tuple[str, ...] = ()

    @property
    def counts(self) -> Array:
        return np.bincount(self.y, minlength=len(self.labels))


@dataclass(frozen=True, eq=False)
class View:
    """A sample of rows, projected onto their first two principal components."""

    points: Array  # [rows, 2]
    y: Array | None
    kept: float  # a share, for the two components together


@dataclass(frozen=True, eq=False)
class Survey:
    """A table's column profiles, related pairs of columns and two-dimensional projection.

    Columns are ordered by their association with the target, strongest first. Without a target,
    they keep the table's order.
    """

    rows: int
    measured: int  # fewer than `rows` if the table was sampled
    missing: float  # as a share of the cells
    goal: SurveyTarget | None
    target: Profile | None  # None unless the target is a number
    profiles: list[Profile]  # of the most informative columns
    words: dict[str, Profile]  # for each text column in `profiles`
    others: list[Column]  # the columns that are not in `profiles`
    pairs: list[Pair]
    view: View | None


def _some(count: int, most: int) -> Array:
    """Returns up to `limit` sorted positions, drawn at random because rows may follow a cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _entropy(bins: Array) -> float:
    shares = np.unique(bins, return_counts=True)[1] / len(bins)
    return float(-shares @ np.log(shares))


def _view(rows: Rows, y: Array | None) -> View | None:
    """Projects the rows by PCA. The encoder is given zeros as its target, so `y` moves no point."""
    steps: list[Any] = [
        Scaled("robust"),
        OneHot(most=12),
        *([DenseText()] if rows.positions("text") else []),
    ]
    X = Encoder(steps).fit_transform(rows, np.zeros(len(rows)))
    X = X[:, np.ptp(X, axis=0) > 0].astype(float)
    if min(X.shape) < 2:
        return None
    points = np.asarray(PCA(2).fit_transform(X))
    return View(points, y, float(points.var(axis=0).sum() / X.var(axis=0).sum()))


def _only(rows: Rows, positions: list[int]) -> Rows:
    columns = tuple(rows.columns[j] for j in positions)
    return replace(rows, columns=columns, values=rows.values[:, positions])


def survey(rows: Rows, goal: SurveyTarget | None) -> Survey:
    """Measures the rows, or a sample if there are very many. Row weights are ignored."""
    count, width = rows.values.shape
    sample = _some(count, int(np.clip(_MOST_CELLS // width, 1000, _MOST_ROWS)))
    some = rows[sample]
    bins, shown = bins_of(some), width if width <= _ALL_SHOWN else _FEW_SHOWN
    ids = id_positions(some)
    ids = ids if len(ids) < width else []
    shown = min(shown, width - len(ids))  # ID columns are sorted last, so they are not drawn
    target, y, classes = None, None, 0
    if goal is None:
        order = np.argsort([-_entropy(column) for column in bins.T], kind="stable").tolist()
        order.sort(key=ids.__contains__)
        profiles = [profile(rows, j) for j in sorted(order[:shown])]
    else:
        y, classes = goal.y[sample], len(goal.labels)
        told = y if classes else ranks(y[:, None])[:, 0]
        strengths = np.array([strength(column, told) for column in bins.T])
        order = np.argsort(-strengths, kind="stable").tolist()
        order.sort(key=ids.__contains__)
        profiles = [profile(rows, j, goal.y, classes, strengths[j]) for j in order[:shown]]
        if not classes:
            target = profile(Rows((Column(goal.name, "number"),), goal.y[:, None]), 0)

    paired, viewed = _some(len(some), _PAIRED_ROWS), _some(len(some), _VIEWED_ROWS)
    texts = [j for j in order[:shown] if rows.columns[j].kind == "text"]
    worded = [words(some[paired], j, None if y is None else y[paired], classes) for j in texts]
    # The projection's columns are chosen without the target, or noise could look like structure.
    spread = _some(width, _VIEWED_COLUMNS).tolist()
    return Survey(
        count,
        len(some),
        float(np.isnan(rows.values).mean()),
        goal,
        target,
        profiles,
        {found.name: found for found in worded if found is not None},
        [rows.columns[j] for j in sorted(order[shown:])],
        related(some[paired], bins[paired], order),
        _view(_only(some[viewed], spread), None if y is None else y[viewed]),
    )
