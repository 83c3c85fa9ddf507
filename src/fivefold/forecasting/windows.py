"""Turns windows of the past into a search problem (rows, targets, folds) that fits the budget."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.budget import Budget
from fivefold.folds import Design, Fold, with_inner
from fivefold.kernels.threads import allowed
from fivefold.problem.problem import Problem, ProblemTarget
from fivefold.runtime.blend import Blend
from fivefold.selection.dataset import Dataset
from fivefold.series.framing import Framing
from fivefold.series.origins import FOLDS, backtest_distances, chosen_origins
from fivefold.series.scores import by_group
from fivefold.series.snapshot import Sample, Snapshot
from fivefold.series.windows import Windows
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.tasks.numbers.forecasting import Forecasting
from fivefold.tuning.finish import SearchResult

# The core seconds that building a window takes: a fixed cost, and costs for each of its steps.
_A_WINDOW = 5e-5
_A_STEP = 1.6e-6
_A_KNOWN_STEP = 2e-7
_WINDOWS_SHARE = 0.1  # for building one set of windows
_MOST_CORES = 3  # a quarter of the work of building windows holds the GIL
_ROWS_A_SECOND = 2000  # that the learners can get through
_MOST_ROWS = 400_000
# These two caps keep any one row from dominating a fit.
_FARTHEST = 15.0
_HEAVIEST = 10.0
# A row's weight is multiplied by this power of the share of its series that is past.
_RECENCY = 3
_HALF_KEPT = 4.0
_MOST_KEPT = 0.9
_ERRORS = {1: metrics.mae, 2: metrics.rmse}


@dataclass(frozen=True)
class WindowCounts:
    """The numbers of windows and of rows that fit within a budget."""

    windows: int
    rows: int

    @classmethod
    def of(cls, snapshot: Snapshot, budget: Budget) -> "WindowCounts":
        speed = min(allowed(), _MOST_CORES) / budget.slowness if budget.timed else 1.0
        framing = snapshot.framing
        steps = min(framing.context, snapshot.pasts.max()) + framing.horizon
        each = (_A_WINDOW + steps * (_A_STEP + _A_KNOWN_STEP * len(framing.known))) / speed
        rows = min(_MOST_ROWS, _ROWS_A_SECOND * budget.seconds)
        return cls(int(np.ceil(_WINDOWS_SHARE * budget.seconds / each)), int(np.ceil(rows)))

    def series(self, horizon: int) -> int:
        return max(1, min(self.windows // 2, self.rows // horizon) // FOLDS)


def some_series(snapshot: Snapshot, count: int, seed: int) -> Array:
    """Returns the sorted numbers of at most `count` random series that have a past."""
    order = np.random.default_rng(seed).permutation(len(snapshot.pasts))
    return np.sort(order[snapshot.pasts[order] > 0][:count])


@dataclass(frozen=True, eq=False)
class TrainingWindows:
    """The rows to train on: those with an actual value and a past that is not constant."""

    framing: Framing
    sample: Sample  # `windows.series` indexes this sample's series
    windows: Windows
    distance: Array  # for each row
    backtest: Array  # the held-out origins' steps from the end, farthest first

    @classmethod
    def of(
        cls, snapshot: Snapshot, counts: WindowCounts, metric: str, seed: int
    ) -> "TrainingWindows | None":
        framing, horizon = snapshot.framing, snapshot.framing.horizon
        sample = snapshot.some(some_series(snapshot, counts.series(horizon), seed))
        panel, rng = sample.panel, np.random.default_rng(seed)
        most = max(FOLDS, counts.series(horizon) * FOLDS // len(panel))
        backtest = backtest_distances(panel.lengths, framing, most)
        chosen = chosen_origins(panel, horizon, backtest, counts.windows, counts.rows, rng)
        if not len(chosen.series):
            return None
        windows = Windows.of(
            framing, panel, sample.peers, chosen.series, chosen.origins, chosen.wanted
        )
        windows = windows[~np.isnan(windows.actual) & (windows.spread > 0) & (windows.scale > 0)]
        if metric == "mae":
            windows = replace(windows, scale=np.ones(len(windows)))
        distance = panel.lengths[windows.series] - windows.origin
        return cls(framing, sample, windows, distance, backtest) if len(windows) else None

    @cached_property
    def design(self) -> Design:
        """The resampling design, which keeps the rows of one window together."""
        starts = (np.diff(self.windows.series) != 0) | (np.diff(self.windows.origin) != 0)
        return Design(np.zeros(len(self.windows), np.intp), np.append(0, np.cumsum(starts)))

    def _folds(self, seed: int) -> tuple[Fold, ...]:
        """Each fold holds out some origins, and trains on the values that precede all of them."""
        folds, rng = [], np.random.default_rng(seed)
        for origins in np.array_split(self.backtest, min(FOLDS, len(self.backtest))):
            train = np.flatnonzero(self.distance - self.windows.step > origins.max())
            held = np.flatnonzero(np.isin(self.distance, origins))
            if len(train) > 1 and len(held):
                folds.append(with_inner(Fold(train, held), self.design, rng))
        return tuple(folds)

    def dataset(self) -> Dataset:
        """Returns the features, the standardised targets and the row weights.

        The weights turn standardised errors into the scaled errors that are reported. Later origins
        weigh more, as they are more like the origin of the final forecast.
        """
        windows = self.windows
        weight = (windows.spread / windows.scale) ** self.framing.power
        weight = np.minimum(weight / np.median(weight), _HEAVIEST)
        weight *= (windows.origin / (windows.origin + self.distance)) ** _RECENCY
        y = windows.scaled(windows.actual).clip(-_FARTHEST, _FARTHEST)
        return Dataset(windows.rows(self.framing.known), Targets(y, weight), 0, ())

    def problem(self, seed: int) -> Problem | None:
        """Returns the search problem, or None if the series are too short for any fold."""
        if not (folds := self._folds(seed)):
            return None
        data, task, every = self.dataset(), Forecasting(), np.ones(len(self.windows), bool)
        metric = _ERRORS[self.framing.power]
        target = ProblemTarget(
            "", task, metric, task.default_loss(metric), every, data.targets, self.design
        )
        return Problem(rows=data.X, targets=(target,), repeats=(folds,))

    def independent(self, rows: Array) -> float:
        """Returns how many independent windows these held-out rows count as, given overlaps."""
        apart = (np.ptp(self.backtest) / self.framing.horizon + 1) / len(self.backtest)
        return len(np.unique(self.design.units[rows])) * min(1.0, float(apart))

    def shrinkage(self, found: SearchResult) -> float:
        """Returns the share of the blend's correction to the classical forecast that is kept.

        The share is 0.9 t² / (t² + 4). Here t is the t statistic of the blend's gain over the
        held-out windows, less the optimism that comes from choosing the blend.
        """
        held = found.evaluator.held
        windows, units, power = self.windows[held], self.design.units[held], self.framing.power
        base, blend = (
            by_group(units, windows.unscaled(scaled) - windows.actual, windows.scale, power)
            for scaled in (np.zeros(len(held)), found.out_of_fold.predictions)
        )
        gains, count = base - blend, self.independent(held)
        loss = found.evaluator.scorer.loss_of(found.out_of_fold.predictions)
        gain = gains.mean() - blend.mean() * found.optimism / (loss or 1.0) / power
        if gain <= 0 or count <= 1:
            return 0.0
        evidence = (count - 1) * gain**2
        return float(_MOST_KEPT * evidence / (evidence + _HALF_KEPT * gains.var()))


def shrink_weights(blend: Blend, factor: float) -> Blend:
    """Multiplies the blend's weights by `factor`, and drops what predicting does not need."""
    bags = tuple(
        replace(bag, members=tuple(replace(m, estimator=Deferred()) for m in bag.members))
        for bag in blend.bags
    )
    return Blend(bags, tuple(factor * weight for weight in blend.weights))
