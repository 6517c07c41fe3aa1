"""The vector functions of src_c against mpmath, over their whole range."""

from functools import cache

import mpmath
import numpy as np
import pytest

from kcore._core.sinks import write_dense
from kcore._graph import ops, precision
from kcore._graph.graph import Graph
from kcore._graph.terms import DOT, GAUSSIAN
from kcore._graph.vectors import Vectors
from kcore._prepare.points import Points
from kcore._prepare.side import Pair
from kcore._run.plan import Plan

pytestmark = [pytest.mark.usefixtures("instruction_set"), pytest.mark.parametrize("dtype", ["f", "d"])]

FUNCTIONS = {
    "exp": (ops.exp, mpmath.exp),
    "log": (ops.log, mpmath.log),
    "log1p": (ops.log1p, mpmath.log1p),
    "tanh": (ops.tanh, mpmath.tanh),
    "cospi": (ops.cospi, mpmath.cospi),
    "sqrt": (ops.sqrt, mpmath.sqrt),
}


def run(node, count, dtype):
    """In exactly this type, which a plan left to itself would widen."""
    out = np.empty((1, count), dtype)
    plan = Plan(Graph([node]), Pair.of(range(1), range(count)), out.dtype)
    write_dense(plan.program(precision.OF_TYPE_CHARACTER[dtype]), [out])
    return out[0]


def apply(name, x, dtype):
    return run(
        FUNCTIONS[name][0](Vectors(Points(np.ones((1, 1), dtype)), Points(np.array(x, dtype)[:, None])).leaf(DOT)),
        len(x),
        dtype,
    )


@cache
def arguments_and_values(name, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    magnitudes = np.exp(rng.uniform(np.log(float(info.tiny)) + 1, np.log(float(info.max)), 1000))
    everywhere = np.concatenate([magnitudes, -magnitudes, rng.uniform(-4, 4, 1500), rng.uniform(-25, 25, 500)])
    x = {
        "exp": np.append(everywhere[abs(everywhere) < 80], rng.uniform(np.log(2 * info.tiny), np.log(info.max), 2000)),
        "log": np.append(abs(everywhere), 1 + everywhere[abs(everywhere) < 0.5]),
        "log1p": np.append(everywhere[everywhere > -1], -1 + np.geomspace(info.eps, 0.1, 50)),
        "sqrt": abs(everywhere[abs(everywhere) > 1e6 * info.tiny / info.eps]),
    }.get(name, everywhere).astype(dtype)
    with mpmath.workdps(40):
        return x, np.array([float(FUNCTIONS[name][1](mpmath.mpf(float(value)))) for value in x])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_within_a_few_units_in_the_last_place(name, dtype):
    x, exact = arguments_and_values(name, dtype)
    scale = 1 if name == "cospi" else abs(exact)
    assert np.all(abs(apply(name, x, dtype) - exact) <= 3 * np.finfo(dtype).eps * scale)


def test_ends_of_the_range(dtype):
    largest, inf = np.finfo(dtype).max, np.inf
    far = 104 if dtype == "f" else 746
    assert apply("exp", [0, -far, -1e5, -largest, -inf], dtype).tolist() == [1, 0, 0, 0, 0]
    assert apply("exp", [np.log(largest) + 0.001, largest, inf], dtype).tolist() == [inf] * 3
    assert apply("log", [1, 0, inf], dtype).tolist() == [0, -inf, inf]
    assert apply("log1p", [0, -1, inf], dtype).tolist() == [0, -inf, inf]
    assert apply("tanh", [0, inf, -inf], dtype).tolist() == [0, 1, -1]
    assert apply("cospi", [0, 1, -2, largest], dtype).tolist() == [1, -1, 1, 1]
    assert np.isnan(apply("log", [-1], dtype)).all()
    for name in FUNCTIONS:
        assert np.isnan(apply(name, [np.nan], dtype)).all(), name


def test_roots_of_squares_are_exact(dtype):
    roots = np.arange(4096) if dtype == "f" else np.random.default_rng(0).integers(2**26, size=100_000)
    assert np.array_equal(apply("sqrt", roots**2, dtype), roots)


def test_the_exp_inside_a_term(dtype):
    gaps = np.arange(0, 30, 1 / 64, dtype=dtype)  # their squares are exact
    leaf = Vectors(Points(np.zeros((1, 1), dtype)), Points(gaps[:, None])).leaf(GAUSSIAN, 1.0)
    exact = np.array([float(mpmath.exp(-(float(gap) ** 2))) for gap in gaps])
    values, info = run(leaf, len(gaps), dtype), np.finfo(dtype)
    assert np.all(abs(values - exact) <= 3 * info.eps * exact + 2 * info.tiny)
    assert values[0] == 1
    assert values[-1] == 0
