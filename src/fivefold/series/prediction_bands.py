"""Prediction bands around a forecast, estimated from the errors of the backtest and the test.

Each error is divided by its row's width: the error that the classical methods expect, times a
factor from a gamma regression on a few uncertainty features. The quantiles of these ratios are
estimated for each step ahead.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from fivefold.arrays import Array
from fivefold.series.windows import RowArrays, WindowRows

_TAIL_QUANTILE_LEVELS = np.geomspace(0.0005, 0.02, 8)
_QUANTILE_LEVELS = np.concatenate(
    [_TAIL_QUANTILE_LEVELS, np.linspace(0.025, 0.975, 39), 1 - _TAIL_QUANTILE_LEVELS[::-1]]
)
DEFAULT_COVERAGE = 0.8
_MIN_ERRORS_PER_STEP = 300  # a step with fewer also uses the nearest steps' errors
# An error's weight is this power of the share of its series that was past: short pasts err more.
_RECENCY_WEIGHT_EXPONENT = 4
# The prior is Student's t, scaled to match the normal distribution's default band.
_PRIOR_DEGREES_OF_FREEDOM = 5
_PRIOR_WEIGHT_IN_WINDOWS = 5
_PRIOR_ERROR_QUANTILES = (
    stdtrit(_PRIOR_DEGREES_OF_FREEDOM, _QUANTILE_LEVELS)
    * ndtri((1 + DEFAULT_COVERAGE) / 2)
    / stdtrit(_PRIOR_DEGREES_OF_FREEDOM, (1 + DEFAULT_COVERAGE) / 2)
)
# However many series there are, they share the backtest's few dates. So the observed size, tails
# and skew of the errors each get at most this weight against the prior.
_OBSERVED_ERROR_SCALE_WEIGHT = 0.7
_OBSERVED_TAILS_WEIGHT = 0.7
_OBSERVED_SKEW_WEIGHT = 0.5
# Past the tested steps, a band widens as this power of (step ahead / last tested step).
_UNTESTED_WIDENING_EXPONENT = 0.12
_RIDGE_STRENGTH = 0.03
_WINDOW_COUNT_AT_DOUBLE_RIDGE = 200
_FISHER_SCORING_ROUNDS = 12
_MAX_ERROR_TO_EXPECTED_RATIO = 5.0
_MAX_LOG_WIDTH_FACTOR = 1.2


@dataclass(frozen=True, eq=False)
class Forecasts(RowArrays):
    """Forecasts with their bands. Each array has one entry per series and step that is forecast."""

    series: Array
    position: Array  # the step's index within its series
    prediction: Array
    low: Array
    high: Array


def normal_half_width(level: float) -> float:
    """Returns the half-width, in standard deviations, of a normal interval with this coverage."""
    return float(ndtri((1 + level) / 2))


def _width_features(windows: WindowRows, standardised: Array) -> Array:
    return np.column_stack(
        [windows.uncertainty_features, np.log1p(windows.step_ahead), np.log1p(np.abs(standardised))]
    )


def _gamma_regression(X: Array, y: Array, weights: Array, strength: float) -> Array:
    """Returns the slopes of log E[y], by Fisher scoring with a ridge penalty. `X` is centred."""
    X, weights = np.column_stack([np.ones(len(X)), X]), weights / weights.sum()
    penalty = np.diag([0.0] + [strength] * (X.shape[1] - 1))
    step = np.linalg.inv(X.T @ (weights[:, None] * X) + penalty)
    slopes = np.append(np.log(weights @ y + 1e-12), np.zeros(X.shape[1] - 1))
    for _ in range(_FISHER_SCORING_ROUNDS):
        ratios = (y / np.exp(X @ slopes)).clip(max=_MAX_ERROR_TO_EXPECTED_RATIO)
        slopes += step @ (X.T @ (weights * (ratios - 1)) - penalty @ slopes)
    return slopes[1:]


def _shrink_towards_prior(observed: Array, data_weight: float, tested_share: float) -> Array:
    """Returns error quantiles that lie between the `observed` ones and the prior's.

    A `tested_share` below 1 means that the tests covered only that share of the way to this step
    ahead. Small observed errors then count for less, and the band is wider.
    """
    low, high = np.interp(
        [(1 - DEFAULT_COVERAGE) / 2, (1 + DEFAULT_COVERAGE) / 2], _QUANTILE_LEVELS, observed
    )
    size = max((high - low) / 2 / normal_half_width(DEFAULT_COVERAGE), 1e-3)
    skew = (observed + observed[::-1]) / 2 / size
    shape = _PRIOR_ERROR_QUANTILES + data_weight * (
        _OBSERVED_TAILS_WEIGHT * (observed / size - skew - _PRIOR_ERROR_QUANTILES)
        + _OBSERVED_SKEW_WEIGHT * skew
    )
    return (
        shape
        * size ** (_OBSERVED_ERROR_SCALE_WEIGHT * data_weight * (tested_share if size < 1 else 1))
        / tested_share**_UNTESTED_WIDENING_EXPONENT
    )


@dataclass(frozen=True, eq=False)
class PredictionBands:
    """The quantiles of the errors at each step ahead, and a regression for each row's width."""

    shares: Array  # the quantile levels
    quantiles: Array  # [steps ahead, levels], in units of a row's width
    regression: Array | None = None  # [4, features]: slopes, means, minima and maxima

    @classmethod
    def fit(
        cls, held_out: list[tuple[WindowRows, Array, Array]], horizon: int, effective_windows: float
    ) -> "PredictionBands":
        """Fits the bands to held-out errors.

        Each item of `held_out` holds rows, their standardised forecasts, and the share of each
        row's series that was past. Together they count as `effective_windows` independent
        forecasts.
        """
        bands, parts = cls(_QUANTILE_LEVELS, np.tile(_PRIOR_ERROR_QUANTILES, (horizon, 1))), []
        for windows, standardised, past in held_out:
            columns = (
                windows.step_ahead,
                windows.standardised_residuals(windows.actual) - standardised,
                past**_RECENCY_WEIGHT_EXPONENT,
            )
            used = ~np.isnan(windows.actual) & (windows.expected_error > 0) & (past > 0)
            parts.append(np.column_stack([*columns, _width_features(windows, standardised)])[used])
        if not sum(map(len, parts)):
            return bands
        rows = np.vstack(parts)
        rows = rows[np.argsort(rows[:, 0], kind="stable")]
        (steps, errors, weights), features = rows.T[:3], rows[:, 3:]
        centre = np.average(features, axis=0, weights=weights)
        strength = _RIDGE_STRENGTH * (1 + _WINDOW_COUNT_AT_DOUBLE_RIDGE / max(effective_windows, 1))
        slopes = _gamma_regression(features - centre, np.abs(errors), weights, strength)
        bands = replace(
            bands, regression=np.stack([slopes, centre, features.min(0), features.max(0)])
        )
        errors = errors / bands._width_factors(features)

        edges, radii = np.searchsorted(steps, np.arange(horizon + 1)), np.arange(horizon)
        data_weight = effective_windows / (effective_windows + _PRIOR_WEIGHT_IN_WINDOWS)
        for step in range(horizon):
            starts = edges[(step - radii).clip(0)]
            ends = edges[(step + radii + 1).clip(max=horizon)]
            radius = np.argmax(ends - starts >= min(_MIN_ERRORS_PER_STEP, len(errors)))
            near = slice(starts[radius], ends[radius])
            observed = np.quantile(
                errors[near], _QUANTILE_LEVELS, method="inverted_cdf", weights=weights[near]
            )
            bands.quantiles[step] = _shrink_towards_prior(
                observed, data_weight, min(1, (steps[-1] + 1) / (step + 1))
            )
        return bands

    def _width_factors(self, features: Array) -> Array:
        """Returns each row's width as a multiple of its expected error."""
        if self.regression is None:
            return np.ones(len(features))
        slopes, centre, least, most = self.regression
        return np.exp(
            ((features.clip(least, most) - centre) @ slopes).clip(
                -_MAX_LOG_WIDTH_FACTOR, _MAX_LOG_WIDTH_FACTOR
            )
        )

    def forecast_with_band(self, windows: WindowRows, standardised: Array, level: float) -> Array:
        """Returns [3, rows], in the series' units: each forecast and the two ends of its band."""
        low, high = (
            np.array([np.interp(share, self.shares, row) for row in self.quantiles])
            for share in ((1 - level) / 2, (1 + level) / 2)
        )
        moves = np.stack([0 * low, low.clip(max=0), high.clip(min=0)])[:, windows.step_ahead]
        return windows.to_series_units(
            standardised + moves * self._width_factors(_width_features(windows, standardised))
        )

    def mix_with_pretrained(
        self,
        windows: WindowRows,
        standardised: Array,
        level: float,
        mix: Callable[..., Array],
        pretrained: Array,
    ) -> Array:
        """Returns `forecast_with_band`, mixed with a pretrained model's forecast and default band.

        At another `level`, the mixed band is stretched by the same ratio as the unmixed band. Rows
        whose past is constant, or for which the pretrained model has no forecast, are not mixed.
        """
        default, at_level = (
            self.forecast_with_band(windows, standardised, one) for one in (DEFAULT_COVERAGE, level)
        )
        ends = mix(
            default,
            np.where((windows.expected_error > 0) & np.isfinite(pretrained), pretrained, default),
        )
        # A lower end just above 0 would exclude every day without a sale.
        ends[1] = np.where(default[1] <= windows.floor, windows.floor, ends[1])
        ratio = np.ones(len(standardised))
        np.divide(
            at_level[2] - at_level[1],
            default[2] - default[1],
            out=ratio,
            where=default[2] > default[1],
        )
        down, up = (ends[1] - ends[0]).clip(max=0), (ends[2] - ends[0]).clip(0)
        return windows.clip_to_limits(ends[0] + ratio * np.stack([0 * up, down, up]))
