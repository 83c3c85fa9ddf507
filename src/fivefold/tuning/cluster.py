"""Runs trials on the workers of a Dask cluster, or locally while the cluster has no workers."""

import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from fivefold.budget import Budget
from fivefold.errors import InputError, Notice, require
from fivefold.kernels.threads import limit
from fivefold.metrics.metric import Undefined
from fivefold.tuning.connection import ROLL_CALL, await_a_worker, check_versions, client_for
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, Plan
from fivefold.tuning.runners import Threads, run_trial
from fivefold.tuning.warmup import warm_up

_NO_WORKERS = Notice(
    "no_workers", "Every Dask worker left during the search, so trials ran on this machine."
)


def _run_on_worker(name: str, plan: Plan, seconds: float) -> Outcome:
    from distributed import get_worker

    carrier: Any = get_worker().plugins[name]
    with limit(1):
        return run_trial(carrier.evaluators, plan, Budget(end=seconds))


class Cluster:
    """Runs trials on Dask workers. The evaluators are sent as a worker plugin, so each worker gets
    them once, even if it joins late or restarts."""

    width = 1
    notices: Sequence[Notice] = ()

    def __init__(
        self, evaluators: Sequence[TrialEvaluator], scheduler: Any, budget: Budget
    ) -> None:
        with budget.watch.paused():
            distributed = require("distributed", "dask")
        self._exit_stack = ExitStack()
        self._client = self._exit_stack.enter_context(client_for(scheduler))
        self._name, self._here = f"fivefold-{uuid.uuid4().hex}", Threads(evaluators)
        self._closed = threading.Event()
        # Keyed by Dask future. The thread that removes a trial must deliver its outcome.
        self._sent: dict[Any, tuple[Future[Outcome], Plan, Budget]] = {}

        class Carrier(distributed.WorkerPlugin):  # type: ignore[name-defined]
            def __init__(self, evaluators: Sequence[TrialEvaluator]) -> None:
                self.evaluators = evaluators

            def setup(self, worker: Any) -> None:
                warm_up(self.evaluators[0])

        try:
            await_a_worker(self._client, budget.without_overrun().left())
            with budget.watch.paused():  # the workers load their kernels, too
                check_versions(self._client)
                self._client.register_plugin(Carrier(evaluators), name=self._name)
            self._count_workers()
        except BaseException:
            self.close()
            raise
        threading.Thread(target=self._watch, name="fivefold-roll-call", daemon=True).start()

    def _count_workers(self) -> None:
        self._remote_lanes = sum(self._client.nthreads().values())
        self.lanes = self._remote_lanes or self._here.lanes

    def _watch(self) -> None:
        """Run pending trials locally once all workers have left, as Dask would wait for ever."""
        while not self._closed.wait(ROLL_CALL):
            with suppress(Exception):  # a lost scheduler shows in the trials' futures
                self._count_workers()
                for remote in [] if self._remote_lanes else list(self._sent):
                    if trial := self._sent.pop(remote, None):
                        self._run_here(*trial)
                        remote.cancel()

    def _run_here(self, answer: Future[Outcome], plan: Plan, budget: Budget) -> None:
        self.notices = [_NO_WORKERS]
        self._here.submit(plan, budget).add_done_callback(lambda done: _pass_on(done, answer))

    def submit(self, plan: Plan, budget: Budget) -> Future[Outcome]:
        answer: Future[Outcome] = Future()
        if not self._remote_lanes:
            self._run_here(answer, plan, budget)
            return answer
        remote = self._client.submit(_run_on_worker, self._name, plan, budget.left(), pure=False)
        self._sent[remote] = answer, plan, budget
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
        self._exit_stack.close()


def _pass_on(done: Any, answer: Future[Outcome]) -> None:
    try:
        answer.set_result(done.result())
    except Undefined as refusal:
        answer.set_exception(refusal)
    except BaseException as error:  # the cluster is gone, or the trial kills its workers
        answer.set_exception(InputError(f"The Dask cluster could not run a trial: {error!r}"))
