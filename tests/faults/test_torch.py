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


def cut(cells):
    saved, other = (pd.DataFrame({"bin": pd.cut(cells, n)}) for n in (3, 2))
    return kc.Gower().fit(saved), kc.Gower({"bin": "nominal"}).fit(other), saved


TABLE, OTHER_TABLE = table(1, ["Oslo", "Lima", "Oslo"]), table(50, ["Rome", "Oslo", "Lima"])
#: The kernel that is saved, the one that it is loaded into, and input.
DIFFERENT = {
    "Gower": lambda: (kc.Gower().fit(TABLE), kc.Gower().fit(OTHER_TABLE), TABLE),
    "unfitted": lambda: (2 * kc.Gower().on(["age"]).fit(OTHER_TABLE), 3 * kc.Gower().on(["age"]), TABLE),
    "Fisher": lambda: (kc.Fisher(mixture(X)).fit(X), kc.Fisher(mixture(3 * X)).fit(3 * X), X),
    "Gaussian": lambda: (*(kc.Fisher(multivariate_normal([s, 0], [[s, 0.5], [0.5, 2]])).fit(X) for s in (1, 4)), X),
    "Markov": lambda: (kc.Marginalized(markov(0)), kc.Marginalized(markov(1)), [[0, 1, 2], [2, 2]]),
    "order": lambda: (
        *(kc.RBF([1, 0.01]).fit(pd.DataFrame(X, columns=[*c])) for c in ("ba", "ab")),
        {"a": X[0], "b": X[1]},
    ),
    "cut": lambda: cut(np.array([1, 5, 9])),
    "cut dates": lambda: cut(TABLE.day),
    "cut instants": lambda: cut(TABLE.day.dt.tz_localize("Europe/Oslo")),
    "cut durations": lambda: cut(TABLE.day - TABLE.day[0]),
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
        (kc.Gower().fit(TABLE), kc.Gower().on(["age"]), "has a fitted Gower"),
        (kc.Marginalized(mixture(X)), kc.Marginalized(markov(0)), "has the class GaussianMixture"),
        (kc.RBF([1, 2]), kc.RBF(1), "size mismatch"),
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


def moving_average(states):
    for name, tensor in states[0].items():
        tensor.mul_(1 / 3).add_(states[1][name], alpha=1 / 3).add_(states[2][name], alpha=1 / 3)
    return states[0]


@pytest.mark.parametrize("rest", [kc.Linear().on(["age"]), kc.Gower().fit(TABLE)], ids=["unfitted", "fitted"])
@pytest.mark.parametrize(
    "average",
    [
        lambda states: {name: sum(state[name] for state in states) / 3 for name in states[0]},
        lambda states: {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]},
        moving_average,
    ],
)
def test_states_can_be_averaged(average, rest):
    modules = [Kernel(kc.RBF(gamma).on(["age"]) + rest) for gamma in (1.0, 2.5, 0.05)]
    modules[0].load_state_dict(average([module.state_dict() for module in modules]))
    assert_allclose(values(modules[0], TABLE), kc.RBF(0.5)(TABLE[["age"]]) + rest(TABLE))


def test_an_average_of_different_fits_is_refused():
    modules = [Kernel(kc.Gower().fit({"c": [0, top]})) for top in (1, 3)]
    first, second = (module.state_dict() for module in modules)
    with pytest.raises(RuntimeError, match=r"fits differ|size of tensor"):
        modules[0].load_state_dict({name: (first[name] + second[name]) / 2 for name in first})


def test_a_functional_call_takes_a_state():
    module = Kernel(kc.RBF(2))
    assert list(module.state_dict()) == ["theta"]
    assert_close(torch.func.functional_call(module, module.state_dict(), (X,), strict=True), module(X))
    saved, other = (Kernel(2 * kc.Gower().fit(each)) for each in (TABLE, OTHER_TABLE))
    assert_close(torch.func.functional_call(other, saved.state_dict(), (TABLE,), strict=True), saved(TABLE))
    assert_close(torch.optim.swa_utils.AveragedModel(saved, use_buffers=True)(TABLE), saved(TABLE))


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
    source, target = Kernel(kc.RBF([3, 7])), Kernel(kc.RBF([3, 1]))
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
