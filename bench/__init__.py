"""Benchmarks of kcore against what its users would otherwise run.

    make bench                                  # every row
    python -m pytest bench -k truncated_dense   # one row
    python -m pytest bench -k rbf --peer torch  # only the peers whose name contains this
    python -m pytest bench -k rbf --peer none   # kcore's times alone, for tuning

A row is a test that calls one method of the `bench` fixture (see `harness/rows.py`):

    def test_rbf(bench):
        X, Y = normal_pair()
        peers = {"scikit-learn": lambda: rbf_kernel(X, Y)}
        bench.speedup("RBF", lambda: kc.RBF()(X, Y), peers, at_least(6, aim=10))

A missed target shows in the closing table; only a wrong result fails a test.
"""
