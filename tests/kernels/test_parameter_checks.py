"""Signatures, ranges and domains of the vector kernels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import kcore as kc

ERRORS = (ValueError, TypeError)

DEFAULTS = {
    "Linear": {"A": None},
    "Polynomial": {"degree": 3, "gamma": None, "coef0": 1},
    "Tanh": {"gamma": None, "coef0": -1},
    "RBF": {"gamma": None, "beta": 2},
    "PoweredExponential": {"gamma": None, "beta": 1},
    "Matern": {"nu": 1.5, "length_scale": 1},
    "RationalQuadratic": {"a": 1, "alpha": 1, "beta": 2},
    "Periodic": {"period": 1, "length_scale": 1},
    "ANOVA": {"gamma": None, "degree": 1},
    "Canberra": {"gamma": 1},
    "Truncated": {"radius": 1},
    "TruncatedProduct": {"radius": 1},
    "Triangular": {"radius": 1},
    "Askey": {"radius": 1, "nu": None},
    "Wendland": {"radius": 1, "order": 1, "dim": None},
    "AllSubsets": {"weights": 1, "degree": None},
    "Wavelet": {"scale": 1},
    "Chebyshev": {"degree": 3},
    "GeneralizedChebyshev": {"degree": 3},
    "Chi2": {"gamma": 1},
    "AdditiveChi2": {},
    "Power": {"beta": 1},
    "Log": {"gamma": 1, "beta": 1},
    "Constant": {"value": 1},
    "White": {"noise": 1},
}
PER_FEATURE = [
    ("Linear", "A"),
    ("RBF", "gamma"),
    ("Matern", "length_scale"),
    ("Periodic", "period"),
    ("ANOVA", "gamma"),
    ("Canberra", "gamma"),
    ("AllSubsets", "weights"),
    ("Wavelet", "scale"),
    *((name, "radius") for name in ("Truncated", "TruncatedProduct", "Triangular", "Askey", "Wendland")),
]
EVERY_PARAMETER = [(name, parameter) for name in DEFAULTS for parameter in DEFAULTS[name]]

# By the parameter's name; the rest just can't be negative.
OUT_OF_RANGE = {
    "coef0": [],
    "value": [],
    "beta": [-1, 0, 2.001],
    "degree": [-1, 1.5],
    "order": [-1, 1.5, 4],
    "dim": [-1, 0, 1.5],
    **{name: [-1, 0] for name in ("radius", "length_scale", "period", "scale", "nu", "a", "alpha")},
}


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults(name):
    assert getattr(kc, name)().get_params() == DEFAULTS[name]


@pytest.mark.parametrize("name", DEFAULTS)
def test_only_the_first_parameter_may_be_positional(name):
    cls = getattr(kc, name)
    with pytest.raises(TypeError):
        cls(1, 1)
    if name in ("Matern", "RationalQuadratic", "AdditiveChi2"):
        with pytest.raises(TypeError):
            cls(1)
    else:
        value = {"Linear": [1, 2], "Canberra": 0.5}.get(name, 2)
        assert cls(value).get_params()[next(iter(DEFAULTS[name]))] == value


@pytest.mark.parametrize(("name", "parameter"), EVERY_PARAMETER)
def test_bad_values_are_refused_by_name(name, parameter):
    cls = getattr(kc, name)
    bad = [np.nan, np.inf, "1", 1j, [], [[[1]]], *OUT_OF_RANGE.get(parameter, [-1])]
    if (name, parameter) == ("Matern", "nu"):
        bad.remove(np.inf)  # the Gaussian limit, as in scikit-learn
    bad += [[1, -1], [1, np.nan]] if (name, parameter) in PER_FEATURE else [[1, 1]]
    bad += [None] if DEFAULTS[name][parameter] is not None else []
    for value in bad:
        with pytest.raises(ERRORS, match=parameter):
            cls(**{parameter: value})
        k = cls()
        with pytest.raises(ERRORS, match=parameter):
            k.set_params(**{parameter: value})
        assert k == cls()


@pytest.mark.parametrize(
    ("cls", "value"),
    [
        (kc.Canberra, 0),
        (kc.Canberra, 1.001),
        (kc.Canberra, [0.5, 2]),
        (kc.Linear, [[1, 2], [2, 1]]),
        (kc.Linear, [[0, 0], [0, -1]]),
        (kc.Linear, [[2, 1], [0, 2]]),
        (kc.Linear, [[1, 0, 0], [0, 1, 0]]),
    ],
)
def test_values_that_would_break_definiteness_are_refused(cls, value):
    with pytest.raises(ValueError):
        cls(value)


def test_unknown_parameters_are_refused():
    with pytest.raises(ERRORS, match="sigma"):
        kc.RBF(sigma=1)
    with pytest.raises(ERRORS, match="sigma"):
        kc.RBF().set_params(sigma=1)


@pytest.mark.parametrize(("name", "parameter"), PER_FEATURE)
@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_per_feature_values(name, parameter, container):
    cls, value = getattr(kc, name), container([0.5, 1 / 3])
    k = cls(**{parameter: value})
    assert k.get_params()[parameter] is value
    assert k == cls(**{parameter: [0.5, 1 / 3]})
    assert k != cls(**{parameter: container([0.5, 0.25])})
    assert k != cls(**{parameter: container([0.5, 1 / 3, 1])})
    assert eval(repr(k), dict(vars(kc))) == k
    for width in (1, 3):
        with pytest.raises(ValueError, match=parameter):
            k(np.ones((2, width)))


def test_set_params_takes_effect_after_a_call():
    k, X = kc.RBF(gamma=1), [[0.0], [2.0]]
    k(X)
    k.set_params(gamma=0.25, beta=1)
    assert k(X)[0, 1] == pytest.approx(np.exp(-0.5), abs=1e-12)


def test_repr():
    assert repr(kc.RBF(0.5)) == "RBF(gamma=0.5)"
    long = kc.RBF(np.linspace(1, 2, 1500))  # NumPy would abbreviate it
    for k in (long, kc.RBF(np.float64(0.1)), kc.Chebyshev(np.int64(2))):
        assert eval(repr(k), dict(vars(kc))) == k


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("k", "row"),
    [
        (kc.Chi2(), [0.5, -1e-300]),
        (kc.AdditiveChi2(), [0.5, -1]),
        (kc.Chebyshev(), [0.5, 1]),
        (kc.Chebyshev(), [0.5, -1]),
        (kc.GeneralizedChebyshev(), [1, -1]),
        (kc.GeneralizedChebyshev(), [0, 1e200]),
    ],
    ids=repr,
)
def test_rows_outside_the_domain_are_refused(k, row, form):
    good, bad = form(np.zeros((3, 2))), form(np.array([[0, 0], [0, 0], row], float))
    calls = [("X", k, [bad]), ("Y", k, [good, bad]), ("X", k.diag, [bad]), ("Y", k.paired, [good, bad])]
    for name, method, arguments in calls:
        with pytest.raises(ValueError, match="row 2") as error:
            method(*arguments)
        error.match(rf"\b{name}\b")


def test_white_is_noise_on_the_rows_of_one_sample():
    k, X = kc.White(0.5), np.ones((3, 2))
    assert_array_equal(k(X), 0.5 * np.eye(3))
    assert_array_equal(k.diag(X), 0.5)
    assert_array_equal(k(X, X), 0)
    assert_array_equal(k.paired(X, X), 0)
