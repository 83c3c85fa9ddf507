"""Hands windows of the past to the search: rows, targets and rolling origins, sized to a budget."""

from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fivefold import metrics
from fivefold.arrays import Array
from fivefold.folds import Design, Fold, with_inner
from fivefold.kernels.threads import allowed
from fivefold.runtime.blend import Blend
from fivefold.selection.dataset import Dataset
from fivefold.series.options import ForecastOptions
from fivefold.series.origins import FOLDS, backtest_distances, chosen_origins
from fivefold.series.panel import Panel
from fivefold.series.scores import by_group
from fivefold.series.windows import Framing, Windows
from fivefold.storage import Deferred
from fivefold.targets import Targets
from fivefold.tasks.numbers.forecasting import Forecasting
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.family import BaseFamily
from fivefold.tuning.finish import SearchResult
from fivefold.tuning.forecast_families import CLASSICAL
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.runners import Threads
from fivefold.tuning.schedule import Schedule, TimeBudget
from fivefold.tuning.search import Clock, Search
from fivefold.tuning.warmup import machine_slowness

# Core seconds to make a window: at all, and for each step of its past and each known column there.
_A_WINDOW, _A_STEP, _A_KNOWN_STEP = 4e-5, 1.3e-6, 2e-7
_WINDOWS_SHARE = 0.1  # of the budget, for making one set of windows
_MOST_CORES = 3  # that this is counted on to keep busy, as a quarter of it holds the GIL
_ROWS_A_SECOND, _MOST_ROWS = 2000, 400_000  # of the budget, that learners can get through
_FARTHEST, _HEAVIEST = 15.0, 10.0  # spreads, and times the mean weight: no one row may rule a fit
_REFIT, _CLOSING_SHARE = 1.3, 0.04  # a margin on a refit's time; of the budget, for the blend
_MOST_FOR_WINDOWS = 0.6  # of the time left when the search begins
_DOUBT, _MOST_TRUST = 4.0, 0.9  # the t² at which the backtest is half believed; and never wholly


