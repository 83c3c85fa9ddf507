"""Connects to a Dask cluster, and checks that its workers can run fivefold."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fivefold._version import __version__
from fivefold.errors import InputError, import_optional

CONNECT_TIMEOUT_SECONDS = 5
WORKER_POLL_SECONDS = 0.25


def connect(scheduler: Any) -> Any:
    """Return the user's Dask client, or open one for an address, which the caller must close."""
    distributed = import_optional("distributed", "dask")
    if isinstance(scheduler, distributed.Client):
        return scheduler
    if not isinstance(scheduler, str):
        raise InputError(f"scheduler must be an address or a Dask Client, not {scheduler!r}.")
    try:
        return distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None


def await_a_worker(client: Any, seconds: float = math.inf) -> None:
    if client.nthreads():
        return
    warnings.warn("The Dask scheduler has no workers yet. Waiting for one.", stacklevel=1)
    try:
        client.wait_for_workers(
            1, timeout=max(min(seconds, CONNECT_TIMEOUT_SECONDS), WORKER_POLL_SECONDS)
        )
    except TimeoutError:
        raise InputError(
            "The Dask scheduler has no workers: start one with `dask worker`."
        ) from None


def check_versions(client: Any) -> None:
    def version() -> str:  # a local function is sent by value, so any worker can run it
        try:
            return str(__import__("fivefold").__version__)
        except ImportError:
            return "none"

    for address, found in client.run(version).items():
        if found != __version__:
            raise InputError(
                f"The Dask worker at {address} has fivefold version {found}, and this is "
                f"{__version__}. Install the same version on every worker."
            )


@contextmanager
def optional_client_context(scheduler: Any) -> Iterator[Any]:
    """Yield a Dask client, or None if there is no scheduler. A client opened here is closed on
    exit."""
    client = None if scheduler is None else connect(scheduler)
    try:
        yield client
    finally:
        if client is not None and client is not scheduler:
            client.close()


def min_worker_memory(client: Any) -> float:
    """Return the smallest memory limit of any worker, in bytes; infinity if there is none."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values() if client else ()
    return min((worker["memory_limit"] or math.inf for worker in workers), default=math.inf)
