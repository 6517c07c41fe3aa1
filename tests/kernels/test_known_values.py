"""Values known from elsewhere. They hold kcore and the suite's own reference formulas to account alike."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kcore as kc
from tests.support import formulas
from tests.support.shared import load_reference


@pytest.fixture(params=["kcore", "formulas"])
def gram(request):
    def compute(name, params, X, Y=None):
        if request.param == "kcore":
            return getattr(kc, name)(**params)(X, Y)
        return formulas.gram(formulas.BY_CLASS[name], X, X if Y is None else Y, **params).astype(float)

    return compute


# Class, parameters, x, y, k(x, y).
EXACT = [
    ("Linear", {"A": [[2, 1], [1, 3]]}, [1, 2], [3, 4], 40),
    ("Linear", {"A": [[1, 1], [1, 1]]}, [1, 2], [3, 4], 21),
    ("Linear", {"A": [2, 0]}, [1, 2], [3, 4], 6),
    ("Polynomial", {"degree": 2, "gamma": 1, "coef0": 0}, [1, 2], [3, 4], 121),
    ("Polynomial", {}, [1, 2], [3, 4], 6.5**3),
    ("Tanh", {}, [0], [0], math.tanh(-1)),
    ("RBF", {}, [0, 0], [3, 4], math.exp(-12.5)),
    ("RBF", {"gamma": 1, "beta": 1}, [0, 0], [3, 4], math.exp(-7)),
    ("RBF", {"gamma": 1, "beta": 1}, [1], [0], math.exp(-1)),
    ("PoweredExponential", {"gamma": 1}, [0, 0], [3, 4], math.exp(-5)),
    ("PoweredExponential", {}, [0, 0], [3, 4], math.exp(-2.5)),
    ("Matern", {}, [0], [1], (1 + 3**0.5) * math.exp(-(3**0.5))),
    ("RationalQuadratic", {}, [0, 0], [3, 4], 1 / 26),
    ("RationalQuadratic", {"a": 5, "alpha": 3, "beta": 1}, [0, 0], [3, 4], 1 / 8),
    ("Periodic", {}, [0, 0], [7.25, 0.5], math.exp(-3)),
    ("ANOVA", {}, [0, 0], [0, 2], 1 + math.exp(-2)),
    ("Canberra", {}, [0, 1, -2], [0, 3, 2], 1 / 2),
    ("Truncated", {}, [0, 0], [0.5, 3], 1 / 4),
    ("TruncatedProduct", {}, [0, 0], [0.5, 0.25], 3 / 8),
    ("Triangular", {}, [0, 0], [0.375, 0.5], 3 / 8),
    ("Askey", {}, [0, 0], [0.75, 0], 1 / 8),
    ("Wendland", {"order": 0}, [0, 0], [0.5, 0], 1 / 4),
    ("Wendland", {}, [0, 0], [0.5, 0], 3 / 16),
    ("Wendland", {"order": 2}, [0], [0.5], 11 / 64),
    ("AllSubsets", {}, [1, 2, 3], [4, 5, 6], 1045),
    ("AllSubsets", {"degree": 1}, [1, 2, 3], [4, 5, 6], 32),
    ("AllSubsets", {"degree": 2}, [1, 2, 3], [4, 5, 6], 292),
    ("AllSubsets", {"degree": 3}, [1, 2, 3], [4, 5, 6], 720),
    ("Chi2", {}, [1, 2, 0], [3, 5, 0], math.exp(-16 / 7)),
    ("AdditiveChi2", {}, [1, 2, 0], [3, 5, 0], 6 / 4 + 20 / 7),
    ("Power", {}, [0, 0], [3, 4], -5),
    ("Log", {}, [0, 0], [3, 4], -math.log(6)),
    ("Constant", {}, [0], [1], 1),
    ("White", {}, [0], [0], 0),
]
TO_SIX_PLACES = [
    ("Wavelet", {}, [0], [1], -0.108112),
    ("Chebyshev", {}, [0.5, 0.2], [-0.3, 0.4], 1.019996),
    ("GeneralizedChebyshev", {}, [0.5, 0.2], [-0.3, 0.4], 0.613310),
]


@pytest.mark.parametrize(("name", "params", "x", "y", "value"), EXACT)
def test_exact_values(gram, name, params, x, y, value):
    assert gram(name, params, [x], [y])[0, 0] == pytest.approx(value, rel=1e-12, abs=1e-12)


@pytest.mark.parametrize(("name", "params", "x", "y", "value"), TO_SIX_PLACES)
def test_rounded_values(gram, name, params, x, y, value):
    assert gram(name, params, [x], [y])[0, 0] == pytest.approx(value, abs=5e-7)


def test_triangular_is_indefinite_on_a_grid(gram):
    K = gram("Triangular", {"radius": 2**0.5}, list(np.ndindex(5, 5)))
    assert np.linalg.eigvalsh(K)[0] == pytest.approx(1 - 2 * 3**0.5 + 6**0.5, abs=25e-12)


def test_tanh_is_not_even_conditionally_definite(gram):
    K, J = gram("Tanh", {"gamma": 1}, [[0], [1], [2]]), np.eye(3) - 1 / 3
    assert np.linalg.eigvalsh(J @ K @ J)[0] == pytest.approx(-0.3297, abs=5e-5)


FROM_R = {
    "vanilladot": lambda p: ("Linear", {}),
    "rbfdot": lambda p: ("RBF", {"gamma": p["sigma"]}),
    "laplacedot": lambda p: ("PoweredExponential", {"gamma": p["sigma"]}),
    "polydot": lambda p: ("Polynomial", {"degree": p["degree"], "gamma": p["scale"], "coef0": p["offset"]}),
    "tanhdot": lambda p: ("Tanh", {"gamma": p["scale"], "coef0": p["offset"]}),
    "anovadot": lambda p: ("ANOVA", {"gamma": p["sigma"], "degree": p["degree"]}),
    "canberra": lambda p: ("Canberra", {}),
    "wendland": lambda p: ("Wendland", {"radius": p["aRange"], "order": p["k"], "dim": p["dimension"]}),
    "matern": lambda p: (
        "Matern",
        {"nu": p["smoothness"], "length_scale": p["range"] * math.sqrt(2 * p["smoothness"])},
    ),
    "power_exponential": lambda p: ("PoweredExponential", {"gamma": p["aRange"] ** -p["p"], "beta": p["p"]}),
    "truncated": lambda p: ("Truncated", {"radius": p["gamma"]}),
    "triangular": lambda p: ("Triangular", {"radius": p["a"]}),
}


@pytest.mark.parametrize("file", ["kernlab_vector", "stats_canberra", "fields_wendland", "fields_matern", "typed_in_r"])
def test_values_from_r(gram, file):
    cases = load_reference(file)
    assert cases
    for case in cases:
        params, X = case["params"], np.array(case["X"], float)
        K = gram(*FROM_R[params["kind"]](params), X, case["Y"])
        if params.get("zero_over_zero") == "skip":
            # R averages over the features that aren't zero in both rows.
            K = 1 - (1 - K) / ((X[:, None] != 0) | (X != 0)).mean(-1)
        assert_allclose(K, case["K"], rtol=0, atol=1e-12 * np.abs(case["K"]).max(), err_msg=case["name"])
