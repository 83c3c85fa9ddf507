"""Kernels for events in order of key and time: sorting, binary search and running totals."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import strict_math_kernel


@strict_math_kernel
def order_and_starts_by_key(codes: Array, times: Array, count: int) -> tuple[Array, Array]:
    """Sorts rows by key with a counting sort; returns the order, and where each key starts in it.

    There are `count` keys. A row with no key (−1) or a missing time is left out.
    """
    starts = np.zeros(count + 1, np.int64)
    for i in range(len(codes)):
        if codes[i] >= 0 and times[i] == times[i]:
            starts[codes[i] + 1] += 1
    starts = np.cumsum(starts)
    order, ends = np.empty(starts[-1], np.uint32), starts[:-1].copy()
    for i in range(len(codes)):
        if codes[i] >= 0 and times[i] == times[i]:
            order[ends[codes[i]]] = i
            ends[codes[i]] += 1
    return order, starts


@strict_math_kernel
def sort_groups_by_time(order: Array, starts: Array, times: Array, sorted_times: Array) -> None:
    """Sorts each key's part of `order` by time, and writes the sorted times to `sorted_times`."""
    for key in range(len(starts) - 1):
        key_rows = order[starts[key] : starts[key + 1]]
        key_times = sorted_times[starts[key] : starts[key + 1]]
        in_order = True
        for i in range(len(key_rows)):
            key_times[i] = times[key_rows[i]]
            in_order &= i == 0 or key_times[i - 1] <= key_times[i]
        if not in_order:
            ranks = np.argsort(key_times, kind="mergesort")
            rows = key_rows.copy()
            for i in range(len(key_rows)):
                key_rows[i] = rows[ranks[i]]
                key_times[i] = times[key_rows[i]]


@strict_math_kernel
def first_index_at_or_after(times: Array, start: Array, stop: Array, at: Array) -> Array:
    """Returns, for each row, the first position in [start, stop) whose time is `at` or later."""
    positions = np.empty(len(at), np.int64)
    for i in range(len(at)):
        low, high = start[i], stop[i]
        while low < high:
            middle = (low + high) // 2
            if times[middle] < at[i]:
                low = middle + 1
            else:
                high = middle
        positions[i] = low
    return positions


@strict_math_kernel
def running_sum_with_decay(values: Array, carried: Array) -> Array:
    """Returns the sums s[0] = 0, s[i + 1] = values[i] + carried[i] × s[i]. NaN counts as 0."""
    sums, total = np.zeros(len(values) + 1), 0.0
    for i in range(len(values)):
        total = carried[i] * total if carried[i] else 0.0
        total += values[i] if values[i] == values[i] else 0.0
        sums[i + 1] = total
    return sums


@strict_math_kernel
def running_max(values: Array, carried: Array) -> Array:
    """Returns m, where m[i + 1] is the largest value up to i, or NaN until there is a value.

    The maximum restarts wherever `carried` is 0.
    """
    maxima, best = np.full(len(values) + 1, np.nan), np.nan
    for i in range(len(values)):
        if not carried[i] or values[i] > best or best != best:
            best = values[i]
        maxima[i + 1] = best
    return maxima


@strict_math_kernel
def is_first_occurrence(codes: Array, carried: Array, count: int) -> Array:
    """Returns 1 for each event that is its key's first with that code, and 0 for the others.

    There are `count` codes, and `carried` is 0 where a new key starts.
    """
    seen_by, new, key = np.zeros(count, np.int32), np.zeros(len(codes)), 0
    for i in range(len(codes)):
        key += not carried[i]
        if codes[i] >= 0 and seen_by[codes[i]] != key:
            seen_by[codes[i]], new[i] = key, 1.0
    return new
