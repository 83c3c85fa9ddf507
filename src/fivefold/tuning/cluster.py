"""Runs trials on the workers of a Dask cluster; and here, for as long as it has none left."""

import threading
import time
import uuid
import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from fivefold._version import __version__
from fivefold.errors import InputError, Notice, require
from fivefold.kernels.threads import Deadline, limit
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.runners import Threads
from fivefold.tuning.search import Clock
from fivefold.tuning.warmup import warm_up

_CONNECT_SECONDS = 5
_ROLL_CALL = 0.25  # seconds between counts of the workers
_NO_WORKERS = Notice(
    "no_workers", "Every Dask worker left during the search, so trials ran on this machine."
)


def _run_on_worker(name: str, plan: Plan, seconds: float) -> Outcome:
    from distributed import get_worker

    deadline = Deadline(time.perf_counter() + seconds)
    carrier: Any = get_worker().plugins[name]
    with limit(1):
        return carrier.evaluator.run(plan, deadline)


class Cluster:
    """The evaluator travels as a worker plugin: once to each worker, late or restarted ones too."""

    width = 1
    notices: Sequence[Notice] = ()

    def __init__(self, evaluator: TrialEvaluator, scheduler: Any, clock: Clock) -> None:
        with clock.paused():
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
        self._name, self._here = f"fivefold-{uuid.uuid4().hex}", Threads(evaluator)
        self._closed = threading.Event()
        # By the cluster's future for each trial. Whoever takes a trial out is to answer for it.
        self._sent: dict[Any, tuple[Future[Outcome], Plan, Deadline]] = {}

        class Carrier(distributed.WorkerPlugin):  # type: ignore[name-defined]
            def __init__(self, evaluator: TrialEvaluator) -> None:
                self.evaluator = evaluator

            def setup(self, worker: Any) -> None:
                warm_up(self.evaluator)

        try:
            self._await_a_worker(min(_CONNECT_SECONDS, clock.budget - clock.elapsed()))
            with clock.paused():  # the workers load their kernels, too
                self._check_versions()
                self._client.register_plugin(Carrier(evaluator), name=self._name)
            self._count_workers()
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, name="fivefold-roll-call", daemon=True).start()

    def _await_a_worker(self, seconds: float) -> None:
        if self._client.nthreads():
            return
        warnings.warn("The Dask scheduler has no workers yet. Waiting for one.", stacklevel=1)
        try:
            self._client.wait_for_workers(1, timeout=max(seconds, _ROLL_CALL))
        except TimeoutError:
            raise InputError(
                "The Dask scheduler has no workers: start one with `dask worker`."
            ) from None

    def _check_versions(self) -> None:
        def version() -> str:  # a local function is sent by value, so any worker can run it
            try:
                return str(__import__("fivefold").__version__)
            except ImportError:
                return "none"

        for address, found in self._client.run(version).items():
            if found != __version__:
                raise InputError(
                    f"The Dask worker at {address} has fivefold version {found}, and this is "
                    f"{__version__}. Install the same version on every worker."
                )

    def _count_workers(self) -> None:
        self._remote_lanes = sum(self._client.nthreads().values())
        self.lanes = self._remote_lanes or self._here.lanes

    def _watch(self) -> None:
        """Dask keeps a task waiting for a worker for ever, so take the trials back."""
        while not self._closed.wait(_ROLL_CALL):
            with suppress(Exception):  # if the scheduler has gone, the trials' futures say so
                self._count_workers()
                for remote in [] if self._remote_lanes else list(self._sent):
                    if trial := self._sent.pop(remote, None):
                        self._run_here(*trial)
                        remote.cancel()

    def _run_here(self, answer: Future[Outcome], plan: Plan, deadline: Deadline) -> None:
        self.notices = [_NO_WORKERS]
        self._here.submit(plan, deadline).add_done_callback(lambda done: _pass_on(done, answer))

    def submit(self, plan: Plan, deadline: Deadline) -> Future[Outcome]:
        answer: Future[Outcome] = Future()
        if not self._remote_lanes:
            self._run_here(answer, plan, deadline)
            return answer
        remote = self._client.submit(_run_on_worker, self._name, plan, deadline.left(), pure=False)
        self._sent[remote] = answer, plan, deadline
        remote.add_done_callback(self._deliver)
        return answer

    def _deliver(self, remote: Any) -> None:
        if trial := self._sent.pop(remote, None):
            _pass_on(remote, trial[0])

    def close(self) -> None:
        self._closed.set()
        self._here.close()
        with suppress(Exception):  # nothing is left to tidy on a cluster that has gone
            self._client.cancel(list(self._sent))
            self._client.unregister_worker_plugin(self._name)
        if self._own:
            self._client.close()


def _pass_on(done: Any, answer: Future[Outcome]) -> None:
    try:
        answer.set_result(done.result())
    except BaseException as error:  # the cluster is gone, or the trial kills its workers
        answer.set_exception(InputError(f"The Dask cluster could not run a trial: {error!r}"))
