"""The answers and the attributes are those of scikit-learn's LIBSVM."""

import re

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel

import kcore as kc
import kcore.sklearn
from kcore.sklearn import SVC, SVR, OneClassSVM, _machine
from tests.support import their_tests
from tests.support.conventions import assert_follows_conventions, each_estimator
from tests.svm.inputs import classes, curve, decisions

NEW = curve(40, seed=9)[0]
PROBLEMS = {
    "two classes": ("SVC", classes(), {}),
    "four classes": ("SVC", classes(n_classes=4), {"decision_function_shape": "ovo", "C": 3}),
    "regression": ("SVR", curve(), {"epsilon": 0.2, "C": 2}),
    "one class": ("OneClassSVM", (1 + curve()[0], None), {"nu": 0.3}),
}
KERNELS = [
    {},
    {"gamma": "auto", "shrinking": False},
    {"gamma": 0.7},
    {"kernel": "linear"},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 2, "coef0": 1.5, "gamma": 0.1},
    {"kernel": "sigmoid", "gamma": 0.01, "coef0": -0.2},
    {"kernel": lambda X, Y: rbf_kernel(X, Y, gamma=0.3)},
]


def both(name, X, y, weights=None, **arguments):
    return (getattr(each, name)(tol=1e-6, **arguments).fit(X, y, weights) for each in (kcore.sklearn, svm))


def weights_are_not_repeats(estimator):
    """As in scikit-learn: gamma="scale" ignores positive weights, and the default tol is too wide to compare."""
    if estimator.tol < 1e-3:
        return {}
    return dict.fromkeys((f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")), "")


@each_estimator(
    [
        estimator(**arguments)
        for estimator in (SVC, SVR, OneClassSVM)
        for arguments in ({}, {"gamma": 0.1, "tol": 1e-12}, {"kernel": kc.RBF(0.1), "tol": 1e-12})
    ]
    + [SVC(kernel="precomputed"), SVR(kernel="precomputed")]
)
def test_scikit_learn_conventions(estimator):
    assert_follows_conventions(estimator, weights_are_not_repeats(estimator))


@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_arguments_and_defaults(name):
    ours, theirs = (getattr(each, name)().get_params() for each in (kcore.sklearn, svm))
    for each in (ours, theirs):
        each.pop("probability", None)  # its default differs between versions
    assert ours == theirs


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: str(kernel)[:22])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_decisions(problem, kernel):
    name, (X, y), arguments = PROBLEMS[problem]
    ours, theirs = both(name, X, y, **arguments, **kernel)
    # LIBSVM rounds kernel values to float32, so its own error grows with them.
    expected = decisions(theirs, NEW)
    assert_allclose(decisions(ours, NEW), expected, atol=1e-3, rtol=1e-4)
    if name != "SVR":
        assert_array_equal(ours.predict(NEW), theirs.predict(NEW), strict=True)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_attributes(problem, form):
    name, (X, y), arguments = PROBLEMS[problem]
    ours, theirs = both(name, form(X), y, **arguments, gamma=0.4)
    exact = "support_", "support_vectors_", "n_support_", "classes_", "class_weight_", "shape_fit_", "fit_status_"
    for attribute in (*exact, "n_features_in_", "dual_coef_", "intercept_", "offset_"):
        if hasattr(theirs, attribute):
            found, expected = getattr(ours, attribute), getattr(theirs, attribute)
            assert type(found) is type(expected), attribute
            found, expected = (each.toarray() if sparse.issparse(each) else each for each in (found, expected))
            assert_allclose(found, expected, atol=0 if attribute in exact else 1e-3, strict=True, err_msg=attribute)
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert not hasattr(ours, "coef_")


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("problem", PROBLEMS)
def test_weights_of_a_linear_kernel(problem, form):
    name, (X, y), arguments = PROBLEMS[problem]
    ours, theirs = both(name, form(X), y, **arguments, kernel="linear")
    assert type(ours.coef_) is type(theirs.coef_)
    assert_allclose(ours.coef_ @ NEW.T, theirs.coef_ @ NEW.T, atol=1e-3)


@pytest.mark.parametrize("problem", PROBLEMS)
def test_precomputed(problem):
    name, (X, y), arguments = PROBLEMS[problem]
    ours, theirs = both(name, rbf_kernel(X), y, **arguments, kernel="precomputed")
    assert_allclose(decisions(ours, rbf_kernel(NEW, X)), decisions(theirs, rbf_kernel(NEW, X)), atol=1e-3)
    with pytest.raises(ValueError, match="expecting 200 features"):
        ours.predict(rbf_kernel(NEW))


@pytest.mark.parametrize("problem", PROBLEMS)
def test_weights_of_rows(problem):
    name, (X, y), arguments = PROBLEMS[problem]
    weights = np.arange(len(X)) % 5 - 1.0
    ours, theirs = both(name, X, y, weights, **arguments, gamma=0.3)
    assert_allclose(decisions(ours, NEW), decisions(theirs, NEW), atol=1e-3)
    assert (weights[ours.support_] > 0).all()
    assert_array_equal(X[ours.support_], ours.support_vectors_)


@pytest.mark.parametrize("class_weight", ["balanced", {"b": 5, "c": 0.2}])
def test_weights_of_classes(class_weight):
    X, codes = classes(n_classes=4)
    ours, theirs = both("SVC", X, np.array(list("cbaa"))[codes], class_weight=class_weight)
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(NEW), theirs.decision_function(NEW), atol=1e-3)


