"""Each main job on 1, 2, 4, ... threads, up to as many as the machine has."""

import numpy as np
import pytest
from sklearn import datasets
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits

import kcore as kc
from bench.harness.machine import usable_cores
from bench.harness.targets import at_least
from bench.inputs import normal_pair, uniform_points
from kcore.sklearn import SVC, GaussianProcessRegressor
from tests.support.shared import load_data

USUAL, SVM = at_least(1.75, aim=1.9), at_least(1.6, aim=1.8)


def noisy(X):
    return np.sin(6 * X[:, 0]) * np.cos(5 * X[:, 1]) + 0.1 * np.random.default_rng(1).standard_normal(len(X))


def matrix():
    X, Y = normal_pair()
    return lambda: kc.ANOVA(1 / 16)(X, Y)


def solve(n_rows, width, kernel, method):
    X = np.random.default_rng(0).random((n_rows, width))
    return lambda: kc.solve(kernel, X, noisy(X), 0.1, method=method).coefficients


def eigenpairs():
    (X,) = normal_pair(rows=[20_000])
    return lambda: kc.eigenpairs(kc.RBF(1 / 16), X, 10).vectors


def factor():
    X = np.random.default_rng(0).random((200_000, 2))
    return lambda: kc.factor(kc.Matern(length_scale=0.1), X, ridge=0.01).matrix.data


def gaussian_process():
    X = np.random.default_rng(0).random((120_000, 2))
    model, y = GaussianProcessRegressor(1 * kc.Matern() + kc.White()), noisy(X)
    return lambda: model.fit(X[:100_000], y[:100_000]).predict(X[100_000:], return_std=True)


def csr(kernel, X):
    return lambda: kernel.sparse(X).data


def by_tree():
    X, radius = uniform_points(1_000_000, 3, 30)
    return csr(kc.Wendland(radius), X)


def nearest(X):
    return lambda: kc.RBF().nearest(X, neighbors=10).indices


def svc(X, y, **arguments):
    return lambda: SVC(**arguments).fit(X, y).dual_coef_


def letter():
    data = load_data("letter")
    return svc(scale(data.drop(columns="lettr").to_numpy(float)), data["lettr"].to_numpy(str) < "N", C=10, gamma=0.2)


#: name -> (a function that makes the job, the target for two threads)
JOBS = {
    "ANOVA matrix, 4,000 x 4,000 x 16": (matrix, at_least(1.8, aim=1.95)),
    "`solve`, RBF, 20,000 x 8": (lambda: solve(20_000, 8, kc.RBF(2), "auto"), USUAL),
    "`solve`, Wendland, 200,000 x 2": (lambda: solve(200_000, 2, kc.Wendland(0.01), "auto"), USUAL),
    "`solve` by Cholesky, 13,000 x 8": (lambda: solve(13_000, 8, kc.RBF(2), "dense"), USUAL),
    "`eigenpairs`, 10 of 20,000 x 16": (eigenpairs, USUAL),
    "`factor`, 200,000 x 2": (factor, USUAL),
    "Gaussian process, 100,000 x 2: learning, and 20,000 deviations": (gaussian_process, USUAL),
    "CSR, Wendland, 1,000,000 x 3": (by_tree, USUAL),
    "CSR, Truncated, 300,000 x 4": (
        lambda: csr(kc.Truncated(1.5e-5), np.random.default_rng(0).random((300_000, 4))),
        USUAL,
    ),
    "CSR, Wendland, 30,000 x 16": (lambda: csr(kc.Wendland(3.2), *normal_pair(rows=[30_000])), USUAL),
    "`nearest`, 10 of 1,000,000 x 3": (lambda: nearest(uniform_points(1_000_000, 3, 1)[0]), USUAL),
    "`nearest`, 10 of 40,000 x 32": (lambda: nearest(*normal_pair(32, rows=[40_000])), USUAL),
    "`SVC.fit`, letter in two classes, 20,000 rows": (letter, SVM),
    "`SVC.fit`, 20,000 x 20 simulated rows": (lambda: svc(*datasets.make_classification(20_000, random_state=0)), SVM),
}


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
@pytest.mark.parametrize("name", JOBS)
def test_scaling(bench, name):
    """BLAS is limited too. Results must have the same bits."""
    make, target = JOBS[name]
    job, counts = make(), sorted({1, usable_cores(), *(2**i for i in range(usable_cores().bit_length()))})

    def on(count):
        def run():
            with threadpool_limits(count), kc.threads(count):
                return job()

        return run

    bench.scaling(name, {count: on(count) for count in counts}, target)
