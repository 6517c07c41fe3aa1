"""A user's own formula, and gradients in the points."""

import importlib
import importlib.util
import itertools
import time

import numpy as np
import pytest
import torch

import kcore as kc
import kcore.torch
from bench.harness.agreement import assert_agree
from bench.harness.memory import peak_memory
from bench.harness.targets import at_least, at_most
from bench.inputs import normal_pair
from bench.peers import installed
from bench.peers.with_torch import backward

COMPILERS = ["numba", "jax", "pykeops"]
#: By the name of the peers' functions: the formula as text, and its parameters.
FORMULAS = {
    "intersection": ("np.sum(np.minimum(x, y))", {}),
    "cauchy": ("np.sum(1 / (1 + ((x - y) / width) ** 2))", {"width": 1.5}),
    "laplace": ("np.sum(np.exp(-gamma * abs(x - y)))", {"gamma": 0.5}),
    "logarithm": ("-np.sum(np.log1p((x - y) ** 2))", {}),
    "sine": ("np.exp(-gamma * np.sum(np.sin(x - y) ** 2))", {"gamma": 0.1}),
}


def formula(text, parameters):
    return kc.Formula(eval(f"lambda {', '.join(['x', 'y', *parameters])}: {text}"), parameters=parameters)


def test_rbf_as_formula(bench):
    X, Y = normal_pair()
    k, built_in = formula("np.exp(-gamma * np.sum((x - y) ** 2))", {"gamma": 1 / 16}), kc.RBF(1 / 16)
    bench.time_over(
        "RBF as a `Formula`, over the built-in",
        lambda: k(X, Y),
        {"built-in": lambda: built_in(X, Y)},
        at_most(1.2, aim=1.05),
        check=lambda K: assert_agree(K, built_in(X, Y)),
    )


@pytest.mark.parametrize("name", FORMULAS)
def test_formula(bench, name):
    (X, Y), (text, parameters) = normal_pair(), FORMULAS[name]
    k, peers = formula(text, parameters), installed(bench, COMPILERS, name, X, Y, *parameters.values())
    K = bench.speedup(f"`{text}`", lambda: k(X, Y), peers, at_least(1, aim=3), compare=False)
    for label, peer in peers.items():
        assert_agree(K.sum(1) if "row sums" in label else K, peer(), name=label)


def test_first_call(bench):
    """Each call has a formula that is new to its library. Only the libraries' own start-up is left out."""
    (X, Y), widths = normal_pair(rows=(20, 5)), itertools.count(1.5)
    found = filter(importlib.util.find_spec, COMPILERS)
    calls = {name: importlib.import_module(f"bench.peers.with_{name}").first_call for name in found}
    calls["kcore"] = lambda X, Y, width: kc.Formula(lambda x, y: np.sum(1 / (1 + ((x - y) / width) ** 2)))(X, Y)
    seconds = {}
    for name, call in calls.items():
        for width in itertools.islice(widths, 4):
            start = time.perf_counter()
            K = np.asarray(call(X, Y, width))
            seconds[name] = min(seconds.get(name, np.inf), time.perf_counter() - start)
            assert_agree(K.sum(1), (1 / (1 + ((X[:, None] - Y) / width) ** 2)).sum((1, 2)), name=name)
    times = ", ".join(f"{name} {1e3 * each:,.1f} ms" for name, each in seconds.items())
    ours = seconds.pop("kcore")
    bench.figure(f"A new formula's first call, 20 x 5: {times}", min(seconds.values()) / ours, at_least(20), unit="x")


@pytest.mark.parametrize(
    ("name", "k", "target"),
    [("rbf", kc.RBF(1 / 16), at_least(2, aim=4)), ("anova", kc.ANOVA(0.5), at_least(8, aim=20))],
)
def test_backward(bench, name, k, target):
    (X, Y), W = normal_pair(), np.random.default_rng(1).normal(size=(4000, 4000))
    ours = backward(kcore.torch.Kernel(k).requires_grad_(False), X, Y, W)
    peers = installed(bench, ["torch"], f"{name}_with_backward", X, Y, W, k.gamma)
    bench.speedup(f"{type(k).__name__}, forward and backward in X", ours, peers, target)


def product_with_backward(X, Y, V, G):
    module, v = kcore.torch.Kernel(kc.RBF(1 / 16)).requires_grad_(False), torch.from_numpy(V)
    return backward(lambda x, y: module.product(x, y, v), X, Y, G)()


def product_inputs(n):
    return *normal_pair(rows=(n, n)), *np.random.default_rng(1).normal(size=(2, n, 1))


def test_product(bench):
    inputs = product_inputs(10_000)
    peers = installed(bench, ["pykeops"], "rbf_product_with_backward", *inputs, 1 / 16)
    case = "RBF `product`, forward and backward in X, 10,000 rows"
    bench.speedup(case, lambda: product_with_backward(*inputs), peers, at_least(6, aim=12))


def test_memory_product(bench):
    small, large = (peak_memory(product_with_backward, *product_inputs(n)).peak for n in (25_000, 100_000))
    case = f"The same, peak extra memory: {large / 1e6:.0f} MB at 100,000 rows, over {small / 1e6:.0f} MB at 25,000"
    bench.figure(case, large / small, at_most(4.4))
