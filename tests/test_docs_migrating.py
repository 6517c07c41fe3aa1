"""Each conversion in docs/migrating.md, evaluated as printed, gives the other library's values."""

import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import kernels as gaussian_process
from sklearn.metrics import pairwise

import kcore as kc
from kcore.sklearn import KernelPCA
from tests.support.manual import KCORE, code, table
from tests.support.shared import load_reference

X, Y = np.random.default_rng(0).uniform(0.1, 2, size=(2, 7, 3))


def rows(heading):
    return [(code(theirs), code(ours), note) for theirs, ours, note in table("migrating.md", heading)]


def each(heading):
    return pytest.mark.parametrize(("theirs", "ours", "note"), rows(heading), ids=[row[0] for row in rows(heading)])


def in_kcore(expression, values):
    return eval(expression, KCORE | {"math": math} | values)


def name_of(call):
    return call.partition("(")[0]


def assert_same(found, expected):
    assert_allclose(found, expected, rtol=0, atol=1e-12 * np.abs(expected).max())


# scikit-learn, by running it.


@each("Pairwise functions")
def test_pairwise_functions(theirs, ours, note):
    values = {"X": X, "Y": Y, "degree": 4, "gamma": 0.3, "coef0": 0.7}
    assert_same(in_kcore(ours, values), eval(theirs, vars(pairwise) | values))


def test_every_pairwise_kernel_has_a_row():
    listed = {name_of(theirs) for theirs, *_ in rows("Pairwise functions")}
    assert listed == {function.__name__ for function in pairwise.kernel_metrics().values()}


@each("Gaussian-process kernels")
def test_gaussian_process_kernels(theirs, ours, note):
    values = {"length_scale": 0.7, "nu": 2.5, "alpha": 1.3, "periodicity": 1.7}
    values |= {"sigma_0": 0.6, "constant_value": 3, "noise_level": 0.2}
    expected, found = eval(theirs, vars(gaussian_process) | values), in_kcore(ours, values)
    A, B = (X[:, :1], Y[:, :1]) if "one feature only" in note else (X, Y)
    assert_same(found(A), expected(A))
    assert_same(found(A, B), expected(A, B))
    if "keeps `theta`" in note:
        assert_same(found.theta, expected.theta)
        assert_same(found(A, eval_gradient=True)[1], expected(A, eval_gradient=True)[1])


# kernlab, by the matrices that it computed.


@each("From kernlab")
def test_kernlab(theirs, ours, note):
    kind = "_".join([name_of(theirs), *re.findall(r'type="(\w+)"', theirs)])
    cases = load_reference("kernlab_vector") + load_reference("kernlab_string")
    cases = [case for case in cases if case["params"]["kind"] == kind]
    assert cases
    for case in cases:
        params, samples = case["params"], [case["X"], case["Y"] or case["X"]]
        k = in_kcore(ours, params | {"decay": params.get("lambda")})
        if note.startswith('Append `"\\n"`'):
            samples = [[row + "\n" for row in sample] for sample in samples]
        # The table gives kernlab's default, which for stringdot is normalized=TRUE.
        assert_same((k if params.get("normalized", True) else k.kernel)(*samples), case["K"])


def test_kernlab_kpca():
    conversions = {name_of(theirs): ours for theirs, ours, _ in rows("From kernlab")}
    for case in load_reference("kernlab_kpca"):
        params = case["params"]
        model = KernelPCA(in_kcore(conversions[params["kernel"]], params), params["features"]).fit(case["X"])
        assert_same(model.eigenvalues_ / len(case["X"]), case["K"][0])


# MLKernels.jl, by its formulas.

SQUARED, DOT = cdist(X, Y, "sqeuclidean"), X @ Y.T


def matern(nu, rho):
    z = np.sqrt(2 * nu * SQUARED) / rho
    return 2 ** (1 - nu) * z**nu * special.kv(nu, z) / special.gamma(nu)


#: name -> (its arguments, the matrix as a function of them)
MLKERNELS = {
    "SquaredExponentialKernel": ([0.7], lambda alpha: np.exp(-alpha * SQUARED)),
    "RadialBasisKernel": ([0.7], lambda sigma: np.exp(-SQUARED / sigma**2 / 2)),
    "ExponentialKernel": ([0.7], lambda alpha: np.exp(-alpha * np.sqrt(SQUARED))),
    "GammaExponentialKernel": ([0.7, 0.3], lambda alpha, gamma: np.exp(-alpha * SQUARED**gamma)),
    "RationalQuadraticKernel": ([0.7, 1.3], lambda alpha, beta: (1 + alpha * SQUARED) ** -beta),
    "GammaRationalQuadraticKernel": ([0.7, 1.3, 0.3], lambda alpha, beta, gamma: (1 + alpha * SQUARED**gamma) ** -beta),
    "MaternKernel": ([1.2, 0.7], matern),
    "PeriodicKernel": ([0.7], lambda alpha: np.exp(-alpha * (np.sin(X[:, None] - Y) ** 2).sum(axis=2))),
    "LinearKernel": ([0.7, 1.3], lambda a, c: a * DOT + c),
    "PolynomialKernel": ([0.7, 1.3, 4], lambda a, c, d: (a * DOT + c) ** d),
    "ExponentiatedKernel": ([0.7], lambda alpha: np.exp(alpha * DOT)),
    "SigmoidKernel": ([0.2, 0.3], lambda a, c: np.tanh(a * DOT + c)),
    "PowerKernel": ([0.3], lambda gamma: SQUARED**gamma),
    "LogKernel": ([0.7, 0.3], lambda alpha, gamma: np.log1p(alpha * SQUARED**gamma)),
}
NOT_MERCER = {"SigmoidKernel": "unknown", "PowerKernel": "nd", "LogKernel": "nd"}


@each("From MLKernels.jl")
def test_mlkernels(theirs, ours, note):
    name, *parameters = re.findall(r"\w+", theirs)
    arguments, formula = MLKERNELS[name]
    k = in_kcore(ours, dict(zip(parameters, arguments, strict=True)))
    assert_same(k(X, Y), formula(*arguments))
    assert k.definiteness() == NOT_MERCER.get(name, "psd")


@each("Functions")
def test_mlkernels_functions(theirs, ours, note):
    gram, centring = np.exp(-cdist(X, X, "sqeuclidean")), np.eye(len(X)) - 1 / len(X)
    expected = {
        "kernelmatrix": np.exp(-SQUARED),
        "kernelmatrix!": np.exp(-SQUARED),
        "kernel": np.exp(-SQUARED[0, 0]),
        "centerkernelmatrix": centring @ gram @ centring,
        "ismercer": True,
        "isnegdef": False,
        "isstationary": True,
        "isisotropic": True,
        "nystrom": gram,  # at full rank
    }[name_of(theirs)]
    found = in_kcore(ours, {"k": kc.RBF(1), "X": X, "Y": Y, "x": X[0], "y": Y[0], "K": gram.copy(), "rank": len(X)})
    if isinstance(found, kc.Nystrom):
        found = found.features @ found.features.T
    assert_same(found, expected)
