"""Compiling once, preparing once, and gradients by feature."""

import inspect
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import kcore as kc
from bench.harness.agreement import assert_agree
from bench.harness.targets import at_least, at_most
from tests.support.shared import load_data


def adult():
    return load_data("adult").drop(columns=["income", "split"])


def test_one_gower_row(bench):
    table = adult()
    k, row = kc.Gower().fit(table), table[7:8]
    reference = k.against(table)
    peers = {"k(row, table)": lambda: k(row, table)}
    bench.speedup("One Gower row against all of adult, prepared", lambda: reference(row), peers, calls=5)


def best_time(call):
    import timeit

    return min(timeit.repeat(call, number=1, repeat=20))


def test_one_gower_row_beside_the_release(bench, request, tmp_path):
    if not (release := request.config.getoption("release")):
        pytest.skip("needs --release")
    (table := adult()).to_pickle(tmp_path / "adult")
    program = f"import sys, pandas, kcore\n{inspect.getsource(best_time)}\ntable = pandas.read_pickle(sys.argv[1])\n"
    program += "k, row = kcore.Gower().fit(table), table[7:8]\nprint(best_time(lambda: k(row, table)))"
    theirs = float(subprocess.check_output([sys.executable, "-c", program, tmp_path / "adult"], cwd=release))
    reference, row = kc.Gower().against(table), table[7:8]
    ours = best_time(lambda: reference(row))
    case = f"The same ({ours * 1e3:.2f} ms), against the release's `k(row, table)` ({theirs * 1e3:.0f} ms)"
    bench.figure(case, theirs / ours, at_least(30, aim=150), unit="x")


def repeated(function, *arguments):
    return lambda: [function(*arguments) for _ in range(1000)][-1]


def test_a_small_expression(bench):
    X, Y = np.split(np.random.default_rng(0).normal(size=(25, 16)), [20])
    k, plain = 2 * kc.RBF() + kc.Matern(), kc.RBF()

    def check(K):
        assert_agree(K, 2 * plain(X, Y) + kc.Matern()(X, Y))

    case = "`2 * RBF() + Matern()` on 20 x 5 pairs, 1,000 calls: time over `RBF()`'s"
    bench.time_over(case, repeated(k, X, Y), {"RBF": repeated(plain, X, Y)}, at_most(2.5, aim=1.5), check=check)


def test_a_small_query(bench):
    (X, Y), k = np.split(np.random.default_rng(0).normal(size=(53, 6)), [3]), kc.RBF()
    case = "A `Reference` query of 3 x 50 pairs, 1,000 calls: time over a plain call's"
    ours, plain = repeated(k.against(Y), X), {"k(X, Y)": repeated(k, X, Y)}
    bench.time_over(case, ours, plain, at_most(1.5, aim=1), check=lambda K: assert_agree(K, rbf_kernel(X, Y)))


def test_a_small_matrix_with_noise(bench):
    X = np.random.default_rng(0).normal(size=(10, 6))
    case = "`RBF() + White()` on 10 rows, 1,000 calls: time over `RBF()`'s"
    ours, plain, expected = repeated(kc.RBF() + kc.White(), X), repeated(kc.RBF(), X), rbf_kernel(X) + np.eye(10)
    bench.time_over(case, ours, {"RBF": plain}, at_most(3, aim=1.5), check=lambda K: assert_agree(K, expected))


def test_a_gradient_in_200_gammas(bench):
    rng = np.random.default_rng(0)
    X, W, k = rng.normal(size=(2000, 200)), rng.normal(size=(2000, 2000)), kc.RBF(rng.uniform(0.002, 0.008, 200))

    def check(gradient):
        weighted = W * k(X)
        assert_agree(
            gradient[:2], np.array([-k.gamma[j] * np.sum(weighted * (X[:, [j]] - X[:, j]) ** 2) for j in (0, 1)])
        )

    case = "`contract_gradient` of RBF with 200 gammas, 2,000 rows: time over `k(X)`'s"
    ours, baselines = lambda: kc.contract_gradient(k, W, X), {"k(X)": lambda: k(X)}
    bench.time_over(case, ours, baselines, at_most(8, aim=4), check=check)
