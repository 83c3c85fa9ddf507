"""The typed results of a fit or a forecast. Users get them as a dict, which `--json` prints."""

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any, NotRequired, Self, TypeAlias, TypedDict

import numpy as np

from fivefold._version import __version__

ScoreInterval: TypeAlias = dict[str, Any]  # value, low and high; each is None if undefined
_OBJECT_OPTIONS_IN_SUMMARY = "metric", "loss", "families"


class WarningDict(TypedDict):
    code: str
    columns: list[str]
    message: str


class TestScores(TypedDict):
    rows: int
    scores: dict[str, ScoreInterval]  # by metric, the chosen one first
    constant: dict[str, Any]  # the scores of the best constant guess
    difference: NotRequired[ScoreInterval]  # paired, from the constant; absent in format 1


class LeaderboardRow(TypedDict):
    """A row of the leaderboard."""

    family: str
    settings: dict[str, Any]
    score: Any
    seconds: float
    weight: float  # in the blend
    finished: NotRequired[float]  # seconds into the search


class ScenarioScores(TypedDict):
    """The scores in a scenario that the test split does not measure: later rows, or new groups."""

    kind: str  # later or new_groups
    column: str
    rows: int
    scores: dict[str, ScoreInterval]  # in the same form as the test's scores
    worse: bool  # whether it is clearly worse than in the scenario that the test measures


class PeriodScore(TypedDict):
    start: str | float
    end: str | float
    rows: int
    score: float  # by the chosen metric
    bias: float  # the mean prediction less the mean target
    test: bool


class RelatedTableSummary(TypedDict):
    link: str  # such as "orders.buyer = customer_id"
    linked_to: list[str | None]  # the tables that it is reached from; None is the main one
    time: str | None
    rows: int
    matched: float  # the share of rows on the link's "many" side whose key the other side has
    features: list[str]
    adds: float | None  # the score that is lost when its features are shuffled together


class CutOffSummary(TypedDict):
    target: str  # in words
    within: str
    times: list[str | float]
    ends: list[str | float]  # the end of each cut-off's target window
    rows: list[int]
    tested: int  # how many of the latest cut-offs form the test


class ColumnAudit(TypedDict):
    column: str
    levels: list[dict[str, Any]]  # each has its `level` and `rows`, and an interval for each figure
    others: int  # rows of the levels that are too small or too many to list
    proxies: dict[str, float]  # features associated with the column, with strengths from 0 to 1


class RefitComparison(TypedDict):
    """A refitted model compared with the previous model, on rows that neither was trained on."""

    rows: int
    new: NotRequired[float]  # by the chosen metric
    old: NotRequired[float]
    difference: NotRequired[ScoreInterval]  # the new less the old
    verdict: NotRequired[str]  # better, worse or alike
    reason: NotRequired[str]  # replaces the scores and the verdict if there are no rows


def _field_omitted_if_default(default: Any = None) -> Any:
    """A dataclass field that is left out of the summary dict while it has its default value."""
    return field(default=default, metadata={"optional": True})


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """The fields that the summaries of a fit and of a forecast share."""

    task: str
    target: str
    table: str | None
    encoding: str | None = None
    rows: int
    metric: str
    higher_is_better: bool
    trials: int
    leaderboard: list[LeaderboardRow]  # best first
    warnings: list[WarningDict]
    seconds: float
    version: str = __version__
    extras: Mapping[str, Any] = field(default_factory=dict)  # keys specific to one task

    @classmethod
    def from_fields(cls, **found: Any) -> Self:
        """Builds a summary, with values converted to JSON types. Unknown keys go into `extras`."""
        found, names = to_json_types(found), {one.name for one in fields(cls)}
        extras = {key: found.pop(key) for key in list(found) if key not in names}
        return cls(**found, extras=extras)

    def warns_of(self, code: str) -> bool:
        return any(warning["code"] == code for warning in self.warnings)

    def with_warnings(self, warnings: list[WarningDict]) -> Self:
        changed = copy(self)  # `replace` would fill in the keys that an older file lacked
        vars(changed)["warnings"] = warnings
        return changed

    def as_dict(self) -> dict[str, Any]:
        """The summary as a new dict. Keys that an older model file lacked are left out."""
        found = dict(vars(self))
        for one in fields(self):
            if one.metadata and found.get(one.name) is one.default:
                found.pop(one.name, None)
        extras = found.pop("extras")
        return to_json_types(found | extras)


