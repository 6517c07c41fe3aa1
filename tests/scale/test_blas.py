"""The solvers' limit on BLAS's threads. Each test has a process of its own, since the limit belongs to the process."""

import textwrap

import pytest

from tests.support.platforms import needs_fork
from tests.support.process import run_python

SETUP = """
    import os, threading
    import numpy as np, threadpoolctl, kcore as kc
    from scipy.sparse.linalg import LinearOperator

    def blas_threads():
        return {each["num_threads"] for each in threadpoolctl.threadpool_info() if each["user_api"] == "blas"}

    def solve(during):
        identity = LinearOperator((3, 3), lambda v: (during(), v)[1], dtype=float)
        assert kc.solve(kc.White(), np.eye(3), [1, 2, 3], 1, operator=identity, rank=0).converged

    with threadpoolctl.threadpool_limits(2, "blas") as limiter:
        limiter.restore_original_limits = lambda: None  # two threads from here on, even on one processor
    assert blas_threads() == {2}
"""


def run(code, **environment):
    return run_python(textwrap.dedent(SETUP) + textwrap.dedent(code), **environment)


def test_overlapping_solves_give_blas_its_threads_back():
    run("""
        first_in, second_in, first_out, seen = threading.Event(), threading.Event(), threading.Event(), set()

        def second():
            first_in.wait()
            solve(lambda: (second_in.set(), first_out.wait(), seen.update(blas_threads())))

        thread = threading.Thread(target=second)
        thread.start()
        solve(lambda: (first_in.set(), second_in.wait()))
        first_out.set()
        thread.join()
        assert (seen, blas_threads()) == ({1}, {2})
    """)


@needs_fork
def test_a_child_forked_during_a_solve_has_blas_its_threads():
    run("""
        inside, forked = threading.Event(), threading.Event()
        threading.Thread(target=solve, args=[lambda: (inside.set(), forked.wait())]).start()
        inside.wait()
        child = os.fork()
        if child == 0:
            solve(lambda: None)
            os._exit(0 if blas_threads() == {2} else 1)
        forked.set()
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.usefixtures("openmp")
def test_a_blas_on_openmp_does_not_hold_the_core_to_one_thread():
    """The stand-in is limited as an OpenMP build of OpenBLAS is: by the limit of OpenMP itself."""
    run("""
        stand_in = threadpoolctl.OpenMPController
        stand_in.user_api, stand_in.internal_api = "blas", "openblas"
        stand_in.set_additional_attributes = lambda self: setattr(self, "threading_layer", "openmp")
        threadpoolctl.register(stand_in)  # which clears the caches
        assert any(each.get("threading_layer") == "openmp" for each in threadpoolctl.threadpool_info())
        before, seen = kc.get_num_threads(), set()
        solve(lambda: seen.add(kc.get_num_threads()))
        assert seen == {before}
    """)
