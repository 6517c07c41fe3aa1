"""Small problems in the core, groups of classes and trial working sets all reach the optimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import svm

from kcore._solvers.svm import dual, matrices, problems
from kcore.sklearn import SVC, SVR, OneClassSVM
from tests.support.spies import spy

SMALL_CACHE = 0.1  # which leaves working sets of 256


def blobs(sizes, width=4, distance=1.0):
    """The rows are sorted by class."""
    rng, y = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    return rng.normal(size=(len(y), width)) + distance * rng.normal(size=(len(sizes), width))[y], y


def worst_violation(model, X, y):
    """Of the optimality conditions for two classes."""
    multipliers, margins = np.zeros(len(y)), model.decision_function(X) * (2 * y - 1)
    multipliers[model.support_] = abs(model.dual_coef_[0])
    assert multipliers.max() <= model.C and abs(model.dual_coef_.sum()) < 1e-9 * multipliers.sum()
    return max((1 - margins)[multipliers < model.C].max(initial=0), (margins - 1)[multipliers > 0].max())


def assert_same_decisions(X, y, weights=None, **options):
    options |= {"gamma": 0.2, "tol": 1e-6, "decision_function_shape": "ovo"}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (SVC, svm.SVC))
    assert_allclose(ours.decision_function(X[::9]), theirs.decision_function(X[::9]), atol=1e-4)


@pytest.mark.parametrize("sizes", [[1, 1], [1] * 20, [4] * 40, [1, 90, 2, 30]], ids=["two", "ones", "fours", "uneven"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_core_solves_small_classes(sizes, is_weighted):
    X, y = blobs(sizes)
    weights = np.random.default_rng(1).uniform(0.1, 3, len(y)) if is_weighted else None
    with spy(dual, "solve") as in_python:
        assert_same_decisions(X, y, weights)
    assert not in_python.called


def test_small_classes_share_matrices_when_the_whole_does_not_fit():
    X, y = blobs([8] * 30 + [100])
    with spy(problems, "_solve_groups") as in_groups, spy(dual, "solve") as in_python:
        assert_same_decisions(X, y, cache_size=SMALL_CACHE)
    assert in_groups.called and in_python.call_count == 30  # the pairs with the large class


@pytest.mark.parametrize("sizes", [[5, 5, 100, 100], [5, 5, 5, 100, 100]])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_two_classes_without_weight_on_a_matrix_that_is_not_stored(sizes, kernel):
    X, y = blobs(sizes)
    options, is_kept = {"kernel": kernel, "gamma": 0.2, "tol": 1e-6}, y >= len(sizes) - 2
    with spy(problems, "_solve_groups") as in_groups:
        model = SVC(cache_size=SMALL_CACHE, **options).fit(X, y, is_kept.astype(float))
    assert in_groups.called
    assert_array_equal(model.predict(X), svm.SVC(**options).fit(X[is_kept], y[is_kept]).predict(X))


def test_probabilities_with_copies_and_a_class_of_one_row():
    X, y = blobs([20, 20, 20, 1], distance=4)
    X, y = np.vstack([X, X[:30]]), np.append(y, y[:30])
    model = SVC(probability=True).fit(X, y)
    found = model.predict_proba(X)
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(found.argmax(axis=1)[y < 3], y[y < 3])
    assert_allclose(model.predict_proba(X[:1]), found[:1], atol=1e-12)


@pytest.mark.parametrize(("distance", "are_all_trials"), [(3, True), (0.1, False)])
def test_trials_settle_distant_classes_and_give_way_on_mixed_ones(distance, are_all_trials):
    X, y = blobs([650, 650], width=10, distance=distance)
    with spy(dual._Solver, "improve") as improve:
        model = SVC(gamma=0.005).fit(X, y)
    trials = [call.args[3].is_trial for call in improve.call_args_list]
    assert trials[0] and all(trials) == are_all_trials
    assert worst_violation(model, X, y) <= model.tol


@pytest.mark.parametrize("kinds", [(SVR, svm.SVR), (OneClassSVM, svm.OneClassSVM)], ids=["SVR", "OneClassSVM"])
def test_trials_in_regression_and_novelty_detection(kinds):
    X = np.sort(np.random.default_rng(0).normal(size=(1300, 2)), axis=0)
    options = {"gamma": 0.1, "tol": 1e-6} | ({} if kinds[0] is SVR else {"nu": 0.003})
    with spy(dual._Solver, "improve") as improve:
        ours, theirs = (kind(**options).fit(X, X[:, 0]) for kind in kinds)
    assert improve.call_args_list[0].args[3].is_trial
    method = "predict" if kinds[0] is SVR else "decision_function"
    assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-4)


def test_a_slow_kernel_whose_matrix_nearly_fills_the_cache():
    """After the trials the matrix is stored, and the rest of the cache is too small for all rows at once."""
    X, y = blobs([250, 250], width=1000, distance=0)
    with spy(matrices.Stored, "square") as stored, spy(matrices.Computed, "square") as computed:
        model = SVC(cache_size=2.5).fit(X, y)
    assert computed.called and stored.called and stored.call_args.args[0].capacity < len(X)
    assert worst_violation(model, X, y) <= model.tol


def test_running_out_of_steps_for_a_tighter_tolerance_keeps_the_given_one(monkeypatch):
    """The violation doesn't fall steadily, so a few more steps may leave it higher."""
    X, y = blobs([200, 200], distance=0)
    ends = []

    def reduce_violation(solver, rows, variables, tol, original=dual._Solver.reduce_violation):
        if tol == solver.settings.tol:
            return original(solver, rows, variables, tol)
        solver.max_steps = solver.n_steps + 1
        ends.append(original(solver, rows, variables, tol))
        return ends[-1]

    monkeypatch.setattr(dual._Solver, "reduce_violation", reduce_violation)
    monkeypatch.setattr(dual, "tighter", lambda tol, spread, violation: tol / 1000)
    model = SVC().fit(X, y)
    assert ends[-1].violation > model.tol
    assert model.fit_status_ == 0 and worst_violation(model, X, y) <= model.tol
