"""Events that are sorted by key and time: sorting them, searching them, and running totals."""

import numpy as np

from fivefold.arrays import Array
from fivefold.kernels.jit import exact_kernel


@exact_kernel
def grouped(codes: Array, times: Array, count: int) -> tuple[Array, Array]:
    """A counting sort by key: the order, and where each of so many keys starts in it.

    A row with no key (−1) or no time is left out.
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


@exact_kernel
def sort_within(order: Array, starts: Array, times: Array, ordered: Array) -> None:
    """Puts each key's part of `order` in time order, and writes those times into `ordered`."""
    for key in range(len(starts) - 1):
        own, moments = order[starts[key] : starts[key + 1]], ordered[starts[key] : starts[key + 1]]
        in_order = True
        for i in range(len(own)):
            moments[i] = times[own[i]]
            in_order &= i == 0 or moments[i - 1] <= moments[i]
        if not in_order:
            ranks = np.argsort(moments, kind="mergesort")
            rows = own.copy()
            for i in range(len(own)):
                own[i] = rows[ranks[i]]
                moments[i] = times[own[i]]


@exact_kernel
def first_from(times: Array, start: Array, stop: Array, at: Array) -> Array:
    """For each row, the first position in [start, stop) whose time is `at` or later."""
    found = np.empty(len(at), np.int64)
    for i in range(len(at)):
        low, high = start[i], stop[i]
        while low < high:
            middle = (low + high) // 2
            if times[middle] < at[i]:
                low = middle + 1
            else:
                high = middle
        found[i] = low
    return found


@exact_kernel
def running_sum(values: Array, carried: Array) -> Array:
    """s[i + 1] = values[i] + carried[i] × s[i], where NaN counts as 0. So s[0] is 0."""
    sums, total = np.zeros(len(values) + 1), 0.0
    for i in range(len(values)):
        total = carried[i] * total if carried[i] else 0.0
        total += values[i] if values[i] == values[i] else 0.0
        sums[i + 1] = total
    return sums


@exact_kernel
def running_max(values: Array, carried: Array) -> Array:
    """As `running_sum`, with NaN until there is a value. It starts again where `carried` is 0."""
    most, best = np.full(len(values) + 1, np.nan), np.nan
    for i in range(len(values)):
        if not carried[i] or values[i] > best or best != best:
            best = values[i]
        most[i + 1] = best
    return most


@exact_kernel
def is_new(codes: Array, carried: Array, count: int) -> Array:
    """1 for a key's first event with each of so many codes."""
    seen_by, new, key = np.zeros(count, np.int32), np.zeros(len(codes)), 0
    for i in range(len(codes)):
        key += not carried[i]
        if codes[i] >= 0 and seen_by[codes[i]] != key:
            seen_by[codes[i]], new[i] = key, 1.0
    return new
