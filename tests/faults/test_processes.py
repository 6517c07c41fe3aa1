"""kcore in a forked child beside other users of OpenMP, and in a thread that outlives the main script."""

import pytest

from kcore._core.scheduler import is_llvm
from tests.support.platforms import needs_fork, needs_proc
from tests.support.process import run_python

pytestmark = pytest.mark.usefixtures("openmp")

FORKING = """
import os, signal
import numpy as np, scipy.sparse.linalg, scipy.spatial

def work():
    import kcore as kc
    from tests.support.scheduler import threads_used

    X = np.random.default_rng(0).random((400, 30))
    with kc.threads(2):
        K = kc.ANOVA(1)(X)
    assert np.allclose(K[-1], np.exp(-((X - X[-1]) ** 2)).sum(axis=1))
    assert threads_used() == 2

def in_child(*steps):
    if (child := os.fork()) == 0:
        signal.alarm(30)  # a child that hangs must not outlive the test
        for step in steps:
            step()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
"""


@needs_proc
def test_a_child_imports_kcore_after_its_parent_ran_other_libraries_on_threads():
    code = """
import torch
from sklearn.metrics import pairwise_distances_argmin

torch.set_num_threads(2)
torch.ones(1_000_000).exp().sum()
pairwise_distances_argmin(np.ones((2000, 2)), np.ones((2000, 2)))
assert len(os.listdir("/proc/self/task")) > 1
in_child(work, work, lambda: in_child(work), work)
"""
    run_python(FORKING + code, OMP_NUM_THREADS="2")


@needs_fork
def test_a_child_works_after_scikit_learn_turned_off_llvms_care_for_forks():
    code = """
import sklearn

work()
in_child(work, lambda: in_child(work), work)
work()
"""
    run_python(FORKING + code, OMP_NUM_THREADS="2", KMP_INIT_AT_FORK="FALSE")


@needs_proc
def test_ordinary_children_and_scripts_keep_their_pool_of_threads():
    code = """
def work_in_a_pool():
    import kcore

    before = set(os.listdir("/proc/self/task"))
    work()
    pool = set(os.listdir("/proc/self/task")) - before
    work()
    assert pool and pool <= set(os.listdir("/proc/self/task"))
    assert kcore.get_num_threads() == min(2, kcore._machine.usable_processors())

in_child(work_in_a_pool)

import ctypes, ctypes.util
ctypes.CDLL(ctypes.util.find_library("gomp"))  # as a library that is imported before kcore does
work_in_a_pool()
"""
    later_child = "in_child(work)" if is_llvm else "in_child(work_in_a_pool)"  # LLVM's pool can't be released
    run_python(FORKING + code + later_child, OMP_NUM_THREADS="2")


def test_a_thread_that_outlives_the_main_script_can_use_every_sink():
    code = """
        import threading
        import numpy as np, kcore as kc
        from tests.support.csr import by
        from tests.support.sinks import SINKS

        def work():
            threading.main_thread().join()
            X = np.random.default_rng(0).random((10_500, 2))
            with kc.threads(2):
                K = by("Merge", kc.Truncated(1e-5).sparse, X)
                for sink in SINKS.values():
                    sink(X[:300])
            assert np.allclose(K[:100].toarray(), np.maximum(1 - abs(X[:100, None] - X) / 1e-5, 0).mean(axis=2))
            print("done")

        threading.Thread(target=work).start()
    """
    assert run_python(code) == "done"
