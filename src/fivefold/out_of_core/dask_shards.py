"""Runs one shard on each worker of a Dask cluster. Each worker reads its own files from a folder of
Parquet files."""

import os
import socket
import uuid
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import polars as pl

from fivefold.arrays import Array
from fivefold.budget import Budget, check_deadline
from fivefold.kernels.threads import limit_threads, serial_blas
from fivefold.out_of_core.chunks import with_row_positions
from fivefold.out_of_core.parsing import ChunkParser
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import usable_disk_bytes
from fivefold.tables import Table, columnar
from fivefold.tuning.dask_client import WORKER_POLL_SECONDS, min_worker_memory

_USABLE_MEMORY_SHARE = 0.7  # Dask pauses a worker at 0.8
_SOCKET_TIMEOUT_MINUTES = 2
_QUIET_DASK_CONFIG = {"distributed.admin.large-graph-warning-threshold": "2GB"}


class ClusterFailed(Exception):
    """Raised when the Dask cluster fails. The message completes the sentence "Training on the Dask
    cluster ended early, as ..."."""


class _ShardHost:
    """A shard and the one thread that runs it. LightGBM's connections belong to one thread."""

    def __init__(self) -> None:
        self.shard, self.single_thread_executor = Shard(), ThreadPoolExecutor(1, "fivefold-shard")
        self.last_call_future: Future[Any] | None = None


_shard_hosts: dict[str, _ShardHost] = {}  # filled only in a worker's process


def _create_shard_and_inspect_worker(key: str, folder: str) -> tuple[bool, str, float, int]:
    """Creates a shard on this worker. Returns whether the folder exists, the Polars version (on
    which hashes depend), the usable disk space and the memory in use."""
    import psutil

    _shard_hosts[key] = _ShardHost()
    return (
        os.path.isdir(folder),
        pl.__version__,
        usable_disk_bytes(),
        psutil.Process().memory_info().rss,
    )


def _call_on_shard(
    key: str, threads: int, seconds: float, method: Any, arguments: tuple[Any, ...]
) -> Any:
    def run() -> Any:
        with limit_threads(threads), serial_blas, Budget(deadline=seconds).enforced():
            return method(host.shard, *arguments)

    host = _shard_hosts[key]
    host.last_call_future = host.single_thread_executor.submit(run)
    return host.last_call_future.result()


def _spool_files_into_shard(
    shard: Shard, parser: ChunkParser, folder: str, files: dict[Path, int], test_rows: Any
) -> Any:
    each = (
        with_row_positions(columnar.read_folder_file(folder, file), start)
        for file, start in files.items()
    )
    return shard.parse_and_spool(parser, chain.from_iterable(each), test_rows)


def _find_free_port(shard: Shard) -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _close_shard(key: str, endpoints: list[tuple[str, int]]) -> None:
    """Closes this worker's shard. LightGBM waits for ever on a dead peer's socket, so a shard that
    is still running has its connections cut."""
    import psutil

    if (host := _shard_hosts.pop(key, None)) is None:
        return
    if host.last_call_future and not host.last_call_future.done():
        for link in psutil.Process().net_connections("tcp"):
            if link.fd >= 0 and {link.laddr[1:], link.raddr[1:]} & {end[1:] for end in endpoints}:
                with suppress(OSError), socket.socket(fileno=os.dup(link.fd)) as same:
                    with open(os.devnull) as nothing:
                        os.dup2(nothing.fileno(), link.fd)
                    same.shutdown(socket.SHUT_RDWR)
    host.single_thread_executor.submit(host.shard.close)
    host.single_thread_executor.shutdown(wait=False)


