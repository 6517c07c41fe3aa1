"""kcore.pairwise against the installed scikit-learn: changing the import is the whole migration."""

import inspect
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.metrics import pairwise as theirs

import kcore as kc
from kcore import pairwise as ours
from tests.support import formulas
from tests.support.accuracy import DTYPES, TOLERANCE
from tests.support.samples import sample

ERRORS = (ValueError, TypeError)

# Sets of parameters besides the defaults, the edges of scikit-learn's ranges among them.
PARAMETERS = {
    "linear_kernel": [{"dense_output": False}],
    "polynomial_kernel": [
        {"degree": 2, "gamma": 0.1, "coef0": -3},
        {"degree": 2.5},
        {"degree": 1, "gamma": 0},
        {"degree": 3.0, "coef0": -1},
    ],
    "sigmoid_kernel": [{"gamma": 0.1, "coef0": -0.5}, {"gamma": 0}],
    "rbf_kernel": [{"gamma": 0.7}, {"gamma": 0}, {"gamma": np.float32(0.5)}, {"gamma": np.array(0.3)}],
    "laplacian_kernel": [{"gamma": 0.7}],
    "cosine_similarity": [{"dense_output": False}],
    "chi2_kernel": [{"gamma": 0.2}],
    "additive_chi2_kernel": [],
}
CALLS = [(name, params) for name, sets in PARAMETERS.items() for params in [{}, *sets]]

X, Y = abs(sample("zeros", 23, 14)), abs(sample("zeros", 9, 14))


def dense(K):
    return K.toarray() if sparse.issparse(K) else K


def assert_close(K, expected, dtype=np.float64):
    assert K.shape == expected.shape
    assert_allclose(K, expected, rtol=0, atol=TOLERANCE[dtype] * max(1, abs(expected).max()))


def assert_same_result(name, *args, **params):
    K, expected = getattr(ours, name)(*args, **params), getattr(theirs, name)(*args, **params)
    assert type(K) is type(expected)
    assert K.dtype == expected.dtype
    # scikit-learn is only as exact as the inputs' precision, whatever dtype it returns.
    single = all(getattr(data, "dtype", None) == np.float32 for data in args)
    assert_close(dense(K), dense(expected), np.float32 if single else K.dtype.type)


@pytest.mark.parametrize("name", [*PARAMETERS, "pairwise_kernels", "kernel_metrics"])
def test_signature(name):
    def parameters(module):
        return [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]

    assert parameters(ours) == parameters(theirs)


@pytest.mark.parametrize(("name", "params"), CALLS, ids=repr)
@pytest.mark.parametrize("dtype", DTYPES)
def test_values(name, params, dtype):
    assert_same_result(name, X.astype(dtype), **params)
    assert_same_result(name, X.astype(dtype), Y.astype(dtype), **params)
    assert_same_result(name, abs(sample("normal", 150, 20, dtype)), **params)


@pytest.mark.parametrize("name", [name for name in PARAMETERS if "chi2" not in name])
def test_signed_values(name):
    assert_same_result(name, sample("normal", 23, 5), sample("normal", 9, 5))


@pytest.mark.parametrize("name", PARAMETERS)
@pytest.mark.parametrize(
    "dtypes", [(np.float32, np.float64), (np.float32, np.int32), (int, int), (np.uint8, bool)], ids=str
)
def test_dtypes(name, dtypes):
    assert_same_result(name, (2 * X).astype(dtypes[0]), (2 * Y).astype(dtypes[1]))


@pytest.mark.parametrize("name", PARAMETERS)
def test_lists(name):
    assert_same_result(name, X.tolist(), Y.tolist())


@pytest.mark.parametrize(("name", "params"), [call for call in CALLS if "chi2" not in call[0]], ids=repr)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix, sparse.csc_matrix, sparse.coo_array])
def test_sparse_input_and_return_types(name, params, form):
    for dtype in DTYPES:
        A, B = X.astype(dtype), Y.astype(dtype)
        for arguments in [(form(A),), (form(A), form(B)), (form(A), B), (A, form(B))]:
            assert_same_result(name, *arguments, **params)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_cosine_of_zero_and_huge_rows(form):
    K = ours.cosine_similarity(form(np.array([[3e200, 4e200], [4.0, 3.0], [0, 0]])))
    assert_close(K, np.array([[1, 0.96, 0], [0.96, 1, 0], [0, 0, 0]]))


