"""Promise 6: the GIL, Python's threads and the core's."""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import kcore as kc
from tests.support import scheduler
from tests.support.cases import ALL, each
from tests.support.forked import run_forked
from tests.support.platforms import needs_affinity, needs_proc
from tests.support.process import run_python
from tests.support.samples import sample


def test_python_runs_while_the_core_works():
    X, out, was_seen = sample("normal", 500, 200), np.empty((500, 500)), threading.Event()

    def work():
        for _ in range(200):  # until the other thread has had a turn, however busy the machine is
            out[::50, ::50] = np.nan
            with kc.threads(1):
                kc.ANOVA()(X, X.copy(), out=out)
            if was_seen.is_set():
                return

    interval = sys.getswitchinterval()
    # With no forced switches, this thread can see a half-filled result only if the core lets go.
    sys.setswitchinterval(100)
    try:
        with ThreadPoolExecutor(1) as executor:
            job = executor.submit(work)
            while wait([job], timeout=0.001).not_done:
                if 0 < np.isnan(out[::50, ::50]).sum() < 100:
                    was_seen.set()
            job.result()
    finally:
        sys.setswitchinterval(interval)
    assert was_seen.is_set()


@each(ALL)
def test_python_threads_share_a_kernel(case):
    k = case.kernel(5)
    inputs = [case.data(n, 5) for n in range(40, 48)]
    with ThreadPoolExecutor(4) as executor:
        for X, K in zip(inputs, list(executor.map(k, inputs)), strict=True):
            assert_array_equal(K, k(X))


def test_python_threads_each_run_threaded_jobs():
    def work(n):
        with kc.threads(2):
            return kc.RBF()(sample("normal", n, 24))

    sizes = range(700, 712)
    with ThreadPoolExecutor(4) as executor:
        for n, K in zip(sizes, list(executor.map(work, sizes)), strict=True):
            assert_array_equal(K, work(n))


def test_default_thread_count_honours_the_environment():
    assert run_python("import kcore; print(kcore.get_num_threads())", OMP_NUM_THREADS="1") == "1"


@needs_affinity
def test_default_thread_count_honours_affinity(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    code = """
        import os
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        import kcore
        print(kcore.get_num_threads())
    """
    assert run_forked(code) == "1"


@needs_affinity
@pytest.mark.usefixtures("openmp")
@pytest.mark.parametrize("setting", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_binding_threads_to_processors_keeps_their_number(setting):
    code = "import kcore; print(kcore.get_num_threads())"
    assert run_forked(code, **setting) == run_forked(code)


@needs_affinity
def test_default_thread_count_honours_a_list_of_places():
    one_place = f"{{{min(os.sched_getaffinity(0))}}}"
    assert run_python("import kcore; print(kcore.get_num_threads())", OMP_PLACES=one_place) == "1"


def test_default_thread_count_honours_threadpoolctl():
    before = kc.get_num_threads()
    with threadpool_limits(1):
        kc.ANOVA()(sample("normal", 900, 24))
        assert kc.get_num_threads() == scheduler.threads_used() == 1
    assert kc.get_num_threads() == before


@needs_proc
def test_small_inputs_start_no_threads():
    run_forked("""
        import os
        import numpy as np, kcore as kc
        from tests.support import scheduler

        kc.set_num_threads(4)
        before = os.listdir("/proc/self/task")
        for k in kc.RBF(), kc.Linear(), kc.ANOVA():
            k(np.ones((20, 16)), np.ones((5, 16)))
            assert scheduler.threads_used() <= 1
        assert os.listdir("/proc/self/task") == before
    """)


@pytest.mark.parametrize(("n", "m"), [(200_000, 4), (4, 200_000), (1, 200_000), (200_000, 1)])
@pytest.mark.usefixtures("openmp")
def test_tall_wide_and_one_row_shapes_use_every_thread(n, m):
    with kc.threads(4):
        kc.ANOVA()(np.ones((n, 32)), np.ones((m, 32)))
        assert scheduler.threads_used() == 4


@pytest.mark.usefixtures("openmp")
def test_set_num_threads_is_process_wide():
    run_forked("""
        from concurrent.futures import ThreadPoolExecutor
        import kcore as kc

        with ThreadPoolExecutor(1) as executor:
            for count in 3, 7:
                kc.set_num_threads(count)
                assert kc.get_num_threads() == executor.submit(kc.get_num_threads).result() == count
        with kc.threads(2):
            assert kc.get_num_threads() == 2
        assert kc.get_num_threads() == 7
    """)


@pytest.mark.usefixtures("openmp")
def test_threads_is_local_to_its_context():
    before = kc.get_num_threads()
    with ThreadPoolExecutor(1) as executor:
        executor.submit(int).result()  # start the worker outside the context
        with kc.threads(before + 1):
            assert executor.submit(kc.get_num_threads).result() == before
            with pytest.raises(KeyError), kc.threads(before + 2):
                assert kc.get_num_threads() == before + 2
                raise KeyError
            assert kc.get_num_threads() == before + 1
    assert kc.get_num_threads() == before


@pytest.mark.parametrize("count", [0, -2, 1.5, "2"])
def test_bad_thread_counts_are_refused(count):
    with pytest.raises((ValueError, TypeError)):
        kc.set_num_threads(count)
    with pytest.raises((ValueError, TypeError)), kc.threads(count):
        pass
