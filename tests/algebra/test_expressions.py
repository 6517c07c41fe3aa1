"""Building, changing and evaluating expressions."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import cosine_similarity, rbf_kernel

import kcore as kc
from tests.support.csr import assert_keeps, with_route
from tests.support.plans import terms_of
from tests.support.platforms import or_out_of_range

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(12, 3)), rng.normal(size=(7, 3))
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
SHUFFLED = pl.DataFrame({"c": Y[:, 2], "a": Y[:, 0], "b": Y[:, 1]})


def count_leaves(k):
    return len(terms_of(k, X, Y))


def test_leaves_share_reductions():
    assert count_leaves(kc.RBF(1) + 2 * kc.RBF(3) * kc.Matern(length_scale=2)) == 1
    assert count_leaves(kc.RBF(1).on([0, 2]) + kc.Wendland().on(slice(0, 3, 2)) + kc.RBF(1)) == 2


def test_a_sum_of_a_thousand_kernels():
    gammas = np.geomspace(0.01, 10, 1000)
    k = sum(kc.RBF(gamma) for gamma in gammas)
    expected = np.exp(-gammas * cdist(X, Y, "sqeuclidean")[..., None]).sum(-1)
    assert_allclose(k(X, Y), expected, rtol=1e-12)
    assert_allclose(k(X.astype("f"), Y.astype("f")), expected, rtol=1e-5)
    assert k.definiteness() == "psd"
    assert k.get_params()["k1000__gamma"] == gammas[-1]


def test_parts_are_flat_copies():
    part = kc.RBF(1)
    k = np.float64(2) * part * part + part + part
    part.gamma = 5
    k.set_params(k1__k2__gamma=2, k3=kc.Linear())
    assert repr(k) == "2.0 * RBF(gamma=2) * RBF(gamma=1) + RBF(gamma=1) + Linear()"
    with pytest.raises(ValueError, match="gamma"):
        k.set_params(k2__gamma=7, k1__k3__gamma=-1)
    assert k.k2.gamma == 1
    with pytest.raises(TypeError):
        k + "1"


def test_names_reach_any_depth():
    k = (kc.RBF() * kc.Wendland(1).named("geo").on([0, 1]) + kc.White()).normalized()
    assert k.set_params(geo__radius=3).get_params()["geo__radius"] == k.kernel.k1.k2.kernel.radius == 3
    with pytest.raises(ValueError, match="2 parts are named 'geo'"):
        (k + k).set_params(geo__radius=1)


def test_columns_by_name_position_and_slice():
    expected = rbf_kernel(X[:, [0, 2]] * [1, 2], Y[:, [0, 2]] * [1, 2], gamma=1)
    for columns in (["a", "c"], [0, 2], np.array([0, -1]), slice(None, None, 2), FRAME.columns[::2]):
        assert_allclose(kc.RBF([1, 4]).on(columns)(FRAME.assign(d="text")[["a", "b", "c"]], SHUFFLED), expected)
    assert_allclose(kc.RBF([1, 4]).on(["a", "c"])(FRAME.assign(d="text"), SHUFFLED.drop("b")), expected)
    assert_allclose(kc.RBF([1, 4]).on([0, 2])(sparse.coo_array(X), Y.tolist()), expected)
    assert_allclose(kc.RBF([1, 4]).on(["a", "c"]).fit(FRAME)(X, Y), expected)
    assert_allclose(kc.RBF(1).on("b")(FRAME, SHUFFLED), rbf_kernel(X[:, 1:2], Y[:, 1:2], gamma=1))


@pytest.mark.parametrize(
    ("columns", "data", "message"),
    [(["z"], FRAME, "no column 'z'"), (["a"], X, "no column names"), ([3], X, "position 3"), ([0, "a"], FRAME, "once")],
)
def test_bad_columns(columns, data, message):
    with pytest.raises(ValueError, match=message):
        kc.RBF().on(columns)(data)


@pytest.mark.parametrize("columns", [[True, False, True], [], 1.5, slice("a", "b"), {0, 1}])
def test_ambiguous_columns(columns):
    with pytest.raises(TypeError, match="columns"):
        kc.RBF().on(columns)


def test_side_calculations_follow_the_column_order_of_x():
    base = kc.Linear([1, 10, 100]) + kc.Linear().on([0])
    for method in (base.normalized(), base.centered_at([1, 2, 3]), base.distance):
        assert_allclose(method(FRAME, SHUFFLED), method(X, Y))
    assert_allclose(base.centered_at({"c": 3, "a": 1, "b": 2})(FRAME), base(X - [1, 2, 3]))


def test_columns_of_mixed_dtypes_are_computed_in_float64():
    frame = FRAME.astype({"a": np.float32})
    k = kc.Triangular(3).on("a") * kc.RBF().on("b")
    assert_array_equal(k(frame), k(frame.astype(np.float64)))


def test_normalized():
    rows = np.vstack([X, np.zeros(3)])
    K = kc.Linear().normalized()(rows)
    assert_allclose(K, cosine_similarity(rows), atol=1e-14)
    assert np.diag(K).tolist() == [1] * 12 + [0]
    for scale in (1e200, 1e-200):
        with or_out_of_range():
            assert_allclose(kc.Linear().normalized()(X * scale, Y), cosine_similarity(X, Y), atol=1e-12)
    with pytest.raises(ValueError, match="only a PSD kernel"):
        kc.Power().normalized()
    with pytest.raises(ValueError, match="only a PSD kernel"):
        kc.Triangular().normalized()(X)


def test_distance():
    assert_allclose(kc.Linear().distance(X, Y), cdist(X, Y))
    assert_allclose(kc.Power(2).distance(X), math.sqrt(2) * cdist(X, X))
    assert_allclose(kc.Power(2).centered_at(5).distance(X, Y), math.sqrt(2) * cdist(X, Y))
    assert np.diag(kc.RBF().distance(X, X + 1e-9)).max() < 1e-7
    with pytest.warns(UserWarning, match="not known to be PSD or CPD"):
        kc.Tanh().distance(X)


def test_series_checks_its_radius():
    geometric = kc.Linear().series(lambda n: 1, 1)
    assert_allclose(geometric(X / 4, Y / 4), 1 / (1 - X @ Y.T / 16), rtol=1e-12)
    assert_allclose(geometric([[5, 0]], [[0.1, 7]]), 2)
    with pytest.raises(ValueError, match=r"needs \|k\| < 1.*reaches"):
        geometric(X)
    with pytest.raises(ValueError, match="too slowly"):
        kc.Linear().series(lambda n: 1 / math.factorial(n), np.inf)([[20.0]])


def test_roots_and_logarithms_check_values_that_may_be_negative():
    assert_allclose((kc.Linear() ** 0.5)(abs(X)), np.sqrt(abs(X) @ abs(X).T))
    with pytest.raises(ValueError, match="must not be negative"):
        (kc.Linear() ** 0.5)(X)
    with pytest.raises(ValueError, match="logarithm"):
        kc.Linear().log1p()(3 * X)


def test_custom_on_objects_and_in_many_windows():
    same_length = kc.Custom(lambda A, B: np.equal.outer([len(a) for a in A], [len(b) for b in B]), declared="psd")
    table = {"word": ["a", "bb", "c"], "x": [0, 0, 1]}
    assert_allclose((same_length.on("word") + kc.Linear().on("x"))(table), [[1, 0, 1], [0, 1, 0], [1, 0, 2]])
    many = rng.normal(size=(1100, 2))
    assert_allclose((kc.Custom(rbf_kernel) * 2)(many), 2 * rbf_kernel(many), atol=1e-12)
    with pytest.raises(ValueError, match="shape"):
        kc.Custom(lambda A, B: 1.0)(X)
    with pytest.raises(ValueError, match="read-only"):
        kc.Custom(lambda A, B: A.fill(0))(X)
    with pytest.raises(ValueError, match="NaN"):
        kc.Custom(rbf_kernel)(FRAME.assign(b=np.nan))


def test_tuples_are_checked():
    k = kc.DirectSum(kc.RBF(), kc.RBF())
    with pytest.raises(TypeError, match="tuple of 2"):
        k(X)
    with pytest.raises(ValueError, match="same number of rows"):
        k((X, Y))


@pytest.mark.parametrize(
    ("k", "threshold"),
    [
        (kc.RBF() * kc.Wendland(0.03), None),
        (kc.RBF([1, 2, 3]) * kc.Wendland(0.01).on([0, 2]), None),
        (kc.Wendland(0.03) + kc.White(), None),
        (kc.Wendland(0.03) + 2 * kc.Askey(0.02), None),
        (kc.Wendland(2) * kc.TruncatedProduct(0.03), None),
        (100 * kc.RBF(5000) * kc.Wavelet(), 1e-3),
    ],
    ids=repr,
)
def test_support_propagates_to_one_search(k, threshold):
    points = np.random.default_rng(1).random((8000, 3))
    K, taken = with_route(k, points, threshold=threshold)
    assert taken == "TreeSearch"
    assert_keeps(K[:200, :1500], k(points[:1500])[:200], threshold or 0)


@pytest.mark.parametrize(
    "k",
    [
        kc.Linear(),
        kc.Linear([[2, 1, 0], [1, 2, 0], [0, 0, 0]]),
        *(kc.Polynomial(degree, coef0=coef0) for degree in (1, 4) for coef0 in (0, 2)),
        *(kc.AllSubsets([1, 2, 0.5], degree=degree) for degree in (None, 0, 2, 3, 4)),
    ],
    ids=repr,
)
def test_features(k):
    assert_allclose(k.features(X) @ k.features(Y).T, k(X, Y), atol=1e-11)


def test_the_quadratic_feature_map():
    assert_allclose(kc.Polynomial(2, gamma=1, coef0=0).features([[1, 2]]), [[1, 2 * math.sqrt(2), 4]])


def test_features_refusals():
    with pytest.raises(ValueError, match=r"10\^30\.1 features"):
        kc.AllSubsets().features(np.ones((2, 100)))
    with pytest.raises(ValueError, match="negative"):
        kc.Polynomial(coef0=-1).features(X)
    with pytest.raises(TypeError, match="only Linear"):
        kc.RBF().features(X)


def test_counterexamples_to_published_claims():
    def least(K):
        return np.linalg.eigvalsh(K)[0]

    grid = np.indices((5, 5)).reshape(2, -1).T
    assert_allclose(kc.check_psd(kc.Triangular(2**0.5)(grid)).min_eigenvalue, 1 - 2 * 3**0.5 + 6**0.5)
    assert_allclose(kc.check_cpd(kc.Tanh(1)([[0], [1], [2]])).min_eigenvalue, -0.3297, atol=5e-5)
    assert_allclose(
        [kc.RBF(1, beta=1)([[0, 0]], [[3, 4]]), kc.PoweredExponential(1)([[0, 0]], [[3, 4]])], np.exp([[[-7]], [[-5]]])
    )
    assert kc.check_psd(kc.Canberra()([[2], [-1]]))
    assert kc.check_psd(kc.Periodic()([[0, 0], [1, 0], [0, 1]]))
    assert least(1 - 2 * (1 - kc.Canberra()([[1], [-1], [0]]))) == pytest.approx(-1)
    normal = np.random.default_rng(0).normal(size=(800, 4))
    assert kc.Truncated(0.7).sparse(normal).nnz / 800**2 == pytest.approx(0.85, abs=0.01)
    assert kc.TruncatedProduct(0.7).sparse(normal).nnz / 800**2 == pytest.approx(0.022, abs=0.004)


@pytest.mark.parametrize("name", ["a", "new"])
def test_a_name_reaches_into_a_part_that_the_same_call_replaces(name):
    k = 2 * (kc.RBF(1).named("a") + kc.Linear())
    assert k.set_params(**{f"{name}__gamma": 3}, k2__k1=kc.RBF(5).named(name)).k2.k1.gamma == 3


@pytest.mark.parametrize("origin", [0, [1, 0, 2], sparse.csr_array([[1.0, 0, 2]])], ids=["0", "list", "sparse"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_centring_takes_rows_and_origins_of_either_form(form, origin):
    rows, point = np.eye(3), np.zeros(3) if np.isscalar(origin) else np.array([1, 0, 2])
    expected = (rows - point) @ (rows - point).T
    for k in (kc.Linear(), kc.Power(2) / 2):
        np.testing.assert_allclose(k.centered_at(origin)(form(rows)), expected, atol=1e-12)
