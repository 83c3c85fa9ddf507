"""Training on a folder that no worker could hold."""

import os
import signal
import time

import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster
from frames import codes, message
from sales import in_folder, sales

import fivefold as ff
from fivefold.out_of_core import dask_shards
from fivefold.out_of_core.shard import Shard
from fivefold.problem import sampling

CAP, FILES, ROWS_A_FILE, UNUSED = 900e6, 8, 150_000, 100
NEW = sales(2000, seed=99)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": CAP}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, **local)
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def small(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "_MIN_SAMPLE_BYTES", 0)
    monkeypatch.setattr(sampling, "memory_limit", lambda: sampling.LIBRARY_OVERHEAD_BYTES + 2e6)
    return in_folder(sales(60_000), tmp_path / "sales")


def rmse(model, rows=NEW):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"].to_numpy()) ** 2)))


def busy_shards(client):
    def count():
        import threading

        return sum(one.name.startswith("fivefold-shard") for one in threading.enumerate())

    for _ in range(50):
        if not (left := sum(client.run(count).values())):
            break
        time.sleep(0.1)
    return left


def test_workers_train_on_a_table_that_is_larger_than_any_of_them(client, tmp_path):
    """Most of its columns are read but constant, so that the test is short."""
    size = 0
    for number in range(FILES):
        part = sales(ROWS_A_FILE, number).with_columns(**{f"c{j}": 1.0 for j in range(UNUSED)})
        part.write_parquet(tmp_path / f"{number}.parquet")
        size += sum(column.to_arrow().nbytes for column in part)
    before = set(client.nthreads())
    model = ff.fit(tmp_path, "y", scheduler=client, families="trees", trials=1)
    assert size > CAP and set(client.nthreads()) == before
    assert not codes(model) & {"cluster_failed", "all_rows_failed", "sampled"}
    assert model.summary["training_rows"] > 0.79 * FILES * ROWS_A_FILE
    assert rmse(model) < 0.52 and busy_shards(client) == 0  # the noise is 0.5


@pytest.mark.parametrize("options", [{}, {"metric": "mae", "monotonic": {"x": 1}}], ids=str)
def test_the_clusters_model_is_as_good_as_this_machines_and_has_its_test(client, small, options):
    here, there = (
        ff.fit(small, "y", families="trees", trials=1, scheduler=where, **options)
        for where in (None, client)
    )
    assert "cluster_failed" not in codes(there)
    assert there.summary["training_rows"] == here.summary["training_rows"]
    assert list(there.test_rows) == list(here.test_rows)
    assert rmse(there) == pytest.approx(rmse(here), rel=0.03) and rmse(there) < 0.6
    with pytest.warns(UserWarning, match=f"{there.summary['training_rows']:,}"):
        there.evaluate(pl.read_parquet(small))


@pytest.mark.filterwarnings("ignore:.*unseen in training")
@pytest.mark.parametrize(("step", "call"), [(Shard.map_levels_and_hash_rows, 1), (Shard.boost, 15)])
def test_a_model_comes_back_when_a_worker_is_killed(client, small, monkeypatch, step, call):
    client.wait_for_workers(2)
    (address, process), each, calls = (
        client.run(os.getpid).popitem(),
        dask_shards.DaskShards.call_on_each,
        [],
    )

    def killing(self, method, *arguments):
        calls.append(method)
        if method is step and calls.count(step) == call:
            os.kill(process, signal.SIGKILL)
        return each(self, method, *arguments)

    monkeypatch.setattr(dask_shards.DaskShards, "call_on_each", killing)
    model = ff.fit(small, "y", families="trees", trials=1, scheduler=client)
    assert f"the worker at {address} was lost" in message(model, "cluster_failed")
    kept = step is Shard.boost
    assert ("were kept" in message(model, "cluster_failed")) == kept
    assert ("sampled" in codes(model)) != kept and rmse(model) < (0.6 if kept else 1.2)
    client.wait_for_workers(2)
    assert busy_shards(client) == 0
