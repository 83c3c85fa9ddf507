"""Estimation of the effects of holidays and other special days, by forward selection.

Each day has a key in each of several schemes, such as "25 December" among the dates of the year. A
key's effect is a multiple of the value that would otherwise be expected on its days.
"""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import jit_kernel

_MAX_SELECTED_DAY_KINDS = 48
_MIN_RELATIVE_EFFECT = 0.03
_DIVISION_GUARD = 1e-300


@jit_kernel
def _forward_select_effects(
    residual: Array,
    expected: Array,
    keys: Array,
    limits: Array,
    relative: bool,
    min_gain_share: float,
) -> Array:
    """Returns each key's effect in one series. `keys` is [days, schemes], with −1 for no key."""
    min_days, min_t_squared, used = limits[0], limits[1], int(np.sum(expected != 0))
    effects, largest = np.zeros(len(min_t_squared)), 0.0
    for _ in range(_MAX_SELECTED_DAY_KINDS):
        counts, ee, er, rr = np.zeros((4, len(min_t_squared)))
        for day in range(len(expected)):
            e, r = expected[day], residual[day]
            for key in keys[day]:
                if key >= 0 and e:
                    counts[key] += 1
                    ee[key] += e * e
                    er[key] += e * r
                    rr[key] += r * r
        total = np.sum(residual * residual)
        best = -1
        best_gain = min_gain_share * largest
        move = 0.0
        for key in range(len(min_t_squared)):
            if counts[key] < min_days[key] or effects[key]:
                continue
            slope = er[key] / ee[key]
            gain = slope * er[key]
            # Higher counts vary more, and a key whose days disagree has a more uncertain effect.
            noise = (total - rr[key]) / max(1, used - counts[key]) * max(1.0, 1 + slope * relative)
            noise = max(noise, (rr[key] - gain) / max(1, counts[key] - 1)) + _DIVISION_GUARD
            if (
                gain > max(best_gain, min_t_squared[key] * noise)
                and abs(slope) >= _MIN_RELATIVE_EFFECT * relative
            ):
                best = key
                best_gain = gain
                move = slope * (1 - (min_t_squared[key] * noise / gain) ** 2)
        if best < 0:
            break
        effects[best], largest = move, max(largest, best_gain)
        for day in range(len(expected)):
            for key in keys[day]:
                residual[day] -= (key == best) * move * expected[day]
    return effects


@jit_kernel
def day_effects(
    residuals: Array,
    expected: Array,
    days: Array,
    keys: Array,
    limits: Array,
    relative: Array,
    min_gain_share: float,
) -> Array:
    """Returns the special-day effect at each step, as a multiple of the expected value.

    The result is [windows, past and future steps]. `residuals` and `expected` cover the past, and
    are 0 at a step that should be ignored. `days` holds each step's row in `keys`, in ascending
    order. `limits` holds, for each key, the minimum number of days and the minimum t² for an
    effect. In a window that is not `relative`, the expected value is 1 throughout. A key is left
    out if it explains less than `min_gain_share` of what the strongest key explains.
    """
    effects, width = np.zeros(days.shape), residuals.shape[1]
    for w in range(len(days)):
        rows, r, e, count = np.empty(width, np.intp), np.zeros(width), np.zeros(width), 0
        for t in range(width):
            if not count or days[w, t] != rows[count - 1]:
                rows[count], count = days[w, t], count + 1
            r[count - 1] += residuals[w, t]
            e[count - 1] += expected[w, t]
        key_effects = _forward_select_effects(
            r[:count], e[:count], keys[rows[:count]], limits, relative[w], min_gain_share
        )
        for t in range(days.shape[1]):
            for key in keys[days[w, t]]:
                effects[w, t] += key_effects[key] if key >= 0 else 0.0
    return effects