class DaskShards:
    """Shards on a Dask cluster. Files are assigned to the workers in turn, and any worker's failure
    raises `ClusterFailed`."""

    def __init__(self, client: Any, folder: str, budget: Budget) -> None:
        self._client, self._budget, self._session_id = client, budget, uuid.uuid4().hex
        self._folder = os.path.abspath(os.path.expanduser(folder))
        self._lightgbm_endpoints = list[Any]()
        self._file_start_rows = columnar.first_row_position_by_file(folder)
        self._threads_by_worker: dict[str, int] = dict(
            sorted(client.nthreads().items())[: len(self._file_start_rows)]
        )
        self._all_workers = list(self._threads_by_worker)
        self._active_workers = list(self._threads_by_worker)
        self.total_threads = sum(self._threads_by_worker.values())
        self.memory_limit_bytes = 0.0
        self.disk_limit_bytes = 0.0

    def create_shards_on_workers(self) -> None:
        if not self._all_workers:
            raise ClusterFailed("it has no workers")
        reports = self._run_tasks(
            [
                partial(_create_shard_and_inspect_worker, self._shard_key(address), self._folder)
                for address in self._all_workers
            ]
        )
        there, versions, disks, used = zip(*reports, strict=True)
        if not all(there):
            raise ClusterFailed(f"a worker cannot read {self._folder}")
        if other := set(versions) - {pl.__version__}:
            raise ClusterFailed(f"a worker has Polars {other.pop()}, and not {pl.__version__}")
        self.memory_limit_bytes = len(used) * max(
            _USABLE_MEMORY_SHARE * min_worker_memory(self._client) - max(used), 0
        )
        self.disk_limit_bytes = min(disks)  # the workers may all share one disk

    def _shard_key(self, address: str) -> str:
        return f"{self._session_id} {address}"

    def _run_tasks(self, tasks: list[Callable[[], Any]]) -> list[Any]:
        """Runs one task on each worker and returns the results. Dask waits for ever for a lost
        worker, so this keeps checking that the workers are still there."""
        import dask

        client, futures = self._client, []
        try:
            with dask.config.set(_QUIET_DASK_CONFIG):
                for task, address in zip(tasks, self._active_workers, strict=True):
                    futures.append(client.submit(task, workers=[address], pure=False))
            while waiting := [future for future in futures if not future.done()]:
                if any(future.status == "error" for future in futures):
                    raise next(future for future in futures if future.status == "error").exception()
                try:
                    waiting[0].exception(WORKER_POLL_SECONDS)
                except TimeoutError:
                    self._raise_if_worker_lost()
                    check_deadline()
            return [future.result() for future in futures]
        except ClusterFailed:
            raise
        except Exception as error:
            check_deadline()
            self._raise_if_worker_lost()
            raise ClusterFailed(f"a worker failed with {error!r}") from None
        finally:
            for future in futures:
                future.release()

    def _raise_if_worker_lost(self) -> None:
        try:
            lost = set(self._active_workers) - set(self._client.nthreads())
        except Exception:
            raise ClusterFailed("its scheduler was lost") from None
        if lost:
            raise ClusterFailed(f"the worker at {min(lost)} was lost")

    def _call_with_per_worker_arguments(
        self, method: Any, arguments: list[tuple[Any, ...]]
    ) -> list[Any]:
        # All the workers must run the same rounds, so none may stop at a deadline of its own.
        seconds = float("inf") if method is Shard.boost else self._budget.seconds_left()
        return self._run_tasks(
            [
                partial(
                    _call_on_shard,
                    self._shard_key(address),
                    self._threads_by_worker[address],
                    seconds,
                    method,
                    given,
                )
                for address, given in zip(self._active_workers, arguments, strict=True)
            ]
        )

    def parse_and_spool(
        self, parser: ChunkParser, test_rows: Table | None
    ) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        files, count = list(self._file_start_rows.items()), len(self._active_workers)
        own = [(dict(files[k::count]), None if k else test_rows) for k in range(count)]
        found = self._call_with_per_worker_arguments(
            _spool_files_into_shard, [(parser, self._folder, *one) for one in own]
        )
        self._active_workers = [
            own for own, (rows, _) in zip(self._active_workers, found, strict=True) if rows
        ]
        return found

    def call_on_each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._call_with_per_worker_arguments(method, [arguments] * len(self._active_workers))

    def start_boosting(self, start: Array | None) -> None:
        self._call_with_per_worker_arguments(
            Shard.start_boosting,
            [(start, settings) for settings in self._lightgbm_network_settings()],
        )

    def _lightgbm_network_settings(self) -> list[dict[str, Any]]:
        if len(self._active_workers) == 1:
            return [{}]
        hosts = (
            socket.gethostbyname(str(urlsplit(address).hostname))
            for address in self._active_workers
        )
        self._lightgbm_endpoints = list(zip(hosts, self.call_on_each(_find_free_port), strict=True))
        common = {
            "tree_learner": "data",
            "machines": ",".join(f"{host}:{port}" for host, port in self._lightgbm_endpoints),
            "num_machines": len(self._lightgbm_endpoints),
            "time_out": _SOCKET_TIMEOUT_MINUTES,
        }
        return [common | {"local_listen_port": port} for _, port in self._lightgbm_endpoints]

    def close(self) -> None:
        for address in self._all_workers:
            with suppress(Exception):  # nothing is left to tidy on a worker that has gone
                if address in self._client.nthreads():
                    self._client.run(
                        _close_shard,
                        self._shard_key(address),
                        self._lightgbm_endpoints,
                        workers=[address],
                    )
