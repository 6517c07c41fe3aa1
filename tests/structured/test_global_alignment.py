"""GlobalAlignment: long series, the band, forms of series, and the default gamma."""

import pickle
from math import comb

import mpmath
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import kcore as kc
from kcore.sklearn import SVC
from tests.support.cases.global_alignment import local_kernel, reference
from tests.support.forked import run_forked
from tests.support.gradients import assert_gradient_is_right
from tests.support.platforms import WIDE


def walks(lengths, n_channels=1, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(length, n_channels)).cumsum(axis=0) for length in lengths]


def by_recursion(x, y, gamma, band):
    """Along anti-diagonals, in a type whose range needs no scaling."""
    local, (n, m) = local_kernel(x, y, gamma, band), (len(x), len(y))
    table = np.zeros((n + 1, m + 1), WIDE)
    table[0, 0] = 1
    for total in range(n + m - 1):
        i = np.arange(max(0, total - m + 1), min(n, total + 1))
        j = total - i
        table[i + 1, j + 1] = local[i, j] * (table[i, j] + table[i + 1, j] + table[i, j + 1])
    return table[n, m]


@pytest.mark.parametrize(("n_channels", "band"), [(1, None), (3, None), (1, 1), (1, 2), (2, 5), (1, 10**9)])
def test_lanes_of_unequal_lengths(n_channels, band, instruction_set):
    X, k = walks([1, 2, 3, 4, 5, 5, 8, 9, 12, 17], n_channels), kc.GlobalAlignment(0.05, band=band)
    assert_allclose(k(X), reference(X, X, 0.05, band, by_recursion).astype(float), rtol=1e-13)
    assert_gradient_is_right(k, X[:6], X[4:])


@pytest.mark.parametrize(("gamma", "band"), [(1e-5, None), (1e-3, None), (1e-4, 150)])
def test_series_whose_sums_overflow(gamma, band):
    """Small values keep their own digits."""
    X, Y = walks([450]), walks([460, 520], seed=1)
    assert by_recursion(X[0], X[0], gamma, band) > 1e280
    expected = reference(X, Y, gamma, band, by_recursion).astype(float)
    assert_allclose(kc.GlobalAlignment(gamma, band=band)(X, Y), expected, rtol=1e-12)


def constant_sum(n, m, local):
    """Alignments with d diagonal steps pass n + m - 1 - d cells."""
    total, count = 0, comb(n + m - 2, n - 1)
    for d in range(min(n, m)):
        total += count * mpmath.mpf(local) ** (n + m - 1 - d)
        count = count * (n - 1 - d) * (m - 1 - d) // ((d + 1) * (n + m - 2 - d) or 1)
    return total


@pytest.mark.parametrize(
    ("n", "m", "distance"), [(3000, 3100, 0), (3000, 2000, 0), (1000, 1000, 0.01), (900, 800, 0.3)]
)
def test_constant_series_of_thousands_of_points(n, m, distance, instruction_set):
    """One row of such a table spans far more than float64's range."""
    with mpmath.workdps(40):
        e = mpmath.exp(-(mpmath.mpf(distance) ** 2))
        expected = float(constant_sum(n, m, e / (2 - e)) / mpmath.sqrt(constant_sum(n, n, 1) * constant_sum(m, m, 1)))
    assert expected > 0
    assert_allclose(kc.GlobalAlignment(1)([np.zeros(n)], [np.full(m, distance)]), expected, rtol=1e-12)


def test_a_band_takes_linear_time_and_keeps_the_range():
    """With a band of 1, the only alignment is the diagonal."""
    x = walks([300_000])[0]
    y, e = x.copy(), np.exp(-1)
    y[::100_000] += 1
    assert_allclose(kc.GlobalAlignment(1, band=1)([x], [y, y[1:]]), [[(e / (2 - e)) ** 3, 0]], rtol=1e-11)


def test_equal_series_score_one_and_the_order_of_a_pair_changes_no_bit(instruction_set):
    X, k = walks([30, 30, 30, 31, 7] * 3), kc.GlobalAlignment(0.01)
    K = k(X, [x.copy() for x in X])
    assert_array_equal(K.diagonal(), 1)
    assert_array_equal(K, K.T)
    assert_array_equal(k.distance(X, X.copy()).diagonal(), 0)


@pytest.mark.parametrize("unit", [2.0**-460, 2.0**460])
def test_extreme_units(unit):
    X = walks([5, 6, 7])
    assert_allclose(kc.GlobalAlignment(0.125 / unit**2)([unit * x for x in X]), kc.GlobalAlignment(0.125)(X), 1e-13)


