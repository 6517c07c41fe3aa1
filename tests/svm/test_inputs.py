"""Any kernel on any data, and the errors for what can't be fitted."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

import kcore as kc
from kcore.sklearn import SVC, SVR, OneClassSVM
from tests.scale.inputs import words
from tests.support.cases import ALL
from tests.svm.inputs import classes, curve, decisions, worst_breach

X, Y = classes(90)
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(90) % 7, X[:, 0], np.nan),
        "colour": np.array(["red", "blue", None], object)[(X[:, 1] > 0) + (X[:, 1] > 1.5) * 1],
        "word": words(90),
    },
    index=np.arange(90)[::-1],
)


@pytest.mark.filterwarnings("ignore:.*not known to be PSD")
@pytest.mark.parametrize("case", ALL, ids=lambda case: case.name)
def test_every_kernel_reaches_the_optimum_of_its_matrix(case):
    data, y = case.data(24, 3), np.arange(24) % 2
    model = SVC(kernel=case.kernel(3), tol=1e-7).fit(data, y)
    K = model.kernel_(data)
    assert worst_breach(model, K, y, 1) <= 1e-7 + 1e-12 * abs(K).sum(axis=1).max()
    new = case.data(5, 3)
    expected = model.kernel_(new, data)[:, model.support_] @ model.dual_coef_[0] + model.intercept_
    assert_allclose(model.decision_function(new), expected, atol=1e-11 * max(1, abs(K).max()))


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: pl.from_pandas(frame),
        lambda frame: frame.to_dict("list"),
        lambda frame: frame.to_dict("records"),
    ],
    ids=["pandas", "polars", "columns", "records"],
)
@pytest.mark.parametrize("name", ["SVC", "SVR", "OneClassSVM"])
def test_a_mixed_table_with_gaps(name, form):
    k = kc.Gower().on(["size", "colour"]) ** 2 + kc.Spectrum(2).normalized().on("word")
    training, new, y = TABLE[:70], TABLE[70:][["word", "size", "colour"]], Y[:70]
    ours = {"SVC": SVC, "SVR": SVR, "OneClassSVM": OneClassSVM}[name](kernel=k, tol=1e-6).fit(form(training), y)
    fitted = kc.sklearn.GramTransformer(k).fit(training)
    theirs = getattr(svm, name)(kernel="precomputed", tol=1e-6).fit(fitted.transform(training), y)
    restored = pickle.loads(pickle.dumps(ours))
    assert_allclose(decisions(restored, form(new)), decisions(theirs, fitted.transform(new)), atol=1e-3)


def test_white_noise_stays_on_the_diagonal_of_working_sets():
    X, y = classes(600)
    k = kc.RBF(0.2) + kc.White(0.5)
    assert worst_breach(SVC(kernel=k, cache_size=0.1).fit(X, y), k(X), y, 1) <= 1e-3


@pytest.mark.parametrize("kernel", ["rbf", kc.RBF(0.2)], ids=["name", "kernel"])
@pytest.mark.parametrize(
    "form", [np.ndarray.tolist, np.asfortranarray, np.float32, np.int8, pd.DataFrame, pl.DataFrame, sparse.csc_array]
)
def test_forms_of_numbers(kernel, form):
    whole = np.round(3 * X)
    expected = SVC(kernel=kernel, tol=1e-9).fit(whole, Y).decision_function(whole)
    given = form(whole)
    assert_allclose(SVC(kernel=kernel, tol=1e-9).fit(given, Y).decision_function(given), expected, atol=1e-8)


@pytest.mark.parametrize("form", [list, pd.Series, pd.Categorical, pl.Series, lambda y: np.array(y, object)])
def test_forms_of_labels(form):
    names = np.array(["no", "yes"])
    predicted = SVC().fit(X, form(names[Y].tolist())).predict(X)
    assert predicted.tolist() == names[SVC().fit(X, Y).predict(X)].tolist()


def test_a_function_gets_the_rows_as_they_are():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    ours, theirs = (each(kernel=shared_letters, tol=1e-6).fit(words(90), Y) for each in (SVC, svm.SVC))
    assert_allclose(ours.decision_function(words(9, seed=1)), theirs.decision_function(words(9, seed=1)), atol=1e-3)


def test_grid_search_over_the_kernels_parameters():
    X, y = curve()
    ours = GridSearchCV(SVR(kernel=kc.RBF(), tol=1e-6), {"kernel__gamma": [0.01, 0.1, 9]}, cv=3).fit(X, y)
    theirs = GridSearchCV(svm.SVR(tol=1e-6), {"gamma": [0.01, 0.1, 9]}, cv=3).fit(X, y)
    assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", kc.Gower(), np.inner], ids=["name", "kernel", "function"])
@pytest.mark.parametrize("model", [SVC(), SVR(), OneClassSVM(nu=0.1)], ids=repr)
def test_a_pickle_holds_the_support_vectors_alone(model, kernel):
    y = np.arange(400) % 2
    rows = 0.01 * curve(400)[0] + y[:, None] + 1
    model = model.set_params(kernel=kernel).fit(rows, y)
    expected = decisions(model, rows)
    stored = pickle.dumps(model)
    is_stored = [sum(cell.tobytes() in stored for cell in row) > 2 for row in rows]  # a range keeps single cells
    assert np.flatnonzero(is_stored).tolist() == sorted(model.support_)
    assert len(model.support_) < 200
    assert b"kcore._" not in stored
    assert b"kcore.sklearn._" not in stored
    assert_array_equal(decisions(pickle.loads(stored), rows), expected)


def test_the_input_is_neither_changed_nor_kept():
    given, weights = sparse.csr_matrix(X[:, ::-1]), np.arange(90) - 5.0
    given.indices, given.has_sorted_indices = 4 - given.indices, False
    before = given.indices.copy(), given.data.copy(), weights.copy()
    model = SVC().fit(given, Y, weights)
    for now, then in zip((given.indices, given.data, weights), before, strict=True):
        assert_array_equal(now, then)
    given.data[:] = 0
    assert_allclose(
        model.decision_function(X), svm.SVC().fit(X[6:], Y[6:], weights[6:]).decision_function(X), atol=1e-2
    )


@pytest.mark.parametrize("kernel", [kc.Gower(), np.inner], ids=["kernel", "function"])
def test_rows_in_lists_are_copied(kernel):
    rows = X.tolist()
    model = SVC(kernel=kernel).fit(rows, Y)
    for row in rows:
        row[0] = 0.0
    assert_allclose(model.decision_function(X), SVC(kernel=kernel).fit(X, Y).decision_function(X), atol=1e-9)


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: kc.Custom(f, objects=True)], ids=["function", "kernel"])
def test_rows_that_are_objects_keep_their_identity(wrap):
    records = [{"number": number} for number in range(len(X))]
    features = {id(record): row for record, row in zip(records, X, strict=True)}

    def look_up(A, B):
        return np.inner([features[id(a)] for a in A], [features[id(b)] for b in B])

    expected = svm.SVC(kernel="linear", tol=1e-6).fit(X, Y).decision_function(X)
    assert_allclose(SVC(kernel=wrap(look_up), tol=1e-6).fit(records, Y).decision_function(records), expected, atol=1e-3)


@pytest.mark.parametrize("A", [None, [9, 1, 1, 1, 0.1], (np.eye(5) + 1).tolist()], ids=["plain", "diagonal", "full"])
def test_the_weights_of_a_linear_kernel_give_its_decisions(A):
    model = SVC(kernel=kc.Linear(A)).fit(X, Y)
    assert_allclose(X @ model.coef_[0] + model.intercept_, model.decision_function(X), atol=1e-10)


@pytest.mark.filterwarnings("ignore:Gower leaves out")
@pytest.mark.parametrize("case", ["one row", "one with weight", "routing", "tuple", "rare key"])
def test_probabilities_on_awkward_input(case):
    y, first = np.arange(90) % 2, np.arange(90) == 0
    rows = 0.1 * X + y[:, None]
    records = [{"a": a} | ({"b": "x"} if rare else {}) for a, rare in zip(rows[:, 0], first, strict=True)]
    kernel, data = {
        "one row": ("rbf", (rows, np.where(first, 2, y))),
        "one with weight": ("rbf", (rows, np.where(np.arange(90) < 4, 2, y), ~np.isin(np.arange(90), [1, 2, 3]))),
        "routing": ("rbf", (rows, y, np.ones(90))),
        "tuple": ("rbf", (tuple(map(tuple, rows)), y)),
        "rare key": (kc.Gower(), (records, y)),
    }[case]
    with sklearn.config_context(enable_metadata_routing=case == "routing"):
        found = SVC(kernel=kernel, probability=True).fit(*data).predict_proba(data[0])
    assert_allclose(found.sum(axis=1), 1)
    assert_array_equal(found.argmax(axis=1)[4:], y[4:])


GAPS = np.where(np.eye(90, 5), np.nan, X)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (SVC(), (X, ["a"] * 90), "y has 1 class: 'a'"),
        (SVC(), (X, Y, Y), "all rows of positive weight belong to the same class"),
        (SVR(), (X, Y, -np.ones(90)), "all are zero or negative"),
        (SVC(), (X, Y, np.full(90, np.nan)), "sample_weight contains NaN"),
        (SVC(), (X, Y[1:]), "y has 89 rows, but X has 90"),
        (SVC(), (X, X[:, 0]), "continuous"),
        (SVC(), (X, np.where(X[:, 0] > 1, np.nan, Y)), "y contains NaN"),
        (SVC(), (X, TABLE["colour"]), "missing labels"),
        (SVC(), (X, ["a", "b", np.nan] * 30), "missing labels"),
        (SVC(), (X, np.ma.masked_array(Y, X[:, 0] > 1)), "missing labels"),
        (SVR(), (X, X), "1d array"),
        (SVC(), (GAPS, Y), "X contains NaN"),
        (SVC(), (np.ma.masked_array(X, X > 2), Y), "masked"),
        (SVC(kernel=kc.RBF()), (GAPS, Y), "NaN.*Gower"),
        (SVC(kernel=np.inner), (GAPS, Y), "function's result contains NaN"),
        (SVC(kernel=lambda a, b: np.ones(3)), (X, Y), r"must return a matrix of shape \(90, 90\)"),
        (SVC(kernel="poly", gamma=1), (1e150 * X, Y), "not finite"),
        (SVC(), (1e200 * X, Y), "variance of X, which overflows"),
        (SVC(kernel="precomputed"), (X, Y), "square"),
        (SVC(kernel="gower"), (X, Y), "one of"),
        (SVC(kernel=kc.RBF), (X, Y), r"RBF\(\)"),
        (SVC(kernel=kc.RBF(), gamma=0.1), (X, Y), "gamma=0.1 has no effect.*kernel__gamma"),
        (SVR(kernel=kc.Polynomial(), degree=2), (X, Y), "degree=2 has no effect"),
        (SVC(gamma="mean"), (X, Y), "gamma must be"),
        (SVC(C=0), (X, Y), "C must be positive"),
        (SVC(class_weight={0: -1}), (X, Y), "class_weight must be"),
        (SVC(decision_function_shape="ova"), (X, Y), "decision_function_shape"),
        (SVR(epsilon=-1), (X, Y), "epsilon must be"),
        (OneClassSVM(nu=1.5), (X,), "nu must be"),
        (OneClassSVM(max_iter=-2), (X,), "max_iter must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_their_cause(model, data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*data)


def test_a_failed_fit_leaves_the_model_unfitted():
    model = SVC().fit(X, Y)
    with pytest.raises(ValueError, match="1 class"):
        model.fit(X, 0 * Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_overflow_at_prediction_is_an_error():
    with pytest.raises(ValueError, match="not finite"):
        SVC(kernel="poly").fit(X, Y).predict(1e150 * X)


def test_verbose_reports_each_pair(capsys):
    model = SVC(verbose=True).fit(*classes(n_classes=3))
    assert [int(line.split()[1]) for line in capsys.readouterr().out.splitlines()] == model.n_iter_.tolist()
