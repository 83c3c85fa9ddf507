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
from fivefold.kernels.threads import limit, serial_blas
from fivefold.out_of_core.parsing import Parser
from fivefold.out_of_core.pieces import numbered
from fivefold.out_of_core.shard import Shard
from fivefold.out_of_core.shards import free_disk
from fivefold.tables import Table, columnar
from fivefold.tuning.connection import ROLL_CALL, worker_memory

_USABLE = 0.7  # Dask pauses a worker at 0.8
_SOCKET_MINUTES = 2
_QUIET = {"distributed.admin.large-graph-warning-threshold": "2GB"}


class ClusterFailed(Exception):
    """Raised when the Dask cluster fails. The message completes the sentence "Training on the Dask
    cluster ended early, as ..."."""


class _Host:
    """A shard and the one thread that runs it. LightGBM's connections belong to one thread."""

    def __init__(self) -> None:
        self.shard, self.thread = Shard(), ThreadPoolExecutor(1, "fivefold-shard")
        self.last: Future[Any] | None = None


_hosts: dict[str, _Host] = {}  # filled only in a worker's process


def _open(key: str, folder: str) -> tuple[bool, str, float, int]:
    """Creates a shard on this worker. Returns whether the folder exists, the Polars version (on
    which hashes depend), the usable disk space and the memory in use."""
    import psutil

    _hosts[key] = _Host()
    return os.path.isdir(folder), pl.__version__, free_disk(), psutil.Process().memory_info().rss


def _call(key: str, threads: int, seconds: float, method: Any, arguments: tuple[Any, ...]) -> Any:
    def run() -> Any:
        with limit(threads), serial_blas, Budget(end=seconds).enforced():
            return method(host.shard, *arguments)

    host = _hosts[key]
    host.last = host.thread.submit(run)
    return host.last.result()


def _read(shard: Shard, parser: Parser, folder: str, files: dict[Path, int], more: Any) -> Any:
    each = (numbered(columnar.folder_file(folder, file), start) for file, start in files.items())
    return shard.read(parser, chain.from_iterable(each), more)


def _free_port(shard: Shard) -> int:
    with socket.socket() as probe:
        probe.bind(("", 0))
        return int(probe.getsockname()[1])


def _release(key: str, ends: list[tuple[str, int]]) -> None:
    """Closes this worker's shard. LightGBM waits for ever on a dead peer's socket, so a shard that
    is still running has its connections cut."""
    import psutil

    if (host := _hosts.pop(key, None)) is None:
        return
    if host.last and not host.last.done():
        for link in psutil.Process().net_connections("tcp"):
            if link.fd >= 0 and {link.laddr[1:], link.raddr[1:]} & {end[1:] for end in ends}:
                with suppress(OSError), socket.socket(fileno=os.dup(link.fd)) as same:
                    with open(os.devnull) as nothing:
                        os.dup2(nothing.fileno(), link.fd)
                    same.shutdown(socket.SHUT_RDWR)
    host.thread.submit(host.shard.close)
    host.thread.shutdown(wait=False)


class Workers:
    """Shards on a Dask cluster. Files are assigned to the workers in turn, and any worker's failure
    raises `ClusterFailed`."""

    def __init__(self, client: Any, folder: str, budget: Budget) -> None:
        self._client, self._budget, self._name = client, budget, uuid.uuid4().hex
        self._folder, self._ends = os.path.abspath(os.path.expanduser(folder)), list[Any]()
        self._starts = columnar.folder_starts(folder)
        self._threads: dict[str, int] = dict(sorted(client.nthreads().items())[: len(self._starts)])
        self._all, self._used = list(self._threads), list(self._threads)
        self.threads, self.memory, self.disk = sum(self._threads.values()), 0.0, 0.0

    def open(self) -> None:
        if not self._all:
            raise ClusterFailed("it has no workers")
        found = self._results([partial(_open, self._key(own), self._folder) for own in self._all])
        there, versions, disks, used = zip(*found, strict=True)
        if not all(there):
            raise ClusterFailed(f"a worker cannot read {self._folder}")
        if other := set(versions) - {pl.__version__}:
            raise ClusterFailed(f"a worker has Polars {other.pop()}, and not {pl.__version__}")
        self.memory = len(used) * max(_USABLE * worker_memory(self._client) - max(used), 0)
        self.disk = min(disks)  # the workers may all share one disk

    def _key(self, address: str) -> str:
        return f"{self._name} {address}"

    def _results(self, tasks: list[Callable[[], Any]]) -> list[Any]:
        """Runs one task on each worker and returns the results. Dask waits for ever for a lost
        worker, so this keeps checking that the workers are still there."""
        import dask

        client, futures = self._client, []
        try:
            with dask.config.set(_QUIET):
                for task, own in zip(tasks, self._used, strict=True):
                    futures.append(client.submit(task, workers=[own], pure=False))
            while waiting := [future for future in futures if not future.done()]:
                if any(future.status == "error" for future in futures):
                    raise next(future for future in futures if future.status == "error").exception()
                try:
                    waiting[0].exception(ROLL_CALL)
                except TimeoutError:
                    self._check_workers()
                    check_deadline()
            return [future.result() for future in futures]
        except ClusterFailed:
            raise
        except Exception as error:
            check_deadline()
            self._check_workers()
            raise ClusterFailed(f"a worker failed with {error!r}") from None
        finally:
            for future in futures:
                future.release()

    def _check_workers(self) -> None:
        try:
            lost = set(self._used) - set(self._client.nthreads())
        except Exception:
            raise ClusterFailed("its scheduler was lost") from None
        if lost:
            raise ClusterFailed(f"the worker at {min(lost)} was lost")

    def _each(self, method: Any, arguments: list[tuple[Any, ...]]) -> list[Any]:
        # All the workers must run the same rounds, so none may stop at a deadline of its own.
        seconds = float("inf") if method is Shard.boost else self._budget.left()
        return self._results(
            [
                partial(_call, self._key(address), self._threads[address], seconds, method, own)
                for address, own in zip(self._used, arguments, strict=True)
            ]
        )

    def read(self, parser: Parser, more: Table | None) -> list[tuple[int, dict[str, pl.DataFrame]]]:
        files, count = list(self._starts.items()), len(self._used)
        own = [(dict(files[k::count]), None if k else more) for k in range(count)]
        found = self._each(_read, [(parser, self._folder, *one) for one in own])
        self._used = [own for own, (rows, _) in zip(self._used, found, strict=True) if rows]
        return found

    def each(self, method: Callable[..., Any], *arguments: Any) -> list[Any]:
        return self._each(method, [arguments] * len(self._used))

    def start_boosting(self, start: Array | None) -> None:
        self._each(Shard.start, [(start, own) for own in self._network()])

    def _network(self) -> list[dict[str, Any]]:
        if len(self._used) == 1:
            return [{}]
        hosts = (socket.gethostbyname(str(urlsplit(own).hostname)) for own in self._used)
        self._ends = list(zip(hosts, self.each(_free_port), strict=True))
        common = {
            "tree_learner": "data",
            "machines": ",".join(f"{host}:{port}" for host, port in self._ends),
            "num_machines": len(self._ends),
            "time_out": _SOCKET_MINUTES,
        }
        return [common | {"local_listen_port": port} for _, port in self._ends]

    def close(self) -> None:
        for address in self._all:
            with suppress(Exception):  # nothing is left to tidy on a worker that has gone
                if address in self._client.nthreads():
                    self._client.run(_release, self._key(address), self._ends, workers=[address])
