"""A NumPy number gives the same result as the Python number of the same value."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kcore as kc
import kcore.dask
from kcore import pairwise
from kcore.sklearn import KernelPCA, KernelRidge
from tests.support.cases import ALL, each
from tests.support.samples import sample

X = sample("normal", 140, 3)


def narrowed(value, kind):
    if type(value) is float:
        return kind(value)
    return np.uint8(value) if type(value) is int and 0 <= value < 256 else None


@each(ALL)
@pytest.mark.parametrize("kind", [np.float16, np.float32])
def test_parameters(case, kind):
    data = case.data(6, 3)
    narrow = {key: narrowed(value, kind) for key, value in case.kernel(3).get_params().items()}
    narrow = {key: value for key, value in narrow.items() if value is not None}
    k, twin = case.kernel(3).set_params(**narrow), case.kernel(3)
    twin.set_params(**{key: value.item() for key, value in narrow.items()})
    for ours, theirs in zip(k(data, eval_gradient=True), twin(data, eval_gradient=True), strict=True):
        assert_array_equal(ours, theirs)


CALLS = {
    "divide": lambda n: (kc.RBF() / n)(X),
    "subtract": lambda n: (kc.RBF() - n)(X),
    "subtract from": lambda n: (n - kc.RBF())(X),
    "multiply": lambda n: (n * kc.RBF(0.1) * n)(X, eval_gradient=True)[1],
    "power": lambda n: (kc.RBF(0.1) ** n)(X, eval_gradient=True)[1],
    "power, sparse": lambda n: (kc.RBF(0.1) ** n).sparse(X, threshold=1e-5).toarray(),
    "exp": lambda n: (kc.Linear() / 999).exp(n)(X),
    "polynomial": lambda n: kc.RBF().polynomial([n, n, n])(X, eval_gradient=True)[0],
    "threshold": lambda n: (kc.RBF() * 999).sparse(X, threshold=n).toarray(),
    "ridge": lambda n: KernelRidge(kc.RBF(), n).fit(X, X[:, 0], np.arange(1, 141)).dual_coef_,
    "radius_for": lambda n: kc.radius_for(X, neighbors=n),
    "polynomial_kernel": lambda n: pairwise.polynomial_kernel(X / 99, degree=n, gamma=n),
    "About": lambda n: kc.Gower()([[kc.About(n, n)], [0.1], [999]]),
    "Gower's weights": lambda n: kc.Gower(weights={0: n}, ranges={1: (-0.3, n)})(X),
}
COUNTS = {
    "blocks": lambda n: np.vstack([block for _, block in kc.RBF().blocks(X, rows=n)]),
    "nystrom": lambda n: kc.nystrom(kc.RBF(), X, n).features,
    "eigenpairs": lambda n: kc.eigenpairs(kc.RBF(), X, n).values,
    "KernelPCA": lambda n: KernelPCA(kc.RBF(), n).fit(X).eigenvalues_,
    "solve": lambda n: kc.solve(kc.RBF(), X, X[:, 0], 1, method="operator", rank=n, max_iterations=n).coefficients,
    "chunks": lambda n: kcore.dask.gram(kc.RBF(), X, chunks=n).compute(scheduler="sync"),
    "on": lambda n: kc.RBF().on([n])(X.T),
    "features": lambda n: kc.Polynomial(n).features(X[:, :1] / 9),
    "substrings": lambda n: kc.Convolution(("substrings", n), kc.Spectrum(n))(["ab" * 70]),
    "width": lambda n: kc.Askey(nu=1).definiteness(n) == "psd",
}


@pytest.mark.parametrize("name", CALLS)
def test_numbers_in_expressions_and_arguments(name):
    for number in (np.float16(3.3), np.float32(3), np.uint8(3), np.int8(127)):
        assert_array_equal(CALLS[name](number), CALLS[name](number.item()))


@pytest.mark.parametrize("name", COUNTS)
def test_counts_do_not_wrap_around(name):
    assert_allclose(COUNTS[name](np.int8(127)), COUNTS[name](127), rtol=0, atol=0)


def test_a_third():
    assert (kc.RBF() / np.float32(3))([[0]])[0, 0] == 1 / 3


def test_kernels_of_different_values_differ():
    assert kc.RBF(np.float32(0.1)) != kc.RBF(0.1)
    assert kc.RBF(np.float32(0.5)) == kc.RBF(0.5)
