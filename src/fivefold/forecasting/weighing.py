"""Chooses a pretrained model's weight in the forecast. It is too slow to run on every window."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.forecasting.pipeline import Pretrained
from fivefold.forecasting.windows import TrainingWindows
from fivefold.series.bands import LEVEL, Bands
from fivefold.series.chronos import Chronos
from fivefold.series.scores import by_group, pinball, scaled_error
from fivefold.series.windows import Windows

_BACKTEST_SHARE = 0.15
_TEST_SHARE = 0.2
_FIRST = 4
_AT_ONCE = 32
_COUNTED = 256  # when the budget is a count of trials
_WEIGHTS = np.linspace(0, 1, 21)
# The backtest's pasts are shorter than the final forecast's. That hurts the other families more,
# as they must learn each season from the past. So the fitted weight is raised to this power.
_CAUTION = 2
_PRIOR = 0.5
_PRIOR_WINDOWS = 20


@dataclass(frozen=True, eq=False)
class PretrainedBacktest:
    """A pretrained model's forecasts of a random sample of the held-out windows."""

    model: Chronos
    rows: Array  # indices into the training windows' rows
    forecasts: Array  # [3, rows]
    seconds: float
    count: int

    @classmethod
    def of(
        cls,
        model: Chronos,
        training: TrainingWindows | None,
        held: Array,
        budget: Budget,
        seed: int,
    ) -> "PretrainedBacktest":
        rows, forecasts, watch, done = [held[:0]], [np.empty((3, 0))], Stopwatch(), 0
        units = training.design.units[held] if training else held
        order = np.random.default_rng(seed).permutation(np.unique(units))
        order = order if budget.timed else order[:_COUNTED]
        while training and done < len(order):
            spare = budget.share(_BACKTEST_SHARE) - watch.elapsed()
            count = int(min(_AT_ONCE, spare * done / watch.elapsed())) if done else _FIRST
            if count < 1 or budget.stop.asked:
                break
            rows.append(held[np.isin(units, order[done : done + count])])
            panel, windows = training.sample.panel, training.windows[rows[-1]]
            forecasts.append(model.forecasts(training.framing, panel, windows))
            done = min(len(order), done + count)
        return cls(model, np.concatenate(rows), np.hstack(forecasts), watch.elapsed(), done)

    def affordable(self, budget: Budget, most: int) -> int:
        """Returns how many series the pretrained model can be tested on within the budget."""
        if not (budget.timed and self.count):
            return min(most, _COUNTED)
        return int(np.clip(budget.share(_TEST_SHARE) * self.count / self.seconds, 1, most))

    def seconds_for(self, windows: int) -> float:
        return windows * self.seconds / max(1, self.count)

    def leaderboard_row(self, training: TrainingWindows, weight: float) -> dict[str, object]:
        windows = training.windows[self.rows]
        errors = self.forecasts[0] - windows.actual
        return {
            "family": "pretrained",
            "settings": {"windows": self.count},
            "score": scaled_error(windows.series, errors, windows.scale, training.framing.power),
            "seconds": round(self.seconds, 3),
            "weight": weight,
        }


def weighed(
    model: Chronos, unseen: list[tuple[Windows, Array, Array]], bands: Bands, power: int
) -> Pretrained:
    """Fits the pretrained model's weights in the forecast and in the band.

    Each item of `held_out` holds rows, the blend's standardised forecasts, and the pretrained
    model's forecasts. Each item covers different dates, so all items count equally.
    """
    best, counts = [], []
    for windows, scaled, its in unseen:
        used = ~np.isnan(windows.actual) & (windows.spread > 0) & (windows.scale > 0)
        windows, ours, its = (
            windows[used],
            bands.around(windows, scaled, LEVEL)[:, used],
            its[:, used],
        )
        which = windows.series * (windows.origin.max(initial=0) + 1) + windows.origin
        mixes = ours + _WEIGHTS[:, None, None] * (its - ours)
        if len(windows):
            errors = [
                by_group(which, m[0] - windows.actual, windows.scale, power).mean() for m in mixes
            ]
            losses = [np.sum(pinball(windows.actual, *m[1:]) / windows.scale) for m in mixes]
            best.append(_WEIGHTS[[np.argmin(errors), np.argmin(losses)]])
            counts.append(len(np.unique(which)))
    trust = sum(counts) / (sum(counts) + _PRIOR_WINDOWS)
    weights = (_PRIOR + trust * (np.mean(best or [np.zeros(2)], axis=0) - _PRIOR)) ** _CAUTION
    return Pretrained(model, *weights.tolist())
