"""kcore.scipy's cdist and pdist, against the installed SciPy and against exact values."""

import inspect
from unittest import mock

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.hierarchy import linkage
from scipy.spatial import distance as theirs

import kcore as kc
from kcore import scipy as ours
from kcore.kernels import scipy_metrics
from kcore.scipy import _distances, _metrics
from tests.support import their_tests
from tests.support.platforms import HAS_LONG_DOUBLE, or_out_of_range
from tests.support.spies import spy


def uniform(*shape, seed=0):
    return np.random.default_rng(seed).uniform(0.1, 1, shape)


X, W = uniform(13, 5), uniform(5, seed=1)
ON_BITS = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
WEIGHTED_BITS = ON_BITS[:-1]  # SciPy 1.15 gives wrong values for yule with fractional weights
OF_DIFFERENCES = ["chebyshev", "cityblock", "euclidean", "hamming", "minkowski", "sqeuclidean"]
WEIGHTED = [*OF_DIFFERENCES, "braycurtis", "canberra", "correlation", "cosine"]
ON_NUMBERS = [*WEIGHTED, "jensenshannon", "mahalanobis", "seuclidean"]
POWERS = [0.01, 0.5, 0.7, 1, 1.5, 2, 3, 3.3, 8, 8.5, 20, np.inf]
# SciPy subtracts numbers near 1 for these, so its own error is absolute.
FLOORS = {"correlation": 1e-14, "cosine": 1e-14, "jensenshannon": 1e-12}


def routed(rows, metric, on_engine=True, **options):
    """pdist of one array, or cdist of two. SciPy's function must have been called just if the engine wasn't."""
    with mock.patch.object(_distances, "distance", wraps=theirs) as fallback:
        result = (ours.pdist if len(rows) == 1 else ours.cdist)(*rows, metric, **options)
    assert len(fallback.method_calls) == (not on_engine)
    return result


def check(rows, metric, on_engine=True, **options):
    with np.errstate(all="ignore"):
        expected = (theirs.pdist if len(rows) == 1 else theirs.cdist)(*rows, metric, **options)
        result = routed(rows, metric, on_engine, **options)
    assert_allclose(result, expected, rtol=1e-12, atol=FLOORS.get(metric, 0), strict=True)


