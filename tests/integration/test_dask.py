import os
import signal
import socket
import threading
import time

import polars as pl
import pytest
from distributed import Client, LocalCluster
from frames import codes, mixed
from numpy.testing import assert_array_equal
from shop import stores
from sklearn.linear_model import Ridge

import fivefold as ff
from fivefold.model.batch_prediction import PredictionRequest
from fivefold.model.dask_map import remote_map
from fivefold.tuning.dask_runner import DaskRunner


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture(scope="module")
def local():
    return ff.fit(mixed(), "y", trials=10, folds=2).predict_proba(mixed())


def tasks_done(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


def test_a_user_s_family_and_loss_go_to_the_workers(client):
    families = ["linear", ff.Family(Ridge(), {"alpha": ff.Between(0.1, 10.0)})]
    options = {"families": families, "loss": lambda s, y: abs(s - y), "trials": 3, "folds": 2}
    frame = mixed("regression")
    remote = ff.fit(frame, "y", scheduler=client, **options)
    assert {"linear", "Ridge"} <= {row["family"] for row in remote.summary["leaderboard"]}
    assert_array_equal(remote.predict(frame), ff.fit(frame, "y", **options).predict(frame))


def test_a_forecast_runs_on_the_workers(client):
    options, before = {"families": None, "trials": 6}, sum(tasks_done(client).values())
    (remote, _, later), (local, _, _) = stores(scheduler=client, **options), stores(**options)
    assert sum(tasks_done(client).values()) > before
    assert remote.predict(later).equals(local.predict(later))


def test_both_workers_give_the_local_result_and_keep_no_rows(client, local):
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    remote = ff.fit(mixed(), "y", trials=10, folds=2, scheduler=client.scheduler.address)
    assert_array_equal(remote.predict_proba(mixed()), local)
    assert [count > 0 for count in tasks_done(client).values()] == [True, True]
    assert client.run(lambda dask_worker: list(dask_worker.plugins)) == plugins


def test_batches_are_predicted_on_workers_as_they_are_here(client, tmp_path, monkeypatch):
    monkeypatch.setattr("fivefold.tables.limits.BASE_BATCH_BYTES", 2048)
    monkeypatch.setattr("fivefold.tables.batches._PREDICTION_BLOCK_ROWS", 32)
    model = ff.fit(mixed(), "y", trials=1, families=["linear"], folds=2)
    mixed().with_columns(till=pl.lit("new")).write_csv(path := tmp_path / "new.csv")
    before = sum(tasks_done(client).values())
    for request in (PredictionRequest(model, ["a"]), PredictionRequest(model, top_row_count=5)):
        with pytest.warns(match="300 cells of 'till'") as caught:
            here, there = (pl.concat(request.output_batches(path, s)) for s in (None, client))
        assert here.equals(there) and len(caught) == 2
    assert sum(tasks_done(client).values()) > before + 4
    with pytest.raises(ff.InputError, match=r"^threshold must be"):
        list(PredictionRequest(model, threshold=2).output_batches(path, client.scheduler.address))


def test_workers_give_the_quantiles_of_several_targets(client):
    frame = mixed("regression", 120).with_columns(z=pl.col("a") - pl.col("y"))
    model = ff.fit(frame, ["y", "z"], quantiles=[0.2, 0.8], trials=1, families="linear", folds=2)
    here, there = (
        pl.concat(PredictionRequest(model, interval_level=0.9).output_batches(frame, s))
        for s in (None, client)
    )
    assert here.equals(there) and {"y_q_0.2", "z_high"} <= set(there.columns)


def test_when_every_worker_leaves_the_batches_are_predicted_here():
    def items():
        client.retire_workers(list(client.nthreads()), close_workers=True)
        yield from (-1, -2, -3)

    with (
        in_process(1) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.warns(match="Every Dask worker left"),
    ):
        assert list(remote_map(client, abs, items())) == [1, 2, 3]


def test_a_budget_runs_on_workers_too(client):
    assert ff.fit(mixed(), "y", budget=3, scheduler=client).summary["estimate"]["value"] > 0.9


def test_killing_a_worker_loses_nothing(client, local):
    (address, process), _ = client.run(os.getpid).items()
    before = tasks_done(client)[address]

    def kill_once_it_works():
        for _ in range(3000):
            if tasks_done(client)[address] > before:
                os.kill(process, signal.SIGKILL)
                break
            time.sleep(0.01)

    killer = threading.Thread(target=kill_once_it_works)
    killer.start()
    remote = ff.fit(mixed(), "y", trials=10, folds=2, scheduler=client)
    killer.join()
    client.wait_for_workers(2)
    assert process not in client.run(os.getpid).values()
    assert_array_equal(remote.predict_proba(mixed()), local)


def test_a_worker_with_another_version_is_refused(client):
    def pretend(version):
        __import__("fivefold").__version__ = version

    client.run(pretend, "0.0.0")
    with pytest.raises(ff.InputError, match=r"version 0\.0\.0"):
        ff.fit(mixed(), "y", trials=1, scheduler=client)
    client.run(pretend, ff.__version__)


def test_an_unreachable_scheduler_is_told(monkeypatch):
    monkeypatch.setattr("fivefold.tuning.dask_client.CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as closed, pytest.raises(ff.InputError, match="Cannot reach"):
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        ff.fit(mixed(), "y", trials=1, scheduler=f"tcp://127.0.0.1:{closed.getsockname()[1]}")


def in_process(workers):
    where = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    return LocalCluster(n_workers=workers, threads_per_worker=1, processes=False, **where)


def test_a_scheduler_without_workers_is_awaited_no_longer_than_the_budget(monkeypatch):
    waits, wait = [], Client.wait_for_workers
    monkeypatch.setattr(
        Client, "wait_for_workers", lambda c, n, timeout: waits.append(timeout) or wait(c, n, 0.01)
    )
    with (
        in_process(0) as cluster,
        Client(cluster, set_as_default=False) as client,
        pytest.warns(match="no workers yet"),
        pytest.raises(ff.InputError, match="no workers"),
    ):
        ff.fit(mixed(), "y", budget=1, scheduler=client)
    assert 0 < waits[0] < 1


def test_when_every_worker_leaves_the_trials_run_here(monkeypatch, local):
    submit = DaskRunner.submit

    def deserted(runner, plan, deadline):
        if plan.number == 0:
            client.retire_workers(list(client.nthreads()), close_workers=True)
            runner._worker_thread_count = 1  # as when they leave between two counts
        return submit(runner, plan, deadline)

    monkeypatch.setattr(DaskRunner, "submit", deserted)
    with in_process(1) as cluster, Client(cluster, set_as_default=False) as client:
        model = ff.fit(mixed(), "y", trials=10, folds=2, scheduler=client)
    assert "no_workers" in codes(model)
    assert_array_equal(model.predict_proba(mixed()), local)
