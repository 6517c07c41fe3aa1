"""kcore.torch against PyTorch's own checks and expressions."""

import copy
import gc
import pickle
import weakref
from unittest import mock

import numpy as np
import pytest
import torch
from torch.func import functional_call
from torch.testing import assert_close

import kcore as kc
import kcore.torch
from kcore._bound import BoundKernel
from tests.support import scheduler
from tests.support.cases.formula import cauchy
from tests.support.forked import run_forked
from tests.support.platforms import needs_fork
from tests.support.process import run_python

KERNELS = [
    2.0 * kc.RBF([0.3, 0.5, 0.2]) + kc.White(0.1),
    kc.Matern(nu=2.5) * kc.Polynomial(2, gamma=0.5).normalized(),
    kc.Formula(cauchy, parameters={"width": [1, 2, 3]}),
    kc.Linear(),
]


def normal(*shape, dtype=torch.float64):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), dtype=dtype, requires_grad=True)


class Product(kcore.torch.Kernel):
    forward = kcore.torch.Kernel.product


@pytest.mark.parametrize("k", KERNELS, ids=lambda k: type(k).__name__)
def test_gradcheck(k):
    X, Y, theta = normal(5, 3), normal(4, 3), torch.tensor(k.theta, requires_grad=True)
    for module, inputs in [
        (kcore.torch.Kernel(k), (X, Y)),
        (kcore.torch.Kernel(k), (X,)),
        (Product(k), (X, Y, normal(4, 2))),
        (Product(k), (X, None, normal(5))),
    ]:
        assert torch.autograd.gradcheck(
            lambda t, *rest, m=module: functional_call(m, {"theta": t}, rest), (theta, *inputs)
        )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_against_an_expression(dtype):
    module = kcore.torch.Kernel(kc.RBF(0.3)).to(dtype)
    X, Y, V = normal(150, 3, dtype=dtype), normal(130, 3, dtype=dtype), normal(130, 2, dtype=dtype)
    inputs = module.theta, X, Y, V
    theta, x, y, v = (each.double() for each in inputs)
    expected = torch.exp(-theta.exp() * (x[:, None] - y).square().sum(-1)) @ v
    gradients = torch.autograd.grad(expected.square().mean(), inputs)
    for found in (module(X, Y) @ V, module.product(X, Y, V)):
        assert_close(found, expected.to(dtype))
        assert_close(torch.autograd.grad(found.square().mean(), inputs), gradients)


def test_one_tensor_as_both_arguments():
    module, X = kcore.torch.Kernel(kc.ANOVA(0.5)), normal(6, 3)
    assert_close(*(torch.autograd.grad(K.sin().sum(), X) for K in (module(X), module(X, X))))


