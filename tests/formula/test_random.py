"""Seeded random formulas against a plain loop, and their gradients against finite differences of that loop."""

import random
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kcore as kc
from tests.support.gradients import finite_differences, in_points
from tests.support.plain_loop import by_loop
from tests.support.plans import code_run_by
from tests.support.representatives import USUAL_SET

D, SEEDS = 5, range(200)
pieces = str.split
PARAMETERS = {"a": 0.7, "b": 1.3, "w": np.linspace(0.5, 1.5, D)}
CONSTANTS = {"np": np, "v": np.cos(np.arange(D)), "M": np.sin(np.arange(D * D)).reshape(D, D) / 3}
# Each is defined everywhere and grows slowly, so that a loop in float64 is a good reference.
OF_ONE = pieces("""
    -{0} abs({0}) {0}**2 {0}**3/9 np.exp(-{0}**2) np.exp(np.sin({0})) np.log(1+{0}**2) np.log1p(abs({0}))
    np.sqrt(1+{0}**2) (1+{0}**2)**-0.3 (1+abs({0}))**-2 (1+abs({0}))**b np.cos({0}) np.tan(np.tanh({0}))
    np.arctan({0}) np.arcsin(np.sin({0})/2) np.arccos(np.cos({0})/2) np.sinh(np.sin({0})) np.cosh(np.tanh({0}))
    np.arcsinh({0}) np.arccosh(2+{0}**2) np.arctanh(np.sin({0})/2) np.expm1(np.cos({0})) np.clip({0},-0.4,0.6)
    {0}/3 a*{0} 1-{0} {0}+0.3 2**np.sin({0}) np.sinc({0}+0.01) np.where({0}>0.1,np.log({0}+1),-1)
""")
OF_TWO = pieces("""
    {0}+{1} {0}-{1} {0}*{1} {0}/(1+{1}**2) np.minimum({0},{1}+0.01) np.maximum({0}-0.02,{1})
    np.where({0}<{1}+0.03,{0},{1}/2) np.where(({0}>=0.11)&~np.greater({1},0.21),1,{1})
    np.arctan2({0},2+np.cos({1})) (2+np.sin({0}))**np.cos({1}) np.hypot({0},{1}+0.1)
""")
REDUCED = pieces("""
    np.sum({0})/3 {0}.mean() np.prod(np.cos({0})) np.prod(1+np.tanh({0})/2) np.max({0}+v/50) ({0}+v/50).min()
    {0}@{1}/3 np.linalg.norm({0}+0.1) np.linalg.norm({0}+0.1,1)/3 {0}[2] {0}[-1] {0}[1:4].sum()
    {0}[::2]@{1}[[4,0,0]] np.std({0}+v)
""")
VECTORS = pieces("""
    x y x y x-y x*y (x-y)/w abs(x-y) w*(x-y)**2 x[::-1] y*v w (x-y)@M
""")


def random_source(rng, depth, is_vector):
    if depth == 0:
        return f"({rng.choice(VECTORS if is_vector else ['x[0]', 'y[3]', 'a', 'w[1]', 'x@y', 'x@x', 'y@y'])})"
    kind = rng.choice([OF_ONE, OF_TWO] if is_vector else [OF_ONE, OF_TWO, REDUCED, REDUCED, REDUCED])
    first = random_source(rng, depth - 1, is_vector or kind is REDUCED)
    second = random_source(rng, rng.randrange(depth), kind is REDUCED or (is_vector and rng.random() < 0.7))
    return f"({rng.choice(kind).format(first, second)})"


def random_function(seed):
    rng = random.Random(seed)
    source = random_source(rng, rng.choice([2, 3, 4]), is_vector=False)
    print(source)
    return eval(f"lambda x, y, a, b, w: {source}", dict(CONSTANTS))


@cache
def example(seed):
    function, rng = random_function(seed), np.random.default_rng(seed)
    X, Y = rng.normal(size=(14, D)), rng.normal(size=(9, D))
    return kc.Formula(function, parameters=PARAMETERS), X, Y, by_loop(function, X, Y, **PARAMETERS)


@cache
def seeds_with_new_code():
    """Those whose formula runs an operation, a term or a step of the interpreter that no earlier one does."""
    met, chosen = set(), set()
    for seed in SEEDS:
        k, X, Y, _ = example(seed)
        if not (code := code_run_by(k, X, Y)) <= met:
            met |= code
            chosen.add(seed)
    return chosen


@pytest.mark.parametrize("seeds", np.reshape(SEEDS, (10, -1)).tolist(), ids=lambda seeds: seeds[0])
def test_values(seeds, instruction_set):
    for seed in seeds if instruction_set == USUAL_SET else sorted(seeds_with_new_code().intersection(seeds)):
        print("seed", seed)
        k, X, Y, expected = example(seed)
        close = {"rtol": 1e-12, "atol": 1e-12}
        assert_allclose(k(X, Y), expected, **close)
        assert_allclose(k(X, Y[:1]), expected[:, :1], **close)  # which is computed as its transpose
        assert_allclose(k.paired(X[:9], Y), np.diagonal(expected), **close)


@pytest.mark.parametrize("seeds", np.arange(1000, 1100).reshape(10, -1).tolist(), ids=lambda seeds: seeds[0])
def test_gradients(seeds):
    for seed in seeds:
        check_gradients(random_function(seed), np.random.default_rng(seed))


def check_gradients(function, rng):
    k, X, Y, W = kc.Formula(function, parameters=PARAMETERS), *map(rng.standard_normal, [(3, D), (2, D), (3, 2)])

    def loss(X, Y, parameters=PARAMETERS):
        return (W * by_loop(function, X, Y, **parameters)).sum()

    close = {"rtol": 1e-6, "atol": 1e-7}
    in_theta = finite_differences(lambda theta: loss(X, Y, k.clone_with_theta(theta).parameters), k.theta, 1e-6)
    assert_allclose(kc.contract_gradient(k, W, X, Y), in_theta, **close)
    assert_allclose(np.einsum("ij,ijk", W, k(X, Y, eval_gradient=True)[1]), in_theta, **close)
    assert_allclose(kc.contract_gradient(k, W, X, Y, wrt="X"), in_points(lambda X: loss(X, Y), X), **close)
    assert_allclose(kc.contract_gradient(k, W, X, Y, wrt="Y"), in_points(lambda Y: loss(X, Y), Y), **close)


@pytest.mark.parametrize("seeds", np.arange(2000, 2060).reshape(3, -1).tolist(), ids=lambda seeds: seeds[0])
def test_a_gram_matrix_is_right_or_refused(seeds):
    outcomes = set()
    for seed in seeds:
        function, X = random_function(seed), np.random.default_rng(seed).normal(size=(7, D))
        one_way = by_loop(function, X, **PARAMETERS)
        both_ways = kc.Formula(lambda x, y, f=function, **p: f(x, y, **p) + f(y, x, **p), parameters=PARAMETERS)
        assert_allclose(both_ways(X), one_way + one_way.T, rtol=1e-12, atol=1e-12)
        outcomes.add(is_symmetric := np.allclose(one_way, one_way.T, rtol=1e-9, atol=1e-9))
        if is_symmetric:
            assert_allclose(kc.Formula(function, parameters=PARAMETERS)(X), one_way, rtol=1e-12, atol=1e-12)
        else:
            with pytest.raises((ValueError, RuntimeWarning), match="not symmetric"):
                kc.Formula(function, parameters=PARAMETERS)(X)
    assert outcomes == {True, False}
