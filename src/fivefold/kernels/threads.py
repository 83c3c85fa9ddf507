"""Parallel maps over a thread pool, and limits on the number of threads.

Only the outermost `parallel_map` uses threads. Inside one of its tasks, BLAS has one thread and
`parallel_map` is a plain loop, so pools never nest.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from fivefold.budget import check_deadline, context_variable_set

Item = TypeVar("Item")
Result = TypeVar("Result")


_thread_limit: ContextVar[int | None] = ContextVar("limit", default=None)


@cache
def _core_count() -> int:
    from joblib import cpu_count  # respects affinity masks and container quotas

    return int(cpu_count())


def allowed_threads() -> int:
    """Returns the number of threads that the caller may use."""
    return _thread_limit.get() or _core_count()


def limit_threads(threads: int | None) -> Any:
    """Returns a context in which at most `threads` threads are used. None keeps the limit."""
    return context_variable_set(_thread_limit, min(threads or allowed_threads(), allowed_threads()))


@cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (threadpoolctl sees SciPy's own BLAS only once it is loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """A context that limits BLAS to one thread for as long as any thread is inside it.

    BLAS's thread count is process-wide, so it is restored only when the last thread leaves.
    """

    def __init__(self) -> None:
        self._lock, self._threads_inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if self._threads_inside == 0:
                self._limiter = _blas_controller().limit(limits=1)
            self._threads_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._threads_inside -= 1
            if self._threads_inside == 0:
                self._limiter.restore_original_limits()


serial_blas = _SerialBlas()


_thread_local = threading.local()


def _thread_pool(size: int) -> ThreadPoolExecutor:
    """Returns the calling thread's pool. A forked process has no threads, so gets a new pool."""
    if getattr(_thread_local, "key", None) != (size, os.getpid()):
        _thread_local.key = (size, os.getpid())
        _thread_local.pool = ThreadPoolExecutor(size, "fivefold")
    return _thread_local.pool


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Returns `[function(item) for item in items]`, computed on the allowed threads.

    The budget's deadline is checked before each item.
    """
    items = list(items)

    def checked(item: Item) -> Result:
        check_deadline()
        return function(item)

    def single_threaded(item: Item) -> Result:
        with limit_threads(1):
            return checked(item)

    if len(items) <= 1 or (threads := allowed_threads()) == 1:
        return [checked(item) for item in items]
    with serial_blas:
        pool = _thread_pool(threads)
        futures = [pool.submit(copy_context().run, single_threaded, item) for item in items]
        try:
            return [future.result() for future in futures]
        finally:
            wait([future for future in futures if not future.cancel()])


def prefetching_map(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yields `function(item)` lazily and in order, while threads work on the next few items."""

    def single_threaded(item: Item) -> Result:
        with limit_threads(1):
            return function(item)

    threads, waiting = allowed_threads(), deque[Future[Result]]()
    with ThreadPoolExecutor(threads, "fivefold") as pool:
        for item in items:
            check_deadline()
            if threads == 1:
                yield function(item)
                continue
            waiting.append(pool.submit(copy_context().run, single_threaded, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def block_slices(count: int, size: int) -> list[slice]:
    """Splits `range(count)` into consecutive slices of at most `size` items."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