def test_the_kernel_follows_an_optimiser_and_the_original_stays():
    k, X = kc.RBF(1.0), normal(20, 2).detach()
    module, target = kcore.torch.Kernel(k), torch.from_numpy(kc.RBF(0.2)(X.numpy()))
    assert module.kernel == k
    optimiser = torch.optim.LBFGS(module.parameters(), line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        (value := (module(X) - target).square().sum()).backward()
        return value

    optimiser.step(loss)
    assert (module.kernel.gamma, k.gamma) == (pytest.approx(0.2, rel=1e-4), 1)
    restored = kcore.torch.Kernel(k)
    restored.load_state_dict(module.state_dict())
    assert restored.kernel == copy.deepcopy(module).kernel == pickle.loads(pickle.dumps(module)).kernel == module.kernel


def test_tensors_are_not_copied():
    X, seen = normal(6, 3), []
    module = kcore.torch.Kernel(kc.Custom(lambda A, B: seen.append(A) or A @ B.T))
    module(X)
    assert np.shares_memory(seen[0], X.detach().numpy())
    with mock.patch.object(BoundKernel, "dense", return_value=(matrix := np.ones((6, 6)))):
        assert module(X).data_ptr() == matrix.ctypes.data


def test_tuples_and_other_input():
    module = kcore.torch.Kernel(kc.TensorProduct(kc.RBF(0.5), kc.Linear()))
    assert torch.autograd.gradcheck(lambda A, B: module((A, B)), (normal(4, 2), normal(4, 1)))
    on_words, words = kcore.torch.Kernel(3.0 * kc.Spectrum(2)), ["abab", "bab"]
    on_words(words).sum().backward()
    assert on_words.theta.grad.item() == pytest.approx(3 * (5 + 3 + 3 + 2))


def test_an_array_may_change_before_the_backward_pass():
    module, X, Y = kcore.torch.Kernel(kc.Linear()), normal(4, 2), np.ones((3, 2))
    K = module(X, Y)
    Y[:] = 100
    assert_close(torch.autograd.grad(K.sum(), X)[0], torch.full_like(X, 3))


def test_a_loss_does_not_keep_its_inputs_after_the_backward_pass():
    module, rows = kcore.torch.Kernel(kc.RBF(0.5)), np.ones((4, 2))
    alive = weakref.ref(rows)
    losses = [module(X := torch.from_numpy(rows)).sum(), module.product(X, None, X).sum()]
    sum(losses).backward()
    del X, rows
    gc.collect()
    assert alive() is None


def test_nan_passes_through_the_backward_pass():
    module, X = kcore.torch.Kernel(kc.RBF(0.5)), normal(4, 2)
    for result in (module(X), module.product(X, None, np.ones(4))):
        with pytest.warns(RuntimeWarning, match="gradient in X is not finite"):
            assert torch.autograd.grad((result * np.nan).sum(), X)[0].isnan().all()
    module.theta.data[:] = np.nan
    assert "nan" in repr(module)


def test_refusals():
    module, X = kcore.torch.Kernel(kc.RBF(0.5)), normal(4, 2)
    with pytest.raises(ValueError, match="Y is on the device meta"):
        module(X, X.to("meta"))
    with pytest.raises(ValueError, match="theta is on the device meta"):
        copy.deepcopy(module).to("meta")(X)
    with pytest.raises(ValueError, match=r"4 columns.*\(3, 2\)"):
        module.product(X, X, X[:3])
    for rows in (list(X), {"a": X[:, 0]}):
        with pytest.raises(RuntimeError, match="requires grad"):
            module(rows)
    with pytest.raises(TypeError, match="Custom has no derivative"):
        kcore.torch.Kernel(kc.Custom(np.inner))(X).sum().backward()
    (slopes,) = torch.autograd.grad(module(X).sum() + X.pow(3).sum(), X, create_graph=True)
    with pytest.raises(RuntimeError, match="first derivatives only"):
        slopes.sum().backward()
    K = module(points := X.clone())
    points += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        K.sum().backward()


@pytest.mark.skipif(not scheduler.has_openmp, reason="the build has no threads")
@pytest.mark.parametrize("limit", [1, 2])
def test_it_keeps_to_pytorchs_threads(limit):
    with kc.threads(3), mock.patch.object(torch, "get_num_threads", return_value=limit):
        K = kcore.torch.Kernel(kc.ANOVA(1.0))(normal(600, 16))
        assert scheduler.threads_used() == limit
        K.sum().backward()
        assert scheduler.threads_used() == limit


def test_importing_kcore_does_not_load_it():
    assert run_forked("import sys, kcore, kcore.sklearn; print('torch' in sys.modules)") == "False"


@needs_fork
@pytest.mark.parametrize("first", ["torch", "kcore"])
def test_both_libraries_take_turns_on_threads_and_survive_a_fork(first):
    code = f"""
        import os, {first}
        import torch, kcore as kc, kcore.torch

        module, X = kcore.torch.Kernel(kc.RBF(0.5)), torch.ones(500, 16, requires_grad=True)
        for _ in range(5):
            (module(X) @ module(X)).sum().backward()
        if not os.fork():
            torch.set_num_threads(1)  # as a DataLoader's worker does
            os._exit(int(module(X).sum().item() != 500 * 500))
        print(os.wait()[1])
    """
    assert run_python(code, PYTHONWARNINGS="ignore") == "0"
