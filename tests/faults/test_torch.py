"""What kcore.torch's module saves and owns, and PyTorch's compiler and conversions."""

import enum
import io

import numpy as np
import pandas as pd
import pytest
import torch
from hmmlearn.hmm import CategoricalHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture
from torch.testing import assert_close

import kcore as kc
from kcore.torch import Kernel
from tests.support.cases import ALL, each

X = np.random.default_rng(0).normal(size=(12, 2))
Color = enum.Enum("Color", "RED GREEN BLUE")


def through_a_file(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def values(module, *data):
    return module(*data).detach().numpy()


def table(scale, cities):
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(scale * np.arange(3), "D")
    return pd.DataFrame({"age": scale * np.arange(3.0), "city": cities, "day": days, "flag": [True, False, True]})


def mixture(rows):
    return GaussianMixture(2, random_state=np.random.RandomState(0)).fit(rows)


def markov(seed):
    return CategoricalHMM(2, n_iter=2, random_state=seed).fit(np.random.default_rng(seed).integers(3, size=(50, 1)))


TABLE, OTHER_TABLE = table(1, ["Oslo", "Lima", "Oslo"]), table(50, ["Rome", "Oslo", "Lima"])
#: The kernel that is saved, the one that it is loaded into, and input.
DIFFERENT = {
    "Gower": lambda: (kc.Gower().fit(TABLE), kc.Gower().fit(OTHER_TABLE), TABLE),
    "unfitted": lambda: (2 * kc.Gower().on(["age"]).fit(OTHER_TABLE), 3 * kc.Gower().on(["age"]), TABLE),
    "Fisher": lambda: (kc.Fisher(mixture(X)).fit(X), kc.Fisher(mixture(3 * X)).fit(3 * X), X),
    "Gaussian": lambda: (*(kc.Fisher(multivariate_normal([s, 0], [[s, 0.5], [0.5, 2]])).fit(X) for s in (1, 4)), X),
    "Markov": lambda: (kc.Marginalized(markov(0)), kc.Marginalized(markov(1)), [[0, 1, 2], [2, 2]]),
    "not learned": lambda: (kc.Matern(nu=np.inf) * kc.Polynomial(2), kc.Matern(nu=0.5) * kc.Polynomial(3), X),
    "fixed": lambda: (*(kc.RBF(np.array([g, 1])).with_bounds(gamma="fixed") for g in (0.1, 3)), X),
    "origin": lambda: (kc.RBF().on(slice(1, 2)).centered_at(X[0]), kc.RBF().on(slice(1)).centered_at(X[1]), X),
    "functions": lambda: (
        *(kc.Custom(lambda A, B: A @ B.T) ** n + kc.Radial(lambda r: np.exp(-r)) for n in (2, 3)),
        X,
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_loaded_state_gives_the_saved_values(name):
    saved, other, data = DIFFERENT[name]()
    source, target = (torch.nn.Sequential(Kernel(k)) for k in (saved, other))
    assert not np.allclose(values(target, data), saved(data))
    target.load_state_dict(through_a_file(source.state_dict()))
    assert_array_equal(values(target, data), saved(data))


@each(ALL)
def test_every_kernel_survives_its_state(case):
    k, data = case.kernel(3), case.data(5, 3)
    module = Kernel(k)
    module.load_state_dict(through_a_file(Kernel(k).state_dict()))
    assert_array_equal(module.kernel(data), k(data))
    assert repr(module.kernel) == repr(Kernel(k).kernel)


def test_levels_that_are_objects_come_from_the_modules_own_kernel():
    colors = {"color": [Color.RED, Color.GREEN], "size": [1.0, 2.0]}
    state = through_a_file(Kernel(kc.Gower().fit(colors)).state_dict())
    module = Kernel(kc.Gower().fit({"color": list(Color)[::-1], "size": [0, 5, 9]}))
    module.load_state_dict(state)
    assert_array_equal(values(module, colors), np.eye(2))
    with pytest.raises(RuntimeError, match=r"the saved kernel has <Color\.RED"):
        Kernel(kc.Gower()).load_state_dict(state)


@pytest.mark.parametrize(
    ("saved", "other", "message"),
    [
        (kc.RBF(2), kc.Matern(), "has the class RBF"),
        (kc.RBF([1, 2]), kc.RBF(1), "2 entries in theta"),
        (kc.Radial(np.cos, length_scale=2), kc.Radial(np.sinc), "has the function cos"),
        (*(kc.RBF(g).centered_at(pd.DataFrame({"a": [g]})) for g in (2, 3)), "has a DataFrame"),
    ],
)
def test_the_state_of_another_kernel_is_refused_and_changes_nothing(saved, other, message):
    module = Kernel(other)
    with pytest.raises(RuntimeError, match=message):
        module.load_state_dict(Kernel(saved).state_dict())
    assert module.kernel == other


def test_a_state_of_theta_alone_loads():
    module = torch.nn.Sequential(Kernel(kc.Matern(nu=0.5)))
    module.load_state_dict({"0.theta": torch.zeros(1, dtype=torch.float64) + np.log(2)})
    assert module[0].kernel == kc.Matern(nu=0.5, length_scale=2)
    with pytest.raises(RuntimeError, match=r"Missing key.*0\.theta"):
        module.load_state_dict({})


def test_a_state_holds_only_tensors():
    module = Kernel(kc.RBF(2))
    state = module.state_dict()
    assert_close(torch.func.functional_call(module, state, (X,)), module(X))
    module.load_state_dict({name: 0.9 * each.clone() + 0.1 * each for name, each in state.items()})
    assert module.kernel.gamma == pytest.approx(2)


def test_the_module_owns_its_kernel():
    gamma, columns, A, model = np.ones(2), [0], np.eye(2), mixture(X)
    k = kc.RBF(gamma).with_bounds(gamma="fixed") + kc.RBF(1).on(columns) + kc.Linear(A=A) + kc.Marginalized(model)
    module, expected = Kernel(k), k(X)
    gamma *= 9
    A *= 9
    columns[0] = 1
    model.fit(9 * X)
    k.set_params(k1__beta=1)
    module.kernel.get_params()["k3__A"] *= 9
    assert_array_equal(values(module, X), expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_a_round_trip_through_a_narrow_type_keeps_a_whole_exponent(dtype):
    k = kc.Formula(lambda x, y, degree: (x @ y) ** degree, parameters={"degree": 3})
    assert_allclose(values(Kernel(k).to(dtype).double(), X), (X @ X.T) ** 3, rtol=1e-12)
    assert Kernel(k).to(dtype).float().kernel == k


def test_a_float32_state_keeps_unchanged_parameters_exact_and_changed_ones_changed():
    source, target = Kernel(kc.RBF([3, 7])), Kernel(kc.RBF([1, 1]))
    source.theta.data[1] = 0.5
    target.load_state_dict(source.float().state_dict())
    assert list(target.kernel.gamma) == list(source.double().kernel.gamma) == [3, np.exp(0.5)]


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # PyTorch raises and hides this wherever its graph breaks
@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
def test_torch_compile(backend):
    module, rows = Kernel(2 * kc.Matern(nu=np.inf, length_scale=[1.0, 2.0])), torch.tensor(X, requires_grad=True)

    def loss(x):
        return module(x.sin()).sum() + module.product(x, None, x).square().sum() * module.kernel.n_dims

    def step(x):
        return torch.autograd.grad(loss(x), (x, module.theta))

    scaled = X / [1, 2]
    expected = 2 * np.exp(-((scaled[:, None] - scaled) ** 2).sum(axis=2) / 2)
    assert_allclose(values(torch.compile(module, backend=backend), rows), expected, rtol=1e-12)
    compiled = torch.compile(loss, backend=backend)
    for _ in range(2):
        assert_close(torch.autograd.grad(compiled(rows), (rows, module.theta)), step(rows))
        assert_close(torch.compile(step, backend=backend)(rows), step(rows))
        module.theta.data += 0.1