@dataclass(frozen=True)
class Allowance:
    """How many windows and rows a budget pays for. Under `trials` no clock has a say."""

    windows: int
    rows: int

    @classmethod
    def of(cls, panel: Panel, framing: Framing, options: ForecastOptions) -> "Allowance":
        budget = ForecastOptions.budget if options.trials else options.budget
        speed = 1.0 if options.trials else min(allowed(), _MOST_CORES) / machine_slowness()
        steps = min(framing.context, panel.lengths.max()) + framing.horizon
        each = (_A_WINDOW + steps * (_A_STEP + _A_KNOWN_STEP * len(framing.known))) / speed
        rows = min(_MOST_ROWS, _ROWS_A_SECOND * budget)
        return cls(int(np.ceil(_WINDOWS_SHARE * budget / each)), int(np.ceil(rows)))

    def series(self, horizon: int) -> int:
        """How many can be backtested."""
        return max(1, min(self.windows // 2, self.rows // horizon) // FOLDS)


def some_series(panel: Panel, count: int, seed: int) -> Array:
    """At most so many of those that have a past, in order."""
    order = np.random.default_rng(seed).permutation(len(panel))
    return np.sort(order[panel.lengths[order] > 0][:count])


@dataclass(frozen=True, eq=False)
class Lessons:
    """Rows to learn from: those with a value, whose past varies."""

    framing: Framing
    windows: Windows
    distance: Array  # of each row's origin from the end of its series
    backtest: Array  # the distances that are held out, farthest first

    @classmethod
    def of(
        cls, panel: Panel, framing: Framing, allowance: Allowance, seed: int
    ) -> "Lessons | None":
        horizon, kept = framing.horizon, some_series(panel, allowance.series(framing.horizon), seed)
        sample = panel.some(kept)
        most = max(FOLDS, allowance.series(horizon) * FOLDS // len(kept))
        backtest = backtest_distances(sample.lengths, framing, most)
        rng = np.random.default_rng(seed)
        chosen = chosen_origins(sample, horizon, backtest, allowance.windows, allowance.rows, rng)
        if not len(chosen.series):
            return None
        windows = framing.windows(panel, kept[chosen.series], chosen.origins, chosen.wanted)
        windows = windows[~np.isnan(windows.actual) & (windows.spread > 0) & (windows.scale > 0)]
        distance = panel.lengths[windows.series] - windows.origin
        return cls(framing, windows, distance, backtest) if len(windows) else None

    @cached_property
    def design(self) -> Design:
        """The rows of a window are resampled together."""
        starts = (np.diff(self.windows.series) != 0) | (np.diff(self.windows.origin) != 0)
        return Design(np.zeros(len(self.windows), np.intp), np.append(0, np.cumsum(starts)))

    def folds(self, seed: int) -> tuple[Fold, ...]:
        """Each holds out some origins, and trains on the values that come before all of them."""
        folds, rng = [], np.random.default_rng(seed)
        for origins in np.array_split(self.backtest, min(FOLDS, len(self.backtest))):
            train = np.flatnonzero(self.distance - self.windows.step > origins.max())
            held = np.flatnonzero(np.isin(self.distance, origins))
            if len(train) > 1 and len(held):
                folds.append(with_inner(Fold(train, held), self.design, rng))
        return tuple(folds)

    def dataset(self, folds: tuple[Fold, ...] = ()) -> Dataset:
        """The weights turn errors in spreads into the scaled errors that are reported."""
        windows = self.windows
        weight = np.minimum((windows.spread / windows.scale) ** self.framing.power, _HEAVIEST)
        y = windows.scaled(windows.actual).clip(-_FARTHEST, _FARTHEST)
        return Dataset(self.framing.rows(windows), Targets(y, weight), 0, folds)

    def evaluator(self, families: Mapping[str, BaseFamily], seed: int) -> TrialEvaluator | None:
        """None if the series are too short for a fold."""
        if not (folds := self.folds(seed)):
            return None
        data, metric = self.dataset(folds), metrics.mae if self.framing.power == 1 else metrics.rmse
        loss = Forecasting().default_loss(metric)
        return TrialEvaluator(data, Forecasting(), self.design, metric, loss, families, seed)

    def independent(self, rows: Array) -> float:
        """How many windows these held rows are worth, given that origins may be close together."""
        apart = (np.ptp(self.backtest) / self.framing.horizon + 1) / len(self.backtest)
        return len(np.unique(self.design.units[rows])) * min(1.0, float(apart))

    def trust(self, found: SearchResult) -> float:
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
        return float(_MOST_TRUST * evidence / (evidence + _DOUBT * gains.var()))


def tempered(blend: Blend, trust: float) -> Blend:
    """With each weight cut to a share of itself, and with only what predicting needs."""
    bags = tuple(
        replace(bag, members=tuple(replace(m, estimator=Deferred()) for m in bag.members))
        for bag in blend.bags
    )
    return Blend(bags, tuple(trust * weight for weight in blend.weights))


class _ClassicalFirst(Schedule):
    """Against a clock, the trials that cost nothing must not wait for one that may take it all."""

    def propose(self, number: int, plans: list[Plan], budget: TimeBudget) -> Plan | None:
        tried, stats = {plan.family for plan in plans}, self.evaluator.stats
        for family in self.families if budget.timed else ():
            if family.name in CLASSICAL and family.name not in tried:
                cost = len(self.evaluator.data.folds) * family.cost({}, stats, 1.0)
                return Plan(number, family.name, {}, 1.0, stats.rows, cost)
        return super().propose(number, plans, budget)


def run_search(
    evaluator: TrialEvaluator,
    options: ForecastOptions,
    clock: Clock,
    tested: bool,
    windows_seconds: float,
    watch: Callable[[list[Outcome]], None],
) -> Search:
    """It leaves time for a refit, for a second one after a test, and for the windows still to be
    made. Those never take so much that there is no search."""
    folds, refits = evaluator.data.folds, 1 + tested
    growth = _REFIT * len(evaluator.data.y) / sum(len(fold.train) for fold in folds)
    most = _MOST_FOR_WINDOWS * (options.budget - clock.elapsed())
    fixed = _CLOSING_SHARE * options.budget + min(_REFIT * windows_seconds, most)

    def reserve(schedule: Schedule) -> float:
        pairs = zip(schedule.done, schedule.weights, strict=True)
        once = [growth * outcome.seconds for (outcome, _), weight in pairs if weight > 0] or [0.0]
        return fixed + refits * max(*once, sum(once) / allowed())

    with closing(Threads(evaluator)) as runner:
        schedule = _ClassicalFirst(evaluator, 1.0 if options.trials else machine_slowness())
        search = Search(schedule, runner, clock, None, watch)
        if options.trials is None:
            search.for_time(reserve, markup=1 + refits * growth)
        else:
            search.for_count(options.trials)
    return search
