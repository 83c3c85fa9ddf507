"""Chooses a pretrained model's weight in the forecast. It is too slow to run on every window."""

from dataclasses import dataclass

import numpy as np

from fivefold.arrays import Array
from fivefold.budget import Budget, Stopwatch
from fivefold.forecasting.pipeline import WeightedPretrained
from fivefold.forecasting.training_windows import TrainingWindows
from fivefold.series.chronos import Chronos
from fivefold.series.prediction_bands import DEFAULT_COVERAGE, PredictionBands
from fivefold.series.scores import band_pinball_loss, mean_scaled_error, scaled_error_by_group
from fivefold.series.windows import WindowRows

_BUDGET_SHARE_FOR_BACKTEST = 0.15
_BUDGET_SHARE_FOR_TEST = 0.2
_WINDOWS_IN_FIRST_BATCH = 4
_MAX_WINDOWS_PER_BATCH = 32
_MAX_WINDOWS_IF_UNTIMED = 256  # when the budget is a count of trials
_CANDIDATE_WEIGHTS = np.linspace(0, 1, 21)
# The backtest's pasts are shorter than the final forecast's. That hurts the other families more,
# as they must learn each season from the past. So the fitted weight is raised to this power.
_WEIGHT_DISCOUNT_EXPONENT = 2
_PRIOR_PRETRAINED_WEIGHT = 0.5
_PRIOR_STRENGTH_IN_WINDOWS = 20


@dataclass(frozen=True, eq=False)
class PretrainedBacktest:
    """A pretrained model's forecasts of a random sample of the held-out windows."""

    model: Chronos
    row_indices: Array  # indices into the training windows' rows
    forecasts: Array  # [3, rows]
    seconds: float
    window_count: int

    @classmethod
    def run(
        cls, model: Chronos, training: TrainingWindows, held_out: Array, budget: Budget, seed: int
    ) -> "PretrainedBacktest":
        rows, forecasts, watch, done = [held_out[:0]], [np.empty((3, 0))], Stopwatch(), 0
        units = training.resampling_design.unit_ids[held_out]
        order = np.random.default_rng(seed).permutation(np.unique(units))
        order = order if budget.is_timed else order[:_MAX_WINDOWS_IF_UNTIMED]
        while done < len(order):
            spare = budget.share_in_seconds(_BUDGET_SHARE_FOR_BACKTEST) - watch.elapsed()
            count = (
                int(min(_MAX_WINDOWS_PER_BATCH, spare * done / watch.elapsed()))
                if done
                else _WINDOWS_IN_FIRST_BATCH
            )
            if count < 1 or budget.stop_request.is_requested:
                break
            rows.append(held_out[np.isin(units, order[done : done + count])])
            panel, windows = training.series_sample.panel, training.windows[rows[-1]]
            forecasts.append(model.forecast_with_band(training.framing, panel, windows))
            done = min(len(order), done + count)
        return cls(model, np.concatenate(rows), np.hstack(forecasts), watch.elapsed(), done)

    def max_test_series_count(self, budget: Budget, limit: int) -> int:
        """Returns how many series the pretrained model can be tested on within the budget."""
        if not (budget.is_timed and self.window_count):
            return min(limit, _MAX_WINDOWS_IF_UNTIMED)
        return int(
            np.clip(
                budget.share_in_seconds(_BUDGET_SHARE_FOR_TEST) * self.window_count / self.seconds,
                1,
                limit,
            )
        )

    def estimate_seconds(self, windows: int) -> float:
        return windows * self.seconds / max(1, self.window_count)

    def leaderboard_row(self, training: TrainingWindows, weight: float) -> dict[str, object]:
        windows = training.windows[self.row_indices]
        errors = self.forecasts[0] - windows.actual
        return {
            "family": "pretrained",
            "settings": {"windows": self.window_count},
            "score": mean_scaled_error(
                windows.series_indices, errors, windows.naive_error_scale, training.framing.power
            ),
            "seconds": round(self.seconds, 3),
            "weight": weight,
        }


def fit_pretrained_weights(
    model: Chronos,
    held_out: list[tuple[WindowRows, Array, Array]],
    bands: PredictionBands,
    power: int,
) -> WeightedPretrained:
    """Fits the pretrained model's weights in the forecast and in the band.

    Each item of `held_out` holds rows, the blend's standardised forecasts, and the pretrained
    model's forecasts. Each item covers different dates, so all items count equally.
    """
    best, counts = [], []
    for windows, standardised, pretrained in held_out:
        used = (
            ~np.isnan(windows.actual)
            & (windows.expected_error > 0)
            & (windows.naive_error_scale > 0)
        )
        windows, blended, pretrained = (
            windows[used],
            bands.forecast_with_band(windows, standardised, DEFAULT_COVERAGE)[:, used],
            pretrained[:, used],
        )
        which = windows.series_indices * (windows.origin.max(initial=0) + 1) + windows.origin
        mixes = blended + _CANDIDATE_WEIGHTS[:, None, None] * (pretrained - blended)
        if len(windows):
            errors = [
                scaled_error_by_group(
                    which, m[0] - windows.actual, windows.naive_error_scale, power
                ).mean()
                for m in mixes
            ]
            losses = [
                np.sum(band_pinball_loss(windows.actual, *m[1:]) / windows.naive_error_scale)
                for m in mixes
            ]
            best.append(_CANDIDATE_WEIGHTS[[np.argmin(errors), np.argmin(losses)]])
            counts.append(len(np.unique(which)))
    data_weight = sum(counts) / (sum(counts) + _PRIOR_STRENGTH_IN_WINDOWS)
    weights = (
        _PRIOR_PRETRAINED_WEIGHT
        + data_weight * (np.mean(best or [np.zeros(2)], axis=0) - _PRIOR_PRETRAINED_WEIGHT)
    ) ** _WEIGHT_DISCOUNT_EXPONENT
    return WeightedPretrained(model, *weights.tolist())