def test_a_class_without_weight_is_never_predicted():
    X, y = classes(n_classes=3)
    ours, theirs = SVC(gamma=0.2, tol=1e-6).fit(X, y, y != 1), svm.SVC(gamma=0.2, tol=1e-6).fit(X[y != 1], y[y != 1])
    assert_array_equal(ours.predict(NEW), theirs.predict(NEW))
    assert ours.n_support_[1] == 0


def test_tied_votes():
    (X, y), new = classes(n_classes=4), 2 * curve(2000)[0]
    predictions = []
    for break_ties in (False, True):
        ours, theirs = both("SVC", X, y, break_ties=break_ties)
        predictions.append(ours.predict(new))
        assert_array_equal(predictions[-1], theirs.predict(new))
    assert (predictions[0] != predictions[1]).any()


@pytest.mark.parametrize("kernel", ["rbf", "precomputed", rbf_kernel])
def test_prediction_in_strips(monkeypatch, kernel):
    (X, y), new = classes(n_classes=4), curve(150)[0]
    X, new = (rbf_kernel(X), rbf_kernel(new, X)) if kernel == "precomputed" else (X, new)
    ours, theirs = both("SVC", X, y, kernel=kernel, decision_function_shape="ovo")
    monkeypatch.setattr(_machine, "VALUES_AT_ONCE", 1)
    monkeypatch.setattr(_machine, "FEW_VALUES", 0)
    monkeypatch.setattr(_machine, "_VALUES_PER_CLASS", 0)
    monkeypatch.setattr("kcore._bound.queries.FEW_VALUES", 0)
    assert len(list(ours._sums_in_strips(new))) == 3
    assert_allclose(ours.decision_function(new), theirs.decision_function(new), atol=1e-3)


@pytest.mark.parametrize(
    "kernel", [{"gamma": 0}, {"kernel": "poly", "degree": 0}, {"kernel": "sigmoid", "gamma": 0, "coef0": 1}], ids=str
)
def test_constant_kernels(kernel):
    X, y = curve(41)
    ours, theirs = both("SVR", X, y, **kernel)
    assert_allclose(ours.predict(NEW), theirs.predict(NEW), atol=1e-3)


@pytest.mark.skipif("probability" not in svm.SVC().get_params(), reason="this scikit-learn has no probabilities")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_libsvms(n_classes):
    ours, theirs = both("SVC", *classes(600, n_classes=n_classes), probability=True, random_state=0)
    expected = theirs.predict_proba(NEW)
    assert_allclose(ours.predict_proba(NEW), expected, atol=0.05)  # the folds differ
    # With LIBSVM's own sigmoids, what is left is the tolerance of its coupling, which iterates.
    ours.probA_, ours.probB_ = theirs._probA, theirs._probB
    assert_allclose(np.exp(ours.predict_log_proba(NEW)), expected, atol=0.005)


def test_probabilities_need_a_fit_that_asked_for_them():
    plain = SVC().fit(*classes(40))
    assert not hasattr(plain, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        plain.set_params(probability=True).predict_proba(NEW)


def test_scikit_learns_calibration_works_too():
    X, y = classes(n_classes=3)
    ours, theirs = (CalibratedClassifierCV(each(tol=1e-6), ensemble=False).fit(X, y) for each in (SVC, svm.SVC))
    assert_allclose(ours.predict_proba(NEW), theirs.predict_proba(NEW), atol=1e-4)


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the list is of scikit-learn 1.9's tests")
def test_scikit_learns_own_tests():
    """docs/svm.md explains each difference."""
    outcomes = their_tests.run(their_tests.SVM + their_tests.RIDGE_AND_PCA)
    # These rows are far apart, so the solver meets ties. Whether sparse and dense input break them alike depends on the
    # last bit, and so on the processor.
    has_ties = re.compile(r"test_(svc|sparse_oneclasssvm)\[.*rbf-X_train2").match
    failed = {re.sub(r"\[.*", "", each.test) for each in outcomes if not (each.passed or has_ties(each.test))}
    other_wording = {
        "test_libsvm_convergence_warnings",
        "test_negative_sample_weights_mask_all_samples",
        "test_negative_weights_svc_leave_just_one_label",
        "test_svc_nonfinite_params",
        "test_timeout",
    }
    private_attributes = {"test_gamma_scale", "test_svc_raises_error_internal_representation", "test_tweak_params"}
    functions_that_need_all_rows = {"test_custom_kernel_not_array_input", "test_svr_errors"}
    not_deprecated = {"test_svc_nusvc_probA_probB_deprecated", "test_probability_raises_futurewarning"}
    accepted_here = {"test_bad_input", "test_precomputed_kernel_not_psd"}
    assert failed == other_wording | private_attributes | functions_that_need_all_rows | not_deprecated | accepted_here
    assert sum(each.passed and each.calls_kcore for each in outcomes) >= 180
