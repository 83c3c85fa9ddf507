"""A `map` that runs on a Dask cluster, and falls back to this process while no worker is left."""

import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any

from fivefold.errors import InputError, import_optional
from fivefold.kernels.threads import limit_threads
from fivefold.tuning.dask_client import (
    WORKER_POLL_SECONDS,
    await_a_worker,
    check_versions,
    optional_client_context,
)

_ITEMS_IN_FLIGHT_PER_THREAD = 2  # so that no thread of the cluster waits for its next item


def remote_map(
    scheduler: Any, function: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Any]:
    """Yields `function(item)` for each item, in order. The function is sent to the workers once, as
    a plugin, and the items are sent one by one."""
    distributed, name = import_optional("distributed", "dask"), f"fivefold-{uuid.uuid4().hex}"

    class Carrier(distributed.WorkerPlugin):  # type: ignore[name-defined]
        def __init__(self, function: Callable[[Any], Any]) -> None:
            self.function = function

    def result(future: Any, item: Any) -> Any:
        try:
            while not future.done() and client.nthreads():
                with suppress(TimeoutError):
                    future.exception(timeout=WORKER_POLL_SECONDS)
            if future.done():
                return future.result()
        except InputError:
            raise
        except Exception as error:  # the cluster is gone, or the item kills its workers
            raise InputError(f"The Dask cluster could not predict a batch: {error!r}") from None
        warnings.warn("Every Dask worker left, so rows were predicted locally.", stacklevel=1)
        future.cancel()
        return function(item)

    def tidy() -> None:
        with suppress(Exception):  # nothing is left to tidy on a cluster that has gone
            client.cancel([future for future, _ in sent])
            client.unregister_worker_plugin(name)

    sent = deque[tuple[Any, Any]]()
    with ExitStack() as stack:
        client = stack.enter_context(optional_client_context(scheduler))
        stack.callback(tidy)
        await_a_worker(client)
        check_versions(client)
        client.register_plugin(Carrier(function), name=name)
        max_in_flight = _ITEMS_IN_FLIGHT_PER_THREAD * sum(client.nthreads().values())
        for item in items:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                sent.append((client.submit(_run_on_worker, name, item, pure=False), item))
            if len(sent) >= max_in_flight:
                yield result(*sent.popleft())
        while sent:
            yield result(*sent.popleft())


def _run_on_worker(name: str, item: Any) -> Any:
    from distributed import get_worker

    carrier: Any = get_worker().plugins[name]
    with limit_threads(1):
        return carrier.function(item)
