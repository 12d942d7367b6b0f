"""The second thread does all the work in order, and the first does not run away from it."""

import threading

import pytest
from threadpoolctl import threadpool_limits

from lazyir.oracle.pipeline import _BLAS, pipelined

MIB = 1 << 20


def blas_threads():
    return [library["num_threads"] for library in _BLAS.info()]


@pytest.mark.parametrize("size", [0, MIB // 12, 5 * MIB])
def test_all_work_is_done_elsewhere_by_the_end_of_the_block(size):
    threads = []
    with pipelined(lambda: threads.append(threading.get_ident()), lead=8 * MIB) as pipeline:
        for _ in range(50):
            pipeline.weigh(size)
            pipeline.add()
    assert len(threads) == 50
    assert len(set(threads)) == 1 and threads[0] != threading.get_ident()


@pytest.mark.parametrize("lead", [0, 3])
def test_no_more_than_the_lead_is_held(lead):
    done, behind = [], []
    with pipelined(lambda: done.append(threading.Event().wait(0.002)), lead * MIB) as pipeline:
        for added in range(1, 20):
            pipeline.weigh(MIB)
            pipeline.add()
            behind.append(added - len(done))
    assert max(behind) <= lead


def test_within_the_lead_nobody_waits():
    go, woken = threading.Event(), []
    with pipelined(lambda: woken.append(go.wait(60)), lead=3 * MIB) as pipeline:
        for _ in range(3):
            pipeline.weigh(MIB)
            pipeline.add()
        go.set()
    assert woken == [True] * 3


@pytest.mark.parametrize("size", [0, MIB])
def test_a_failure_is_raised_and_leaves_no_thread_or_limit_behind(size):
    def work():
        raise InterruptedError

    before = threading.active_count(), blas_threads()
    with pytest.raises(InterruptedError), pipelined(work, lead=0) as pipeline:
        pipeline.weigh(size)
        pipeline.add()
    assert (threading.active_count(), blas_threads()) == before


@pytest.mark.parametrize("limit", [1, 2])
def test_blas_gets_half_of_what_the_user_allows(limit):
    with threadpool_limits(limit, "blas"):
        before = blas_threads()
        with pipelined(lambda: None, lead=0):
            assert set(blas_threads()) <= {1}
        assert blas_threads() == before
