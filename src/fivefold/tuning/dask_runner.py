"""Runs trials on the workers of a Dask cluster, or locally while the cluster has no workers."""

import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any

from fivefold.budget import Budget
from fivefold.errors import InputError, Notice, import_optional
from fivefold.kernels.threads import limit_threads
from fivefold.metrics.metric import UndefinedMetricError
from fivefold.tuning.dask_client import (
    WORKER_POLL_SECONDS,
    await_a_worker,
    check_versions,
    optional_client_context,
)
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.outcome import Outcome, TrialPlan
from fivefold.tuning.runners import ThreadRunner, run_trial
from fivefold.tuning.warmup import warm_up

_NO_WORKERS_NOTICE = Notice(
    "no_workers", "Every Dask worker left during the search, so trials ran on this machine."
)


def _run_on_worker(name: str, plan: TrialPlan, seconds: float) -> Outcome:
    from distributed import get_worker

    plugin: Any = get_worker().plugins[name]
    with limit_threads(1):
        return run_trial(plugin.evaluators, plan, Budget(deadline=seconds))


class DaskRunner:
    """Runs trials on Dask workers. The evaluators are sent as a worker plugin, so each worker gets
    them once, even if it joins late or restarts."""

    threads_per_trial = 1
    notices: Sequence[Notice] = ()

    def __init__(
        self, evaluators: Sequence[TrialEvaluator], scheduler: Any, budget: Budget
    ) -> None:
        with budget.stopwatch.paused():
            distributed = import_optional("distributed", "dask")
        self._exit_stack = ExitStack()
        self._client = self._exit_stack.enter_context(optional_client_context(scheduler))
        self._plugin_name = f"fivefold-{uuid.uuid4().hex}"
        self._local_runner = ThreadRunner(evaluators)
        self._closed = threading.Event()
        # Keyed by Dask future. The thread that removes a trial must deliver its outcome.
        self._pending_trials: dict[Any, tuple[Future[Outcome], TrialPlan, Budget]] = {}

        class EvaluatorPlugin(distributed.WorkerPlugin):  # type: ignore[name-defined]
            def __init__(self, evaluators: Sequence[TrialEvaluator]) -> None:
                self.evaluators = evaluators

            def setup(self, worker: Any) -> None:
                warm_up(self.evaluators[0])

        try:
            await_a_worker(self._client, budget.without_overrun().seconds_left())
            with budget.stopwatch.paused():  # the workers load their kernels, too
                check_versions(self._client)
                self._client.register_plugin(EvaluatorPlugin(evaluators), name=self._plugin_name)
            self._refresh_worker_thread_count()
        except BaseException:
            self.close()
            raise
        threading.Thread(
            target=self._run_locally_if_workers_leave, name="fivefold-roll-call", daemon=True
        ).start()

    def _refresh_worker_thread_count(self) -> None:
        self._worker_thread_count = sum(self._client.nthreads().values())
        self.parallel_trials = self._worker_thread_count or self._local_runner.parallel_trials

    def _run_locally_if_workers_leave(self) -> None:
        """Run pending trials locally once all workers have left, as Dask would wait for ever."""
        while not self._closed.wait(WORKER_POLL_SECONDS):
            with suppress(Exception):  # a lost scheduler shows in the trials' futures
                self._refresh_worker_thread_count()
                for remote in [] if self._worker_thread_count else list(self._pending_trials):
                    if trial := self._pending_trials.pop(remote, None):
                        self._run_locally(*trial)
                        remote.cancel()

    def _run_locally(self, answer: Future[Outcome], plan: TrialPlan, budget: Budget) -> None:
        self.notices = [_NO_WORKERS_NOTICE]
        self._local_runner.submit(plan, budget).add_done_callback(
            lambda done: _copy_result_to_future(done, answer)
        )

    def submit(self, plan: TrialPlan, budget: Budget) -> Future[Outcome]:
        answer: Future[Outcome] = Future()
        if not self._worker_thread_count:
            self._run_locally(answer, plan, budget)
            return answer
        remote = self._client.submit(
            _run_on_worker, self._plugin_name, plan, budget.seconds_left(), pure=False
        )
        self._pending_trials[remote] = answer, plan, budget
        remote.add_done_callback(self._deliver_outcome)
        return answer

    def _deliver_outcome(self, remote: Any) -> None:
        if trial := self._pending_trials.pop(remote, None):
            _copy_result_to_future(remote, trial[0])

    def close(self) -> None:
        self._closed.set()
        self._local_runner.close()
        with suppress(Exception):  # nothing is left to tidy on a cluster that has gone
            self._client.cancel(list(self._pending_trials))
            self._client.unregister_worker_plugin(self._plugin_name)
        self._exit_stack.close()


def _copy_result_to_future(done: Any, answer: Future[Outcome]) -> None:
    try:
        answer.set_result(done.result())
    except UndefinedMetricError as refusal:
        answer.set_exception(refusal)
    except BaseException as error:  # the cluster is gone, or the trial kills its workers
        answer.set_exception(InputError(f"The Dask cluster could not run a trial: {error!r}"))
