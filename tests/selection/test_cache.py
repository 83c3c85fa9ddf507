"""The cache through which trials share work."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np

from fivefold.selection.dataset import Cache, ScopedCache


def test_threads_that_ask_together_compute_once_and_leave_no_lock():
    cache, computed, together = Cache(), [], Barrier(4)

    def ask(key):
        together.wait()
        return cache.get_or_compute(key, lambda: computed.append(key) or np.sort(np.ones(10_000)))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(ask, np.repeat(range(20), 4)))
    assert computed == list(range(20))
    assert not cache._key_locks


def test_clearing_one_targets_cache_clears_what_it_holds():
    scoped = ScopedCache(Cache(), "y")
    assert [scoped.get_or_compute("key", lambda n=n: np.array(n)) for n in (1, 2)] == [1, 1]
    scoped.clear()
    assert scoped.get_or_compute("key", lambda: np.array(3)) == 3
