import threading

import pytest
from threadpoolctl import threadpool_info

from fivefold.budget import Budget, Expired
from fivefold.kernels.threads import allowed_threads, limit_threads, parallel_map


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.skipif(allowed_threads() < 2, reason="needs two cores")
def test_pools_never_nest():
    def task(_):
        inner = parallel_map(lambda _: threading.get_ident(), range(3))
        return set(inner) == {threading.get_ident()}, blas_threads()

    parallel_map(abs, range(2))
    before = blas_threads()
    assert parallel_map(task, range(4)) == [(True, {1})] * 4
    assert blas_threads() == before


def test_a_limit_of_one_stays_on_the_calling_thread():
    with limit_threads(1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(4))) == {
            threading.get_ident()
        }


def test_a_passed_deadline_stops_the_work():
    with Budget(deadline=0).enforced(), pytest.raises(Expired):
        parallel_map(abs, range(4))
