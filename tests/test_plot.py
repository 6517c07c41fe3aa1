import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from kcore import plot


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()  # bad mathtext and bad scales fail only when drawn


def texts(artists):
    return [artist.get_text() for artist in artists]


def linear(X, Y):
    return X @ Y.T


def test_gram_is_ordered_by_label(ax):
    K = np.arange(16).reshape(4, 4)
    assert plot.gram(K, labels=[10, 2, 10, 2], ax=ax) is ax
    assert_array_equal(ax.images[0].get_array(), K[[1, 3, 0, 2]][:, [1, 3, 0, 2]])
    assert texts(ax.get_xticklabels()) == ["2", "10"]
    assert_array_equal(ax.get_yticks(), [0.5, 2.5])


def test_labels_stay_text(ax):
    plot.gram(np.eye(8), labels=[r"$\oops$", None, "_a", np.nan, 1, "1", pd.NA, pd.NaT], ax=ax)
    assert texts(ax.get_yticklabels()) == ["1", r"$\oops$", "1", "_a", "(missing)"]


@pytest.mark.parametrize("column", [pd.Series, pd.Categorical, pl.Series, pa.array, np.array, iter])
def test_label_containers(ax, column):
    plot.gram(np.eye(3), labels=column(["b", None, "a"]), ax=ax)
    assert texts(ax.get_yticklabels()) == ["a", "b", "(missing)"]


def test_only_the_largest_groups_are_named(ax):
    plot.gram(np.eye(100), labels=np.minimum(np.arange(100), 90), ax=ax)
    assert texts(ax.get_yticklabels()) == [*map(str, range(29)), "90"]


def test_signed_values_are_coloured_around_zero(ax):
    plot.gram([[4, -1], [-1, 4]], ax=ax)
    assert ax.images[0].get_clim() == (-4, 4)


def test_large_gram_shows_block_means(ax):
    plot.gram(sparse.diags_array(np.arange(100_000) % 2.0), labels=np.arange(100_000) % 2, ax=ax)
    assert_allclose(ax.images[0].get_array(), np.diag(np.repeat([0, 0.01], 500)))


def test_spectrum_marks_only_what_is_beyond_rounding(ax):
    assert plot.spectrum(np.diag([-2, 5, -1e-15, 1]), ax=ax) is ax
    assert_allclose(ax.lines[0].get_ydata(), [5, 1, -1e-15])
    assert_allclose(ax.lines[1].get_xydata(), [[4, -2]])
    assert texts(ax.get_legend().get_texts()) == ["3 non-negative", "1 negative, least -2"]


def test_profile_moves_along_one_feature(ax):
    assert plot.profile(linear, span=(0, 2), origin=[1, 3], feature=1, ax=ax) is ax
    t, values = ax.lines[0].get_data()
    assert (t[0], t[-1]) == (0, 2)
    assert_allclose(values, 10 + 3 * t)


def test_profiles_share_a_legend_of_plain_text(ax):
    ax.axhline(0)
    for label in None, "_private", r"$\oops$":
        plot.profile(linear, label=label, ax=ax)
    assert texts(ax.get_legend().get_texts()) == ["linear", "_private", r"$\oops$"]


def test_sparsity_ignores_stored_zeros(ax):
    K = sparse.csr_array(([-1.0, 0.0], ([0, 1], [2, 0])), shape=(2, 3))
    assert plot.sparsity(K, ax=ax) is ax
    assert_array_equal(ax.images[0].get_array().filled(0), [[0, 0, 1], [0, 0, 0]])
    assert ax.get_title() == "1 non-zeros (16.7%)"


def test_sparsity_of_a_million_rows_shows_a_lone_entry(ax):
    n = 1_000_000
    plot.sparsity(sparse.eye_array(n, format="csr") + sparse.eye_array(n, k=n - 1), ax=ax)
    counts = 4000 * np.eye(250) + np.eye(250, k=249)
    assert_allclose(ax.images[0].get_array().filled(0), counts / 4000**2)
    assert ax.get_xlim() == (-0.5, n - 0.5)


@pytest.mark.parametrize("function", [plot.gram, plot.spectrum, plot.sparsity])
@pytest.mark.parametrize("n", [1, 300])
def test_zero_matrices_on_a_new_figure(function, n):
    pyplot.switch_backend("agg")
    figure = function(np.zeros((n, n))).figure
    figure.draw_without_rendering()
    assert pyplot.fignum_exists(figure.number)
    pyplot.close(figure)


@pytest.mark.parametrize(
    ("function", "argument", "options", "message"),
    [
        (plot.gram, np.eye(2), {"labels": [1]}, "1 labels for the 2 rows"),
        (plot.gram, np.eye(2), {"labels": np.eye(2)}, "one-dimensional"),
        (plot.gram, np.ones((1, 2)), {"labels": [1]}, "square"),
        (plot.gram, np.empty((0, 0)), {}, "empty"),
        (plot.spectrum, sparse.eye_array(3000), {}, "toarray"),
        (plot.sparsity, [[np.nan]], {}, "NaN"),
        (plot.profile, np.eye(2), {}, "callable"),
        (plot.profile, linear, {"span": (1, 0)}, "span"),
        (plot.profile, linear, {"feature": 1}, "feature"),
        (plot.profile, lambda X, Y: 1.0, {}, "shape"),
    ],
)
def test_refusals_leave_no_figure_behind(function, argument, options, message):
    before = pyplot.get_fignums()
    with pytest.raises((ValueError, TypeError), match=message):
        function(argument, **options)
    assert pyplot.get_fignums() == before
