"""Jobs bind their kernel once: they compile a fixed number of times, and read their data once."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor as TheirRegressor
from sklearn.gaussian_process import kernels as theirs

import kcore as kc
import kcore.torch
from kcore._bound import BoundKernel
from kcore._graph import graph
from kcore._kernel import compiler
from kcore._prepare import numbers
from kcore._run import contraction, plan, products
from kcore.sklearn import SVC, GaussianProcessRegressor
from tests.support.plans import compilations
from tests.support.spies import spy

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 3))
y = np.sin(X[:, 0]) + 0.1 * RNG.normal(size=60)


def cauchy(x, y, width):
    return np.mean(1 / (1 + ((x - y) / width) ** 2))


PERIODIC = kc.Periodic(5.0).with_bounds(length_scale=(0.01, 100))  # a far shorter one fails a guard
KERNELS = [
    1.0 * kc.Matern(nu=2.5, length_scale=[1.0] * 3) + kc.White(0.1),
    1.0 * PERIODIC.on([0]) * kc.RationalQuadratic() + kc.Polynomial(2, gamma=0.3).normalized() + kc.White(0.1),
    1.0 * kc.Wendland(4.0) + kc.White(0.1),
    1.0 * kc.Formula(cauchy, parameters={"width": [1.0] * 3}, declared="psd") + kc.White(0.1),
]
THEIRS = theirs.ConstantKernel() * theirs.RBF([1.0] * 3) + theirs.DotProduct() + theirs.WhiteKernel(0.1)


@pytest.fixture(autouse=True)
def nothing_compiled_yet():
    compiler._compilers.clear()


def work_of(job):
    """The compilations, reverse sweeps and programs that a job makes, and the values of theta that it tries."""
    with (
        compilations() as compiled,
        spy(plan, "Program") as programs,
        spy(BoundKernel, "at") as steps,
        spy(contraction, "sweep") as contracted,
        spy(graph, "derivatives") as derived,
    ):
        job()
    return compiled.call_count, contracted.call_count + derived.call_count, programs.call_count, steps.call_count


@pytest.mark.parametrize("k", [*KERNELS, THEIRS])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_gaussian_process_compiles_a_few_times_however_long_it_climbs(k):
    model = GaussianProcessRegressor(k, n_restarts_optimizer=3, random_state=0)
    n_compilations, n_sweeps, _, n_steps = work_of(lambda: model.fit(X, y))
    assert n_steps > 50 and n_compilations <= 6 and n_sweeps <= 6


@pytest.mark.parametrize("k", KERNELS[:3])
@pytest.mark.parametrize("method", ["exact", "neighbors"])
def test_the_likelihood_at_a_new_theta_compiles_nothing(k, method):
    model = GaussianProcessRegressor(k, method=method, optimizer=None).fit(X, y)
    model.log_marginal_likelihood(k.theta + 0.1, eval_gradient=True)
    assert work_of(lambda: model.log_marginal_likelihood(k.theta - 0.1, eval_gradient=True)) == (0, 0, 0, 1)


def test_the_likelihood_follows_edits_to_a_fitted_model():
    ours, expected = (kind(THEIRS, optimizer=None).fit(X, y) for kind in (GaussianProcessRegressor, TheirRegressor))
    edits = [
        lambda model: None,
        lambda model: model.log_marginal_likelihood(THEIRS.theta + 1, clone_kernel=False),
        lambda model: model.kernel_.set_params(k1__k1__k2=theirs.Matern([1.0] * 3)),
        lambda model: setattr(model, "y_train_", 2 * y),
        lambda model: setattr(model, "X_train_", 2 * X),
    ]
    for edit in edits:
        edit(ours), edit(expected)
        found, wanted = (np.hstack(each.log_marginal_likelihood(THEIRS.theta - 0.2, True)) for each in (ours, expected))
        assert_allclose(found, wanted, rtol=1e-8)


@pytest.mark.parametrize("k", KERNELS)
def test_learning_parameters_compiles_a_few_times(k):
    n_compilations, n_sweeps, _, n_steps = work_of(lambda: kc.learn_parameters(k, X + 100, y, max_iter=1000))
    # One checks X, one serves every theta, and one measures the rows' spacing for each set of columns.
    assert n_steps > 20 and n_compilations == 3 + (k is KERNELS[1]) and n_sweeps <= 6


@pytest.mark.parametrize("k", KERNELS[:3])
def test_a_pytorch_loop_compiles_only_in_its_first_step(k):
    module, points = kcore.torch.Kernel(k), torch.tensor(X, requires_grad=True)
    optimizer = torch.optim.Adam([module.theta, points], lr=0.01)

    def step():
        optimizer.zero_grad()
        module(points).square().mean().backward()
        optimizer.step()

    step()
    before = module.theta.detach().clone()
    assert work_of(lambda: [step() for _ in range(3)])[0] == 0
    assert (module.theta != before).all()


@pytest.mark.parametrize(
    ("kernel", "data"),
    [("rbf", X), (kc.RBF(), X), (kc.RBF(), pd.DataFrame(X)), (kc.RBF().on(["a"]), {"a": X[:, 0], "b": ["text"] * 60})],
    ids=["name", "array", "frame", "some columns"],
)
def test_an_svm_reads_its_rows_once(kernel, data):
    with spy(numbers, "read_points") as reads:
        SVC(kernel=kernel).fit(data, y > 0)
    assert reads.call_count == 1


def test_every_solver_gains_from_a_new_strategy(monkeypatch):
    class ByFeatures:
        def __init__(self, plan, support, demand):
            ((_, self.x, self.y),) = plan.leaves()

        def multiply(self, factor):
            used.append(len(factor))
            return self.x.values @ (self.y.values.T @ factor)

    used, k, rows = [], kc.Linear(), np.tile(X, (20, 1)) + RNG.normal(size=(1200, 3))
    monkeypatch.setattr(products, "STRATEGIES", [ByFeatures, *products.STRATEGIES])
    jobs = [
        lambda: assert_allclose(k.operator(X) @ y, X @ (X.T @ y)),
        lambda: kc.solve(k, X, y, 1.0, method="operator"),
        lambda: SVC(kernel=k, cache_size=1).fit(rows, rows[:, 0] > 0),
    ]
    for job in jobs:
        used.clear()
        job()
        assert used