def test_differences_that_overflow():
    K, gradient = kc.GlobalAlignment(1)([[1e308, -1e308], [1e308, 1e308, -1e308], [0]], eval_gradient=True)
    assert_allclose(K, [[1, 3**-0.5, 0], [3**-0.5, 1, 0], [0, 0, 1]])
    assert_array_equal(gradient, 0)


GRID = np.random.default_rng(0).integers(4, size=(5, 6))
CUBE = np.stack([GRID, GRID[::-1]], axis=2)
FORMS = {
    "array": GRID,
    "float32": GRID.astype(np.float32),
    "big-endian columns": np.asfortranarray(GRID, ">f8"),
    "lists": GRID.tolist(),
    "tuples": tuple(map(tuple, GRID)),
    "one channel": GRID[:, :, None],
    "sparse": sparse.coo_array(GRID),
    "matrix": sparse.csr_matrix(GRID).todense(),
    "wide table of objects": pd.DataFrame(GRID, dtype=object),
    "wide table": pd.DataFrame(GRID),
    "wide polars table": pl.DataFrame(GRID),
    "column": pd.Series(list(GRID)),
    "polars column": pl.DataFrame({"series": GRID.tolist()}),
    "arrow column": pl.Series(GRID.tolist()).to_arrow(),
    "series with dates": [pd.Series(row, pd.date_range("2020", periods=6)) for row in GRID],
}


@pytest.mark.parametrize("X", FORMS.values(), ids=FORMS)
def test_forms_of_one_channel(X):
    assert_allclose(kc.GlobalAlignment(0.2)(X, GRID[:2]), reference(GRID, GRID[:2], 0.2).astype(float), rtol=1e-13)


def test_tables_are_matched_by_name():
    k, frames = kc.GlobalAlignment(0.2), [pd.DataFrame(each, columns=["a", "b"]) for each in CUBE]
    swapped, expected = [each[["b", "a"]] for each in frames], reference(CUBE, CUBE, 0.2).astype(float)
    for X, Y in [
        (frames, swapped),
        (frames[:2] + swapped[2:], CUBE),
        ([each.to_dict("list") for each in swapped], frames),
    ]:
        assert_allclose(k(X, Y), expected, rtol=1e-13)
        assert_allclose(k.against(Y)(X), expected, rtol=1e-13)
    wide = pd.DataFrame(GRID).add_prefix("t")
    assert_array_equal(k(wide, wide.iloc[:, ::-1]), k(GRID))
    assert_array_equal(k(wide, GRID[:, :4]), k(GRID, GRID[:, :4]))
    with pytest.raises(ValueError, match=r"adds \['id'\].*pass arrays"):
        k(wide, wide.assign(id=range(5)))
    fitted = kc.GlobalAlignment().fit(wide)
    assert_array_equal(fitted(wide.iloc[:, [1, 0, 2, 3, 4, 5]], GRID), fitted(GRID))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.array([1, np.nan]), "row 1 has a gap .* at time 1"),
        (pd.Series([1, 2, None], dtype="Int64"), "row 1 has a gap .* at time 2"),
        ([1, None], "row 1 has a gap .* at time 1"),
        (np.ma.masked_equal([1, 2], 2), "row 1 has a gap .* at time 1"),
        ([np.inf], "row 1 has inf at time 0"),
        (None, "row 1 is missing"),
        ([], "row 1 is an empty series"),
        (np.empty((0, 1)), "row 1 is an empty series"),
        (pd.DataFrame({"a": []}), "row 1 is an empty series"),
        (3.0, "row 1 must be a series.*put it in a list"),
        ("1 2 3", "row 1 must be a series"),
        (["1", "2"], "row 1 has the text '1'"),
        ([1j], "row 1 holds complex numbers"),
        (np.ones((1, 2)), "row 1 has 2 channels but .'s row 0 has 1.*transpose"),
        (np.ones((1, 1, 1)), "row 1 must be a series"),
    ],
    ids=repr,
)
def test_a_bad_series_is_named(bad, message):
    with pytest.raises((ValueError, TypeError), match=f"Y's {message}"):
        kc.GlobalAlignment(1)([[1.0]], [[1.0, 2], bad])