WITH_GAMMA = ["polynomial_kernel", "sigmoid_kernel", "rbf_kernel", "laplacian_kernel", "chi2_kernel"]
REFUSED = [
    *((name, (X,), {"gamma": value}) for name in WITH_GAMMA for value in (-1, np.nan, np.inf, "1")),
    ("polynomial_kernel", (X,), {"degree": 0.5}),
    ("polynomial_kernel", (X,), {"coef0": np.inf}),
    ("sigmoid_kernel", (X,), {"coef0": None}),
    ("laplacian_kernel", (X,), {"gamma": 0}),
    ("chi2_kernel", (X,), {"gamma": 0}),
    ("chi2_kernel", (X,), {"gamma": None}),
    ("chi2_kernel", (-X,), {}),
    ("additive_chi2_kernel", (X, -Y), {}),
    ("pairwise_kernels", (X,), {"metric": "euclidean"}),
    ("pairwise_kernels", (X,), {"metric": "rbf", "degree": 2}),
    ("pairwise_kernels", (X,), {"metric": "precomputed"}),
    ("pairwise_kernels", (X, Y), {"metric": "precomputed"}),
    *((name, bad, {}) for name in PARAMETERS for bad in [(X[0],), (X, Y[:, :3]), (X, Y + np.nan)]),
]


@pytest.mark.parametrize(("name", "args", "params"), REFUSED)
def test_refuses_what_scikit_learn_refuses(name, args, params):
    for module in (theirs, ours):
        with pytest.raises(ERRORS):
            getattr(module, name)(*args, **params)


@pytest.mark.parametrize("name", PARAMETERS)
def test_frames_are_matched_by_position(name):
    function, expected = getattr(ours, name), getattr(theirs, name)(X, Y)
    names = list("abcdefghijklmn")
    frame = pd.DataFrame(X, columns=names)
    assert_close(function(frame, pd.DataFrame(Y, columns=names)), expected)
    assert_close(function(frame, pd.DataFrame(Y, columns=[c.upper() for c in names])), expected)
    with pytest.warns(UserWarning, match="order|position"):
        assert_close(function(frame, pd.DataFrame(Y, columns=names[::-1])), expected)


def test_kernel_metrics():
    for metric, function in theirs.kernel_metrics().items():
        assert ours.kernel_metrics()[metric] is getattr(ours, function.__name__)


@pytest.mark.parametrize("metric", theirs.kernel_metrics())
def test_pairwise_kernels_by_name(metric):
    assert_same_result("pairwise_kernels", X, metric=metric)
    options = {"gamma": 0.3, "degree": 2, "coef0": 0.5, "unheard_of": 1}
    assert_same_result("pairwise_kernels", X, Y, metric=metric, filter_params=True, **options)


@pytest.mark.parametrize("n_jobs", [None, 1, 2, -1, -2])
def test_pairwise_kernels_with_n_jobs(n_jobs):
    K = ours.pairwise_kernels(X, Y, metric="rbf", n_jobs=n_jobs, gamma=0.3)
    assert_close(K, theirs.rbf_kernel(X, Y, gamma=0.3))


def test_pairwise_kernels_precomputed():
    assert_same_result("pairwise_kernels", X @ X.T, metric="precomputed")
    assert_same_result("pairwise_kernels", X @ Y.T, Y, metric="precomputed")


@pytest.mark.parametrize("dtype", [np.float64, np.float32, int])
def test_pairwise_kernels_with_a_function_of_two_rows(dtype):

    def overlap(x, y, offset):
        return np.minimum(x, 2 * y).sum() + offset  # not symmetric, to show which triangle is used

    A, B = (3 * X).astype(dtype), (3 * Y).astype(dtype)
    assert_same_result("pairwise_kernels", A, metric=overlap, offset=0.5)
    assert_same_result("pairwise_kernels", A, B, metric=overlap, offset=0.5)


def test_pairwise_kernels_with_a_function_of_two_strings():
    assert_same_result("pairwise_kernels", ["ab", "bcd", "a"], metric=lambda s, t: len(set(s) & set(t)))


def test_pairwise_kernels_with_kernel_objects():
    assert_same_result("pairwise_kernels", X, Y, metric=Matern(2.0))
    assert_close(ours.pairwise_kernels(X, Y, metric=kc.RBF(0.3)), theirs.rbf_kernel(X, Y, gamma=0.3))


EXTRAS = [
    ("anova", kc.ANOVA, {"gamma": 0.4, "degree": 2}),
    ("canberra", kc.Canberra, {"gamma": 0.5}),
    ("rational_quadratic", kc.RationalQuadratic, {"a": 2, "alpha": 0.5, "beta": 1.5}),
    ("triangular", kc.Triangular, {"radius": 3}),
    ("truncated", kc.Truncated, {"radius": np.linspace(0.5, 2, 14)}),
    ("wendland", kc.Wendland, {"radius": 4, "order": 2, "dim": 3}),
]


@pytest.mark.parametrize(("name", "cls", "params"), EXTRAS)
def test_extra_functions(name, cls, params):
    function, formula = getattr(ours, f"{name}_kernel"), getattr(formulas, name)
    options = {"dense_output": True} if name in ("triangular", "truncated", "wendland") else {}
    assert_close(function(X, **options), formulas.gram(formula, X, X))
    assert_close(function(X, Y, **params, **options), formulas.gram(formula, X, Y, **params))
    defaults = {p.name: p.default for p in inspect.signature(function).parameters.values()}
    expected = {"X": inspect.Parameter.empty, "Y": None, **cls().get_params()}
    assert defaults == expected | dict.fromkeys(options, False)


