"""Promise 6 for the sinks beyond the dense one: Ctrl-C, forks, and calls that leave nothing behind."""

import sys

import pytest

from tests.support.process import run_python, run_until_ctrl_c

# On the sizes below each takes many seconds; on a few hundred rows, milliseconds.
CALLS = {
    "scan": "kc.ANOVA().sparse(X, threshold=599)",
    "tree": "(kc.Wendland(0.02).on([0, 1]) * kc.ANOVA(degree=2) * kc.RBF(beta=1.5)).sparse(X)",
    "merge": "(kc.Truncated(5e-4).on([0, 1]) * kc.ANOVA(degree=2) * kc.RBF(beta=1.5)).sparse(X)",
    "operator": "kc.ANOVA().operator(X) @ X[:, 0]",
    "gradient": "kc.learn_parameters(kc.ANOVA(1).on(slice(50)), X, X[:, 0], max_iter=1000).theta",
}


@pytest.mark.parametrize("call", CALLS)
def test_ctrl_c(call):
    delay = run_until_ctrl_c("X = np.random.default_rng(0).random((30_000, 600))", CALLS[call], 0.8)
    assert float(delay) < 0.3


def test_fork_after_each_sink():
    run_python("""
        import os, signal
        import numpy as np, kcore as kc

        X = np.random.default_rng(0).random((5000, 2))
        kc.set_num_threads(2)

        def results():
            sparse = [k.sparse(X).sum() for k in (kc.Wendland(0.02), kc.Truncated(1e-4), kc.Wendland(0.4))]
            return [*sparse, (kc.RBF().operator(X) @ X).sum()]

        before = results()
        child = os.fork()
        if child == 0:
            signal.alarm(30)  # a child that hangs must not outlive the test
            os._exit(0 if results() == before else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_ten_thousand_calls_do_not_grow_the_process():
    growth = run_python("""
        import gc, resource
        import numpy as np, kcore as kc

        X, k = np.random.default_rng(0).random((30, 3)), kc.Wendland(0.5)

        def resident_after(rounds):
            for _ in range(rounds):
                k(X), k.diag(X), k.sparse(X), k.operator(X) @ X
            gc.collect()
            return int(open("/proc/self/statm").read().split()[1]) * resource.getpagesize()

        print(-resident_after(300) + resident_after(2500))
    """)
    assert int(growth) < 1_000_000