def test_sides_that_do_not_match():
    k = kc.GlobalAlignment(1)
    with pytest.raises(ValueError, match="Y's row 0 has 2 channels but X's row 0 has 1"):
        k(GRID, CUBE)
    with pytest.raises(ValueError, match=r"Y has the channels \['b'\] but X has \['a'\]"):
        k([{"a": [1]}], [{"b": [1]}])
    assert k([], CUBE).shape == (0, 5) and k(CUBE, []).shape == (5, 0) and kc.GlobalAlignment()([]).shape == (0, 0)


def test_columns_that_are_not_one_series_each():
    table = pd.DataFrame({"age": [1, 2], "a": [[1, 2], [3]], "b": [[1, 2], [3]]})
    with pytest.raises(ValueError, match=r"pick one with k\.on"):
        kc.GlobalAlignment(1)(table)
    with pytest.raises(ValueError, match="one number in each cell"):
        kc.GlobalAlignment(1).on("age")(table)


def test_rounded_integers_are_warned_of():
    with pytest.warns(RuntimeWarning, match="row 0 has 9007199254740993"):
        kc.GlobalAlignment(1)([[2**53 + 1]])


class TestDefaultGamma:
    def test_it_follows_cuturis_rule(self):
        """The distances between points that differ are 1, 1, 2, 3, 3, 4, 4, 6 and 7, and the lengths are 2 and 3."""
        k = kc.GlobalAlignment().fit([[0, 1], [3, 3, 7]])
        assert k.gamma is None and k.gamma_ == pytest.approx(1 / (2 * 3**2 * 2.5))
        assert_array_equal(pickle.loads(pickle.dumps(k))(GRID, GRID[:2]), kc.GlobalAlignment(k.gamma_)(GRID, GRID[:2]))
        assert k.set_params(gamma=2).gamma_ == 2
        assert not hasattr(k.set_params(gamma=None), "gamma_")

    def test_units_and_the_order_of_the_rows_change_nothing(self):
        X = walks(range(20, 40), 2)
        assert_allclose(
            kc.GlobalAlignment()([5e6 + 1e4 * x for x in X[::-1]])[::-1, ::-1], kc.GlobalAlignment()(X), 1e-9
        )

    def test_series_that_are_mostly_or_wholly_flat(self):
        spikes = np.zeros((2, 500))
        spikes[0, 100] = 40
        assert kc.GlobalAlignment().fit(spikes).gamma_ == pytest.approx(1 / (2 * 40**2 * 500))
        assert_array_equal(kc.GlobalAlignment()(np.ones((2, 3))), 1)

    def test_an_outlier_among_rare_spikes(self):
        spikes = np.eye(100, 200)
        spikes[0, 0] = 1000
        assert kc.GlobalAlignment().fit(spikes).gamma_ == pytest.approx(1 / (2 * 200))

    def test_the_order_of_named_channels_changes_nothing(self):
        X = [{"a": a, "b": b} for a, b in map(np.transpose, walks([80] * 4, 2))]
        swapped = [{"b": X[0]["b"], "a": X[0]["a"]}, *X[1:]]
        assert kc.GlobalAlignment().fit(swapped).gamma_ == kc.GlobalAlignment().fit(X).gamma_

    def test_two_samples_need_a_fit(self):
        k = kc.GlobalAlignment()
        with pytest.raises(ValueError, match=r"k\.fit\(X_train\).*GramTransformer"):
            k(GRID, GRID[:2])
        assert_array_equal(k.against(GRID)(GRID[:2]), k(GRID)[:2])
        assert not hasattr(k, "gamma_")

    def test_it_is_learned(self):
        """The classes differ only in a detail that is far smaller than the typical distance."""
        y = np.arange(20) % 2
        X = [np.array([1000.0, 0, label, 0, -1000, -1000, 2000]) for label in y]
        learned = kc.learn_parameters(kc.GlobalAlignment(), X, y)
        assert kc.alignment(learned(X), y) > 0.99

    def test_a_model_takes_series_of_other_lengths(self):
        def rising_and_falling(length):
            return np.outer([1, -1, 2, -2], np.linspace(-300, 300, length))

        model = SVC(kernel=kc.GlobalAlignment(), C=10).fit(rising_and_falling(20), [0, 1, 0, 1])
        assert model.predict(rising_and_falling(23)).tolist() == [0, 1, 0, 1]


def test_ctrl_c_stops_one_long_pair():
    """The pair is a single task, so the handler can run 20 times only if the task itself listens."""
    run_forked("""
        import numpy as np
        import kcore as kc
        from tests.support.process import interrupt

        interrupt(lambda: kc.GlobalAlignment(1)([np.zeros(100_000)]), least_left=1)
    """)
