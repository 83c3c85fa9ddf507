"""Windows of the past as a problem: rows, targets and rolling origins, sized to a budget."""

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

# Core seconds to make a window: at all, and for each step of its past and each known column there.
_A_WINDOW, _A_STEP, _A_KNOWN_STEP = 5e-5, 1.6e-6, 2e-7
_WINDOWS_SHARE = 0.1  # of the budget, for making one set of windows
_MOST_CORES = 3  # that this is counted on to keep busy, as a quarter of it holds the GIL
_ROWS_A_SECOND, _MOST_ROWS = 2000, 400_000  # of the budget, that learners can get through
_FARTHEST, _HEAVIEST = 15.0, 10.0  # spreads, and times the usual weight: no one row may rule a fit
_RECENCY = 3  # a row counts as this power of the share of its series that is past
_HALF_KEPT, _MOST_KEPT = 4.0, 0.9  # the t² at which half of the correction is kept; never all
_ERRORS = {1: metrics.mae, 2: metrics.rmse}  # by their power


@dataclass(frozen=True)
class WindowCounts:
    """How many windows and rows a budget pays for."""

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
        """How many can be backtested."""
        return max(1, min(self.windows // 2, self.rows // horizon) // FOLDS)


def some_series(snapshot: Snapshot, count: int, seed: int) -> Array:
    """At most so many of those that have a past, in order."""
    order = np.random.default_rng(seed).permutation(len(snapshot.pasts))
    return np.sort(order[snapshot.pasts[order] > 0][:count])


@dataclass(frozen=True, eq=False)
class TrainingWindows:
    """Rows to learn from: those with a value, whose past varies."""

    framing: Framing
    sample: Sample  # the windows number its series
    windows: Windows
    distance: Array  # of each row's origin from the end of its series
    backtest: Array  # the distances that are held out, farthest first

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
        """The rows of a window are resampled together."""
        starts = (np.diff(self.windows.series) != 0) | (np.diff(self.windows.origin) != 0)
        return Design(np.zeros(len(self.windows), np.intp), np.append(0, np.cumsum(starts)))

    def _folds(self, seed: int) -> tuple[Fold, ...]:
        """Each holds out some origins, and trains on the values that come before all of them."""
        folds, rng = [], np.random.default_rng(seed)
        for origins in np.array_split(self.backtest, min(FOLDS, len(self.backtest))):
            train = np.flatnonzero(self.distance - self.windows.step > origins.max())
            held = np.flatnonzero(np.isin(self.distance, origins))
            if len(train) > 1 and len(held):
                folds.append(with_inner(Fold(train, held), self.design, rng))
        return tuple(folds)

    def dataset(self) -> Dataset:
        """The weights turn errors in spreads into the scaled errors that are reported; and later
        origins count more, as they are more like the one that will be forecast from."""
        windows = self.windows
        weight = (windows.spread / windows.scale) ** self.framing.power
        weight = np.minimum(weight / np.median(weight), _HEAVIEST)
        weight *= (windows.origin / (windows.origin + self.distance)) ** _RECENCY
        y = windows.scaled(windows.actual).clip(-_FARTHEST, _FARTHEST)
        return Dataset(windows.rows(self.framing.known), Targets(y, weight), 0, ())

    def problem(self, seed: int) -> Problem | None:
        """None if the series are too short for a fold."""
        if not (folds := self._folds(seed)):
            return None
        data, task, every = self.dataset(), Forecasting(), np.ones(len(self.windows), bool)
        metric = _ERRORS[self.framing.power]
        target = ProblemTarget(
            "", task, metric, task.default_loss(metric), every, data.targets, self.design
        )
        return Problem(rows=data.X, targets=(target,), repeats=(folds,))

    def independent(self, rows: Array) -> float:
        """How many windows these held rows are worth, given that origins may be close together."""
        apart = (np.ptp(self.backtest) / self.framing.horizon + 1) / len(self.backtest)
        return len(np.unique(self.design.units[rows])) * min(1.0, float(apart))

    def shrinkage(self, found: SearchResult) -> float:
        """How much of the blend's departure from the classical combination to keep.

        It is t² / (t² + 4), for the blend's gain over the windows, less what choosing it gained.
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
    """With each weight cut to a share of itself, and with only what predicting needs."""
    bags = tuple(
        replace(bag, members=tuple(replace(m, estimator=Deferred()) for m in bag.members))
        for bag in blend.bags
    )
    return Blend(bags, tuple(factor * weight for weight in blend.weights))
