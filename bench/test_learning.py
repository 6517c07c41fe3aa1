"""Gradients, and kernels inside scikit-learn."""

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as gp
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import kcore as kc
from bench.harness.agreement import assert_agree
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from kcore._bound import BoundKernel
from kcore._learning.targets import centered_targets
from tests.support.shared import load_data


def twin_kernels(n_features):
    return 1.0 * kc.RBF([0.5] * n_features) + kc.White(1), 1.0 * gp.RBF([1] * n_features) + gp.WhiteKernel(1)


def test_gaussian_process_optimum(bench):
    rng = np.random.default_rng(0)
    X, new = rng.normal(size=(2, 300, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + np.tanh(X[:, 2]) + 0.1 * rng.normal(size=300)
    ours, theirs = (GaussianProcessRegressor(k).fit(X, y) for k in twin_kernels(3))
    gaps = [
        ours.log_marginal_likelihood_value_ - theirs.log_marginal_likelihood_value_,
        *(2 * ours.kernel_.k1.k2.gamma) ** -0.5 / theirs.kernel_.k1.k2.length_scale - 1,
        *ours.predict(new) - theirs.predict(new),
    ]
    case = "Gaussian process: largest gap to scikit-learn's likelihood, length scales and predictions"
    bench.figure(case, np.abs(gaps).max(), at_most(1e-4))


def test_gradient(bench):
    X = np.random.default_rng(0).normal(size=(2000, 8))
    ours, theirs = twin_kernels(8)
    # log gamma = -2 log length_scale - log 2
    assert_agree(ours(X[:300], eval_gradient=True)[1] * [1, *[-2] * 8, 1], theirs(X[:300], eval_gradient=True)[1])

    def matrix_only(k):
        return lambda: k(X, eval_gradient=True)[0]

    case = "`Constant * RBF(per feature) + White` with its gradient, 2,000 x 8"
    bench.speedup(case, matrix_only(ours), {"scikit-learn": matrix_only(theirs)}, at_least(6, aim=15))


def test_memory_alignment(bench):
    X = np.random.default_rng(0).normal(size=(10_000, 16))
    Z = centered_targets(X[:, 0] * X[:, 1] > 0, len(X), "auto")
    extra = peak_memory(lambda: BoundKernel.of(kc.RBF([1 / 16] * 16), X).alignment(Z, True)).peak
    bench.figure(
        "One alignment value and gradient, 10,000 x 16: peak extra memory", extra / 1e6, at_most(200), unit="MB"
    )


def test_letter_accuracy(bench):
    letter = load_data("letter")
    X, y = letter.drop(columns="lettr").to_numpy(float), letter["lettr"]
    X = StandardScaler().fit(X[:3000]).transform(X)
    model = SVC(C=10, kernel=kc.ANOVA(0.5, degree=3).normalized()).fit(X[:3000], y[:3000])
    bench.figure(
        "letter, SVC with normalised ANOVA: accuracy", model.score(X[3000:4000], y[3000:4000]), at_least(0.899)
    )
