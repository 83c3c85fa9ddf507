"""Where trials run: on threads here, or on the workers of a Dask cluster."""

import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from typing import Any, Protocol

from fivefold._version import __version__
from fivefold.errors import InputError, require
from fivefold.kernels.threads import Deadline, allowed, limit
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.warmup import warm_up

_CONNECT_SECONDS = 5
_LARGE = 100_000  # cells of a fold, from which a trial spends its time outside the interpreter
_MOST_LANES, _MOST_SMALL_LANES = 8, 4  # small trials queue for the GIL


class Runner(Protocol):
    lanes: int  # trials at once
    width: int  # threads for each

    def submit(self, plan: Plan, deadline: Deadline) -> Future[Outcome]: ...

    def close(self) -> None: ...


class Threads:
    """A trial to a thread wastes nothing at the end of a fold or stage, so that is the rule.

    On a large table with cores to spare, a trial's folds share several, so it can be thorough.
    """

    def __init__(self, evaluator: TrialEvaluator) -> None:
        threads, stats = allowed(), evaluator.stats
        large = stats.rows * stats.width > _LARGE
        self.width = min(len(evaluator.data.folds), threads // 2) if large and threads >= 4 else 1
        self.lanes = min(threads // self.width, _MOST_LANES if large else _MOST_SMALL_LANES)
        if len(evaluator.data.folds) == 1:  # each lane holds its own copy of a very large table
            self.lanes = min(threads, 2)
            self.width = threads // self.lanes
        self._evaluator, self._pool = evaluator, ThreadPoolExecutor(self.lanes, "fivefold-trial")

    def submit(self, plan: Plan, deadline: Deadline) -> Future[Outcome]:
        def run() -> Outcome:
            with limit(self.width):
                return self._evaluator.run(plan, deadline)

        return self._pool.submit(copy_context().run, run)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)


def _run_on_worker(name: str, plan: Plan, seconds: float) -> Outcome:
    from distributed import get_worker

    deadline = Deadline(time.perf_counter() + seconds)
    carrier: Any = get_worker().plugins[name]
    with limit(1):
        return carrier.evaluator.run(plan, deadline)


class Cluster:
    """The evaluator travels as a worker plugin: once to each worker, late or restarted ones too."""

    width = 1

    def __init__(self, evaluator: TrialEvaluator, scheduler: Any) -> None:
        distributed = require("distributed", "dask")
        self._own = isinstance(scheduler, str)
        if not self._own and not isinstance(scheduler, distributed.Client):
            raise InputError(f"scheduler must be an address or a Dask Client, not {scheduler!r}.")
        try:
            self._client = (
                distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                if self._own
                else scheduler
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot reach the Dask scheduler at {scheduler}: {error}") from None
        self._name, self._futures = f"fivefold-{uuid.uuid4().hex}", list[Any]()

        class Carrier(distributed.WorkerPlugin):  # type: ignore[name-defined]
            def __init__(self, evaluator: TrialEvaluator) -> None:
                self.evaluator = evaluator

            def setup(self, worker: Any) -> None:
                warm_up(self.evaluator.stats)

        try:
            self._check_workers()
            self._client.register_plugin(Carrier(evaluator), name=self._name)
        except BaseException:
            self.close()
            raise

    def _check_workers(self) -> None:
        def version() -> str:  # a local function is sent by value, so any worker can run it
            try:
                return str(__import__("fivefold").__version__)
            except ImportError:
                return "none"

        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                "The Dask scheduler has no workers: start one with `dask worker`."
            ) from None
        for address, found in self._client.run(version).items():
            if found != __version__:
                raise InputError(
                    f"The Dask worker at {address} has fivefold version {found}, and this is "
                    f"{__version__}. Install the same version on every worker."
                )
        self.lanes = sum(self._client.nthreads().values())

    def submit(self, plan: Plan, deadline: Deadline) -> Future[Outcome]:
        local: Future[Outcome] = Future()

        def deliver(remote: Any) -> None:
            try:
                local.set_result(remote.result())
            except BaseException as error:  # the cluster is gone, or the trial kills its workers
                local.set_exception(
                    InputError(f"The Dask cluster could not run a trial: {error!r}")
                )

        remote = self._client.submit(_run_on_worker, self._name, plan, deadline.left(), pure=False)
        remote.add_done_callback(deliver)
        self._futures = [*(future for future in self._futures if not future.done()), remote]
        return local

    def close(self) -> None:
        with suppress(Exception):  # nothing is left to tidy on a cluster that has gone
            self._client.cancel(self._futures)
            self._client.unregister_worker_plugin(self._name)
        if self._own:
            self._client.close()