def check_both(A, metric, on_engine=True, **options):
    check([A], metric, on_engine, **options)
    check([A[: len(A) // 3], A[len(A) // 3 :]], metric, on_engine, **options)


def bits(n, d):
    """Random rows, among them some with no true cell and some with no false one."""
    B = uniform(n, d) > 0.7
    B[[1, 2, -1]], B[[3, 4, -2]] = False, True
    return B


def test_scipys_own_tests():
    outcomes = their_tests.run(their_tests.DISTANCE)
    assert {each.test for each in outcomes if not each.passed} == set()
    assert sum(each.calls_kcore for each in outcomes) >= 200


@pytest.mark.parametrize("name", ["cdist", "pdist"])
def test_signatures(name):
    mine, expected = (
        [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
        for module in (ours, theirs)
    )
    assert mine == expected


def test_every_name_of_scipys_means_the_same_metric():
    names = {alias: info.canonical_name for alias, info in theirs._METRIC_ALIAS.items()}
    assert set(names.values()) - {"kulczynski1", "sokalmichener"} == {*ON_NUMBERS, *ON_BITS}
    for alias, name in names.items():
        if name in _metrics._BY_NAME:
            A = bits(100, 5) if name in ON_BITS else X
            assert_array_equal(routed([A], alias.upper()), routed([A], name))


# Values.


@pytest.mark.parametrize("metric", ON_NUMBERS)
@pytest.mark.parametrize("shape", [(13, 5), (50, 19)])
def test_numbers(metric, shape):
    A = uniform(*shape) - 0.4 * (metric != "jensenshannon")
    with_ties = np.where(uniform(*shape, seed=2) < 0.4, 0, A.round(1))
    with_ties[:, 0] = A[:, 0]
    w = uniform(shape[1], seed=1)
    for rows in (A, with_ties):
        check_both(rows, metric)
        for weights in [None, w, w * (np.arange(len(w)) != 2), list(range(1, len(w) + 1))] * (metric in WEIGHTED):
            check_both(rows, metric, w=weights)


@pytest.mark.parametrize("p", POWERS)
def test_minkowski(p):
    check_both(X, "minkowski", p=p)
    check_both(X, "minkowski", p=p, w=W * [1, 0, 1, 1, 1])


@pytest.mark.parametrize("metric", [*ON_BITS, "hamming"])
@pytest.mark.parametrize(
    ("n", "d", "is_packed"), [(100, 5, False), (200, 48, False), (200, 49, True), (100, 85, False), (100, 86, True)]
)
def test_bits_on_both_sides_of_packing(metric, n, d, is_packed):
    B = bits(n, d)
    with spy(scipy_metrics, "OnPackedBits") as packed:
        check([B], metric)
        check([B, B[::-1]], metric)
    assert packed.called == is_packed


@pytest.mark.parametrize("metric", [*WEIGHTED_BITS, "hamming"])
def test_weighted_bits(metric):
    B = bits(60, 70)
    w = uniform(70, seed=1) * (np.arange(70) != 2)
    with mock.patch.dict(FLOORS, russellrao=1e-15):  # the total less the weights of a row that is all true
        check([B], metric, w=w)
        check([B[:40], B], metric, w=w)


def test_weighted_yule():
    B, w = bits(60, 70), uniform(70, seed=1)
    both, only_x, only_y, neither = ((x * w) @ y.T for x in (B, ~B) for y in (B, ~B))
    half = only_x * only_y
    expected = np.divide(2 * half, both * neither + half, out=np.zeros_like(half), where=half > 0)
    assert_allclose(routed([B, B], "yule", w=w), expected, rtol=1e-12)
    assert_allclose(routed([B], "yule", w=w), theirs.squareform(expected, checks=False), rtol=1e-12)


@pytest.mark.parametrize("metric", [*ON_BITS, "hamming"])
def test_few_bits_are_left_to_scipy(metric):
    B = bits(100, 2)
    check([B, B[:99]], metric, on_engine=False)
    check([B, B], metric)


@pytest.mark.parametrize("metric", ON_BITS)
def test_numbers_as_bits(metric):
    B = bits(100, 5)
    check([B.astype(float)], metric)
    check([B * np.arange(-2, 8, 2)], metric, on_engine=metric != "dice")


@pytest.mark.parametrize("metric", [*ON_NUMBERS, "jaccard", "yule"])
def test_pdist_across_tiles(metric):
    A = bits(531, 60) if metric in ON_BITS else uniform(531, 6)
    out = np.full(531 * 530 // 2, -1.0)
    assert routed([A], metric, out=out) is out
    expected = theirs.pdist(A, metric)
    assert np.all(abs(out - expected) <= 1e-12 * expected + FLOORS.get(metric, 0))


@pytest.mark.parametrize("metric", [*WEIGHTED, "jensenshannon", *ON_BITS])
def test_few_rows_and_columns(metric):
    for n in (0, 1, 2):
        on_engine = n > 0 and metric not in ON_BITS
        check([X[:n]], metric, on_engine)
        check([X[:n], X[2:]], metric, on_engine)
        check([X[2:], X[:n]], metric, on_engine)
    if metric == "jensenshannon":  # the root of a divergence that is 0 but for rounding, where SciPy may give NaN
        assert (routed([X[:, :1]], metric) ** 2 <= np.finfo(float).eps).all()
    else:
        check_both(X[:, :1], metric, metric not in ON_BITS)


@pytest.mark.parametrize("metric", ON_NUMBERS)
def test_repeated_rows_are_at_zero(metric):
    A = uniform(37, 11)
    for options in [{}, {"w": uniform(11, seed=1)}][: 1 + (metric in WEIGHTED)]:
        assert_array_equal(routed([A, A.copy()], metric, **options).diagonal(), 0)
        assert_array_equal(theirs.squareform(routed([np.vstack([A, A])], metric, **options)).diagonal(37), 0)


@pytest.mark.parametrize("metric", [*OF_DIFFERENCES, "braycurtis", "canberra", "mahalanobis", "seuclidean"])
def test_far_from_the_origin(metric):
    check_both(X + 1e9, metric)


def test_whole_numbers_give_exact_ties():
    A = (50 * uniform(80, 7)).astype(int) + 10**6
    for metric in ("cityblock", "euclidean", "sqeuclidean", "hamming"):
        assert_array_equal(routed([A], metric), theirs.pdist(A, metric))


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_small_angles_keep_their_digits(metric):
    A = np.array([X[0], X[0] + 1e-6 * X[1]]) + 1e6 * (metric == "correlation")
    with mpmath.workdps(60):
        x, y = (mpmath.matrix(row.tolist()) for row in A)
        x, y = (each - sum(each) / 5 * (metric == "correlation") for each in (x, y))
        expected = float(1 - mpmath.fdot(x, y) / mpmath.norm(x) / mpmath.norm(y))
    assert_allclose(routed([A], metric), expected, rtol=1e-8)  # 1e-16 on each cell of a chord of length 1e-7


def test_undefined_and_extreme_values():
    A = np.array([[0.0, 0, 0], [0, 0, 0], [1, 2, 0], [-1, -2, 0], [0, 0, 3]])
    for metric in ("braycurtis", "canberra", "correlation", "cosine"):
        check([A], metric)
    assert routed([A[2:3], A[4:]], "cosine") == 1
    assert np.isnan(routed([np.full((1, 5), 0.1), X], "correlation", w=W)).all()


@pytest.mark.parametrize("scale", [2.0**-700, 2.0**700])
@pytest.mark.parametrize(
    ("metric", "options", "degree"),
    [
        *((name, {}, 1) for name in ("chebyshev", "cityblock", "euclidean")),
        *((name, {}, 0) for name in ("braycurtis", "canberra", "correlation", "cosine", "jensenshannon")),
        *(("minkowski", {"p": p}, 1) for p in (3.3, 20)),
        ("euclidean", {"w": W}, 1),
    ],
)
@or_out_of_range()
def test_tiny_and_huge_values(metric, options, degree, scale):
    expected = theirs.pdist(X, metric, **options) * scale**degree
    assert_allclose(routed([X * scale], metric, **options), expected, rtol=1e-12)
    assert_allclose(routed([X[:1] * scale, X[1:] * scale], metric, **options)[0], expected[:12], rtol=1e-12)


def test_overflow_warns():
    with pytest.warns(RuntimeWarning, match="not finite"):
        assert_array_equal(ours.pdist([[0], [1e200]], "sqeuclidean"), [np.inf])


# Kinds of input.


@pytest.mark.parametrize("metric", ON_NUMBERS)
@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_cells_that_are_not_finite_are_left_to_scipy(metric, cell):
    A = X.copy()
    A[7, 2] = cell
    check_both(A, metric, on_engine=False)


def test_a_column_of_weight_zero_is_not_read():
    A = np.column_stack([X, np.full(len(X), np.nan)])
    assert_allclose(routed([A], "euclidean", w=[*W, 0]), theirs.pdist(X, w=W), rtol=1e-12)


@pytest.mark.parametrize("metric", OF_DIFFERENCES)
def test_long_integers_are_subtracted_exactly(metric):
    A = (10 * X).astype(np.int64)
    for far in (A + 2**60, A.astype(np.uint64) + np.uint64(2**63), A.astype(object) + 2**60):
        assert_allclose(routed([far], metric), theirs.pdist(A, metric), rtol=1e-12)
        assert_allclose(routed([far[:4], far], metric, w=W), theirs.cdist(A[:4], A, metric, w=W), rtol=1e-12)


@pytest.mark.parametrize("metric", ON_NUMBERS)
def test_types_and_layouts(metric):
    A = (200 * X).round()
    expected = theirs.pdist(A, metric)
    arrays = [A.astype(dtype) for dtype in (np.float16, np.float32, np.uint8, ">f8", np.float64)]
    arrays += [np.asfortranarray(A), np.repeat(A, 2, axis=1)[:, ::2]]
    for given in [*arrays, A.tolist(), pd.DataFrame(A), pl.DataFrame(A), np.ma.array(A)]:
        assert_allclose(routed([given], metric), expected, rtol=1e-12, atol=FLOORS.get(metric, 0), strict=True)
    for given in arrays:
        assert_array_equal(given, A)
    check([X[:4].astype(np.float32), X[4:]], metric)
    found = routed([A.astype(np.longdouble)], metric, on_engine=not HAS_LONG_DOUBLE)
    assert_allclose(found, expected, rtol=1e-12, atol=FLOORS.get(metric, 0))


@pytest.mark.parametrize("metric", WEIGHTED)
def test_read_only_arguments(metric):
    A, w = X.copy(), W.copy()
    A.flags.writeable = w.flags.writeable = False
    check_both(A, metric, w=w)
    assert_array_equal(A, X)
    assert_array_equal(w, W)


def test_columns_of_frames_are_matched_by_position():
    check([pd.DataFrame(X, columns=list("abcde")), pd.DataFrame(X, columns=list("edcba"))], "euclidean")


# Options that the engine takes, and their neighbours that it leaves to SciPy.


@pytest.mark.parametrize(
    ("metric", "options", "on_engine"),
    [
        ("minkowski", {"p": 0.009}, False),
        ("cityblock", {"w": W * 1e99}, True),
        ("cityblock", {"w": W * 1e101}, False),
        ("cityblock", {"w": W * 1e-99}, True),
        ("cityblock", {"w": W * 1e-101}, False),
        ("cityblock", {"w": W * 0}, False),
        ("cityblock", {"w": W * np.inf}, False),
        ("seuclidean", {"V": None}, True),
        ("seuclidean", {"V": W}, True),
        ("seuclidean", {"V": W * 1e-298}, True),
        ("seuclidean", {"V": W * 1e-301}, False),
        ("seuclidean", {"V": W * 0}, False),
        ("mahalanobis", {"VI": None}, True),
        ("mahalanobis", {"VI": np.eye(5) + np.triu(np.outer(W, W))}, True),
        ("mahalanobis", {"VI": np.diag([1.0, 1, 0, 1, 1])}, False),
        ("mahalanobis", {"VI": np.diag([1.0, 1, -1, 1, 1])}, False),
        ("mahalanobis", {"VI": np.eye(5) * 1e6}, True),
        ("mahalanobis", {"VI": np.eye(5) * 1e7}, False),
    ],
)
def test_options(metric, options, on_engine):
    check_both(X, metric, on_engine, **options)


@pytest.mark.parametrize(("d", "on_engine"), [(40, True), (41, False)])
def test_mahalanobis_for_a_few_wide_rows(d, on_engine):
    A = uniform(3, d)
    check([A[:1], A[1:]], "mahalanobis", on_engine, VI=np.eye(d) + 0.1)


def test_a_constant_column_and_rows_that_are_no_distributions():
    check_both(X * [1, 1, 0, 1, 1], "seuclidean", on_engine=False)
    check_both(X - 0.2, "jensenshannon", on_engine=False)
    check_both(X * (np.arange(13) != 7)[:, None], "jensenshannon", on_engine=False)


def test_a_function_as_the_metric():
    result = routed([X], lambda x, y, factor: factor * abs(x - y).sum(), on_engine=False, factor=2)
    assert_allclose(result, 2 * theirs.pdist(X, "cityblock"), rtol=1e-12)


@pytest.mark.parametrize(
    ("rows", "metric", "options"),
    [
        ([X[0]], "euclidean", {}),
        ([X, X[0]], "euclidean", {}),
        ([X, X[:, :4]], "euclidean", {}),
        ([X], "no such metric", {}),
        ([X], None, {}),
        ([X], "euclidean", {"w": -W}),
        ([X], "euclidean", {"w": W[:4]}),
        ([X], "euclidean", {"p": 3}),
        ([X], "euclidean", {"weights": None}),
        ([X], "minkowski", {"p": None}),
        ([X], "seuclidean", {"V": W[:4]}),
        ([X[:5]], "mahalanobis", {}),
        ([X * [1, 1, 0, 1, 1]], "mahalanobis", {}),
        ([X.astype(str)], "euclidean", {}),
        ([np.array([[1, None], [2, 3]])], "euclidean", {}),
    ],
)
def test_invalid_calls_raise_scipys_errors(rows, metric, options):
    errors = []
    for module in (ours, theirs):
        with pytest.raises((TypeError, ValueError)) as caught:
            (module.pdist if len(rows) == 1 else module.cdist)(*rows, metric, **options)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_masked_and_sparse_rows_are_refused():
    masked = np.ma.masked_greater(X, 0.9)
    with pytest.raises(ValueError, match="X has masked cells"):
        ours.pdist(masked)
    with pytest.raises(ValueError, match="XB has masked cells"):
        ours.cdist(X, list(masked))
    with pytest.raises(ValueError, match="XA must be a 2-dimensional array, not a sparse matrix"):
        ours.cdist(sparse.csr_array(X), X)


# out=


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "jaccard", kc.Linear()], ids=str)
def test_out(metric, tmp_path):
    name = metric if isinstance(metric, str) else "euclidean"
    out = np.full((4, 9), np.nan)
    assert ours.cdist(X[:4], X[4:], metric, out=out) is out
    assert_allclose(out, theirs.cdist(X[:4], X[4:], name), rtol=1e-12)
    out = np.memmap(tmp_path / "out", np.float64, "w+", shape=(78,))
    assert np.shares_memory(ours.pdist(X, metric, out=out), out)
    assert_allclose(out, theirs.pdist(X, name), rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", kc.Linear()], ids=str)
def test_invalid_out(metric):
    for out, error, message in [
        (np.empty(77), ValueError, r"shape \(78,\)"),
        (np.empty(78, np.float32), ValueError, "dtype float64"),
        (np.empty(156)[::2], ValueError, "C-contiguous"),
        (np.frombuffer(bytes(8 * 78)), ValueError, "writable"),
        ([0.0] * 78, TypeError, "NumPy array, not list"),
    ]:
        with pytest.raises(error, match=message):
            ours.pdist(X, metric, out=out)
    A = uniform(5, 5)
    with pytest.raises(ValueError, match="out shares memory with XB"):
        ours.cdist(X[:5], A, metric, out=A)


# Kernels as the metric.


def test_a_mixed_table_goes_to_linkage():
    rng = np.random.default_rng(0)
    age, city = rng.uniform(20, 80, 300), rng.choice(["Oslo", "Lima", "Pune"], 300)
    gower = (abs(age[:, None] - age) / np.ptp(age) + (city[:, None] != city)) / 2
    expected = theirs.squareform(np.sqrt(2 * gower))
    for table in (pd.DataFrame, pl.DataFrame):
        result = routed([table({"age": age, "city": city})], kc.Gower())
        assert_allclose(result**2, expected**2, rtol=0, atol=1e-12)
    assert_allclose(linkage(result, "average"), linkage(expected, "average"), rtol=1e-9)


@pytest.mark.parametrize("n", [0, 1, 2, 300])
def test_a_custom_kernel(n):
    A = uniform(n, 1)
    result = routed([A], kc.Custom(lambda X, Y: np.minimum(X, Y.T), declared="psd"))
    assert_allclose(result**2, theirs.pdist(A, "cityblock"), rtol=0, atol=1e-12, strict=True)


def test_strings():
    words = ["banana", "bandana", "cabana", "banana", "x"]
    pairs = sorted({word[i : i + 2] for word in words for i in range(len(word) - 1)})
    counts = np.array([[word.count(pair) for pair in pairs] for word in words])
    assert_allclose(routed([words], kc.Spectrum(2)), theirs.pdist(counts), rtol=1e-12)
    assert_allclose(routed([words[:2], words], kc.Spectrum(2)), theirs.cdist(counts[:2], counts), rtol=1e-12)


def test_kernels_give_float64_for_float32_and_sparse_rows():
    A = X.astype(np.float32)
    expected = np.sqrt(-2 * np.expm1(-0.5 * theirs.pdist(A, "sqeuclidean")))
    for given in (A, sparse.csr_array(A)):
        assert_allclose(routed([given], kc.RBF(gamma=0.5)), expected, rtol=1e-12, strict=True)


def test_a_kernel_takes_no_options_and_warns_if_it_may_be_indefinite():
    with pytest.raises(TypeError, match=r"holds its own parameters; set \['w'\]"):
        ours.pdist(X, kc.RBF(), w=W)
    with pytest.warns(UserWarning, match="not known to be PSD or CPD"):
        ours.pdist(X, kc.Tanh())


# kcore.pairwise shares the code.


@pytest.mark.parametrize("metric", [*WEIGHTED_BITS, "braycurtis", "canberra", "correlation", "hamming", "minkowski"])
def test_pairwise_distances_with_weights(metric):
    A = uniform(100, 5) > 0.5 if metric in ON_BITS else uniform(100, 5)
    with mock.patch("kcore.pairwise._by_name.distance") as fallback:
        square, wide = (kc.pairwise.pairwise_distances(A, B, metric, w=W) for B in (None, A[::-1]))
    assert not fallback.method_calls
    assert_allclose(square, theirs.squareform(theirs.pdist(A, metric, w=W)), rtol=1e-12, atol=1e-14)
    assert_allclose(wide, theirs.cdist(A, A[::-1], metric, w=W), rtol=1e-12, atol=1e-14)