def peak_bytes(function, *args):
    tracemalloc.start()
    try:
        return function(*args), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def sparse_rows(n, d):
    rng = np.random.default_rng(n)
    return sparse.coo_array((rng.random(5 * n), (np.arange(5 * n) // 5, rng.integers(d, size=5 * n))), (n, d))


@pytest.mark.parametrize("name", ["linear_kernel", "polynomial_kernel", "rbf_kernel", "cosine_similarity"])
def test_wide_sparse_input_is_never_densified_whole(name):
    S = sparse_rows(200, 200_000).tocsr()
    K, peak = peak_bytes(getattr(ours, name), S)
    assert peak < 200 * 200_000 * 8 / 2
    assert_close(K, getattr(theirs, name)(S))


@pytest.mark.parametrize("function", [ours.laplacian_kernel, ours.canberra_kernel, kc.RBF(), kc.Truncated()])
def test_tall_sparse_input_is_never_densified_whole(function):
    S = sparse_rows(20_000, 2_000).tocsr()
    few = S[-2:]
    K, peak = peak_bytes(function, S, few)
    transposed, transposed_peak = peak_bytes(function, few, S)
    assert max(peak, transposed_peak) < 20_000 * 2_000 * 8 / 2
    assert_array_equal(np.argmax(K, axis=0), [19_998, 19_999])
    assert_close(transposed.T, K)
    assert_close(K[-50:], function(S[-50:].toarray(), few.toarray()))


def test_errors_name_what_was_called():
    with pytest.raises(ValueError, match=r"^rbf_kernel's gamma"):
        kc.pairwise.rbf_kernel([[0.0]], gamma=-1)
    with pytest.raises(TypeError, match="holds its own parameters"):
        kc.pairwise.pairwise_kernels([[0.0]], metric=kc.RBF(), gamma=2)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_callable_gets_the_rows_own_type(form):
    def shared_bits(x, y):
        return (dense(x) & dense(y)).sum()

    for rows in (X > 0, (9 * X).astype(np.uint8), (9 * X).astype(int)):
        assert_same_result("pairwise_kernels", form(rows), metric=shared_bits)


@pytest.mark.parametrize("k", [Matern() + WhiteKernel(), kc.RBF() + kc.White()], ids=["theirs", "ours"])
def test_a_kernel_as_metric_adds_no_noise(k):
    for rows in (X, X.tolist(), pd.DataFrame(X)):
        assert_same_result("pairwise_kernels", rows, metric=k)


DAYS = np.array([[1, 2], [3, 5]], "M8[D]")
UNUSUAL = {
    "repeated names": pd.DataFrame(X[:, :2], columns=["a", "a"]),
    "repeated names in Arrow": pa.table([X[:, 0], X[:, 1]], ["a", "a"]),
    "numeric categories": pd.DataFrame({"a": pd.Categorical([1, 5, 1]), "b": [0.5, 1, 2]}),
    "dates": DAYS,
    "a frame of dates": pd.DataFrame(DAYS),
    "durations": DAYS - DAYS[0, 0],
    "float32 beside int8": pd.DataFrame({"a": np.float32([0.5, 1]), "b": np.int8([1, 2])}),
    "the same in polars": pl.DataFrame({"a": np.float32([0.5, 1]), "b": np.int8([1, 2])}),
    "nullable float32": pd.DataFrame(X[:, :2], dtype="Float32"),
    "float32 beside bool": pd.DataFrame({"a": np.float32([0.5, 1]), "b": [True, False]}),
}


@pytest.mark.parametrize("data", UNUSUAL.values(), ids=UNUSUAL)
@pytest.mark.parametrize("name", [name for name in PARAMETERS if "chi2" not in name])  # theirs refuse read-only cells
def test_frames_are_read_as_scikit_learn_reads_them(name, data):
    K, expected = getattr(ours, name)(data), getattr(theirs, name)(data)
    assert K.dtype == expected.dtype
    assert_close(K, expected, np.float32 if np.asarray(data).dtype == np.float32 else np.float64)


def test_times_that_would_be_misread_are_refused():
    with pytest.raises(ValueError, match="one unit"):
        ours.rbf_kernel(DAYS, DAYS.astype("M8[s]"))
    with pytest.raises(ValueError, match="missing value"):
        ours.rbf_kernel(np.array([["NaT"]], "M8[D]"))


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="this scikit-learn has no such setting")
@pytest.mark.parametrize("name", ["cosine_similarity", "linear_kernel"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix])
def test_the_setting_for_sparse_arrays(name, form):
    with sklearn.config_context(sparse_interface="sparray"):
        assert_same_result(name, form(X), dense_output=False)


def test_frames_that_numpy_converts_keep_their_messages():
    frame = UNUSUAL["float32 beside bool"]
    with pytest.warns(UserWarning, match="another order"):
        ours.rbf_kernel(frame, frame[["b", "a"]])
    with pytest.raises(TypeError, match="column 'site'"):
        ours.rbf_kernel(frame.assign(site=pd.Categorical(["u", "v"])))
