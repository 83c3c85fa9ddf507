"""Everything that exploring measures about a table, as plain data for a page to draw."""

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

_ALL_SHOWN, _FEW_SHOWN = 100, 36  # up to the first, every column is shown; beyond, the second
_MOST_ROWS, _MOST_CELLS = 100_000, 2_000_000  # that are measured
_PAIRED_ROWS, _VIEWED_ROWS, _VIEWED_COLUMNS = 3000, 1200, 800


@dataclass(frozen=True, eq=False)
class SurveyTarget:
    """The target. `y` holds numbers, or positions in `labels`; of two, the second is positive."""

    name: str
    y: Array
    labels: tuple[str, ...] = ()

    @property
    def counts(self) -> Array:
        return np.bincount(self.y, minlength=len(self.labels))


@dataclass(frozen=True, eq=False)
class View:
    """Some rows on their first two principal components."""

    points: Array  # [rows, 2]
    y: Array | None
    kept: float  # the share of the variance that the two hold


@dataclass(frozen=True, eq=False)
class Survey:
    """Columns come strongest first; without a target, in the table's order."""

    rows: int
    measured: int  # fewer than `rows` if the table was sampled
    missing: float  # as a share of the cells
    goal: SurveyTarget | None
    target: Profile | None  # of a target that is a number
    profiles: list[Profile]  # of the most telling columns
    words: dict[str, Profile]  # of those of them that are text
    others: list[Column]  # the columns beyond those
    pairs: list[Pair]
    view: View | None


def _some(count: int, most: int) -> Array:
    """Up to `most` positions. They are drawn at random, as every tenth row may follow a cycle."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def _entropy(bins: Array) -> float:
    shares = np.unique(bins, return_counts=True)[1] / len(bins)
    return float(-shares @ np.log(shares))


def _view(rows: Rows, y: Array | None) -> View | None:
    """The target has no say in where a row lands: the encoder is given zeros in its place."""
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
    """Measure the rows, or a sample of them if they are very many. Each row counts once."""
    count, width = rows.values.shape
    sample = _some(count, int(np.clip(_MOST_CELLS // width, 1000, _MOST_ROWS)))
    some = rows[sample]
    bins, shown = bins_of(some), width if width <= _ALL_SHOWN else _FEW_SHOWN
    ids = id_positions(some)
    ids = ids if len(ids) < width else []
    shown = min(shown, width - len(ids))  # they come last, and so are not drawn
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
    # Without a target in its choice of columns, the view cannot make noise look like structure.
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