@dataclass(frozen=True, kw_only=True)
class Summary(RunSummary):
    """The summary of a fitted model of one target."""

    task_reason: str
    own_metric: bool = _field_omitted_if_default(False)
    classes: list[Any] | None
    positive: Any = None
    costs: dict[str, float] | None = _field_omitted_if_default()
    threshold: float | None = None
    # the original, if the user has changed it
    fitted_threshold: float | None = _field_omitted_if_default()
    # the scores', in a file too old to rescore
    scored_threshold: float | None = _field_omitted_if_default()
    training_rows: int
    columns: dict[str, str]
    readings: dict[str, str] | None = None
    split: dict[str, Any] | None = None  # the time, the group, and whether either was guessed
    related: dict[str, RelatedTableSummary] | None = _field_omitted_if_default()
    cut_offs: CutOffSummary | None = _field_omitted_if_default()
    audit: list[ColumnAudit] | None = _field_omitted_if_default()
    previous: RefitComparison | None = _field_omitted_if_default()
    folds: int
    test: TestScores | None
    estimate: ScoreInterval
    other_uses: Sequence[ScenarioScores] = ()
    by_period: Sequence[PeriodScore] = ()
    quantiles: dict[str, dict[str, float]] | None = _field_omitted_if_default()
    resumed_trials: int
    converged: bool = False
    winner: dict[str, Any] | None
    holds_rows: bool = False
    refit_all: bool
    trained_through: str | float | None = None
    latency: dict[str, Any] | None = _field_omitted_if_default()
    importance: dict[str, Any]  # by column, largest first
    diagnosis: str
    options: dict[str, Any]  # the options that differ from their defaults
    objects: dict[str, str]  # Python source for the options that were given as objects

    @property
    def scores(self) -> dict[str, ScoreInterval]:
        """The test scores or, without a test, the cross-validated estimate of the chosen metric."""
        return self.test["scores"] if self.test else {self.metric: self.estimate}

    @property
    def score(self) -> ScoreInterval:
        return self.scores[self.metric]

    def split_column(self, role: str) -> str | None:
        """The split's column for the role `time` or `group`. An older model file records this only
        in its options."""
        return (self.split or self.options).get(role)

    @property
    def threshold_of_reported_metrics(self) -> Any:
        """The decision threshold at which the scores were computed."""
        return self.threshold if self.scored_threshold is None else self.scored_threshold

    def as_dict(self) -> dict[str, Any]:
        found = super().as_dict()
        del found["objects"]
        return found | custom_objects_entry(self.objects)


@dataclass(frozen=True, kw_only=True)
class ForecastSummary(RunSummary):
    time: str | list[str]
    series: list[str]
    known: list[str]
    series_count: int
    horizon: int
    step: str
    dated: bool
    season: int
    seasons: list[int]
    seed: int
    backtest: dict[str, Any] | None
    test: dict[str, Any] | None
    weights: dict[str, float]  # by family
    absent: str | None = None
    holidays: str | None = None
    totals: bool | None = None
    peers: str | None = None  # the column that groups the series
    pretrained: dict[str, Any] | None = None


def custom_objects_entry(objects: dict[str, str]) -> dict[str, Any]:
    """The summary's `objects` entry: Python source for a user-defined metric, loss or families."""
    own = {name: objects[name] for name in _OBJECT_OPTIONS_IN_SUMMARY if name in objects}
    return {"objects": own} if own else {}


def to_json_types(value: Any) -> Any:
    """`value` in JSON's types. A number that is not finite becomes None."""
    if isinstance(value, dict):
        return {key: to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json_types(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)
